// Reads and writes float_rows.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr int group_lanes = encode_lanes;

/// For a kernel that is built once for each type.
template <class Visit>
PRIMLET_INLINE void with_format(primlet_type type, Visit visit) {
    type == PRIMLET_F32    ? visit(real_format<float>{})
    : type == PRIMLET_BF16 ? visit(bf16_format{})
                           : visit(f16_format{});
}

template <class Format>
PRIMLET_INLINE const typename Format::stored* row_of(const float_rows& rows, std::int64_t row) {
    return reinterpret_cast<const typename Format::stored*>(rows.data + row * rows.stride);
}

/// Goes a group of four vectors at a time. A kernel is built twice: for f32 alone, and for any mix of types, which it
/// tells apart by branches that the processor predicts.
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

    /// For a loop that goes through memory from end to end, and is at this group.
    PRIMLET_INLINE void prefetch_as_streams(std::int64_t at) const {
        is_f32() ? prefetch_four_streams<4 * group_lanes>(address_of(data_) + 4 * at)
                 : prefetch_four_streams<2 * group_lanes>(address_of(data_) + 2 * at);
    }

    [[nodiscard]] PRIMLET_INLINE four_vectors read(std::int64_t at) const {
        return with_format([=](auto format, const auto* from) {
            return four_vectors::of([=](int part) { return load_as_real(format, from + at + part * lanes); });
        });
    }

    /// Up to `count` elements, and then zeros.
    [[nodiscard]] PRIMLET_INLINE vfloat read_vector(std::int64_t at, std::int64_t count) const {
        return with_format([=](auto format, const auto* from) { return load_as_real(format, from + at, count); });
    }

    [[nodiscard]] PRIMLET_INLINE vfloat first_in_each_lane() const {
        if (is_f32())
            return vfloat(load_raw<float>(data_));
        const auto bits = raw<std::uint16_t, lanes>{} + load_raw<std::uint16_t>(data_);
        return type_ == PRIMLET_BF16 ? bf16_format{}.decode(bits) : f16_format{}.decode(bits);
    }

    /// A group that `streams` past the cache starts on a whole vector.
    PRIMLET_INLINE void write(std::int64_t at, const four_vectors& x, bool streams) const {
        if (is_f32())
            put(data_ + 4 * at, streams, x.part[0], x.part[1], x.part[2], x.part[3]);
        else if (type_ == PRIMLET_BF16)
            put(data_ + 2 * at, streams, bf16_format::encode_pair(x.part[0], x.part[1]),
                bf16_format::encode_pair(x.part[2], x.part[3]));
        else if (!streams)
            for_each_of<4>([&](int part) { store_raw(data_ + 2 * (at + part * lanes), float_to_half(x.part[part])); });
        else
            put(data_ + 2 * at, true, f16_format::encode_pair(x.part[0], x.part[1]),
                f16_format::encode_pair(x.part[2], x.part[3]));
    }

    /// One aligned vector of a row of f32, past the cache.
    PRIMLET_INLINE void stream_floats(std::int64_t at, vfloat x) const { put(data_ + 4 * at, true, x); }

    /// Up to `count` elements.
    PRIMLET_INLINE void write_vector(std::int64_t at, vfloat x, std::int64_t count) const {
        if (is_f32())
            store_up_to(reinterpret_cast<float*>(data_) + at, x, count);
        else
            store_bytes_up_to(data_ + 2 * at,
                              type_ == PRIMLET_F16 ? f16_format::encode_pair(x, x) : bf16_format::encode_pair(x, x),
                              2 * smaller(count, lanes));
    }

protected:
    [[nodiscard]] PRIMLET_INLINE std::byte* data() const { return data_; }

    PRIMLET_INLINE static void put(std::byte* to, bool streams, auto... vectors) {
        if (streams)
            ((stream_vector(to, bits_as<vfloat>(vectors)), to += vector_bytes), ...);
        else
            ((store_raw(to, vectors), to += vector_bytes), ...);
    }

private:
    [[nodiscard]] PRIMLET_INLINE bool is_f32() const { return IsF32 || type_ == PRIMLET_F32; }

    /// Returns get(format, elements).
    template <class Get>
    [[nodiscard]] PRIMLET_INLINE auto with_format(Get get) const {
        const auto* const halves = reinterpret_cast<const std::uint16_t*>(data_);
        return is_f32()                ? get(real_format<float>{}, reinterpret_cast<const float*>(data_))
               : type_ == PRIMLET_BF16 ? get(bf16_format{}, halves)
                                       : get(f16_format{}, halves);
    }

    std::byte* data_;
    primlet_type type_;
};

} // namespace primlet::cpu::PRIMLET_TIER
