// A group of threads keeps a row in its registers, so that each element is read once and written once. A row too long
// for that is cut into pieces, which are measured, and then read again to apply the row's statistic.
#include "gpu/norm/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/norm/held_row.hpp"

namespace primlet::gpu {
namespace {

template <bool MayLieAcross>
PRIMLET_COLD void normalise_in_f64(const norm_args& args, member_place place) {
    const f64_elements own{args, place};
    own.write(own.measure<MayLieAcross>(args.length));
}

PRIMLET_COLD norm_statistic measure_in_f64(const norm_args& args, member_place place, int count) {
    return f64_elements{args, place}.measure<true>(count);
}

PRIMLET_COLD void write_in_f64(const norm_args& args, member_place place, norm_statistic row) {
    f64_elements{args, place}.write(row);
}

template <class Held>
struct whole_row_kernel {
    static constexpr int most_threads = Held::most_threads;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const group<most_threads> all{args.shape};
        Held own{args, block * groups + all.index(), 0, static_cast<int>(args.length), all.member()};
        own.load(block < args.early_blocks);
        const row_measure found = own.measure(args.share);
        const bool is_trusted = found.is_trusted(args.rounded_epsilon);
        if (is_trusted)
            own.write(found.coefficients(args.rounded_epsilon));
        if (any_in_block(!is_trusted && own.has_row()))
            normalise_in_f64<!Held::is_aligned>(args, own.for_fallback(!is_trusted));
    }

    norm_args args;
    int groups;
};

PRIMLET_DEVICE int piece_length(const norm_args& args, std::int64_t piece, int longest) {
    return static_cast<int>(smaller<std::int64_t>(args.length - piece * longest, longest));
}

template <int Pack, bool Applies>
struct piece_kernel {
    static constexpr int most_threads = norm_most_threads;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        // The second pass goes backwards, and so starts with what the first has left in L2.
        const auto [rows, piece] = divide(Applies ? blocks - 1 - block : block, args.pieces);
        const group<most_threads> all{args.shape};
        const std::int64_t row = rows * groups + all.index();
        const int count = piece_length(args, piece, longest);
        held_row<Pack> own{args, row, piece * longest, count, all.member()};
        own.load(false);
        if constexpr (Applies) {
            if (own.has_row())
                apply(own, args.statistics[row * args.pieces]);
        } else if (const norm_statistic found = measure(own, count); own.has_row() && all.member() == 0) {
            args.statistics[row * args.pieces + piece] = found;
        }
    }

    [[nodiscard]] PRIMLET_DEVICE norm_statistic measure(const held_row<Pack>& own, int count) const {
        const row_measure found = own.measure(1 / static_cast<float>(count));
        const bool is_trusted = found.is_trusted(args.rounded_epsilon);
        if (any_in_block(!is_trusted && own.has_row()))
            if (const norm_statistic redone = measure_in_f64(args, own.for_fallback(!is_trusted), count); !is_trusted)
                return redone;
        return {double{found.pivot} + found.means.first, found.variance()};
    }

    PRIMLET_DEVICE void apply(held_row<Pack>& own, norm_statistic row) const {
        // Within these limits no element, and no distance from the pivot, has left the range of f32.
        const double total = row.variance + args.epsilon;
        if (!(total >= 0x1p-120 && total <= 0x1p120 && fabs(row.mean) <= 0x1p120))
            return write_in_f64(args, own.for_fallback(true), row);
        const auto pivot = static_cast<float>(row.mean);
        const float factor = 1 / std::sqrt(static_cast<float>(total));
        own.write({pivot, factor, static_cast<float>(pivot - row.mean) * factor});
    }

    norm_args args;
    int groups;
    int longest; ///< The elements of a whole piece.
    std::int64_t blocks;
};

/// A block finds a row's statistic from those of its pieces.
struct merge_kernel {
    static constexpr int most_threads = 256;

    PRIMLET_DEVICE void operator()(std::int64_t row) const {
        norm_statistic* const pieces = args.statistics + row * args.pieces;
        const double mean = mean_of(pieces, [](norm_statistic piece) { return piece.mean; });
        const double variance = mean_of(
            pieces, [&](norm_statistic piece) { return piece.variance + (piece.mean - mean) * (piece.mean - mean); });
        if (thread_index() == 0)
            pieces[0] = {mean, variance};
    }

    template <class Term>
    PRIMLET_DEVICE double mean_of(const norm_statistic* pieces, Term term) const {
        double own = 0;
        for (std::int64_t piece = thread_index(); piece < args.pieces; piece += most_threads)
            own += term(pieces[piece]) * piece_length(args, piece, longest);
        return tree_sum_in<false>({most_threads, 1, most_threads}, own) / static_cast<double>(args.length);
    }

    norm_args args;
    int longest;
};

template <int Pack>
void launch_pieces(native_stream queue, const norm_args& args) {
    const int groups = args.shape.groups();
    const int longest = args.members * Pack * norm_turns(Pack);
    const std::int64_t blocks = core::ceil_div(args.row_count, groups) * args.pieces;
    launch(queue, piece_kernel<Pack, false>{args, groups, longest, blocks}, blocks, args.shape.threads);
    launch(queue, merge_kernel{args, longest}, args.row_count);
    launch(queue, piece_kernel<Pack, true>{args, groups, longest, blocks}, blocks, args.shape.threads);
}

template <int Pack, class Format = any_format, int Split = 1>
void launch_rows(native_stream queue, const norm_args& args) {
    const int groups = args.shape.groups();
    launch(queue, whole_row_kernel<held_row<Pack, Format, Split>>{args, groups}, core::ceil_div(args.row_count, groups),
           args.shape.threads);
}

template <int Pack>
void launch_packs(native_stream queue, const norm_args& args) {
    if (args.split > 1)
        return args.split == 2 ? launch_rows<Pack, any_format, 2>(queue, args)
                               : launch_rows<Pack, any_format, 4>(queue, args);
    const primlet_type type = args.tensors[norm_args::src].type;
    if (!args.aligned || !args.has_one_type || args.rows.rank > 1 || (Pack == 4) != (type == PRIMLET_F32))
        return launch_rows<Pack>(queue, args);
    if constexpr (Pack == 4)
        launch_rows<Pack, real_format<float>>(queue, args);
    else
        type == PRIMLET_F16 ? launch_rows<Pack, f16_format>(queue, args) : launch_rows<Pack, bf16_format>(queue, args);
}

} // namespace

void launch_norm(native_stream queue, const norm_args& args) {
    if (args.pieces > 1)
        return args.pack == 1 ? launch_pieces<1>(queue, args) : launch_pieces<4>(queue, args);
    switch (args.pack) {
    case 1: return launch_rows<1>(queue, args);
    case 4: return launch_packs<4>(queue, args);
    default: return launch_packs<8>(queue, args);
    }
}

} // namespace primlet::gpu
