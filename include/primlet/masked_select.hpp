// The elements of src whose mask is non-zero, in row-major order. See docs/masked_select.md.
#pragma once

#include <primlet/memory.hpp>
#include <primlet/primitive.hpp>

namespace primlet {

struct masked_select_op {
    struct desc {
        tensor_desc src{};  ///< Any type of 1, 2, 4 or 8 bytes.
        tensor_desc mask{}; ///< boolean, u8 or s8. It and src broadcast together.
    };

    using shapes = desc;

    struct args {
        const_view src{};
        const_view mask{};
        mutable_view dst{};     ///< 1-D; its length is the capacity. If absent or empty, the call only counts.
        mutable_view count{};   ///< One s64, which receives the true count whatever the capacity.
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        return detail::op_builder{PRIMLET_OP_MASKED_SELECT}
            .tensor(PRIMLET_ARG_SRC, d.src)
            .tensor(PRIMLET_ARG_MASK, d.mask);
    }

    static detail::op_builder describe_inputs(const shapes& s) { return describe(s); }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_MASK, a.mask);
        list.tensor(PRIMLET_ARG_DST, a.dst).tensor(PRIMLET_ARG_COUNT, a.count);
    }
};

using masked_select = basic_primitive<masked_select_op>;

/// Counts, allocates and selects: returns a 1-D tensor of exactly the selected elements.
inline memory select_where(stream& on, const const_view& src, const const_view& mask) {
    const masked_select select{on.engine(), {.src = src.desc(), .mask = mask.desc()}};
    const memory count{on.engine(), {s64, {}}};
    select.execute(on, {.src = src, .mask = mask, .count = count.view()});

    memory selected{on.engine(), {src.type(), {count.to_vector<std::int64_t>(on).front()}}};
    select.execute(on, {.src = src, .mask = mask, .dst = selected.view(), .count = count.view()});
    on.wait();
    return selected;
}

} // namespace primlet
