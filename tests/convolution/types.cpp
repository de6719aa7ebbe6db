// Types, quantisation and post-ops.
#include "convolution/layer.hpp"
#include "oracle/formats.hpp"

namespace primlet::test {
namespace {

constexpr std::array code_types{u8, s8};

/// A scalar, or one for each output channel.
dims any_sharing(const layer_shape& shape) { return next_turn(2) == 0 ? dims{} : dims{shape.outputs}; }

bool all_equal(const host_tensor& tensor, double value) {
    const oracle::element_reader elements{tensor.view()};
    for (std::int64_t place = 0; place < oracle::element_count(tensor.desc().shape()); ++place)
        if (elements[place] != value)
            return false;
    return true;
}

} // namespace

TEST_SUITE_BEGIN("convolution");

TEST_CASE("floats of any types may be combined") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const data_type src : f32_types)
            for (const data_type weights : {src, in_turn(f32_types)}) {
                if (!runs_next_case())
                    continue;
                layer problem{shape, {src, weights, in_turn(f32_types)}};
                problem.with_bias({in_turn(f32_types), {shape.outputs}, {in_turn(std::array{1, 1, 2, -1, 0})}});
                problem.check();
            }
}

TEST_CASE("dst has src's type by default, or f32 for codes") {
    for (const auto& [src, weights, dst] : {layer_types{f32}, {bf16}, {f16, f32}, {u8, s8, f32}, {s8, s8, f32}})
        CHECK(convolution::primitive_desc{tested_engine(), {.src = {src, {2, 4, 9}}, .weights = {weights, {6, 4, 3}}}}
                  .dst() == tensor_desc{dst, {2, 6, 7}});
}

TEST_CASE("integers to s32 are exact, with any zero points") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const data_type src : code_types)
            for (const data_type weights : code_types) {
                if (!runs_next_case())
                    continue;
                layer problem{shape, {src, weights, s32}};
                problem.with_bias({s32, {shape.outputs}});
                if (next_turn(3) != 0) {
                    const double code = oracle::rounded(src, in_turn(std::array{-128, -3, 7, 127, 255}));
                    problem.src_values.zero_points = uniform({in_turn(std::array{s32, src}), {}}, 0, code, code);
                }
                if (next_turn(2) == 0)
                    problem.weights_values.add_zero_points({in_turn(std::array{s32, weights}), any_sharing(shape)});
                problem.check();
            }
}

TEST_CASE("the largest codes do not saturate on the way") {
    for (const std::int64_t groups : {1, 160})
        for (const data_type src : code_types) {
            if (!runs_next_case())
                continue;
            const layer problem{{.inputs = 160, .outputs = 160, .image = {4, 5}, .taps = 3, .groups = groups},
                                {src, s8, s32}};
            const double code = src == u8 ? 255 : -128;
            problem.src.fill_uniform(0, code, code);
            problem.weights.fill_uniform(0, -128, -128);
            problem.run(in_turn(both_forms));
            CHECK(all_equal(problem.dst, code * -128 * 9 * (groups == 1 ? 160 : 1)));
        }
}

TEST_CASE("padding means a real 0, whatever src's zero point") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const data_type weights : {s8, f32}) {
            if (!runs_next_case())
                continue;
            layer problem{shape, {u8, weights, f32}};
            problem.src.fill_uniform(0, 200, 200);
            problem.src_values.zero_points = uniform({s32, {}}, 0, 200, 200);
            problem.run(in_turn(both_forms));
            CHECK_MESSAGE(all_equal(problem.dst, 0), problem.summary());
        }
}

