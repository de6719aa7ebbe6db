#include "oracle/rope.hpp"

#include "oracle/sampling.hpp"

#include <cmath>

namespace primlet::oracle {

mismatch check_rope(const rope::desc& how, const rope::args& done, double samples) {
    const dims shape = done.dst.shape();
    const std::size_t last = shape.size() - 1;
    const std::int64_t pairs = (how.rotated != 0 ? how.rotated : shape[last]) / 2;
    const bool interleaved = how.pairing == rope_pairing::interleaved;
    const auto leading = [&](const dims& all) { return dims{std::ranges::subrange(all.begin(), all.begin() + last)}; };
    const strided_values src{done.src, shape};
    const strided_values positions{done.positions, leading(shape)};
    const strided_values actual{done.dst, shape};

    const auto rotated = [&](const dims& index) -> estimate {
        const std::int64_t column = index[last];
        const std::int64_t pair = interleaved ? column / 2 : column % pairs;
        const bool is_second = interleaved ? column % 2 == 1 : column >= pairs;
        dims partner = index;
        partner[last] += (is_second ? -1 : 1) * (interleaved ? 1 : pairs);

        const double position = positions.at(leading(index));
        const long double angle = position * std::pow<long double>(how.base, -static_cast<long double>(pair) / pairs);
        const auto from = [&](const const_view& table) {
            return strided_values{table, table.shape()}.at({static_cast<std::int64_t>(position), pair});
        };
        const double cos = done.cos ? from(done.cos) : static_cast<double>(std::cos(angle));
        const double sin = done.sin ? from(done.sin) : static_cast<double>(std::sin(angle));
        const double own = src.at(index);
        const double other = is_second ? src.at(partner) : -src.at(partner);
        const double bound = 8 * epsilon + std::abs(position) * 0x1p-46;
        return {own * cos + other * sin, bound * (std::abs(own) + std::abs(other))};
    };
    return check_elements(done.dst, samples, [&](const dims& index) {
        const estimate expected = index[last] < 2 * pairs ? rotated(index) : estimate{src.at(index)};
        return expected.stored_as(done.dst.type()).compare("dst", index, actual.at(index));
    });
}

} // namespace primlet::oracle
