// On a GPU, decoding reads its lengths and pages while the kernels ahead of it may still be writing them.
#include "cases.hpp"
#include "support/staging.hpp"

namespace primlet::test {

TEST_SUITE_BEGIN("attention");

TEST_CASE("decoding follows lengths and pages that the call before it writes") {
    const without_staging in_place;
    stream& on = default_stream();
    const auto copy_of = [&](const host_tensor& tensor) {
        memory copy{on.engine(), tensor.desc()};
        copy.write(on, tensor.begin(), tensor.size_bytes());
        return copy;
    };
    const memory query = copy_of(uniform({bf16, {1, 4, 1, 64}}, 1));
    const memory pages = copy_of(uniform({bf16, {8, 2, 32, 64}}, 2));

    // Each is a length and a table. The last is out of range, so it is only ever overwritten.
    const std::array<std::array<float, 6>, 5> lists{
        {{130, 0, 1, 2, 3, 4}, {130, 7, 1, 2, 3, 5}, {0, 0, 0, 0, 0, 0}, {40, 6, 2, -1, -1, -1}, {160, 9, 9, 9, 9, 9}}};
    memory floats{on.engine(), {f32, {5, 6}}};
    floats.write(on, lists.data(), sizeof lists);
    const memory integers{on.engine(), {s32, {6}}};
    const reorder set{on.engine(), {.src = {f32, {6}}, .dst = s32}};
    const auto set_list = [&](std::int64_t index) {
        set.execute(on, {.src = pick(floats.view(), 0, index), .dst = integers.view()});
    };

    const memory dst{on.engine(), {bf16, {1, 4, 1, 64}}};
    const attention::args args{.query = query.view(),
                               .key = pages.view(),
                               .value = pages.view(),
                               .dst = dst.view(),
                               .key_lengths = slice(integers.view(), 0, 0, 1),
                               .page_table = split_axis(slice(integers.view(), 0, 1, 5), 0, 1)};
    const attention attend{on.engine(), desc_for({}, args)};
    const auto result = [&] {
        std::vector<std::uint16_t> bits(256);
        dst.read(on, bits.data(), dst.size_bytes());
        return bits;
    };

    // This holds the new list back, while the kernels after it have already started.
    const memory busy = copy_of(uniform({f32, {1, 1, 64, 64}}, 3));
    const memory unused{on.engine(), busy.desc()};
    const attention::args delaying{busy.view(), busy.view(), busy.view(), unused.view()};
    const attention delay{on.engine(), desc_for({}, delaying)};

    for (std::int64_t after = 0; after < 4; ++after) {
        set_list(after);
        on.wait();
        attend.execute(on, args);
        const std::vector<std::uint16_t> expected = result();
        const auto calls = [&] {
            delay.execute(on, delaying);
            set_list(after);
            attend.execute(on, args);
        };
        for (std::int64_t before = 0; before < 5; ++before) {
            set_list(before);
            on.wait();
            on_cpu() ? calls() : graph{on, calls}.replay();
            CHECK(result() == expected);
        }
    }
}

TEST_SUITE_END();
} // namespace primlet::test
