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
nb::handle blocks_type;

/// Nibbles and Blocks hold elements of their own type in an array of bytes.
bool is_encoded(nb::handle given) { return given.type().is(nibbles_type) || given.type().is(blocks_type); }

bool has_blocks(primlet_type type) { return primlet_block_elements(type) != 0; }

bool has_nibbles(primlet_type type) { return type == PRIMLET_S4 || type == PRIMLET_U4; }

/// `dense` has been through primlet_view_init, so this cannot overflow.
std::int64_t bytes_of(const primlet_view& dense) {
    std::int64_t count = 1;
    for (int axis = 0; axis < dense.desc.rank; ++axis)
        count *= dense.desc.dims[axis];
    const primlet_type type = dense.desc.type;
    if (has_blocks(type))
        return count / primlet_block_elements(type) * primlet_block_bytes(type);
    return (count * primlet_type_bits(type) + 7) / 8;
}

bool is_dense(const primlet_view& view) {
    std::int64_t pitch = 1;
    bool has_gaps = false;
    for (int axis = view.desc.rank - 1; axis >= 0; pitch *= view.desc.dims[axis--])
        has_gaps |= view.desc.dims[axis] > 1 && view.strides[axis] != pitch;
    return !has_gaps || pitch == 0;
}

void swap_last_two(std::int64_t* values, int rank) { std::swap(values[rank - 2], values[rank - 1]); }

array borrow_plain(nb::handle given, std::string_view name, access mode) {
    const bool is_tensor = !numpy::is_array(given) && torch::is_tensor(given);
    return is_tensor ? torch::borrow(given, name, mode) : numpy::borrow(given, name, mode);
}

void check_nibbles(const primlet_view& bytes, const primlet_view& dense, std::string_view name) {
    if (!has_nibbles(dense.desc.type))
        wrong_type(name, " holds nibbles of ", primlet_type_name(dense.desc.type), ", expected s4 or u4");
    if (bytes.desc.type != PRIMLET_U8 || bytes.desc.rank != 1 || bytes.desc.dims[0] != bytes_of(dense) ||
        !is_dense(bytes))
        wrong_value(name, " has the wrong data for its nibbles, expected a dense 1-D uint8 array of ", bytes_of(dense),
                    " bytes");
}

void check_blocks(const primlet_view& bytes, const primlet_view& dense, std::string_view name) {
    const primlet_tensor_desc& desc = dense.desc;
    const char* const type = primlet_type_name(desc.type);
    if (!has_blocks(desc.type))
        wrong_type(name, " holds blocks of ", type, ", expected a block type such as q4_k");
    const int elements = primlet_block_elements(desc.type);
    if (desc.rank == 0 || desc.dims[desc.rank - 1] % elements != 0)
        wrong_value(name, " has shape ", shown(shape_of(desc)), ", expected a last size that is a multiple of ",
                    elements, ", the block of ", type);
    if (bytes.desc.type != PRIMLET_U8)
        wrong_type(name, " has data of ", primlet_type_name(bytes.desc.type), ", expected uint8");
    if (!is_dense(bytes))
        wrong_value(name, " has data with gaps or in another order, expected dense row-major bytes");
    if (bytes_of(bytes) != bytes_of(dense))
        wrong_value(name, " has ", bytes_of(bytes), " bytes, expected ", bytes_of(dense), " for ", type, " of shape ",
                    shown(shape_of(desc)));
    // A GGUF file lists sizes innermost first, and a shape in that order has as many bytes as the right one.
    const int block_bytes = primlet_block_bytes(desc.type);
    const std::int64_t row_bytes = desc.dims[desc.rank - 1] / elements * block_bytes;
    if (const std::int64_t given = bytes.desc.rank > 1 ? bytes.desc.dims[bytes.desc.rank - 1] : row_bytes;
        given != row_bytes && given != block_bytes)
        wrong_value(name, " has rows of ", given, " bytes, expected ", row_bytes, " for ", type, " of shape ",
                    shown(shape_of(desc)));
}

array borrow_encoded(nb::handle given, std::string_view name, access mode) {
    array result = borrow_plain(nb::getattr(given, "data"), name, mode);
    const primlet_view bytes = result.view;
    primlet_tensor_desc stored = desc_from(type_from(nb::getattr(given, "dtype")), nb::getattr(given, "shape"), name);
    const bool is_transposed = nb::cast<bool>(nb::getattr(given, "transposed")) && stored.rank >= 2;
    if (is_transposed)
        swap_last_two(stored.dims, stored.rank);
    check(primlet_view_init(&result.view, bytes.data, &stored));
    (given.type().is(blocks_type) ? check_blocks : check_nibbles)(bytes, result.view, name);
    if (is_transposed) {
        swap_last_two(result.view.desc.dims, stored.rank);
        swap_last_two(result.view.strides, stored.rank);
    }
    result.object = nb::borrow(given);
    return result;
}

} // namespace

array borrow(nb::handle given, std::string_view name, access mode) {
    return is_encoded(given) ? borrow_encoded(given, name, mode) : borrow_plain(given, name, mode);
}

void finish_writing(const array& output) {
    output.is_torch ? torch::finish_writing(output) : numpy::finish_writing(output);
}

array allocate_like(const array& model, const primlet_tensor_desc& desc, bool zeroed) {
    if (!has_nibbles(desc.type) && !has_blocks(desc.type))
        return model.is_torch ? torch::allocate_like(model, desc, zeroed) : numpy::allocate(desc, zeroed);
    primlet_view encoded{};
    check(primlet_view_init(&encoded, nullptr, &desc));
    // Zeroed, since half of the last byte may never be written.
    array result = allocate_like(model, {PRIMLET_U8, 1, {bytes_of(encoded)}}, true);
    encoded.data = result.view.data;
    result.view = encoded;
    const nb::handle type = has_blocks(desc.type) ? blocks_type : nibbles_type;
    const nb::object fields = nb::make_tuple(result.storage, primlet_type_name(desc.type), shape_of(desc));
    result.object = checked(unless_exiting([&] { return PyObject_CallObject(type.ptr(), fields.ptr()); }));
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
    if (numpy::is_array(given) || numpy::is_scalar(given) || is_encoded(given) || torch::is_tensor(given))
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
    const nb::module_ types = nb::module_::import_("primlet._types");
    nibbles_type = nb::getattr(types, "Nibbles").release();
    blocks_type = nb::getattr(types, "Blocks").release();
}

} // namespace primlet::python
