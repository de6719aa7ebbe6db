#pragma once

#include "cpu/convert/kernels.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace primlet::cpu {

/// Copies ranges of bytes with non-temporal stores. Those take only whole cache lines, so the start of an unfinished
/// line is held back for the next range to continue.
class line_streamer {
public:
    explicit line_streamer(const isa& set) : kernels_(convert::best_conversions(set)) {}

    void write(convert::byte_copy copy) { stream(write_ends(copy)); }

    /// Writes or holds both ends of a range. It returns the whole lines between them, which the caller streams.
    [[nodiscard]] convert::byte_copy write_ends(convert::byte_copy copy) {
        if (held_to_ + held_ != copy.to)
            release();
        const std::int64_t head = std::min<std::int64_t>(copy.bytes, -reinterpret_cast<std::uintptr_t>(copy.to) % line);
        if (held_ == 0) { // This line is shared with whoever wrote what comes before.
            std::copy_n(copy.from, head, copy.to);
        } else {
            std::copy_n(copy.from, head, held_line_.begin() + held_);
            if (held_ += head; held_ < line)
                return {};
            stream({held_line_.data(), held_to_, line});
        }
        held_ = (copy.bytes - head) % line;
        held_to_ = copy.to + copy.bytes - held_;
        std::copy_n(copy.from + copy.bytes - held_, held_, held_line_.begin());
        return {copy.from + head, copy.to + head, copy.bytes - head - held_};
    }

    void stream(convert::byte_copy lines) const {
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

    const convert::kernel_table& kernels_;
    std::int64_t held_ = 0;
    std::byte* held_to_ = nullptr;
    alignas(line) std::array<std::byte, line> held_line_{};
};

} // namespace primlet::cpu
