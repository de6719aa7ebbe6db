#include "numpy.hpp"

#include "gil.hpp"
#include "names.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>

namespace primlet::python::numpy {
namespace {

std::array<PyArray_Descr*, dtype_names.size()> dtypes{};

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

primlet_type type_of(PyArray_Descr* dtype, std::string_view name) {
    auto found = std::ranges::find(dtypes, dtype);
    if (found == dtypes.end()) // Such as long long, which is not int64 itself.
        found = std::ranges::find_if(
            dtypes, [=](PyArray_Descr* known) { return known != nullptr && PyArray_EquivTypes(known, dtype); });
    if (found == dtypes.end())
        wrong_type(name, " is ", shown(reinterpret_cast<PyObject*>(dtype)), ", expected a type that primlet has");
    return static_cast<primlet_type>(found - dtypes.begin());
}

array view_of(const nb::object& storage, std::string_view name) {
    PyArrayObject* const elements = as_array(storage);
    check_rank(PyArray_NDIM(elements), name);
    array result;
    result.object = result.storage = storage;
    result.view = {PyArray_DATA(elements), {type_of(PyArray_DESCR(elements), name), PyArray_NDIM(elements), {}}, {}};
    for (int axis = 0; axis < result.view.desc.rank; ++axis) {
        result.view.desc.dims[axis] = PyArray_DIM(elements, axis);
        result.view.strides[axis] = PyArray_STRIDE(elements, axis) / PyArray_ITEMSIZE(elements);
    }
    return result;
}

/// numpy.asarray drops a mask, also from an array within a list.
void refuse_masks(nb::handle given, std::string_view name, int depth = 0) {
    if (is_sequence(given) && depth < PRIMLET_MAX_RANK) {
        for (const nb::handle item : given)
            refuse_masks(item, name, depth + 1);
    } else if (is_array(given) && !PyArray_CheckExact(given.ptr())) {
        // NumPy imports this module only when it is first used.
        const nb::object masks = nb::steal(PyImport_GetModule(nb::str("numpy.ma").ptr()));
        if (masks.is_valid() && nb::isinstance(given, masks.attr("MaskedArray")))
            wrong_type(name, depth == 0 ? " is" : " holds",
                       " a masked array, whose mask primlet would ignore; expected filled() or compressed()");
    }
}

} // namespace

void load() {
    if (PyArray_ImportNumPyAPI() < 0)
        nb::raise_python_error();
    nb::module_::import_("ml_dtypes"); // It teaches NumPy the names of its types.
    for (std::size_t type = 0; type < dtypes.size(); ++type)
        if (dtype_names[type] != nullptr &&
            PyArray_DescrConverter(nb::str(dtype_names[type]).ptr(), &dtypes[type]) == 0)
            nb::raise_python_error();
}

bool is_array(nb::handle given) { return PyArray_Check(given.ptr()); }

bool is_scalar(nb::handle given) { return PyArray_IsScalar(given.ptr(), Generic); }

array borrow(nb::handle given, std::string_view name, access mode) {
    if (mode == access::write && !is_array(given))
        wrong_type(name, " is a ", nb::inst_name(given).c_str(), ", expected an array or a tensor to write to");
    if (mode == access::write && !PyArray_ISWRITEABLE(as_array(given)))
        wrong_value(name, " is read-only, expected a writable array");
    if (mode != access::describe)
        refuse_masks(given, name);
    if (is_array(given) && PyArray_ISBEHAVED_RO(as_array(given)))
        return view_of(nb::borrow(given), name);
    const nb::object converted =
        checked(unless_exiting([&] { return PyArray_FROM_OF(given.ptr(), NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED); }));
    refuse_masks(converted, name); // An object's __array__ may give one too.
    array copy = view_of(converted, name);
    copy.object = copy.original = nb::borrow(given);
    return copy;
}

void finish_writing(const array& output) {
    if (output.original.is_valid() &&
        unless_exiting([&] { return PyArray_CopyInto(as_array(output.original), as_array(output.storage)); }) < 0)
        nb::raise_python_error();
}

array allocate(const primlet_tensor_desc& desc, bool zeroed) {
    PyArray_Descr* const dtype = dtypes[desc.type];
    Py_INCREF(dtype); // Either call takes over a reference.
    const auto make = [&] { return (zeroed ? PyArray_Zeros : PyArray_Empty)(desc.rank, desc.dims, dtype, 0); };
    return view_of(checked(unless_exiting(make)), "the result");
}

array allocate_strided(const primlet_view& layout) {
    const primlet_tensor_desc& desc = layout.desc;
    std::array<npy_intp, PRIMLET_MAX_RANK> strides{};
    for (int axis = 0; axis < desc.rank; ++axis)
        strides[axis] = layout.strides[axis] * (primlet_type_bits(desc.type) / 8);
    PyArray_Descr* const dtype = dtypes[desc.type];
    Py_INCREF(dtype); // The call takes over a reference.
    const auto make = [&] {
        return PyArray_NewFromDescr(&PyArray_Type, dtype, desc.rank, desc.dims, strides.data(), nullptr, 0, nullptr);
    };
    return view_of(checked(unless_exiting(make)), "the result");
}

primlet_type type_from(nb::handle dtype) {
    PyArray_Descr* converted = nullptr;
    PyArray_DescrConverter(dtype.ptr(), &converted);
    const nb::object owner = checked(converted);
    return type_of(converted, "the type");
}

} // namespace primlet::python::numpy
