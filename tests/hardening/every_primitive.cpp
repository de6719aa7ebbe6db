#include "hardening/every_primitive.hpp"

#include <primlet/names.hpp>

namespace primlet::test {
namespace {

constexpr std::int64_t width = every_primitive::width;
constexpr std::int64_t heads = 4;
constexpr std::int64_t channels = 32;

tensor_desc matrix() { return {f32, {dynamic, width}}; }
tensor_desc by_head() { return {f32, {1, heads, dynamic, width / heads}}; }

mutable_view as_heads(const mutable_view& rows) {
    return swap_axes(split_axis(split_axis(rows, 1, heads), 0, 1), 1, 2);
}

tensor_desc image() { return {f32, {1, channels, dynamic, width / channels}}; }

/// A channels-last image over the same elements, with a row of pixels for each row.
mutable_view as_image(const mutable_view& rows, std::int64_t depth = channels) {
    const dims shape = rows.shape();
    return {rows.data(), {f32, {1, depth, shape[0], shape[1] / depth}}, {0, 1, width, depth}};
}

} // namespace

/// The tensors of one call. Each has `rows` rows of `width` elements, or one element for each row.
struct every_primitive::views {
    std::int64_t rows;
    std::array<std::int64_t, 2> halves;  ///< Of the rows.
    std::array<std::int64_t, 3> offsets; ///< Of the first row, of the others, and of their end.
    mutable_view x;
    const_view transposed;
    const_view mask;
    const_view places;
    mutable_view y;
    float* values; ///< y's elements, for outputs of other types and shapes.
    std::int64_t* count;

