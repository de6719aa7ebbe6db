#pragma once

#include "core/arithmetic.hpp"
#include "core/ops/masked_select.hpp"
#include "cpu/convert/line_streamer.hpp"
#include "cpu/masked_select/reader.hpp"

#include <cstring>

namespace primlet::cpu {

/// Writes consecutive elements of dst, and drops those beyond its capacity.
class selection_writer {
public:
    selection_writer(const isa& set, const core::masked_select_problem& problem, core::range places, bool streaming)
        : elements_(best_select_kernels(set).by_size[__builtin_ctz(problem.element_bytes)]), problem_(problem),
          position_(places.begin), last_(places.end), streaming_(streaming && problem.dst_stride == 1), streamer_(set) {
    }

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
                streamer_.write({from, place(), kept * problem_.element_bytes});
            else
                std::memcpy(place(), from, kept * problem_.element_bytes);
        }
        position_ += count;
    }

    void finish() {
        if (streaming_)
            streamer_.finish();
    }

private:
    [[nodiscard]] std::byte* place() const {
        return problem_.dst + position_ * problem_.dst_stride * problem_.element_bytes;
    }

    const element_kernels& elements_;
    const core::masked_select_problem& problem_;
    std::int64_t position_;
    std::int64_t last_; ///< The position never passes this.
    bool streaming_;
    line_streamer streamer_;
    piece_buffer<8> staged_;
};

} // namespace primlet::cpu
