#include "core/ops/grouped_matmul.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {

grouped_matmul::grouped_matmul(request& wanted) : matmul(wanted, PRIMLET_OP_GROUPED_MATMUL) {
    const tensor_desc sizes = wanted.take_input(PRIMLET_ARG_GROUP_SIZES);
    add_parameter({.id = PRIMLET_ARG_GROUP_SIZES, .desc = sizes});
    take_dst(wanted);
    if (!sizes.type.is_index())
        unsupported("group_sizes is ", sizes.type, ", expected s32 or s64");
    if (src_values().group(0) != 1)
        unsupported("src's groups are ", src_values().groups(), ", expected groups only along K");
    if (std::ssize(parameters()) > max_parameters)
        unsupported("there are ", parameters().size(), " tensors, expected at most ", max_parameters);
}

dims grouped_matmul::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    const dims& weights = inputs[PRIMLET_ARG_WEIGHTS].shape;
    const dims& sizes = inputs[PRIMLET_ARG_GROUP_SIZES].shape;
    if (src.size() != 2 || weights.size() != 3)
        invalid("src has shape ", src, " and weights have shape ", weights, ", expected [M, K] and [G, K, N]");
    check_depths(src, weights);
    if (!may_equal(sizes, dims{weights[0]}))
        invalid("group_sizes have shape ", sizes, ", expected one size for each matrix of the weights ", weights);
    const dims result{src[0], weights[2]};
    check_operands(inputs, result, {weights[0], weights[2]});
    return result;
}

signature grouped_matmul::tensors_of_one_group() const {
    signature tensors = parameters();
    std::erase_if(tensors, [](const parameter& each) { return each.id == PRIMLET_ARG_GROUP_SIZES; });
    for (parameter& each : tensors)
        if (each.id == PRIMLET_ARG_BIAS && each.desc.rank() == 2)
            each.desc.shape[0] = 1;
    return tensors;
}

std::unique_ptr<operation> take_grouped_matmul(request& wanted) { return std::make_unique<grouped_matmul>(wanted); }

} // namespace primlet::core
