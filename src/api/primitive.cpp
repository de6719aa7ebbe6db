#include "api/handles.hpp"
#include "core/ops/registry.hpp"
#include "core/trace.hpp"

using namespace primlet;

namespace {

const char* context_of(const primlet_primitive* primitive) {
    return primitive != nullptr ? core::operation_name(primitive->impl->op().id()) : nullptr;
}

const char* context_of(const primlet_primitive_desc* desc) {
    return desc != nullptr ? context_of(&desc->primitive) : nullptr;
}

} // namespace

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
    return api::guarded(context_of(primitive), [&] {
        const primlet_primitive& what = api::required("primitive", primitive);
        const api::stream_claim on{stream};
        on.require_engine(*what.engine);
        api::execute(*what.impl, *on, core::checked_span("args", args, arg_count));
    });
}

primlet_status primlet_pack_weights(const primlet_primitive* primitive, primlet_stream* stream, const primlet_arg* args,
                                    size_t arg_count, primlet_packed_weights** packed) {
    return api::guarded(context_of(primitive), [&] {
        primlet_packed_weights*& result = api::result_handle("packed", packed);
        const primlet_primitive& what = api::required("primitive", primitive);
        const api::stream_claim on{stream};
        on.require_engine(*what.engine);

        core::signature sources;
        for (const core::parameter& parameter : what.impl->op().parameters())
            if (parameter.packable)
                sources.push_back({.id = parameter.id, .desc = parameter.desc});
        if (sources.empty())
            core::invalid("this primitive has no weights to pack");
        const core::arguments checked{sources, core::checked_span("args", args, arg_count)};
        result = new primlet_packed_weights{what.impl->pack(*on, checked), what.engine, what.impl,
                                            checked[PRIMLET_ARG_WEIGHTS].to_c()};
    });
}

void primlet_packed_weights_destroy(primlet_packed_weights* packed) { delete packed; }

size_t primlet_packed_weights_size(const primlet_packed_weights* packed) {
    return packed != nullptr ? packed->bytes : 0;
}

const primlet_tensor_desc* primlet_packed_weights_desc(const primlet_packed_weights* packed) {
    return packed != nullptr ? &packed->c_desc : nullptr;
}

primlet_status primlet_unpack_weights(const primlet_packed_weights* packed, primlet_stream* stream,
                                      const primlet_view* weights) {
    return api::guarded("unpack", [&] {
        const primlet_packed_weights& source = api::required("packed", packed);
        const api::stream_claim on{stream};
        on.require_engine(*source.engine);
        const core::signature targets{{.id = PRIMLET_ARG_WEIGHTS, .desc = source.desc, .mode = core::access::write}};
        const primlet_arg target{PRIMLET_ARG_WEIGHTS, &api::required("weights", weights), nullptr};
        source.packer->unpack(*on, source, {targets, {&target, 1}});
    });
}
