#include "weights.hpp"

#include "failure.hpp"
#include "mapped_pages.hpp"
#include "settings.hpp"
#include "tensors.hpp"

#include <primlet/experts.hpp>
#include <primlet/memory.hpp>
#include <primlet/openmp.hpp>

#include <cstring>
#include <mutex>

namespace primlet::ggml {
namespace {

/// [K, N] or [E, K, N], in ggml's layout at this address.
mutable_view matrices_at(const void* data, ggml_tensor tensor) {
    tensor.data = const_cast<void*>(data);
    return matrices_of(tensor, ggml_is_matrix(&tensor) ? 2 : 3);
}

/// A pack depends only on the type and shape of the weights, so it serves every later product.
matmul packer_of(const tensor_desc& weights) {
    return {process_settings().cpu, {.src = any_shape(f32, 2), .weights = weights}};
}

} // namespace

bool stored_weights::can_pack(const ggml_tensor& tensor) {
    return can_be_weights(tensor) && ggml_is_contiguous(&tensor) && tensor.ne[3] == 1 && !ggml_is_empty(&tensor);
}

std::size_t stored_weights::size_of(const ggml_tensor& tensor) {
    if (!can_pack(tensor))
        return ggml_nbytes(&tensor);
    const tensor_desc desc = matrices_at(nullptr, tensor).desc();
    return std::max(packer_of(desc).packed_size(desc), ggml_nbytes(&tensor));
}

void stored_weights::write(const void* from, std::size_t offset, std::size_t bytes) {
    const std::unique_lock lock{mutex_};
    if (bytes == ggml_nbytes(&tensor_)) {
        pack_ = {};
        // If packing fails for lack of memory, the plain weights still work.
        if (!stays_plain_ && status_of([&] { pack(from); }) == GGML_STATUS_SUCCESS)
            return release_mapped_pages(from, bytes);
    }
    unpack_in_place();
    std::memcpy(static_cast<std::byte*>(tensor_.data) + offset, from, bytes);
}

void stored_weights::read(void* to, std::size_t offset, std::size_t bytes) const {
    const std::shared_lock lock{mutex_};
    copy_out(to, offset, bytes);
}

void stored_weights::fill(std::uint8_t value, std::size_t offset, std::size_t bytes) {
    const std::unique_lock lock{mutex_};
    unpack_in_place();
    std::memset(static_cast<std::byte*>(tensor_.data) + offset, value, bytes);
}

void stored_weights::clear(std::uint8_t value) {
    const std::unique_lock lock{mutex_};
    pack_ = {};
    std::memset(tensor_.data, value, ggml_nbytes(&tensor_));
}

void stored_weights::keep_plain() {
    if (!is_packed())
        return;
    const std::unique_lock lock{mutex_};
    unpack_in_place();
    stays_plain_ = true;
}

bool stored_weights::is_packed() const {
    const std::shared_lock lock{mutex_};
    return has_pack();
}

stored_weights::reading stored_weights::for_product() const {
    std::shared_lock lock{mutex_};
    return {std::move(lock), has_pack() ? weights_arg{pack_} : weights_arg{matrices_at(tensor_.data, tensor_)}};
}

void stored_weights::pack(const void* from) {
    const const_view plain = matrices_at(from, tensor_);
    stream on = openmp_stream(process_settings().cpu);
    pack_ = packer_of(plain.desc()).pack_weights(on, plain, {}, {tensor_.data, {u8, {size_of(tensor_)}}});
}

void stored_weights::copy_out(void* to, std::size_t offset, std::size_t bytes) const {
    if (!has_pack()) {
        std::memcpy(to, static_cast<const std::byte*>(tensor_.data) + offset, bytes);
        return;
    }
    const memory plain{process_settings().cpu, {u8, {ggml_nbytes(&tensor_)}}};
    stream on = openmp_stream(process_settings().cpu);
    pack_.unpack(on, matrices_at(plain.data(), tensor_));
    std::memcpy(to, static_cast<const std::byte*>(plain.data()) + offset, bytes);
}

void stored_weights::unpack_in_place() {
    if (has_pack())
        copy_out(tensor_.data, 0, ggml_nbytes(&tensor_));
    pack_ = {};
}

} // namespace primlet::ggml
