#include "support/support.hpp"

#include <thread>

namespace primlet::test {
namespace {

constexpr primlet_tensor_desc square{PRIMLET_F32, 2, {2, 2}};
constexpr std::array<primlet_operand, 2> operands{{{PRIMLET_ARG_SRC, square}, {PRIMLET_ARG_WEIGHTS, square}}};
constexpr primlet_op_desc product{
    sizeof(primlet_op_desc), PRIMLET_OP_MATMUL, operands.data(), 2, nullptr, 0, nullptr, 0};

/// Describes `product` after a change.
std::function<void()> describing(const std::function<void(primlet_op_desc&)>& change) {
    return [=] {
        primlet_op_desc op = product;
        change(op);
        primlet_primitive_desc* desc = nullptr;
        check(primlet_primitive_desc_create(tested_engine().raw(), &op, &desc));
        primlet_primitive_desc_destroy(desc);
    };
}

} // namespace

TEST_SUITE_BEGIN("api");

TEST_CASE("functions have the defaults that they have in C++ and Python") {
    const auto applied = [](primlet_op op, const std::vector<primlet_option>& options) {
        const primlet_tensor_desc one{PRIMLET_F32, 0, {}};
        std::vector<primlet_operand> inputs{{PRIMLET_ARG_SRC, one}};
        if (op != PRIMLET_OP_ELTWISE)
            inputs.push_back({op == PRIMLET_OP_BINARY ? PRIMLET_ARG_OPERAND : PRIMLET_ARG_GATE, one});
        const primlet_op_desc wanted{sizeof wanted, op, inputs.data(), inputs.size(), options.data(), options.size(),
                                     nullptr,       0};
        const auto desc = detail::make_handle(primlet_primitive_desc_destroy, primlet_primitive_desc_create,
                                              tested_engine().raw(), &wanted);
        const auto primitive = detail::make_handle(primlet_primitive_destroy, primlet_primitive_create, desc.get());
        float x = 2;
        const primlet_view in_place{&x, one, {}};
        std::vector<primlet_arg> args{{PRIMLET_ARG_DST, &in_place, nullptr}};
        for (const primlet_operand& input : inputs)
            args.push_back({input.slot, &in_place, nullptr});
        check(primlet_execute(primitive.get(), default_stream().raw(), args.data(), args.size()));
        return x;
    };
    const auto function = [](primlet_function id) { return primlet_option{PRIMLET_OPTION_ALGORITHM, {id}}; };
    const doctest::Approx silu{1.761594};
    CHECK(applied(PRIMLET_OP_ELTWISE, {function(PRIMLET_SWISH)}) == silu);
    CHECK(applied(PRIMLET_OP_GATED_ACTIVATION, {function(PRIMLET_SWISH)}) / 2 == silu);
    CHECK(applied(PRIMLET_OP_GATED_ACTIVATION, {}) / 2 == silu);
    CHECK(applied(PRIMLET_OP_ELTWISE, {function(PRIMLET_SWISH), {PRIMLET_OPTION_ALPHA, {.real = 0}}}) == 1);
    CHECK(applied(PRIMLET_OP_ELTWISE, {function(PRIMLET_LINEAR), {PRIMLET_OPTION_BETA, {.real = 5}}}) == 7);
    CHECK(applied(PRIMLET_OP_ELTWISE, {function(PRIMLET_CLIP), {PRIMLET_OPTION_ALPHA, {.real = 0}}}) == 2);
    CHECK(applied(PRIMLET_OP_ELTWISE, {function(PRIMLET_CLIP), {PRIMLET_OPTION_BETA, {.real = -1}}}) == -1);
    CHECK(applied(PRIMLET_OP_BINARY, {}) == 4);
}

TEST_CASE("an output is refused unless it is proved apart from the inputs") {
    const auto copying = [](const const_view& from, const mutable_view& to) {
        return [=] { run<reorder>(default_stream(), {.src = from.desc()}, {.src = from, .dst = to}); };
    };
    constexpr std::int64_t n = 100'000;
    std::vector<float> buffer(24 * n + 4);
    check_refused(copying(view(buffer.data(), {4, n}, {3 * n, 3}), view(buffer.data(), {4, n}, {6 * n + 1, 6})),
                  {"dst overlaps src"});

    // These strides make a knapsack problem. Only the addresses are looked at.
    dims shape;
    std::array<dims, 2> strides;
    oracle::random_bits random{5};
    for (int axis = 0; axis < PRIMLET_MAX_RANK; ++axis) {
        shape.push_back(6);
        for (dims& own : strides)
            own.push_back(random.below(std::int64_t{1} << 46));
    }
    check_refused(copying(view(buffer.data() + 1, shape, strides[0]), view(buffer.data(), shape, strides[1])),
                  {"may overlap"});
}

TEST_CASE("handles may be destroyed in any order") {
    primlet_engine* cpu = nullptr;
    primlet_stream* on = nullptr;
    primlet_primitive_desc* desc = nullptr;
    primlet_primitive* primitive = nullptr;
    check(primlet_engine_create(nullptr, &cpu));
    check(primlet_stream_create(cpu, nullptr, &on));
    check(primlet_primitive_desc_create(cpu, &product, &desc));
    check(primlet_primitive_create(desc, &primitive));
    primlet_engine_destroy(cpu);
    primlet_primitive_desc_destroy(desc);

    std::vector<float> a{1, 2, 3, 4};
    std::vector<float> c(4);
    const primlet_view input = view(a, {2, 2}).raw();
    const primlet_view output = view(c, {2, 2}).raw();
    const std::array<primlet_arg, 3> args{{{PRIMLET_ARG_DST, &output, nullptr},
                                           {PRIMLET_ARG_SRC, &input, nullptr},
                                           {PRIMLET_ARG_WEIGHTS, &input, nullptr}}};
    check(primlet_execute(primitive, on, args.data(), args.size()));
    CHECK(c == std::vector<float>{7, 10, 15, 22});
    primlet_stream_destroy(on);
    primlet_primitive_destroy(primitive);
}

TEST_CASE("a null pointer is refused by name") {
    const matmul primitive{tested_engine(), {.src = square, .weights = square}};
    primlet_stream* on = nullptr;
    primlet_primitive_desc* desc = nullptr;
    primlet_memory* owner = nullptr;
    check_refused([] { check(primlet_engine_create(nullptr, nullptr)); }, {"engine is null"});
    check_refused([&] { check(primlet_stream_create(nullptr, nullptr, &on)); }, {"engine is null"});
    check_refused([&] { check(primlet_primitive_desc_create(tested_engine().raw(), nullptr, &desc)); }, {"op is null"});
    check_refused([&] { check(primlet_memory_create(tested_engine().raw(), nullptr, &owner)); }, {"desc is null"});
    check_refused([] { check(primlet_view_init(nullptr, nullptr, &square)); }, {"view is null"});
    check_refused([] { check(primlet_execute(nullptr, default_stream().raw(), nullptr, 0)); }, {"primitive is null"});
    check_refused([&] { check(primlet_execute(primitive.raw(), nullptr, nullptr, 0)); }, {"stream is null"});
    check_refused([&] { check(primlet_execute(primitive.raw(), default_stream().raw(), nullptr, 3)); },
                  {"args", "null"});
    const primlet_arg empty{PRIMLET_ARG_SRC, nullptr, nullptr};
    check_refused([&] { check(primlet_execute(primitive.raw(), default_stream().raw(), &empty, 1)); },
                  {"src has neither"});

    primlet_engine_destroy(nullptr);
    primlet_stream_destroy(nullptr);
    primlet_memory_destroy(nullptr);
    primlet_primitive_desc_destroy(nullptr);
    primlet_primitive_destroy(nullptr);
    primlet_packed_weights_destroy(nullptr);
}

TEST_CASE("nothing unknown in a description is ignored") {
    const primlet_option option{999, {1}};
    const primlet_post_op unknown_function{999, 0, 0};
    const primlet_post_op unread_parameter{PRIMLET_TANH, 1, 0};
    std::array<primlet_operand, 3> extra{operands[0], operands[1], {PRIMLET_ARG_MASK, square}};
    const auto with_extra = describing([&](primlet_op_desc& op) { op.operands = extra.data(), op.operand_count = 3; });
    check_refused(describing([](primlet_op_desc& op) { op.op = 999; }), {"op is 999"});
    check_refused(describing([&](primlet_op_desc& op) { op.options = &option, op.option_count = 1; }), {"option 999"});
    check_refused(describing([&](primlet_op_desc& op) { op.post_ops = &unknown_function, op.post_op_count = 1; }),
                  {"unknown function 999"});
    check_refused(describing([&](primlet_op_desc& op) { op.post_ops = &unread_parameter, op.post_op_count = 1; }),
                  {"tanh", "expected 0"});
    check_refused(with_extra, {"mask", "no such tensor"});
    extra[2] = operands[0];
    check_refused(with_extra, {"src is described twice"});
    extra[2] = {PRIMLET_ARG_BIAS, {999, 0, {}}};
    check_refused(with_extra, {"bias", "unknown type 999"});
    extra[2] = {PRIMLET_ARG_BIAS, {PRIMLET_F32, 9, {}}};
    check_refused(with_extra, {"bias has rank 9"});
}

TEST_CASE("a struct from a newer header works unless it sets a new field") {
    struct {
        primlet_stream_desc known;
        std::int64_t added;
    } newer{{sizeof newer, PRIMLET_EXECUTOR_SERIAL, 0, nullptr, nullptr, nullptr}, 0};
    const auto create = [&] {
        primlet_stream* on = nullptr;
        check(primlet_stream_create(tested_engine().raw(), &newer.known, &on));
        primlet_stream_destroy(on);
    };
    CHECK_NOTHROW(create());
    newer.added = 1;
    check_refused(create, {"does not know"}, status::unsupported);
    newer.known.size = 0;
    check_refused(create, {"size is 0"});
}

TEST_CASE("each thread has its own last error") {
    CHECK(primlet_stream_wait(nullptr) == PRIMLET_INVALID_ARGUMENT);
    std::string elsewhere = "unset";
    std::jthread{[&] {
        elsewhere = primlet_last_error();
        primlet_engine_create(nullptr, nullptr);
    }}.join();
    CHECK(elsewhere.empty());
    CHECK(std::string(primlet_last_error()).find("stream is null") != std::string::npos);
}

TEST_SUITE_END();
} // namespace primlet::test
