// What surrounds the products of experts and grouped_matmul. Only the device knows which rows meet which matrix, so it
// lists them for the few-row kernel, and the host launches enough blocks for any list.
#include "gpu/experts/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/group.hpp"
#include "gpu/device/indices.hpp"
#include "gpu/device/post_ops.hpp"
#include "gpu/device/sort.hpp"
#include "gpu/experts/tuning.hpp"

namespace primlet::gpu {
namespace {

constexpr int list_threads = 512;

/// Of a row, in the kernels that work on every element.
constexpr int held = 4;

PRIMLET_DEVICE std::int64_t expert_of(const expert_choices& choices, std::int64_t token, int choice) {
    return load_index(choices.indices.elements, offset_in(choices.indices, {0, token, choice}));
}

PRIMLET_DEVICE void end_list(const block_list& blocks, std::int64_t used) {
    for (std::int64_t index = used + thread_index(); index < blocks.count; index += list_threads)
        blocks.entries[index].rows = 0;
}

/// One block sorts keys that have the expert in their high half and the choice in their low half.
struct sort_kernel {
    static constexpr int most_threads = list_threads;
    static constexpr std::uint64_t no_expert = UINT64_MAX;

    PRIMLET_DEVICE void operator()(std::int64_t /*block*/) const {
        PRIMLET_SHARED std::uint64_t keys[experts_tuning::round_choices];
        const expert_choices& choices = args.choices;
        for (int index = thread_index(); index < count; index += most_threads) {
            const std::int64_t expert = expert_of(choices, index / choices.chosen, index % choices.chosen);
            keys[index] = expert >= 0 && expert < choices.experts ? expert << 32 | index : no_expert;
        }
        sort_in_block<most_threads>(keys, count, [](std::uint64_t a, std::uint64_t b) { return a < b; });

        int listed = 0;
        for (int first = 0; first < count; first += most_threads) {
            const int row = first + thread_index();
            const std::uint64_t key = row < count ? keys[row] : no_expert;
            const std::uint64_t expert = key >> 32;
            const bool starts_block = key != no_expert && (row - first_row_of(keys, expert)) % args.blocks.rows == 0;
            const running_sum<int> blocks = scan_block<most_threads>(starts_block ? 1 : 0);
            if (key != no_expert) {
                const auto choice = static_cast<int>(key & UINT32_MAX);
                args.row_of_choice[choice] = row;
                args.token_of_row[row] = choice / choices.chosen;
            }
            if (starts_block)
                args.blocks.entries[listed + blocks.before] = {
                    static_cast<std::int64_t>(expert), row,
                    smaller(first_row_of(keys, expert + 1) - row, args.blocks.rows)};
            listed += blocks.total;
        }
        end_list(args.blocks, listed);
    }

    /// How many rows belong to earlier experts.
    PRIMLET_DEVICE int first_row_of(const std::uint64_t* keys, std::uint64_t expert) const {
        int low = 0;
        for (int high = count; low < high;) {
            const int middle = (low + high) / 2;
            if (keys[middle] >> 32 < expert)
                low = middle + 1;
            else
                high = middle;
        }
        return low;
    }

    sort_args args;
    int count; ///< Of choices.
};

/// A thread's few elements of a matrix.
struct row_pack {
    PRIMLET_DEVICE row_pack(std::int64_t block, std::int64_t columns) {
        const division at = divide(block * block_threads() + thread_index(), (columns + held - 1) / held);
        first = {0, at.quotient, at.remainder * held};
        count = static_cast<int>(smaller<std::int64_t>(columns - first.column, held));
    }

