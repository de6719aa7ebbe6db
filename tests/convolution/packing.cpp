// Packed weights.
#include "convolution/layer.hpp"

namespace primlet::test {
TEST_SUITE_BEGIN("convolution");

TEST_CASE("packed weights unpack to their own bits, in any layout and mode") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const data_type type : {f32, bf16, f16, s8, u8}) {
            if (!runs_next_case())
                continue;
            layer problem{shape, {type, type, f32}};
            problem.math = in_turn(math_modes);
            problem.weights = guarded(in_turn(every_layout(type, shape.weights(), false)));
            problem.weights.fill_random_bits(1);
            INFO(problem.summary());
            stream& on = in_turn(varied_streams());
            // The gaps of both hold the same bytes, so that whole spans can be compared.
            const host_tensor original = problem.weights.clone();
            const host_tensor restored = problem.weights.clone();
            const packed_weights packed = problem.pack(on);
            CHECK(packed.desc() == original.desc());
            problem.weights.fill_random_bits(2);
            problem.pack(on).unpack(on, restored.view());
            CHECK(!restored.same_bytes(original));
            packed.unpack(on, restored.view());
            CHECK(restored.same_bytes(original));
        }
}

TEST_CASE("a pack serves other images, padding, modes and types of src, and outlives its source") {
    for (const layer_shape& shape : kinds_of_layer())
        for (const layer_types& types : {layer_types{f32}, in_turn(usual_types)}) {
            if (!runs_next_case())
                continue;
            layer packer{shape, types};
            packer.math = in_turn(math_modes);
            const packed_weights packed = packer.pack();

            layer_shape other = shape;
            other.batch = 1;
            other.image[0] += 5;
            other.padding = 2;
            other.padding_end = 1;
            if (!shape.is_transposed && next_turn(2) == 0) {
                other.stride = shape.stride.empty() ? 2 : 1;
                other.dilation = 1;
            }
            layer user{other, {next_turn(2) == 0 ? f32 : types.src, types.weights, f32}};
            user.math = in_turn(math_modes);
            user.weights = packer.weights.clone();
            packer.weights.poison();
            user.dst.poison();
            convolution::args args = user.arguments();
            args.weights = packed;
            INFO("packed by ", packer.summary());
            CHECK_NOTHROW(user.execute(args));
            user.check_result();
        }
}

TEST_SUITE_END();
} // namespace primlet::test
