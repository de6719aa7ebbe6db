#include "layers.hpp"

namespace example {
namespace {

/// How many weights of a column share a scale, and how many of an input's elements do.
constexpr std::int64_t group = 32;

bool is_quantized(data_type format) { return format == s8 || format == u4; }

/// For weights that are stored as [outputs, inputs], or as one such matrix for each expert.
weights_layout layout_of(const std::string& name, const const_view& stored, data_type format) {
    dims shape = swap_axes(stored, -2, -1).shape();
    const tensor_desc weights{format == data_type::undefined ? stored.type() : format, shape};
    if (!is_quantized(format))
        return {weights};
    std::int64_t& inputs = shape[shape.size() - 2];
    if (inputs % group != 0)
        throw std::runtime_error(name + " has " + std::to_string(inputs) +
                                 " inputs, expected a multiple of 32 for integer weights");
    inputs /= group;
    // With the few codes of u4, a range that fits each group is worth its eighth of a bit.
    return {weights,
            {.scales = {f16, shape},
             .zero_points = format == u4 ? tensor_desc{u4, shape} : tensor_desc{},
             .groups = shape.size() == 2 ? dims{group, 1} : dims{1, group, 1}}};
}

/// A GPU's tensor cores need activations of the weights' own 16-bit type, and integer weights are widened to bf16.
data_type default_activations(const engine& where, data_type stored, data_type format) {
    if (!is_gpu(where))
        return f32;
    return is_quantized(format) ? bf16 : format == data_type::undefined ? stored : format;
}

/// Beside activations in bf16, a GPU gains nothing from keeping more bits of widened weights or of attention's own.
math_mode math_for(const engine& where, data_type activations, math_mode asked) {
    return is_gpu(where) && activations == bf16 && asked == math_mode::relaxed ? math_mode::bf16 : asked;
}

} // namespace

// The bf16 mode would round float weights in every call, so they are rounded once, and take half the room.
weights_store::weights_store(stream& on, const checkpoint& model, const precision& asked)
    : on_(on), model_(model),
      format_(asked.math == math_mode::bf16 && !is_quantized(asked.weights) ? bf16 : asked.weights),
      activations_(asked.activations != data_type::undefined
                       ? asked.activations
                       : default_activations(on.engine(), model.main_type(), format_)),
      math_(math_for(on.engine(), activations_, asked.math)) {}

// Integer weights lose far more than a cache of 16 bits does.
data_type weights_store::cache_type() const {
    return activations_ == f32 && is_quantized(format_) ? f16 : activations_;
}

/// A CPU multiplies integers much faster than floats. On a GPU, rounding the input would only lose accuracy.
std::int64_t weights_store::input_group(data_type format) const {
    return is_quantized(format) && !is_gpu(on_.engine()) ? group : 0;
}

mutable_view weights_store::allocate(const tensor_desc& desc) {
    bytes_ += kept_.emplace_back(on_.engine(), desc).size_bytes();
    return kept_.back().view();
}

const_view weights_store::table(const std::string& name, const dims& shape) {
    const const_view stored = model_.tensor(name, shape);
    if (!is_gpu(on_.engine()))
        return stored;
    bytes_ += kept_.emplace_back(upload(on_, stored)).size_bytes();
    return kept_.back().view();
}

const_view weights_store::borrow(const std::string& name, const dims& shape) {
    const const_view stored = model_.tensor(name, shape);
    return is_gpu(on_.engine()) ? borrowed_.emplace_back(upload(on_, stored)).view() : stored;
}

mutable_view weights_store::keep(const std::string& name, const dims& shape) {
    const const_view stored = borrow(name, shape);
    const mutable_view kept = allocate({f32, shape});
    copy(on_, stored, kept);
    return kept;
}

dense_layer weights_store::dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                                 activation_types types, const std::vector<post_op>& post_ops) {
    return make_dense(parts, inputs, has_bias, types, post_ops, format_);
}

dense_layer weights_store::head(const layer_part& part, std::int64_t inputs, const std::vector<post_op>& post_ops) {
    return make_dense({part}, inputs, false, {activations_, f32}, post_ops, format_ == u4 ? s8 : format_);
}

dense_layer weights_store::router(const layer_part& part, std::int64_t inputs) {
    return make_dense({part}, inputs, false, {activations_, f32}, {},
                      is_quantized(format_) ? data_type::undefined : format_);
}