TEST_CASE("scales and zero points, for a whole tensor or for each channel") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const data_type dst : {f32, bf16, s8, u8, s32}) {
            if (!runs_next_case())
                continue;
            const data_type src = in_turn(std::array{u8, u8, s8, s8, f32, bf16});
            layer problem{shape, {src, in_turn(std::array{s8, s8, u8}), dst}};
            problem.with_bias({f32, {shape.outputs}});
            problem.weights_values.add_scales({in_turn(f32_types), any_sharing(shape)});
            if (next_turn(3) == 0)
                problem.weights_values.add_zero_points({s8, any_sharing(shape)});
            if (oracle::is_integer(src)) {
                problem.src_values.add_scales({f32, {}});
                problem.src_values.zero_points = uniform({s32, {}}, next_turn(1000), src == u8 ? 0 : -128, 127);
            }
            if (oracle::is_integer(dst)) { // These scales leave most results within the range of 8 bits.
                const double scale = oracle::is_integer(src) ? 1e4 : 50;
                problem.dst_values.scales = uniform({f32, any_sharing(shape)}, 5, scale, 2 * scale);
                problem.dst_values.add_zero_points({s32, any_sharing(shape)});
            }
            if (next_turn(2) == 0)
                problem.then(relu());
            problem.check();
        }
}

TEST_CASE("each activation runs as a post-op, on each kind of layer in turn") {
    for (const post_op& function :
         {relu(), relu(0.1F), clip(0, 6), gelu_erf(), gelu_tanh(), swish(), tanh(), logistic(), linear(2, -1), abs(),
          square(), hardswish(), hardsigmoid(), mish(), elu(), softplus()})
        for (const std::int64_t groups : {1, 35, 0}) {
            if (!runs_next_case())
                continue;
            layer problem{
                groups == 0
                    ? in_turn(kinds_of_layer())
                    : layer_shape{
                          .inputs = 35, .outputs = 35, .image = {6, 7}, .taps = 3, .padding = 1, .groups = groups}};
            problem.math = in_turn(math_modes);
            problem.with_bias({f32, {problem.shape.outputs}}).then(function);
            problem.check();
        }
}

TEST_CASE("an operand broadcasts to dst along any of its axes, in any layout") {
    for (const layer_shape& shape : kinds_of_layer())
        for (int turn = 0; turn < 5; ++turn) {
            if (!runs_next_case())
                continue;
            layer problem{shape, {in_turn(std::array{f32, f32, bf16})}};
            const dims whole = shape.dst();
            dims sizes; // The first turn has one value for each channel, and the second a residual.
            for (std::size_t axis = turn == 0   ? 1
                                    : turn == 1 ? 0
                                                : next_turn(whole.size());
                 axis < whole.size(); ++axis)
                sizes.push_back((turn == 0 ? axis == 1 : turn == 1 || next_turn(2) == 0) ? whole[axis] : 1);
            const data_type type = in_turn(f32_types);
            problem.then(in_turn(std::array{add, mul, sub, min, max, prelu}),
                         turn == 1 ? channels_last(type, sizes) : in_turn(every_layout(type, sizes, true)));
            problem.then(relu(0.5F));
            problem.math = in_turn(math_modes);
            if (next_turn(4) == 0)
                problem.rearrange(&layer::dst, {problem.dst.desc().type(), whole});
            problem.check();
        }
}

TEST_CASE("a sum reads dst once, among other post-ops") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const bool is_channels_first : {false, true}) {
            if (!runs_next_case())
                continue;
            layer problem{shape, in_turn(usual_types)};
            if (is_channels_first)
                problem.rearrange(&layer::dst, {problem.dst.desc().type(), shape.dst()});
            problem.with_bias({f32, {shape.outputs}}).then(sum(0.5F)).then(add, {f32, shape.dst()}).then(relu());
            problem.math = in_turn(math_modes);
            problem.check();
        }
}

TEST_CASE("a residual may be exactly dst") {
    for (const layer_shape& shape : kinds_of_layer()) {
        if (!runs_next_case())
            continue;
        layer problem{shape};
        problem.math = in_turn(math_modes);
        problem.then(add, problem.dst.arrangement());
        problem.dst = problem.operands[0].clone();
        convolution::args args = problem.arguments();
        args.post_ops = {args.dst};
        problem.execute(args, in_turn(varied_streams()));
        problem.check_result();
    }
}

TEST_SUITE_END();
} // namespace primlet::test
