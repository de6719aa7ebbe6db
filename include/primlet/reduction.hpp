// Sums, extremes and norms over any axes. See docs/reduction.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

enum class reduce : primlet_reduction {
    sum = PRIMLET_REDUCE_SUM,
    mean = PRIMLET_REDUCE_MEAN,
    max = PRIMLET_REDUCE_MAX,
    min = PRIMLET_REDUCE_MIN,
    product = PRIMLET_REDUCE_PRODUCT,
    l1 = PRIMLET_REDUCE_L1,
    l2 = PRIMLET_REDUCE_L2,
    sum_of_squares = PRIMLET_REDUCE_SUM_OF_SQUARES,
    argmax = PRIMLET_REDUCE_ARGMAX,
    argmin = PRIMLET_REDUCE_ARGMIN,
};

struct reduction_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{}; ///< f64, f32, bf16 or f16.
        tensor_desc dst{}; ///< Optional; src's type, or s64 for the arg forms. It may be a wider float.
        reduce algorithm = reduce::sum;
        dims axes{};            ///< From the end if negative. Empty for all. The arg forms take one axis or all.
        bool keep_dims = false; ///< Whether dst keeps the reduced axes, with size 1.
    };

    struct args {
        const_view src{};
        mutable_view dst{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_REDUCTION};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst).options(PRIMLET_OPTION_AXIS, d.axes);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_reduction>(d.algorithm));
        op.option(PRIMLET_OPTION_KEEP_DIMS, d.keep_dims ? 1 : 0);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

using reduction = basic_primitive<reduction_op>;

} // namespace primlet
