// Where the leaves of a group of threads lie.
#pragma once

#include "gpu/device/access.hpp"
#include "gpu/reduction/launch.hpp"

namespace primlet::gpu {

/// Some of one output's inputs.
struct leaf {
    PRIMLET_DEVICE leaf(const reduction_args& args, std::int64_t row, std::int64_t column, std::int64_t number,
                        bool is_real)
        : offsets(offsets_of(args.kept, row)), begin(number * args.leaf_length),
          length(is_real ? static_cast<int>(smaller(args.leaf_length, args.length - begin)) : 0) {
        move(args, column);
    }

    PRIMLET_DEVICE void move(const reduction_args& args, std::int64_t columns) {
        for_each_of<2>([&](int tensor) { offsets[tensor] += columns * args.column_strides[tensor]; });
    }

    pack<std::int64_t, 2> offsets; ///< Of the output, in src and in dst.
    std::int64_t begin;
    int length;
    std::int64_t partial = 0; ///< Its place among the partial results.
};

/// The leaf with this index among all the leaves of all rows. Beyond the last, it is empty and has no partial result.
PRIMLET_DEVICE leaf leaf_of_row(const reduction_args& args, std::int64_t index) {
    const division unit = divide(index, args.leaves);
    const bool is_real = unit.quotient < args.rows * args.columns;
    const division output = args.rows == 1 ? division{0, unit.quotient} : divide(unit.quotient, args.columns);
    leaf own{args, output.quotient, output.remainder, unit.remainder, is_real};
    own.partial = is_real ? index : -1;
    return own;
}

/// Up to `Width` columns, `spacing` apart.
template <int Width>
struct column_set {
    /// If a pack cannot be loaded whole, neighbouring threads take neighbouring columns, so that a load spans few
    /// lines.
    PRIMLET_DEVICE column_set(const reduction_args& args, std::int64_t index) {
        const division place = divide(index, (args.columns + Width - 1) / Width);
        row = place.quotient;
        first = place.remainder * Width;
        if (!args.aligned) {
            const int own = static_cast<int>(place.remainder) & (args.shape.across - 1);
            first -= own * Width;
            const int shared = static_cast<int>(smaller<std::int64_t>(args.columns - first, args.shape.across * Width));
            first += own;
            spacing = (shared + Width - 1) / Width;
            count = (shared - own + spacing - 1) / spacing;
        }
        count = row < args.rows ? count : 0;
    }

    /// The leaf of this number, for the first column.
    [[nodiscard]] PRIMLET_DEVICE leaf first_leaf(const reduction_args& args, std::int64_t number) const {
        leaf own{args, row, first, number, count > 0};
        own.partial = (number * args.rows + row) * args.columns + first;
        return own;
    }

    /// Moves a leaf to the next column.
    PRIMLET_DEVICE void advance(const reduction_args& args, leaf& own) const {
        own.move(args, spacing);
        own.partial += spacing;
    }

    std::int64_t row;
    std::int64_t first;
    int spacing = 1;
    int count = Width;
};

} // namespace primlet::gpu
