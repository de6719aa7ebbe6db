#include "matmul/recipes.hpp"
#include "oracle/conversion.hpp"
#include "support/staging.hpp"

namespace primlet::test {
namespace {

/// Calls unpack(view) with a copy of the target's span on the tested engine, and then reads that back.
void unpack_into(const host_tensor& target, stream& on, const std::function<void(const mutable_view&)>& unpack) {
    if (!is_real_gpu())
        return unpack(target.view());
    memory copy{tested_engine(), {u8, {static_cast<std::int64_t>(target.size_bytes())}}};
    copy.write(on, target.begin(), target.size_bytes());
    const auto origin = static_cast<std::byte*>(target.view().data()) - target.begin();
    unpack({static_cast<std::byte*>(copy.data()) + origin, target.desc(), target.view().strides()});
    copy.read(on, target.begin(), target.size_bytes());
}

} // namespace

TEST_CASE("packed weights of every type unpack to their own bits, in any layout" *
          doctest::test_suite("low_precision")) {
    for (const data_type type : {f32, bf16, f16, f8_e4m3, f8_e5m2_fnuz, s8, u8, s4, u4})
        for (const dims& shape : {dims{1, 1}, dims{67, 3}, dims{3, 131, 77}, dims{600, 520}, dims{0, 5}})
            for (const layout& arrangement : every_layout(type, shape, false)) {
                if (!runs_next_case())
                    continue;
                // The gaps of both hold the same bytes, so that whole spans can be compared.
                const host_tensor weights = guarded(arrangement);
                weights.fill_random_bits(1);
                const host_tensor restored = weights.clone();
                const host_tensor others = guarded(arrangement);
                others.fill_random_bits(2);
                INFO(summary(weights.view()));
                stream& on = in_turn(varied_streams());
                const auto pack = [&](const host_tensor& plain) {
                    return matmul{tested_engine(), {.src = {f32, {1, dynamic}}, .weights = plain.desc()}}.pack_weights(
                        on, plain.view());
                };
                unpack_into(restored, on, [&](const mutable_view& to) { pack(others).unpack(on, to); });
                CHECK((oracle::element_count(shape) < 4 || !restored.same_bytes(weights)));
                const packed_weights packed = pack(weights);
                CHECK(packed.desc() == weights.desc());
                unpack_into(restored, on, [&](const mutable_view& to) { packed.unpack(on, to); });
                CHECK(restored.same_bytes(weights));
            }
}

TEST_CASE("a pack gives back the values that it holds, and is hardly larger than they and the weights" *
          doctest::test_suite("low_precision")) {
    for (const recipe& each : all_recipes()) {
        if (!each.suits_tested_engine() || !runs_next_case())
            continue;
        INFO(each.name());
        const product problem = each.make(1, 1050, 515);
        const quantized_values& given = problem.weights_values;
        const matmul primitive{tested_engine(), problem.describe()};
        const packed_weights packed =
            primitive.pack_weights(in_turn(varied_streams()), problem.weights.view(), given.arguments());
        CHECK(packed.size_bytes() == primitive.packed_size(problem.weights.desc(), given.describe()));

        const host_tensor codes = problem.weights.clone();
        codes.fill_random_bits(5);
        unpack_into(codes, default_stream(), [&](const mutable_view& to) { packed.unpack(default_stream(), to); });
        CHECK(codes.same_bytes(problem.weights));

        std::size_t source_bytes = problem.weights.size_bytes();
        for (const auto& [values, output] : {std::pair{&given.scales, &quantization_outputs::scales},
                                             {&given.zero_points, &quantization_outputs::zero_points},
                                             {&given.offsets, &quantization_outputs::offsets}}) {
            if (!values->has_value())
                continue;
            const host_tensor& original = values->value();
            const host_tensor restored = poisoned({original.desc().type(), original.desc().shape()});
            unpack_into(restored, default_stream(), [&](const mutable_view& to) {
                quantization_outputs outputs;
                outputs.*output = to;
                packed.unpack(default_stream(), {}, outputs);
            });
            check_matches(oracle::check_reorder({original.view()}, {restored.view()}));
            source_bytes += restored.size_bytes();
        }
        CHECK(static_cast<double>(packed.size_bytes()) <= 1.1 * static_cast<double>(source_bytes));
    }
}

TEST_CASE("unpacking refuses another type or shape, and a view that overlaps itself" * doctest::test_suite("api")) {
    const product problem{1, 8, 4};
    const packed_weights packed =
        matmul{tested_engine(), problem.describe()}.pack_weights(default_stream(), problem.weights.view());
    const auto into = [&](const layout& arrangement) {
        return [&, arrangement] { packed.unpack(default_stream(), guarded(arrangement).view()); };
    };
    check_refused(into({f32, {4, 8}}), {"weights is f32[4, 8]", "f32[8, 4]"});
    check_refused(into({f16, {8, 4}}), {"weights is f16[8, 4]"});
    check_refused(into({f32, {8, 4}, {0, 1}}), {"overlaps itself"});
    check_refused([&] { packed_weights{}.unpack(default_stream(), problem.weights.view()); }, {"packed is null"});
}

} // namespace primlet::test
