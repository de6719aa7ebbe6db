#include "cpu/top_k/selector.hpp"

#include <numeric>

namespace primlet::cpu::top_k {
namespace {

/// Beyond this many keys, a radix sort is faster than comparing each with each.
constexpr std::int64_t most_few = 128;

std::int64_t padded(std::int64_t count) { return core::round_up(count, block); }

/// Where each array starts in the workspace.
struct workspace_layout {
    workspace_layout(std::int64_t length, std::int64_t k)
        : best_indices(2 * padded(k) * 4), sorted(best_indices + 2 * padded(k) * 8), blocks(sorted + 2 * padded(k) * 8),
          places(blocks + padded(k) * 4), keys(places + padded(k) * 4),
          end(keys + padded(selector::longest_piece(length, k)) * 4) {}

    std::int64_t best_indices;
    std::int64_t sorted;
    std::int64_t blocks;
    std::int64_t places;
    std::int64_t keys;
    std::int64_t end;
};

} // namespace

std::int64_t selector::workspace_bytes(std::int64_t length, std::int64_t k) { return workspace_layout{length, k}.end; }

selector::selector(const kernel_table& kernels, std::int64_t length, std::int64_t k, bool largest, std::byte* workspace)
    : kernels_(kernels), k_(k), largest_(largest) {
    const workspace_layout at{length, k};
    best_ = {reinterpret_cast<key*>(workspace), reinterpret_cast<std::int64_t*>(workspace + at.best_indices), 0};
    keys_ = reinterpret_cast<key*>(workspace + at.keys);
    blocks_ = reinterpret_cast<std::int32_t*>(workspace + at.blocks);
    places_ = reinterpret_cast<std::int32_t*>(workspace + at.places);
    sorted_ = reinterpret_cast<std::uint64_t*>(workspace + at.sorted);
}

void selector::add(const tile& piece, std::int64_t first, std::int64_t length) {
    // The best k elements lie in the k blocks whose best elements are best, so no other block is read twice.
    const std::int64_t blocks = core::ceil_div(length, block);
    const bool skips_blocks = blocks >= 2 * k_;
    if (skips_blocks) {
        kernels_.best_of_blocks({piece.as_float_rows(), length, largest_}, keys_);
        kernels_.select(keys_, blocks, k_, blocks_);
        for (std::int64_t index = 0; index < k_; ++index) {
            const std::int64_t start = blocks_[index] * block;
            kernels_.keys({piece.moved(start).as_float_rows(), std::min(block, length - start), largest_},
                          keys_ + index * block);
        }
    } else {
        kernels_.keys({piece.as_float_rows(), length, largest_}, keys_);
    }

    const std::int64_t found = std::min(k_, length);
    kernels_.select(keys_, skips_blocks ? k_ * block : length, found, places_);
    for (std::int64_t index = 0; index < found; ++index) {
        const std::int32_t place = places_[index];
        best_.keys[best_.count + index] = keys_[place];
        best_.indices[best_.count + index] =
            first + (skips_blocks ? blocks_[place / block] * block + place % block : place);
    }
    best_.count += found;
    trim();
}

void selector::add(const candidates& others) {
    std::copy_n(others.keys, others.count, best_.keys + best_.count);
    std::copy_n(others.indices, others.count, best_.indices + best_.count);
    best_.count += others.count;
    trim();
}

void selector::pad_best() const { std::fill(best_.keys + best_.count, best_.keys + padded(best_.count), no_key); }

void selector::trim() {
    if (best_.count <= k_)
        return;
    pad_best();
    kernels_.select(best_.keys, best_.count, k_, places_);
    best_.count = k_;
    for (std::int64_t index = 0; index < k_; ++index) {
        best_.keys[index] = best_.keys[places_[index]];
        best_.indices[index] = best_.indices[places_[index]];
    }
}

const std::int64_t* selector::sorted_indices() {
    pad_best();
    if (k_ <= most_few)
        kernels_.sort_few(best_.keys, k_, places_);
    else
        radix_sort();
    std::int64_t* const indices = best_.indices + k_;
    for (std::int64_t rank = 0; rank < k_; ++rank)
        indices[rank] = best_.indices[places_[rank]];
    return indices;
}

// Each entry has a key above its place. The key is turned so that the best is the least unsigned number.
void selector::radix_sort() {
    std::span<std::uint64_t> from{sorted_, sorted_ + k_};
    std::span<std::uint64_t> to{sorted_ + k_, sorted_ + 2 * k_};
    const auto digit = [](std::uint64_t entry, int pass) { return entry >> (32 + 8 * pass) & 255; };
    std::array<std::array<std::int32_t, 256>, 4> counts{};
    for (std::int64_t place = 0; place < k_; ++place) {
        from[place] = static_cast<std::uint64_t>(best_.keys[place] ^ INT32_MAX) << 32 | place;
        for (int pass = 0; pass < 4; ++pass)
            ++counts[pass][digit(from[place], pass)];
    }
    for (int pass = 0; pass < 4; ++pass) {
        auto& next = counts[pass];
        if (next[digit(from[0], pass)] == k_) // The low bytes of 16-bit floats are all alike.
            continue;
        std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
        for (const std::uint64_t entry : from)
            to[next[digit(entry, pass)]++] = entry;
        std::swap(from, to);
    }
    std::ranges::transform(from, places_, [](std::uint64_t entry) { return static_cast<std::int32_t>(entry); });
}

} // namespace primlet::cpu::top_k