    matrix_place first;
    int count;
};

template <class Kernel>
void launch_on_packs(native_stream queue, const Kernel& kernel, std::int64_t rows, std::int64_t columns) {
    launch(queue, kernel, core::ceil_div(rows * core::ceil_div(columns, held), Kernel::most_threads));
}

struct gate_kernel {
    static constexpr int most_threads = 128;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const auto [first, count] = row_pack{block, args.columns};
        if (first.row >= args.rows)
            return;
        const pack<float, held> up = load_columns<held>(args.both, {0, first.row, args.columns + first.column}, count);
        pack<float, held> x = activation(args.function, load_columns<held>(args.both, first, count));
        for_each_of<held>([&](int index) { x[index] *= up[index]; });
        store_columns(args.hidden, first, count, x);
    }

    gate_args args;
};

struct mix_kernel {
    static constexpr int most_threads = 128;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const row_pack own{block, args.columns};
        const expert_choices& choices = args.choices;
        const std::int64_t token = own.first.row;
        if (token >= choices.tokens)
            return;
        pack<float, held> sums{};
        for (int choice = 0; choice < choices.chosen; ++choice) {
            const std::int64_t expert = expert_of(choices, token, choice);
            const std::int64_t row = args.row_of_choice[token * choices.chosen + choice];
            const float weight = load_float(args.routing.elements, offset_in(args.routing, {0, token, choice}));
            if (expert == -1)
                continue;
            if (expert < 0 || expert >= choices.experts) {
                report(args.wrong_index);
                sums = {};
                break;
            }
            const pack<float, held> x = load_columns<held>(args.results, {0, row, own.first.column}, own.count);
            for_each_of<held>([&](int index) { sums[index] = std::fma(x[index], weight, sums[index]); });
        }
        store_columns(args.dst, own.first, own.count, sums);
    }

    mix_args args;
};

/// In one block, whose threads take a group each.
struct groups_kernel {
    static constexpr int most_threads = list_threads;

    PRIMLET_DEVICE void operator()(std::int64_t /*block*/) const {
        std::int64_t rows_before = 0;
        std::int64_t listed = 0;
        bool is_wrong = false;
        for (std::int64_t first = 0; first < args.groups; first += most_threads) {
            const std::int64_t own = first + thread_index();
            const std::int64_t given = own < args.groups ? load_index(args.sizes, own * args.stride) : 0;
            const std::int64_t size = given < 0 ? 0 : smaller(given, args.m);
            const running_sum<std::int64_t> rows = scan_block<most_threads>(size);
            is_wrong = any_in_block(size != given || rows.total > args.m - rows_before);
            if (is_wrong)
                break;
            const running_sum<std::int64_t> blocks =
                scan_block<most_threads>((size + args.blocks.rows - 1) / args.blocks.rows);
            row_block* next = args.blocks.entries + listed + blocks.before;
            for (std::int64_t row = 0; row < size; row += args.blocks.rows)
                *next++ = {own, rows_before + rows.before + row,
                           static_cast<int>(smaller<std::int64_t>(size - row, args.blocks.rows))};
            rows_before += rows.total;
            listed += blocks.total;
        }
        if (!is_wrong && rows_before == args.m)
            return end_list(args.blocks, listed);

        barrier();
        end_list(args.blocks, 0);
        report(args.wrong_size);
        for (std::int64_t index = thread_index(); index < args.m * args.n; index += most_threads)
            store_columns<1>(args.dst, {0, index / args.n, index % args.n}, 1, {});
    }

    groups_args args;
};

} // namespace

void launch_sort(native_stream queue, const sort_args& args) {
    launch(queue, sort_kernel{args, static_cast<int>(args.choices.tokens) * args.choices.chosen}, 1);
}

void launch_gate(native_stream queue, const gate_args& args) {
    launch_on_packs(queue, gate_kernel{args}, args.rows, args.columns);
}

void launch_mix(native_stream queue, const mix_args& args) {
    launch_on_packs(queue, mix_kernel{args}, args.choices.tokens, args.columns);
}

void launch_list_groups(native_stream queue, const groups_args& args) { launch(queue, groups_kernel{args}, 1); }

} // namespace primlet::gpu
