// A softmax on the engine that the first argument names, or on the first CUDA GPU.
#include <primlet/primlet.hpp>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
    using namespace primlet;
    const engine gpu{argc > 1 ? argv[1] : "cuda:0"};
    stream on{gpu}; // Or {gpu, {.native = your_stream}}.

    const std::vector<float> logits{0, 1.0986123F};
    memory row{gpu, {f32, {1, 2}}};
    row.write(on, logits.data(), row.size_bytes());

    softmax{gpu, {.src = {f32, {dynamic, 2}}}}.execute(on, {.src = row.view(), .dst = row.view()});
    const std::vector<float> y = row.to_vector<float>(on); // Waits for the stream.
    std::cout << gpu.name() << ": " << y[0] << ' ' << y[1] << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
