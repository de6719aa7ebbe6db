// primlet._core. Its stub, _core.pyi, describes it.
#include "call.hpp"
#include "functions.hpp"
#include "names.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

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

nb::object pair_of(const primlet_tensor_desc& desc) {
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
    nb::class_<stream>{module, "Stream", "Threads or a GPU's queue, and scratch memory, for one call at a time."}
        .def(
            "__init__",
            [](stream* self, const engine& where, int threads, std::optional<std::uintptr_t> native) {
                stream_options options{.threads = threads};
                if (native)
                    options.native = reinterpret_cast<void*>(*native);
                new (self) stream{where, std::move(options)};
            },
            "engine"_a, nb::kw_only(), "threads"_a = 0, "native"_a = nb::none())
        .def_prop_ro("engine", [](const stream& self) { return self.engine(); })
        .def_prop_ro("threads", &stream::threads)
        .def_prop_ro("native", [](const stream& self) { return reinterpret_cast<std::uintptr_t>(self.native()); })
        .def("reserve_scratch", &stream::reserve_scratch, "size"_a)
        .def("wait", &stream::wait, nb::call_guard<nb::gil_scoped_release>());
}

void bind_primitive(nb::module_& module) {
    nb::class_<packed_weights>{module, "PackedWeights", "Weights in the layout that the kernels read."}
        .def_prop_ro("nbytes",
                     [](const packed_weights& self) { return primlet_packed_weights_size(self.handle.get()); })
        .def_prop_ro("dtype", [](const packed_weights& self) { return primlet_type_name(self.desc.type); })
        .def_prop_ro("shape", [](const packed_weights& self) { return shape_of(self.desc); });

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
            [](const primitive& self, stream* on, const nb::dict& inputs, const nb::dict& outputs) {
                call current{inputs};
                current.add_outputs(self, outputs, current.input_operands());
                current.execute(self, on);
                return current.results();
            },
            "stream"_a.none(), "inputs"_a, "outputs"_a)
        .def(
            "pack_weights",
            [](const primitive& self, stream* on, const nb::dict& inputs) {
                return call{inputs}.pack_weights(self, on);
            },
            "stream"_a.none(), "inputs"_a);
}

void bind(nb::module_& module) {
    load_array_libraries();
    nb::set_leak_warnings(false); // The library never prints unasked.
    const nb::handle unsupported = nb::getattr(nb::module_::import_("primlet._types"), "UnsupportedError").release();
    nb::register_exception_translator(translate, unsupported.ptr());
    bind_engine(module);
    bind_stream(module);
    bind_primitive(module);
    module.def("run", run, "op"_a, "inputs"_a, "options"_a, "outputs"_a, "dtype"_a.none());
    module.def("matmul", matmul, "inputs"_a, "out"_a.none(), "dtype"_a.none());
    module.def("masked_select", masked_select, "inputs"_a);
    module.def("set_num_threads", set_default_threads, "n"_a, "Sets the threads for CPU calls that get no Stream.");
    module.def("get_num_threads", default_threads);
    module.attr("PER_ROW") = PRIMLET_PER_ROW;
    module.attr("version") = primlet_version();
}

} // namespace
} // namespace primlet::python

NB_MODULE(_core, module) { primlet::python::bind(module); }
