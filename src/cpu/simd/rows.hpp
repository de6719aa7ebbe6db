// Reads and writes float_rows, a group of four vectors at a time. A kernel is built twice: for f32 alone, and
// for any mix of types, which it tells apart by branches that the processor predicts.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr int group_lanes = encode_lanes;

template <bool IsF32>
class float_row {
public:
    PRIMLET_INLINE float_row(const float_rows& rows, std::int64_t row)
        : data_(rows.data + row * rows.stride), type_(rows.type) {}

    /// How many elements come before the first whole cache line.
    [[nodiscard]] PRIMLET_INLINE std::int64_t before_line() const {
        return -address_of(data_) % cache_line >> (is_f32() ? 2 : 1);
    }

    /// Fetches the group that lies this many bytes after the one at `at`.
    PRIMLET_INLINE void prefetch(std::int64_t at, std::int64_t bytes) const {
        is_f32() ? prefetch_lines<4 * group_lanes>(address_of(data_) + 4 * at + bytes)
                 : prefetch_lines<2 * group_lanes>(address_of(data_) + 2 * at + bytes);
    }

    /// A whole group, or with a count that many elements and then zeros.
    template <class... Count>
    [[nodiscard]] PRIMLET_INLINE four_vectors read(std::int64_t at, Count... count) const {
        return is_f32()                ? read_as<real_format<float>>(at, count...)
               : type_ == PRIMLET_BF16 ? read_as<bf16_format>(at, count...)
                                       : read_as<f16_format>(at, count...);
    }

    /// A group that `streams` past the cache starts on a whole vector.
    PRIMLET_INLINE void write(std::int64_t at, const four_vectors& x, bool streams) const {
        const auto put = [=](std::byte* to, auto... vectors) {
            if (streams)
                ((stream_vector(to, bits_as<vfloat>(vectors)), to += vector_bytes), ...);
            else
                ((store_raw(to, vectors), to += vector_bytes), ...);
        };
        if (is_f32())
            put(data_ + 4 * at, x.part[0], x.part[1], x.part[2], x.part[3]);
        else if (type_ == PRIMLET_BF16)
            put(data_ + 2 * at, bf16_format::encode_pair(x.part[0], x.part[1]),
                bf16_format::encode_pair(x.part[2], x.part[3]));
        else
            put(data_ + 2 * at, join(float_to_half(x.part[0]), float_to_half(x.part[1])),
                join(float_to_half(x.part[2]), float_to_half(x.part[3])));
    }

    /// Less than a group.
    PRIMLET_INLINE void write_first(std::int64_t at, const four_vectors& x, std::int64_t count) const {
        if (is_f32())
            for_each_of<4>([&](int part) {
                if (count > part * lanes)
                    store_up_to(reinterpret_cast<float*>(data_) + at + part * lanes, x.part[part],
                                count - part * lanes);
            });
        else if (type_ == PRIMLET_BF16)
            store_bytes_up_to(data_ + 2 * at, bf16_format{}.encode(x), 2 * count);
        else
            store_bytes_up_to(data_ + 2 * at, f16_format{}.encode(x), 2 * count);
    }

private:
    [[nodiscard]] PRIMLET_INLINE bool is_f32() const { return IsF32 || type_ == PRIMLET_F32; }

    template <class Format, class... Count>
    [[nodiscard]] PRIMLET_INLINE four_vectors read_as(std::int64_t at, Count... count) const {
        const auto* const from = reinterpret_cast<const typename Format::stored*>(data_) + at;
        return four_vectors::of(
            [=](int part) { return load_as_real(Format{}, from + part * lanes, count - part * lanes...); });
    }

    std::byte* data_;
    primlet_type type_;
};

} // namespace primlet::cpu::PRIMLET_TIER
