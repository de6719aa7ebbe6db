// The fragments of gpu/platform/tensor_cores.hpp, for the device with 32 lanes.
#include "gpu/device/formats.hpp"

#include <cstring>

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
    return std::isfinite(nearest) && std::abs(nearest) > std::abs(sum) ? std::nextafter(nearest, 0.0F) : nearest;
}

} // namespace

void emulate_multiply(primlet_type type, float* sums, const std::uint32_t* a, const std::uint32_t* b) {
    struct operands {
        float a[8];
        float b[4];
    } own{};
    const auto element = [&](const std::uint32_t* words, int index) {
        const auto bits = static_cast<std::uint16_t>(words[index / 2] >> index % 2 * 16);
        return type == PRIMLET_BF16 ? bf16_format::decode(bits) : f16_format::decode(bits);
    };
    for_each_of<8>([&](int index) { own.a[index] = element(a, index); });
    for_each_of<4>([&](int index) { own.b[index] = element(b, index); });
    share_bytes(&own, sizeof own);

    const int lane = thread_index() % 32;
    for (int index = 0; index < 4; ++index) {
        double sum = sums[index];
        for (int t = 0; t < 4; ++t) {
            const auto row = shared_by<operands>(lane / 4 * 4 + t);
            const auto column = shared_by<operands>((lane % 4 * 2 + index % 2) * 4 + t);
            for (int k = 0; k < 4; ++k)
                sum += double{row.a[k / 2 * 4 + index / 2 * 2 + k % 2]} * column.b[k];
        }
        sums[index] = truncated(sum);
    }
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
