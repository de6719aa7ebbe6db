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

/// `value`, or the variable's cap on it.
template <class Number>
Number capped_by(const char* name, Number least, Number value) {
    const char* text = setting(name);
    if (text == nullptr)
        return value;
    const char* end = text + std::strlen(text);
    Number cap = 0;
    if (std::from_chars(text, end, cap).ptr != end || cap < least)
        core::invalid(name, " is '", text, "', expected a whole number of ", least, " or more");
    return std::min(value, cap);
}

isa usable_isa(const char* max_isa) {
    isa set = detect_isa();
    if (const char* cap = setting("PRIMLET_MAX_ISA"))
        set = set.limited_to(cap, "PRIMLET_MAX_ISA");
    if (max_isa != nullptr)
        set = set.limited_to(max_isa, "max_isa");
    if (set.has(feature::avx512_amx) && !request_amx()) // Only after the caps, since it changes the whole process.
        set.present &= ~feature::avx512_amx;
    return set;
}

topology usable_topology(const cpu_mask& cpus) {
    constexpr std::int64_t least_cache = 32 << 10;
    topology layout = detect_topology(cpus);
    layout.l2_bytes = capped_by("PRIMLET_MAX_L2_BYTES", least_cache, layout.l2_bytes);
    layout.l3_bytes = capped_by("PRIMLET_MAX_L3_BYTES", least_cache, layout.l3_bytes);
    return layout;
}

tuning chosen_tuning() {
    const char* name = setting("PRIMLET_TUNING");
    return name != nullptr ? tuning_named(name, "PRIMLET_TUNING") : detect_tuning();
}

int usable_threads(const topology& layout) {
    return capped_by(
        "PRIMLET_NUM_THREADS", 1,
        std::min({layout.hardware_threads, cpu_quota().value_or(PRIMLET_MAX_THREADS), PRIMLET_MAX_THREADS}));
}

class engine final : public core::engine {
public:
    explicit engine(const char* max_isa)
        : budget_{0, usable_cpus()}, host_{usable_isa(max_isa), usable_topology(budget_.cpus), chosen_tuning()} {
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
        return make_primitive(std::move(op), host_);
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
