#pragma once

#include "cpu/convert/kernels.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace primlet::cpu {

/// Writes runs of bytes past the cache, which spares reading each line before it is overwritten. Only whole lines can
/// go that way, so the start of an unfinished one is held back for the next run to continue.
class line_streamer {
public:
    explicit line_streamer(const isa& set) : kernels_(best_conversions(set)) {}

    void write(byte_run run) { stream(take_ends(run)); }

    /// Deals with both ends of a run. The caller streams the whole lines between them, which this returns.
    [[nodiscard]] byte_run take_ends(byte_run run) {
        if (held_to_ + held_ != run.to)
            release();
        const std::int64_t head = std::min<std::int64_t>(run.bytes, -reinterpret_cast<std::uintptr_t>(run.to) % line);
        if (held_ == 0) { // This line is shared with whoever wrote what comes before.
            std::copy_n(run.from, head, run.to);
        } else {
            std::copy_n(run.from, head, held_line_.begin() + held_);
            if (held_ += head; held_ < line)
                return {};
            stream({held_line_.data(), held_to_, line});
        }
        held_ = (run.bytes - head) % line;
        held_to_ = run.to + run.bytes - held_;
        std::copy_n(run.from + run.bytes - held_, held_, held_line_.begin());
        return {run.from + head, run.to + head, run.bytes - head - held_};
    }

    void stream(byte_run lines) const {
        if (lines.bytes > 0)
            kernels_.stream_rows({lines.from, 0, 1, lines.to, 0, 1, 1, lines.bytes});
    }

    /// Other threads may not see the bytes before this.
    void finish() {
        release();
        kernels_.finish_streaming();
    }

private:
    static constexpr std::int64_t line = 64;

    void release() { std::copy_n(held_line_.begin(), std::exchange(held_, 0), held_to_); }

    const convert_kernels& kernels_;
    std::int64_t held_ = 0;
    std::byte* held_to_ = nullptr;
    alignas(line) std::array<std::byte, line> held_line_{};
};

} // namespace primlet::cpu
