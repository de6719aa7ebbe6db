// The Arm part of cpu/simd/fields.hpp.
#pragma once

#include "cpu/simd/portable/fields.hpp"
