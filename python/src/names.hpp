// The C ABI's integers, by the names that Python uses. Most are those of <primlet/names.hpp>.
#pragma once

#include "values.hpp"

#include <array>
#include <vector>

namespace primlet::python {

/// What NumPy, ml_dtypes and PyTorch all call each primlet_type. Null for those that they do not store as primlet does.
inline constexpr auto dtype_names = [] {
    std::array<const char*, PRIMLET_MXFP4 + 1> names{};
    names[PRIMLET_F32] = "float32";
    names[PRIMLET_F64] = "float64";
    names[PRIMLET_F16] = "float16";
    names[PRIMLET_BF16] = "bfloat16";
    names[PRIMLET_F8_E4M3] = "float8_e4m3fn";
    names[PRIMLET_F8_E5M2] = "float8_e5m2";
    names[PRIMLET_F8_E4M3_FNUZ] = "float8_e4m3fnuz";
    names[PRIMLET_F8_E5M2_FNUZ] = "float8_e5m2fnuz";
    names[PRIMLET_S8] = "int8";
    names[PRIMLET_U8] = "uint8";
    names[PRIMLET_S16] = "int16";
    names[PRIMLET_U16] = "uint16";
    names[PRIMLET_S32] = "int32";
    names[PRIMLET_U32] = "uint32";
    names[PRIMLET_S64] = "int64";
    names[PRIMLET_U64] = "uint64";
    names[PRIMLET_BOOL] = "bool";
    return names;
}();

/// By primlet's name or NumPy's.
primlet_type type_named(std::string_view name);

primlet_op op_named(nb::handle name);

/// Such as "src", "weights_scales" or "post_op0".
primlet_slot slot_named(std::string_view name);

/// From a name, or a tuple of a name and its parameters, for which None means the default.
primlet_post_op function_from(nb::handle given);

void append_option(primlet_op op, std::string_view name, nb::handle value, std::vector<primlet_option>& options);

} // namespace primlet::python
