#pragma once

#include "core/backend.hpp"
#include "gpu/fault_mailbox.hpp"
#include "gpu/platform/runtime.hpp"

#include <vector>

namespace primlet::gpu {

/// Such as "persistent:cuda".
std::string qualified_name(const char* kernels);

class stream final : public core::stream {
public:
    /// The device must be current.
    stream(std::shared_ptr<const core::engine> owner, int device, const primlet_stream_desc& desc);
    stream(const stream&) = delete;
    stream& operator=(const stream&) = delete;
    ~stream() override;

    [[nodiscard]] int threads() const override { return 1; }
    [[nodiscard]] void* native() const override { return native_; }
    [[nodiscard]] bool is_capturing() const override;
    void begin_capture() override;
    [[nodiscard]] std::unique_ptr<const core::graph> end_capture() override;
    void wait() override;
    void copy(void* to, const void* from, std::size_t bytes) override;

    [[nodiscard]] int device() const { return device_; }
    [[nodiscard]] const fault_mailbox& faults() const { return faults_; }

    /// The owner of an adopted stream may wait for it by other means, so its calls also throw a report that has
    /// arrived.
    void raise_unheard_fault();

    void refuse_capture(const char* action, const char* advice) const;

    /// Refuses an argument that lies in plain host memory, or on another device.
    void check_reachable(const core::arguments& args) const;

private:
    void grow_scratch(core::buffer& scratch, std::size_t& bytes, std::size_t needed) override;

    int device_;
    bool adopted_;
    native_stream native_;
    bool records_ = false; ///< A capture is its own, and not the caller's.
    fault_mailbox faults_;

    /// Queued work, or a captured graph, may still use these.
    std::vector<core::buffer> outgrown_scratch_;
};

} // namespace primlet::gpu
