// The maximum or the average of each window of an image. See docs/pooling.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

enum class pooling_kind : primlet_pooling {
    max = PRIMLET_POOL_MAX,
    average = PRIMLET_POOL_AVERAGE, ///< Of the taps within the image.
    average_with_padding = PRIMLET_POOL_AVERAGE_WITH_PADDING,
};

struct pooling_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{}; ///< [N, C, spatial...], with one to three spatial axes.
        tensor_desc dst{}; ///< Optional; of src's type.
        pooling_kind kind = pooling_kind::max;

        // These have an entry for each spatial axis, or one for all.
        dims window{};
        dims stride{};      ///< By default the window.
        dims dilation{};    ///< From one tap to the next; by default 1.
        dims padding{};     ///< Before the image; by default 0.
        dims padding_end{}; ///< After it; by default the same.
        dims output_size{}; ///< In place of all those above, for windows that adapt to the image.

        bool ceil_mode = false; ///< Keeps a last window that is cut short.
    };

    struct args {
        const_view src{};
        mutable_view dst{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_POOLING};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_pooling>(d.kind));
        op.options(PRIMLET_OPTION_WINDOW, d.window).options(PRIMLET_OPTION_OUTPUT_SIZE, d.output_size);
        op.options(PRIMLET_OPTION_STRIDE, d.stride).options(PRIMLET_OPTION_DILATION, d.dilation);
        op.options(PRIMLET_OPTION_PADDING, d.padding).options(PRIMLET_OPTION_PADDING_END, d.padding_end);
        op.option(PRIMLET_OPTION_CEIL_MODE, d.ceil_mode ? 1 : 0);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

using pooling = basic_primitive<pooling_op>;

} // namespace primlet
