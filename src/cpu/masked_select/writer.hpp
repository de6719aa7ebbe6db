#pragma once

#include "core/arithmetic.hpp"
#include "core/ops/masked_select.hpp"
#include "cpu/convert/line_streamer.hpp"
#include "cpu/masked_select/reader.hpp"
#include "cpu/runtime/memory_policy.hpp"

#include <cstring>

namespace primlet::cpu::masked_select {

/// Writes consecutive elements of dst, and drops those beyond its capacity.
class selection_writer {
public:
    selection_writer(const isa& set, const core::masked_select_problem& problem, core::range offsets,
                     const memory_policy& policy)
        : elements_(best_kernels(set).by_size[__builtin_ctz(problem.element_bytes)]), problem_(problem),
          position_(offsets.begin), last_(offsets.end), non_temporal_(policy.non_temporal && problem.dst_stride == 1),
          prefetch_(policy.prefetch), streamer_(set) {}

    [[nodiscard]] std::int64_t position() const { return position_; }
    [[nodiscard]] bool full() const { return position_ >= problem_.capacity; }

    void append_selected(const std::byte* from, const std::uint8_t* mask, std::int64_t count) {
        if (!non_temporal_ && problem_.dst_stride == 1 && std::min(position_ + count, last_) <= problem_.capacity) {
            position_ += elements_.compress(from, mask, count, address(), false, prefetching::one_stream);
            return;
        }
        for (std::int64_t done = 0; done < count; done += piece_elements)
            append(staged_.bytes.data(),
                   elements_.compress(from + done * problem_.element_bytes, mask + done,
                                      std::min(count - done, piece_elements), staged_.bytes.data(), true, prefetch_));
    }

    void append(const std::byte* from, std::int64_t count) {
        if (const std::int64_t kept = std::min(count, problem_.capacity - position_); kept > 0) {
            if (problem_.dst_stride != 1)
                elements_.scatter(from, kept, address(), problem_.dst_stride);
            else if (non_temporal_)
                streamer_.write({from, address(), kept * problem_.element_bytes});
            else
                std::memcpy(address(), from, kept * problem_.element_bytes);
        }
        position_ += count;
    }

    void finish() {
        if (non_temporal_)
            streamer_.finish();
    }

private:
    [[nodiscard]] std::byte* address() const {
        return problem_.dst + position_ * problem_.dst_stride * problem_.element_bytes;
    }

    const element_kernels& elements_;
    const core::masked_select_problem& problem_;
    std::int64_t position_;
    std::int64_t last_; ///< The position never passes this.
    bool non_temporal_;
    prefetching prefetch_; ///< How src is prefetched while the output goes through the buffer.
    line_streamer streamer_;
    piece_buffer<8> staged_;
};

} // namespace primlet::cpu::masked_select
