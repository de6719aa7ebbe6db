// A GPU engine, and the table through which the core library finds it.
#include "core/error.hpp"
#include "core/module.hpp"
#include "gpu/platform/runtime.hpp"
#include "gpu/primitive.hpp"

namespace primlet::gpu {
namespace {

class engine final : public core::engine {
public:
    explicit engine(int device)
        : device_(device), name_(core::text(runtime::backend_name(), ':', device)), facts_(runtime::describe(device)) {}

    [[nodiscard]] const std::string& name() const override { return name_; }
    [[nodiscard]] const std::string& model() const override { return facts_.model; }
    [[nodiscard]] const char* isa() const override { return facts_.architecture.c_str(); }

    [[nodiscard]] std::int64_t query(primlet_property property) const override {
        switch (property) {
        case PRIMLET_PROPERTY_THREADS: return 1;
        case PRIMLET_PROPERTY_CORES: return facts_.layout.units;
        case PRIMLET_PROPERTY_SMT: return facts_.layout.threads_per_unit;
        case PRIMLET_PROPERTY_L1_BYTES: return facts_.shared_bytes;
        case PRIMLET_PROPERTY_L2_BYTES: return facts_.l2_bytes / facts_.layout.units;
        case PRIMLET_PROPERTY_L3_BYTES: return 0;
        case PRIMLET_PROPERTY_L3_GROUPS: return 0;
        case PRIMLET_PROPERTY_NUMA_NODES: return 1;
        default: core::invalid("property is ", property, ", expected a primlet_property");
        }
    }

    [[nodiscard]] core::buffer allocate(std::size_t bytes) const override {
        const runtime::device_scope scope{device_};
        return {runtime::allocate(std::max<std::size_t>(bytes, 1)), {runtime::release, device_}};
    }

    [[nodiscard]] core::buffer allocate_pinned(std::size_t bytes) const override {
        const runtime::device_scope scope{device_};
        return {runtime::allocate_pinned(std::max<std::size_t>(bytes, 1)), {runtime::release_pinned, device_}};
    }

    [[nodiscard]] std::unique_ptr<core::stream> create_stream(const primlet_stream_desc& desc) const override {
        const runtime::device_scope scope{device_};
        return std::make_unique<stream>(shared_from_this(), device_, desc);
    }

    [[nodiscard]] std::unique_ptr<core::primitive> create_primitive(operation_ptr op) const override {
        const runtime::device_scope scope{device_};
        switch (op->id()) {
        case PRIMLET_OP_MATMUL: return make_matmul(std::move(op), facts_.layout);
        case PRIMLET_OP_GROUPED_MATMUL: return make_grouped_matmul(std::move(op), facts_.layout);
        case PRIMLET_OP_EXPERTS: return make_experts(std::move(op), facts_.layout);
        case PRIMLET_OP_MASKED_SELECT: return make_masked_select(std::move(op), facts_.layout);
        case PRIMLET_OP_ELTWISE:
        case PRIMLET_OP_BINARY:
        case PRIMLET_OP_GATED_ACTIVATION: return make_eltwise(std::move(op), facts_.layout);
        case PRIMLET_OP_QUANTIZE: return make_quantize(std::move(op), facts_.layout);
        case PRIMLET_OP_ROPE: return make_rope(std::move(op), facts_.layout);
        case PRIMLET_OP_REDUCTION: return make_reduction(std::move(op), facts_.layout);
        case PRIMLET_OP_ATTENTION: return make_attention(std::move(op), facts_.layout);
        case PRIMLET_OP_SOFTMAX:
        case PRIMLET_OP_SOFTMAX_BACKWARD: return make_softmax(std::move(op), facts_.layout);
        case PRIMLET_OP_CAST_TRANSPOSE: return make_cast_transpose(std::move(op), facts_.layout);
        case PRIMLET_OP_REORDER: return make_reorder(std::move(op), facts_.layout);
        case PRIMLET_OP_LAYER_NORM:
        case PRIMLET_OP_RMS_NORM: return make_norm(std::move(op), facts_.layout);
        case PRIMLET_OP_GATHER: return make_gather(std::move(op), facts_.layout);
        case PRIMLET_OP_SCATTER: return make_scatter(std::move(op), facts_.layout);
        case PRIMLET_OP_TOP_K: return make_top_k(std::move(op), facts_.layout);
        default: core::unsupported("the ", runtime::backend_name(), " engine does not have this operation");
        }
    }

private:
    int device_;
    std::string name_;
    runtime::device_description facts_;
};

std::shared_ptr<const core::engine> open_engine(int device) {
    const char* const backend = runtime::backend_name();
    if (const int count = runtime::device_count(); device >= count)
        core::fail(PRIMLET_BACKEND_UNAVAILABLE, "there is no GPU ", backend, ':', device, "; the last is ", backend,
                   ':', count - 1);
    return std::make_shared<engine>(device);
}

} // namespace
} // namespace primlet::gpu

extern "C" PRIMLET_API constinit const primlet::core::backend_module primlet_backend_module{PRIMLET_BUILD_ID,
                                                                                            primlet::gpu::open_engine};
