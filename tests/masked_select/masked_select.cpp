#include "oracle/masked_select.hpp"
#include "support/support.hpp"

#include <numeric>

namespace primlet::test {
namespace {

constexpr std::array one_type_of_each_size{u8, bf16, f32, f64};

struct selection {
    selection(const layout& src_layout, const layout& mask_layout, double density)
        : src(guarded(src_layout)), mask(guarded(mask_layout)),
          primitive(tested_engine(), {.src = src.desc(), .mask = mask.desc()}) {
        src.fill_random_bits(1);
        mask.fill_mask(mask.size_bytes(), density, true);
    }

    selection(data_type type, std::int64_t size, double density) : selection({type, {size}}, {u8, {size}}, density) {}

    [[nodiscard]] std::int64_t count(stream& on) const {
        std::int64_t selected = -1;
        primitive.execute(on, {.src = src.view(), .mask = mask.view(), .count = view(&selected, {})});
        return selected;
    }

    /// dst has room for `spare` more than are selected, and ends at an unreadable page.
    void check(stream& on = default_stream(), std::int64_t spare = 0, std::int64_t dst_stride = 1) const {
        INFO("src ", summary(src.view()), ", mask ", summary(mask.view()), ", threads ", on.threads(), ", spare ",
             spare, ", stride ", dst_stride);
        const std::int64_t counted = count(on);
        const host_tensor dst =
            guarded({src.desc().type(), {std::max<std::int64_t>(counted + spare, 0)}, {dst_stride}});
        dst.poison();
        std::int64_t selected = -1;
        primitive.execute(on,
                          {.src = src.view(), .mask = mask.view(), .dst = dst.view(), .count = view(&selected, {})});
        CHECK(selected == counted);
        check_matches(oracle::check_masked_select(src.view(), mask.view(), dst, selected));
    }

