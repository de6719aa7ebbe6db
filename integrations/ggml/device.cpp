// Registers primlet as ggml's first device of the CPU's type, which llama.cpp then takes for the CPU.
//
// So it gets whole graphs, flash attention stays on since it runs on its layer's device, and GPUs are given their
// layers as ever. An accelerator would get single nodes, and a GPU's type would compete for layers. ggml's own CPU
// device stays registered behind this one, and runs whatever primlet does not.
#include "buffer.hpp"
#include "failure.hpp"
#include "graph.hpp"

#include <ggml-cpp.h>
#include <ggml-cpu.h>

namespace primlet::ggml {
namespace {

constexpr const char* own_name = "primlet";

/// It has the identity and the context of the CPU backend within, so that ggml's functions for that, which set a pool
/// of threads or a callback, work on this too.
struct backend : ggml_backend {
    ggml_backend_ptr fallback;
    session own{};
};

backend& own_backend(ggml_backend_t given) { return *static_cast<backend*>(given); }

ggml_status compute_graph(ggml_backend_t given, ggml_cgraph* graph) {
    backend& self = own_backend(given);
    ggml_status of_ggml = GGML_STATUS_SUCCESS;
    const ggml_status own = status_of([&] { of_ggml = compute(*graph, self.own, self.fallback.get()); });
    return own != GGML_STATUS_SUCCESS ? own : of_ggml;
}

void prepare_graph(ggml_backend_t, ggml_cgraph* graph, ggml_backend_graph_optimize_params* allocator) {
    status_of([&] { extend_lifetimes(*graph, *allocator); });
}

void set_threads(ggml_backend_t given, int threads) { own_backend(given).own.set_threads(threads); }

struct registration {
    registration();

    ggml_backend_reg_t cpu_registry = ggml_backend_cpu_reg();
    ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(cpu_registry, 0);
    ggml_backend_reg registry{};
    ggml_backend_device device = *cpu;
    ggml_backend_buffer_type packing = packing_buffer_type(&device);
    std::vector<ggml_backend_buffer_type_t> extra_types{&packing}; ///< ggml's own follow, and then a null.
    std::array<ggml_backend_feature, 2> features{{{"VERSION", primlet_version()}, {nullptr, nullptr}}};
};

registration& registered() {
    static registration& only = *new registration; // ggml keeps pointers into it until the process ends.
    return only;
}

ggml_backend_t create_backend(ggml_backend_dev_t device, const char* parameters) {
    ggml_backend_t made = nullptr;
    status_of([&] {
        ggml_backend_ptr fallback{ggml_backend_dev_init(registered().cpu, parameters)};
        ggml_backend outside{fallback->guid, {}, device, fallback->context};
        outside.iface.get_name = [](ggml_backend_t) { return own_name; };
        outside.iface.free = [](ggml_backend_t given) { delete &own_backend(given); };
        outside.iface.graph_compute = compute_graph;
        outside.iface.graph_optimize = prepare_graph;
        made = new backend{outside, std::move(fallback)};
    });
    return made;
}

/// The loader asks where weights should go by putting them in an empty buffer, under the operation that they are for.
bool is_offered(const ggml_tensor* tensor) {
    return tensor != nullptr && tensor->buffer != nullptr && is_stored(*tensor) && tensor->buffer->size == 0 &&
           tensor->buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

bool supports_op(ggml_backend_dev_t, const ggml_tensor* op) {
    if (std::ranges::none_of(op->src, is_offered))
        return ggml_backend_dev_supports_op(registered().cpu, op);
    const ggml_tensor* const weights = op->src[0];
    return is_offered(weights) && stored_weights::can_pack(*weights) &&
           op->op == (ggml_is_matrix(weights) ? GGML_OP_MUL_MAT : GGML_OP_MUL_MAT_ID);
}

ggml_backend_buffer_type_t* extra_types(ggml_backend_dev_t) { return registered().extra_types.data(); }
ggml_backend_feature* features(ggml_backend_reg_t) { return registered().features.data(); }

constexpr const char* extra_types_name = "ggml_backend_dev_get_extra_bufts";

void* find_function(ggml_backend_reg_t, const char* name) {
    const std::string_view wanted = name;
    if (wanted == "ggml_backend_set_n_threads")
        return reinterpret_cast<void*>(set_threads);
    if (wanted == extra_types_name)
        return reinterpret_cast<void*>(extra_types);
    if (wanted == "ggml_backend_get_features")
        return reinterpret_cast<void*>(features);
    return ggml_backend_reg_get_proc_address(registered().cpu_registry, name);
}

registration::registration() {
    registry.api_version = GGML_BACKEND_API_VERSION;
    registry.iface.get_name = [](ggml_backend_reg_t) { return own_name; };
    registry.iface.get_device_count = [](ggml_backend_reg_t) { return std::size_t{1}; };
    registry.iface.get_device = [](ggml_backend_reg_t, std::size_t) { return &registered().device; };
    registry.iface.get_proc_address = find_function;

    device.reg = &registry;
    device.iface.get_name = [](ggml_backend_dev_t) { return own_name; };
    device.iface.get_props = [](ggml_backend_dev_t, ggml_backend_dev_props* properties) {
        ggml_backend_dev_get_props(registered().cpu, properties);
        properties->name = own_name;
    };
    device.iface.init_backend = create_backend;
    device.iface.supports_op = supports_op;
    device.iface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
        return type == &registered().packing || ggml_backend_dev_supports_buft(registered().cpu, type);
    };

    const auto types_of = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(cpu_registry, extra_types_name));
    for (ggml_backend_buffer_type_t* type = types_of(cpu); *type != nullptr; ++type)
        extra_types.push_back(*type);
    extra_types.push_back(nullptr);
}

void register_first() {
    registration& own = registered();
    ggml_backend_unload(own.cpu_registry);
    ggml_backend_register(&own.registry);
    ggml_backend_register(own.cpu_registry);
    end_threads_before_forks();
}

} // namespace

extern "C" [[gnu::visibility("default")]] const bool primlet_ggml_is_registered =
    !is_turned_off() && status_of(register_first) == GGML_STATUS_SUCCESS;

} // namespace primlet::ggml
