#include "api/handles.hpp"

using namespace primlet;

struct primlet_memory {
    std::shared_ptr<const core::engine> engine;
    core::tensor_desc desc;
    core::buffer data;
    primlet_view view;

    [[nodiscard]] std::size_t bytes() const { return desc.bytes(); }
    [[nodiscard]] bool on_host() const { return engine->name() == "cpu"; }
    [[nodiscard]] bool shares_vendor_with(const primlet_memory& other) const {
        return other.engine->name().starts_with(engine->name().substr(0, engine->name().find(':')));
    }
};

namespace {

void copy_with_host(const primlet_memory& memory, primlet_stream* stream, void* to, const void* from, size_t bytes) {
    const api::stream_claim on{stream};
    if (!memory.on_host())
        on.require_engine(*memory.engine);
    if (bytes != memory.bytes())
        core::invalid("bytes is ", bytes, ", expected ", memory.bytes(), " for ", memory.desc);
    if (bytes == 0)
        return;
    if (to == nullptr || from == nullptr)
        core::invalid("the host pointer is null, expected ", bytes, " bytes");
    on->copy(to, from, bytes);
}

primlet_status create(const primlet_engine* engine, const primlet_tensor_desc* desc, bool is_pinned,
                      primlet_memory** memory) {
    return api::guarded("memory", [&] {
        primlet_memory*& result = api::result_handle("memory", memory);
        const auto& owner = api::required("engine", engine).impl;
        const core::tensor_desc checked = core::checked_static_desc({}, api::required("desc", desc));
        core::buffer data = is_pinned ? owner->allocate_pinned(checked.bytes()) : owner->allocate(checked.bytes());
        primlet_view view{data.get(), checked.to_c(), {}};
        std::ranges::copy(core::dense_strides(checked.shape), view.strides);
        result = new primlet_memory{owner, checked, std::move(data), view};
    });
}

} // namespace

primlet_status primlet_memory_create(const primlet_engine* engine, const primlet_tensor_desc* desc,
                                     primlet_memory** memory) {
    return create(engine, desc, false, memory);
}

primlet_status primlet_memory_create_pinned(const primlet_engine* engine, const primlet_tensor_desc* desc,
                                            primlet_memory** memory) {
    return create(engine, desc, true, memory);
}

void primlet_memory_destroy(primlet_memory* memory) { delete memory; }

const primlet_view* primlet_memory_view(const primlet_memory* memory) {
    return memory != nullptr ? &memory->view : nullptr;
}

size_t primlet_memory_size(const primlet_memory* memory) { return memory != nullptr ? memory->bytes() : 0; }

primlet_status primlet_memory_write(primlet_memory* memory, primlet_stream* stream, const void* from, size_t bytes) {
    return api::guarded("memory", [&] {
        const primlet_memory& target = api::required("memory", memory);
        copy_with_host(target, stream, target.data.get(), from, bytes);
    });
}

primlet_status primlet_memory_read(const primlet_memory* memory, primlet_stream* stream, void* to, size_t bytes) {
    return api::guarded("memory", [&] {
        const primlet_memory& source = api::required("memory", memory);
        copy_with_host(source, stream, to, source.data.get(), bytes);
    });
}

primlet_status primlet_memory_copy(primlet_memory* to, primlet_stream* stream, const primlet_memory* from) {
    return api::guarded("memory", [&] {
        const primlet_memory& target = api::required("to", to);
        const primlet_memory& source = api::required("from", from);
        if (source.desc != target.desc)
            core::invalid("the source is ", source.desc, ", expected the destination's ", target.desc);
        if (!target.on_host() && !source.on_host() && !target.shares_vendor_with(source))
            core::unsupported("the source is on ", source.engine->name(), " and the destination on ",
                              target.engine->name(), ", expected one kind of GPU, or a copy through the cpu");
        // A device's stream can reach the host's memory, but not the other way round.
        copy_with_host(target.on_host() ? source : target, stream, target.data.get(), source.data.get(),
                       source.bytes());
    });
}