    [[nodiscard]] float* quarter(int which) const { return values + which * rows * width / 4; }
};

template <class Op, class Bind>
void every_primitive::add_step(const basic_primitive<Op>& primitive, const Bind& bind) {
    steps_.push_back([=](stream& on, const views& each) { primitive.execute(on, bind(each)); });
    operations_.insert(Op::describe({}).raw().op);
}

every_primitive::every_primitive(stream& on, const inputs& given) : given_(given) {
    const engine& where = on.engine();
    const const_view row = pick(given.weights.view(), 0, 0);
    const tensor_desc places{s32, {dynamic}};

    add_step(matmul{where,
                    {.src = matrix(),
                     .weights = given.weights.desc(),
                     .bias = row.desc(),
                     .post_ops = {add(matrix()), gelu_erf()}}},
             [&given, row](const views& v) {
                 return matmul::args{
                     .src = v.transposed, .weights = given.weights.view(), .bias = row, .dst = v.y, .post_ops = {v.x}};
             });
    add_step(
        matmul{where, {.src = matrix(), .weights = given.weights.desc(), .math = math_mode::bf16}},
        [&given](const views& v) { return matmul::args{.src = v.x, .weights = given.weights.view(), .dst = v.y}; });
    const matmul compressed{where,
                            {.src = matrix(),
                             .weights = given.codes.desc(),
                             .weights_quantization = {.scales = given.scales.desc(), .groups = {32, 1}},
                             .quantize_src = 32}};
    add_step(compressed, [&given, packed = compressed.pack_weights(on, given.codes.view())](const views& v) {
        return matmul::args{.src = v.x, .weights = packed, .dst = v.y, .weights_quantization = {given.scales.view()}};
    });
    add_step(masked_select{where, {.src = matrix(), .mask = {u8, {dynamic, width}}}}, [](const views& v) {
        return masked_select::args{v.x, v.mask, view(v.values, {v.rows * width}), view(v.count, {})};
    });
    add_step(reduction{where, {.src = matrix(), .axes = {0}}},
             [](const views& v) { return reduction::args{v.x, view(v.values, {width})}; });
    add_step(softmax{where, {.src = matrix()}}, [](const views& v) { return softmax::args{v.transposed, v.y}; });
    add_step(softmax_backward{where, {.dst = matrix(), .diff_dst = matrix(), .axis = 0}},
             [](const views& v) { return softmax_backward::args{v.x, v.transposed, v.y}; });
    add_step(cast_transpose{where, {.src = matrix()}}, [](const views& v) {
        return cast_transpose::args{.src = v.x,
                                    .dst = view(v.values, f8_e4m3, {v.rows, width}),
                                    .dst_transposed = view(v.quarter(1), f8_e4m3, {width, v.rows}),
                                    .amax = view(v.quarter(2), {})};
    });
    add_step(reorder{where, {.src = matrix()}}, [](const views& v) { return reorder::args{v.transposed, v.y}; });
    add_step(quantize{where, {.src = matrix(), .dst_quantization = {.scales = {f32, {dynamic, 1}}}}},
             [](const views& v) {
                 return quantize::args{v.x, view(v.values, s8, {v.rows, width}), view(v.quarter(1), {v.rows, 1})};
             });
    add_step(eltwise{where, {.src = matrix(), .function = tanh()}},
             [](const views& v) { return eltwise::args{v.x, v.y}; });
    add_step(binary{where, {.src = matrix(), .operand = row.desc(), .function = binary_function::sub}},
             [row](const views& v) { return binary::args{v.x, row, v.y}; });
    add_step(gated_activation{where, {.gate = matrix(), .src = matrix()}},
             [](const views& v) { return gated_activation::args{v.x, v.transposed, v.y}; });
    add_step(layer_norm{where, {.src = matrix(), .scale = row.desc()}},
             [row](const views& v) { return layer_norm::args{.src = v.x, .scale = row, .dst = v.y}; });
    add_step(rms_norm{where, {.src = matrix(), .residual = matrix()}},
             [](const views& v) { return rms_norm::args{.src = v.x, .residual = v.transposed, .dst = v.y}; });
    add_step(gather{where, {.table = matrix(), .indices = places}},
             [&given](const views& v) { return gather::args{given.x.view(), v.places, v.y}; });
    add_step(scatter{where, {.src = matrix(), .indices = places, .dst = matrix()}},
             [](const views& v) { return scatter::args{v.x, v.places, view(v.values, {most_rows, width})}; });
    add_step(top_k{where, {.src = matrix(), .indices = s32, .k = 8}}, [](const views& v) {
        return top_k::args{v.x, view(v.values, {v.rows, 8}), view(v.quarter(1), s32, {v.rows, 8})};
    });
    add_step(rope{where, {.src = by_head(), .positions = places}},
             [](const views& v) { return rope::args{as_heads(v.x), v.places, as_heads(v.y)}; });
    add_attention_steps(on);
    add_image_steps(on);
    add_expert_steps(on);

    for (const names::entry& op : names::operations)
        REQUIRE_MESSAGE(operations_.contains(op.value), op.name, " has no step here");
}

void every_primitive::add_attention_steps(stream& on) {
    const attention attend{on.engine(), {.query = by_head(), .key = by_head(), .value = by_head()}};
    for (const bool decodes : {true, false})
        add_step(attend, [decodes](const views& v) {
            const std::int64_t queries = decodes ? 1 : v.rows;
            const mutable_view x = as_heads(v.x);
            return attention::args{slice(x, 2, 0, queries), x, x, slice(as_heads(v.y), 2, 0, queries)};
        });

    // One token and a chunk, in two sequences whose pages hold a row each and are shared.
    const const_view pages = split_axis(split_axis(given_.x.view(), 1, heads), 2, 1);
    const attention serve{on.engine(),
                          {.query = {f32, {dynamic, heads, width / heads}},
                           .key = pages.desc(),
                           .value = pages.desc(),
                           .key_lengths = {s64, {2}},
                           .query_offsets = {s64, {3}},
                           .page_table = {s32, {2, dynamic}},
                           .causal = causal_mask::bottom_right,
                           .window = 100,
                           .invariant = true}};
    add_step(serve, [pages](const views& v) {
        return attention::args{.query = split_axis(v.x, 1, heads),
                               .key = pages,
                               .value = pages,
                               .dst = split_axis(v.y, 1, heads),
                               .key_lengths = view(&v.rows, {2}, {0}),
                               .query_offsets = view(v.offsets.data(), {3}),
                               .page_table = view(v.places.data(), s32, {2, v.rows}, {0, 1})};
    });
}

void every_primitive::add_image_steps(stream& on) {
    const engine& where = on.engine();
    for (const auto& [groups, math] :
         {std::pair{std::int64_t{1}, math_mode::strict}, {1, math_mode::relaxed}, {channels, math_mode::strict}}) {
        const const_view weights = view(floats(given_.weights), {channels, channels / groups, 3, 3});
        const convolution layer{where,
                                {.src = image(),
                                 .weights = weights.desc(),
                                 .padding = 1,
                                 .groups = groups,
                                 .post_ops = {add(image()), hardswish()},
                                 .math = math}};
        const packed_weights packed = math == math_mode::relaxed ? layer.pack_weights(on, weights) : packed_weights{};
        add_step(layer, [weights, packed](const views& v) {
            return convolution::args{.src = as_image(v.x),
                                     .weights = packed.raw() != nullptr ? weights_arg{packed} : weights,
                                     .dst = as_image(v.y),
                                     .post_ops = {as_image(v.x)}};
        });
    }
    const const_view halving = view(floats(given_.weights), {channels, channels / 2, 1, 2});
    add_step(transposed_convolution{where, {.src = image(), .weights = halving.desc(), .stride = {1, 2}}},
             [halving](const views& v) {
                 return transposed_convolution::args{
                     .src = as_image(v.x), .weights = halving, .dst = as_image(v.y, channels / 2)};
             });
    add_step(pooling{where, {.src = image(), .window = 3, .stride = 1, .padding = 1}},
             [](const views& v) { return pooling::args{as_image(v.x), as_image(v.y)}; });
    add_step(resampling{where, {.src = image(), .kind = interpolation::linear, .scale_factor = {1, 0.5}}},
             [](const views& v) { return resampling::args{as_image(v.x), as_image(slice(v.y, 1, 0, width / 2))}; });
    add_step(group_norm{where, {.src = image(), .groups = 4, .post_ops = {swish()}}},
             [](const views& v) { return group_norm::args{.src = as_image(v.x), .dst = as_image(v.y)}; });
}

void every_primitive::add_expert_steps(stream& on) {
    const const_view gate_up = view(floats(given_.weights), {2, width, 128});
    const const_view down = view(floats(given_.weights), {2, 64, width});
    add_step(grouped_matmul{on.engine(), {.src = matrix(), .weights = gate_up.desc(), .group_sizes = {s64, {2}}}},
             [gate_up](const views& v) {
                 return grouped_matmul::args{.src = v.x,
                                             .weights = gate_up,
                                             .group_sizes = view(v.halves.data(), {2}),
                                             .dst = slice(v.y, 1, 0, 128)};
             });
    const experts layer{on.engine(), {matrix(), gate_up.desc(), down.desc(), {s32, {dynamic, 2}}, {f32, {dynamic, 2}}}};
    add_step(layer,
             [choices = given_.choices.view(), gate_up, packed = layer.pack_down_weights(on, down)](const views& v) {
                 return experts::args{v.x, gate_up, packed, slice(choices, 0, 0, v.rows), slice(v.x, 1, 0, 2), v.y};
             });
}

std::size_t every_primitive::execute(stream& on, std::int64_t rows, outputs& results) const {
    float* const values = results.values.data();
    const std::int64_t size = rows * width;
    std::int64_t count = 0;
    const views each{.rows = rows,
                     .halves = {rows / 2, rows - rows / 2},
                     .offsets = {0, std::min<std::int64_t>(rows, 1), rows},
                     .x = slice(given_.x.view(), 0, 0, rows),
                     .transposed = view(floats(given_.x), {rows, width}, {1, rows}),
                     .mask = slice(given_.mask.view(), 0, 0, rows),
                     .places = slice(given_.places.view(), 0, 0, rows),
                     .y = view(values, {rows, width}),
                     .values = values,
                     .count = &count};

    std::size_t hash = 0;
    for (const auto& step : steps_) {
        std::fill_n(values, size, 0.0F);
        step(on, each);
        hash = hash * 31 + std::hash<std::string_view>{}({reinterpret_cast<char*>(values), size * sizeof(float)});
    }
    return hash + count;
}

} // namespace primlet::test
