#include "cpu/engine.hpp"
#include "api/handles.hpp"
#include "api/loader.hpp"

using namespace primlet;

namespace {

/// The N of "backend:N", or 0 for "backend" alone.
std::optional<int> device_named(std::string_view name, std::string_view backend) {
    if (name == backend)
        return 0;
    if (!name.starts_with(backend) || name[backend.size()] != ':')
        return std::nullopt;
    name.remove_prefix(backend.size() + 1);
    int device = -1;
    const char* const end = std::from_chars(name.data(), name.data() + name.size(), device).ptr;
    return end == name.data() + name.size() && device >= 0 ? std::optional{device} : std::nullopt;
}

std::shared_ptr<const core::engine> open_engine(const primlet_engine_desc& desc) {
    const std::string_view name = desc.name != nullptr ? desc.name : "cpu";
    if (name == "cpu" || name == "cpu:0")
        return cpu::make_engine(desc.max_isa);
    for (const char* backend : {"cuda", "rocm"})
        if (const std::optional<int> device = device_named(name, backend)) {
            if (desc.max_isa != nullptr)
                core::invalid("max_isa is '", desc.max_isa, "', expected none on a GPU");
            return api::load_backend(backend).open_engine(*device);
        }
    core::invalid("name is '", name, "', expected cpu, cuda:N or rocm:N");
}

} // namespace

primlet_status primlet_engine_create(const primlet_engine_desc* desc, primlet_engine** engine) {
    return api::guarded("engine", [&] {
        primlet_engine*& result = api::result_handle("engine", engine);
        result = new primlet_engine{open_engine(api::read_sized("desc", desc, sizeof *desc))};
    });
}

void primlet_engine_destroy(primlet_engine* engine) { delete engine; }

primlet_status primlet_engine_query(const primlet_engine* engine, primlet_property property, int64_t* value) {
    return api::guarded("engine",
                        [&] { api::required("value", value) = api::required("engine", engine).impl->query(property); });
}

const char* primlet_engine_name(const primlet_engine* engine) {
    return engine != nullptr ? engine->impl->name().c_str() : "";
}

const char* primlet_engine_model(const primlet_engine* engine) {
    return engine != nullptr ? engine->impl->model().c_str() : "";
}

const char* primlet_engine_isa(const primlet_engine* engine) { return engine != nullptr ? engine->impl->isa() : ""; }

primlet_status primlet_stream_create(const primlet_engine* engine, const primlet_stream_desc* desc,
                                     primlet_stream** stream) {
    return api::guarded("stream", [&] {
        primlet_stream*& result = api::result_handle("stream", stream);
        const core::engine& owner = *api::required("engine", engine).impl;
        result = new primlet_stream{owner.create_stream(api::read_sized("desc", desc, sizeof *desc))};
    });
}

void primlet_stream_destroy(primlet_stream* stream) { delete stream; }

int32_t primlet_stream_threads(const primlet_stream* stream) { return stream != nullptr ? stream->impl->threads() : 0; }

void* primlet_stream_native(const primlet_stream* stream) {
    return stream != nullptr ? stream->impl->native() : nullptr;
}

primlet_status primlet_stream_reserve_scratch(primlet_stream* stream, size_t bytes) {
    return api::guarded("stream", [&] { api::stream_claim(stream)->reserve_scratch(bytes); });
}

primlet_status primlet_stream_wait(primlet_stream* stream) {
    return api::guarded("stream", [&] { api::required("stream", stream).impl->wait(); });
}
