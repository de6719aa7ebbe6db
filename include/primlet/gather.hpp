// Copies the rows of a table that indices name. See docs/gather.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

struct gather_op {
    struct desc {
        tensor_desc table{};   ///< [rows, ...]
        tensor_desc indices{}; ///< s32 or s64, of any shape.
        tensor_desc dst{};     ///< Optional; [indices..., ...] of the table's type. Floats may become other floats.
    };

    struct shapes {
        tensor_desc table{};
        tensor_desc indices{};
    };

    struct args {
        const_view table{};
        const_view indices{};
        mutable_view dst{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_GATHER};
        op.tensor(PRIMLET_ARG_TABLE, d.table).tensor(PRIMLET_ARG_INDICES, d.indices).tensor(PRIMLET_ARG_DST, d.dst);
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        return detail::op_builder{}.tensor(PRIMLET_ARG_TABLE, s.table).tensor(PRIMLET_ARG_INDICES, s.indices);
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_TABLE, a.table).tensor(PRIMLET_ARG_INDICES, a.indices).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

using gather = basic_primitive<gather_op>;

} // namespace primlet
