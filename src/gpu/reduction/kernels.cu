// Picks the reduction kernel for a type, an operator and a kind of leaf.
#include "core/arithmetic.hpp"
#include "gpu/reduction/leaf_reducer.hpp"

namespace primlet::gpu {
namespace {

enum class leaf_kind : std::uint8_t { row, short_rows, columns };

template <class Reducer, leaf_kind Kind>
struct reduction_kernel {
    static constexpr int most_threads = reduction_threads;
    static constexpr int least_blocks = 4;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const bool is_early = block < args.early_blocks;
        if constexpr (Kind == leaf_kind::columns) {
            spill_to_shared_memory();
            const division place = divide(block, blocks_per_leaf);
            const suspects found = Reducer{args}.down_columns(place.remainder * args.groups, place.quotient, is_early);
            if (is_repair_due(found))
                Reducer::repair::columns(args, block, blocks_per_leaf, found);
        } else if constexpr (Kind == leaf_kind::short_rows) {
            Reducer{args}.along_short_rows(block, is_early);
        } else if (const suspects found = Reducer{args}.along_row(block * args.groups, is_early);
                   is_repair_due(found)) {
            Reducer::repair::row(args, block, found);
        }
    }

    [[nodiscard]] PRIMLET_DEVICE bool is_repair_due(suspects found) const {
        return Reducer::may_repair && args.repairs && any_in_block(found.lanes != 0);
    }

    reduction_args args;
    std::int64_t blocks_per_leaf;
};

struct reduction_launch {
    native_stream queue;
    const reduction_args& args;
    bool down_columns;
    std::int64_t blocks;

    template <class Format, class Real, template <class> class Op, bool Usual = false>
    void with() const {
        using reducer = leaf_reducer<Format, Real, Op<Real>, Usual>;
        if constexpr (Usual)
            if (args.staged_rows != 0)
                return launch(queue, reduction_kernel<reducer, leaf_kind::short_rows>{args, 0},
                              core::ceil_div(args.columns, args.staged_rows));
        if (down_columns)
            launch(queue, reduction_kernel<reducer, leaf_kind::columns>{args, blocks / args.leaves}, blocks);
        else
            launch(queue, reduction_kernel<reducer, leaf_kind::row>{args, 0}, blocks);
    }

    /// `Real` holds every value of the format.
    template <class Format, class Real>
    void from(bool sums_in_f64) const {
        if constexpr (sizeof(Real) == 4) {
            const bool is_usual =
                args.reduced.rank == 1 && (down_columns ? args.column_strides[0] : args.reduced.strides[0][0]) == 1;
            const primlet_reduction algorithm = args.algorithm;
            if (is_usual && algorithm <= PRIMLET_REDUCE_MEAN && !sums_in_f64)
                return with<Format, Real, sum_operator, true>();
            if (is_usual && (algorithm == PRIMLET_REDUCE_MAX || algorithm == PRIMLET_REDUCE_MIN))
                return with<Format, Real, extreme_operator, true>();
            if (is_usual && (algorithm == PRIMLET_REDUCE_ARGMAX || algorithm == PRIMLET_REDUCE_ARGMIN))
                return with<Format, Real, index_operator, true>();
            if constexpr (std::is_same_v<stored_of<Format>, float>) // As in a second pass.
                if (is_usual && algorithm <= PRIMLET_REDUCE_MEAN)
                    return with<Format, double, sum_operator, true>();
        }
        switch (args.algorithm) {
        case PRIMLET_REDUCE_MAX:
        case PRIMLET_REDUCE_MIN: return with<Format, Real, extreme_operator>();
        case PRIMLET_REDUCE_ARGMAX:
        case PRIMLET_REDUCE_ARGMIN: return with<Format, Real, index_operator>();
        case PRIMLET_REDUCE_PRODUCT:
            return sums_in_f64 ? with<Format, double, product_operator>() : with<Format, Real, product_operator>();
        default: return sums_in_f64 ? with<Format, double, norm_operator>() : with<Format, Real, norm_operator>();
        }
    }
};

} // namespace

void launch_reduction(native_stream queue, const reduction_args& args, bool down_columns, bool sums_in_f64,
                      std::int64_t blocks) {
    const reduction_launch chosen{queue, args, down_columns, blocks};
    switch (args.src.type) {
    case PRIMLET_F16: return chosen.from<f16_format, float>(sums_in_f64);
    case PRIMLET_BF16: return chosen.from<bf16_format, float>(sums_in_f64);
    case PRIMLET_F32: return chosen.from<real_format<float>, float>(sums_in_f64);
    default: return chosen.from<real_format<double>, double>(sums_in_f64);
    }
}

} // namespace primlet::gpu
