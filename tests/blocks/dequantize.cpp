// GGUF's block types as the sources of reorder and gather.
#include "oracle/blocks.hpp"
#include "oracle/conversion.hpp"
#include "oracle/gather.hpp"
#include "support/support.hpp"

namespace primlet::test {
namespace {

constexpr std::array block_types{q8_0, q4_0, q5_0, q4_k, q5_k, q6_k, iq4_nl, mxfp4};

void check_reorder(const const_view& src, const layout& output, stream& on = default_stream(), double samples = 5e3) {
    const host_tensor dst = poisoned(output);
    INFO("src ", summary(src), ", dst ", summary(dst.view()), ", threads ", on.threads());
    run<reorder>(on, {.src = src.desc(), .dst = output.type}, {.src = src, .dst = dst.view()});
    check_matches(oracle::check_reorder({src}, {dst.view()}, true, samples));
    check_gaps_untouched(dst);
}

void check_gather(const layout& table_layout, const dims& picks, const layout& output, stream& on = default_stream()) {
    const host_tensor table = uniform(table_layout, 1);
    const host_tensor indices =
        uniform({in_turn(std::array{s32, s64}), picks}, 2, 0, static_cast<double>(table_layout.shape[0] - 1));
    const host_tensor dst = poisoned(output);
    INFO("table ", summary(table.view()), ", dst ", summary(dst.view()), ", threads ", on.threads());
    const gather::args args{table.view(), indices.view(), dst.view()};
    run<gather>(on, {table.desc(), indices.desc(), output.type}, args);
    check_matches(oracle::check_gather(args, 5e3));
    check_gaps_untouched(dst);
}

/// Dense, with a block between rows, with the rows reversed or repeated, and with the outer axes swapped.
std::vector<layout> layouts_of_blocks(data_type type, const dims& shape) {
    const std::int64_t row = shape[2];
    const std::int64_t padded = row + block_elements(type);
    return {{type, shape},
            {type, shape, {shape[1] * padded, padded, 1}},
            {type, shape, {-shape[1] * row, -row, 1}},
            {type, shape, {row, 0, 1}},
            {type, shape, {row, shape[0] * row, 1}}};
}

} // namespace

TEST_SUITE_BEGIN("blocks");

TEST_CASE("any bytes give their exact values, also where a scale is subnormal, infinite or NaN") {
    for (const data_type type : block_types) {
        const host_tensor src = guarded({type, {block_elements(type) == 32 ? 32768 : 65536}});
        src.fill_random_bits(1);
        check_reorder(src.view(), {f32, src.desc().shape()}, default_stream(), 1e6);
    }
}

TEST_CASE("blocks may start at any address") {
    for (const data_type type : block_types) {
        const host_tensor bytes = guarded({u8, {1 + 2 * block_bytes(type)}});
        const host_tensor src{{type, {2 * block_elements(type)}}, bytes.begin() + 1};
        src.fill_uniform(1);
        check_reorder(src.view(), {in_turn(f32_types), src.desc().shape()});
    }
}

TEST_CASE("reorder from every layout of blocks to every layout of floats") {
    for (const data_type type : block_types) {
        const dims shape{2, 3, 3 * block_elements(type)};
        for (const layout& output : every_layout(in_turn(f32_types), shape, false))
            if (runs_next_case())
                check_reorder(uniform(in_turn(layouts_of_blocks(type, shape)), 1).view(), output);
        check_reorder(uniform(oracle::blocks_along_k(type, {2, 256, 5}), 1).view(), {f32, {2, 256, 5}});
        check_reorder(guarded({type, {0, 256}}).view(), {f32, {0, 256}});
    }
}

TEST_CASE("reorder cuts large matrices between blocks, straight and transposed") {
    for (stream& on : varied_streams())
        for (const dims& shape : {dims{67, 2304}, dims{700, 256}, dims{2, 33024}})
            if (runs_next_case()) {
                const host_tensor src = uniform({in_turn(block_types), shape}, 1);
                check_reorder(src.view(), {in_turn(f32_types), shape}, on);
                check_reorder(src.view(), {in_turn(f32_types), shape, {1, shape[0]}}, on);
            }
}

TEST_CASE("reorder of more blocks than the caches hold") {
    const dims shape{beyond_cache_bytes() / 4 / 2304, 2304};
    if (runs_next_case())
        check_reorder(uniform({q4_k, shape}, 1).view(), {f32, shape});
}

TEST_CASE("gather from every layout of blocks to every layout of floats") {
    for (const data_type type : block_types) {
        const std::int64_t width = std::int64_t{3} * block_elements(type);
        for (const layout& output : every_layout(in_turn(f32_types), {2, 3, 2, width}, false))
            if (runs_next_case())
                check_gather(in_turn(layouts_of_blocks(type, {9, 2, width})), {2, 3}, output);
        check_gather({type, {3, 33024}}, {}, {in_turn(f32_types), {33024}});
        check_gather({type, {50, 256}}, {300}, {in_turn(f32_types), {300, 256}}, in_turn(varied_streams()));
        check_gather({type, {1, 256}}, {0}, {f32, {0, 256}});
    }
}

TEST_CASE("an index beyond a table of blocks is refused on the CPU, and gives zeros and a report on a GPU") {
    const host_tensor table = uniform({q4_0, {2, 32}}, 1);
    const std::int32_t index = 2;
    std::vector<float> row(32, 7);
    check_refused(
        [&] {
            run<gather>(default_stream(), {table.desc(), {s32, {}}}, {table.view(), view(&index, {}), view(row, {32})});
            default_stream().wait();
        },
        {"gather", "indices"});
    CHECK(row == std::vector<float>(32, tested_engine().name() == "cpu" ? 7 : 0));
}

TEST_SUITE_END();
} // namespace primlet::test
