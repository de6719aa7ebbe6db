#pragma once

#include "core/arithmetic.hpp"
#include "core/ops/masked_select.hpp"
#include "cpu/masked_select/reader.hpp"

#include <cstring>

namespace primlet::cpu {

/// Writes consecutive elements of dst, and drops those beyond its capacity.
class selection_writer {
public:
    /// `streaming` writes past the cache, which spares reading each line of dst before it is overwritten.
    selection_writer(const select_kernels& kernels, const core::masked_select_problem& problem, core::range places,
                     bool streaming)
        : kernels_(kernels), elements_(kernels.by_size[__builtin_ctz(problem.element_bytes)]), problem_(problem),
          position_(places.begin), last_(places.end), streaming_(streaming && problem.dst_stride == 1) {}

    [[nodiscard]] std::int64_t position() const { return position_; }
    [[nodiscard]] bool full() const { return position_ >= problem_.capacity; }

    void append_selected(const std::byte* from, const std::uint8_t* mask, std::int64_t count) {
        if (!streaming_ && problem_.dst_stride == 1 && std::min(position_ + count, last_) <= problem_.capacity) {
            position_ += elements_.compress(from, mask, count, place(), false);
            return;
        }
        for (std::int64_t done = 0; done < count; done += piece_elements)
            append(staged_.bytes.data(),
                   elements_.compress(from + done * problem_.element_bytes, mask + done,
                                      std::min(count - done, piece_elements), staged_.bytes.data(), true));
    }

    void append(const std::byte* from, std::int64_t count) {
        if (const std::int64_t kept = std::min(count, problem_.capacity - position_); kept > 0) {
            if (problem_.dst_stride != 1)
                elements_.scatter(from, kept, place(), problem_.dst_stride);
            else if (streaming_)
                stream(from, kept * problem_.element_bytes);
            else
                std::memcpy(place(), from, kept * problem_.element_bytes);
        }
        position_ += count;
    }

    void finish() {
        if (!streaming_)
            return;
        if (held_ != 0)
            std::memcpy(held_place_, held_line_.data(), held_);
        kernels_.finish_streaming();
    }

private:
    static constexpr std::int64_t line = 64;

    [[nodiscard]] std::byte* place() const {
        return problem_.dst + position_ * problem_.dst_stride * problem_.element_bytes;
    }

    /// Only whole lines can be streamed, so the start of an unfinished one is held back.
    void stream(const std::byte* from, std::int64_t bytes) {
        std::byte* to = place();
        const std::int64_t head = std::min<std::int64_t>(bytes, -reinterpret_cast<std::uintptr_t>(to) % line);
        if (held_ == 0) { // The line that this writer shares with the one before.
            std::memcpy(to, from, head);
        } else {
            std::memcpy(&held_line_[held_], from, head);
            if (held_ += head; held_ < line)
                return;
            kernels_.stream_lines(held_place_, held_line_.data(), 1);
        }
        const std::int64_t lines = (bytes - head) / line;
        kernels_.stream_lines(to + head, from + head, lines);
        held_ = (bytes - head) % line;
        held_place_ = to + bytes - held_;
        std::memcpy(held_line_.data(), from + bytes - held_, held_);
    }

    const select_kernels& kernels_;
    const element_kernels& elements_;
    const core::masked_select_problem& problem_;
    std::int64_t position_;
    std::int64_t last_; ///< The position never passes this.
    bool streaming_;

    std::int64_t held_ = 0;
    std::byte* held_place_ = nullptr;
    alignas(line) std::array<std::byte, line> held_line_{};
    piece_buffer<8> staged_;
};

} // namespace primlet::cpu
