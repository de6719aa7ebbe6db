#include "api/handles.hpp"
#include "core/ops/registry.hpp"
#include "core/trace.hpp"

using namespace primlet;

namespace {

const char* context_of(const primlet_primitive_desc* desc) {
    return desc != nullptr ? api::context_of(&desc->primitive) : nullptr;
}

} // namespace

const char* api::context_of(const primlet_primitive* primitive) {
    return primitive != nullptr ? core::operation_name(primitive->impl->op().id()) : nullptr;
}

void api::execute(const core::primitive& what, core::stream& on, std::span<const primlet_arg> args) {
    const core::arguments checked{what.op().parameters(), args};
    if (core::tracing())
        core::execute_traced(what, on, checked);
    else
        what.execute({on, checked, nullptr});
}

primlet_status primlet_primitive_desc_create(const primlet_engine* engine, const primlet_op_desc* op,
                                             primlet_primitive_desc** desc) {
    const bool has_op = op != nullptr && op->size >= sizeof *op;
    return api::guarded(has_op ? core::operation_name(op->op) : nullptr, [&] {
        primlet_primitive_desc*& result = api::result_handle("desc", desc);
        const auto& owner = api::required("engine", engine).impl;
        const primlet_op_desc known = api::read_sized("op", &api::required("op", op), sizeof *op);
        const std::shared_ptr<const core::primitive> impl = owner->create_primitive(core::make_operation(known));
        result = new primlet_primitive_desc{{owner, impl}, impl->implementation()};
    });
}

void primlet_primitive_desc_destroy(primlet_primitive_desc* desc) { delete desc; }

const char* primlet_primitive_desc_implementation(const primlet_primitive_desc* desc) {
    return desc != nullptr ? desc->implementation.c_str() : "";
}

primlet_status primlet_primitive_desc_tensor(const primlet_primitive_desc* desc, primlet_slot slot,
                                             const primlet_operand* inputs, size_t input_count,
                                             primlet_tensor_desc* tensor) {
    return api::guarded(context_of(desc), [&] {
        const core::operation& op = api::required("desc", desc).primitive.impl->op();
        const core::signature narrowed =
            input_count > 0 ? op.narrowed(core::checked_span("inputs", inputs, input_count)) : core::signature{};
        const core::tensor_desc* found = core::find(input_count > 0 ? narrowed : op.parameters(), slot);
        if (found == nullptr)
            core::invalid(core::slot{slot}, " is not a tensor of this primitive");
        api::required("tensor", tensor) = found->to_c();
    });
}

primlet_status primlet_primitive_desc_scratch_size(const primlet_primitive_desc* desc, const primlet_operand* largest,
                                                   size_t largest_count, int32_t threads, size_t* bytes) {
    return api::guarded(context_of(desc), [&] {
        const core::primitive& impl = *api::required("desc", desc).primitive.impl;
        if (threads < 1 || threads > PRIMLET_MAX_THREADS)
            core::invalid("threads is ", threads, ", expected 1 to ", PRIMLET_MAX_THREADS);
        const std::size_t bound =
            impl.scratch_bound(impl.op().bounded(core::checked_span("largest", largest, largest_count)), threads);
        api::required("bytes", bytes) = bound == 0 ? 0 : bound + core::scratch_alignment;
    });
}

primlet_status primlet_primitive_create(const primlet_primitive_desc* desc, primlet_primitive** primitive) {
    return api::guarded(context_of(desc), [&] {
        primlet_primitive*& result = api::result_handle("primitive", primitive);
        result = new primlet_primitive{api::required("desc", desc).primitive};
    });
}

void primlet_primitive_destroy(primlet_primitive* primitive) { delete primitive; }

primlet_status primlet_execute(const primlet_primitive* primitive, primlet_stream* stream, const primlet_arg* args,
                               size_t arg_count) {
    return api::guarded(api::context_of(primitive), [&] {
        const primlet_primitive& what = api::required("primitive", primitive);
        const api::stream_claim on{stream};
        on.require_engine(*what.engine);
        api::execute(*what.impl, *on, core::checked_span("args", args, arg_count));
    });
}
