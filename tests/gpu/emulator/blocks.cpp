// Runs the threads of a block. A set of lanes goes as far as it can before the next one starts, and the order of both
// sets and blocks changes, so that a missing barrier gives a wrong result.
#include "core/error.hpp"
#include "gpu/platform/platform.hpp"

#include <boost/context/fiber.hpp>

#include <cstring>
#include <mutex>
#include <span>
#include <vector>

namespace primlet::gpu {
namespace {

using boost::context::fiber;

enum class pause : std::uint8_t { exchange, barrier, end };

using shared_vector = std::array<std::uint32_t, 4>;

/// It lands only when it is awaited, so that a missing wait gives a wrong result.
struct pending_copy {
    shared_vector* to;
    shared_vector bytes;
    int batch;
};

struct emulated_thread {
    fiber own;
    fiber scheduler;
    pause reason = pause::end;

    /// Two in turn, since a lane may start its next exchange before another has read this one.
    std::array<std::array<std::byte, 48>, 2> offered{};
    int turn = 0;
    int votes = 0; ///< In this block.
    std::vector<pending_copy> copies;
    int batch = 0;
};

struct block_state {
    const std::function<void(std::int64_t)>* kernel = nullptr;
    std::int64_t block = 0;
    int threads = 0;
    int lanes = 0;
    int current = 0;
    std::array<bool, 3> any_votes{};
    std::vector<emulated_thread> all;
    std::size_t shared_bytes = 0;
    alignas(1024) std::array<std::byte, 228 << 10> shared{};
};

/// Never destroyed, since unwinding a fiber that waits for work gains nothing.
block_state& state = *new block_state;

void wait_for(pause reason) {
    emulated_thread& self = state.all[state.current];
    self.reason = reason;
    self.scheduler = std::move(self.scheduler).resume();
}

fiber start_thread() {
    return {std::allocator_arg, boost::context::fixedsize_stack{std::size_t{64} << 10}, [](fiber&& scheduler) -> fiber {
                state.all[state.current].scheduler = std::move(scheduler);
                for (;;) {
                    (*state.kernel)(state.block);
                    wait_for(pause::end);
                }
            }};
}

[[noreturn]] void fail_launch(const char* what) {
    state.all.clear();
    core::fail(PRIMLET_DEVICE_FAILURE, "in the emulator, ", what);
}

pause run_lanes(int first) {
    for (;;) {
        for (state.current = first; state.current < first + state.lanes; ++state.current) {
            emulated_thread& next = state.all[state.current];
            next.own = (next.own ? std::move(next.own) : start_thread()).resume();
            if (next.reason != state.all[first].reason)
                fail_launch("the lanes of a set parted ways at an exchange or a barrier");
        }
        if (state.all[first].reason != pause::exchange)
            return state.all[first].reason;
    }
}

void run_block(bool backwards) {
    state.any_votes = {};
    for (emulated_thread& each : std::span{state.all}.first(state.threads)) {
        each.votes = 0;
        each.copies.clear();
    }
    std::memset(state.shared.data(), 0xFF, state.shared_bytes); // That is NaN in every type.
    const int sets = state.threads / state.lanes;
    for (pause reached = pause::barrier; reached != pause::end;)
        for (int set = 0; set < sets; ++set) {
            const pause own = run_lanes((backwards ? sets - 1 - set : set) * state.lanes);
            if (set > 0 && own != reached)
                fail_launch("only some threads of a block reached a barrier");
            reached = own;
        }
}

} // namespace

int thread_index() { return state.current; }
int block_threads() { return state.threads; }
int lane_count() { return state.lanes; }
void barrier() { wait_for(pause::barrier); }

bool any_in_block(bool flag) {
    // Three in turn, so that the next one is cleared while no thread still reads it.
    const int turn = state.all[state.current].votes++ % 3;
    state.any_votes[turn] |= flag;
    state.any_votes[(turn + 1) % 3] = false;
    barrier();
    return state.any_votes[turn];
}

void share_bytes(const void* bytes, std::size_t count) {
    emulated_thread& self = state.all[state.current];
    std::memcpy(self.offered[self.turn ^= 1].data(), bytes, count);
    wait_for(pause::exchange);
}

const std::byte* bytes_shared_by(int lane) {
    return state.all[(state.current & -state.lanes) + lane].offered[state.all[state.current].turn].data();
}

std::uint32_t exchange_word(std::uint32_t word, int distance) {
    share_bytes(&word, sizeof word);
    std::memcpy(&word, bytes_shared_by((state.current ^ distance) & (state.lanes - 1)), sizeof word);
    return word;
}

std::byte* shared_memory() { return state.shared.data(); }

void copy_to_shared(void* to, const void* from, bool reads) {
    struct alignas(16) aligned {
        shared_vector bytes;
    };
    emulated_thread& self = state.all[state.current];
    self.copies.push_back({static_cast<shared_vector*>(to),
                           reads ? static_cast<const aligned*>(from)->bytes : shared_vector{}, self.batch});
    static_cast<aligned*>(to)->bytes.fill(UINT32_MAX);
}

void commit_copies() { ++state.all[state.current].batch; }

void finish_copies(int later) {
    emulated_thread& self = state.all[state.current];
    std::erase_if(self.copies, [&](const pending_copy& copy) {
        const bool lands = copy.batch < self.batch - later;
        if (lands)
            *copy.to = copy.bytes;
        return lands;
    });
}

void emulate_blocks(const std::function<void(std::int64_t)>& kernel, std::int64_t first, std::int64_t count,
                    int threads, int shared_bytes) {
    static std::mutex lock;
    static bool backwards = false;
    const std::scoped_lock held{lock};
    state.all.resize(1024);
    state.kernel = &kernel;
    state.threads = threads;
    state.shared_bytes = shared_bytes;
    const machine device = runtime::describe(runtime::current_device()).layout;
    state.lanes = device.lanes;
    if (shared_bytes > device.block_shared_bytes)
        fail_launch("a block asks for too much shared memory");
    if (threads < 1 || threads > 1024 || threads % state.lanes != 0)
        fail_launch("a block has too many threads, or a part of a set of lanes");
    backwards = !backwards;
    for (std::int64_t index = 0; index < count; ++index) {
        state.block = first + (backwards ? count - 1 - index : index);
        run_block(backwards != (index % 2 == 1));
    }
}

} // namespace primlet::gpu
