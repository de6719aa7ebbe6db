// The only user of NumPy's C API.
#pragma once

#include "arrays.hpp"

namespace primlet::python::numpy {

void load();

bool is_array(nb::handle given);
bool is_scalar(nb::handle given);

/// Copies only what primlet cannot address: unaligned elements, and those in the other byte order.
array borrow(nb::handle given, std::string_view name, access mode);
void finish_writing(const array& output);

array allocate(const primlet_tensor_desc& desc, bool zeroed);
array allocate_strided(const primlet_view& layout); ///< It must have no gaps.
primlet_type type_from(nb::handle dtype);

} // namespace primlet::python::numpy
