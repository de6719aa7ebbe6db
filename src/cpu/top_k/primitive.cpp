// The top_k driver. Short rows take a lane each, and longer ones go to a selector. Tasks share the rows or, if those
// are few and very long, the pieces of each.
#include "cpu/primitive.hpp"

#include "core/ops/top_k.hpp"
#include "cpu/top_k/selector.hpp"

namespace primlet::cpu::top_k {
namespace {

using role = core::top_k_problem::role;

/// A tile of such rows stays in L1 or L2 for its k passes.
constexpr std::int64_t longest_across = 512;

/// Rows that are not dense are copied this many at a time, so that each cache line is read once.
constexpr std::int64_t most_staged_rows = 16;

/// A call's rows, cut into tiles.
class row_tiles {
public:
    row_tiles(const core::top_k_problem& problem, std::int64_t most_rows)
        : problem_(problem), outer_(problem.rows),
          inner_(outer_.take_long_enough(std::min(most_rows, std::int64_t{8}))), most_rows_(most_rows),
          tiles_along_(core::ceil_div(inner_.size, most_rows)) {}

    struct rows {
        std::array<tile, 3> tensors; ///< By role.
        std::int64_t count;
    };

    [[nodiscard]] std::int64_t size() const { return outer_.elements() * tiles_along_; }

    rows operator[](std::int64_t index) const {
        const std::int64_t first = index % tiles_along_ * most_rows_;
        const auto offsets = outer_.offsets(index / tiles_along_);
        const auto part_of = [&](role which) {
            return tile::of(*problem_.tensors[which], offsets[which] + first * inner_.strides[which],
                            inner_.strides[which], problem_.along.strides[which]);
        };
        return {{part_of(role::src), part_of(role::dst), part_of(role::indices)},
                std::min(most_rows_, inner_.size - first)};
    }

private:
    const core::top_k_problem& problem_;
    core::shared_axes<3> outer_;
    core::shared_axis<3> inner_;
    std::int64_t most_rows_;
    std::int64_t tiles_along_;
};

/// Writes index_at(row, rank) for some rows, and copies the bits of the elements that those indices name.
void write_results(const row_tiles::rows& rows, core::range part, std::int64_t k, auto index_at) {
    const auto write = [&]<class Bits, class Index>(Bits /*value*/, Index /*index*/) {
        const tile src = rows.tensors[role::src];
        const tile dst = rows.tensors[role::dst];
        const tile indices = rows.tensors[role::indices];
        for (std::int64_t row = part.begin; row < part.end; ++row) {
            const Bits* const from = reinterpret_cast<const Bits*>(src.data) + row * src.row_stride;
            Bits* const to = reinterpret_cast<Bits*>(dst.data) + row * dst.row_stride;
            Index* const to_indices = reinterpret_cast<Index*>(indices.data) + row * indices.row_stride;
            for (std::int64_t rank = 0; rank < k; ++rank) {
                const std::int64_t index = index_at(row, rank);
                std::memcpy(to + rank * dst.column_stride, from + index * src.column_stride, sizeof(Bits));
                to_indices[rank * indices.column_stride] = static_cast<Index>(index);
            }
        }
    };
    const auto write_as = [&](auto bits) {
        rows.tensors[role::indices].type == PRIMLET_S32 ? write(bits, std::int32_t{}) : write(bits, std::int64_t{});
    };
    rows.tensors[role::src].type == PRIMLET_F32 ? write_as(std::uint32_t{}) : write_as(std::uint16_t{});
}

/// The work of a call whose rows take a lane each.
class short_rows {
public:
    short_rows(const core::top_k_problem& problem, const isa& set)
        : problem_(problem), kernels_(kernels_for(set)), mover_(set), tiles_(problem, rows_across) {}

    /// The kernel makes k passes over each row, and takes as long for one row as for a vector of them.
    static bool suits(const core::top_k_problem& problem) {
        const std::int64_t busy_lanes = std::min<std::int64_t>(problem.rows.elements(), 16);
        return problem.along.size <= longest_across && problem.k * problem.along.size <= 256 * busy_lanes;
    }

    static std::int64_t workspace_bytes(std::int64_t length) { return 2 * length * rows_across * 4; }

    [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes(problem_.along.size); }
    [[nodiscard]] std::int64_t pieces() const { return tiles_.size(); }
    [[nodiscard]] static std::string describe() { return "lanes=across"; }

    void run(core::range part, std::byte* workspace) const {
        const std::int64_t length = problem_.along.size;
        auto* const columns = reinterpret_cast<float*>(workspace);
        auto* const places = reinterpret_cast<std::int32_t*>(columns + length * rows_across);
        for (std::int64_t index = part.begin; index < part.end; ++index) {
            const row_tiles::rows rows = tiles_[index];
            if (rows.count < rows_across) // The idle lanes are read too.
                std::fill_n(columns, length * rows_across, 0.0F);
            mover_.move(rows.tensors[role::src], tile::of(columns, rows_across).transposed(), {rows.count, length});
            kernels_.select_across(columns, length, rows.count, problem_.k, problem_.largest, places);
            write_results(rows, {0, rows.count}, problem_.k,
                          [=](std::int64_t row, std::int64_t rank) { return places[rank * rows_across + row]; });
        }
    }

private:
    const core::top_k_problem& problem_;
    const kernel_table& kernels_;
    tile_mover mover_;
    row_tiles tiles_;
};

/// The work of a call whose rows go to a selector, one after another.
class long_rows {
public:
    long_rows(const core::top_k_problem& problem, const isa& set)
        : problem_(problem), kernels_(kernels_for(set)), mover_(set), length_(problem.along.size),
          piece_(selector::longest_piece(length_, problem.k)), is_dense_(problem.along.strides[role::src] == 1),
          tiles_(problem, is_dense_ ? 1 : staged_elements(length_, problem.k) / piece_) {}