const_view weights_store::join(const std::vector<layer_part>& parts, std::int64_t inputs) {
    std::vector<const_view> stored;
    std::int64_t outputs = 0;
    for (const layer_part& part : parts) {
        stored.push_back(borrow(part.name + ".weight", {part.outputs, inputs}));
        outputs += part.outputs;
    }
    if (stored.size() == 1)
        return stored.front();
    const bool is_mixed = std::ranges::count(stored, stored.front().type(), &const_view::type) < std::ssize(stored);
    const mutable_view joined =
        joined_.shaped(on_.engine(), {is_mixed ? f32 : stored.front().type(), {outputs, inputs}});
    for (std::int64_t index = 0, first = 0; first < outputs; first += parts[index++].outputs)
        copy(on_, stored[index], slice(joined, 0, first, parts[index].outputs));
    return joined;
}

const_view weights_store::join_biases(const std::vector<layer_part>& parts, std::int64_t outputs) {
    const mutable_view joined = allocate({f32, {outputs}});
    for (std::int64_t first = 0; const auto& [name, size] : parts) {
        copy(on_, borrow(name + ".bias", {size}), slice(joined, 0, first, size));
        first += size;
    }
    return joined;
}

weights_store::converted weights_store::convert(const const_view& stored, const weights_layout& layout) {
    const engine& where = on_.engine();
    const data_type format = layout.weights.type();
    const const_view weights = swap_axes(stored, -2, -1);
    if (format == stored.type())
        return {weights};
    if (!is_quantized(format)) {
        const mutable_view floats = codes_.shaped(where, {format, stored.shape()});
        copy(on_, stored, floats);
        return {swap_axes(floats, -2, -1)};
    }
    const quantization& in_groups = layout.in_groups;
    const mutable_view codes = codes_.shaped(where, layout.weights);
    const mutable_view scales = scales_.shaped(where, in_groups.scales);
    const mutable_view zero_points =
        in_groups.zero_points ? zero_points_.shaped(where, in_groups.zero_points) : mutable_view{};
    quantize{
        where,
        {.src = weights.desc(), .dst = format, .dst_quantization = in_groups, .recipe = quantize_recipe::least_error}}
        .execute(on_, {.src = weights, .dst = codes, .scales = scales, .zero_points = zero_points});
    return {codes, {scales, zero_points}};
}

// A pack is independent of its source, so the checkpoint's pages and their copies can go.
packed_weights weights_store::adopt(packed_weights packed) {
    bytes_ += packed.size_bytes();
    borrowed_.clear();
    model_.release_pages();
    return packed;
}

dense_layer weights_store::make_dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                                      activation_types types, const std::vector<post_op>& post_ops, data_type format) {
    const const_view stored = join(parts, inputs);
    const const_view bias = has_bias ? join_biases(parts, stored.shape()[0]) : const_view{};
    if (!has_bias)
        for (const layer_part& part : parts)
            model_.require_none(part.name + ".bias");
    const weights_layout layout = layout_of(parts.front().name, stored, format);
    const matmul product{on_.engine(),
                         {.src = {types.input, {dynamic, inputs}},
                          .weights = layout.weights,
                          .bias = bias.desc(),
                          .dst = types.output,
                          .post_ops = post_ops,
                          .weights_quantization = layout.in_groups,
                          .quantize_src = input_group(format),
                          .math = math_}};
    reserve_scratch(on_, product, {.src = {types.input, {most::step_tokens, inputs}}});
    const auto [weights, values] = convert(stored, layout);
    return {product, adopt(product.pack_weights(on_, weights, values)), bias};
}

expert_layer weights_store::mixture(const std::string& gate_and_up, const std::string& down, const dims& shape) {
    const dims first_shape{shape[0], 2 * shape[2], shape[1]};
    const weights_layout first = layout_of(gate_and_up, model_.tensor(gate_and_up + ".weight", first_shape), format_);
    const weights_layout second = layout_of(down, model_.tensor(down + ".weight", shape), format_);
    const experts block{on_.engine(),
                        {.src = {activations_, {dynamic, shape[1]}},
                         .weights = first.weights,
                         .down_weights = second.weights,
                         .indices = {s32, {dynamic, dynamic}},
                         .routing = {f32, {dynamic, dynamic}},
                         .dst = f32,
                         .weights_quantization = first.in_groups,
                         .down_weights_quantization = second.in_groups,
                         .quantize_src = input_group(format_),
                         .math = math_}};
    const auto [weights, values] = convert(borrow(gate_and_up + ".weight", first_shape), first);
    const packed_weights packed = adopt(block.pack_weights(on_, weights, values));
    const auto [down_weights, down_values] = convert(borrow(down + ".weight", shape), second);
    return {block, packed, adopt(block.pack_down_weights(on_, down_weights, down_values))};
}

void weights_store::finish_loading() {
    on_.wait();
    borrowed_.clear();
    for (buffer* const each : {&joined_, &codes_, &scales_, &zero_points_})
        each->release();
    model_.release_pages();
}

} // namespace example
