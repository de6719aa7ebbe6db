// One tensor of the backend's buffers.
#pragma once

#include <primlet/primitive.hpp>

#include <ggml.h>

#include <shared_mutex>

namespace primlet::ggml {

/// Its memory holds either a pack or ggml's own layout. It is packed when it is written whole, and unpacked for good if
/// ggml's kernels ever need it, as for a model that uses a part or the transpose of a matrix.
class stored_weights {
public:
    /// Keeps the layout as it is for as long as a call reads it.
    struct reading {
        std::shared_lock<std::shared_mutex> lock;
        weights_arg weights;
    };

    /// A dense matrix, or a stack of them for experts, in one of primlet's types.
    static bool can_pack(const ggml_tensor& tensor);

    /// The bytes that are enough for either layout.
    static std::size_t size_of(const ggml_tensor& tensor);

    explicit stored_weights(const ggml_tensor& tensor) : tensor_(tensor), stays_plain_(!can_pack(tensor)) {}

    // Offsets and bytes are those of ggml's layout.
    void write(const void* from, std::size_t offset, std::size_t bytes);
    void read(void* to, std::size_t offset, std::size_t bytes) const;
    void fill(std::uint8_t value, std::size_t offset, std::size_t bytes);
    void clear(std::uint8_t value);

    void keep_plain();

    [[nodiscard]] bool is_packed() const;
    [[nodiscard]] reading for_product() const;

private:
    [[nodiscard]] bool has_pack() const { return pack_.raw() != nullptr; }
    void pack(const void* from);
    void copy_out(void* to, std::size_t offset, std::size_t bytes) const;
    void unpack_in_place();

    ggml_tensor tensor_; ///< A copy, since a buffer may outlive its tensors.
    mutable std::shared_mutex mutex_;
    packed_weights pack_;
    bool stays_plain_;
};

} // namespace primlet::ggml
