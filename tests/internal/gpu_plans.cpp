#include "gpu/cast_transpose/plan.hpp"
#include "gpu/norm/plan.hpp"
#include "gpu/reduction/launch.hpp"
#include "gpu/reduction/plan.hpp"
#include "gpu/reorder/box_plan.hpp"
#include "gpu/softmax/plan.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {
namespace {

constexpr gpu::machine mi300x{304, 64, 2048};
constexpr gpu::machine mi250x_die{110, 64, 2048};
constexpr gpu::machine radeon{60, 32, 2048};
constexpr gpu::machine h100{132, 32, 2048};
constexpr std::array gpus{mi300x, mi250x_die, radeon, h100};

bool is_valid(const gpu::grouping& shape, const gpu::machine& device) {
    const int span = shape.members * shape.across;
    return shape.threads <= 1024 && shape.threads % device.lanes == 0 && shape.threads % span == 0 &&
           shape.across <= 32 && (span % device.lanes == 0 || std::has_single_bit(static_cast<unsigned>(span)));
}

} // namespace

TEST_CASE("every GPU is filled by a reduction, even of a few long rows or narrow columns") {
    for (const gpu::machine& device : gpus)
        for (const int bytes : {2, 4})
            for (const auto& [rows, columns] : {std::pair<std::int64_t, std::int64_t>{1, 1 << 28},
                                                {4, 1 << 24},
                                                {64, 1 << 20},
                                                {16384, 16384},
                                                {1 << 22, 64},
                                                {1 << 24, 7}}) {
                INFO(device.units, " units, ", rows, "x", columns, " of ", bytes, " bytes");
                // A unit has registers for four blocks. Leaves are whole batches, which may leave a wave a little
                // short.
                const std::int64_t resident = device.units * 4 * 9 / 10;
                CHECK(gpu::reduction_plan{{columns, bytes, 0, 4}, device}.blocks(1, rows) >= resident);
                CHECK(gpu::reduction_plan{{rows, bytes, columns, 4}, device}.blocks(1, columns) >= resident);
            }
    const auto leaves = [](const gpu::machine& device) {
        return gpu::reduction_plan{{1 << 26, 4, 0, 4}, device}.leaves;
    };
    CHECK(leaves(mi300x) > leaves(h100));
    CHECK(leaves(h100) > leaves(radeon));
}

TEST_CASE("any GPU plan covers its axis, with whole sets of lanes and within its scratch") {
    oracle::random_bits random{1};
    const auto size = [&](double most) { return static_cast<std::int64_t>(std::pow(most, random.unit())); };
    for (int trial = 0; trial < 20'000; ++trial) {
        const gpu::machine& device = in_turn(gpus);
        const std::int64_t length = size(trial % 2 == 0 ? 1e4 : 1e11);
        const std::int64_t stride = trial % 3 == 0 ? 1 : size(1e6);
        const int bytes = in_turn(std::array{2, 4, 8});
        INFO(device.units, " units, length ", length, ", stride ", stride, ", ", bytes, " bytes");

        const int partial_bytes = std::max(bytes, in_turn(std::array{4, 8})) + in_turn(std::array{0, 8});
        const gpu::reduction_plan reduce{{length, bytes, stride == 1 ? 0 : stride, partial_bytes}, device};
        CHECK(is_valid(reduce.shape, device));
        CHECK(reduce.leaves == core::ceil_div(length, reduce.leaf_length));
        CHECK((reduce.leaves == 1 ||
               reduce.leaves * partial_bytes * gpu::reduction_plan::scratch_share <= length * bytes));

        const bool backward = trial % 5 == 0;
        const gpu::softmax_plan normalise{length, stride, bytes, backward, device};
        CHECK(is_valid(normalise.shape, device));
        CHECK(normalise.held % normalise.pack == 0);
        CHECK(normalise.pieces * normalise.shape.members * normalise.held * normalise.turns >= length);
        CHECK(normalise.pieces <= gpu::softmax_plan{length, INT32_MAX, bytes, backward, device}.pieces);

        const gpu::norm_plan norm{length, std::min(bytes, 4), device};
        CHECK(is_valid(norm.shape_for(stride, stride == 1 ? norm.split_for(size(1e4), device) : 1, device), device));
        CHECK(length % norm.pack == 0);
        CHECK(norm.pieces * norm.members * norm.pack * gpu::norm_turns(norm.pack) >= length);
        CHECK(norm.pieces <= gpu::norm_plan{length + size(100) - 1, 4, device}.pieces);
    }
}

