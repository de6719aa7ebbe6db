#include "drivers/quantization.hpp"

#include "drivers/attributes.hpp"

namespace primlet::perf {

quantization quantization_operands::read(const option_values& values, const std::string& tensor,
                                         std::vector<operand>& operands) {
    const dims shape = std::ranges::find(operands, tensor, &operand::name)->arrangement.shape;
    dims groups = masked_shape(shape, 0);
    dims varies = groups;
    const auto read_one = [&](const char* option_name, const std::string& name, data_type usual_type) {
        const quantization_values given =
            read_quantization(values.at(option_name), tensor == "weights" ? "wei" : tensor, shape, usual_type);
        if (!given.desc)
            return given.desc;
        operands.push_back({name, {given.desc.type(), given.desc.shape()}});
        if (given.common)
            common_[name] = *given.common;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (given.desc.shape()[axis] == 1 && (given.groups[axis] == 1 || varies[axis] != 1))
                continue;
            if (varies[axis] != 1 && groups[axis] != given.groups[axis])
                skip("primlet's scales and zero points share their groups");
            groups[axis] = given.groups[axis];
            varies[axis] = given.desc.shape()[axis];
        }
        return given.desc;
    };
    const tensor_desc scales = read_one("attr-scales", tensor + "_scales", f32);
    const tensor_desc zero_points = read_one("attr-zero-points", tensor + "_zero_points", s32);
    return {scales, zero_points, scales || zero_points ? groups : dims{}};
}

bool quantization_operands::fill(const std::string& name, const oracle::host_tensor& tensor, std::uint64_t seed) const {
    if (common_.contains(name))
        tensor.fill_uniform(0, common_.at(name), common_.at(name));
    else if (name.ends_with("_scales"))
        tensor.fill_uniform(seed, 0.25, 4);
    else if (name.ends_with("_zero_points"))
        tensor.fill_uniform(seed, 0, 9);
    else
        return false;
    return true;
}

} // namespace primlet::perf
