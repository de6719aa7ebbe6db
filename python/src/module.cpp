// primlet._core. Its stub, _core.pyi, describes it.
#include "call.hpp"
#include "fingerprint.hpp"
#include "functions.hpp"
#include "gil.hpp"
#include "lease.hpp"
#include "names.hpp"
#include "program.hpp"
#include "streams.hpp"
#include "torch_pool.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace primlet::python {
namespace {

using namespace nb::literals;

void translate(const std::exception_ptr& thrown, void* unsupported_error) try {
    std::rethrow_exception(thrown);
} catch (const error& failure) {
    const status code = failure.status();
    PyErr_Format(code == status::invalid_argument ? PyExc_ValueError
                 : code == status::unsupported    ? static_cast<PyObject*>(unsupported_error)
                 : code == status::out_of_memory  ? PyExc_MemoryError
                                                  : PyExc_RuntimeError,
                 "%s", failure.what());
}

/// A stream that remembers how it was asked for, which is what a pickle holds.
struct own_stream : stream {
    int asked_threads;
    bool is_adopted;
};

/// An immutable object's copies share it.
template <class Immutable>
void define_copies(nb::class_<Immutable>& type) {
    type.def("__copy__", [](const Immutable& self) { return self; });
    type.def("__deepcopy__", [](const Immutable& self, nb::handle /*memo*/) { return self; });
}

/// It gives what `describe` takes: a type and a shape, or the type alone of an output whose shape is inferred.
nb::object pair_of(const primlet_tensor_desc& desc) {
    if (desc.rank == PRIMLET_INFERRED_RANK)
        return nb::str(primlet_type_name(desc.type));
    return nb::make_tuple(primlet_type_name(desc.type), shape_of(desc));
}

void bind_engine(nb::module_& module) {
    nb::class_<engine> type{module, "Engine", "A processor: 'cpu', 'cuda:N' or 'rocm:N'."};
    type.def(
        "__init__",
        [](engine* self, const std::string& name, const std::optional<std::string>& max_isa) {
            new (self) engine{name, {max_isa.value_or("")}};
        },
        "name"_a = "cpu", nb::kw_only(), "max_isa"_a = nb::none());
    type.def_prop_ro("name", &engine::name).def_prop_ro("model", &engine::model).def_prop_ro("isa", &engine::isa);
    type.def_prop_ro("_max_isa", [](const engine& self) {
        return self.options().max_isa.empty() ? std::nullopt : std::optional{self.options().max_isa};
    });
    define_copies(type);
    type.def("__repr__", [](const engine& self) { return text("Engine('", self.name(), "')"); });
    for (const auto& [name, which] : {std::pair{"threads", property::threads},
                                      {"cores", property::cores},
                                      {"smt", property::smt},
                                      {"l1_bytes", property::l1_bytes},
                                      {"l2_bytes", property::l2_bytes},
                                      {"l3_bytes", property::l3_bytes},
                                      {"l3_groups", property::l3_groups},
                                      {"numa_nodes", property::numa_nodes}})
        type.def_prop_ro(name, [asked = which](const engine& self) { return self.query(asked); });
}

void bind_stream(nb::module_& module) {
    nb::class_<own_stream>{module, "Stream", "Threads or a GPU's queue, and scratch memory, for one call at a time."}
        .def(
            "__init__",
            [](own_stream* self, const engine& where, int threads, std::optional<std::uintptr_t> native) {
                stream_options options{.threads = threads};
                if (native)
                    options.native = reinterpret_cast<void*>(*native);
                new (self) own_stream{stream{where, std::move(options)}, threads, native.has_value()};
            },
            "engine"_a, nb::kw_only(), "threads"_a = 0, "native"_a = nb::none())
        .def_prop_ro("engine", [](const own_stream& self) { return self.engine(); })
        .def_prop_ro("threads", &own_stream::threads)
        .def_prop_ro("native", [](const own_stream& self) { return reinterpret_cast<std::uintptr_t>(self.native()); })
        .def_ro("_asked_threads", &own_stream::asked_threads)
        .def_ro("_is_adopted", &own_stream::is_adopted)
        .def("reserve_scratch", &own_stream::reserve_scratch, "size"_a)
        .def("wait", &own_stream::wait, nb::call_guard<gil_release>());
}

void bind_packed_weights(nb::module_& module) {
    nb::class_<packed_weights> type{module, "PackedWeights", "Weights in the layout that the kernels read."};
    type.def_prop_ro("nbytes", &packed_weights::size_bytes)
        .def_prop_ro("dtype", [](const packed_weights& self) { return primlet_type_name(self.desc().raw().type); })
        .def_prop_ro("shape", [](const packed_weights& self) { return shape_of(self.desc().raw()); })
        .def_prop_ro("_engine", [](const packed_weights& self) { return self.where; })
        .def_prop_ro("_layer", layer_of)
        .def_prop_ro("_recipe",
                     [](const packed_weights& self) { return self.recipe.is_valid() ? self.recipe : nb::none(); })
        .def("unpack", unpack,
             "The weights that were packed and their Quantization, bit for bit, in new NumPy arrays.");
    define_copies(type);
    module.def("pack_bytes", pack_bytes);
}

void bind_primitive(nb::module_& module) {
    nb::class_<primitive>{module, "Primitive"}
        .def("__init__",
             [](primitive* self, const engine& where, nb::handle op, const nb::dict& tensors, const nb::dict& options,
                const nb::list& post_ops) {
                 std::vector<primlet_post_op> chain;
                 for (const nb::handle step : post_ops)
                     chain.push_back(function_from(step));
                 const primlet_op id = op_named(op);
                 new (self) primitive{where, id, operands_from(tensors), options_from(id, options), chain};
             })
        .def_prop_ro("implementation", &primitive::implementation)
        .def("describe",
             [](const primitive& self, const std::string& name, const nb::dict& inputs) {
                 return pair_of(self.tensor(slot_named(name), operands_from(inputs)));
             })
        .def("scratch_size", [](const primitive& self, int threads,
                                const nb::dict& largest) { return self.scratch_size(threads, operands_from(largest)); })
        .def(
            "execute",
            [](const primitive& self, own_stream* on, const nb::dict& inputs, const nb::dict& outputs) {
                call current{inputs};
                current.add_outputs(self, outputs, current.input_operands());
                current.execute(self, on);
                return current.results();
            },
            "stream"_a.none(), "inputs"_a, "outputs"_a)
        .def(
            "pack_weights",
            [](const primitive& self, own_stream* on, const nb::dict& inputs, nb::handle memory, nb::handle recipe) {
                packed_weights packed = call{inputs}.pack_weights(self, on, memory);
                packed.recipe = nb::borrow(recipe);
                return packed;
            },
            "stream"_a.none(), "inputs"_a, "memory"_a = nb::none(), "recipe"_a = nb::none())
        .def("packed_size",
             [](const primitive& self, const nb::dict& sources) { return self.packed_size(operands_from(sources)); });
}

/// Some releases of torch.compile take nanobind's own kind of method for a plain function, and call it without its
/// object.
void make_methods_plain(nb::handle type) {
    const auto members = nb::cast<nb::dict>(type.attr("__dict__").attr("copy")());
    for (const auto [name, member] : members)
        if (std::string_view{Py_TYPE(member.ptr())->tp_name}.ends_with("nb_method") &&
            !string_from(name, "a method").starts_with("__"))
            nb::setattr(type, name, checked(PyInstanceMethod_New(member.ptr())));
}

void bind(nb::module_& module) {
    load_array_libraries();
    torch::watch_for_forks();
    nb::set_leak_warnings(false); // The library never prints unasked.
    const nb::handle unsupported = nb::getattr(nb::module_::import_("primlet._types"), "UnsupportedError").release();
    nb::register_exception_translator(translate, unsupported.ptr());
    bind_engine(module);
    bind_stream(module);
    bind_packed_weights(module);
    bind_primitive(module);
    bind_program(module);
    bind_leases(module);
    for (const char* type : {"Stream", "PackedWeights", "Primitive"})
        make_methods_plain(module.attr(type));
    module.def("describe", [](nb::handle given, const std::string& name) { return pair_of(describe(given, name)); });
    module.def("run", run, "op"_a, "inputs"_a, "options"_a, "outputs"_a, "dtype"_a.none());
    module.def("matmul", matmul, "inputs"_a, "options"_a, "out"_a.none(), "dtype"_a.none());
    module.def("masked_select", masked_select, "inputs"_a);
    module.def("fingerprint", fingerprint);
    module.def("digest", digest);
    module.def("set_num_threads", set_default_threads, "n"_a, "Sets the threads for CPU calls that get no Stream.");
    module.def("get_num_threads", default_threads);
    module.def("synchronize", synchronize,
               "Waits for the GPUs, and raises ValueError if a call on one has met an index out of range.");
    module.attr("PER_ROW") = PRIMLET_PER_ROW;
    module.attr("version") = primlet_version();
}

} // namespace
} // namespace primlet::python

NB_MODULE(_core, module) { primlet::python::bind(module); }
