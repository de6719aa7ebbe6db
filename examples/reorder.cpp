// Quantises weights to s8 with a scale for each column, and stores them column by column.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    const engine cpu;
    stream on{cpu};
    const std::vector<float> w{1, 2, 3, -4};
    const std::vector<float> scales{0.5F, 2};
    std::vector<std::int8_t> q(4);

    const reorder quantise{cpu, {.src = {f32, {2, 2}}, .dst = s8, .dst_quantization = {.scales = {f32, {2}}}}};
    quantise.execute(
        on,
        {.src = view(w, {2, 2}), .dst = view(q, {2, 2}, {1, 2}), .dst_quantization = {.scales = view(scales, {2})}});
    for (const std::int8_t code : q)
        std::cout << +code << ' ';
    std::cout << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
