#include "buffer.hpp"

#include "failure.hpp"
#include "settings.hpp"
#include "tensors.hpp"

#include <primlet/memory.hpp>

#include <deque>

namespace primlet::ggml {
namespace {

struct storage {
    memory bytes;
    std::deque<stored_weights> tensors{};
};

storage& storage_of(ggml_backend_buffer_t buffer) { return *static_cast<storage*>(buffer->context); }

ggml_status init_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
    return status_of([&] {
        if (tensor->view_src == nullptr)
            tensor->extra = &storage_of(buffer).tensors.emplace_back(*tensor);
    });
}

void set_tensor(ggml_backend_buffer_t, ggml_tensor* tensor, const void* from, std::size_t offset, std::size_t bytes) {
    status_of([&] { stored_weights_of(*tensor)->write(from, tensor->view_offs + offset, bytes); });
}

void get_tensor(ggml_backend_buffer_t, const ggml_tensor* tensor, void* to, std::size_t offset, std::size_t bytes) {
    status_of([&] { stored_weights_of(*tensor)->read(to, tensor->view_offs + offset, bytes); });
}

void fill_tensor(ggml_backend_buffer_t, ggml_tensor* tensor, std::uint8_t value, std::size_t offset,
                 std::size_t bytes) {
    status_of([&] { stored_weights_of(*tensor)->fill(value, tensor->view_offs + offset, bytes); });
}

void clear(ggml_backend_buffer_t buffer, std::uint8_t value) {
    for (stored_weights& tensor : storage_of(buffer).tensors)
        tensor.clear(value);
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t bytes) {
    ggml_backend_buffer_i calls{};
    calls.free_buffer = [](ggml_backend_buffer_t buffer) { delete &storage_of(buffer); };
    calls.get_base = [](ggml_backend_buffer_t buffer) { return storage_of(buffer).bytes.data(); };
    calls.init_tensor = init_tensor;
    calls.set_tensor = set_tensor;
    calls.get_tensor = get_tensor;
    calls.memset_tensor = fill_tensor;
    calls.clear = clear;
    ggml_backend_buffer_t buffer = nullptr;
    status_of([&] {
        auto made = std::make_unique<storage>(storage{{process_settings().cpu, {u8, {bytes}}}});
        buffer = ggml_backend_buffer_init(type, calls, nullptr, bytes);
        buffer->context = made.release();
    });
    return buffer;
}

std::size_t size_of(ggml_backend_buffer_type_t, const ggml_tensor* tensor) {
    std::size_t bytes = ggml_nbytes(tensor);
    status_of([&] { bytes = stored_weights::size_of(*tensor); });
    return bytes;
}

} // namespace

ggml_backend_buffer_type packing_buffer_type(ggml_backend_dev_t device) {
    ggml_backend_buffer_type type{};
    type.iface.get_name = [](ggml_backend_buffer_type_t) { return "primlet"; };
    type.iface.alloc_buffer = allocate;
    type.iface.get_alignment = [](ggml_backend_buffer_type_t) { return std::size_t{PRIMLET_PACKED_ALIGNMENT}; };
    type.iface.get_alloc_size = size_of;
    type.device = device;
    return type;
}

bool is_stored(const ggml_tensor& tensor) {
    const ggml_backend_buffer* const buffer = owner_of(tensor).buffer;
    return buffer != nullptr && buffer->buft->iface.alloc_buffer == allocate;
}

stored_weights* stored_weights_of(const ggml_tensor& tensor) {
    return is_stored(tensor) ? static_cast<stored_weights*>(owner_of(tensor).extra) : nullptr;
}

bool is_pack(const ggml_tensor& tensor, int rank) {
    const stored_weights* const stored = stored_weights_of(tensor);
    return is_stored(tensor) && tensor.view_src == nullptr && std::max(ggml_n_dims(&tensor), 2) == rank &&
           (stored == nullptr || stored->is_packed());
}

bool is_plain(const ggml_tensor& tensor) {
    if (const stored_weights* const stored = stored_weights_of(tensor))
        return !stored->is_packed();
    // The scheduler has yet to allocate a tensor that has no buffer, and will put it in host memory.
    ggml_backend_buffer* const buffer = owner_of(tensor).buffer;
    return buffer == nullptr || ggml_backend_buffer_is_host(buffer);
}

} // namespace primlet::ggml
