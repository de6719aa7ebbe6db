#include "core/ops/matmul.hpp"

#include "core/broadcast.hpp"
#include "core/ops/math_mode.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

dims leading_axes(const dims& shape) { return {shape.begin(), shape.size() - 2}; }

} // namespace

matmul::matmul(request& wanted, primlet_op op)
    : operation(op), post_ops_(checked_post_ops(wanted.take_post_ops())), math_(take_math(wanted)),
      weights_(wanted, PRIMLET_ARG_WEIGHTS) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    add_parameter(weights_.tensor());
    if (const auto bias = wanted.take_optional_input(PRIMLET_ARG_BIAS))
        add_parameter({.id = PRIMLET_ARG_BIAS, .desc = *bias, .follows_dst = true});
    for (int index = 0; index < post_ops_.size(); ++index)
        if (const primlet_slot id = PRIMLET_ARG_POST_OP + index; takes_operand(post_ops_[index].function))
            add_parameter({.id = id, .desc = wanted.take_input(id), .follows_dst = true, .in_place = true});
    take_quantization(wanted);
}

matmul::matmul(request& wanted) : matmul(wanted, PRIMLET_OP_MATMUL) {
    take_dst(wanted);
    schedule_.rotate = wanted.take_integer(PRIMLET_OPTION_ROTATE, 1, 0, 1) != 0;
    const std::int64_t rows = wanted.take_integer(PRIMLET_OPTION_GRID_ROWS, 0, 0, PRIMLET_MAX_THREADS);
    const std::int64_t columns = wanted.take_integer(PRIMLET_OPTION_GRID_COLUMNS, 0, 0, PRIMLET_MAX_THREADS);
    if ((rows == 0) != (columns == 0) || rows * columns > PRIMLET_MAX_THREADS)
        invalid("grid is ", rows, 'x', columns, ", expected 0x0 or from 1 to ", PRIMLET_MAX_THREADS, " cells");
    schedule_.grid_rows = static_cast<int>(rows);
    schedule_.grid_columns = static_cast<int>(columns);
}

void matmul::take_dst(request& wanted) {
    const data_type src = parameters()[0].desc.type;
    add_output(PRIMLET_ARG_DST, wanted.take_output(PRIMLET_ARG_DST, src.bits() < 16 ? data_type{PRIMLET_F32} : src));
}

void matmul::take_quantization(request& wanted) {
    const tensor_desc src = parameters()[0].desc;
    const tensor_desc weights = parameters()[1].desc;
    const int rank = id() == PRIMLET_OP_MATMUL ? std::max(src.rank(), weights.rank()) : src.rank();
    src_ = {wanted, PRIMLET_ARG_SRC, src.rank()};
    dst_ = {wanted, PRIMLET_ARG_DST, rank};
    src_.refuse_groups(src.rank() - 2);
    dst_.refuse_groups(rank);
    for (const quantization* side : std::initializer_list<const quantization*>{&src_, &weights_.values(), &dst_})
        for (const parameter& values : side->parameters())
            add_parameter(values);

    quantize_src_ = wanted.take_integer(PRIMLET_OPTION_QUANTIZE_SRC, 0, PRIMLET_PER_ROW, max_size);
    if (quantize_src_ != 0 &&
        (!src.type.is_float() || !src_.parameters().empty() || !(weights.type.is_code() || weights.type.has_blocks())))
        invalid("quantize_src is set with src in ", src.type, " and weights in ", weights.type,
                ", expected a float src without scales or zero points, and weights in s8, u8, s4, u4 or a block type");
}

std::int64_t matmul::src_group() const {
    const int axis = parameters()[0].desc.rank() - 1;
    return quantize_src_ > 0 ? quantize_src_ : src_.may_vary(axis) ? src_.group(axis) : 0;
}

dims matmul::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    const dims& weights = inputs[PRIMLET_ARG_WEIGHTS].shape;
    if (src.size() < 2)
        invalid("src has shape ", src, ", expected [..., M, K]");
    check_depths(src, weights);

    std::optional<dims> result = broadcast_together(leading_axes(src), leading_axes(weights));
    if (!result)
        invalid("weights have shape ", weights, " and src has shape ", src,
                ", expected batch dimensions that are equal or 1");
    result->push_back(src[src.size() - 2]);
    result->push_back(weights.back());
    check_operands(inputs, *result, *result);
    return *result;
}

void matmul::check_depths(const dims& src, const dims& weights) {
    if (!may_equal(src.back(), weights[weights.size() - 2]))
        invalid("weights have shape ", weights, " and src has shape ", src, ", expected weights with K = ", src.back(),
                " rows");
}

void matmul::check_operands(shape_source inputs, const dims& result, const dims& bias_target) const {
    src_.check(inputs, inputs[PRIMLET_ARG_SRC].shape);
    weights_.check(inputs);
    dst_.check(inputs, result);
    for (const parameter& input : parameters()) {
        if (!input.follows_dst || input.id >= PRIMLET_ARG_SCALES)
            continue;
        const dims& target = input.id == PRIMLET_ARG_BIAS ? bias_target : result;
        if (const dims& shape = inputs[input.id].shape; !broadcasts_to(shape, target))
            invalid(slot{input.id}, " has shape ", shape, ", expected one that broadcasts to ",
                    &target == &result ? "dst's " : "", target);
    }
}

matmul_problem matmul::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const dims& shape = args[PRIMLET_ARG_DST].shape;

    matmul_problem problem;
    problem.m = shape[shape.size() - 2];
    problem.n = shape.back();
    problem.k = args[PRIMLET_ARG_SRC].shape.back();
    problem.batch = batch_of(shape);
    problem.src = stack_of(args[PRIMLET_ARG_SRC], shape);
    weights_.describe(args, shape, problem);
    problem.dst = stack_of(args[PRIMLET_ARG_DST], shape);
    describe_values(args, PRIMLET_ARG_SRC, src_, shape, problem.src_values);

    if (const tensor* bias = args.find(PRIMLET_ARG_BIAS))
        problem.steps.push_back({{PRIMLET_ADD, 0, 0}, stack_of(*bias, shape)});
    for (int index = 0; index < post_ops_.size(); ++index) {
        const primlet_post_op& op = post_ops_[index];
        if (op.function == PRIMLET_SUM && op.alpha == 0)
            continue; // Like BLAS's beta = 0, it must not read dst, which may hold NaN.
        const tensor* operand = args.find(PRIMLET_ARG_POST_OP + index);
        problem.steps.push_back({op, operand != nullptr ? stack_of(*operand, shape) : problem.dst});
    }
    for (const parameter& values : dst_.parameters())
        problem.steps.push_back({{values.id < PRIMLET_ARG_ZERO_POINTS ? PRIMLET_DIV : PRIMLET_ADD, 0, 0},
                                 stack_of(args[values.id], shape)});

    problem.batch_count = tensor_desc{{}, problem.batch}.elements();
    return problem;
}

std::unique_ptr<operation> take_matmul(request& wanted) { return std::make_unique<matmul>(wanted); }

} // namespace primlet::core
