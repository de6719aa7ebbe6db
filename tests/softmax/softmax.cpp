#include "oracle/softmax.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {
namespace {

struct form {
    softmax_algorithm algorithm;
    bool backward;
};

constexpr form plain{softmax_algorithm::plain, false};
constexpr form logarithmic{softmax_algorithm::log, false};
constexpr form inf_as_zero{softmax_algorithm::inf_as_zero, false};
constexpr std::array forms{plain, logarithmic, form{softmax_algorithm::plain, true},
                           form{softmax_algorithm::log, true}};

struct softmax_case {
    softmax_case(form which, int along, const layout& input_layout, const layout& gradient_layout,
                 const layout& output_layout)
        : kind(which), axis(along), input(guarded(input_layout)), gradient(guarded(gradient_layout)),
          output(guarded(output_layout)) {
        const bool is_log = kind.algorithm == softmax_algorithm::log;
        input.fill_uniform(1, !kind.backward || is_log ? -20 : 0, !kind.backward ? 20 : is_log ? 0 : 1);
        gradient.fill_uniform(2);
    }

    softmax_case(form which, int along, const layout& all) : softmax_case(which, along, all, all, all) {}

    void run_into(const mutable_view& result, stream& on) const {
        if (kind.backward)
            run<softmax_backward>(on,
                                  {.dst = input.desc(),
                                   .diff_dst = gradient.desc(),
                                   .diff_src = result.type(),
                                   .algorithm = kind.algorithm,
                                   .axis = axis},
                                  {.dst = input.view(), .diff_dst = gradient.view(), .diff_src = result});
        else
            run<softmax>(on, {.src = input.desc(), .dst = result.type(), .algorithm = kind.algorithm, .axis = axis},
                         {.src = input.view(), .dst = result});
    }

    void check(stream& on = default_stream()) const {
        INFO("algorithm ", static_cast<int>(kind.algorithm), ", backward ", kind.backward, ", axis ", axis, ", input ",
             summary(input.view()), ", output ", summary(output.view()), ", threads ", on.threads());
        output.poison();
        run_into(output.view(), on);
        check_matches(oracle::check_softmax(kind.algorithm, axis, input.view(),
                                            kind.backward ? gradient.view() : const_view{}, output.view(), 5e4));
        check_gaps_untouched(output);
    }

    form kind;
    int axis;
    host_tensor input;
    host_tensor gradient;
    host_tensor output;
};

template <class T>
std::vector<T> forward(softmax_algorithm algorithm, std::vector<T> row) {
    const mutable_view both = view(row, {row.size()});
    run<softmax>(default_stream(), {.src = both.desc(), .algorithm = algorithm}, {.src = both, .dst = both});
    return row;
}

std::int64_t rows_beyond_threads() {
    return tested_engine().query(property::cores) * tested_engine().query(property::smt) + 1077;
}

void check_on_every_executor(const softmax_case& problem) {
    problem.check();
    const host_tensor again{problem.output.arrangement()};
    for (stream& on : varied_streams()) {
        again.poison();
        problem.run_into(again.view(), on);
        CHECK(again.same_bytes(problem.output));
    }
}

} // namespace

TEST_SUITE_BEGIN("softmax");

TEST_CASE("every width, on either axis") {
    for (const form kind : forms)
        for (const data_type type : {f32, f64})
            for (int width = 1; width <= 150; width += width < 70 ? 1 : 9)
                for (const int axis : {0, 1})
                    if (runs_next_case())
                        softmax_case{kind, axis, {type, {width % 3 == 0 ? 2 : 37, width}}}.check();
}

