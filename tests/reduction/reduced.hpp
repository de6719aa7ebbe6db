#pragma once

#include "support/support.hpp"

namespace primlet::test {

/// Reduces on the tested engine, into a dense tensor of T.
template <class T>
std::vector<T> reduced(reduce algorithm, const const_view& src, const dims& axes = {}) {
    const reduction primitive{tested_engine(),
                              {.src = src.desc(), .dst = type_of<T>, .algorithm = algorithm, .axes = axes}};
    const memory dst{tested_engine(), primitive.descriptor().dst()};
    primitive.execute(default_stream(), {.src = src, .dst = dst.view()});
    return dst.to_vector<T>(default_stream());
}

} // namespace primlet::test
