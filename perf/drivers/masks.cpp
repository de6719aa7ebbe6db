#include "drivers/masks.hpp"

#include "command/values.hpp"

#include <map>

namespace primlet::perf {

std::int64_t read_mask(const std::string& word) { return read_integer(word, 0, INT32_MAX); }

std::int64_t read_policy(const std::string& word, std::size_t rank, channel_axis channels) {
    if (word.find_first_not_of("0123456789") == std::string::npos)
        return read_mask(word);
    const std::int64_t all = (1 << rank) - 1;
    const std::int64_t per_channel = channels == channel_axis::last ? all & ~(all >> 1) : 2;
    const std::map<std::string, std::int64_t> policies{
        {"common", 0},           {"host_scalar", 0},
        {"per_dim_0", 1},        {"per_dim_1", per_channel},
        {"per_dim_01", 3},       {"per_dim_2", 4},
        {"per_dim_3", 8},        {"per_tensor", all},
        {"per_oc", per_channel}, {"per_ocic", per_channel | per_channel >> 1}};
    const std::string name = lower_case(word);
    if (is_one_of(name, "mx dynamic_fp"))
        skip("primlet takes scales as inputs, and has no policy ", name);
    if (!policies.contains(name))
        refuse("got '", word, "', expected a mask, or a policy:", names_of(policies));
    return policies.at(name);
}

dims masked_shape(const dims& shape, std::int64_t mask) {
    dims result = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if ((mask >> axis & 1) == 0)
            result[axis] = 1;
    return result;
}

dims with_dynamic(const dims& shape, std::int64_t mask) {
    dims result = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if ((mask >> axis & 1) != 0)
            result[axis] = dynamic;
    return result;
}

} // namespace primlet::perf
