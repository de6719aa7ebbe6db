// An image's bits depend on neither its batch, the threads, the form of the weights nor what was dynamic.
#include "convolution/layer.hpp"

namespace primlet::test {
namespace {

/// Calls test(problem) on each kind of layer, and on some that are cut into many tasks, in strict f32 and in two
/// other kinds of arithmetic.
void for_each_problem(const std::function<void(layer&)>& test) {
    std::vector<layer_shape> shapes = kinds_of_layer();
    shapes.insert(
        shapes.end(),
        {{.batch = 3, .inputs = 32, .outputs = 64, .image = {23, 30}, .taps = 3, .padding = 1},
         {.batch = 3, .inputs = 300, .outputs = 130, .image = {4, 4}, .taps = 3, .padding = 1},
         {.batch = 9, .inputs = 2100, .outputs = 40, .image = {1, 1}},
         {.batch = 9, .inputs = 64, .outputs = 3, .image = {2, 1}},
         {.batch = 3, .inputs = 70, .outputs = 70, .image = {30, 33}, .taps = 3, .padding = 1, .groups = 70}});
    for (const layer_shape& shape : shapes)
        for (int turn = 0; turn < 3; ++turn) {
            if (!runs_next_case())
                continue;
            layer problem{shape, turn < 2 ? layer_types{f32} : in_turn(usual_types)};
            problem.math = turn == 0 ? math_mode::strict : math_modes.at(1 + next_turn(3));
            problem.with_bias({f32, {shape.outputs}}).then(swish());
            if (next_turn(4) == 0) {
                problem.rearrange(&layer::src, {problem.src.desc().type(), shape.src()});
                problem.rearrange(&layer::dst, {problem.dst.desc().type(), shape.dst()});
            }
            INFO(problem.summary());
            test(problem);
        }
}

tensor_desc all_dynamic(const tensor_desc& tensor, bool but_channels) {
    dims shape = tensor.shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (axis != 1 || !but_channels)
            shape[axis] = dynamic;
    return {tensor.type(), shape};
}

} // namespace

TEST_SUITE_BEGIN("convolution");

TEST_CASE("the bits are the same on any stream, with plain or packed weights") {
    for_each_problem([](layer& problem) {
        problem.run(weights_form::plain);
        const host_tensor expected = problem.dst.clone();
        for (stream& on : varied_streams()) {
            const weights_form form = on.threads() == 2 ? weights_form::packed : in_turn(both_forms);
            problem.run(form, on);
            CHECK_MESSAGE(problem.dst.same_bytes(expected), on.threads(), " threads, packed ",
                          form == weights_form::packed);
        }
    });
}

TEST_CASE("an image has the same bits alone as in a batch") {
    for_each_problem([](layer& problem) {
        problem.run(weights_form::packed);
        const host_tensor expected = problem.dst.clone();
        problem.dst.poison();
        const packed_weights packed = problem.pack();
        problem.with_primitive(
            [&](const auto& primitive) {
                for (std::int64_t image = 0; image < problem.shape.batch; ++image) {
                    convolution::args args = problem.arguments();
                    args.weights = packed;
                    args.src = slice(args.src, 0, image, 1);
                    args.dst = slice(args.dst, 0, image, 1);
                    primitive.execute(in_turn(varied_streams()), args);
                }
            },
            {.src = all_dynamic(problem.src.desc(), true)});
        CHECK(problem.dst.same_bytes(expected));
    });
}

TEST_CASE("one primitive serves any image, within the scratch of the largest") {
    for (const layer_shape& smallest : kinds_of_layer()) {
        if (!runs_next_case())
            continue;
        layer first{smallest, in_turn(usual_types)};
        first.math = in_turn(math_modes);
        const auto grown = [&](std::int64_t batch, std::int64_t more) {
            layer_shape shape = smallest;
            shape.batch = batch;
            for (std::size_t axis = 0; axis < shape.image.size(); ++axis)
                shape.image[axis] += more;
            return shape;
        };
        const layer_types types{first.src.desc().type(), first.weights.desc().type(), first.dst.desc().type()};
        const tensor_desc weights = first.weights.desc();
        stream& on = in_turn(varied_streams());
        const auto use = [&](const auto& primitive) {
            const tensor_desc largest{types.src, grown(3, 7).src()};
            const host_tensor scratch =
                guarded({u8, {primitive.descriptor().scratch_size(on.threads(), {largest, weights})}});
            for (const layer_shape& shape : {grown(3, 7), grown(1, 0), grown(2, 2)}) {
                layer problem{shape, types};
                problem.math = first.math;
                problem.scratch = scratch.view();
                problem.dst.poison();
                CHECK(primitive.descriptor().dst({problem.src.desc(), weights}) == problem.dst.desc());
                primitive.execute(on, problem.arguments());
                problem.check_result(3e5);
            }
        };
        first.with_primitive(use, {.src = all_dynamic(first.src.desc(), true),
                                   .weights = next_turn(2) == 0 ? all_dynamic(weights, false) : weights});
    }
}

TEST_CASE("scratch is at most 8 MiB a thread and a pack of plain weights, however large the image") {
    std::vector<layer_shape> shapes = kinds_of_layer();
    shapes.insert(shapes.end(), {{.inputs = 512, .outputs = 512, .image = {3, 3}, .taps = 3, .padding = 1},
                                 {.inputs = 2048, .outputs = 1024, .image = {1, 1}},
                                 {.inputs = 2048, .outputs = 2048, .image = {7, 7}, .taps = 7, .groups = 2048}});
    for (const layer_shape& shape : shapes)
        for (const layer_types& types : usual_types) {
            if (!runs_next_case())
                continue;
            layer problem{shape, types};
            const auto image_of = [&](std::size_t pixels_log2) {
                dims sizes = shape.src();
                for (std::size_t axis = 2; axis < sizes.size(); ++axis)
                    sizes[axis] = std::int64_t{1} << pixels_log2 / shape.image.size();
                return convolution::shapes{.src = {types.src, sizes}};
            };
            const std::size_t pack_bytes = problem.pack().size_bytes();
            const auto check_bound = [&](const auto& primitive) {
                for (const int threads : {1, 2, 16}) {
                    const std::size_t bytes = primitive.descriptor().scratch_size(threads, image_of(36));
                    CHECK(bytes <= (static_cast<std::size_t>(threads) << 23) + pack_bytes);
                    CHECK(bytes == primitive.descriptor().scratch_size(threads, image_of(24)));
                }
            };
            for (const math_mode math : math_modes) {
                problem.math = math;
                INFO(problem.summary());
                problem.with_primitive(check_bound, {.src = all_dynamic(problem.src.desc(), true)});
            }
        }
}

TEST_SUITE_END();
} // namespace primlet::test
