#include "gpu/every_call.hpp"

#include "support/staging.hpp"

namespace primlet::test {

every_call::every_call() {
    add_whole_matrix();
    add_maps_and_rows();
    add_products();
}

template <class Primitive, class Bind>
void every_call::add(const typename Primitive::desc& desc, const std::vector<tensor_desc>& outputs, const Bind& bind) {
    const Primitive primitive{tested_engine(), desc};
    scratch_size_ = std::max(scratch_size_, primitive.descriptor().scratch_size(1));
    entries_.push_back(
        {outputs, [=](stream& on, const std::vector<memory>& own) { primitive.execute(on, bind(own)); }});
}

const_view every_call::upload(const host_tensor& tensor) {
    memory& copy = inputs_.emplace_back(tested_engine(), tensor.desc());
    copy.write(default_stream(), tensor.begin(), tensor.size_bytes());
    return copy.view();
}

const_view every_call::random(data_type type, const dims& shape, double low, double high) {
    return upload(uniform({type, shape}, inputs_.size(), low, high));
}

void every_call::add_whole_matrix() {
    const std::int64_t rows = is_real_gpu() ? 48 : 3; // The emulator has few units to fill, and is slow.
    const std::int64_t columns = 40'000;
    const host_tensor flags{{u8, {rows, columns}}};
    flags.fill_mask(2, 0.5);
    const const_view src = random(f16, {rows, columns});
    const const_view mask = upload(flags);
    const tensor_desc desc = src.desc();
    add<softmax>({.src = desc}, {desc},
                 [=](const auto& out) { return softmax::args{.src = src, .dst = out[0].view()}; });
    add<softmax_backward>({.dst = desc, .diff_dst = desc}, {desc}, [=](const auto& out) {
        return softmax_backward::args{.dst = src, .diff_dst = src, .diff_src = out[0].view()};
    });
    add<reduction>({.src = desc, .dst = f32}, {{f32, {}}},
                   [=](const auto& out) { return reduction::args{.src = src, .dst = out[0].view()}; });
    add<reorder>({.src = desc, .dst = f32}, {{f32, desc.shape()}},
                 [=](const auto& out) { return reorder::args{.src = src, .dst = out[0].view()}; });
    add<cast_transpose>({.src = desc}, {{f8_e4m3, {columns, rows}}, {f32, {}}}, [=](const auto& out) {
        return cast_transpose::args{.src = src, .dst_transposed = out[0].view(), .amax = out[1].view()};
    });
    add<masked_select>({.src = desc, .mask = mask.desc()}, {{f16, {rows * columns}}, {s64, {}}}, [=](const auto& out) {
        return masked_select::args{.src = src, .mask = mask, .dst = out[0].view(), .count = out[1].view()};
    });
    add<top_k>({.src = desc, .k = 5}, {{f16, {rows, 5}}, {s64, {rows, 5}}}, [=](const auto& out) {
        return top_k::args{.src = src, .dst = out[0].view(), .indices = out[1].view()};
    });
}

void every_call::add_maps_and_rows() {
    const const_view src = random(bf16, {40, 64});
    const const_view indices = random(s32, {40}, 0, 39);
    const tensor_desc desc = src.desc();
    add<eltwise>({.src = desc, .function = gelu_erf()}, {desc},
                 [=](const auto& out) { return eltwise::args{.src = src, .dst = out[0].view()}; });
    add<binary>({.src = desc, .operand = desc}, {desc},
                [=](const auto& out) { return binary::args{.src = src, .operand = src, .dst = out[0].view()}; });
    add<gated_activation>({.gate = desc, .src = desc}, {desc}, [=](const auto& out) {
        return gated_activation::args{.gate = src, .src = src, .dst = out[0].view()};
    });
    add<layer_norm>({.src = desc}, {desc},
                    [=](const auto& out) { return layer_norm::args{.src = src, .dst = out[0].view()}; });
    add<rms_norm>({.src = desc}, {desc},
                  [=](const auto& out) { return rms_norm::args{.src = src, .dst = out[0].view()}; });
    add<rope>({.src = desc, .positions = indices.desc()}, {desc},
              [=](const auto& out) { return rope::args{.src = src, .positions = indices, .dst = out[0].view()}; });
    add<gather>({.table = desc, .indices = indices.desc()}, {desc},
                [=](const auto& out) { return gather::args{.table = src, .indices = indices, .dst = out[0].view()}; });
    add<scatter>({.src = desc, .indices = indices.desc(), .dst = desc}, {desc},
                 [=](const auto& out) { return scatter::args{.src = src, .indices = indices, .dst = out[0].view()}; });
    const tensor_desc scales{f32, {64}};
    add<quantize>(
        {.src = desc, .dst_quantization = {.scales = scales}}, {{s8, desc.shape()}, scales},
        [=](const auto& out) { return quantize::args{.src = src, .dst = out[0].view(), .scales = out[1].view()}; });
}

void every_call::add_products() {
    const const_view src = random(f16, {20, 64});
    const const_view stack = random(f16, {2, 64, 64});
    const tensor_desc desc = src.desc();
    for (const const_view& weights : {pick(stack, 0, 0), random(s8, {64, 64}, -9, 9)})
        add<matmul>({.src = desc, .weights = weights.desc(), .post_ops = {gelu_erf()}}, {desc}, [=](const auto& out) {
            return matmul::args{.src = src, .weights = weights, .dst = out[0].view()};
        });

    const const_view sizes = random(s32, {2}, 10, 10);
    add<grouped_matmul>(
        {.src = desc, .weights = stack.desc(), .group_sizes = sizes.desc()}, {desc}, [=](const auto& out) {
            return grouped_matmul::args{.src = src, .weights = stack, .group_sizes = sizes, .dst = out[0].view()};
        });

    const const_view down = slice(stack, 1, 0, 32);
    const const_view chosen = random(s32, {20, 2}, 0, 1);
    const const_view routing = slice(src, 1, 0, 2);
    add<experts>({.src = desc,
                  .weights = stack.desc(),
                  .down_weights = down.desc(),
                  .indices = chosen.desc(),
                  .routing = routing.desc()},
                 {desc}, [=](const auto& out) {
                     return experts::args{.src = src,
                                          .weights = stack,
                                          .down_weights = down,
                                          .indices = chosen,
                                          .routing = routing,
                                          .dst = out[0].view()};
                 });

    const const_view cache = random(f16, {1, 1, 700, 64});
    for (const const_view& query : {slice(cache, 2, 0, 1), slice(cache, 2, 0, 20)})
        add<attention>({.query = query.desc(), .key = cache.desc(), .value = cache.desc()}, {query.desc()},
                       [=](const auto& out) {
                           return attention::args{.query = query, .key = cache, .value = cache, .dst = out[0].view()};
                       });
}

every_call::output_set every_call::outputs() const {
    output_set all;
    for (const entry& each : entries_)
        for (all.emplace_back(); const tensor_desc& desc : each.outputs)
            all.back().emplace_back(tested_engine(), desc);
    clear(all);
    return all;
}

void every_call::clear(output_set& outputs) {
    for (std::vector<memory>& own : outputs)
        for (memory& tensor : own)
            tensor.write(default_stream(), std::vector<std::byte>(tensor.size_bytes()).data(), tensor.size_bytes());
}

void every_call::enqueue(stream& on, const output_set& outputs) const {
    const without_staging direct;
    for (std::size_t index = 0; index < entries_.size(); ++index)
        entries_[index].enqueue(on, outputs[index]);
}

every_call::byte_set every_call::results(stream& on, const output_set& outputs) {
    byte_set all;
    for (const std::vector<memory>& own : outputs)
        for (const memory& tensor : own)
            tensor.read(on, all.emplace_back(tensor.size_bytes()).data(), tensor.size_bytes());
    return all;
}

every_call::byte_set every_call::plain_results() const {
    const output_set own = outputs();
    enqueue(default_stream(), own);
    return results(default_stream(), own);
}

} // namespace primlet::test
