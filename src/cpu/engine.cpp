#include "cpu/engine.hpp"

#include "cpu/primitive.hpp"
#include "cpu/runtime/cpu_quota.hpp"
#include "cpu/runtime/fork_lock.hpp"
#include "cpu/runtime/host_memory.hpp"

#include <cstdlib>

namespace primlet::cpu {
namespace {

/// Null if the variable is unset or empty.
const char* setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : nullptr;
}

isa usable_isa(const char* max_isa) {
    isa set = detect_isa();
    if (const char* cap = setting("PRIMLET_MAX_ISA"))
        set = set.limited_to(cap, "PRIMLET_MAX_ISA");
    if (max_isa != nullptr)
        set = set.limited_to(max_isa, "max_isa");
    if (set.has(feature::amx) && !request_amx()) // Only after the caps, since it changes the whole process.
        set.present &= ~feature::amx;
    return set;
}

int usable_threads(const topology& layout) {
    int threads = std::min({layout.hardware_threads, cpu_quota().value_or(PRIMLET_MAX_THREADS), PRIMLET_MAX_THREADS});
    if (const char* cap_text = setting("PRIMLET_NUM_THREADS")) {
        const char* end = cap_text + std::strlen(cap_text);
        int cap = 0;
        if (std::from_chars(cap_text, end, cap).ptr != end || cap < 1)
            core::invalid("PRIMLET_NUM_THREADS is '", cap_text, "', expected a whole number of 1 or more");
        threads = std::min(threads, cap);
    }
    return threads;
}

class engine final : public core::engine {
public:
    explicit engine(const char* max_isa)
        : budget_{0, usable_cpus()}, host_{usable_isa(max_isa), detect_topology(budget_.cpus), detect_tuning()} {
        budget_.threads = usable_threads(host_.layout);
    }

    [[nodiscard]] const std::string& name() const override { return name_; }
    [[nodiscard]] const std::string& model() const override { return model_; }
    [[nodiscard]] const char* isa() const override { return host_.instructions.name(); }

    [[nodiscard]] std::int64_t query(primlet_property property) const override {
        const topology& layout = host_.layout;
        switch (property) {
        case PRIMLET_PROPERTY_THREADS: return budget_.threads;
        case PRIMLET_PROPERTY_CORES: return layout.cores;
        case PRIMLET_PROPERTY_SMT: return layout.threads_per_core(layout.hardware_threads);
        case PRIMLET_PROPERTY_L1_BYTES: return layout.l1_bytes;
        case PRIMLET_PROPERTY_L2_BYTES: return layout.l2_bytes;
        case PRIMLET_PROPERTY_L3_BYTES: return layout.l3_bytes;
        case PRIMLET_PROPERTY_L3_GROUPS: return layout.l3_groups;
        case PRIMLET_PROPERTY_NUMA_NODES: return layout.numa_nodes;
        default: core::invalid("property is ", property, ", expected a primlet_property");
        }
    }

    [[nodiscard]] core::buffer allocate(std::size_t bytes) const override { return allocate_host_memory(bytes); }

    [[nodiscard]] std::unique_ptr<core::stream> create_stream(const primlet_stream_desc& desc) const override {
        return std::make_unique<stream>(shared_from_this(), desc, budget_);
    }

    [[nodiscard]] std::unique_ptr<core::primitive> create_primitive(operation_ptr op) const override {
        switch (op->id()) {
        case PRIMLET_OP_MATMUL: return make_matmul(std::move(op), host_);
        case PRIMLET_OP_MASKED_SELECT: return make_masked_select(std::move(op), host_);
        case PRIMLET_OP_REDUCTION: return make_reduction(std::move(op), host_);
        case PRIMLET_OP_SOFTMAX:
        case PRIMLET_OP_SOFTMAX_BACKWARD: return make_softmax(std::move(op), host_);
        case PRIMLET_OP_CAST_TRANSPOSE: return make_cast_transpose(std::move(op), host_);
        case PRIMLET_OP_REORDER: return make_reorder(std::move(op), host_);
        case PRIMLET_OP_QUANTIZE: return make_quantize(std::move(op), host_);
        case PRIMLET_OP_ELTWISE:
        case PRIMLET_OP_BINARY:
        case PRIMLET_OP_GATED_ACTIVATION: return make_eltwise(std::move(op), host_);
        case PRIMLET_OP_LAYER_NORM:
        case PRIMLET_OP_RMS_NORM: return make_norm(std::move(op), host_);
        case PRIMLET_OP_GATHER: return make_gather(std::move(op), host_);
        case PRIMLET_OP_ROPE: return make_rope(std::move(op), host_);
        case PRIMLET_OP_ATTENTION: return make_attention(std::move(op), host_);
        default: core::unsupported("the cpu engine does not have this operation");
        }
    }

private:
    thread_budget budget_;
    machine host_;
    std::string name_ = "cpu";
    std::string model_ = processor_model();
};

} // namespace

std::shared_ptr<const core::engine> make_engine(const char* max_isa) {
    const std::scoped_lock held{fork_lock()};
    return std::make_shared<engine>(max_isa);
}

} // namespace primlet::cpu
