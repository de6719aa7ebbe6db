#include "core/ops/rope.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

#include <cfloat>

namespace primlet::core {

rope::rope(request& wanted)
    : operation(PRIMLET_OP_ROPE), pairing_(static_cast<primlet_rope>(wanted.take_integer(
                                      PRIMLET_OPTION_ALGORITHM, PRIMLET_ROPE_HALF_SPLIT, 1, PRIMLET_ROPE_INTERLEAVED))),
      base_(wanted.take_real(PRIMLET_OPTION_BASE, 10000, 1, FLT_MAX)),
      rotated_(wanted.take_integer(PRIMLET_OPTION_ROTATED, 0, 0, max_size)) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src, .in_place = true});
    add_parameter({.id = PRIMLET_ARG_POSITIONS, .desc = wanted.take_input(PRIMLET_ARG_POSITIONS), .follows_dst = true});
    const auto cos = wanted.take_optional_input(PRIMLET_ARG_COS);
    const auto sin = wanted.take_optional_input(PRIMLET_ARG_SIN);
    if (cos && sin) {
        add_parameter({.id = PRIMLET_ARG_COS, .desc = *cos, .follows_dst = true});
        add_parameter({.id = PRIMLET_ARG_SIN, .desc = *sin, .follows_dst = true});
    } else if (cos || sin) {
        invalid(cos ? "sin" : "cos", " is missing, expected both tables or neither");
    }
    add_output(PRIMLET_ARG_DST, wanted.take_output(PRIMLET_ARG_DST, src.type));
    check_types({PRIMLET_ARG_POSITIONS});
}

dims rope::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& shape = inputs[PRIMLET_ARG_SRC].shape;
    if (shape.empty())
        invalid("src has rank 0, expected [..., size]");
    const dims rows{shape.begin(), shape.size() - 1};
    if (const dims& positions = inputs[PRIMLET_ARG_POSITIONS].shape; !broadcasts_to(positions, rows))
        invalid("positions have shape ", positions, ", expected one that broadcasts to ", rows, " for src's ", shape);

    const std::int64_t rotated = rotated_ != 0 ? rotated_ : shape.back();
    if (rotated != dynamic && (rotated % 2 != 0 || (shape.back() != dynamic && rotated > shape.back())))
        invalid("src has shape ", shape, " and ", rotated,
                " elements of a row are to be rotated, expected an even number of them within a row");
    if (const tensor_desc* cos = inputs.find(PRIMLET_ARG_COS)) {
        const dims expected{dynamic, rotated == dynamic ? dynamic : rotated / 2};
        const dims& sin = inputs[PRIMLET_ARG_SIN].shape;
        if (!may_equal(cos->shape, expected) || !may_equal(sin, expected) || !may_equal(cos->shape, sin))
            invalid("cos has shape ", cos->shape, " and sin has shape ", sin, ", expected both to be ", expected);
    }
    return shape;
}

rope_problem rope::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor& positions = args[PRIMLET_ARG_POSITIONS];
    const tensor& dst = args[PRIMLET_ARG_DST];
    rope_problem problem{pairing_ == PRIMLET_ROPE_INTERLEAVED,
                         base_,
                         (rotated_ != 0 ? rotated_ : src.shape.back()) / 2,
                         {&src, &positions, &dst},
                         args.find(PRIMLET_ARG_COS),
                         args.find(PRIMLET_ARG_SIN),
                         {src.shape.back(), {src.strides.back(), 0, dst.strides.back()}},
                         {}};
    for (int axis = 0; axis < src.rank() - 1; ++axis)
        problem.rows.push_back(
            {src.shape[axis],
             {src.strides[axis], positions.broadcast_stride(src.rank() - 1, axis), dst.strides[axis]}});
    problem.rows.sort_by(rope_problem::src);
    problem.rows.merge();
    return problem;
}

std::unique_ptr<operation> take_rope(request& wanted) { return std::make_unique<rope>(wanted); }

} // namespace primlet::core
