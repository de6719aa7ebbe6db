// Descriptions and views of GGUF's block types.
#include "support/support.hpp"

namespace primlet::test {

TEST_SUITE_BEGIN("api");

TEST_CASE("a block type has its sizes, and memory holds whole blocks") {
    CHECK((block_elements(q4_k) == 256 && block_bytes(q4_k) == 144 && bits_of(q4_k) == 4));
    CHECK((block_elements(mxfp4) == 32 && block_bytes(mxfp4) == 17));
    CHECK((block_elements(s4) == 0 && block_bytes(f32) == 0 && primlet_block_bytes(-1) == 0));
    CHECK(memory{tested_engine(), {q6_k, {3, 512}}}.size_bytes() == 6 * 210);
}

TEST_CASE("a slice of blocks starts with a block") {
    std::vector<std::uint8_t> bytes(std::size_t{8} * 18);
    const mutable_view whole = view(bytes.data(), q4_0, {4, 64});
    CHECK(slice(whole, 0, 3, 1).data() == &bytes[108]);
    CHECK(slice(whole, 1, 32, 32).data() == &bytes[18]);
    CHECK(pick(whole, 0, 1).data() == &bytes[36]);
    check_refused([&] { slice(whole, 1, 16, 32); }, {"inside a block", "multiple of 32"});
}

TEST_CASE("blocks become f32 unless dst says otherwise") {
    const tensor_desc table{q5_k, {9, 256}};
    CHECK(reorder::primitive_desc{tested_engine(), {.src = table}}.dst() == tensor_desc{f32, {9, 256}});
    CHECK(gather::primitive_desc{tested_engine(), {table, {s32, {2}}}}.dst() == tensor_desc{f32, {2, 256}});
}

TEST_CASE("a shape that is no multiple of the block is refused with the sizes") {
    const engine& cpu = tested_engine();
    const tensor_desc indices{s32, {2}};
    check_refused([&] { gather{cpu, {{q4_k, {256, 100}}, indices}}; }, {"q4_k[256, 100]", "block of 256"});
    check_refused([&] { gather{cpu, {{q8_0, {64}}, indices}}; }, {"q8_0[64]", "rows of whole blocks"});
    check_refused([&] { reorder{cpu, {.src = {q8_0, {5, 48}}}}; }, {"q8_0[5, 48]", "block of 32"});
    check_refused([&] { matmul{cpu, {.src = {f32, {1, 288}}, .weights = {q6_k, {288, 256}}}}; },
                  {"q6_k[288, 256]", "block of 256"});
}

TEST_CASE("a view that cuts blocks is refused, and nothing is written") {
    std::vector<float> buffer(4096, 1);
    const std::vector<std::uint8_t> bytes(8192);
    const std::int32_t first = 0;
    const auto dequantizing = [&](const const_view& src) {
        return [&, src] {
            reorder{tested_engine(), {.src = {q4_0, {dynamic, dynamic}}}}.execute(
                default_stream(), {.src = src, .dst = view(buffer.data(), src.shape())});
        };
    };
    check_refused(dequantizing(view(bytes.data(), q4_0, {32, 48})), {"q4_0[32, 48]", "whole blocks of 32"});
    check_refused(dequantizing(view(bytes.data(), q4_0, {2, 32}, {48, 1})), {"strides [48, 1]", "whole blocks"});
    check_refused(dequantizing(view(bytes.data(), q4_0, {2, 32}, {64, 2})), {"strides [64, 2]", "a stride of 1"});
    check_refused(dequantizing(view(bytes.data(), q4_0, {32, 32}, {1, 1})), {"a stride of 1 along one axis"});
    check_refused(dequantizing(view(&buffer[63], q4_0, {2, 32})), {"dst overlaps src"});
    check_refused(
        [&] {
            run<gather>(default_stream(), {{q4_0, {32, 32}}, {s32, {}}},
                        {view(bytes.data(), q4_0, {32, 32}, {1, 32}), view(&first, {}), view(buffer.data(), {32})});
        },
        {"table", "blocks along axis 1"});
    CHECK(buffer == std::vector<float>(4096, 1));
}

TEST_CASE("only weights, tables and the source of a reorder may be blocks, and they bring their own scales") {
    const engine& cpu = tested_engine();
    const tensor_desc blocks{q8_0, {32, 32}};
    const tensor_desc floats{f32, {32, 32}};
    const quantization scaled{.scales = {f32, {}}};
    const auto check_unsupported = [](const std::function<void()>& create, std::string_view words) {
        check_refused(create, {words}, status::unsupported);
    };
    check_unsupported([&] { softmax{cpu, {.src = blocks}}; }, "src is q8_0, expected a type without blocks");
    check_unsupported([&] { matmul{cpu, {.src = blocks, .weights = floats}}; }, "src is q8_0");
    check_unsupported([&] { reorder{cpu, {.src = floats, .dst = q8_0}}; }, "dst is q8_0");
    check_unsupported([&] { reorder{cpu, {.src = blocks, .dst = s8}}; }, "dst is s8, expected f32, bf16 or f16");
    check_unsupported([&] { gather{cpu, {blocks, {s32, {}}, f64}}; }, "dst is f64, expected f32, bf16 or f16");
    check_unsupported([&] { reorder{cpu, {.src = blocks, .src_quantization = scaled}}; }, "none with src in q8_0");
    check_refused([&] { matmul{cpu, {.src = floats, .weights = blocks, .weights_quantization = scaled}}; },
                  {"scales are described", "has its own"});
}

TEST_SUITE_END();
} // namespace primlet::test
