#pragma once

#include "oracle/estimate.hpp"

#include <primlet/rope.hpp>

namespace primlet::oracle {

mismatch check_rope(const rope::desc& how, const rope::args& done, double samples);

} // namespace primlet::oracle
