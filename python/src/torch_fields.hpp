// Single fields of tensors whose types and layouts torch.compile has already checked.
#pragma once

#include "values.hpp"

namespace primlet::python::torch {

inline void* address_of(nb::handle tensor) {
    static const nb::handle name = checked(PyUnicode_InternFromString("data_ptr")).release();
    return PyLong_AsVoidPtr(checked(PyObject_CallMethodNoArgs(tensor.ptr(), name.ptr())).ptr());
}

/// PyTorch advances it at each write in place.
inline std::uint64_t version_of(nb::handle tensor) {
    static const nb::handle name = checked(PyUnicode_InternFromString("_version")).release();
    return nb::cast<std::uint64_t>(nb::getattr(tensor, name));
}

} // namespace primlet::python::torch
