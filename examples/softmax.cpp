// softmax in place, and then its gradient.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    const engine cpu;
    stream on{cpu};
    const tensor_desc rows{f32, {dynamic, 2}};

    std::vector<float> y{0, 1.0986123F};
    softmax{cpu, {.src = rows}}.execute(on, {.src = view(y, {1, 2}), .dst = view(y, {1, 2})});
    std::cout << y[0] << ' ' << y[1] << '\n';

    std::vector<float> gradient{0, 1};
    const softmax_backward backward{cpu, {.dst = rows, .diff_dst = rows}};
    backward.execute(on,
                     {.dst = view(y, {1, 2}), .diff_dst = view(gradient, {1, 2}), .diff_src = view(gradient, {1, 2})});
    std::cout << gradient[0] << ' ' << gradient[1] << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
