#pragma once

#include "support/support.hpp"

namespace primlet::test {

/// A call of each primitive that a GPU has, all on its own memory, and most with a second pass.
class every_call {
public:
    /// The outputs of each call.
    using output_set = std::vector<std::vector<memory>>;
    using byte_set = std::vector<std::vector<std::uint8_t>>;

    every_call();

    /// Outputs for one run of them all, as zeros.
    [[nodiscard]] output_set outputs() const;
    static void clear(output_set& outputs);

    void enqueue(stream& on, const output_set& outputs) const;
    [[nodiscard]] std::size_t scratch_size() const { return scratch_size_; }

    static byte_set results(stream& on, const output_set& outputs);
    [[nodiscard]] byte_set plain_results() const;

private:
    struct entry {
        std::vector<tensor_desc> outputs;
        std::function<void(stream&, const std::vector<memory>&)> enqueue;
    };

    /// `bind` makes the arguments from the outputs' memory.
    template <class Primitive, class Bind>
    void add(const typename Primitive::desc& desc, const std::vector<tensor_desc>& outputs, const Bind& bind);

    void add_whole_matrix();
    void add_maps_and_rows();
    void add_products();

    const_view upload(const host_tensor& tensor);
    const_view random(data_type type, const dims& shape, double low = -1, double high = 1);

    std::vector<memory> inputs_;
    std::vector<entry> entries_;
    std::size_t scratch_size_ = 0;
};

} // namespace primlet::test
