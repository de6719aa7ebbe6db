#include "gpu/indexing/plan.hpp"

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "gpu/addressing.hpp"
#include "gpu/indexing/tuning.hpp"

namespace primlet::gpu {
namespace {

using enum indexing_args::role;

row_change change_between(core::data_type given, core::data_type wanted) {
    if (given == wanted)
        return row_change::copy;
    if (!wanted.is_float())
        return row_change::quantize;
    return given == PRIMLET_F64 || wanted == PRIMLET_F64 ? row_change::convert_f64 : row_change::convert;
}

/// One of the two tensors, with the axes that lead to its rows.
struct side {
    indexing_args& args;
    int role;
    axes<2>& rows;
    int place; ///< Among the strides of those axes.

    [[nodiscard]] bool has_packs_of(int count) const {
        const typed_pointer tensor = args.tensors[role];
        return args.columns % count == 0 && args.strides[role] == 1 && steps_by(count, rows, place) &&
               steps_by(count, args.vectors, role) &&
               is_aligned(tensor.data, core::data_type{tensor.type}.bytes(), count);
    }

    void count_in_packs_of(int count) const {
        for (int axis = 0; axis < rows.rank; ++axis)
            rows.strides[axis][place] /= count;
        for (int axis = 0; axis < args.vectors.rank; ++axis)
            args.vectors.strides[axis][role] /= count;
    }
};

void choose_packs(indexing_args& args, bool scatters) {
    const side ordered{args, scatters ? from : to, args.picks, 1};
    const side indexed{args, scatters ? to : from, args.slots, 0};
    const auto fits = [&](int count) { return ordered.has_packs_of(count) && indexed.has_packs_of(count); };
    if (args.change != row_change::copy) {
        args.pack = args.change != row_change::convert_f64 && fits(converted_pack) ? converted_pack : 1;
        return;
    }
    const int element_bytes = core::data_type{args.tensors[from].type}.bytes();
    int count = vector_bytes / element_bytes;
    while (count > 1 && !fits(count))
        count /= 2;
    ordered.count_in_packs_of(count);
    indexed.count_in_packs_of(count);
    args.columns /= count;
    args.word_bytes = count * element_bytes;
    args.pack = 1;
}

void choose_threads(indexing_args& args, const machine& device) {
    const std::int64_t packs = std::max<std::int64_t>(args.columns / args.pack, 1);
    const bool is_small = static_cast<double>(args.pick_count) * static_cast<double>(args.vector_count * packs) <=
                          device.units * indexing_tuning::few_threads_per_unit;
    const std::int64_t wanted = is_small ? packs : core::ceil_div(packs, indexing_turns);
    args.members = power_of_two_for(std::max(wanted, std::min<std::int64_t>(packs, indexing_tuning::least_members)),
                                    indexing_threads);
    // The members that find a vector's scale go through all of it.
    args.pieces = args.finds_scales ? 1 : core::ceil_div(packs, args.members * indexing_turns);
    const std::int64_t threads = args.vector_count * args.pieces * args.members;
    args.pick_threads = power_of_two_for(threads, indexing_threads);
    args.blocks_per_pick = core::ceil_div(threads, args.pick_threads);
    args.early_blocks = device.early_blocks(indexing_threads);
}

} // namespace

void plan_rows(indexing_args& args, const core::shared_axes<3>& vectors, const core::shared_axis<3>& columns,
               bool scatters, const machine& device) {
    // The indices of empty rows are still checked, so those rows get a vector without columns.
    const bool is_empty = vectors.elements() == 0;
    args.vectors = for_device(is_empty ? core::shared_axes<3>{} : vectors);
    args.vector_count = is_empty ? 1 : vectors.elements();
    args.columns = is_empty ? 0 : columns.size;
    std::copy_n(columns.strides.begin(), 2, args.strides);
    args.change = change_between({args.tensors[from].type}, {args.tensors[to].type});
    choose_packs(args, scatters);
    choose_threads(args, device);
}

std::string describe(const indexing_args& args) {
    return core::text(args.change == row_change::copy ? "word_bytes=" : "pack=",
                      args.change == row_change::copy ? args.word_bytes : args.pack, " members=", args.members,
                      " row_threads=", args.pick_threads * args.blocks_per_pick);
}

} // namespace primlet::gpu
