// The fragments of gpu/platform/tensor_cores.hpp, for the device with 32 lanes.
#include "gpu/device/formats.hpp"

#include <cstring>
#include <numeric>

namespace primlet::gpu {
namespace {

template <class T>
T shared_by(int lane) {
    T value;
    std::memcpy(&value, bytes_shared_by(lane), sizeof value);
    return value;
}

/// Towards zero, as the hardware does, so that a long sum drifts here too.
float truncated(double sum) {
    const auto nearest = static_cast<float>(sum);
    const bool went_outwards = std::abs(nearest) > std::abs(sum) && std::abs(nearest) < infinity();
    return bits_as<float>(bits_as<std::uint32_t>(nearest) - (went_outwards ? 1 : 0));
}

} // namespace

void emulate_multiply(primlet_type type, float* sums, const std::uint32_t* a, const std::uint32_t* b) {
    struct operands {
        float rows[2][4];
        float column[4];
    };
    const auto four = [&](float* to, std::uint32_t low, std::uint32_t high) {
        const auto bits = bits_as<pack<std::uint16_t, 4>>(std::uint64_t{high} << 32 | low);
        for (int k = 0; k < 4; ++k)
            to[k] = type == PRIMLET_BF16 ? bf16_format::decode(bits[k]) : f16_format::decode(bits[k]);
    };
    operands own{};
    four(own.rows[0], a[0], a[2]);
    four(own.rows[1], a[1], a[3]);
    four(own.column, b[0], b[1]);
    share_bytes(&own, sizeof own);

    const int lane = thread_index() % 32;
    double products[4][4]{};
    for (int t = 0; t < 4; ++t) {
        const auto left = shared_by<operands>(lane / 4 * 4 + t);
        for (int column = 0; column < 2; ++column) {
            const auto right = shared_by<operands>((lane % 4 * 2 + column) * 4 + t);
            for (int row = 0; row < 2; ++row)
                for (int k = 0; k < 4; ++k)
                    products[2 * row + column][k] += double{left.rows[row][k]} * right.column[k];
        }
    }
    for (int index = 0; index < 4; ++index)
        sums[index] = truncated(std::accumulate(products[index], products[index] + 4, double{sums[index]}));
}

std::uint32_t emulate_rounding(primlet_type type, float low, float high) {
    const auto rounded = [&](float x) -> std::uint32_t {
        return type == PRIMLET_BF16 ? bf16_format::encode(x) : f16_format::encode(x);
    };
    return rounded(low) | rounded(high) << 16;
}

void emulate_load(bool transposes, std::uint32_t* words, const void* row) {
    using matrix_row = pack<std::uint16_t, 8>;
    const matrix_row own = load_pack<8>(static_cast<const std::uint16_t*>(row));
    share_bytes(&own, sizeof own);
    const int g = thread_index() % 32 / 4;
    const int t = thread_index() % 4;
    for (int matrix = 0; matrix < 4; ++matrix) {
        const auto element = [&](int k) -> std::uint32_t {
            return shared_by<matrix_row>(matrix * 8 + (transposes ? k : g))[transposes ? g : k];
        };
        words[matrix] = element(2 * t) | element(2 * t + 1) << 16;
    }
}

} // namespace primlet::gpu
