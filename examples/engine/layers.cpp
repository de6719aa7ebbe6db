#include "layers.hpp"

namespace example {
namespace {

/// How many weights of a column share a scale, and how many of an input's elements do.
constexpr std::int64_t group = 32;

bool is_quantized(data_type format) { return format == s8 || format == u4; }

} // namespace

mutable_view buffer::shaped(const engine& where, const tensor_desc& desc) {
    double bytes = bits_of(desc.type()) / 8.0;
    for (const std::int64_t size : desc.shape())
        bytes *= static_cast<double>(size);
    if (!room_ || bytes > bytes_) {
        room_.reset();
        room_.emplace(where, desc);
        bytes_ = bytes;
    }
    return {room_->data(), desc};
}

// The bf16 mode would round float weights in every call, so they are rounded once, and take half the room.
weights_store::weights_store(stream& on, const checkpoint& model, data_type format, math_mode math)
    : on_(on), model_(model), format_(math == math_mode::bf16 && !is_quantized(format) ? bf16 : format), math_(math) {}

mutable_view weights_store::allocate(const tensor_desc& desc) {
    bytes_ += kept_.emplace_back(on_.engine(), desc).size_bytes();
    return kept_.back().view();
}

void weights_store::copy(const const_view& from, const mutable_view& to) {
    reorder{on_.engine(), {.src = from.desc(), .dst = to.type()}}.execute(on_, {.src = from, .dst = to});
}

mutable_view weights_store::keep(const std::string& name, const dims& shape) {
    const const_view stored = model_.tensor(name, shape);
    const mutable_view kept = allocate({f32, shape});
    copy(stored, kept);
    return kept;
}

dense_layer weights_store::dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                                 const std::vector<post_op>& post_ops, activation_types types) {
    return make_dense(parts, inputs, has_bias, post_ops, types, format_);
}

dense_layer weights_store::make_dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                                      const std::vector<post_op>& post_ops, activation_types types, data_type format) {
    const engine& cpu = on_.engine();
    std::vector<const_view> stored;
    std::int64_t outputs = 0;
    for (const layer_part& part : parts) {
        stored.push_back(model_.tensor(part.name + ".weight", {part.outputs, inputs}));
        outputs += part.outputs;
        if (!has_bias)
            model_.require_none(part.name + ".bias");
    }

    const bool quantizes = is_quantized(format);
    const bool is_mixed = std::ranges::count(stored, stored.front().type(), &const_view::type) < std::ssize(stored);
    const data_type stored_type = is_mixed ? f32 : stored.front().type();
    const data_type type = quantizes || format == data_type::undefined ? stored_type : format;
    const mutable_view joined = joined_.shaped(cpu, {type, {outputs, inputs}});
    const mutable_view bias = has_bias ? allocate({f32, {outputs}}) : mutable_view{};
    for (std::int64_t index = 0, first = 0; first < outputs; first += parts[index++].outputs) {
        const auto& [name, count] = parts[index];
        copy(stored[index], slice(joined, 0, first, count));
        if (has_bias)
            copy(model_.tensor(name + ".bias", {count}), slice(bias, 0, first, count));
    }
    model_.release_pages();

    const_view weights = swap_axes(joined, 0, 1);
    mutable_view scales;
    mutable_view zero_points;
    quantization in_groups;
    if (quantizes) {
        if (inputs % group != 0)
            throw std::runtime_error(parts.front().name + " has " + std::to_string(inputs) +
                                     " inputs, expected a multiple of 32 for integer weights");
        scales = scales_.shaped(cpu, {f16, {inputs / group, outputs}});
        if (format == u4) // With so few codes, a range that fits each group is worth its eighth of a bit.
            zero_points = zero_points_.shaped(cpu, {u4, scales.shape()});
        in_groups = {.scales = scales.desc(), .zero_points = zero_points.desc(), .groups = {group, 1}};
        const mutable_view codes = codes_.shaped(cpu, {format, weights.shape()});
        quantize{cpu,
                 {.src = weights.desc(),
                  .dst = format,
                  .dst_quantization = in_groups,
                  .recipe = quantize_recipe::least_error}}
            .execute(on_, {.src = weights, .dst = codes, .scales = scales, .zero_points = zero_points});
        weights = codes;
    }

    const matmul product{cpu,
                         {.src = {types.input, {dynamic, inputs}},
                          .weights = weights.desc(),
                          .bias = bias.desc(),
                          .dst = types.output,
                          .post_ops = post_ops,
                          .weights_quantization = in_groups,
                          .quantize_src = quantizes ? group : 0,
                          .math = math_}};
    const packed_weights packed = product.pack_weights(on_, weights, {scales, zero_points});
    bytes_ += packed.size_bytes();
    return {product, packed, bias};
}

void weights_store::finish_loading() {
    joined_ = {};
    codes_ = {};
    scales_ = {};
    zero_points_ = {};
    model_.release_pages();
}

} // namespace example
