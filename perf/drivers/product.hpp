// What the problems of matmul and of the convolutions share: weights, a bias, post-ops and quantisation.
#pragma once

#include "drivers/post_ops.hpp"
#include "drivers/quantization.hpp"
#include "oracle/product.hpp"

namespace primlet::perf {

class product_problem : public problem {
public:
    static constexpr const char* attributes = "attr-post-ops attr-scales attr-zero-points attr-fpmath";

    [[nodiscard]] std::vector<operand> operands() const final { return operands_; }
    void fill(const tensor_set& tensors) const final;
    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const final;

protected:
    product_problem(const option_values& values, channel_axis channels, math_mode math)
        : quantized_(values, "src wei dst", channels), math_(math) {}

    /// `inputs` lack only what is the operation's own.
    [[nodiscard]] virtual oracle::mismatch compare(oracle::product_inputs inputs, const oracle::quantized_view& dst,
                                                   double budget) const = 0;

    /// Reads --attr-post-ops, and adds their operands, whose tag is by default `usual_tag`.
    std::vector<post_op> add_post_ops(const option_values& values, const std::string& usual_tag = "abx");

    [[nodiscard]] const oracle::layout& src() const { return operands_[0].arrangement; }
    [[nodiscard]] const oracle::layout& weights() const { return operands_[1].arrangement; }
    [[nodiscard]] const oracle::layout& dst() const { return operands_[2].arrangement; }

    [[nodiscard]] workload cost_of(double multiply_adds, bool quantizes_src = false) const;

    /// For the peers: the operation's name, the post-ops, the math mode, and whether the weights are packed.
    [[nodiscard]] nlohmann::json description_of(const char* op) const;

    /// `complete` adds any arguments that matmul lacks.
    template <class Primitive, class Complete = std::identity>
    [[nodiscard]] std::unique_ptr<contender> contender_for(const Primitive& primitive, stream& on,
                                                           const Complete& complete = {}) const {
        return contender_on(
            on, primitive.descriptor().implementation(), [this, primitive, &on, complete](const tensor_set& tensors) {
                matmul::args args = arguments(tensors);
                packed_weights packed;
                if (packed_)
                    args.weights = packed = primitive.pack_weights(on, args.weights.plain, take_packed_values(args));
                return [primitive, &on, all = complete(args), packed] { primitive.execute(on, all); };
            });
    }

    [[nodiscard]] matmul::args arguments(const tensor_set& tensors) const;

    /// Removes from a call those of the weights' values that their pack holds.
    [[nodiscard]] quantization_args take_packed_values(matmul::args& args) const;

    std::vector<operand> operands_; ///< It starts with src, the weights and dst.
    quantization_operands quantized_;
    math_mode math_;
    bool packed_ = false;
    bool packs_values_ = false;

private:
    [[nodiscard]] bool reads_dst() const;
    void fill_dst(const oracle::host_tensor& tensor) const;

    std::vector<named_post_op> post_ops_;
};

} // namespace primlet::perf
