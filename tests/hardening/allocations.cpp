#include "hardening/allocator.hpp"
#include "hardening/every_primitive.hpp"

namespace primlet::test {
namespace {

/// Fails each allocation of `action` in turn. Returns how many of those the library reported.
template <class Action>
int fail_each_allocation(Action action) {
    const auto expected = action(); // It also makes what a process keeps, such as the topology.
    int reported = 0;
    for (std::int64_t turn = 0;; ++turn) {
        const std::int64_t live = allocations.live;
        const std::int64_t failing = allocations.failing = allocations.asked + turn;
        std::optional<status> failure;
        bool is_right = true;
        try {
            is_right = action() == expected;
        } catch (const error& refusal) {
            failure = refusal.status();
        } catch (const std::bad_alloc&) { // NOLINT(bugprone-empty-catch): from the wrapper's containers, not the ABI
        }
        const allocation_counts after = allocations;
        allocations.failing = -1;
        CAPTURE(turn);
        CHECK(after.live == live);
        CHECK(is_right);
        CHECK(failure.value_or(status::out_of_memory) == status::out_of_memory);
        reported += failure ? 1 : 0;
        if (after.asked <= failing)
            return reported;
    }
}

} // namespace

TEST_CASE("once scratch is in place, execute allocates nothing") {
    const every_primitive::inputs given;
    every_primitive::outputs results;
    stream on = reversed_stream(4);
    const every_primitive all{on, given};
    const std::int64_t at_first = allocations.asked;
    all.execute(on, every_primitive::most_rows, results);
    CHECK(allocations.asked > at_first);

    on.reserve_scratch(16 << 20);
    const std::int64_t before = allocations.asked;
    for (const std::int64_t rows : {1, 7, 100, 300})
        all.execute(on, rows, results);
    const std::int64_t after = allocations.asked;
    CHECK(after == before);
}

TEST_CASE("each allocation of creating and executing may fail: an error comes back, and nothing leaks") {
    const every_primitive::inputs given;
    every_primitive::outputs results;
    for (const int threads : {1, 2})
        CHECK(fail_each_allocation([&] {
                  stream on{engine{}, {.threads = threads}};
                  const memory copy{on.engine(), given.x.desc()};
                  return every_primitive{on, given}.execute(on, 40, results);
              }) > 100);
}

TEST_CASE("a stream works again after its scratch could not grow") {
    const every_primitive::inputs given;
    every_primitive::outputs results;
    const every_primitive all{default_stream(), given};
    const std::size_t expected = all.execute(default_stream(), 200, results);
    stream on = reversed_stream(3);
    const auto starved = [&] {
        allocations.failing = allocations.asked;
        all.execute(on, 200, results);
    };
    check_refused(starved, {"could not allocate"}, status::out_of_memory);
    CHECK(all.execute(on, 200, results) == expected);
}

TEST_CASE("each allocation of sgemm and of a refusal may fail") {
    const std::array<float, 4> a{1, 2, 3, 4};
    std::array<float, 4> c{};
    CHECK(fail_each_allocation([&] {
              check(primlet_sgemm('N', 'N', 2, 2, 2, 1, a.data(), 2, a.data(), 2, 0, c.data(), 2));
              const primlet_status refusal =
                  primlet_sgemm('N', 'N', 2, 2, 2, 1, c.data(), 1, a.data(), 2, 0, nullptr, 2);
              check(refusal == PRIMLET_INVALID_ARGUMENT ? PRIMLET_SUCCESS : refusal);
              return c;
          }) > 3);
}

} // namespace primlet::test
