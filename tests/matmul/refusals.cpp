#include "matmul/product.hpp"

namespace primlet::test {
TEST_SUITE_BEGIN("api");

TEST_CASE("matmul refuses a bad description") {
    const auto create = [](const matmul::desc& desc) { return [=] { const matmul refused{tested_engine(), desc}; }; };
    const tensor_desc src{f32, {4, 8}};
    const tensor_desc weights{f32, {8, 3}};
    const std::int64_t huge = std::int64_t{1} << 40;
    check_refused(create({.src = src}), {"matmul", "weights", "missing"});
    check_refused(create({.src = {f32, {8}}, .weights = weights}), {"src", "[8]", "expected [..., M, K]"});
    check_refused(create({.src = src, .weights = {f32, {7, 3}}}), {"weights", "[7, 3]", "K = 8"});
    check_refused(create({.src = {f32, {2, 4, 8}}, .weights = {f32, {3, 8, 3}}}), {"batch", "equal or 1"});
    check_refused(create({.src = src, .weights = weights, .bias = {f32, {4}}}), {"bias", "[4]", "[4, 3]"});
    check_refused(create({.src = src, .weights = weights, .dst = {f32, {3, 4}}}), {"dst", "[3, 4]", "[4, 3]"});
    check_refused(create({.src = {f32, {-1, 8}}, .weights = weights}), {"src", "-1", "dynamic"});
    check_refused(create({.src = {f32, {huge, huge}}, .weights = {f32, {huge, 1}}}), {"src", "overflow"});
    check_refused(create({.src = {f32, {huge, 1}}, .weights = {f32, {1, huge}}}), {"dst", "overflow"});
    check_refused(create({.src = src, .weights = weights, .post_ops = {clip(2, 1)}}), {"clip", "low <= high"});
    check_refused(create({.src = src, .weights = weights, .post_ops = {relu(), add({f32, {5}})}}),
                  {"post-op 1", "[5]"});
    check_refused(create({.src = src, .weights = weights, .grid = {2, 0}}), {"grid is 2x0"});
    check_refused(create({.src = src, .weights = weights, .post_ops = std::vector(9, relu())}), {"at most 8"},
                  status::unsupported);
    check_refused(create({.src = {s64, {4, 8}}, .weights = weights}), {"src is s64", "expected"}, status::unsupported);
}

TEST_CASE("matmul refuses bad arguments, and writes nothing") {
    product problem{4, 8, 8};
    problem.with_bias({f32, {8}});
    problem.dst.poison();
    const std::array before{problem.src.clone(), problem.dst.clone()};
    matmul::desc desc = problem.describe();
    desc.src = {f32, {dynamic, 8}};
    const matmul primitive{tested_engine(), desc};
    const auto with = [&](auto member, const auto& value) {
        return [&, member] {
            matmul::args args = problem.arguments();
            args.*member = value;
            primitive.execute(default_stream(), args);
        };
    };
    using args = matmul::args;
    float* const src = floats(problem.src);
    float* const dst = floats(problem.dst);
    check_refused(with(&args::src, view(src, {4, 7})), {"src is f32[4, 7]", "expected f32[dynamic, 8]"});
    check_refused(with(&args::src, view(src, s32, {4, 8})), {"src is s32"});
    check_refused(with(&args::src, view(src, {3, 8})), {"dst has shape [4, 8]", "expected [3, 8]"});
    check_refused(with(&args::src, view(static_cast<float*>(nullptr), {4, 8})), {"src", "null"});
    check_refused(with(&args::src, view(problem.src.begin() + 1, f32, {4, 8})), {"src", "misaligned"});
    check_refused(with(&args::src, view(src, {4, 8}, {INT64_MAX / 2, 1})), {"src", "overflow"});
    check_refused(with(&args::bias, const_view{}), {"bias is missing"});
    check_refused(with(&args::dst, view(src, {4, 8})), {"dst overlaps src"});
    check_refused(with(&args::bias, view(dst + 24, {8})), {"dst overlaps bias"});
    check_refused(with(&args::dst, view(dst, {4, 8}, {0, 1})), {"dst overlaps itself"});
    check_refused(with(&args::dst, view(dst, {4, 8}, {7, 1})), {"dst overlaps itself"});
    check_refused(with(&args::scratch, view(dst, u8, {64})), {"overlaps", "scratch"});
    check_refused(with(&args::post_ops, post_op_operands{view(src, {8})}), {"got 1 operands, expected 0"});

    const matmul other{tested_engine(), {.src = {f32, {4, 8}}, .weights = {f32, {8, 7}}}};
    const packed_weights narrow = other.pack_weights(default_stream(), view(floats(problem.weights), {8, 7}));
    check_refused(with(&args::weights, narrow), {"weights were packed for f32[8, 7]", "expected f32[8, 8]"});
    check_refused([&] { std::ignore = other.pack_weights(default_stream(), problem.weights.view()); },
                  {"weights is f32[8, 8]"});
    CHECK(problem.src.same_bytes(before[0]));
    CHECK(problem.dst.same_bytes(before[1]));
}

TEST_CASE("weights packed for another instruction set are refused" *
          doctest::skip(engine{"cpu", {.max_isa = "avx2"}}.isa() != "avx2")) {
    const product problem{4, 8, 8};
    stream old{engine{"cpu", {.max_isa = "baseline"}}};
    const packed_weights packed = matmul{old.engine(), problem.describe()}.pack_weights(old, problem.weights.view());
    const matmul primitive{tested_engine(), problem.describe()};
    check_refused(
        [&] {
            primitive.execute(default_stream(),
                              {.src = problem.src.view(), .weights = packed, .dst = problem.dst.view()});
        },
        {"packed for cpu:baseline"});
}

TEST_CASE("too little scratch is refused before anything is written") {
    product problem{{f32, {20, 30}, {1, 20}}, {f32, {30, 40}}, {f32, {20, 40}}};
    std::array<std::uint8_t, 16> little{};
    problem.scratch = view(little, {16});
    check_refused([&] { problem.run(weights_form::plain); }, {"scratch has 16 bytes", "at least"});
    const host_tensor poisoned{problem.dst.arrangement()};
    poisoned.poison();
    CHECK(problem.dst.same_bytes(poisoned));
}

TEST_CASE("views that interleave without sharing an element work") {
    // The columns of one buffer hold src, then dst, then the weights.
    std::vector<float> fused(std::size_t{4} * 12, 2);
    const auto part = [&](std::ptrdiff_t column) { return view(fused.data() + column, {4, 4}, {12, 1}); };
    const matmul primitive{tested_engine(), {.src = {f32, {4, 4}}, .weights = {f32, {4, 4}}}};
    primitive.execute(default_stream(), {.src = part(0), .weights = part(8), .dst = part(4)});
    for (std::size_t index = 0; index < fused.size(); ++index)
        CHECK(fused[index] == (index % 12 / 4 == 1 ? 16 : 2));
    check_refused([&] { primitive.execute(default_stream(), {.src = part(0), .weights = part(8), .dst = part(3)}); },
                  {"dst overlaps src"});
}

TEST_CASE("an operand that is dst's transpose is refused") {
    std::vector<float> a{0, 1, 2, 3};
    const std::vector<float> zeros(4);
    const matmul primitive{tested_engine(),
                           {.src = {f32, {2, 2}}, .weights = {f32, {2, 2}}, .post_ops = {add({f32, {2, 2}})}}};
    check_refused(
        [&] {
            primitive.execute(default_stream(), {.src = view(zeros, {2, 2}),
                                                 .weights = view(zeros, {2, 2}),
                                                 .dst = view(a, {2, 2}),
                                                 .post_ops = {view(a, {2, 2}, {1, 2})}});
        },
        {"dst overlaps the operand of post-op 0", "exactly the same view"});
    CHECK(a == std::vector<float>{0, 1, 2, 3});
}

TEST_CASE("a descriptor answers questions before a primitive exists") {
    const matmul::primitive_desc desc{tested_engine(), {.src = {f32, {2, dynamic, 8}}, .weights = {f32, {8, 3}}}};
    CHECK(desc.implementation().starts_with("gemm_f32:"));
    CHECK(desc.dst() == tensor_desc{f32, {2, dynamic, 3}});
    CHECK(desc.dst({.src = {f32, {2, 5, 8}}}) == tensor_desc{f32, {2, 5, 3}});
    check_refused([&] { std::ignore = desc.dst({.src = {f32, {3, 5, 8}}}); }, {"src is f32[3, 5, 8]"});
    check_refused([&] { std::ignore = desc.scratch_size(1); }, {"src", "largest shape"});
    check_refused([&] { std::ignore = desc.scratch_size(0, {.src = {f32, {2, 5, 8}}}); }, {"threads is 0"});
}

TEST_SUITE_END();
} // namespace primlet::test
