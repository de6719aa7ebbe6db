// Tensors of more than 2^31 elements, which are made and checked on the GPU.
#include "reduction/reduced.hpp"

namespace primlet::test {
namespace {

void fill(const mutable_view& tensor, float value) {
    dims repeated = tensor.shape();
    for (std::size_t axis = 0; axis < repeated.size(); ++axis)
        repeated[axis] = 0;
    const const_view src = view(&value, tensor.shape(), repeated);
    reorder{tested_engine(), {.src = src.desc(), .dst = tensor.type()}}.execute(default_stream(),
                                                                                {.src = src, .dst = tensor});
}

void check_all_equal(const const_view& tensor, float value) {
    CHECK(reduced<float>(reduce::min, tensor).front() == value);
    CHECK(reduced<float>(reduce::max, tensor).front() == value);
}

} // namespace

TEST_SUITE_BEGIN("gpu_large");

TEST_CASE("softmax of more than 2^31 elements, in many rows and in one") {
    const memory zeros{tested_engine(), {f16, {2'200'000, 1024}}};
    fill(zeros.view(), 0);
    softmax{tested_engine(), {.src = zeros.desc()}}.execute(default_stream(),
                                                            {.src = zeros.view(), .dst = zeros.view()});
    check_all_equal(zeros.view(), 1.0F / 1024);
    std::vector<float> last(1024);
    run<reorder>(default_stream(), {.src = {f16, {1024}}, .dst = f32},
                 {.src = view(static_cast<std::uint16_t*>(zeros.data()) + std::int64_t{2'199'999} * 1024, f16, {1024}),
                  .dst = view(last, {1024})});
    CHECK(last == std::vector(1024, 1.0F / 1024));

    const memory row{tested_engine(), {bf16, {std::int64_t{1} << 32}}};
    fill(row.view(), 3);
    softmax{tested_engine(), {.src = row.desc()}}.execute(default_stream(), {.src = row.view(), .dst = row.view()});
    check_all_equal(row.view(), 0x1p-32F);
}

TEST_CASE("binary, rope and quantize of more than 2^31 elements") {
    constexpr std::int64_t rows = 2'200'001;
    const memory x{tested_engine(), {bf16, {rows, 1024}}};
    fill(x.view(), 1);
    const std::vector<float> twos(1024, 2);
    run<binary>(default_stream(), {.src = x.desc(), .operand = {f32, {1024}}},
                {x.view(), view(twos, {1024}), x.view()});
    check_all_equal(x.view(), 3);

    const std::int32_t position = 0;
    const std::vector<float> zeros(512, 0);
    run<rope>(default_stream(),
              {.src = x.desc(), .positions = {s32, {}}, .cos = {f32, {1, 512}}, .sin = {f32, {1, 512}}},
              {x.view(), view(&position, {}), x.view(), view(twos.data(), {1, 512}), view(zeros, {1, 512})});
    check_all_equal(x.view(), 6);

    const memory codes{tested_engine(), {s8, {rows, 1024}}};
    const memory scales{tested_engine(), {f32, {rows, 1}}};
    run<quantize>(default_stream(), {.src = x.desc(), .dst_quantization = {.scales = scales.desc()}},
                  {.src = x.view(), .dst = codes.view(), .scales = scales.view()});
    check_all_equal(scales.view(), 6 / 127.5F);
    run<reorder>(default_stream(), {.src = codes.desc(), .dst = bf16}, {.src = codes.view(), .dst = x.view()});
    check_all_equal(x.view(), 127);
}

TEST_CASE("the norms and top_k of more than 2^31 elements, in many rows and in one") {
    const std::int64_t length = std::int64_t{2'200'000} * 1024;
    const memory all{tested_engine(), {bf16, {length}}};
    for (const dims& shape : {dims{2'200'000, 1024}, dims{length}}) {
        const mutable_view rows{all.data(), {bf16, shape}};
        fill(rows, -3);
        run<rms_norm>(default_stream(), {.src = rows.desc(), .epsilon = 0}, {.src = rows, .dst = rows});
        check_all_equal(rows, -1);
    }
    fill(slice(all.view(), 0, length - 2, 1), 5);
    for (const std::int64_t k : {2, 500}) {
        std::vector<std::uint16_t> values(k);
        std::vector<std::int64_t> indices(k);
        run<top_k>(default_stream(), {.src = all.desc(), .k = k},
                   {all.view(), view(values.data(), bf16, {k}), view(indices, {k})});
        CHECK(indices.front() == length - 2);
        CHECK(indices.back() == k - 2);
    }
}

TEST_CASE("matmul by more than 2^31 integer weights, plain and packed") {
    constexpr std::int64_t k = 4096;
    constexpr std::int64_t n = 540'001;
    const memory codes{tested_engine(), {s8, {n, k}}};
    fill(codes.view(), 1);
    fill(slice(codes.view(), 0, n - 1, 1), 3);
    const const_view weights = swap_axes(codes.view(), 0, 1);
    const memory src{tested_engine(), {bf16, {1, k}}};
    const memory scale{tested_engine(), {f32, {}}};
    fill(src.view(), 1);
    fill(scale.view(), 0.5);
    const matmul product{
        tested_engine(),
        {.src = src.desc(), .weights = weights.desc(), .dst = f32, .weights_quantization = {scale.desc()}}};
    const packed_weights packed = product.pack_weights(default_stream(), weights, {scale.view()});
    for (matmul::args args : {matmul::args{.src = src.view(), .weights = packed},
                              {.src = src.view(), .weights = weights, .weights_quantization = {scale.view()}}}) {
        const memory dst{tested_engine(), {f32, {1, n}}};
        args.dst = dst.view();
        fill(args.dst, 0);
        product.execute(default_stream(), args);
        check_all_equal(slice(args.dst, 1, 0, n - 1), 0.5F * k);
        check_all_equal(slice(args.dst, 1, n - 1, 1), 1.5F * k);
    }
}

TEST_CASE("argmax down the columns of more than 2^31 bytes, and an index beyond 2^32") {
    const std::int64_t columns = (1 << 23) + 1;
    const memory matrix{tested_engine(), {f32, {64, columns}}};
    fill(matrix.view(), 0);
    fill(view(static_cast<float*>(matrix.data()) + 32 * columns, {columns}), 1);
    CHECK((reduced<std::int64_t>(reduce::argmax, matrix.view(), {0}) == std::vector<std::int64_t>(columns, 32)));

    const std::int64_t length = (std::int64_t{1} << 32) + 77;
    const memory row{tested_engine(), {bf16, {length}}};
    fill(row.view(), 1);
    CHECK(reduced<double>(reduce::sum, row.view()).front() == static_cast<double>(length));
    fill(view(static_cast<std::uint16_t*>(row.data()) + length - 2, bf16, {1}), 2);
    CHECK(reduced<std::int64_t>(reduce::argmax, row.view()).front() == length - 2);
}

TEST_CASE("masked_select and cast_transpose of more than 2^31 elements") {
    const dims shape{32784, 65536};
    const memory src{tested_engine(), {f16, shape}};
    fill(src.view(), 1);
    auto* const last = static_cast<std::uint16_t*>(src.data()) + oracle::element_count(shape) - 1;
    fill(view(last, f16, {1}), 2);
    const auto check_copy = [&](const const_view& copy) {
        CHECK(reduced<double>(reduce::sum, copy).front() == static_cast<double>(oracle::element_count(shape) + 1));
        CHECK(reduced<std::int64_t>(reduce::argmax, copy).front() == oracle::element_count(shape) - 1);
    };
    const memory mask{tested_engine(), {u8, shape}};
    fill(mask.view(), 1);
    check_copy(select_where(default_stream(), src.view(), mask.view()).view());

    const mutable_view codes{mask.data(), {f8_e4m3, {shape[1], shape[0]}}};
    const mutable_view decoded{src.data(), {f16, codes.shape()}};
    run<cast_transpose>(default_stream(), {.src = src.desc()}, {.src = src.view(), .dst_transposed = codes});
    fill(decoded, 0);
    run<reorder>(default_stream(), {.src = codes.desc(), .dst = f16}, {.src = codes, .dst = decoded});
    check_copy(decoded);
}

TEST_SUITE_END();
} // namespace primlet::test
