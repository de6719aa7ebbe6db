// Each next() gives a thread its flags of the next tile from `first` to `end`, a bit each, and zeros beyond that.
#pragma once

#include "gpu/device/access.hpp"
#include "gpu/masked_select/launch.hpp"

namespace primlet::gpu {

/// A bit for each byte that is not zero.
template <int Words>
PRIMLET_DEVICE std::uint32_t bits_of(const pack<std::uint32_t, Words>& bytes) {
    std::uint32_t bits = 0;
    for_each_of<Words>([&](int word) {
        const std::uint32_t tops = (((bytes[word] & 0x7F7F7F7F) + 0x7F7F7F7F) | bytes[word]) & 0x80808080;
        bits = bits >> 4 | (tops * 0x204081 & 0xF0000000); // The product gathers the four.
    });
    return bits >> (32 - 4 * Words);
}

/// For one aligned run. It leaves out code that would halve the blocks on a unit.
template <int Flags>
class dense_reader {
    using flag_bytes = pack<std::uint32_t, Flags / 4>;

public:
    static constexpr int flags = Flags;
    static constexpr int least_blocks = 5;

    PRIMLET_DEVICE dense_reader(const select_mask& mask, std::int64_t first, std::int64_t end)
        : from_(mask.data + first + thread_index() * Flags), left_(end - first - thread_index() * Flags),
          ahead_(fetch()) {}

    PRIMLET_DEVICE std::uint32_t next() {
        const std::uint32_t bits = bits_of(ahead_);
        ahead_ = fetch();
        return bits;
    }

private:
    PRIMLET_DEVICE flag_bytes fetch() {
        auto bytes = flag_bytes::of(0);
        if (left_ >= Flags) {
            bytes = load_pack<Flags / 4>(reinterpret_cast<const std::uint32_t*>(from_));
        } else {
            PRIMLET_NO_UNROLL
            for (int word = 0; 4 * word < left_; ++word) {
                const auto four =
                    gather_pack<4>(from_ + 4 * word, 1, static_cast<int>(left_) - 4 * word, std::uint8_t{});
                put(bytes, word, bits_as<std::uint32_t>(four));
            }
        }
        from_ += Flags * select_threads;
        left_ -= Flags * select_threads;
        return bytes;
    }

    /// Indexing would move them out of registers.
    PRIMLET_DEVICE static void put(flag_bytes& bytes, int word, std::uint32_t value) {
        for_each_of<Flags / 4>([&](int each) { bytes[each] = each == word ? value : bytes[each]; });
    }

    const std::uint8_t* from_;
    std::int64_t left_;
    flag_bytes ahead_; ///< A tile ahead, so that there is no wait for it.
};

/// For dense rows of any alignment and spacing, which may all be one. A thread takes the aligned vectors around its
/// flags, and shifts their bits.
template <int Flags>
class row_reader {
public:
    static constexpr int flags = Flags;
    static constexpr int least_blocks = 4;

    PRIMLET_DEVICE row_reader(const select_mask& mask, std::int64_t first, std::int64_t end)
        : mask_(mask), position_(first + thread_index() * Flags), end_(end) {}

    PRIMLET_DEVICE std::uint32_t next() {
        const auto count = position_ < end_ ? static_cast<int>(smaller<std::int64_t>(end_ - position_, Flags)) : 0;
        auto [row, column] = divide(position_, mask_.columns);
        std::uint32_t bits = 0;
        PRIMLET_NO_UNROLL
        for (int done = 0, own = 0; done < count; done += own, column = 0, ++row) {
            own = static_cast<int>(smaller<std::int64_t>(mask_.columns - column, count - done));
            bits |= read(row * (mask_.columns + mask_.row_gap) + column, own) << done;
        }
        position_ += Flags * select_threads;
        return bits;
    }

private:
    [[nodiscard]] PRIMLET_DEVICE std::uint32_t read(std::int64_t offset, int count) const {
        const std::uint8_t* const from = mask_.data + offset;
        const auto lead = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % vector_bytes);
        std::uint64_t bits = 0;
        if (offset < lead || offset - lead + ((lead + count + vector_bytes - 1) & -vector_bytes) > mask_.span) {
            PRIMLET_NO_UNROLL // The vectors would reach beyond the mask.
                for (int index = 0; index < count; ++index) bits |= (from[index] != 0 ? 1U : 0U) << index;
            return static_cast<std::uint32_t>(bits);
        }
        constexpr int most = (Flags + 2 * vector_bytes - 2) / vector_bytes;
        pack<pack<std::uint32_t, 4>, most> vectors;
        for_each_of<most>([&](int index) {
            vectors[index] = index * vector_bytes < lead + count
                                 ? load_pack<4>(reinterpret_cast<const std::uint32_t*>(from - lead) + 4 * index)
                                 : pack<std::uint32_t, 4>::of(0);
        });
        for_each_of<most>([&](int index) { bits |= std::uint64_t{bits_of(vectors[index])} << index * vector_bytes; });
        return static_cast<std::uint32_t>(bits >> lead) & ~0U >> (32 - count);
    }

