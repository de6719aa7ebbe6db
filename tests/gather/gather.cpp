#include "oracle/gather.hpp"
#include "support/support.hpp"

namespace primlet::test {
namespace {

void run_gather(const gather::args& args, stream& on = default_stream()) {
    run<gather>(on, {args.table.desc(), args.indices.desc(), args.dst.type()}, args);
}

void check_gather(const layout& table_layout, const layout& indices_layout, const layout& output,
                  stream& on = default_stream()) {
    const host_tensor table = guarded(table_layout);
    table.fill_random_bits(1);
    const host_tensor indices = uniform(indices_layout, 2, 0, static_cast<double>(table_layout.shape[0] - 1));
    const host_tensor dst = poisoned(output);
    INFO("table ", summary(table.view()), ", indices ", summary(indices.view()), ", dst ", summary(dst.view()));
    run_gather({table.view(), indices.view(), dst.view()}, on);
    check_matches(oracle::check_gather({table.view(), indices.view(), dst.view()}, 2e4));
    check_gaps_untouched(dst);
}

} // namespace

TEST_SUITE_BEGIN("gather");

TEST_CASE("rows of every width and type") {
    for (int width = 0; width < 40000; width += width < 70 ? 1 : width)
        if (runs_next_case()) {
            const data_type type = in_turn(std::array{u8, f8_e4m3, s16, f32, s64});
            check_gather({type, {11, width}}, {s32, {7}}, {type, {7, width}});
            check_gather({in_turn(float_types), {11, width}}, {s64, {7}}, {in_turn(float_types), {7, width}});
        }
}

TEST_CASE("every rank and layout") {
    for (const layout& table : every_layout(bf16, {9, 3, 21}, true))
        for (const layout& dst : every_layout(in_turn(f32_types), {2, 5, 3, 21}, false))
            if (runs_next_case())
                check_gather(table, in_turn(every_layout(s64, {2, 5}, true)), dst);
    check_gather({f32, {9}}, {s32, {3, 2000}}, {f32, {3, 2000}});
    check_gather({f32, {9, 1031}, {1, 9}}, {s64, {200}}, {f32, {200, 1031}});
    check_gather({f16, {5, 1031}, {1, 5}}, {s32, {200}}, {f32, {200, 1031}});
    check_gather({bf16, {40, 4099}}, {s32, {9}}, {bf16, {9, 4099}});
    check_gather({f32, {9000, 33}}, {s32, {700}}, {f32, {700, 33}});
    check_gather({f32, {9, 4}}, {s32, {}}, {f32, {4}});
    check_gather({f32, {9, 2, 3, 4}, {1, 9, 20, 70}}, {s32, {5}}, {f32, {5, 2, 3, 4}});
    check_gather({f32, {0, 4}}, {s32, {0}}, {f32, {0, 4}});
    for (stream& on : varied_streams())
        check_gather({f16, {500, 384}}, {s32, {8, 129}}, {f32, {8, 129, 384}}, on);
}

TEST_CASE("offsets beyond 32 bits") {
    const host_tensor table = guarded({u8, {(std::int64_t{1} << 32) + 2}});
    const std::int64_t index = (std::int64_t{1} << 32) + 1;
    set_element(table, index, 7);
    std::uint8_t found = 0;
    run_gather({table.view(), view(&index, {}), view(&found, {})});
    CHECK(found == 7);
}

TEST_CASE("an index out of range is refused on the CPU, and gives zeros and a report on a GPU") {
    const bool is_cpu = tested_engine().name() == "cpu";
    for (const std::int64_t width : {0, 4})
        for (const std::int64_t wrong : {std::int64_t{5}, std::int64_t{-1}, std::int64_t{1} << 32}) {
            const std::vector<float> table(5 * width, 1);
            const std::vector<std::int64_t> indices{0, 1, 2, 3, wrong, 4};
            std::vector<float> dst(6 * width, 7);
            const auto pick = [&] {
                run_gather({view(table, {5, width}), view(indices, {2, 3}, {1, 2}), view(dst, {2, 3, width})});
                default_stream().wait();
            };
            std::vector<float> expected(dst.size(), is_cpu ? 7 : 1);
            if (is_cpu) {
                check_refused(pick, {"gather: indices[0, 2] is " + std::to_string(wrong), "expected 0 to 4"});
            } else {
                check_refused(pick, {"gather", "out of range in indices"});
                std::fill_n(expected.begin() + 2 * width, width, 0);
            }
            CHECK(dst == expected);
        }
}

TEST_CASE("refusals") {
    const engine& tested = tested_engine();
    const tensor_desc indices{s32, {dynamic}};
    CHECK(gather::primitive_desc{tested, {{bf16, {9, 4}}, indices}}.dst({.indices = {s32, {3}}}) ==
          tensor_desc{bf16, {3, 4}});
    check_refused([&] { gather{tested, {{f32, {}}, indices}}; }, {"a table with rows"});
    check_refused([&] { gather{tested, {{f32, {1, 1, 1, 1, 1, 1, 1, 1}}, {s32, {1, 1}}}}; }, {"rank 8 at most"});
    check_refused([&] { gather{tested, {{f32, {9, 4}}, {f32, {3}}}}; }, {"indices is f32", "s32 or s64"},
                  status::unsupported);
    check_refused([&] { gather{tested, {{s8, {9, 4}}, indices, f32}}; }, {"table is s8 and dst is f32"},
                  status::unsupported);
    check_refused([&] { gather{tested, {{s4, {9, 4}}, indices}}; }, {"8 bits or more"}, status::unsupported);
}

TEST_SUITE_END();
} // namespace primlet::test