    host_tensor src;
    host_tensor mask;
    masked_select primitive;
};

} // namespace

TEST_CASE("more than 2^31 elements are selected" * doctest::test_suite("slow")) {
    std::vector<std::uint8_t> row(65536);
    std::iota(row.begin(), row.end(), 0);
    const std::vector<std::uint8_t> ones(65536, 1);
    const memory all = select_where(default_stream(), view(row, {32769, 65536}, {0, 1}), view(ones, {65536}));
    REQUIRE(all.desc() == tensor_desc{u8, {std::int64_t{32769} * 65536}});
    const auto* const bytes = static_cast<const std::uint8_t*>(all.data());
    CHECK(std::equal(row.begin(), row.end(), bytes));
    CHECK(std::equal(bytes + 65536, bytes + all.size_bytes(), bytes));
}

TEST_SUITE_BEGIN("masked_select");

TEST_CASE("any non-zero byte selects") {
    const std::vector<float> x{10, 11, 12, 13, 14};
    const std::vector<std::uint8_t> mask{0, 1, 2, 128, 255};
    for (const data_type type : {u8, s8, boolean})
        CHECK(select_where(default_stream(), view(x, {5}), view(mask.data(), type, {5}))
                  .to_vector<float>(default_stream()) == std::vector<float>{11, 12, 13, 14});
}

TEST_CASE("the output is in logical order") {
    const std::vector<int> storage{0, 1, 2, 3};
    const bool all = true;
    CHECK(select_where(default_stream(), view(storage, {2, 2}, {1, 2}), view(&all, {}))
              .to_vector<int>(default_stream()) == std::vector{0, 2, 1, 3});
    for (const std::int64_t stride : {1, 2})
        selection{{f32, {2, 3, 6}, {1, 12, 2}}, {boolean, {3, 6}}, 0.5}.check(default_stream(), 0, stride);
}

TEST_CASE("every length, element size and density") {
    for (const data_type type : one_type_of_each_size)
        for (int size = 0; size <= 330; ++size)
            for (const double density : {0.0, 0.03, 0.5, 0.97, 1.0})
                if (runs_next_case())
                    selection{type, size, density}.check(default_stream(), size % 2 == 0 ? 0 : 100);
}

TEST_CASE("the two-pass path, on every executor") {
    for (const data_type type : one_type_of_each_size)
        for (const int size : {16383, 16385, 100'003, 700'001})
            for (const double density : {0.0, 0.0001, 0.02, 0.5, 1.0})
                for (stream& on : varied_streams())
                    if (runs_next_case())
                        selection{type, size, density}.check(on, size % 3 == 0 ? 0 : 100);
}

TEST_CASE("more flags than a GPU takes in its small tiles, and flags that stand for long runs") {
    for (const double density : {0.001, 0.6})
        for (const dims& mask : {dims{2207, 1001}, dims{1001}, dims{2207, 1}})
            if (runs_next_case())
                selection{{in_turn(one_type_of_each_size), {2207, 1001}}, {u8, mask}, density}.check();
    for (const std::int64_t columns : {15, 16, 17, 33, 70'001})
        for (const std::int64_t stride : {std::int64_t{0}, columns + 3, -columns}) {
            const dims shape{2'200'000 / columns + 1, columns};
            if (runs_next_case())
                selection{{u8, shape}, {u8, shape, {stride, 1}}, 0.3}.check();
        }
    for (const std::int64_t columns : {3, 7, 9})
        if (runs_next_case())
            selection{{u8, {2'200'001, columns}}, {u8, {2'200'001, 1}}, 0.99}.check();
    for (const std::int64_t missing : {0, 50'000})
        if (runs_next_case())
            selection{{bf16, {7, 90'001}, {90'002, 1}}, {u8, {7, 1}}, 0.6}.check(default_stream(), -missing);
}

TEST_CASE("too small a capacity truncates, and the count shows it") {
    for (const data_type type : one_type_of_each_size)
        for (const std::int64_t missing : {1, 7, 64, 1000, 100'000, 199'000, 1'000'000})
            for (const std::int64_t stride : {1, 3, -1})
                if (runs_next_case()) {
                    selection{type, 400'000, 0.5}.check(in_turn(varied_streams()), -missing, stride);
                    selection{{type, {2000, 200}}, {u8, {2000, 1}}, 0.5}.check(in_turn(varied_streams()), -missing,
                                                                               stride);
                }
}

TEST_CASE("whole rows are selected, whatever divides their length and the capacity") {
    for (const data_type type : {u8, bf16, f32})
        for (const std::int64_t rows : {40, 3000})
            for (const std::int64_t columns : {2, 3, 4, 5, 6, 7, 8, 9, 12, 22, 40, 203})
                for (const std::int64_t spare : {0, 1, 2, -3, -4, -8})
                    if (runs_next_case())
                        selection{{type, {rows, columns}}, {u8, {rows, 1}}, 0.6}.check(default_stream(), spare);
}

TEST_CASE("src and the mask in every layout") {
    for (const dims& shape : {dims{2, 3, 6}, dims{70, 90, 21}, dims{150, 777}})
        for (const data_type type : {u8, f32})
            for (const layout& src : every_layout(type, shape, true))
                for (const layout& mask : every_layout(boolean, shape, true))
                    if (runs_next_case())
                        selection{src, mask, 0.5}.check(in_turn(varied_streams()));
}

TEST_CASE("src and the mask broadcast both ways") {
    const std::vector<std::pair<dims, dims>> shapes{{{900, 200}, {900, 1}},
                                                    {{9000, 7}, {9000, 1}},
                                                    {{900, 200}, {200}},
                                                    {{9, 8192}, {8192}},
                                                    {{9, 8193}, {8193}},
                                                    {{30, 2049}, {2049}},
                                                    {{20000, 3}, {3}},
                                                    {{300, 5, 21}, {5, 21}},
                                                    {{900, 1}, {1, 200}},
                                                    {{200}, {900, 1}},
                                                    {{30, 40, 150}, {30, 1, 1}},
                                                    {{}, {70000}},
                                                    {{70000}, {}},
                                                    {{}, {}},
                                                    {{30, 1, 150}, {1, 40, 150}},
                                                    {{0, 5}, {1, 5}},
                                                    {{2, 1, 2, 1, 2, 1, 2, 9}, {3, 1, 3, 1, 3, 1, 9}}};
    for (const auto& [src, mask] : shapes)
        for (const data_type type : one_type_of_each_size)
            for (const double density : {0.0, 0.5, 1.0})
                if (runs_next_case())
                    selection{{type, src}, {boolean, mask}, density}.check(in_turn(varied_streams()), 3);
}

TEST_CASE("a mask of one row fills a dst of any capacity, from any layout") {
    for (const layout& src : every_layout(f32, {300, 70}, true))
        for (const int spare : {-10000000, -1001, 0})
            if (runs_next_case())
                selection{src, {boolean, {70}, {in_turn(std::array{1, 3})}}, 0.5}.check(in_turn(varied_streams()),
                                                                                        spare);
}

TEST_CASE("a long mask of one row fills a dst of any capacity and stride") {
    for (const dims& shape : {dims{5, 8192}, dims{13, 30'001}, dims{2, 1'100'003}})
        for (const double density : {0.0002, 0.02, 0.7})
            for (const double missing : {0.0, 0.07, 0.45, 0.97})
                for (const int gap : {0, 1}) {
                    if (!runs_next_case())
                        continue;
                    const selection problem{
                        {in_turn(one_type_of_each_size), shape, {shape[1] + gap, 1}}, {u8, {shape[1]}}, density};
                    const double spare = -missing * static_cast<double>(problem.count(default_stream()));
                    problem.check(default_stream(), static_cast<std::int64_t>(spare), in_turn(std::array{1, 1, -2}));
                }
}

TEST_CASE("a short mask repeats over more bytes than a GPU takes at once") {
    const std::int64_t bytes = 33 * tested_engine().query(property::cores) * tested_engine().query(property::smt);
    for (const std::int64_t columns : {3, 13, 300, 4001})
        for (const double density : {0.05, 0.6})
            for (const std::int64_t spare : {5, -1001})
                if (runs_next_case())
                    selection{{u8, {bytes / columns + 2, columns}}, {u8, {columns}}, density}.check(default_stream(),
                                                                                                    spare);
}

TEST_CASE("an input larger than the caches") {
    const engine cpu;
    const std::int64_t size = cpu.query(property::l3_bytes) * cpu.query(property::l3_groups) / 7 + 1;
    selection{{f64, {size / 999, 999}, {0, 1}}, {u8, {size / 999, 999}}, 0.3}.check(default_stream(), -5);
    selection{{f64, {size / 999, 999}, {0, 1}}, {u8, {size / 999, 1}}, 0.3}.check(varied_streams().back());
}

TEST_CASE("offsets beyond 32 bits") {
    const std::int64_t far = (std::int64_t{1} << 32) + 3;
    const host_tensor src = guarded({u8, {2, 2}, {far, 1}});
    const host_tensor mask = guarded({u8, {2, 2}, {1, far}});
    const host_tensor dst = guarded({u8, {2}, {far}});
    src.begin()[1] = std::byte{7};
    src.begin()[far + 1] = std::byte{9};
    mask.begin()[far] = mask.begin()[far + 1] = std::byte{1};
    std::int64_t count = 0;
    masked_select{tested_engine(), {.src = src.desc(), .mask = mask.desc()}}.execute(
        default_stream(), {.src = src.view(), .mask = mask.view(), .dst = dst.view(), .count = view(&count, {})});
    CHECK(count == 2);
    CHECK(dst.begin()[0] == std::byte{7});
    CHECK(dst.begin()[far] == std::byte{9});
}

TEST_CASE("scratch is at most 0.1% of the input plus 64 KiB, and the bound is enough") {
    const masked_select any{tested_engine(), {.src = {u8, {dynamic}}, .mask = {u8, {dynamic}}}};
    const auto bound = [&](int threads, std::int64_t size) {
        return any.descriptor().scratch_size(threads, {.src = {u8, {size}}, .mask = {u8, {size}}});
    };
    for (const std::int64_t size : {1, 1000, 1'000'000, 100'000'000, 2'000'000'000})
        for (const int threads : {1, 2, 4096})
            CHECK(bound(threads, size) <= size / 1000 + 65536);

    const selection problem{u8, 3'000'000, 0.5};
    const host_tensor scratch = guarded({u8, {bound(40, 3'000'000)}});
    scratch.poison();
    std::int64_t count = 0;
    any.execute(
        varied_streams().back(),
        {.src = problem.src.view(), .mask = problem.mask.view(), .count = view(&count, {}), .scratch = scratch.view()});
    CHECK(count == problem.count(varied_streams().front()));
}

TEST_CASE("masked_select refuses bad input, and writes nothing") {
    const auto create = [](const masked_select::desc& desc) {
        return [=] { const masked_select refused{tested_engine(), desc}; };
    };
    const std::int64_t huge = std::int64_t{1} << 40;
    check_refused(create({.src = {f32, {4, 5}}, .mask = {boolean, {4}}}),
                  {"masked_select", "mask has shape [4]", "[4, 5]"});
    check_refused(create({.src = {f32, {4}}, .mask = {f32, {4}}}), {"mask is f32", "expected boolean"});
    check_refused(create({.src = {f32, {huge, 1}}, .mask = {u8, {huge}}}), {"overflow"});
    check_refused(create({.src = {s4, {4}}, .mask = {u8, {4}}}), {"src is s4"}, status::unsupported);

    std::vector<std::int64_t> src{1, 2, 3, 4};
    std::vector<std::int64_t> dst(4, -1);
    const std::vector<std::uint8_t> mask(4, 1);
    std::int64_t count = -1;
    const masked_select select{tested_engine(), {.src = {s64, {4}}, .mask = {u8, {4}}}};
    const auto into = [&](const mutable_view& values, const mutable_view& counter) {
        return [&] {
            select.execute(default_stream(),
                           {.src = view(src, {4}), .mask = view(mask, {4}), .dst = values, .count = counter});
        };
    };
    check_refused(into(view(dst, {4}), {}), {"count is missing"});
    check_refused(into(view(dst, {2, 2}), view(&count, {})), {"dst is s64[2, 2]", "expected s64[dynamic]"});
    check_refused(into(view(dst.data(), f64, {4}), view(&count, {})), {"dst is f64"});
    check_refused(into(view(src, {4}), view(&count, {})), {"dst overlaps src"});
    check_refused(into(view(dst, {4}), view(&dst[3], {})), {"overlaps", "count"});
    CHECK(src == std::vector<std::int64_t>{1, 2, 3, 4});
    CHECK(dst == std::vector<std::int64_t>(4, -1));
    CHECK(count == -1);
}

TEST_SUITE_END();
} // namespace primlet::test
