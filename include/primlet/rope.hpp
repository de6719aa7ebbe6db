// Rotary position embedding. See docs/rope.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

/// Which two of a row's R rotated elements form pair i.
enum class rope_pairing : primlet_rope {
    half_split = PRIMLET_ROPE_HALF_SPLIT,   ///< i and i + R / 2, as in Llama.
    interleaved = PRIMLET_ROPE_INTERLEAVED, ///< 2i and 2i + 1, as in GPT-J.
};

/// Turns pair i of each row by the angle position * base^(-2i / R).
struct rope_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};       ///< [..., size] of f32, bf16 or f16.
        tensor_desc positions{}; ///< s32 or s64. It broadcasts to src without its last axis.
        tensor_desc dst{};       ///< Optional; like src.
        rope_pairing pairing = rope_pairing::half_split;
        double base = 10000;
        std::int64_t rotated = 0; ///< R, or 0 for all. The rest of a row is copied.
        tensor_desc cos{};        ///< Optional, with sin; [positions, R / 2]. They take the place of `base`.
        tensor_desc sin{};
    };

    struct args {
        const_view src{};
        const_view positions{};
        mutable_view dst{}; ///< It may be exactly src.
        const_view cos{};
        const_view sin{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_ROPE};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_POSITIONS, d.positions).tensor(PRIMLET_ARG_DST, d.dst);
        op.tensor(PRIMLET_ARG_COS, d.cos).tensor(PRIMLET_ARG_SIN, d.sin).real(PRIMLET_OPTION_BASE, d.base);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_rope>(d.pairing));
        op.option(PRIMLET_OPTION_ROTATED, d.rotated);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_POSITIONS, a.positions).tensor(PRIMLET_ARG_DST, a.dst);
        list.tensor(PRIMLET_ARG_COS, a.cos).tensor(PRIMLET_ARG_SIN, a.sin);
    }
};

using rope = basic_primitive<rope_op>;

} // namespace primlet
