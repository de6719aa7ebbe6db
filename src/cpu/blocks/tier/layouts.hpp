// Where each block type keeps its fields.
//
// A layout's `visit` names each field once, for a visitor that either reads or writes it:
//   bits<Count>(field, shift, byte, first, width)   each of so many bytes from `byte` on has `width` bits from bit
//                                                   `first` on, which go at bit `shift` of a byte of the field
//   half(field, byte)                               two bytes
//   flags(codes, byte)                              32 bits, each of which is the fifth of a code
//   exponent(field, byte)                           a power of two, half of which the field holds as bf16
#pragma once

#include "cpu/blocks/kernels.hpp"
#include "cpu/simd/raw.hpp"

namespace primlet::cpu::blocks::PRIMLET_TIER {

/// The fields of one block.
template <int Elements>
struct fields {
    std::uint8_t codes[Elements];
    std::uint8_t scales[16]; ///< Bytes in the K types, and otherwise one scale of 16 bits.
    std::uint8_t mins[8];
    std::uint8_t factor[2];
    std::uint8_t min_factor[2];
};

template <primlet_type Type, int Elements, int Bytes>
struct sized {
    static constexpr primlet_type type = Type;
    static constexpr int elements = Elements;
    static constexpr int bytes = Bytes;
};

/// The low nibbles hold the first half of the codes.
template <int Count>
PRIMLET_INLINE void visit_nibbles(auto& visitor, std::uint8_t* codes, int byte) {
    visitor.template bits<Count>(codes, 0, byte, 0, 4);
    visitor.template bits<Count>(codes + Count, 0, byte, 4, 4);
}

struct q8_0 : sized<PRIMLET_Q8_0, 32, 34> {
    PRIMLET_INLINE static void visit(auto& visitor, fields<32>& own) {
        visitor.half(own.scales, 0);
        visitor.template bits<32>(own.codes, 0, 2, 0, 8);
    }
};

template <primlet_type Type>
struct plain_nibbles : sized<Type, 32, 18> {
    PRIMLET_INLINE static void visit(auto& visitor, fields<32>& own) {
        visitor.half(own.scales, 0);
        visit_nibbles<16>(visitor, own.codes, 2);
    }
};

struct q5_0 : sized<PRIMLET_Q5_0, 32, 22> {
    PRIMLET_INLINE static void visit(auto& visitor, fields<32>& own) {
        visitor.half(own.scales, 0);
        visit_nibbles<16>(visitor, own.codes, 6);
        visitor.flags(own.codes, 2);
    }
};

struct mxfp4 : sized<PRIMLET_MXFP4, 32, 17> {
    PRIMLET_INLINE static void visit(auto& visitor, fields<32>& own) {
        visitor.exponent(own.scales, 0);
        visit_nibbles<16>(visitor, own.codes, 1);
    }
};

/// q4_k, and q5_k, whose fifth bits come before the nibbles.
template <primlet_type Type, int Bytes>
struct with_mins : sized<Type, 256, Bytes> {
    PRIMLET_INLINE static void visit(auto& visitor, fields<256>& own) {
        visitor.half(own.factor, 0);
        visitor.half(own.min_factor, 2);
        for_each_of<2>([&](int which) {
            std::uint8_t* const field = which == 0 ? own.scales : own.mins;
            visitor.template bits<4>(field, 0, 4 + 4 * which, 0, 6);
            visitor.template bits<4>(field + 4, 0, 12, 4 * which, 4);
            visitor.template bits<4>(field + 4, 4, 4 + 4 * which, 6, 2);
        });
        for_each_of<4>([&](int run) { visit_nibbles<32>(visitor, own.codes + 64 * run, Bytes - 128 + 32 * run); });
        if constexpr (Type == PRIMLET_Q5_K)
            for_each_of<8>([&](int group) { visitor.template bits<32>(own.codes + 32 * group, 4, 16, group, 1); });
    }
};

struct q6_k : sized<PRIMLET_Q6_K, 256, 210> {
    PRIMLET_INLINE static void visit(auto& visitor, fields<256>& own) {
        for_each_of<8>([&](int run) {
            const int half = run / 4;
            const int quarter = run % 4;
            visitor.template bits<32>(own.codes + 32 * run, 0, 64 * half + quarter % 2 * 32, quarter / 2 * 4, 4);
            visitor.template bits<32>(own.codes + 32 * run, 4, 128 + 32 * half, 2 * quarter, 2);
        });
        visitor.template bits<16>(own.scales, 0, 192, 0, 8);
        visitor.half(own.factor, 208);
    }
};

/// Calls visit(layout).
template <class Visit>
PRIMLET_INLINE void with_layout(primlet_type type, Visit visit) {
    switch (type) {
    case PRIMLET_Q8_0: return visit(q8_0{});
    case PRIMLET_Q4_0: return visit(plain_nibbles<PRIMLET_Q4_0>{});
    case PRIMLET_Q5_0: return visit(q5_0{});
    case PRIMLET_Q4_K: return visit(with_mins<PRIMLET_Q4_K, 144>{});
    case PRIMLET_Q5_K: return visit(with_mins<PRIMLET_Q5_K, 176>{});
    case PRIMLET_Q6_K: return visit(q6_k{});
    case PRIMLET_IQ4_NL: return visit(plain_nibbles<PRIMLET_IQ4_NL>{});
    default: return visit(mxfp4{});
    }
}

} // namespace primlet::cpu::blocks::PRIMLET_TIER
