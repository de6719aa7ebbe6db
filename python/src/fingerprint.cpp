#include "fingerprint.hpp"

#include "torch_fields.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <span>

namespace primlet::python {
namespace {

/// Each sample is a miss in the cache, and a model has hundreds of weights.
constexpr std::size_t samples = 8;
using sample = std::array<std::uint64_t, 4>;

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
    return std::rotl((hash ^ value) * 0x9e3779b97f4a7c15U, 29);
}

/// The fractions are irrational, so that the samples of a matrix fall in different columns.
std::size_t place_of(std::size_t index, std::size_t room) {
    const double fraction = (static_cast<double>(index) + 0.6180339887) / (samples - 0.2928932188);
    return static_cast<std::size_t>(fraction * static_cast<double>(room));
}

} // namespace

std::uint64_t fingerprint(const nb::list& tensors, const std::vector<std::size_t>& spans) {
    std::uint64_t hash = 0;
    std::vector<std::span<const std::byte>> sampled;
    sampled.reserve(samples * spans.size());
    for (std::size_t index = 0; index < spans.size(); ++index) {
        const nb::object tensor = tensors[index];
        const auto* const data = static_cast<const std::byte*>(torch::address_of(tensor));
        hash = mixed(mixed(hash, reinterpret_cast<std::uintptr_t>(data)), torch::version_of(tensor));
        const std::size_t length = std::min(sizeof(sample), spans[index]);
        for (std::size_t each = 0; each < samples && length > 0; ++each) {
            sampled.emplace_back(data + place_of(each, spans[index] - length), length);
            __builtin_prefetch(sampled.back().data());
        }
    }
    for (const std::span bytes : sampled) {
        sample words{};
        std::memcpy(words.data(), bytes.data(), bytes.size());
        for (const std::uint64_t word : words)
            hash = mixed(hash, word);
    }
    return hash;
}

std::uint64_t digest(const nb::list& tensors, const std::vector<std::size_t>& spans) {
    sample lanes{}; // Apart, so that their multiplications overlap.
    const auto take = [&](const std::byte* bytes, std::size_t length) {
        sample words{};
        std::memcpy(words.data(), bytes, length);
        for (std::size_t lane = 0; lane < lanes.size(); ++lane)
            lanes[lane] = mixed(lanes[lane], words[lane]);
    };
    for (std::size_t index = 0; index < spans.size(); ++index) {
        const auto* const data = static_cast<const std::byte*>(torch::address_of(tensors[index]));
        lanes[0] = mixed(lanes[0], reinterpret_cast<std::uintptr_t>(data));
        std::size_t done = 0;
        for (; done + sizeof(sample) <= spans[index]; done += sizeof(sample))
            take(data + done, sizeof(sample));
        if (done < spans[index])
            take(data + done, spans[index] - done);
    }
    return std::accumulate(lanes.begin(), lanes.end(), std::uint64_t{0}, mixed);
}

} // namespace primlet::python
