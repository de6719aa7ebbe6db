// The kernels of an elementwise map. gpu/map/plan.hpp makes their arguments.
#pragma once

#include "gpu/device/stored_packs.hpp"
#include "gpu/map/tuning.hpp"

namespace primlet::gpu {

/// A thread's packs lie a block's threads apart. `Function` maps a pack<float, N> of x, and takes y as a function that
/// decodes it, so that y keeps its few registers until it is needed.
template <class Function, int Pack, int Turns, int LeastBlocks>
struct map_kernel {
    using packs = stored_packs<Pack, Turns>;
    using offsets = pack<pack<std::int32_t, Turns>, map_args::roles>;
    static constexpr int most_threads = map_tuning::threads;
    static constexpr int least_blocks = LeastBlocks;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const int first = static_cast<int>(block) * most_threads * Turns + thread_index();
        const auto position_in = [&](int turn) { return first + turn * most_threads; };
        const offsets at = offsets_for(position_in);
        for_each_of<2>([&](int role) {
            if (block < args.early_blocks[role])
                for_each_of<Turns>([&](int turn) { prefetch_element(args.tensors[role], at[role][turn]); });
        });
        await_earlier_kernels();

        packs inputs[2];
        for_each_of<2>([&](int role) {
            if (role == map_args::x || args.tensors[role].data != nullptr)
                inputs[role].load(args.tensors[role], at[role], args.repeats[role]);
        });
        const auto decoded = [&](int role) { return inputs[role].decode(args.tensors[role].type, args.repeats[role]); };
        packs::store(args.tensors[map_args::dst], at[map_args::dst],
                     function(decoded(map_args::x), [&] { return decoded(map_args::y); }),
                     [&](int turn) { return position_in(turn) < args.packs; });
    }

    /// A turn beyond the end reads the last pack again, which is cheaper than a test around each load.
    template <class Position>
    [[nodiscard]] PRIMLET_DEVICE offsets offsets_for(Position position_in) const {
        pack<std::uint32_t, Turns> rest;
        for_each_of<Turns>([&](int turn) { rest[turn] = smaller(position_in(turn), args.packs - 1); });
        offsets at{};
        const auto add = [&](const map_args::axis& along, int turn, std::uint32_t index) {
            for_each_of<map_args::roles>(
                [&](int role) { at[role][turn] += static_cast<std::int32_t>(index) * along.strides[role]; });
        };
        PRIMLET_NO_UNROLL
        for (int index = 0; index < args.rank - 1; ++index) {
            const map_args::axis along = args.axes[index];
            for_each_of<Turns>([&](int turn) {
                const auto high =
                    static_cast<std::uint32_t>(std::uint64_t{rest[turn] << 1} * along.size.multiplier >> 32);
                const std::uint32_t quotient = high >> along.size.shift;
                add(along, turn, rest[turn] - quotient * along.size.value);
                rest[turn] = quotient;
            });
        }
        for_each_of<Turns>([&](int turn) { add(args.axes[args.rank - 1], turn, rest[turn]); });
        return at;
    }

    Function function;
    map_args args;
};

template <map_shape Shape, class Function>
void launch_map_if_shaped(native_stream queue, const map_launch& planned, const Function& function) {
    using kernel = map_kernel<Function, Shape.pack, Shape.turns, Shape.least_blocks>;
    if (planned.shape == Shape)
        launch(queue, kernel{function, planned.args}, planned.blocks);
}

template <class Function>
void launch_map(native_stream queue, const map_launch& planned, const Function& function) {
    launch_map_if_shaped<map_tuning::small>(queue, planned, function);
    launch_map_if_shaped<map_tuning::only_16_bit>(queue, planned, function);
    launch_map_if_shaped<map_tuning::any_types>(queue, planned, function);
    launch_map_if_shaped<map_tuning::any_strides>(queue, planned, function);
}

} // namespace primlet::gpu
