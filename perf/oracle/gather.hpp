#pragma once

#include "oracle/estimate.hpp"

#include <primlet/gather.hpp>

namespace primlet::oracle {

mismatch check_gather(const gather::args& done, double samples);

} // namespace primlet::oracle
