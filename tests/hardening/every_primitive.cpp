#include "hardening/every_primitive.hpp"

namespace primlet::test {
namespace {

constexpr std::int64_t width = every_primitive::width;
constexpr std::int64_t heads = 4;

tensor_desc matrix() { return {f32, {dynamic, width}}; }
tensor_desc by_head() { return {f32, {1, heads, dynamic, width / heads}}; }

mutable_view as_heads(const mutable_view& rows) {
    return swap_axes(split_axis(split_axis(rows, 1, heads), 0, 1), 1, 2);
}

} // namespace

every_primitive::every_primitive(stream& on, const inputs& given)
    : given_(given), dense_(on.engine(), {.src = matrix(),
                                          .weights = given.weights.desc(),
                                          .bias = {f32, {width}},
                                          .post_ops = {add(matrix()), gelu_erf()}}),
      compressed_(on.engine(), {.src = matrix(),
                                .weights = given.codes.desc(),
                                .weights_quantization = {.scales = given.scales.desc(), .groups = {32, 1}},
                                .quantize_src = 32}),
      packed_(compressed_.pack_weights(on, given.codes.view())),
      select_(on.engine(), {.src = matrix(), .mask = {u8, {dynamic, width}}}),
      sum_(on.engine(), {.src = matrix(), .axes = {0}}), forward_(on.engine(), {.src = matrix()}),
      backward_(on.engine(), {.dst = matrix(), .diff_dst = matrix(), .axis = 0}), cast_(on.engine(), {.src = matrix()}),
      copy_(on.engine(), {.src = matrix()}),
      round_(on.engine(), {.src = matrix(), .dst_quantization = {.scales = {f32, {dynamic, 1}}}}),
      activate_(on.engine(), {.src = matrix(), .function = tanh()}),
      subtract_(on.engine(), {.src = matrix(), .operand = {f32, {width}}, .function = binary_function::sub}),
      gate_(on.engine(), {.gate = matrix(), .src = matrix()}),
      centre_(on.engine(), {.src = matrix(), .scale = {f32, {width}}}),
      rescale_(on.engine(), {.src = matrix(), .residual = matrix()}),
      look_up_(on.engine(), {.table = matrix(), .indices = {s32, {dynamic}}}),
      turn_(on.engine(), {.src = by_head(), .positions = {s32, {dynamic}}}),
      attend_(on.engine(), {.query = by_head(), .key = by_head(), .value = by_head()}) {}

std::size_t every_primitive::execute(stream& on, std::int64_t rows, outputs& results) const {
    float* const values = results.values.data();
    const mutable_view x = slice(given_.x.view(), 0, 0, rows);
    const mutable_view y = view(values, {rows, width});
    const const_view transposed = view(floats(given_.x), {rows, width}, {1, rows});
    const const_view row = pick(given_.weights.view(), 0, 0);
    const const_view places = slice(given_.places.view(), 0, 0, rows);
    const std::int64_t size = rows * width;

    std::size_t hash = 0;
    const auto step = [&]<class Primitive>(const Primitive& primitive, const typename Primitive::args& arguments) {
        std::fill_n(values, size, 0.0F);
        primitive.execute(on, arguments);
        hash = hash * 31 + std::hash<std::string_view>{}({reinterpret_cast<char*>(values), size * sizeof(float)});
    };
    std::int64_t count = 0;
    step(dense_, {.src = transposed, .weights = given_.weights.view(), .bias = row, .dst = y, .post_ops = {x}});
    step(compressed_, {.src = x, .weights = packed_, .dst = y, .weights_quantization = {given_.scales.view()}});
    step(select_, {x, slice(given_.mask.view(), 0, 0, rows), view(values, {size}), view(&count, {})});
    step(sum_, {x, view(values, {width})});
    step(forward_, {transposed, y});
    step(backward_, {x, transposed, y});
    step(cast_, {.src = x,
                 .dst = view(values, f8_e4m3, {rows, width}),
                 .dst_transposed = view(values + size / 4, f8_e4m3, {width, rows}),
                 .amax = view(values + size / 2, {})});
    step(copy_, {transposed, y});
    step(round_, {x, view(values, s8, {rows, width}), view(values + size / 4, {rows, 1})});
    step(activate_, {x, y});
    step(subtract_, {x, row, y});
    step(gate_, {x, transposed, y});
    step(centre_, {.src = x, .scale = row, .dst = y});
    step(rescale_, {.src = x, .residual = transposed, .dst = y});
    step(look_up_, {given_.x.view(), places, y});
    step(turn_, {as_heads(x), places, as_heads(y)});
    for (const std::int64_t queries : {std::int64_t{1}, rows})
        step(attend_, {slice(as_heads(x), 2, 0, queries), as_heads(x), as_heads(x), slice(as_heads(y), 2, 0, queries)});
    return hash + count;
}

} // namespace primlet::test
