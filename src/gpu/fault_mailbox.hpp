#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// A word of pinned memory, in which a stream's kernels report a value out of range. The host cannot check such values
/// without waiting for the device.
class fault_mailbox {
public:
    fault_mailbox();
    fault_mailbox(const fault_mailbox&) = delete;
    fault_mailbox& operator=(const fault_mailbox&) = delete;
    ~fault_mailbox();

    /// What a kernel reports of this argument.
    [[nodiscard]] fault of(primlet_op op, primlet_slot culprit) const;

    /// It does not wait, and so misses what kernels have yet to report.
    [[nodiscard]] bool has_report() const;

    /// Throws what was last reported, once. The stream must be idle.
    void raise();

private:
    std::uint64_t* word_;

    /// The kernels of a destroyed stream may still write to a word that has passed to another.
    std::uint32_t owner_;
};

} // namespace primlet::gpu
