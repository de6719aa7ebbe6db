// A fully connected layer with GELU. One primitive and one set of packed weights serve every batch size.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    const std::vector<float> w(std::size_t{3072} * 768, 1.0F / 1024);
    const std::vector<float> b(768, -2.0F);

    const engine cpu;
    stream on{cpu};
    const matmul fc{
        cpu,
        {.src = {f32, {dynamic, 3072}}, .weights = {f32, {3072, 768}}, .bias = {f32, {768}}, .post_ops = {gelu_erf()}}};
    const packed_weights packed = fc.pack_weights(on, view(w, {3072, 768}));

    for (const std::size_t m : {1, 64}) {
        const std::vector<float> x(m * 3072, 1.0F);
        std::vector<float> y(m * 768);
        fc.execute(on,
                   {.src = view(x, {m, 3072}), .weights = packed, .bias = view(b, {768}), .dst = view(y, {m, 768})});
        std::cout << "M = " << m << ": gelu(3 - 2) = " << y.back() << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
