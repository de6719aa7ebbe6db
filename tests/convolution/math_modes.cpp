// The math modes, and with them Winograd's method, keep their error bounds and strict's special values.
#include "convolution/layer.hpp"
#include "oracle/sampling.hpp"

namespace primlet::test {
namespace {

constexpr std::array coarse_modes{math_mode::relaxed, math_mode::tf32, math_mode::bf16};

/// On random data.
double largest_relative_error(math_mode math) {
    return math == math_mode::bf16 ? 4e-3 : math == math_mode::tf32 ? 2e-5 : 3e-6;
}

layer_shape three_by_three(std::int64_t inputs, std::int64_t outputs, const dims& image, std::int64_t padding = 1) {
    return {.inputs = inputs, .outputs = outputs, .image = image, .taps = 3, .padding = padding};
}

void set_any_element(const host_tensor& tensor, double value) {
    dims index;
    for (const std::int64_t size : tensor.desc().shape())
        index.push_back(static_cast<std::int64_t>(next_turn(size)));
    set_element(tensor, oracle::offset_of(index, tensor.arrangement().strides), value);
}

/// Looks at every output, since a special value reaches only a few.
void check_all(const layer& problem) {
    problem.run(in_turn(both_forms), in_turn(varied_streams()));
    problem.check_result(1e9);
}

} // namespace

TEST_SUITE_BEGIN("convolution");

TEST_CASE("each mode keeps its relative error, on signed and on rectified inputs") {
    for (const layer_shape& shape :
         {three_by_three(16, 16, {30, 30}), three_by_three(64, 64, {28, 28}), three_by_three(256, 48, {14, 14}),
          three_by_three(512, 32, {7, 7}), three_by_three(1024, 16, {12, 12}), three_by_three(33, 40, {50, 9}, 0)})
        for (const math_mode math : math_modes)
            for (const double lowest : {-1, 0}) {
                if (!runs_next_case())
                    continue;
                layer problem{shape};
                problem.math = math;
                problem.src.fill_uniform(1, lowest, 1);
                oracle::take_measured_error();
                problem.check(weights_form::packed, default_stream());
                CHECK_MESSAGE(oracle::take_measured_error().relative <= largest_relative_error(math),
                              problem.summary());
            }
}

TEST_CASE("3x3 layers of every size around a tile's, with any padding") {
    for (std::int64_t size = 1; size <= 19; ++size)
        for (const math_mode math : {math_mode::relaxed, math_mode::tf32})
            for (const bool is_width : {false, true}) {
                const std::int64_t other = in_turn(std::array{3, 8, 13});
                const auto any_padding = [] { return in_turn(std::array{0, 1, 1, 1, 2, 4}); };
                layer_shape shape =
                    three_by_three(in_turn(std::array{16, 17, 32, 35}), in_turn(std::array{16, 19, 32, 50}),
                                   is_width ? dims{other, size} : dims{size, other});
                shape.batch = in_turn(std::array{1, 2});
                do {
                    shape.padding = {any_padding(), any_padding()};
                    shape.padding_end = {any_padding(), any_padding()};
                } while (!shape.fits());
                if (!runs_next_case())
                    continue;
                layer problem{shape};
                problem.math = math;
                problem.with_bias({f32, {shape.outputs}});
                problem.check();
            }
}

TEST_CASE("the modes hold for 3x3 layers of other types, in groups, transposed, dilated and in three dimensions") {
    const layer_shape plain = three_by_three(64, 64, {12, 13});
    std::vector<layer_shape> shapes(7, plain);
    shapes[1].groups = 2;
    shapes[2].is_transposed = true;
    shapes[3].dilation = 2;
    shapes[4].image = {2, 12, 13};
    shapes[4].taps = {1, 3, 3};
    for (const std::int64_t taps : {5, 6}) { // Some or all phases of these have 3x3 taps.
        shapes[taps].taps = taps;
        shapes[taps].stride = 2;
        shapes[taps].is_transposed = true;
    }
    for (const layer_shape& shape : shapes)
        for (const layer_types& types : {layer_types{f32}, {f16}, {bf16}, {f32, bf16}, {f32, s8}, {u8, s8, f32}}) {
            if (!runs_next_case())
                continue;
            layer problem{shape, types};
            problem.math = in_turn(coarse_modes);
            if (types.weights == s8)
                problem.weights_values.add_scales({f32, {shape.outputs}});
            problem.check();
        }
}

TEST_CASE("NaN and infinity in src reach exactly the outputs whose windows hold them") {
    std::vector<layer_shape> shapes(4, three_by_three(32, 32, {11, 13}));
    for (const layer_shape& shape : kinds_of_layer())
        if (oracle::element_count(shape.dst()) < 5000)
            shapes.push_back(shape);
    for (std::size_t place = 0; place < shapes.size(); ++place)
        for (const math_mode math : {in_turn(math_modes), coarse_modes.at(place % 3)}) {
            if (!runs_next_case())
                continue;
            layer problem{shapes[place]};
            problem.math = math;
            for (const float special : {nan, infinity, -infinity})
                set_any_element(problem.src, special);
            if (next_turn(2) == 0) // A post-op makes infinities finite, so they cannot be found in dst afterwards.
                problem.then(clip(-3, 3));
            check_all(problem);
        }
}

TEST_CASE("NaN and infinity in the weights reach only their own channel") {
    for (const math_mode math : math_modes)
        for (const float special : {nan, infinity}) {
            if (!runs_next_case())
                continue;
            layer problem{three_by_three(32, 32, {10, 11}, 0)};
            problem.math = math;
            set_any_element(problem.weights, special);
            check_all(problem);
        }
}

TEST_CASE("a finite result stays finite, and a tiny one keeps its precision") {
    for (const math_mode math : math_modes)
        for (const auto& [src, weights] : {std::pair{3e38, 1e-3}, {1e-3, 3e38}, {1e-30, 1e-3}, {1e-37, 1e20}}) {
            if (!runs_next_case())
                continue;
            layer problem{three_by_three(32, 32, {12, 12})};
            problem.math = math;
            problem.src.fill_uniform(1, -src, src);
            problem.weights.fill_uniform(2, -weights, weights);
            problem.check();
        }
}

TEST_CASE("an outlier costs precision only within its tiles") {
    for (const math_mode math : coarse_modes) {
        if (!runs_next_case())
            continue;
        layer problem{three_by_three(32, 16, {20, 24})};
        problem.math = math;
        set_any_element(problem.src, 1e8);
        check_all(problem);
    }
}

TEST_SUITE_END();
} // namespace primlet::test
