// One matmul with its tensors, which can run itself and compare the result with the oracle's.
#pragma once

#include "oracle/matmul.hpp"
#include "support/support.hpp"

namespace primlet::test {

enum class weights_form : std::uint8_t { plain, packed };
inline constexpr std::array both_forms{weights_form::plain, weights_form::packed};

/// The emulator of GPUs takes about a millisecond for each step of a tile, so it leaves the longest cases to real
/// engines.
inline bool is_emulated() { return tested_engine().model() == "emulator"; }

/// The scales, zero points and offsets of one tensor.
struct quantized_values {
    /// Each gets random values.
    void add_scales(const layout& arrangement);
    void add_zero_points(const layout& arrangement);
    void add_offsets(const layout& arrangement);

    [[nodiscard]] quantization describe() const;
    [[nodiscard]] quantization_args arguments() const;

    [[nodiscard]] mutable_view scales_view() const { return scales ? scales->view() : mutable_view{}; }

    std::optional<host_tensor> scales;
    std::optional<host_tensor> zero_points;
    std::optional<host_tensor> offsets;
    dims groups;
};

/// Made with random inputs.
struct product {
    product(const layout& src_layout, const layout& weights_layout, const layout& dst_layout);
    product(std::int64_t m, std::int64_t k, std::int64_t n) : product({f32, {m, k}}, {f32, {k, n}}, {f32, {m, n}}) {}

    product& with_bias(const layout& arrangement);
    product& then(const post_op& step);

    /// `make` is add or mul.
    product& then(post_op (*make)(const tensor_desc&), const layout& operand);

    [[nodiscard]] matmul::desc describe() const;

    /// With plain weights.
    [[nodiscard]] matmul::args arguments() const;

    /// Poisons dst first, or fills it with the same random values if a sum reads it. Half of the packs hold the
    /// weights' values.
    void run(weights_form form, stream& on = default_stream()) const;

    void check(weights_form form, stream& on = default_stream()) const;

    host_tensor src;
    host_tensor weights;
    host_tensor dst;
    std::optional<host_tensor> bias;
    std::vector<post_op> post_ops;
    std::vector<host_tensor> operands;
    quantized_values src_values;
    quantized_values weights_values;
    quantized_values dst_values;
    std::int64_t quantize_src = 0;
    math_mode math = math_mode::strict;
    bool rotate = true;
    thread_grid grid;
    mutable_view scratch;

protected:
    using oracle_check = std::function<oracle::mismatch(const oracle::product_inputs&, const oracle::quantized_view&)>;

    void reset_dst() const;

    /// Compares what a call left in dst by this oracle, and checks that it left the gaps alone.
    void check_by(const oracle_check& compare) const;
};

} // namespace primlet::test
