// When and where a GPU reports a value out of range. Each primitive's own tests say which values those are.
#include "support/staging.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {
namespace {

/// Gathers one of two floats, all in pinned memory.
class lookup {
public:
    explicit lookup(int row) {
        std::ranges::copy(std::array{10.0F, 11.0F}, static_cast<float*>(table_.data()));
        index() = row;
        result() = nan;
    }

    [[nodiscard]] int& index() const { return *static_cast<int*>(index_.data()); }
    [[nodiscard]] float& result() const { return *static_cast<float*>(result_.data()); }

    void enqueue(stream& on) const {
        const without_staging direct;
        rows_.execute(on, {.table = table_.view(), .indices = index_.view(), .dst = result_.view()});
    }

private:
    memory table_{tested_engine(), {f32, {2, 1}}, placement::pinned};
    memory index_{tested_engine(), {s32, {}}, placement::pinned};
    memory result_{tested_engine(), {f32, {1}}, placement::pinned};
    gather rows_{tested_engine(), {.table = table_.desc(), .indices = index_.desc()}};
};

void check_reported(const std::function<void()>& action) {
    check_refused(action, {"an earlier gather", "out of range in indices"});
}

} // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE("the next wait reports a value out of range, once, and later calls have run") {
    const lookup bad{2};
    const lookup good{1};
    stream on{tested_engine()};
    bad.enqueue(on);
    bad.enqueue(on);
    good.enqueue(on);
    check_reported([&] { on.wait(); });
    CHECK(bad.result() == 0);
    CHECK(good.result() == 11);
    CHECK_NOTHROW(on.wait());
}

TEST_CASE("so does the next copy, which is still made") {
    const lookup bad{-1};
    memory device{tested_engine(), {f32, {1}}};
    stream on{tested_engine()};
    float value = 5;
    bad.enqueue(on);
    check_reported([&] { device.write(on, &value, sizeof value); });
    value = 0;
    bad.enqueue(on);
    check_reported([&] { device.read(on, &value, sizeof value); });
    CHECK(value == 5);
    CHECK_NOTHROW(on.wait());
}

TEST_CASE("no other stream hears of it, nor any that is made later") {
    const lookup bad{2};
    stream other{tested_engine()};
    {
        stream on{tested_engine(), {.native = other.native()}};
        bad.enqueue(on);
        CHECK_NOTHROW(other.wait());
    }
    for (int turn = 0; turn < 2000; ++turn) // Enough that one of them inherits the place of the report.
        CHECK_NOTHROW(stream(tested_engine(), {.native = other.native()}).wait());
}

TEST_CASE("each replay of a graph reports what it finds") {
    const lookup work{2};
    stream on{tested_engine()};
    const graph recorded{on, [&] { work.enqueue(on); }};
    CHECK_NOTHROW(on.wait());
    for (const int row : {2, 0, -7, 1}) {
        work.index() = row;
        recorded.replay();
        if (row == 0 || row == 1)
            CHECK_NOTHROW(on.wait());
        else
            check_reported([&] { on.wait(); });
        CHECK(work.result() == (row == 0 || row == 1 ? 10 + row : 0));
    }
}

TEST_CASE("on an adopted stream, a call is refused for a report that has arrived, unless it is being recorded") {
    const lookup bad{2};
    const lookup good{1};
    stream owner{tested_engine()};
    stream adopted{tested_engine(), {.native = owner.native()}};
    bad.enqueue(adopted);
    owner.wait();
    CHECK_NOTHROW(graph(adopted, [&] { good.enqueue(adopted); }));
    check_reported([&] { good.enqueue(adopted); });
    adopted.wait();
    CHECK(std::isnan(good.result()));
    good.enqueue(adopted);
    adopted.wait();
    CHECK(good.result() == 11);
}

TEST_SUITE_END();
} // namespace primlet::test
