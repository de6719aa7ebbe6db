// Casts a matrix to FP8 in both orientations, and reads the copies back.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    const engine cpu;
    stream on{cpu};
    const std::vector<float> x{1, 2, 3, -4};
    const memory copy{cpu, {f8_e4m3, {2, 2}}};
    const memory transposed{cpu, {f8_e4m3, {2, 2}}};
    const float scale = 64;
    float amax = 0;
    float inverse = 0;

    const cast_transpose cast{cpu, {.src = {f32, {dynamic, dynamic}}, .dst = f8_e4m3}};
    cast.execute(on, {.src = view(x, {2, 2}),
                      .scale = view(&scale, {}),
                      .dst = copy.view(),
                      .dst_transposed = transposed.view(),
                      .amax = view(&amax, {}),
                      .scale_inverse = view(&inverse, {})});
    std::cout << "amax " << amax << '\n';

    const reorder dequantise{cpu, {.src = copy.desc(), .dst = f32, .src_quantization = {.scales = {f32, {}}}}};
    for (const memory& codes : {copy, transposed}) {
        std::vector<float> y(4);
        dequantise.execute(
            on, {.src = codes.view(), .dst = view(y, {2, 2}), .src_quantization = {.scales = view(&inverse, {})}});
        std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << ' ' << y[3] << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
