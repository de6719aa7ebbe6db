#pragma once

#include "oracle/estimate.hpp"

namespace primlet::oracle {

/// For output = f(x) or f(x, y); or f(x) * y, if there is a y and f takes none. It checks about `samples` elements.
mismatch check_eltwise(const primlet_post_op& function, const const_view& x, const const_view& y,
                       const const_view& output, double samples);

} // namespace primlet::oracle
