#include "torch.hpp"

#include "gil.hpp"
#include "names.hpp"

#include <nanobind/ndarray.h>
#include <primlet/error.hpp>

#include <algorithm>
#include <cstring>

namespace primlet::python::torch {
namespace {

using namespace nb::literals;

/// Looked up once, since a small call would spend most of its time on them. They are never released.
struct library {
    nb::handle cuda, tensor_type, dtype_type, to_dlpack, is_grad_enabled, increment_version;
    nb::handle dtype_name, requires_grad_name, is_neg_name, new_empty_name, new_zeros_name, data_ptr_name,
        size_and_dtype;
    nb::handle parameter_type, forward_ad, level_name, raw_stream;
    std::array<nb::handle, 4> mode_tests; ///< Each is true or above 0 while PyTorch records or transforms its calls.
    std::array<PyObject*, dtype_names.size()> dtypes{};
};

library pytorch;

/// False until the program has imported PyTorch.
bool is_loaded() {
    if (pytorch.tensor_type.is_valid())
        return true;
    const nb::object module = nb::steal(PyImport_GetModule(nb::str("torch").ptr()));
    if (!module.is_valid() || !nb::hasattr(module, "Tensor"))
        return false;
    const auto kept = [](nb::object object) { return object.release(); };
    const auto interned = [](const char* name) { return checked(PyUnicode_InternFromString(name)).release(); };
    // A mode that a later PyTorch has dropped is never on, which is what bool() says.
    const auto mode_test = [&](const char* name) {
        return kept(nb::getattr(module.attr("_C"), name, reinterpret_cast<PyObject*>(&PyBool_Type)));
    };
    library found{kept(module.attr("cuda")),
                  kept(module.attr("Tensor")),
                  kept(module.attr("dtype")),
                  kept(module.attr("to_dlpack")),
                  kept(module.attr("is_grad_enabled")),
                  kept(module.attr("autograd").attr("graph").attr("increment_version")),
                  interned("dtype"),
                  interned("requires_grad"),
                  interned("is_neg"),
                  interned("new_empty"),
                  interned("new_zeros"),
                  interned("data_ptr"),
                  kept(nb::make_tuple(interned("size"), interned("dtype"))),
                  kept(module.attr("nn").attr("Parameter")),
                  kept(module.attr("autograd").attr("forward_ad")),
                  interned("_current_level"),
                  kept(nb::getattr(module.attr("_C"), "_cuda_getCurrentRawStream", nb::none())),
                  {mode_test("_is_tracing"), mode_test("_len_torch_dispatch_stack"),
                   mode_test("_is_torch_function_mode_enabled"), mode_test("_are_functorch_transforms_active")}};
    for (std::size_t type = 0; type < dtype_names.size(); ++type)
        if (dtype_names[type] != nullptr)
            found.dtypes[type] = kept(module.attr(dtype_names[type])).ptr();
    pytorch = found;
    return true;
}

bool is_true(const nb::object& flag) { return flag.ptr() == Py_True; }

/// A quick test, which spares nearly all calls the full one.
bool is_surely_plain(nb::handle tensor) {
    return (tensor.type().is(pytorch.tensor_type) || tensor.type().is(pytorch.parameter_type)) &&
           !(is_true(tensor.attr(pytorch.requires_grad_name)) && is_true(pytorch.is_grad_enabled())) &&
           nb::cast<int>(pytorch.forward_ad.attr(pytorch.level_name)) < 0 &&
           std::ranges::none_of(pytorch.mode_tests, [](nb::handle test) { return PyObject_IsTrue(test().ptr()) != 0; });
}

nb::object exported(nb::handle tensor, std::string_view name) try {
    return pytorch.to_dlpack(tensor);
} catch (const nb::python_error& failure) {
    if (!failure.matches(PyExc_Exception))
        throw;
    wrong_type(name, " is a tensor that DLPack cannot show: ", nb::str(failure.value()).c_str());
}

std::string engine_of(const nb::dlpack::device& where, std::string_view name) {
    if (where.device_type == nb::device::cpu::value || where.device_type == nb::device::cuda_host::value)
        return "cpu";
    if (where.device_type != nb::device::cuda::value && where.device_type != nb::device::rocm::value)
        wrong_value(name, " is on DLPack's device type ", where.device_type, ", expected the CPU, CUDA or ROCm");
    return (where.device_type == nb::device::cuda::value ? "cuda:" : "rocm:") + std::to_string(where.device_id);
}

/// Points the array's view at its storage.
void show_storage(array& result, primlet_type type, std::string_view name) {
    result.lease = exported(result.storage, name);
    const auto* const seen = static_cast<nb::dlpack::dltensor*>(PyCapsule_GetPointer(result.lease.ptr(), "dltensor"));
    if (seen == nullptr)
        nb::raise_python_error();
    check_rank(seen->ndim, name);
    result.engine = engine_of(seen->device, name);
    result.device = seen->device.device_id;
    primlet_tensor_desc desc{type, seen->ndim, {}};
    std::copy_n(seen->shape, seen->ndim, desc.dims);
    check(primlet_view_init(&result.view, static_cast<std::byte*>(seen->data) + seen->byte_offset, &desc));
    if (seen->strides != nullptr)
        std::copy_n(seen->strides, seen->ndim, result.view.strides);
}

/// A tensor that was just made is dense, so its address says all.
array fresh(const nb::object& tensor, const array& model, const primlet_tensor_desc& desc) {
    array result{{}, tensor, tensor, {}, {}, true, model.engine, model.device};
    check(primlet_view_init(&result.view, PyLong_AsVoidPtr(tensor.attr(pytorch.data_ptr_name)().ptr()), &desc));
    return result;
}

} // namespace

bool is_tensor(nb::handle given) {
    return is_loaded() && PyObject_TypeCheck(given.ptr(), reinterpret_cast<PyTypeObject*>(pytorch.tensor_type.ptr()));
}

bool is_dtype(nb::handle given) { return is_loaded() && given.type().is(pytorch.dtype_type); }

primlet_type type_from(nb::handle dtype, std::string_view name) {
    const auto found = std::ranges::find(pytorch.dtypes, dtype.ptr());
    if (found == pytorch.dtypes.end())
        wrong_type(name, " is ", shown(dtype), ", expected a type that primlet has");
    return static_cast<primlet_type>(found - pytorch.dtypes.begin());
}

array borrow(nb::handle tensor, std::string_view name, access mode) {
    const primlet_type type = type_from(nb::getattr(tensor, pytorch.dtype_name), name);
    if (mode != access::describe && !is_surely_plain(tensor))
        nb::module_::import_("primlet._pytorch").attr("refuse_unfaithful")(nb::str(name.data(), name.size()), tensor);
    array result{{}, nb::borrow(tensor), nb::borrow(tensor), {}, {}, true};
    if (is_true(tensor.attr(pytorch.is_neg_name)())) { // DLPack would drop the sign.
        if (mode == access::write)
            wrong_value(name, " is a negated view, expected a plain tensor");
        result.storage = tensor.attr("resolve_neg")();
    }
    show_storage(result, type, name);
    // A file that is mapped as it lies may leave its tensors at any address.
    if (mode != access::describe &&
        reinterpret_cast<std::uintptr_t>(result.view.data) % (primlet_type_bits(type) / 8) != 0) {
        result.storage = result.storage.attr("clone")();
        result.original = nb::borrow(tensor);
        show_storage(result, type, name);
    }
    return result;
}

void finish_writing(const array& output) {
    if (output.original.is_valid())
        output.original.attr("copy_")(output.storage);
    else if (output.lease.is_valid()) // So that autograd notices, if it had saved the old values.
        checked(
            unless_exiting([&] { return PyObject_CallOneArg(pytorch.increment_version.ptr(), output.storage.ptr()); }));
}

array allocate_like(const array& model, const primlet_tensor_desc& desc, bool zeroed) {
    const nb::object shape = shape_of(desc);
    const bool zeroed_here = zeroed && desc.rank == 0 && model.engine == "cpu"; // It is quicker.
    const nb::handle method = zeroed && !zeroed_here ? pytorch.new_zeros_name : pytorch.new_empty_name;
    // As a keyword, the size takes PyTorch a third less time.
    const std::array arguments{model.storage.ptr(), shape.ptr(), pytorch.dtypes[desc.type]};
    array result =
        fresh(checked(PyObject_VectorcallMethod(method.ptr(), arguments.data(), 1, pytorch.size_and_dtype.ptr())),
              model, desc);
    if (zeroed_here)
        std::memset(result.view.data, 0, primlet_type_bits(desc.type) / 8);
    return result;
}

array allocate_strided_like(const array& model, const primlet_view& layout) {
    primlet_tensor_desc strides = layout.desc;
    std::copy_n(layout.strides, strides.rank, strides.dims);
    const nb::handle dtype = pytorch.dtypes[layout.desc.type];
    array result =
        fresh(model.storage.attr("new_empty_strided")(shape_of(layout.desc), shape_of(strides), "dtype"_a = dtype),
              model, layout.desc);
    std::copy_n(layout.strides, strides.rank, result.view.strides);
    return result;
}

array scalar_beside(const array& model, double value) {
    const nb::handle f32 = pytorch.dtypes[PRIMLET_F32];
    return fresh(model.storage.attr("new_full")(nb::tuple(), narrowed(value), "dtype"_a = f32), model,
                 {PRIMLET_F32, 0, {}});
}

array copy_beside(const array& model, const array& on_host) {
    const primlet_tensor_desc& desc = on_host.view.desc;
    const nb::handle dtype = pytorch.dtypes[desc.type];
    const nb::object values = on_host.storage.attr("tolist")();
    return fresh(desc.rank == 0 ? model.storage.attr("new_full")(nb::tuple(), values, "dtype"_a = dtype)
                                : model.storage.attr("new_tensor")(values, "dtype"_a = dtype),
                 model, desc);
}

void* current_stream(int device) {
    // The public function builds an object, which takes longer than a small kernel runs.
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(pytorch.raw_stream(device)));
}

bool current_stream_is_external(int device) {
    // PyTorch numbers its own streams, and knows any other by its address.
    const auto id = nb::cast<std::intptr_t>(pytorch.cuda.attr("current_stream")(device).attr("stream_id"));
    return id != 0 && id == reinterpret_cast<std::intptr_t>(current_stream(device));
}

void synchronize(int device) { pytorch.cuda.attr("synchronize")(device); }

void order_streams(int device, void* earlier, void* later) {
    const auto adopted = [&](void* native) {
        return native == nullptr
                   ? pytorch.cuda.attr("default_stream")(device)
                   : pytorch.cuda.attr("ExternalStream")(reinterpret_cast<std::uintptr_t>(native), device);
    };
    if (earlier != later)
        adopted(later).attr("wait_stream")(adopted(earlier));
}

} // namespace primlet::python::torch