    static std::int64_t workspace_bytes(std::int64_t length, std::int64_t k) {
        return selector::workspace_bytes(length, k) + core::round_up(staged_elements(length, k), 16) * 4;
    }

    [[nodiscard]] std::int64_t workspace_bytes() const {
        return is_dense_ ? selector::workspace_bytes(length_, problem_.k) : workspace_bytes(length_, problem_.k);
    }
    [[nodiscard]] std::int64_t pieces() const { return tiles_.size(); }
    [[nodiscard]] static std::string describe() { return "lanes=along"; }

    void run(core::range part, std::byte* workspace) const {
        selector own = selector_in(workspace);
        for (std::int64_t index = part.begin; index < part.end; ++index) {
            const row_tiles::rows rows = tiles_[index];
            const bool is_whole = length_ == piece_;
            const tile src = is_whole ? dense(rows.tensors[role::src], {rows.count, length_}, workspace) : tile{};
            for (std::int64_t row = 0; row < rows.count; ++row) {
                own.clear();
                if (is_whole)
                    own.add(src.from(row, 0), 0, length_);
                else
                    add_pieces(own, rows.tensors[role::src].from(row, 0), {0, length_}, workspace);
                write(own, rows, row);
            }
        }
    }

    /// How many tasks can share one row, so that each has a whole piece.
    [[nodiscard]] std::int64_t most_sharers() const { return length_ / piece_; }

    /// For rows of several pieces, each of which is a tile. The first task's selector merges what the others found.
    void run_shared(int tasks, const core::call& current) const {
        const std::int64_t task_bytes = workspace_bytes();
        std::byte* const scratch = current.scratch(tasks * (task_bytes + sizeof(candidates)));
        auto* const found = reinterpret_cast<candidates*>(scratch + tasks * task_bytes);
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", tasks, ' ', describe(), " shared=true");
        for (std::int64_t index = 0; index < tiles_.size(); ++index) {
            const row_tiles::rows rows = tiles_[index];
            selector first = selector_in(scratch);
            stream::workers_of(current.on).for_each(tasks, tasks, [&](const work_item& work) {
                std::byte* const workspace = scratch + work.unit * task_bytes;
                selector other = selector_in(workspace);
                selector& own = work.unit == 0 ? first : other;
                add_pieces(own, rows.tensors[role::src], core::even_part(length_, tasks, work.unit), workspace);
                found[work.unit] = own.best();
            });
            for (int task = 1; task < tasks; ++task)
                first.add(found[task]);
            write(first, rows, 0);
        }
    }

private:
    /// Room for whole rows if they are short, and otherwise for one piece.
    static std::int64_t staged_elements(std::int64_t length, std::int64_t k) {
        return selector::longest_piece(most_staged_rows * length, k);
    }

    [[nodiscard]] selector selector_in(std::byte* workspace) const {
        return {kernels_, length_, problem_.k, problem_.largest, workspace};
    }

    [[nodiscard]] tile dense(const tile& src, tile_size size, std::byte* workspace) const {
        if (is_dense_)
            return src;
        const tile staged{workspace + selector::workspace_bytes(length_, problem_.k), src.type, size.columns, 1};
        mover_.move(src, staged, size);
        return staged;
    }

    void add_pieces(selector& to, const tile& row, core::range part, std::byte* workspace) const {
        for (std::int64_t first = part.begin; first < part.end; first += piece_) {
            const std::int64_t length = std::min(piece_, part.end - first);
            to.add(dense(row.from(0, first), {1, length}, workspace), first, length);
        }
    }

    void write(selector& from, const row_tiles::rows& rows, std::int64_t row) const {
        write_results(rows, {row, row + 1}, problem_.k,
                      [sorted = from.sorted_indices()](std::int64_t, std::int64_t rank) { return sorted[rank]; });
    }

    const core::top_k_problem& problem_;
    const kernel_table& kernels_;
    tile_mover mover_;
    std::int64_t length_;
    std::int64_t piece_;
    bool is_dense_;
    row_tiles tiles_;
};

class primitive final : public core::primitive_for<core::top_k> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("select:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const std::int64_t length = largest.front().desc.shape[op().axis()];
        const std::int64_t task_bytes = std::max(short_rows::workspace_bytes(std::min(length, longest_across)),
                                                 long_rows::workspace_bytes(length, op().k()));
        return threads * (task_bytes + sizeof(candidates));
    }

    void execute(const core::call& current) const override {
        const core::top_k_problem problem = op().problem(current.args);
        if (problem.tensors[role::dst]->empty())
            return;
        const auto rows = static_cast<double>(problem.rows.elements());
        const auto length = static_cast<double>(problem.along.size);
        const auto k = static_cast<double>(problem.k);
        if (short_rows::suits(problem))
            return share_pieces(short_rows{problem, host_.instructions}, rows * length * (0.3 + 0.07 * k), current);

        const long_rows work{problem, host_.instructions};
        const double row_ns = 200 + 0.07 * length + 0.5 * std::min(length, block * k) + 10 * k;
        const std::int64_t sharers = std::min<std::int64_t>(
            useful_threads(row_ns, stream::workers_of(current.on).threads()), work.most_sharers());
        if (sharers > work.pieces())
            work.run_shared(static_cast<int>(sharers), current);
        else
            share_pieces(work, rows * row_ns, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::top_k

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_top_k(operation_ptr op, const machine& host) {
    return std::make_unique<top_k::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
