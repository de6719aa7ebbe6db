// A group of threads keeps a row in its registers, so that each element is read once and written once. A row too long
// for that is cut into pieces, which are measured, and then read again to apply the row's statistic.
#include "gpu/softmax/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/softmax/apply_kernels.hpp"
#include "gpu/softmax/short_kernel.hpp"

namespace primlet::gpu {
namespace {

template <class Elements, class Tally>
struct whole_row_kernel {
    static constexpr int most_threads = 1024;
    static constexpr bool waits_itself = true;
    static constexpr bool may_look_ahead = Elements::is_16_bit && Elements::count == most_held(2, Tally::is_backward);

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const typename Tally::members all{args.shape};
        const Elements own{args, block * groups + all.index(), 0, all.member()};
        if constexpr (may_look_ahead)
            if (args.rows_ahead != 0)
                prefetch_inputs<Tally>(packed_elements<typename Elements::only, Elements::count>{
                    args, block + args.rows_ahead, 0, all.member()});
        loaded<Elements, Tally>::await(own, block < args.early_blocks);
        loaded<Elements, Tally> held{own};
        Tally row{args.algorithm};
        if constexpr (!Tally::is_backward)
            row.start_from(Tally::largest_of(all, row.max_with(held.x)));
        row.add(held.x, held.g);
        own.store(output, row.results(held.x, held.g, row.term_for(row.total(all).sum)));
    }

    softmax_args args;
    int groups;
};

template <class Real, class Tally>
struct merge_kernel {
    static constexpr int most_threads = softmax_merge_threads;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const typename Tally::members all{{members, 1, most_threads}};
        const std::int64_t row = block * (most_threads / members) + all.index();
        const statistic<Real> whole = merged<Real, Tally>(args, all, row, members);
        if (row < args.row_count && all.member() == 0)
            static_cast<statistic<Real>*>(args.merged)[row] = whole;
    }

    softmax_args args;
    int members;
};

template <class Real, int Pack, class Tally, bool Applies>
struct piece_kernel {
    /// Where a whole turn of single elements would spill registers, it is taken in halves.
    static constexpr int parts = Pack == 1 && (Applies || sizeof(Real) == 8) ? 2 : 1;
    static constexpr int count = most_held(sizeof(Real), Tally::is_backward);
    using elements = softmax_elements<Real, Pack, count / parts, any_problem, Pack == 1>;
    using held_type = loaded<elements, Tally>;
    static constexpr int most_threads = softmax_piece_threads;
    static constexpr int least_blocks = 2;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const typename Tally::members all{args.shape};
        // The second pass goes backwards, and so starts with what the first has left in L2. Neighbours in memory run
        // at the same time.
        const bool rows_adjoin = args.shape.across > 1;
        const division place =
            divide(Applies ? row_blocks * args.pieces - 1 - block : block, rows_adjoin ? row_blocks : args.pieces);
        std::int64_t row = (rows_adjoin ? place.remainder : place.quotient) * args.shape.across + all.index();
        if (Applies && args.sector_elements > 1) {
            // L2 is slow to take parts of sectors, so each member rotates its rows until its own stores begin one.
            row -= (args.first_in_sector + all.member() * args.strides[output]) & (args.sector_elements - 1);
            row += row < 0 ? row_blocks * args.shape.across : 0;
        }
        const std::int64_t piece = rows_adjoin ? place.quotient : place.remainder;
        const elements own{args, row, piece * args.turns * args.shape.members * count, all.member()};
        held_type::await(own, !Applies && block < args.early_blocks);
        if constexpr (Applies)
            apply(own, all, row);
        else if (const statistic<Real> found = measure(own, all); row < args.row_count && all.member() == 0)
            static_cast<statistic<Real>*>(args.statistics)[row * args.pieces + piece] = found;
    }

    [[nodiscard]] PRIMLET_DEVICE statistic<Real> measure(elements own, const typename Tally::members& all) const {
        Tally piece{args.algorithm};
        PRIMLET_NO_UNROLL
        for (int turn = 0; turn < args.turns * parts && !own.is_empty(); ++turn, own.advance()) {
            held_type held{own};
            if constexpr (!Tally::is_backward)
                piece.raise_max(piece.max_with(held.x));
            piece.add(held.x, held.g);
        }
        if constexpr (!Tally::is_backward)
            piece.raise_max(Tally::largest_of(all, piece.max()));
        return piece.total(all);
    }

    PRIMLET_DEVICE void apply(elements own, const typename Tally::members& all, std::int64_t row) const {
        held_type held{own};
        // A strided row has few pieces, and each thread merges them all rather than wait at barriers.
        const bool alone = args.shape.across > 1;
        const statistic<Real> whole = statistic_of<Real, Tally>(args, alone ? typename Tally::members{{1, 1, 1}} : all,
                                                                row, alone ? 1 : args.shape.members);
        const Tally math{args.algorithm};
        const Real term = math.term_for(whole.sum);
        PRIMLET_NO_UNROLL
        for (int turn = 1;; ++turn) {
            math.shift(held.x, whole.max);
            own.store(output, math.results(held.x, held.g, term));
            own.advance();
            if (turn == args.turns * parts || own.is_empty())
                return;
            held = held_type{own};
        }
    }

    softmax_args args;
    std::int64_t row_blocks;
};

