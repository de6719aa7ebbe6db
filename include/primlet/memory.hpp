#pragma once

#include <primlet/engine.hpp>
#include <primlet/tensor.hpp>

#include <vector>

namespace primlet {

enum class placement : std::uint8_t {
    device,
    pinned, ///< In the host's memory, where the engine's primitives can reach it too.
};

/// Owns a dense, row-major tensor on an engine. Its elements start uninitialised. Copies share them.
class memory {
public:
    memory(const engine& where, const tensor_desc& desc, placement place = placement::device)
        : handle_(detail::make_handle(primlet_memory_destroy,
                                      place == placement::pinned ? primlet_memory_create_pinned : primlet_memory_create,
                                      where.raw(), &desc.raw())) {}

    [[nodiscard]] void* data() const { return primlet_memory_view(raw())->data; }
    [[nodiscard]] tensor_desc desc() const { return primlet_memory_view(raw())->desc; }
    [[nodiscard]] std::size_t size_bytes() const { return primlet_memory_size(raw()); }
    [[nodiscard]] mutable_view view() const { return {data(), desc()}; }

    /// Fills the tensor from host memory of the same size.
    void write(stream& on, const void* from, std::size_t bytes) {
        check(primlet_memory_write(raw(), on.raw(), from, bytes));
    }

    /// Copies the tensor to host memory of the same size.
    void read(stream& on, void* to, std::size_t bytes) const { check(primlet_memory_read(raw(), on.raw(), to, bytes)); }

    template <element T>
    [[nodiscard]] std::vector<T> to_vector(stream& on) const {
        if (type_of<T> != desc().type())
            throw error(status::invalid_argument, "memory: holds " + std::string(name_of(desc().type())) + ", not " +
                                                      std::string(name_of(type_of<T>)));
        std::vector<T> values(size_bytes() / sizeof(T));
        read(on, values.data(), size_bytes());
        return values;
    }

    /// Copies a tensor of the same type and shape, from any engine.
    void copy_from(stream& on, const memory& from) { check(primlet_memory_copy(raw(), on.raw(), from.raw())); }

    [[nodiscard]] primlet_memory* raw() const { return handle_.get(); }

private:
    std::shared_ptr<primlet_memory> handle_;
};

} // namespace primlet
