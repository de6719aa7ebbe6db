// The elements of softmax's tensors that a thread holds.
#pragma once

#include "gpu/device/rows.hpp"
#include "gpu/softmax/launch.hpp"

namespace primlet::gpu {

enum softmax_role : std::uint8_t { input, gradient, output };

template <class Real, int Pack, int Held, class Only, bool IsPiece = false>
using softmax_elements = row_elements<softmax_args, Real, Pack, Held, Only, IsPiece>;

/// Of a usual problem, in the widest packs.
template <class Format, int Held>
using packed_elements = softmax_elements<float, vector_bytes / sizeof(stored_of<Format>), Held, Format>;

template <class Tally, class Elements>
PRIMLET_DEVICE void prefetch_inputs(const Elements& own) {
    for_each_of<Tally::is_backward ? 2 : 1>([&](int which) { own.prefetch_from(which); });
}

/// What a thread holds of the input and, going backward, of the gradient.
template <class Elements, class Tally>
struct loaded {
    PRIMLET_DEVICE explicit loaded(const Elements& own)
        : x(own.load(input, Tally::filler())), g(Tally::is_backward ? own.load(gradient, 0) : x) {}

    /// Waits for earlier kernels. A block that may have started before they end uses the time.
    PRIMLET_DEVICE static void await(const Elements& own, bool is_early) {
        if (is_early)
            prefetch_inputs<Tally>(own);
        await_earlier_kernels();
    }

    typename Elements::held x;
    typename Elements::held g;
};

} // namespace primlet::gpu
