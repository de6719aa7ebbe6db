// Inputs that show every fault of a conversion.
#pragma once

#include "oracle/formats.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {

inline constexpr std::array fp8_types{f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz};

/// Every code of a type of 8 or 16 bits, in rows of 256.
inline host_tensor every_code(data_type type) {
    const int bytes = bits_of(type) / 8;
    host_tensor codes = guarded({type, {bytes == 1 ? 1 : 256, 256}});
    for (std::size_t place = 0; place < codes.size_bytes(); ++place)
        codes.begin()[place] = static_cast<std::byte>(place / bytes >> place % bytes * 8);
    return codes;
}

/// Each value of a small type, each midpoint between neighbours, the `Real` on either side of them, and the extremes.
template <class Real>
std::vector<Real> rounding_boundaries(data_type type) {
    using limits = std::numeric_limits<Real>;
    const host_tensor codes = every_code(type);
    const oracle::element_reader values{codes.view()};
    std::vector<Real> inputs{limits::quiet_NaN(), limits::signaling_NaN(), limits::infinity(),
                             limits::max(),       limits::min(),           limits::denorm_min()};
    for (std::int64_t code = 0; code < oracle::element_count(codes.desc().shape()); ++code) {
        if (!(values[code] >= 0) || std::isinf(values[code]))
            continue;
        const double step = type == s8 || type == u8 ? 1 : oracle::ulp(type, values[code]);
        for (const Real point : {static_cast<Real>(values[code]), static_cast<Real>(values[code] + step / 2)})
            inputs.insert(inputs.end(),
                          {std::nextafter(point, Real{0}), point, std::nextafter(point, limits::infinity())});
    }
    for (std::size_t index = inputs.size(); index-- > 0;)
        inputs.push_back(-inputs[index]);
    return inputs;
}

} // namespace primlet::test
