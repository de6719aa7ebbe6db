#include "api/handles.hpp"

using namespace primlet;

namespace {

/// The tensors of a pack: the weights that `given` names, and all of their values if it names any.
template <class Entry>
core::signature sources_of(const core::operation& op, std::span<const Entry> given) {
    const auto is_weights = [](const core::parameter& each) { return each.packable && each.id < PRIMLET_ARG_SCALES; };
    const auto is_given = [&](const core::parameter& each) {
        return std::ranges::count(given, each.id, &Entry::slot) != 0;
    };
    const core::signature& all = op.parameters();
    auto weights =
        std::ranges::find_if(all, [&](const core::parameter& each) { return is_weights(each) && is_given(each); });
    if (weights == all.end())
        weights = std::ranges::find_if(all, is_weights);
    if (weights == all.end())
        core::invalid("this primitive has no weights to pack");

    core::signature sources{{.id = weights->id, .desc = weights->desc}};
    bool has_values = false;
    for (const primlet_slot kind : core::value_kinds) {
        const auto values = std::ranges::find(all, kind + weights->id, &core::parameter::id);
        if (values == all.end())
            continue;
        if (is_given(*values) && !values->packable)
            core::unsupported(core::slot{values->id}, " are passed, expected none since this pack cannot hold them");
        has_values |= is_given(*values);
        sources.push_back({.id = values->id, .desc = values->desc});
    }
    sources.resize(has_values ? sources.size() : 1);
    return sources;
}

/// A pack without its data yet.
core::packed_weights outline(const core::primitive& packer, const core::signature& sources, core::shape_source shapes) {
    core::packed_weights packed{sources[0].id, shapes[sources[0].id]};
    for (const core::parameter& each : sources)
        if (each.id >= PRIMLET_ARG_SCALES)
            packed.values.push_back({each.id - packed.source, shapes[each.id]});
    packed.bytes = packer.packed_size(packed);
    return packed;
}

std::byte* checked_memory(const core::tensor& memory, std::size_t bytes) {
    if (memory.shape[0] > 1 && memory.strides[0] != 1)
        core::invalid("packed has stride ", memory.strides[0], ", expected 1");
    if (static_cast<std::size_t>(memory.shape[0]) < bytes)
        core::invalid("packed has ", memory.shape[0], " bytes, expected at least ", bytes);
    if (reinterpret_cast<std::uintptr_t>(memory.data) % PRIMLET_PACKED_ALIGNMENT != 0)
        core::invalid("packed has a misaligned data pointer, expected a multiple of ", PRIMLET_PACKED_ALIGNMENT);
    return memory.data;
}

} // namespace

primlet_status primlet_pack_size(const primlet_primitive* primitive, const primlet_operand* sources,
                                 size_t source_count, size_t* bytes) {
    return api::guarded(api::context_of(primitive), [&] {
        const core::primitive& packer = *api::required("primitive", primitive).impl;
        const std::span given = core::checked_span("sources", sources, source_count);
        core::signature shapes = sources_of(packer.op(), given);
        for (const primlet_operand& each : given)
            if (core::find(shapes, each.slot) == nullptr)
                core::invalid(core::slot{each.slot}, " is listed, expected only one tensor of weights and its values");
        for (core::parameter& expected : shapes) {
            const core::slot name{expected.id};
            const auto found = std::ranges::find(given, expected.id, &primlet_operand::slot);
            if (found == given.end())
                core::invalid(name, " is missing, expected ", expected.desc);
            const core::tensor_desc desc = core::checked_static_desc(name, found->desc);
            if (!expected.desc.admits(desc))
                core::invalid(name, " is ", desc, ", expected ", expected.desc);
            expected.desc = desc;
        }
        api::required("bytes", bytes) = outline(packer, shapes, shapes).bytes;
    });
}

primlet_status primlet_pack_weights(const primlet_primitive* primitive, primlet_stream* stream, const primlet_arg* args,
                                    size_t arg_count, primlet_packed_weights** packed) {
    return api::guarded(api::context_of(primitive), [&] {
        primlet_packed_weights*& result = api::result_handle("packed", packed);
        const primlet_primitive& what = api::required("primitive", primitive);
        const api::stream_claim on{stream};
        on.require_engine(*what.engine);

        const std::span given = core::checked_span("args", args, arg_count);
        core::signature sources = sources_of(what.impl->op(), given);
        sources.push_back({.id = PRIMLET_ARG_PACKED,
                           .desc = {{PRIMLET_U8}, {core::dynamic}},
                           .mode = core::access::write,
                           .optional = true});
        const core::arguments checked{sources, given};
        auto made = std::make_unique<primlet_packed_weights>(
            primlet_packed_weights{outline(*what.impl, sources, checked), what.engine, what.impl, {}});
        made->tensors.push_back({PRIMLET_ARG_WEIGHTS, made->desc.to_c()});
        for (const core::held_values& held : made->values)
            made->tensors.push_back({held.kind + PRIMLET_ARG_WEIGHTS, held.desc.to_c()});

        on->wait(); // This refuses a capture, before an allocation can spoil it.
        if (const core::tensor* memory = checked.find(PRIMLET_ARG_PACKED)) {
            made->data = checked_memory(*memory, made->bytes);
        } else {
            made->owned = what.engine->allocate(made->bytes);
            made->data = made->owned.get();
        }
        what.impl->pack(*on, checked, *made);
        result = made.release();
    });
}

void primlet_packed_weights_destroy(primlet_packed_weights* packed) { delete packed; }

size_t primlet_packed_weights_size(const primlet_packed_weights* packed) {
    return packed != nullptr ? packed->bytes : 0;
}

const primlet_tensor_desc* primlet_packed_weights_desc(const primlet_packed_weights* packed) {
    return primlet_packed_weights_tensor(packed, PRIMLET_ARG_WEIGHTS);
}

const primlet_tensor_desc* primlet_packed_weights_tensor(const primlet_packed_weights* packed, primlet_slot slot) {
    if (packed == nullptr)
        return nullptr;
    const auto found = std::ranges::find(packed->tensors, slot, &primlet_operand::slot);
    return found != packed->tensors.end() ? &found->desc : nullptr;
}

primlet_status primlet_unpack(const primlet_packed_weights* packed, primlet_stream* stream, const primlet_arg* args,
                              size_t arg_count) {
    return api::guarded("unpack", [&] {
        const primlet_packed_weights& source = api::required("packed", packed);
        const api::stream_claim on{stream};
        on.require_engine(*source.engine);

        const std::span given = core::checked_span("args", args, arg_count);
        if (given.empty())
            core::invalid("weights is missing, expected ", source.desc);
        core::signature targets;
        for (const primlet_operand& each : source.tensors)
            targets.push_back({.id = each.slot,
                               .desc = core::checked_desc({each.slot}, each.desc),
                               .mode = core::access::write,
                               .optional = true});
        for (const primlet_arg& each : given)
            if (core::find(targets, each.slot) == nullptr)
                core::invalid(core::slot{each.slot}, " is passed, but the pack holds no such tensor");
        const core::arguments checked{targets, given};
        checked.refuse_overlap_with(source);
        source.packer->unpack(*on, source, checked);
    });
}

primlet_status primlet_unpack_weights(const primlet_packed_weights* packed, primlet_stream* stream,
                                      const primlet_view* weights) {
    if (weights == nullptr)
        return api::guarded("unpack", [&] { api::required("weights", weights); });
    const primlet_arg target{PRIMLET_ARG_WEIGHTS, weights, nullptr};
    return primlet_unpack(packed, stream, &target, 1);
}
