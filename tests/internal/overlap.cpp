#include "core/overlap.hpp"
#include "support/support.hpp"

#include <set>

namespace primlet::test {
namespace {

using core::overlap;

core::tensor checked(const const_view& tensor) {
    core::tensor result;
    core::check_view({}, tensor.raw(), result);
    return result;
}

std::multiset<const std::byte*> bytes_of(const const_view& tensor) {
    const int width = bits_of(tensor.type()) / 8;
    std::multiset<const std::byte*> bytes;
    oracle::walker place{tensor, tensor.shape()};
    for (std::int64_t left = oracle::element_count(tensor.shape()); left > 0; --left, place.advance())
        for (int part = 0; part < width; ++part)
            bytes.insert(static_cast<const std::byte*>(tensor.data()) + place.offset() * width + part);
    return bytes;
}

} // namespace

TEST_CASE("overlap agrees with listing every byte") {
    std::vector<std::int32_t> buffer(4000);
    oracle::random_bits random{1};
    const auto random_view = [&] {
        dims shape;
        dims strides;
        for (std::int64_t axes = random.below(4); axes > 0; --axes) {
            shape.push_back(random.below(5));
            strides.push_back(random.below(41) - 20);
        }
        return view(&buffer[2000 + random.below(20)], std::array{u8, f16, f32}[random.below(3)], shape, strides);
    };
    for (int round = 0; round < 20000; ++round) {
        const const_view a = random_view();
        const const_view b = random_view();
        if (!runs_next_case())
            continue;
        const std::multiset<const std::byte*> own = bytes_of(a);
        const auto verdict = [](bool shares) { return shares ? overlap::certain : overlap::none; };
        REQUIRE(core::overlap_within(checked(a)) == verdict(std::ranges::adjacent_find(own) != own.end()));
        REQUIRE(core::overlap_between(checked(a), checked(b)) ==
                verdict(std::ranges::any_of(bytes_of(b), [&](const std::byte* each) { return own.contains(each); })));
    }
}

TEST_CASE("any two slices of one large array are decided") {
    oracle::random_bits random{2};
    for (int round = 0; round < 5000; ++round) {
        // Two slices share an element if they share an index along each axis.
        const dims shape{1 + random.below(100'000), 1 + random.below(40), 1 + random.below(200'000)};
        const dims strides = oracle::dense_strides(shape);
        std::array<std::int64_t, 2> origins{};
        std::array<dims, 2> sizes;
        std::array<dims, 2> steps;
        bool shares = true;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            std::array<std::int64_t, 2> first{};
            for (const int side : {0, 1}) {
                first[side] = random.below(shape[axis]);
                steps[side].push_back(1 + random.below(6));
                sizes[side].push_back(1 + random.below((shape[axis] - 1 - first[side]) / steps[side][axis] + 1));
                origins[side] += first[side] * strides[axis];
            }
            const auto has = [&](int side, std::int64_t index) {
                const std::int64_t on = index - first[side];
                return on % steps[side][axis] == 0 && on / steps[side][axis] < sizes[side][axis];
            };
            bool meets = false;
            for (std::int64_t index = std::max(first[0], first[1]), end = index + 36; index < end; ++index)
                meets |= has(0, index) && has(1, index);
            shares &= meets;
            steps[0][axis] *= strides[axis];
            steps[1][axis] *= strides[axis];
        }
        const auto slice_of = [&](int side) {
            return checked(view(reinterpret_cast<float*>(4096 + 4 * origins[side]), sizes[side], steps[side]));
        };
        REQUIRE(core::overlap_between(slice_of(0), slice_of(1)) == (shares ? overlap::certain : overlap::none));
    }
}

} // namespace primlet::test
