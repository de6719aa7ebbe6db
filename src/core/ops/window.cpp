#include "core/ops/window.hpp"

namespace primlet::core {

int checked_spatial_rank(const tensor_desc& src) {
    if (src.rank() < 3 || src.rank() > 2 + spatial_axes)
        invalid("src has shape ", src.shape, ", expected [N, C] and then 1 to ", spatial_axes, " spatial axes");
    return src.rank() - 2;
}

std::optional<for_each_axis<std::int64_t>> take_for_each_axis(request& wanted, primlet_option_key key, int axes,
                                                              std::int64_t lowest, std::int64_t highest) {
    const dims given = wanted.take_list(key);
    if (given.empty())
        return std::nullopt;
    if (given.size() != 1 && given.size() != axes)
        invalid(option_name(key), " is ", given, ", expected one entry, or one for each of src's ", axes,
                " spatial axes");
    if (std::ranges::any_of(given, [=](std::int64_t value) { return value < lowest || value > highest; }))
        invalid(option_name(key), " is ", given, ", expected entries from ", lowest, " to ", highest);
    for_each_axis<std::int64_t> values{lowest, lowest, lowest};
    for (int axis = 0; axis < axes; ++axis)
        values[axis - axes + spatial_axes] = given[axis % given.size()];
    return values;
}

window take_window(request& wanted, int axes, const for_each_axis<std::int64_t>& default_stride) {
    using values = for_each_axis<std::int64_t>;
    const values stride = take_for_each_axis(wanted, PRIMLET_OPTION_STRIDE, axes, 1).value_or(default_stride);
    const values dilation = take_for_each_axis(wanted, PRIMLET_OPTION_DILATION, axes, 1).value_or(values{1, 1, 1});
    const values padding = take_for_each_axis(wanted, PRIMLET_OPTION_PADDING, axes, 0).value_or(values{});
    const values padding_end = take_for_each_axis(wanted, PRIMLET_OPTION_PADDING_END, axes, 0).value_or(padding);
    window result;
    for (int axis = 0; axis < spatial_axes; ++axis)
        result[axis] = {.stride = stride[axis],
                        .dilation = dilation[axis],
                        .padding = padding[axis],
                        .padding_end = padding_end[axis]};
    return result;
}

} // namespace primlet::core
