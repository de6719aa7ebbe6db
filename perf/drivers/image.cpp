#include "drivers/image.hpp"

#include "oracle/image.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

constexpr std::string_view axis_letters = "dhw";

/// These bounds keep every product that deduces a size within 64 bits.
std::int64_t read_entry(const std::string& key, const std::string& number) try {
    const bool is_size = key[0] == 'i' || key[0] == 'o' || key == "mb";
    const bool may_be_zero = key[0] == 'p' || key[0] == 'd' || key == "mb";
    return read_integer(number, may_be_zero ? 0 : 1, std::int64_t{1} << (is_size ? 36 : 24));
} catch (const usage_error& error) {
    refuse("the entry ", key, ": ", error.what());
}

} // namespace

image_descriptor::image_descriptor(const option_values& values, const problem_shapes& given) {
    std::string named;
    for (const auto& [key, number] : given.entries) {
        if (key == "eps")
            continue;
        const std::int64_t value = entries_[key] = read_entry(key, number);
        // An entry that repeats a default does not bring its axis into the problem.
        if (value != (key[0] == 's' ? 1 : 0) && axis_letters.find(key.back()) != std::string_view::npos)
            named += key.back();
    }
    for (const char letter : axis_letters)
        if (named.find(letter) != std::string::npos)
            axes_ += letter;
    if (axes_ == "d" || axes_ == "h")
        axes_.assign(axes_ == "d" ? 3 : 2, char{axes_[0]});
    else if (!axis_letters.ends_with(axes_))
        refuse("the problem has the axes ", axes_, ", expected w, hw or dhw, or else h or d alone for all lower ones");
    batch_ = with_minibatch(values, {number("mb", 2)})[0];
}

std::int64_t image_descriptor::number(const std::string& key, std::optional<std::int64_t> fallback) const {
    if (has(key))
        return entries_.at(key);
    if (!fallback)
        refuse("the problem lacks the entry ", key);
    return *fallback;
}

dims image_descriptor::each_axis(char letter, std::optional<std::int64_t> fallback) const {
    dims numbers;
    for (const char axis : axes_)
        numbers.push_back(number({letter, axis}, fallback));
    return numbers;
}

dims image_descriptor::shape(std::int64_t channels, const dims& spatial) const {
    dims whole{batch_, channels};
    for (const std::int64_t size : spatial)
        whole.push_back(size);
    return whole;
}

sliding_window::sliding_window(const image_descriptor& given, bool is_transposed)
    : output(given.each_axis('o', 0)), taps(given.each_axis('k')), stride(given.each_axis('s', 1)),
      dilation(given.each_axis('d', 0)), padding(given.each_axis('p', -1)) {
    const dims input = given.each_axis('i');
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
        const std::int64_t span = oracle::span_of(taps[axis], ++dilation[axis]);
        if (output[axis] == 0) {
            padding[axis] = std::max<std::int64_t>(padding[axis], 0);
            const std::int64_t room = input[axis] + 2 * padding[axis] - span;
            output[axis] = is_transposed ? (input[axis] - 1) * stride[axis] + span - 2 * padding[axis]
                           : room < 0    ? 0
                                         : room / stride[axis] + 1;
            if (output[axis] < 1)
                refuse("a size of ", input[axis], ", a window that spans ", span, " and a padding of ", padding[axis],
                       " leave no output");
        }
        const auto [strided, dense] =
            is_transposed ? std::pair{input[axis], output[axis]} : std::pair{output[axis], input[axis]};
        const std::int64_t both_sides = (strided - 1) * stride[axis] + span - dense;
        if (padding[axis] < 0)
            padding[axis] = both_sides / 2;
        // Less than a stride of the image may be left over after the last window. More would have to be cut off.
        const std::int64_t after = both_sides - padding[axis];
        if (padding[axis] < 0 || (!is_transposed && after <= -stride[axis]))
            skip("primlet has no negative padding; pass a slice of the image instead");
        padding_end.push_back(std::max<std::int64_t>(after, 0));
        if (is_transposed)
            output_padding.push_back(std::max<std::int64_t>(-after, 0));
    }
}

void sliding_window::describe(nlohmann::json& op) const {
    op.update({{"window", taps},
               {"stride", stride},
               {"dilation", dilation},
               {"padding", padding},
               {"padding_end", padding_end},
               {"output_padding", output_padding}});
}

oracle::layout image_layout(const char* name, data_type type, const dims& shape, const std::string& tag,
                            const dims& strides) {
    return layout_of(name, type, shape, tag == "any" ? "axb" : tag, strides);
}

std::vector<operand> image_operands(const option_values& values, const std::vector<data_type>& types,
                                    const dims& src_shape, const dims& dst_shape) {
    const std::vector<std::string> tags = read_tags(values.at("tag"), 2);
    const std::vector<dims> strides = read_strides(values.at("strides"), 2);
    return {{"src", image_layout("src", types[0], src_shape, tags[0], strides[0])},
            {"dst", image_layout("dst", types[1], dst_shape, tags[1], strides[1]), true}};
}

bool leaves_layouts_open(const option_values& values, const settings& how) {
    for (const char* name : {"tag", "stag", "dtag"})
        if (values.contains(name) && values.at(name) != "any")
            return false;
    return values.at("strides").empty() && !how.fresh_input; // A peer's own copy of src would not be rewritten.
}

std::string axis_entries(char letter, const dims& numbers) {
    if (numbers.size() > axis_letters.size())
        refuse("the call has ", numbers.size(), " spatial axes, expected at most 3");
    std::string entries;
    for (std::size_t axis = 0; axis < numbers.size(); ++axis)
        entries += text(letter, axis_letters[axis_letters.size() - numbers.size() + axis], numbers[axis]);
    return entries;
}

dims spatial_sizes(const traced_tensor& tensor) {
    if (tensor.rank() < 2)
        refuse("a tensor has the shape ", dims_word(tensor.shape), ", expected 2 axes or more");
    return std::ranges::subrange(tensor.shape.begin() + 2, tensor.shape.end());
}

std::string replay_image(const traced_call& call, bool with_output) {
    const traced_tensor& src = call.tensor("src");
    return text("mb", src.shape[0], "ic", src.shape[1], axis_entries('i', spatial_sizes(src)),
                with_output ? axis_entries('o', spatial_sizes(call.tensor("dst"))) : "");
}

dims traced_axes(const traced_call& call, const std::string& option, const dims& fallback) {
    const std::string* const word = call.find_option(option);
    const dims given = word != nullptr ? read_dims(*word) : fallback;
    dims numbers;
    for (std::size_t axis = 0; axis < spatial_sizes(call.tensor("src")).size(); ++axis)
        numbers.push_back(oracle::along(given, axis, 0));
    return numbers;
}

std::string replay_window(const traced_call& call, const dims& taps, const dims& usual_stride) {
    dims gaps;
    for (const std::int64_t dilation : traced_axes(call, "dilation", {1}))
        gaps.push_back(dilation - 1);
    const bool is_dense = std::ranges::all_of(gaps, [](std::int64_t gap) { return gap == 0; });
    return text(axis_entries('k', taps), axis_entries('s', traced_axes(call, "stride", usual_stride)),
                axis_entries('p', traced_axes(call, "padding", {0})), is_dense ? "" : axis_entries('d', gaps));
}

} // namespace primlet::perf
