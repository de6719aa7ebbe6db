// Packs that hold their scales or lie in the caller's memory, and the way back from them.
#include "support/support.hpp"

namespace primlet::test {
namespace {

/// A layer of 4-bit weights, whose last group is short.
struct quantized_layer {
    static constexpr std::int64_t k = 80;
    static constexpr std::int64_t n = 22;

    [[nodiscard]] matmul described_as(const quantization& wanted) const {
        return matmul{tested_engine(), {.src = src.desc(), .weights = codes.desc(), .weights_quantization = wanted}};
    }

    host_tensor product(const matmul& by, const weights_arg& weights, const quantization_args& passed = {}) const {
        host_tensor dst = poisoned({f32, {3, n}});
        by.execute(on, {.src = src.view(), .weights = weights, .dst = dst.view(), .weights_quantization = passed});
        return dst;
    }

    [[nodiscard]] packed_weights pack_all(const mutable_view& into = {}) const {
        return layer.pack_weights(on, codes.view(), values, into);
    }

    stream& on = default_stream();
    host_tensor src = uniform({f32, {3, k}}, 1);
    host_tensor codes = uniform({u4, {k, n}}, 2, 0, 15);
    host_tensor scales = uniform({f16, {3, n}}, 3);
    host_tensor zero_points = uniform({u4, {3, n}}, 4, 0, 15);
    quantization how{scales.desc(), zero_points.desc(), {32, 1}};
    quantization_args values{scales.view(), zero_points.view()};
    matmul layer = described_as(how);
    std::int64_t size = static_cast<std::int64_t>(layer.packed_size(codes.desc(), how));
};

/// Poisoned bytes that start at a cache line.
host_tensor aligned_bytes(std::int64_t count) {
    host_tensor bytes{{u8, {count}}};
    bytes.poison();
    return bytes;
}

} // namespace

TEST_SUITE_BEGIN("api");

TEST_CASE_FIXTURE(quantized_layer, "a pack that holds its values gives the same bits, and outlives its sources") {
    const host_tensor expected = product(layer, layer.pack_weights(on, codes.view()), values);
    const packed_weights packed = pack_all();
    for (const host_tensor& source : {codes, scales, zero_points})
        source.poison();
    CHECK(product(layer, packed).same_bytes(expected));
    CHECK(product(described_as(how), packed).same_bytes(expected));
}

TEST_CASE_FIXTURE(quantized_layer, "the size of a pack is known beforehand") {
    CHECK(pack_all().size_bytes() == static_cast<std::size_t>(size));
    CHECK(layer.pack_weights(on, codes.view()).size_bytes() == layer.packed_size(codes.desc()));

    const matmul any_size{tested_engine(), {.src = {f32, {1, dynamic}}, .weights = {bf16, {dynamic, dynamic}}}};
    const host_tensor weights = uniform({bf16, {33, 70}}, 1);
    CHECK(any_size.pack_weights(on, weights.view()).size_bytes() == any_size.packed_size(weights.desc()));
    check_refused([&] { std::ignore = any_size.packed_size({bf16, {dynamic, 70}}); }, {"weights"});
    check_refused([&] { std::ignore = layer.packed_size({u4, {k, 7}}); }, {"u4[80, 7]", "expected u4[80, 22]"});
    check_refused([&] { std::ignore = layer.packed_size(codes.desc(), {how.scales}); }, {"zero points is missing"});
}

TEST_CASE_FIXTURE(quantized_layer, "the C functions for packs refuse what is null or does not belong") {
    const std::array<primlet_operand, 2> sources{
        {{PRIMLET_ARG_WEIGHTS, codes.desc().raw()}, {PRIMLET_ARG_SRC, src.desc().raw()}}};
    std::size_t bytes = 7;
    const softmax weightless{tested_engine(), {.src = src.desc()}};
    check_refused([&] { check(primlet_pack_size(nullptr, sources.data(), 1, &bytes)); }, {"primitive is null"});
    check_refused([&] { check(primlet_pack_size(layer.raw(), nullptr, 1, &bytes)); }, {"sources", "null"});
    check_refused([&] { check(primlet_pack_size(layer.raw(), sources.data(), 1, nullptr)); }, {"bytes is null"});
    check_refused([&] { check(primlet_pack_size(layer.raw(), sources.data(), 0, &bytes)); }, {"weights is missing"});
    check_refused([&] { check(primlet_pack_size(layer.raw(), sources.data(), 2, &bytes)); }, {"src is listed"});
    check_refused([&] { check(primlet_pack_size(weightless.raw(), sources.data(), 1, &bytes)); }, {"no weights"});
    CHECK(bytes == 7);

    const packed_weights packed = pack_all();
    check_refused([&] { check(primlet_unpack(nullptr, on.raw(), nullptr, 0)); }, {"packed is null"});
    check_refused([&] { check(primlet_unpack(packed.raw(), nullptr, nullptr, 0)); }, {"stream is null"});
    check_refused([&] { check(primlet_unpack(packed.raw(), on.raw(), nullptr, 0)); }, {"weights is missing"});
    CHECK(primlet_packed_weights_tensor(nullptr, PRIMLET_ARG_WEIGHTS) == nullptr);
    CHECK(primlet_packed_weights_tensor(packed.raw(), PRIMLET_ARG_SRC) == nullptr);
}

TEST_CASE_FIXTURE(quantized_layer, "a pack lies in the caller's memory, and writes no more than its size") {
    const host_tensor expected = product(layer, pack_all());
    const host_tensor arena = aligned_bytes(size + 128);
    const packed_weights packed = pack_all(slice(arena.view(), 0, 64, size + 64));
    CHECK(product(layer, packed).same_bytes(expected));
    const auto is_poison = [](std::byte each) { return each == std::byte{0xFF}; };
    CHECK(std::all_of(arena.begin(), arena.begin() + 64, is_poison));
    CHECK(std::all_of(arena.begin() + 64 + size, arena.begin() + 128 + size, is_poison));
    std::fill_n(arena.begin(), arena.size_bytes(), std::byte{});
    CHECK(!product(layer, packed).same_bytes(expected));
}

TEST_CASE("a convolution's pack may lie in the caller's memory too") {
    stream& on = default_stream();
    for (const std::int64_t groups : {1, 8}) {
        const host_tensor image = uniform({f32, {1, 8, 5, 5}}, 1);
        const host_tensor filters = uniform({f32, {8, 8 / groups, 3, 3}}, 2);
        const convolution layer{tested_engine(), {.src = image.desc(), .weights = filters.desc(), .groups = groups}};
        const host_tensor arena = aligned_bytes(static_cast<std::int64_t>(layer.packed_size(filters.desc())));
        const auto result_of = [&](const packed_weights& packed) {
            host_tensor dst = poisoned({f32, {1, 8, 3, 3}});
            layer.execute(on, {.src = image.view(), .weights = packed, .dst = dst.view()});
            return dst;
        };
        CHECK(result_of(layer.pack_weights(on, filters.view(), {}, arena.view()))
                  .same_bytes(result_of(layer.pack_weights(on, filters.view()))));
    }
}

TEST_CASE_FIXTURE(quantized_layer, "memory that is short, misaligned, strided or a source is refused and untouched") {
    const host_tensor arena = aligned_bytes(2 * size + 64);
    const host_tensor before = arena.clone();
    const auto packing_into = [&](const mutable_view& into) { return [this, into] { std::ignore = pack_all(into); }; };
    check_refused(packing_into(slice(arena.view(), 0, 0, size - 1)),
                  {"packed has " + std::to_string(size - 1) + " bytes", "at least " + std::to_string(size)});
    check_refused(packing_into(slice(arena.view(), 0, 32, size)), {"misaligned", "multiple of 64"});
    check_refused(packing_into(view(arena.begin(), u8, {size}, {2})), {"stride 2"});
    check_refused(packing_into(view(arena.begin(), s8, {size})), {"packed is s8", "expected u8"});
    check_refused([&] { std::ignore = layer.pack_weights(on, view(arena.begin(), u4, {k, n}), values, arena.view()); },
                  {"packed overlaps weights"});
    CHECK(arena.same_bytes(before));
}

TEST_CASE_FIXTURE(quantized_layer, "no output may overlap a pack in the caller's memory") {
    const host_tensor arena = aligned_bytes(size + k * n);
    const packed_weights packed = pack_all(arena.view());
    const host_tensor before = arena.clone();
    const auto multiplying_into = [&](std::int64_t offset) {
        return [&, offset] {
            layer.execute(on, {.src = src.view(), .weights = packed, .dst = view(arena.begin() + offset, f32, {3, n})});
        };
    };
    check_refused(multiplying_into(size - 4), {"dst overlaps the packed weights"});
    check_refused([&] { packed.unpack(on, view(arena.begin(), u4, {k, n})); }, {"overlaps the packed weights"});
    CHECK(arena.same_bytes(before));
    multiplying_into(size)(); // The rest of the memory is free.
    CHECK(host_tensor{{f32, {3, n}}, arena.begin() + size}.same_bytes(product(layer, packed)));
}

TEST_CASE_FIXTURE(quantized_layer, "a pack holds all of the values or none, and a call passes the others") {
    const packed_weights packed = pack_all();
    check_refused([&] { std::ignore = layer.pack_weights(on, codes.view(), {scales.view()}); },
                  {"zero points is missing"});
    check_refused([&] { std::ignore = described_as({}).pack_weights(on, codes.view(), values); }, {"scales"});
    check_refused([&] { product(layer, packed, values); }, {"scales are passed", "the pack holds them"});
    check_refused([&] { product(layer, layer.pack_weights(on, codes.view())); }, {"scales is missing"});

    const matmul scaled = described_as({how.scales, {}, how.groups});
    const packed_weights with_scales = scaled.pack_weights(on, codes.view(), {scales.view()});
    check_refused([&] { product(layer, with_scales, {.zero_points = zero_points.view()}); },
                  {"zero points are not in the pack"});
}

TEST_CASE_FIXTURE(quantized_layer, "a primitive that describes the values in a pack differently refuses it") {
    const packed_weights packed = pack_all();
    const auto check_differs = [&](const quantization& other, std::string_view words) {
        check_refused([&] { product(described_as(other), packed); }, {words});
    };
    check_differs({}, "scales are in the pack, but the primitive was created without them");
    check_differs({how.scales, {}, how.groups}, "zero points are in the pack");
    check_differs({{f32, {3, n}}, how.zero_points, how.groups}, "packed for f16[3, 22], expected f32[3, 22]");
    check_differs({how.scales, how.zero_points, {30, 1}}, "packed with groups [32, 1], expected [30, 1]");
}

TEST_CASE("a convolution's pack holds no scales") {
    const host_tensor filters = uniform({s8, {4, 4, 1, 1}}, 1);
    const host_tensor scales = uniform({f32, {4}}, 2);
    const convolution layer{
        tested_engine(),
        {.src = {s8, {1, 4, 2, 2}}, .weights = filters.desc(), .weights_quantization = {scales.desc()}}};
    check_refused([&] { std::ignore = layer.pack_weights(default_stream(), filters.view(), {scales.view()}); },
                  {"scales are passed", "cannot hold them"}, status::unsupported);
}

TEST_CASE_FIXTURE(quantized_layer, "a pack gives back any of its tensors, bit for bit") {
    const packed_weights packed = pack_all();
    CHECK((packed.desc() == codes.desc() && packed.held().scales == how.scales));
    CHECK((packed.held().zero_points == how.zero_points && !packed.held().offsets));
    const host_tensor own_codes = poisoned(codes.arrangement());
    const host_tensor own_scales = poisoned(scales.arrangement());
    const host_tensor own_points = poisoned(zero_points.arrangement());
    packed.unpack(on, own_codes.view(), {.zero_points = own_points.view()});
    packed.unpack(on, {}, {own_scales.view()});
    CHECK((own_codes.same_bytes(codes) && own_scales.same_bytes(scales) && own_points.same_bytes(zero_points)));

    check_refused([&] { packed.unpack(on, {}, {.offsets = own_scales.view()}); }, {"offsets", "no such tensor"});
    check_refused([&] { packed.unpack(on, {}, {slice(own_scales.view(), 0, 0, 2)}); }, {"expected f16[3, 22]"});
    const packed_weights bare = layer.pack_weights(on, codes.view());
    CHECK(!bare.held().scales);
    check_refused([&] { bare.unpack(on, own_codes.view(), {own_scales.view()}); }, {"scales", "no such tensor"});
}

TEST_SUITE_END();
} // namespace primlet::test
