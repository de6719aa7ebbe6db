#include "core/overlap.hpp"
#include "support/support.hpp"

#include <set>

namespace primlet::test {
namespace {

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
        REQUIRE(core::provably_overlaps_itself(checked(a)) == (std::ranges::adjacent_find(own) != own.end()));
        REQUIRE(core::provably_overlap(checked(a), checked(b)) ==
                std::ranges::any_of(bytes_of(b), [&](const std::byte* each) { return own.contains(each); }));
    }
}

} // namespace primlet::test
