// A range of scatter's indices. It is short enough that repeated slots can be found on the stack.
#pragma once

#include "core/arithmetic.hpp"
#include "core/ops/scatter.hpp"
#include "cpu/indices.hpp"

namespace primlet::cpu::scatter {

/// Returns a function that does what axes.offsets does. For one axis, that is several times as fast.
inline auto offsets_along(const core::shared_axes<2>& axes) {
    const auto strides = axes.size() == 1 ? axes[0].strides : core::shared_axis<2>::per_tensor{};
    return [&axes, strides, has_several = axes.size() > 1](std::int64_t position) {
        return has_several ? axes.offsets(position) : std::array{position * strides[0], position * strides[1]};
    };
}

class slot_batch {
public:
    static constexpr std::int64_t capacity = 1024;
    static constexpr std::int64_t skipped = -1;

    /// Takes as many indices as fit, from this position on.
    // NOLINTNEXTLINE(*-member-init): only the first size() slots are read
    slot_batch(const core::scatter_problem& problem, std::int64_t first)
        : first_(first), size_(std::min(capacity, problem.indices.elements() - first)) {
        const auto pick_offsets = offsets_along(problem.picks);
        for (std::int64_t index = 0, count = size_; index < count; ++index)
            slots_[index] = read_index(problem.indices, pick_offsets(first + index)[0]);
    }

    [[nodiscard]] std::int64_t first() const { return first_; }
    [[nodiscard]] std::int64_t size() const { return size_; }
    std::int64_t operator[](std::int64_t index) const { return slots_[index]; }

    /// Skips each row whose slot comes again, so that the others may be written in any order.
    void skip_overwritten() {
        constexpr int hash_bits = 12;
        std::array<std::uint16_t, 1 << hash_bits> later{}; // A hash set of slots, each as its index plus 1.
        static_assert(later.size() >= 2 * capacity);
        for (std::int64_t index = size_ - 1; index >= 0; --index) {
            std::int64_t& slot = slots_[index];
            if (slot == skipped)
                continue;
            std::uint64_t place = static_cast<std::uint64_t>(slot) * 0x9E3779B97F4A7C15 >> (64 - hash_bits);
            while (later[place] != 0 && slots_[later[place] - 1] != slot)
                place = (place + 1) % later.size();
            if (later[place] != 0)
                slot = skipped;
            else
                later[place] = static_cast<std::uint16_t>(index + 1);
        }
    }

private:
    std::int64_t first_;
    std::int64_t size_;
    std::array<std::int64_t, capacity> slots_;
};

} // namespace primlet::cpu::scatter
