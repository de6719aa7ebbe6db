// A thread's packs of a sequence, from `first` to `end`. The threads of a block take turns. next() gives zeros beyond
// the end, and for a pack that is not wanted.
#pragma once

#include "gpu/device/access.hpp"
#include "gpu/masked_select/launch.hpp"

namespace primlet::gpu {

/// For one aligned run. It leaves out code that would halve the blocks on a unit.
template <class T, int Count>
class dense_reader {
public:
    PRIMLET_DEVICE dense_reader(const select_sequence& sequence, std::int64_t first, std::int64_t end)
        : from_(reinterpret_cast<const T*>(sequence.data) + first + thread_index() * Count),
          left_(end - first - thread_index() * Count) {}

    PRIMLET_DEVICE pack<T, Count> next(bool wanted = true) {
        auto words = aligned_words<sizeof(T) * Count>{};
        if (wanted && left_ >= Count)
            words = *reinterpret_cast<const decltype(words)*>(from_);
        else if (wanted && left_ > 0)
            words = bits_as<decltype(words)>(gather_pack<Count>(from_, 1, static_cast<int>(left_), T{}));
        from_ += select_threads * Count;
        left_ -= select_threads * Count;
        return bits_as<pack<T, Count>>(words);
    }

private:
    const T* from_;
    std::int64_t left_;
};

/// For any layout. It divides only where it leaves a matrix of the last two axes.
template <class T, int Count>
class strided_reader {
public:
    PRIMLET_DEVICE strided_reader(const select_sequence& sequence, std::int64_t first, std::int64_t end)
        : sequence_(sequence), position_(first + thread_index() * Count), end_(end) {
        const division turn = divide(step, sequence.columns);
        step_columns_ = static_cast<int>(turn.remainder);
        step_offset_ = step * sequence.column_stride + turn.quotient * sequence.row_gap;
        locate();
    }

    PRIMLET_DEVICE pack<T, Count> next(bool wanted = true) {
        const pack<T, Count> own = !wanted                            ? pack<T, Count>::of(0)
                                   : position_ + Count <= matrix_end_ ? read_in_matrix()
                                                                      : read_one_by_one();
        position_ += step;
        offset_ += step_offset_;
        if (column_ += step_columns_; column_ >= sequence_.columns) {
            column_ -= sequence_.columns;
            offset_ += sequence_.row_gap;
        }
        if (position_ >= matrix_end_ && position_ < end_)
            locate();
        return own;
    }

private:
    static constexpr int step = select_threads * Count;

    [[nodiscard]] PRIMLET_DEVICE const T* elements() const { return reinterpret_cast<const T*>(sequence_.data); }

    PRIMLET_DEVICE void locate() {
        offset_ = offsets_of(sequence_.layout, position_)[0];
        column_ = divide(position_, sequence_.columns).remainder;
        matrix_end_ = smaller(end_, position_ - divide(position_, sequence_.matrix).remainder + sequence_.matrix);
    }

    [[nodiscard]] PRIMLET_DEVICE pack<T, Count> read_in_matrix() const {
        const T* from = elements() + offset_;
        if (sequence_.widest_pack >= Count)
            return load_pack<Count>(from);
        pack<T, Count> own;
        auto left_in_row = static_cast<int>(smaller<std::int64_t>(sequence_.columns - column_, Count));
        for_each_of<Count>([&](int lane) {
            own[lane] = *from;
            from += sequence_.column_stride;
            if (--left_in_row == 0) {
                from += sequence_.row_gap;
                left_in_row = static_cast<int>(smaller<std::int64_t>(sequence_.columns, Count));
            }
        });
        return own;
    }

    [[nodiscard]] PRIMLET_DEVICE pack<T, Count> read_one_by_one() const {
        auto own = pack<T, Count>::of(0);
        PRIMLET_NO_UNROLL
        for (int lane = 0; lane < Count && position_ + lane < end_; ++lane) {
            const T value = elements()[offsets_of(sequence_.layout, position_ + lane)[0]];
            for_each_of<Count>([&](int each) { own[each] = each == lane ? value : own[each]; });
        }
        return own;
    }

    const select_sequence& sequence_;
    std::int64_t position_;
    std::int64_t end_;
    std::int64_t matrix_end_;
    std::int64_t offset_;
    std::int64_t column_;
    std::int64_t step_offset_;
    int step_columns_;
};

} // namespace primlet::gpu
