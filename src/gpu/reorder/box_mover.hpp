// Moves a block's boxes through shared memory. Neighbouring threads take neighbouring elements of each tensor.
#pragma once

#include "gpu/device/access.hpp"
#include "gpu/reorder/boxes.hpp"

namespace primlet::gpu {

constexpr int box_held = box_elements / box_threads;

/// A thread's elements of any box, in one tensor. Working them out takes longer than moving them, and is done once.
class box_share {
public:
    box_share() = default;

    PRIMLET_DEVICE box_share(const box_order& order, int volume) : left_(volume - thread_index()) {
        pack<std::uint32_t, box_held> rest;
        for_each_of<box_held>([&](int turn) {
            rest[turn] = turn * box_threads + thread_index();
            offsets_[turn] = places_[turn] = 0;
        });
        PRIMLET_NO_UNROLL
        for (int index = 0; index < order.rank; ++index) {
            const box_order::axis axis = order.along[index];
            for_each_of<box_held>([&](int turn) {
                const auto quotient = static_cast<std::uint32_t>(std::uint64_t{rest[turn]} * axis.reciprocal >> 32);
                const auto own = static_cast<int>(rest[turn] - quotient * axis.extent);
                offsets_[turn] += own * axis.stride;
                places_[turn] += own * axis.pitch;
                rest[turn] = quotient;
            });
        }
    }

    /// Calls visit(turn, offset from the box's corner, place in shared memory) for each.
    template <class Visit>
    PRIMLET_DEVICE void for_each(Visit visit) const {
        for_each_of<box_held>([&](int turn) {
            if (turn * box_threads < left_)
                visit(turn, offsets_[turn], places_[turn]);
        });
    }

private:
    int left_;
    pack<int, box_held> offsets_;
    pack<int, box_held> places_;
};

PRIMLET_DEVICE pack<std::int64_t, 2> corner_of_box(const boxes& all, std::int64_t box) {
    auto offsets = pack<std::int64_t, 2>::of(0);
    division place{box, 0};
    PRIMLET_NO_UNROLL
    for (int index = 0; index < all.rank; ++index) {
        const auto& axis = all.along[index];
        place = divide(place.quotient, axis.count);
        const std::int64_t start = smaller(place.remainder * axis.extent, axis.last_start);
        for_each_of<2>([&](int tensor) { offsets[tensor] += start * axis.strides[tensor]; });
    }
    return offsets;
}

/// `typed(tensor, visit)` calls visit(elements) with that tensor's address. Each element passes as
/// a `Word`, and `convert` maps a thread's pack of them, which is filled up with zeros. This waits for earlier kernels.
template <class Word, class Typed, class Convert>
PRIMLET_DEVICE void move_boxes(const boxes& all, std::int64_t block, Typed typed, Convert convert) {
    PRIMLET_SHARED pack<Word, box_places> staged;
    PRIMLET_SHARED pack<std::int64_t, 2> corners[most_boxes_per_block];
    if (thread_index() < most_boxes_per_block)
        corners[thread_index()] = corner_of_box(all, block + thread_index() * all.blocks);
    box_share shares[2];
    for_each_of<2>([&](int tensor) { shares[tensor] = {all.orders[tensor], all.volume}; });
    barrier();
    await_earlier_kernels();

    const auto load = [&](int box) {
        auto bits = pack<Word, box_held>::of(0);
        typed(0, [&](const auto* from) {
            from += corners[box][0];
            shares[0].for_each([&](int turn, int offset, int /*place*/) { bits[turn] = from[offset]; });
        });
        return bits;
    };
    pack<Word, box_held> bits = load(0);
    for (int box = 0; block < all.count; ++box) {
        bits = convert(bits);
        shares[0].for_each([&](int turn, int /*offset*/, int place) { staged[place] = bits[turn]; });
        if (block += all.blocks; block < all.count)
            bits = load(box + 1);
        barrier();
        typed(1, [&](auto* to) {
            to += corners[box][1];
            shares[1].for_each([&](int /*turn*/, int offset, int place) {
                to[offset] = static_cast<std::remove_pointer_t<decltype(to)>>(staged[place]);
            });
        });
        barrier();
    }
}

} // namespace primlet::gpu
