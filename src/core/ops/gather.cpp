#include "core/ops/gather.hpp"

#include "core/ops/registry.hpp"

namespace primlet::core {

gather::gather(request& wanted) : operation(PRIMLET_OP_GATHER) {
    const tensor_desc table = wanted.take_input_or_blocks(PRIMLET_ARG_TABLE);
    add_parameter({.id = PRIMLET_ARG_TABLE, .desc = table});
    add_parameter({.id = PRIMLET_ARG_INDICES, .desc = wanted.take_input(PRIMLET_ARG_INDICES)});
    const requested_output dst =
        wanted.take_output(PRIMLET_ARG_DST, table.type.has_blocks() ? data_type{PRIMLET_F32} : table.type);
    add_output(PRIMLET_ARG_DST, dst);

    check_types({PRIMLET_ARG_INDICES}, {PRIMLET_ARG_TABLE, PRIMLET_ARG_DST});
    if (table.type.has_blocks())
        check_types({PRIMLET_ARG_INDICES}, {PRIMLET_ARG_TABLE});
    else if (dst.type == table.type ? table.type.bits() < 8 : !table.type.is_float() || !dst.type.is_float())
        unsupported("table is ", table.type, " and dst is ", dst.type,
                    ", expected one type of 8 bits or more, or each in f64, f32, bf16 or f16");
}

dims gather::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& table = inputs[PRIMLET_ARG_TABLE].shape;
    dims shape = inputs[PRIMLET_ARG_INDICES].shape;
    if (table.empty() || shape.size() + table.size() - 1 > PRIMLET_MAX_RANK)
        invalid("table has shape ", table, " and indices have shape ", shape,
                ", expected a table with rows, and a dst of rank ", PRIMLET_MAX_RANK, " at most");
    if (inputs[PRIMLET_ARG_TABLE].type.has_blocks() && table.size() < 2)
        invalid("table is ", inputs[PRIMLET_ARG_TABLE], ", expected rows of whole blocks");
    check_blocks({PRIMLET_ARG_TABLE}, inputs[PRIMLET_ARG_TABLE], table.size() - 1);
    for (int axis = 1; axis < table.size(); ++axis)
        shape.push_back(table[axis]);
    return shape;
}

gather_problem gather::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    gather_problem problem{args[PRIMLET_ARG_TABLE], args[PRIMLET_ARG_INDICES], args[PRIMLET_ARG_DST], {}, {}};
    check_blocks({PRIMLET_ARG_TABLE}, problem.table, problem.table.rank() - 1);
    const tensor& dst = problem.dst;
    const int picked = problem.indices.rank();
    for (int axis = 0; axis < dst.rank(); ++axis)
        if (axis < picked)
            problem.picks.push_back({dst.shape[axis], {problem.indices.strides[axis], dst.strides[axis]}});
        else
            problem.row.push_back({dst.shape[axis], {problem.table.strides[axis - picked + 1], dst.strides[axis]}});
    problem.picks.sort_by(1);
    problem.picks.merge();
    problem.row.sort_by(problem.table.type.has_blocks() ? 0 : 1);
    problem.row.merge();
    return problem;
}

std::unique_ptr<operation> take_gather(request& wanted) { return std::make_unique<gather>(wanted); }

} // namespace primlet::core
