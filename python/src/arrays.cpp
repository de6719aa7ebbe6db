#include "arrays.hpp"

#include "gil.hpp"
#include "names.hpp"
#include "numpy.hpp"
#include "torch.hpp"

#include <primlet/error.hpp>

#include <algorithm>

namespace primlet::python {
namespace {

nb::handle nibbles_type;

bool is_nibbles(nb::handle given) { return given.type().is(nibbles_type); }

/// `dense` has been through primlet_view_init, so this cannot overflow.
std::int64_t bytes_of_nibbles(const primlet_view& dense) {
    std::int64_t count = 1;
    for (int axis = 0; axis < dense.desc.rank; ++axis)
        count *= dense.desc.dims[axis];
    return (count + 1) / 2;
}

array borrow_plain(nb::handle given, std::string_view name, access mode) {
    const bool is_tensor = !numpy::is_array(given) && torch::is_tensor(given);
    return is_tensor ? torch::borrow(given, name, mode) : numpy::borrow(given, name, mode);
}

array borrow_nibbles(nb::handle given, std::string_view name, access mode) {
    array result = borrow_plain(nb::getattr(given, "data"), name, mode);
    const primlet_view bytes = result.view;
    const primlet_tensor_desc desc =
        desc_from(type_from(nb::getattr(given, "dtype")), nb::getattr(given, "shape"), name);
    if (primlet_type_bits(desc.type) != 4)
        wrong_type(name, " holds nibbles of ", primlet_type_name(desc.type), ", expected s4 or u4");
    check(primlet_view_init(&result.view, bytes.data, &desc));
    const std::int64_t needed = bytes_of_nibbles(result.view);
    if (bytes.desc.type != PRIMLET_U8 || bytes.desc.rank != 1 || bytes.desc.dims[0] != needed ||
        (needed > 1 && bytes.strides[0] != 1))
        wrong_value(name, " has the wrong data for its nibbles, expected a dense 1-D uint8 array of ", needed,
                    " bytes");
    result.object = nb::borrow(given);
    return result;
}

} // namespace

array borrow(nb::handle given, std::string_view name, access mode) {
    return is_nibbles(given) ? borrow_nibbles(given, name, mode) : borrow_plain(given, name, mode);
}

void finish_writing(const array& output) {
    output.is_torch ? torch::finish_writing(output) : numpy::finish_writing(output);
}

array allocate_like(const array& model, const primlet_tensor_desc& desc, bool zeroed) {
    if (primlet_type_bits(desc.type) != 4)
        return model.is_torch ? torch::allocate_like(model, desc, zeroed) : numpy::allocate(desc, zeroed);
    primlet_view nibbles{};
    check(primlet_view_init(&nibbles, nullptr, &desc));
    // Zeroed, since half of the last byte may never be written.
    array result = allocate_like(model, {PRIMLET_U8, 1, {bytes_of_nibbles(nibbles)}}, true);
    nibbles.data = result.view.data;
    result.view = nibbles;
    const nb::object fields = nb::make_tuple(result.storage, primlet_type_name(desc.type), shape_of(desc));
    result.object = checked(unless_exiting([&] { return PyObject_CallObject(nibbles_type.ptr(), fields.ptr()); }));
    return result;
}

array allocate_channels_last_like(const array& model, const primlet_tensor_desc& desc) {
    primlet_tensor_desc in_memory = desc;
    std::rotate(in_memory.dims + 1, in_memory.dims + 2, in_memory.dims + desc.rank);
    primlet_view layout{};
    check(primlet_view_init(&layout, nullptr, &in_memory));
    std::rotate(layout.strides + 1, layout.strides + desc.rank - 1, layout.strides + desc.rank);
    layout.desc = desc;
    return model.is_torch ? torch::allocate_strided_like(model, layout) : numpy::allocate_strided(layout);
}

bool is_channels_last(const primlet_view& image) {
    const primlet_tensor_desc& desc = image.desc;
    return desc.rank > 2 && desc.dims[1] > 1 && image.strides[1] == 1 &&
           std::any_of(desc.dims + 2, desc.dims + desc.rank, [](std::int64_t size) { return size > 1; });
}

array scalar_beside(const array& model, double value) {
    if (model.engine != "cpu")
        return torch::scalar_beside(model, value);
    array result = numpy::allocate({PRIMLET_F32, 0, {}}, false);
    *static_cast<float*>(result.view.data) = narrowed(value);
    return result;
}

primlet_type type_from(nb::handle dtype) {
    if (nb::isinstance<nb::str>(dtype))
        return type_named(string_from(dtype, "the type"));
    if (dtype.is_none()) // NumPy would take it for float64.
        wrong_type("the type is None, expected a dtype or its name");
    return torch::is_dtype(dtype) ? torch::type_from(dtype, "the type") : numpy::type_from(dtype);
}

primlet_tensor_desc describe(nb::handle given, std::string_view name) {
    if (numpy::is_array(given) || numpy::is_scalar(given) || is_nibbles(given) || torch::is_tensor(given))
        return borrow(given, name, access::describe).view.desc;
    if (nb::isinstance<nb::float_>(given))
        return {PRIMLET_F32, 0, {}};
    if (!is_sequence(given))
        return {type_from(given), PRIMLET_INFERRED_RANK, {}};
    const nb::tuple pair{given};
    if (pair.size() != 2)
        wrong_type(name, " is ", shown(given), ", expected a type and a shape, or an array");
    return desc_from(type_from(pair[0]), pair[1], name);
}

void load_array_libraries() {
    numpy::load();
    nibbles_type = nb::getattr(nb::module_::import_("primlet._types"), "Nibbles").release();
}

} // namespace primlet::python
