// Rounds a layer's weights to 4 bits, and multiplies by them in int8.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    constexpr std::size_t k = 64;
    constexpr std::size_t n = 64;
    const std::vector<float> w(k * n, 1.0F / 32);
    std::vector<std::uint8_t> codes(k * n / 2);
    std::vector<std::uint8_t> zero_points(k / 32 * n);
    std::vector<float> scales(k / 32 * n);

    const engine cpu;
    stream on{cpu};
    const quantization in_groups{.scales = {f32, {k / 32, n}}, .zero_points = {u8, {k / 32, n}}, .groups = {32, 1}};
    const mutable_view weights = view(codes.data(), u4, {k, n});
    const mutable_view scales_view = view(scales, {k / 32, n});
    const mutable_view zero_points_view = view(zero_points, {k / 32, n});
    quantize{cpu, {.src = {f32, {k, n}}, .dst = u4, .dst_quantization = in_groups}}.execute(
        on, {.src = view(w, {k, n}), .dst = weights, .scales = scales_view, .zero_points = zero_points_view});

    const matmul fc{
        cpu,
        {.src = {f32, {dynamic, k}}, .weights = {u4, {k, n}}, .weights_quantization = in_groups, .quantize_src = 32}};
    const packed_weights packed = fc.pack_weights(on, weights);
    std::cout << "The packed weights take " << packed.size_bytes() << " bytes\n";

    const std::vector<float> x(k, 1.0F);
    std::vector<float> y(n);
    fc.execute(on, {.src = view(x, {1, k}),
                    .weights = packed,
                    .dst = view(y, {1, n}),
                    .weights_quantization = {scales_view, zero_points_view}});
    std::cout << "The sum of 64 weights of 1/32 is " << y.back() << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
