// Reads plain Python values, and refuses in the library's manner: what was given, and what was expected.
#pragma once

#include <nanobind/nanobind.h>
#include <primlet/primlet.h>

#include <cfenv>
#include <sstream>
#include <string_view>

namespace primlet::python {

namespace nb = nanobind;

template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream out;
    (out << ... << parts);
    return out.str();
}

template <class... Parts>
[[noreturn]] void wrong_value(const Parts&... parts) {
    throw nb::value_error(text(parts...).c_str());
}

template <class... Parts>
[[noreturn]] void wrong_type(const Parts&... parts) {
    throw nb::type_error(text(parts...).c_str());
}

inline std::string shown(nb::handle value) { return nb::repr(value).c_str(); }

/// Owns the result of a call to Python's C API, or throws its error.
template <class Object>
nb::object checked(Object* result) {
    if (result == nullptr)
        nb::raise_python_error();
    return nb::steal(reinterpret_cast<PyObject*>(result));
}

inline bool is_sequence(nb::handle value) {
    return nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value);
}

inline std::string_view string_from(nb::handle value, std::string_view name) {
    if (!nb::isinstance<nb::str>(value))
        wrong_type(name, " is ", shown(value), ", expected a string");
    Py_ssize_t size = 0;
    const char* characters = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
    if (characters == nullptr)
        nb::raise_python_error();
    return {characters, static_cast<std::size_t>(size)};
}

inline std::int64_t integer_from(nb::handle value, std::string_view name) {
    if (PyIndex_Check(value.ptr()) == 0)
        wrong_type(name, " is ", shown(value), ", expected an integer");
    int overflow = 0;
    const std::int64_t result = PyLong_AsLongLongAndOverflow(checked(PyNumber_Index(value.ptr())).ptr(), &overflow);
    if (overflow != 0)
        wrong_value(name, " is ", shown(value), ", expected at most 64 bits");
    return result;
}

inline double real_from(nb::handle value, std::string_view name) {
    const double result = PyFloat_AsDouble(value.ptr());
    if (result == -1 && PyErr_Occurred() != nullptr) {
        PyErr_Clear();
        wrong_type(name, " is ", shown(value), ", expected a real number");
    }
    return result;
}

/// Rounds to nearest, whatever floating-point mode the host has set.
inline float narrowed(double value) {
    std::fenv_t mode{};
    std::fegetenv(&mode);
    std::fesetenv(FE_DFL_ENV);
    const volatile double wide = value; // Or the compiler may move the conversion across the changes of mode.
    const volatile auto result = static_cast<float>(wide);
    std::fesetenv(&mode);
    return result;
}

inline void check_rank(std::size_t rank, std::string_view name) {
    if (rank > PRIMLET_MAX_RANK)
        wrong_value(name, " has ", rank, " dimensions, expected at most ", PRIMLET_MAX_RANK);
}

/// A size of None is dynamic.
inline primlet_tensor_desc desc_from(primlet_type type, nb::handle shape, std::string_view name) {
    if (!is_sequence(shape))
        wrong_type(name, " has shape ", shown(shape), ", expected a tuple of sizes");
    const nb::tuple sizes{shape};
    check_rank(sizes.size(), name);
    primlet_tensor_desc desc{type, 0, {}};
    for (const nb::handle size : sizes)
        desc.dims[desc.rank++] = size.is_none() ? PRIMLET_DYNAMIC : integer_from(size, "a size");
    return desc;
}

inline nb::object shape_of(const primlet_tensor_desc& desc) {
    nb::object shape = checked(PyTuple_New(desc.rank));
    for (int axis = 0; axis < desc.rank; ++axis) {
        nb::object size = desc.dims[axis] == PRIMLET_DYNAMIC ? nb::none() : nb::cast(desc.dims[axis]);
        PyTuple_SetItem(shape.ptr(), axis, size.release().ptr());
    }
    return shape;
}

} // namespace primlet::python
