// Drops the padding rows of a batch.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main() try {
    using namespace primlet;
    const std::vector<float> tokens{1, 2, 0, 0, 5, 6};
    const std::array<bool, 3> is_real{true, false, true};

    stream on{engine{}};
    const memory kept = select_where(on, view(tokens, {3, 2}), view(is_real, {3, 1}));
    for (const float value : kept.to_vector<float>(on))
        std::cout << value << ' ';
    std::cout << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