TEST_CASE("a thread takes several softmax rows when they are short and outnumber the threads") {
    // Along the middle axis of f32 matrices. With one column, the rows are dense.
    const auto chosen = [](std::int64_t matrices, std::int64_t length, std::int64_t columns) {
        gpu::softmax_args args{};
        args.rows.rank = columns == 1 ? 1 : 2;
        args.rows.sizes[0] = matrices;
        args.rows.sizes[1] = columns;
        args.rows.strides[0][2] = length * columns;
        args.rows.strides[1][2] = 1;
        args.strides[2] = columns;
        args.row_count = matrices * columns;
        args.length = length;
        args.aligned = columns == 1;
        args.has_one_type = true;
        const gpu::short_row_shape shape = gpu::softmax_plan{length, columns, 4, false, h100}.short_rows(args, 4, h100);
        return std::pair{shape.held, shape.stages};
    };
    constexpr std::int64_t many = 1 << 20;
    CHECK(chosen(many, 1, 1) == std::pair{2, false});
    CHECK(chosen(many, 3, 1) == std::pair{4, false});
    CHECK(chosen(many, 7, 1) == std::pair{8, true});
    CHECK(chosen(many, 11, 1) == std::pair{16, true});
    CHECK(chosen(many, 5, 3) == std::pair{8, true});
    CHECK(chosen(many, 5, 33) == std::pair{8, false});
    for (const std::int64_t length : {4, 5, 9, 10, 17})
        CHECK(chosen(many, length, 1).first == 0);
    CHECK(chosen(many, 9, 33).first == 0);
    CHECK(chosen(1000, 3, 1).first == 0);
}

TEST_CASE("any boxes cover their tensors, and fit their threads, shared memory and 32-bit offsets") {
    oracle::random_bits random{2};
    for (int trial = 0; trial < 20'000; ++trial) {
        const int rank = 1 + trial % PRIMLET_MAX_RANK;
        std::vector<core::shared_axis<2>> listed(rank);
        for (core::shared_axis<2>& axis : listed)
            axis.size = static_cast<std::int64_t>(std::pow(trial % 3 == 0 ? 1e11 : 1e7, random.unit() / rank)) + 1;
        for (const int tensor : {0, 1}) {
            std::int64_t step = 1;
            for (int index = rank - 1; index >= 0; --index) {
                std::swap(listed[index], listed[static_cast<int>(random.unit() * (index + 1))]);
                listed[index].strides[tensor] = std::exchange(step, step * listed[index].size);
            }
        }
        core::shared_axes<2> shared;
        for (const core::shared_axis<2>& axis : listed)
            shared.push_back(axis);
        const gpu::boxes all = gpu::plan_boxes(shared, gpu::box_elements, in_turn(gpus));
        INFO("trial ", trial, ", ", gpu::describe(all));

        std::int64_t covered = 1;
        for (const auto& axis : std::span(all.along, rank)) {
            CHECK(axis.count * axis.extent >= axis.last_start + axis.extent);
            covered *= axis.last_start + axis.extent;
        }
        CHECK(covered == shared.elements());
        CHECK(all.volume <= gpu::box_elements);
        CHECK(all.blocks * gpu::most_boxes_per_block >= all.count);
        for (const gpu::box_order& order : all.orders) {
            std::int64_t last_place = 0;
            std::int64_t last_offset = 0;
            for (const gpu::box_order::axis& axis : std::span(order.along, order.rank)) {
                last_place += std::int64_t{axis.extent - 1} * axis.pitch;
                last_offset += std::int64_t{axis.extent - 1} * axis.stride;
            }
            CHECK(last_place < gpu::box_places);
            CHECK(last_offset <= INT32_MAX);
        }
    }
}

TEST_CASE("a narrow cast tile fits its threads, its turns and shared memory") {
    const auto covers = [](const gpu::cast_patch& patch, int turns, int lines, int length) {
        return patch.width.value * patch.height.value <= gpu::narrow_threads &&
               patch.width.value * (patch.moves_along ? turns : 1) >= length &&
               patch.height.value * (patch.moves_along ? 1 : turns) >= lines;
    };
    for (const int side : {32, 64})
        for (int rows = 1; rows < 20'000; rows += 1 + rows / 80)
            for (int columns = 1; columns < (2 * rows < side ? 20'000 : side / 2); columns += 1 + columns / 80) {
                const gpu::narrow_tiles tiles = gpu::plan_narrow(rows, columns, side);
                if (!covers(tiles.straight, tiles.turns, tiles.rows, tiles.columns) ||
                    !covers(tiles.crossed, tiles.turns, tiles.columns, tiles.rows) ||
                    tiles.rows * tiles.pitch > gpu::narrow_shared_bytes(tiles.turns))
                    FAIL(rows, "x", columns, " has tiles of ", tiles.rows, "x", tiles.columns);
            }
    CHECK(gpu::plan_narrow(1'000'000, 3, 64).rows == 1360);
    CHECK(gpu::plan_narrow(17, 1'000'000, 64).columns == 256);
}

TEST_CASE("a small cast_transpose takes smaller tiles until every unit has one") {
    for (const gpu::machine& device : gpus)
        for (const std::int64_t side : {640, 1024, 2048, 8192})
            CHECK(gpu::cast_plan{side, side, true, device}.blocks >= device.units);
    CHECK(gpu::cast_plan{8192, 8192, true, mi300x}.side == 64);
    CHECK(gpu::cast_plan{1024, 1024, true, mi300x}.side == 32);
    CHECK(gpu::cast_plan{1024, 1024, true, h100}.side == 64);
    CHECK(gpu::cast_plan{4097, 4095, true, h100, false}.side == 128);
    CHECK(gpu::cast_plan{59'129, 157, true, h100, false}.side == 64);
    CHECK(gpu::cast_plan{1024, 1024, false, mi300x}.side == 64);
}

} // namespace primlet::test
