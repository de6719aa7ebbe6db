// Changes the size of an image. See docs/resampling.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

enum class interpolation : primlet_resampling { nearest = PRIMLET_RESAMPLE_NEAREST, linear = PRIMLET_RESAMPLE_LINEAR };

/// Where a pixel of dst lies in src.
enum class coordinate_map : primlet_coordinates {
    half_pixel = PRIMLET_COORDINATES_HALF_PIXEL,       ///< The outer edges of the two images meet.
    align_corners = PRIMLET_COORDINATES_ALIGN_CORNERS, ///< The centres of their corner pixels meet.
    asymmetric = PRIMLET_COORDINATES_ASYMMETRIC,       ///< Pixel 0 meets pixel 0, as in PyTorch's "nearest".
};

struct resampling_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{}; ///< [N, C, spatial...], with one to three spatial axes.
        tensor_desc dst{}; ///< Optional; of src's type.
        interpolation kind = interpolation::nearest;

        // Give one of these, with an entry for each spatial axis or one for all.
        dims output_size{};
        std::vector<double> scale_factor{};

        coordinate_map coordinates = coordinate_map::half_pixel;
    };

    struct args {
        const_view src{};
        mutable_view dst{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_RESAMPLING};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_resampling>(d.kind));
        op.option(PRIMLET_OPTION_COORDINATES, static_cast<primlet_coordinates>(d.coordinates));
        op.options(PRIMLET_OPTION_OUTPUT_SIZE, d.output_size);
        for (const double factor : d.scale_factor)
            op.real(PRIMLET_OPTION_SCALE_FACTOR, factor);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

using resampling = basic_primitive<resampling_op>;

} // namespace primlet
