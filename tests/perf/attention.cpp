// The forms of attention that primlet-perf derives from a padded problem, and what it counts for them.
#include "perf/tool.hpp"

namespace primlet::test {
namespace {

struct counts {
    double flops;
    double bytes;
};

counts counted(const std::string& arguments) {
    const nlohmann::json line = json_lines("--mode=CP --max-ms-per-prb=1 --threads=1 --attention " + arguments).at(0);
    const double nanoseconds = 1000 * line.at("time_us").get<double>();
    return {line.at("gflops").get<double>() * nanoseconds, line.at("gbytes_per_s").get<double>() * nanoseconds};
}

doctest::Approx about(double value) { return doctest::Approx(value).epsilon(0.01); }

} // namespace

TEST_SUITE_BEGIN("perf");

TEST_CASE("attention's options give packed tokens, pages and scales") {
    const std::string problem = " 3x4x6x8:3x2x9x8";
    check_calls("--attention --key-lengths=1-9 ",
                {{"--packed=queries --query-lengths=6x0x1" + problem, "query:f32:7x4x8"},
                 {"--packed=queries --query-lengths=6x0x1" + problem, "query_offsets:s64:4:1=0x6x6x7"},
                 {"--packed=all" + problem, "key:f32:15x2x8"},
                 {"--page-size=4" + problem, "page_table:s32:3x3"},
                 {"--page-size=4 --tag=any:acbd:acbd:any" + problem, "value:f32:6x2x4x8:64x8x16x1"},
                 {"--dt=f32:s8:f32:f32 --key-scales=6:f16" + problem, "key_scales:f16:1x2x9x1"}});
}

TEST_CASE("attention counts only the keys that its queries see") {
    // A pair of a query and a key takes 256 operations. A query and its result take 512 bytes, as do a key and its
    // value.
    for (const std::string cache : {"", "--page-size=16 "}) {
        const counts ragged = counted(cache + "--key-lengths=100x300 2x1x1x64:2x1x1000x64");
        CHECK(ragged.flops == about(400 * 256));
        CHECK(ragged.bytes == about(402 * 512));
    }
    const std::string window = "--causal=bottom_right --window=100 ";
    const counts chunk = counted(window + "1x1x10x64:1x1x1000x64");
    CHECK(chunk.flops == about(1000 * 256));
    CHECK(chunk.bytes == about(119 * 512));
    const counts masked = counted(window + "--explicit-mask=true --mask-dt=boolean 1x1x10x64:1x1x1000x64");
    CHECK(masked.flops == about(chunk.flops));
    CHECK(masked.bytes == about(chunk.bytes + 10'000));
    CHECK(counted("--window=2 1x1x100x64").flops == about(298 * 256));
}

TEST_CASE("attention's options refuse what has no meaning") {
    check_usage_error("--attention --packed=all --page-size=4 1x1x2x8", {"packed or paged"});
    check_usage_error("--attention --key-lengths=1-3 2x1x2x8", {"1-3", "up to 2"});
    check_usage_error("--attention --window=2 --explicit-mask=true 1x1x2x8", {"--mask-dt"});
    check_usage_error("--attention --explicit-mask=true --mask-dt=f32 --key-lengths=1x2 2x1x2x8",
                      {"13", "--mask-axes"});
    check_usage_error("--attention --dt=f32:s8:s8:f32 --key-scales=8 1x1x2x8", {"0 to 7"});
}

TEST_SUITE_END();
} // namespace primlet::test
