#include "gpu/fault_mailbox.hpp"

#include "core/error.hpp"
#include "core/ops/registry.hpp"
#include "gpu/platform/runtime.hpp"

#include <atomic>
#include <deque>
#include <mutex>

namespace primlet::gpu {
namespace {

/// Pinning memory is slow, and freeing it waits for the device, so words are kept for later streams.
struct word_pool {
    std::mutex lock;
    std::deque<std::uint64_t*> idle;
    std::uint32_t last_owner = 0;
};

/// It is never destroyed, since a static stream may outlive it.
word_pool& pool() {
    static word_pool& words = *new word_pool;
    return words;
}

} // namespace

fault_mailbox::fault_mailbox() {
    const std::scoped_lock held{pool().lock};
    if (pool().idle.empty()) {
        constexpr int count = 512;
        auto* const words = reinterpret_cast<std::uint64_t*>(runtime::allocate_pinned(count * sizeof(std::uint64_t)));
        for (int index = 0; index < count; ++index)
            pool().idle.push_back(words + index);
    }
    word_ = pool().idle.front();
    pool().idle.pop_front();
    *word_ = 0;
    owner_ = ++pool().last_owner;
}

fault_mailbox::~fault_mailbox() {
    const std::scoped_lock held{pool().lock};
    pool().idle.push_back(word_);
}

fault fault_mailbox::of(primlet_op op, primlet_slot culprit) const {
    return {word_, std::uint64_t{owner_} << 32 | static_cast<std::uint32_t>(op << 16 | culprit)};
}

bool fault_mailbox::has_report() const { return std::atomic_ref{*word_}.load(std::memory_order_relaxed) != 0; }

void fault_mailbox::raise() {
    if (const std::uint64_t code = std::atomic_ref{*word_}.exchange(0); code != 0 && code >> 32 == owner_)
        core::invalid("an earlier ", core::operation_name(static_cast<primlet_op>(code >> 16 & 0xFFFF)),
                      " found a value out of range in ", core::slot{static_cast<primlet_slot>(code & 0xFFFF)},
                      ", and left out what depends on it");
}

} // namespace primlet::gpu
