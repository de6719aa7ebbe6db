// The library as a guest in someone else's process.
#include "matmul/product.hpp"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_group.h>

#include <atomic>
#include <bit>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

const auto threads_at_load = std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});

/// As a host that was built with -ffast-math does. On Arm it also asks for one NaN, and for an f16 without infinities.
void flush_subnormals() {
    std::fenv_t mode;
    std::fegetenv(&mode);
#ifdef __aarch64__
    mode.__fpcr |= 7U << 24;
#else
    mode.__mxcsr |= 0x8040;
#endif
    std::fesetenv(&mode);
}

bool flushes_subnormals() {
    volatile float least = 0x1p-126F;
    least = least / 2;
    return std::bit_cast<std::uint32_t>(float{least}) == 0;
}

} // namespace

namespace primlet::test {
TEST_SUITE_BEGIN("guest");

TEST_CASE("loading the library starts no thread") { CHECK(threads_at_load == 1); }

TEST_CASE("the affinity mask sets the thread count, and is left alone") {
    // In a child, whose only thread is this one.
    const pid_t child = fork();
    if (child == 0) {
        cpu_set_t one;
        cpu_set_t after;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
        const bool honoured = engine{}.query(property::threads) == 1;
        sched_getaffinity(0, sizeof after, &after);
        _exit(honoured && CPU_EQUAL(&one, &after) ? 0 : 1);
    }
    int result = -1;
    waitpid(child, &result, 0);
    CHECK(result == 0);
}

#ifdef __x86_64__
TEST_CASE("a thread's AMX registers keep the shapes that its host gave them") {
    if (tested_engine().isa() != "avx512_amx") {
        MESSAGE("Skipped: this processor has no AMX.");
        return;
    }
    alignas(64) std::array<std::uint8_t, 64> given{1};
    given[16] = 8;
    given[48] = 3;
    const dims shape{1, 1, 64, 64};
    const host_tensor input = guarded({bf16, shape});
    const host_tensor output = guarded({bf16, shape});
    std::fill_n(input.begin(), input.size_bytes(), std::byte{0x3C});
    stream on{tested_engine(), {.threads = 1}};
    asm volatile("ldtilecfg %0" ::"m"(given));
    matmul{tested_engine(), {.src = {bf16, shape}, .weights = {bf16, shape}, .dst = bf16}}.execute(
        on, {.src = input.view(), .weights = const_view{input.view()}, .dst = output.view()});
    attention{tested_engine(), {{bf16, shape}, {bf16, shape}, {bf16, shape}}}.execute(
        on, {input.view(), input.view(), input.view(), output.view()});
    alignas(64) std::array<std::uint8_t, 64> found{};
    asm volatile("sttilecfg %0\ntilerelease" : "=m"(found));
    CHECK(found == given);
}
#endif

TEST_CASE("a threaded matmul finishes in a forked child and in its parent") {
    const product problem{300, 300, 300};
    stream on{tested_engine(), {.threads = 2}};
    problem.check(weights_form::packed, on);
    const host_tensor expected = problem.dst.clone();
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        problem.run(weights_form::packed, on);
        const bool inherited_works = problem.dst.same_bytes(expected);
        stream fresh{engine{}, {.threads = 2}};
        problem.run(weights_form::packed, fresh);
        _exit(inherited_works && problem.dst.same_bytes(expected) ? 0 : 1);
    }
    problem.run(weights_form::packed, on);
    CHECK(problem.dst.same_bytes(expected));
    int result = -1;
    waitpid(child, &result, 0);
    CHECK(result == 0);
}

TEST_CASE("calls work inside oneTBB tasks, even cancelled ones") {
    const product reference{120, 200, 150};
    reference.check(weights_form::plain);
    const auto matches = [&] {
        const product own{120, 200, 150};
        stream on{tested_engine()};
        own.run(weights_form::plain, on);
        return own.dst.same_bytes(reference.dst) ? 1 : 0;
    };
    std::atomic<int> matched{0};
    tbb::parallel_for(0, 8, [&](int /*index*/) { matched += matches(); });
    tbb::task_group group;
    group.run_and_wait([&] {
        group.cancel();
        matched += matches();
    });
    CHECK(matched == 9);
}

TEST_CASE("the caller's floating-point mode changes no bit, and is left as found") {
    const product problem{200, 100, 200};
    problem.src.fill_uniform(1, -1e-20, 1e-20); // The results are subnormal.
    problem.weights.fill_uniform(2, -1e-20, 1e-20);
    problem.run(weights_form::plain);
    const host_tensor expected = problem.dst.clone();
    REQUIRE(std::fpclassify(*floats(expected)) == FP_SUBNORMAL);

    const host_tensor heads = uniform({f32, {1, 2, 9, 50}}, 3, -1e-2, 1e-2);
    const auto normalise_and_attend = [&] {
        const std::array results{poisoned(heads.arrangement()), poisoned(heads.arrangement())};
        const const_view x = results[0].view();
        run<rms_norm>(default_stream(), {.src = x.desc()}, {.src = heads.view(), .dst = results[0].view()});
        run<attention>(default_stream(), {x.desc(), x.desc(), x.desc()}, {x, x, x, results[1].view()});
        return results[1];
    };
    const host_tensor attended = normalise_and_attend();

    // Options are narrowed to f32 at creation or at execute, outside any task.
    const auto with_options = [&] {
        const host_tensor x = heads.clone();
        run<layer_norm>(default_stream(), {.src = x.desc(), .epsilon = 1e-5}, {.src = x.view(), .dst = x.view()});
        return x;
    };
    const host_tensor normalised = with_options();

    std::fenv_t original;
    std::fegetenv(&original);
    std::fesetround(FE_UPWARD);
    flush_subnormals();
    REQUIRE(flushes_subnormals());
    for (stream& on : varied_streams()) {
        problem.run(weights_form::plain, on);
        CHECK(problem.dst.same_bytes(expected));
        CHECK(std::fegetround() == FE_UPWARD);
        CHECK(flushes_subnormals());
    }
    CHECK(normalise_and_attend().same_bytes(attended));
    CHECK(with_options().same_bytes(normalised));
    std::fesetenv(&original);
}

TEST_CASE("the caller's overflow flag is neither cleared nor obeyed") {
    const std::array<float, 3> x{2, 3, 4};
    float result = 0;
    volatile float huge = 1e38F;
    huge = huge * huge;
    run<reduction>(default_stream(), {.src = {f32, {3}}, .algorithm = reduce::product},
                   {.src = view(x, {3}), .dst = view(&result, {})});
    CHECK(result == 24);
    CHECK(std::fetestexcept(FE_OVERFLOW) != 0);
}

TEST_SUITE_END();

// In a process of its own, since Linux never takes the permission back.
TEST_CASE("the next tier serves a process that is refused AMX" * doctest::test_suite("amx_refused")) {
    static std::array<std::byte, 8192> too_small_for_tiles;
    const stack_t signal_stack{too_small_for_tiles.data(), 0, too_small_for_tiles.size()};
    REQUIRE(sigaltstack(&signal_stack, nullptr) == 0);
    CHECK(tested_engine().isa() == "avx512");
    product{{bf16, {40, 64}}, {bf16, {64, 40}}, {f32, {40, 40}}}.check(weights_form::packed);
}

} // namespace primlet::test