    const select_mask& mask_;
    std::int64_t position_;
    std::int64_t end_;
};

/// For any layout. The threads take turns, a word each. It divides only where it leaves a matrix of the last two axes.
template <int Flags>
class strided_reader {
public:
    static constexpr int flags = Flags;
    static constexpr int least_blocks = 4;

    PRIMLET_DEVICE strided_reader(const select_mask& mask, std::int64_t first, std::int64_t end)
        : mask_(mask), position_(first + thread_index() * 4), end_(end) {
        const division turn = divide(step, mask.columns);
        step_columns_ = static_cast<int>(turn.remainder);
        step_offset_ = step * mask.column_stride + turn.quotient * mask.row_gap;
        locate();
    }

    PRIMLET_DEVICE std::uint32_t next() {
        PRIMLET_SHARED aligned_words<Flags * select_threads> tile;
        PRIMLET_NO_UNROLL
        for (int first = thread_index(); first < Flags / 4 * select_threads; first += 2 * select_threads) {
            pack<four_flags, 2> words;
            for_each_of<2>([&](int turn) { words[turn] = next_word(); });
            scatter_pack(tile.word + first, select_threads, 2, bits_as<pack<std::uint32_t, 2>>(words));
        }
        barrier();
        const auto own = load_pack<Flags / 4>(tile.word + thread_index() * (Flags / 4));
        barrier();
        return bits_of(own);
    }

private:
    using four_flags = pack<std::uint8_t, 4>;
    static constexpr int step = select_threads * 4;

    PRIMLET_DEVICE four_flags next_word() {
        const four_flags own = position_ + 4 <= matrix_end_ ? read_in_matrix() : read_one_by_one();
        position_ += step;
        offset_ += step_offset_;
        if (column_ += step_columns_; column_ >= mask_.columns) {
            column_ -= mask_.columns;
            offset_ += mask_.row_gap;
        }
        if (position_ >= matrix_end_ && position_ < end_)
            locate();
        return own;
    }

    PRIMLET_DEVICE void locate() {
        offset_ = offsets_of(mask_.layout, position_)[0];
        column_ = divide(position_, mask_.columns).remainder;
        matrix_end_ = smaller(end_, position_ - divide(position_, mask_.matrix).remainder + mask_.matrix);
    }

    [[nodiscard]] PRIMLET_DEVICE four_flags read_in_matrix() const {
        const std::uint8_t* from = mask_.data + offset_;
        if (mask_.widest_pack >= 4)
            return load_pack<4>(from);
        four_flags own;
        auto left_in_row = static_cast<int>(smaller<std::int64_t>(mask_.columns - column_, 4));
        for_each_of<4>([&](int lane) {
            own[lane] = *from;
            from += mask_.column_stride;
            if (--left_in_row == 0) {
                from += mask_.row_gap;
                left_in_row = static_cast<int>(smaller<std::int64_t>(mask_.columns, 4));
            }
        });
        return own;
    }

    [[nodiscard]] PRIMLET_DEVICE four_flags read_one_by_one() const {
        auto own = four_flags::of(0);
        PRIMLET_NO_UNROLL
        for (int lane = 0; lane < 4 && position_ + lane < end_; ++lane) {
            const std::uint8_t value = mask_.data[offsets_of(mask_.layout, position_ + lane)[0]];
            for_each_of<4>([&](int each) { own[each] = each == lane ? value : own[each]; });
        }
        return own;
    }

    const select_mask& mask_;
    std::int64_t position_;
    std::int64_t end_;
    std::int64_t matrix_end_;
    std::int64_t offset_;
    std::int64_t column_;
    std::int64_t step_offset_;
    int step_columns_;
};

} // namespace primlet::gpu