/// Dense, aligned and evenly spaced rows, all of one type.
bool is_usual(const softmax_args& args) { return args.aligned && args.rows.rank == 1 && args.has_one_type; }

/// Whether the rows are the columns of dense and evenly spaced matrices, all of one type.
bool fills_matrices(const softmax_args& args) {
    const int inner = args.rows.rank - 1;
    for (int which = input; which <= output; ++which)
        if (args.rows.strides[inner][which] != 1 || args.strides[which] != args.rows.sizes[inner])
            return false;
    return inner <= 1 && args.has_one_type;
}

template <class Format, int Pack, bool Backward>
void launch_pieces(native_stream queue, const softmax_args& args) {
    using real = decltype(Format::decode({}));
    using math = tally<real, Backward>;
    const std::int64_t row_blocks = core::ceil_div(args.row_count, args.shape.across);
    launch(queue, piece_kernel<real, Pack, math, false>{args, row_blocks}, row_blocks * args.pieces,
           args.shape.threads);
    if (args.merged != nullptr) {
        const int members = args.pieces <= 64 ? 8 : args.pieces <= 256 ? 32 : softmax_merge_threads;
        launch(queue, merge_kernel<real, math>{args, members},
               core::ceil_div(args.row_count, softmax_merge_threads / members));
    }
    if constexpr (Pack == 1 && sizeof(real) == 4) {
        if (fills_matrices(args) && args.rows_agree) {
            const column_apply_kernel<Format, math> kernel{args};
            return launch(queue, kernel, kernel.blocks);
        }
        if (is_usual(args) && args.rows_agree) {
            using kernel = ragged_apply_kernel<Format, math>;
            const std::int64_t pieces = core::ceil_div(args.length, args.shape.members * kernel::body::count);
            return launch(queue, kernel{args, pieces}, args.row_count * pieces, args.shape.threads);
        }
    }
    launch(queue, piece_kernel<real, Pack, math, true>{args, row_blocks}, row_blocks * args.pieces, args.shape.threads);
}

template <class Real, int Pack, bool Backward, class Only, int Held = most_held(sizeof(Real), Backward)>
void launch_holding(native_stream queue, const softmax_args& args, int held) {
    if constexpr (Held > 8)
        if (held < Held)
            return launch_holding<Real, Pack, Backward, Only, Held - 8>(queue, args, held);
    const int groups = args.shape.groups();
    launch(queue, whole_row_kernel<softmax_elements<Real, Pack, Held, Only>, tally<Real, Backward>>{args, groups},
           core::ceil_div(args.row_count, groups), args.shape.threads);
}

template <class Format, int Pack, bool Backward>
void launch_packs(native_stream queue, const softmax_args& args, int held) {
    using real = decltype(Format::decode({}));
    if (args.pieces > 1)
        return launch_pieces<Format, Pack, Backward>(queue, args);
    if constexpr (sizeof(real) == 4 && Pack == 1)
        if (args.short_rows.held != 0)
            return launch_short_rows<Format, tally<float, Backward>>(queue, args);
    if constexpr (sizeof(real) == 4)
        if (is_usual(args))
            return launch_holding<real, Pack, Backward, Format>(queue, args, held);
    launch_holding<real, Pack, Backward, any_problem>(queue, args, held);
}

template <class Format>
void launch_from(native_stream queue, const softmax_args& args, int pack_size, int held, bool backward) {
    constexpr int widest = vector_bytes / sizeof(stored_of<Format>);
    const auto chosen = pack_size == 1 ? (backward ? launch_packs<Format, 1, true> : launch_packs<Format, 1, false>)
                        : backward     ? launch_packs<Format, widest, true>
                                       : launch_packs<Format, widest, false>;
    chosen(queue, args, held);
}

} // namespace

void launch_softmax(native_stream queue, const softmax_args& args, int pack, int held, bool backward) {
    switch (args.tensors[input].type) {
    case PRIMLET_F16: return launch_from<f16_format>(queue, args, pack, held, backward);
    case PRIMLET_BF16: return launch_from<bf16_format>(queue, args, pack, held, backward);
    case PRIMLET_F32: return launch_from<real_format<float>>(queue, args, pack, held, backward);
    default: return launch_from<real_format<double>>(queue, args, pack, held, backward);
    }
}

} // namespace primlet::gpu
