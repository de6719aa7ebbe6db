// The mean of each row, and the place of its largest element.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    const engine cpu;
    stream on{cpu};
    const std::vector<float> x{1, 3, 2, 6, 4, 5};

    std::vector<float> means(2);
    const reduction mean{cpu, {.src = {f32, {dynamic, 3}}, .algorithm = reduce::mean, .axes = {1}}};
    mean.execute(on, {.src = view(x, {2, 3}), .dst = view(means, {2})});
    std::cout << "mean " << means[0] << ' ' << means[1] << '\n';

    std::vector<std::int64_t> places(2);
    const reduction argmax{cpu, {.src = {f32, {dynamic, 3}}, .algorithm = reduce::argmax, .axes = {1}}};
    argmax.execute(on, {.src = view(x, {2, 3}), .dst = view(places, {2})});
    std::cout << "argmax " << places[0] << ' ' << places[1] << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