TEST_CASE("wide rows, on both sides of each change of kernel") {
    for (const int width : {256, 264, 512, 520, 1000, 1024, 1032, 2048, 2049, 8192, 16'384, 16'392, 32'768, 32'776})
        for (const form kind : {in_turn(std::array{plain, logarithmic}), forms[2 + next_turn(2)]})
            softmax_case{kind, 1, {in_turn(float_types), {3, width}}}.check();
    if (runs_next_case())
        softmax_case{plain, 1, {f32, {1, 2'200'000}}}.check();
    if (runs_next_case())
        softmax_case{forms[2], 0, {f32, {140'000, 20}}}.check();
}

TEST_CASE("long ragged rows give the same bits wherever in a cache line they start") {
    constexpr int width = 40'963;
    const dims shape{17, width};
    for (const form kind : forms)
        for (const data_type type : {f32, in_turn(std::array{bf16, f16})}) {
            if (!runs_next_case())
                continue;
            const softmax_case dense{kind, 1, {type, shape}};
            const softmax_case drifting{kind, 1, {type, shape}, {type, shape}, {type, shape, {width + 1, 1}}};
            dense.check();
            drifting.check();
            const int bytes = dense.output.arrangement().element_bytes();
            for (std::ptrdiff_t row = 0; row < shape[0]; ++row)
                CHECK(std::equal(dense.output.begin() + row * width * bytes,
                                 dense.output.begin() + (row + 1) * width * bytes,
                                 drifting.output.begin() + row * (width + 1) * bytes));
        }
}

TEST_CASE("long columns give the same bits with and without gaps in the output") {
    for (const form kind : forms)
        for (const dims& shape : {dims{1, 17'001, 2}, dims{3, 4099, 7}, dims{2, 1027, 48}, dims{1, 1025, 259}})
            for (const data_type type : {f32, in_turn(std::array{bf16, f16})}) {
                if (!runs_next_case())
                    continue;
                const std::int64_t width = shape[2];
                const layout gapped{type, shape, {shape[1] * (width + 1), width + 1, 1}};
                const softmax_case dense{kind, 1, {type, shape}};
                const softmax_case padded{kind, 1, {type, shape}, {type, shape}, gapped};
                dense.check();
                padded.check();
                const int bytes = gapped.element_bytes();
                std::int64_t differing = 0;
                for (std::int64_t line = 0; line < shape[0] * shape[1]; ++line)
                    differing += !std::equal(dense.output.begin() + line * width * bytes,
                                             dense.output.begin() + (line + 1) * width * bytes,
                                             padded.output.begin() + line * (width + 1) * bytes);
                CHECK(differing == 0);
            }
}

TEST_CASE("every mix of types") {
    for (const form kind : forms)
        for (const data_type from : {f32, bf16, f16})
            for (const data_type to : {f32, bf16, f16})
                for (const dims& shape : {dims{50, 3}, dims{9, 197}, dims{2, 9000}})
                    if (runs_next_case())
                        softmax_case{kind, 1, {from, shape}, {in_turn(std::array{f32, bf16, f16}), shape}, {to, shape}}
                            .check();
}

TEST_CASE("long rows and many rows give the same bits on every executor") {
    for (const form kind : forms)
        for (const dims& shape : {dims{1, 128'256}, dims{9, 4096}, dims{11, 4097}, dims{66'000, 2}, dims{1025, 70},
                                  dims{1024, 70}, dims{5000, 1}, dims{21, 2060}, dims{9000, 18}})
            for (const int axis : {0, 1}) {
                if (!runs_next_case())
                    continue;
                check_on_every_executor({kind, axis, {in_turn(float_types), shape}});
            }
}

TEST_CASE("long strided axes, in scratch of exactly the bound") {
    for (const form kind : forms)
        for (const dims& shape :
             {dims{1, 1025, 15}, dims{1, 1025, 16}, dims{1, 4500, 71}, dims{1, 1300, 601}, dims{9, 1100, 35},
              dims{1, 4100, 31}, dims{2, 1025, 63}, dims{1, 1025, 64}, dims{70, 32, 3}, dims{5, 1000, 7}})
            for (const data_type type : {f32, in_turn(std::array{bf16, f16, f64})})
                if (runs_next_case())
                    check_on_every_executor({kind, 1, {type, shape}});

    for (const dims& shape : {dims{70'000, 17}, dims{2000, 1300}, dims{3, 300'000}}) {
        const softmax_case problem{plain, shape[0] == 3 ? 1 : 0, {bf16, shape}};
        const softmax normalise{tested_engine(), {.src = problem.input.desc(), .axis = problem.axis}};
        stream& on = in_turn(varied_streams());
        const host_tensor scratch = guarded({u8, {normalise.descriptor().scratch_size(on.threads())}});
        const host_tensor again{problem.output.arrangement()};
        normalise.execute(on, {.src = problem.input.view(), .dst = again.view(), .scratch = scratch.view()});
        problem.check();
        CHECK(again.same_bytes(problem.output));
    }
}

TEST_CASE("16-bit gradients of every width") {
    for (const form kind : {forms[2], forms[3]})
        for (const data_type type : {bf16, f16})
            for (int width = 3; width < 10'000; width += width < 70 ? 1 : width)
                if (runs_next_case())
                    softmax_case{kind, 1, {type, {3, width}}}.check();
}

TEST_CASE("a row that rises all the way, so that its max keeps changing") {
    for (const form kind : {plain, logarithmic})
        for (const dims& shape : {dims{20'001, 1}, dims{3001, 33}}) {
            const softmax_case problem{kind, 0, {f32, shape}};
            for (std::int64_t index = 0; index < shape[0] * shape[1]; ++index)
                set_element(problem.input, index, static_cast<float>(index) * 1e-4F);
            problem.check();
        }
}

TEST_CASE("every axis, in every layout") {
    for (const dims& shape : {dims{3, 3, 3}, dims{2, 19, 35}})
        for (const layout& input : every_layout(f32, shape, true))
            for (const layout& output : every_layout(bf16, shape, false))
                for (const int axis : {0, 1, 2})
                    if (runs_next_case())
                        softmax_case{in_turn(forms),
                                     axis,
                                     input,
                                     in_turn(every_layout(f32, shape, true)),
                                     {in_turn(std::array{f32, bf16}), shape, output.strides}}
                            .check();
    softmax_case{forms[2], 1, {f32, {3, 3, 3}, {30, 3, 1}}, {f32, {3, 3, 3}}, {f32, {3, 3, 3}}}.check();
}

TEST_CASE("many small matrices, down their columns") {
    for (const form kind : forms)
        for (const dims& shape :
             {dims{157, 4, 16}, dims{938, 3, 17}, dims{70, 1, 8}, dims{41, 9, 13}, dims{5, 2, 511}, dims{1500, 7, 3}})
            if (runs_next_case()) {
                const data_type type = in_turn(float_types);
                softmax_case{kind, 1, {type, shape}}.check();
                softmax_case{kind, 1, {type, shape, {shape[1] * (shape[2] + 1), shape[2] + 1, 1}}}.check();
            }
}

TEST_CASE("more rows of a few elements than a GPU has threads") {
    for (int width = 1; width <= 17; width += width < 9 ? 1 : 2)
        for (const int inner : {1, in_turn(std::array{2, 17, 32}), 719}) {
            const data_type type = in_turn(f32_types);
            const dims shape{rows_beyond_threads() / inner + 1, width, inner};
            const auto any = [&](bool is_input) { return in_turn(every_layout(type, shape, is_input)); };
            if (runs_next_case())
                softmax_case{in_turn(forms), 1, {type, shape}}.check();
            if (runs_next_case())
                softmax_case{in_turn(forms), 1, any(true), any(true), any(false)}.check();
        }
}

TEST_CASE("long 16-bit rows have the same bits whether a task keeps their exponentials or makes them again") {
    for (const int width : {4097, 50'257, 131'072, 131'073}) {
        if (!runs_next_case())
            continue;
        check_on_every_executor({plain, 1, {in_turn(std::array{bf16, f16}), {3, width}}});
    }
}

TEST_CASE("in place gives the same bits") {
    for (const form kind : forms)
        for (const data_type type : {f32, bf16})
            for (const dims& shape : {dims{40, 3}, dims{40, 21}, dims{3, 20'001}, dims{3, 40'001}})
                for (const int axis : {0, 1})
                    for (const bool over_gradient : {false, kind.backward}) {
                        const softmax_case problem{kind, axis, {type, shape}};
                        const host_tensor& overwritten = over_gradient ? problem.gradient : problem.input;
                        problem.run_into(problem.output.view(), default_stream());
                        problem.run_into(overwritten.view(), in_turn(varied_streams()));
                        CHECK(overwritten.same_bytes(problem.output));
                    }
}

TEST_CASE("a row does not depend on how many others there are, even when they outgrow the caches") {
    for (const int width : {2, 3, 7, 15, 20, 197, 5000})
        for (const form kind : forms) {
            if (!runs_next_case())
                continue;
            const data_type type = in_turn(std::array{f32, f16, f32});
            const std::int64_t rows = width == 197 ? 40'000 : width <= 16 ? rows_beyond_threads() : 50;
            const softmax_case one{kind, 1, {type, {1, width}}};
            const softmax_case repeated{
                kind, 1, {type, {rows, width}, {0, 1}}, {type, {rows, width}, {0, 1}}, {type, {rows, width}}};
            one.check();
            repeated.check();
            std::int64_t equal_rows = 0;
            for (std::size_t start = 0; start < repeated.output.size_bytes(); start += one.output.size_bytes())
                equal_rows += std::equal(one.output.begin(), one.output.begin() + one.output.size_bytes(),
                                         repeated.output.begin() + start)
                                  ? 1
                                  : 0;
            CHECK(equal_rows == rows);
        }
}

TEST_CASE("a strided row does not depend on how many others there are") {
    const host_tensor all{{f32, {70, 40}}};
    all.fill_uniform(1);
    const auto first_five = [&](int rows) {
        const const_view src{all.begin(), {f32, {rows, 70}}, {1, 40}};
        std::vector<float> result(rows * 70);
        run<softmax>(default_stream(), {.src = src.desc()}, {.src = src, .dst = view(result, {rows, 70})});
        result.resize(5 * 70);
        return result;
    };
    CHECK(first_five(5) == first_five(40));
}

TEST_CASE("NaN and infinity in every lane") {
    for (const form kind : {plain, logarithmic, inf_as_zero})
        for (const float special : {nan, infinity, -infinity})
            for (const int width : {1, 3, 83, 9000})
                for (const int axis : {0, 1}) {
                    const int rows = std::min(width, 83) + 1;
                    const softmax_case problem{
                        kind,
                        axis,
                        {width == 83 && axis == 0 ? f64 : f32, axis == 1 ? dims{rows, width} : dims{width, rows}}};
                    const auto set = [&](int row, int place, float value) {
                        set_element(problem.input, axis == 1 ? row * width + place : place * rows + row, value);
                    };
                    for (int row = 0; row + 1 < rows; ++row)
                        set(row, row * (width / (rows - 1)), special);
                    for (int place = 0; place < width; ++place)
                        set(rows - 1, place, -infinity);
                    if (runs_next_case())
                        problem.check();
                }
    for (const std::size_t width : {2, 100, 9000}) {
        CHECK(forward(softmax_algorithm::inf_as_zero, std::vector(width, -infinity)) == std::vector<float>(width, 0));
        CHECK(std::isnan(forward(softmax_algorithm::plain, std::vector(width, -infinity)).back()));
        std::vector<float> one_allowed(width, -infinity);
        one_allowed.back() = -1e30F;
        std::vector<float> expected(width, 0);
        expected.back() = 1;
        CHECK(forward(softmax_algorithm::plain, one_allowed) == expected);
    }
}

TEST_CASE("extreme inputs keep their accuracy") {
    CHECK(forward(softmax_algorithm::log, std::vector<float>(3, -1e7F)).front() == doctest::Approx(-1.0986123));
    CHECK(forward(softmax_algorithm::plain, std::vector<double>(513)) == std::vector(513, 1.0 / 513));
    for (const form kind : {plain, logarithmic})
        for (const int axis : {0, 1}) {
            const softmax_case wide_range{kind, axis, {f32, {300, 300}}};
            wide_range.input.fill_uniform(1, -120, 3);
            wide_range.check();

            const softmax_case one_peak{kind, axis, {f32, axis == 0 ? dims{1024, 2} : dims{2, 4096}}};
            one_peak.input.fill_uniform(1, -16.7, -16.7);
            set_element(one_peak.input, 0, 0);
            one_peak.check();
        }
}

TEST_CASE("empty tensors, and offsets beyond 32 bits") {
    for (const int axis : {0, 1})
        softmax_case{plain, axis, {f32, {0, 5}}}.check();
    const std::int64_t far = (std::int64_t{1} << 32) + 5;
    const host_tensor zeros = guarded({f32, {2, 32}, {far, 1}});
    run<softmax>(default_stream(), {.src = zeros.desc()}, {.src = zeros.view(), .dst = zeros.view()});
    CHECK(floats(zeros)[far + 31] == 1.0F / 32);
    run<softmax>(default_stream(), {.src = zeros.desc(), .axis = 0}, {.src = zeros.view(), .dst = zeros.view()});
    CHECK(floats(zeros)[far + 31] == 0.5F);
}

TEST_CASE("the log-softmax of a dominant element keeps its digits") {
    for (const int width : {3, 40, 1000, 20'000}) {
        std::vector<float> row(width, -40);
        row[width / 2] = 0;
        const double expected = -(width - 1) * std::exp(-40.0);
        CHECK(std::abs(forward(softmax_algorithm::log, row)[width / 2] / expected - 1) < 1e-5);
        CHECK(std::abs(forward<double>(softmax_algorithm::log, {row.begin(), row.end()})[width / 2] / expected - 1) <
              1e-13);
        row.front() = row.back() = 0;
        CHECK(forward(softmax_algorithm::log, row).back() == doctest::Approx(-std::log(3.0)));
    }
}

TEST_CASE("softmax refuses bad input, and writes nothing") {
    const auto create = [](const softmax::desc& desc) { return [=] { const softmax refused{tested_engine(), desc}; }; };
    check_refused(create({.src = {f32, {2, 3}}, .axis = -3}), {"softmax", "axis is -3", "-2 to 1"});
    check_refused(create({.src = {f32, {}}}), {"rank 0"});
    check_refused(create({.src = {f32, {2, 3}}, .dst = {f32, {3, 2}}}), {"dst has shape [3, 2]", "expected [2, 3]"});
    check_refused(create({.src = {f64, {2}}, .dst = f32}), {"dst is f32", "all tensors in f64"}, status::unsupported);
    check_refused(
        [] { const softmax_backward refused{tested_engine(), {.dst = {f32, {2, 3}}, .diff_dst = {f32, {2, 4}}}}; },
        {"diff_dst has shape [2, 4]"});

    std::vector<float> a{0, 1, 2, 3, 4};
    const softmax any{tested_engine(), {.src = {f32, {dynamic, 2}}}};
    const auto call = [&](const const_view& src, const mutable_view& dst) {
        return [&] { any.execute(default_stream(), {.src = src, .dst = dst}); };
    };
    check_refused(call(view(a, {2, 2}, {1, 2}), view(a, {2, 2})), {"dst overlaps src", "exactly the same view"});
    check_refused(call(view(a.data() + 1, {2, 2}), view(a, {2, 2})), {"dst overlaps src"});
    check_refused(call(view(a, {3, 2}, {0, 1}), view(a, {3, 2}, {0, 1})), {"dst overlaps itself"});
    check_refused(call(view(&a[3], {1, 2}), view(a, {0, 2})), {"dst has shape [0, 2]", "expected [1, 2]"});
    CHECK(a == std::vector<float>{0, 1, 2, 3, 4});
}

TEST_SUITE_END();
} // namespace primlet::test
