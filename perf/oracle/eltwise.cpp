#include "oracle/eltwise.hpp"

#include "oracle/sampling.hpp"

#include <primlet/names.hpp>

namespace primlet::oracle {

mismatch check_eltwise(const primlet_post_op& function, const const_view& x, const const_view& y,
                       const const_view& output, double samples) {
    const dims shape = output.shape();
    const strided_values xs{x, shape};
    const strided_values ys{y ? y : x, shape};
    const strided_values actual{output, shape};
    const bool is_gated = y && names::find(names::binary_functions, function.function) == nullptr;
    return check_elements(output, samples, [&](const dims& index) {
        estimate expected = apply(function, {xs.at(index)}, ys.at(index)).stored_as(f32);
        if (is_gated)
            expected = apply({PRIMLET_MUL, 0, 0}, expected, ys.at(index));
        return expected.stored_as(output.type()).compare("dst", index, actual.at(index));
    });
}

} // namespace primlet::oracle
