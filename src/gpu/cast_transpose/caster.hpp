// What the kernels of cast_transpose share.
#pragma once

#include "gpu/cast_transpose/launch.hpp"
#include "gpu/device/formats.hpp"
#include "gpu/device/group.hpp"

namespace primlet::gpu {

/// What a block does besides moving its elements.
template <class Format, int Threads>
class caster {
public:
    using stored = stored_of<Format>;

    PRIMLET_DEVICE explicit caster(const cast_args& args)
        : args_(args), scale_(args.scale != nullptr ? *args.scale : 1),
          amax_before_(args.amax != nullptr && thread_index() == 0 ? *static_cast<volatile float*>(args.amax) : 0) {}

    /// Also takes them into amax.
    template <int Count, class EncodeFour>
    PRIMLET_DEVICE pack<std::uint32_t, Count / 4> encode(pack<stored, Count> bits, EncodeFour encode_four) {
        pack<std::uint32_t, Count / 4> codes;
        for_each_of<Count / 4>([&](int word) {
            pack<float, 4> scaled;
            for_each_of<4>([&](int lane) {
                const float x = Format::decode(bits[word * 4 + lane]);
                largest_ = larger(largest_, bits_as<std::int32_t>(x) & INT32_MAX);
                scaled[lane] = x * scale_;
            });
            codes[word] = encode_four(scaled);
        });
        return codes;
    }

    PRIMLET_DEVICE void write_scalars(std::int64_t block) const {
        if (args_.scale_inverse != nullptr && block == 0 && thread_index() == 0)
            *args_.scale_inverse = 1 / scale_;
        if (args_.amax == nullptr)
            return;
        const std::int32_t most = reduce_block<Threads>(largest_, [](auto a, auto b) { return larger(a, b); });
        // amax only grows, so a stale look at it can cost an atomic but never lose one.
        if (thread_index() == 0 && !is_nan(amax_before_) && most > bits_as<std::int32_t>(amax_before_))
            atomic_max(reinterpret_cast<std::int32_t*>(args_.amax), most > infinity_bits ? nan_bits : most);
    }

private:
    PRIMLET_DEVICE static std::int32_t larger(std::int32_t a, std::int32_t b) { return a < b ? b : a; }

    const cast_args& args_;
    float scale_;
    float amax_before_;
    std::int32_t largest_ = 0; ///< Magnitudes compare as integers, among which NaN is the largest.
};

template <int Side>
struct square_tile {
    /// Tiles that share sectors of an output must be written at about the same time, or L2 has to read them back. So
    /// they can `go_down` first, where that is the shorter way.
    PRIMLET_DEVICE square_tile(const cast_args& args, std::int64_t block, bool go_down = false) {
        const std::int64_t length = go_down ? args.rows : args.columns;
        const division place = divide(block, length <= Side ? 1 : (length + Side - 1) / Side);
        top = (go_down ? place.remainder : place.quotient) * Side;
        left = (go_down ? place.quotient : place.remainder) * Side;
        rows = static_cast<int>(smaller<std::int64_t>(args.rows - top, Side));
        columns = static_cast<int>(smaller<std::int64_t>(args.columns - left, Side));
    }

    template <class T>
    [[nodiscard]] PRIMLET_DEVICE T* corner_of(const cast_matrix& matrix) const {
        return reinterpret_cast<T*>(matrix.data) + top * matrix.row_stride + left * matrix.column_stride;
    }

    std::int64_t top;
    std::int64_t left;
    int rows;
    int columns;
};

} // namespace primlet::gpu
