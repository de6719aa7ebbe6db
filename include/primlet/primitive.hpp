// What all primitives share.
#pragma once

#include <primlet/engine.hpp>
#include <primlet/post_ops.hpp>
#include <primlet/quantization.hpp>
#include <primlet/tensor.hpp>

#include <vector>

namespace primlet {

/// Weights in the layout that the kernels read. Immutable, cheap to copy, and independent of their source.
class packed_weights {
public:
    packed_weights() = default;
    explicit packed_weights(std::shared_ptr<primlet_packed_weights> handle) : handle_(std::move(handle)) {}

    [[nodiscard]] std::size_t size_bytes() const { return primlet_packed_weights_size(raw()); }

    /// The type and shape of the weights that were packed.
    [[nodiscard]] tensor_desc desc() const { return handle_ ? *primlet_packed_weights_desc(raw()) : tensor_desc{}; }

    /// The types and shapes of the scales, zero points and offsets that it holds, without their groups.
    [[nodiscard]] quantization held() const {
        const auto desc_of = [&](primlet_slot kind) {
            const primlet_tensor_desc* found = primlet_packed_weights_tensor(raw(), kind + PRIMLET_ARG_WEIGHTS);
            return found != nullptr ? *found : tensor_desc{};
        };
        return {desc_of(PRIMLET_ARG_SCALES), desc_of(PRIMLET_ARG_ZERO_POINTS), {}, desc_of(PRIMLET_ARG_OFFSETS)};
    }

    /// Writes any of what it holds, bit for bit, to views of those types and shapes on the same engine.
    inline void unpack(stream& on, const mutable_view& weights, const quantization_outputs& values = {}) const;

    [[nodiscard]] const primlet_packed_weights* raw() const { return handle_.get(); }

private:
    std::shared_ptr<primlet_packed_weights> handle_;
};

/// The weights of one call: a view or packed weights. Like a view, it owns nothing.
struct weights_arg {
    weights_arg() = default;
    weights_arg(const const_view& weights) : plain(weights) {}
    weights_arg(const packed_weights& weights) : packed(weights.raw()) {}

    const_view plain{};
    const primlet_packed_weights* packed = nullptr;
};

namespace detail {

/// Collects a primlet_op_desc. Absent tensors are left out.
class op_builder {
public:
    explicit op_builder(primlet_op op = 0) : op_(op) {}

    op_builder& tensor(primlet_slot slot, const tensor_desc& desc) {
        if (desc)
            operands_.push_back({slot, desc.raw()});
        return *this;
    }

    op_builder& option(primlet_option_key key, std::int64_t value) {
        options_.push_back({key, {value}});
        return *this;
    }

    op_builder& real(primlet_option_key key, double value) {
        options_.push_back({key, {.real = value}});
        return *this;
    }

    op_builder& function(const primlet_post_op& applied) {
        option(PRIMLET_OPTION_ALGORITHM, applied.function);
        return real(PRIMLET_OPTION_ALPHA, applied.alpha).real(PRIMLET_OPTION_BETA, applied.beta);
    }

    op_builder& options(primlet_option_key key, const dims& list) {
        for (const std::int64_t value : list)
            option(key, value);
        return *this;
    }

    op_builder& quantized(primlet_slot slot, const quantization& how) {
        tensor(PRIMLET_ARG_SCALES + slot, how.scales).tensor(PRIMLET_ARG_ZERO_POINTS + slot, how.zero_points);
        return tensor(PRIMLET_ARG_OFFSETS + slot, how.offsets).options(PRIMLET_OPTION_GROUPS + slot, how.groups);
    }

    op_builder& post_ops(const std::vector<post_op>& chain) {
        for (const post_op& step : chain) {
            tensor(PRIMLET_ARG_POST_OP + static_cast<primlet_slot>(post_ops_.size()), step.operand);
            post_ops_.push_back(step.raw);
        }
        return *this;
    }

    [[nodiscard]] primlet_op_desc raw() const {
        return {sizeof(primlet_op_desc), op_,
                operands_.data(),        operands_.size(),
                options_.data(),         options_.size(),
                post_ops_.data(),        post_ops_.size()};
    }

    /// Bit i is set if post-op i has an operand.
    [[nodiscard]] unsigned post_op_operand_bits() const {
        unsigned bits = 0;
        for (const primlet_operand& operand : operands_)
            if (operand.slot >= PRIMLET_ARG_POST_OP && operand.slot < PRIMLET_ARG_POST_OP + PRIMLET_MAX_POST_OPS)
                bits |= 1U << (operand.slot - PRIMLET_ARG_POST_OP);
        return bits;
    }

private:
    primlet_op op_;
    std::vector<primlet_operand> operands_;
    std::vector<primlet_option> options_;
    std::vector<primlet_post_op> post_ops_;
};

/// Collects the arguments of one call, without allocating. Absent ones are left out.
class arg_list {
public:
    arg_list& tensor(primlet_slot slot, const const_view& tensor) {
        if (tensor)
            args_[size_++] = {slot, &tensor.raw(), nullptr};
        return *this;
    }

    /// For quantization_args or quantization_outputs.
    template <class Values>
    arg_list& quantized(primlet_slot slot, const Values& values) {
        tensor(PRIMLET_ARG_SCALES + slot, values.scales).tensor(PRIMLET_ARG_ZERO_POINTS + slot, values.zero_points);
        return tensor(PRIMLET_ARG_OFFSETS + slot, values.offsets);
    }

    arg_list& weights(const weights_arg& weights, primlet_slot slot = PRIMLET_ARG_WEIGHTS) {
        if (weights.packed == nullptr)
            return tensor(slot, weights.plain);
        args_[size_++] = {slot, nullptr, weights.packed};
        return *this;
    }

    arg_list& post_ops(const post_op_operands& operands, unsigned operand_bits) {
        std::size_t next = 0;
        for (int index = 0; index < PRIMLET_MAX_POST_OPS && next < operands.size(); ++index)
            if ((operand_bits >> index & 1U) != 0)
                tensor(PRIMLET_ARG_POST_OP + index, operands[next++]);
        if (next < operands.size())
            throw error(status::invalid_argument, "post_ops: got " + std::to_string(operands.size()) +
                                                      " operands, expected " + std::to_string(next));
        return *this;
    }

    [[nodiscard]] const primlet_arg* data() const { return args_.data(); }
    [[nodiscard]] std::size_t size() const { return size_; }

private:
    std::array<primlet_arg, 24> args_;
    std::size_t size_ = 0;
};

/// The base of an operation whose size follows from src alone.
struct sized_by_src {
    struct shapes {
        tensor_desc src{};
    };

    static op_builder describe_inputs(const shapes& s) { return op_builder{}.tensor(PRIMLET_ARG_SRC, s.src); }
};

/// The base of an operation that multiplies src by weights.
struct product {
    struct shapes {
        tensor_desc src{};
        tensor_desc weights{};
    };

    static op_builder describe_inputs(const shapes& s) {
        return op_builder{}.tensor(PRIMLET_ARG_SRC, s.src).tensor(PRIMLET_ARG_WEIGHTS, s.weights);
    }

    struct args {
        const_view src{};
        weights_arg weights{};
        const_view bias{};
        mutable_view dst{};
        post_op_operands post_ops{};
        quantization_args src_quantization{};
        quantization_args weights_quantization{};
        quantization_args dst_quantization{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static void bind(const args& a, unsigned post_op_operand_bits, arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).weights(a.weights).tensor(PRIMLET_ARG_BIAS, a.bias);
        list.tensor(PRIMLET_ARG_DST, a.dst).post_ops(a.post_ops, post_op_operand_bits);
        list.quantized(PRIMLET_ARG_SRC, a.src_quantization).quantized(PRIMLET_ARG_WEIGHTS, a.weights_quantization);
        list.quantized(PRIMLET_ARG_DST, a.dst_quantization);
    }
};

} // namespace detail

void packed_weights::unpack(stream& on, const mutable_view& weights, const quantization_outputs& values) const {
    detail::arg_list list;
    list.tensor(PRIMLET_ARG_WEIGHTS, weights).quantized(PRIMLET_ARG_WEIGHTS, values);
    check(primlet_unpack(raw(), on.raw(), list.data(), list.size()));
}

/// A validated operation. `Op::shapes` lists the inputs, for the questions that depend on dynamic dimensions.
template <class Op>
class basic_primitive_desc {
public:
    basic_primitive_desc(const engine& where, const typename Op::desc& desc) {
        const detail::op_builder op = Op::describe(desc);
        const primlet_op_desc raw_op = op.raw();
        handle_ =
            detail::make_handle(primlet_primitive_desc_destroy, primlet_primitive_desc_create, where.raw(), &raw_op);
        post_op_operand_bits_ = op.post_op_operand_bits();
    }

    /// The kernels that will run, such as "gemm_f32:avx512".
    [[nodiscard]] std::string implementation() const { return primlet_primitive_desc_implementation(raw()); }

    /// The destination's type and shape. Dimensions that `inputs` do not settle stay dynamic.
    [[nodiscard]] tensor_desc dst(const typename Op::shapes& inputs = {}) const {
        const detail::op_builder given = Op::describe_inputs(inputs);
        primlet_tensor_desc result{};
        check(primlet_primitive_desc_tensor(raw(), PRIMLET_ARG_DST, given.raw().operands, given.raw().operand_count,
                                            &result));
        return result;
    }

    /// Bytes of scratch that are enough for inputs up to the largest shapes, with any strides.
    [[nodiscard]] std::size_t scratch_size(int threads, const typename Op::shapes& largest = {}) const {
        const detail::op_builder given = Op::describe_inputs(largest);
        std::size_t bytes = 0;
        check(primlet_primitive_desc_scratch_size(raw(), given.raw().operands, given.raw().operand_count, threads,
                                                  &bytes));
        return bytes;
    }

    [[nodiscard]] const primlet_primitive_desc* raw() const { return handle_.get(); }
    [[nodiscard]] unsigned post_op_operand_bits() const { return post_op_operand_bits_; }

private:
    std::shared_ptr<primlet_primitive_desc> handle_;
    unsigned post_op_operand_bits_ = 0;
};

/// Immutable and cheap to copy. Any number of threads may execute it at once, each on its own stream.
template <class Op>
class basic_primitive {
public:
    using desc = typename Op::desc;
    using args = typename Op::args;
    using shapes = typename Op::shapes;
    using primitive_desc = basic_primitive_desc<Op>;

    explicit basic_primitive(primitive_desc validated)
        : descriptor_(std::move(validated)),
          handle_(detail::make_handle(primlet_primitive_destroy, primlet_primitive_create, descriptor_.raw())) {}

    basic_primitive(const engine& where, const desc& description)
        : basic_primitive(primitive_desc{where, description}) {}

    void execute(stream& on, const args& arguments) const {
        detail::arg_list list;
        Op::bind(arguments, descriptor_.post_op_operand_bits(), list);
        list.tensor(PRIMLET_ARG_SCRATCH, arguments.scratch);
        check(primlet_execute(raw(), on.raw(), list.data(), list.size()));
    }

    [[nodiscard]] const primitive_desc& descriptor() const { return descriptor_; }
    [[nodiscard]] const primlet_primitive* raw() const { return handle_.get(); }

private:
    primitive_desc descriptor_;
    std::shared_ptr<primlet_primitive> handle_;
};

template <class Op>
class primitive_with_weights : public basic_primitive<Op> {
public:
    using basic_primitive<Op>::basic_primitive;

    /// Copies weights of any layout into the one that the kernels read fastest. primlet_pack_weights says which other
    /// primitives accept the result. The pack holds any `values`, and lies in `memory` if that is given.
    [[nodiscard]] packed_weights pack_weights(stream& on, const const_view& weights,
                                              const quantization_args& values = {},
                                              const mutable_view& memory = {}) const {
        return pack(PRIMLET_ARG_WEIGHTS, on, weights, values, memory);
    }

    /// The bytes of such a pack. Only the types and shapes of `values` matter.
    [[nodiscard]] std::size_t packed_size(const tensor_desc& weights, const quantization& values = {}) const {
        return pack_size(PRIMLET_ARG_WEIGHTS, weights, values);
    }

protected:
    [[nodiscard]] packed_weights pack(primlet_slot slot, stream& on, const const_view& weights,
                                      const quantization_args& values, const mutable_view& memory) const {
        detail::arg_list list;
        list.tensor(slot, weights).quantized(slot, values).tensor(PRIMLET_ARG_PACKED, memory);
        return packed_weights{detail::make_handle(primlet_packed_weights_destroy, primlet_pack_weights, this->raw(),
                                                  on.raw(), list.data(), list.size())};
    }

    [[nodiscard]] std::size_t pack_size(primlet_slot slot, const tensor_desc& weights,
                                        const quantization& values) const {
        detail::op_builder sources;
        sources.tensor(slot, weights).quantized(slot, values);
        std::size_t bytes = 0;
        check(primlet_pack_size(this->raw(), sources.raw().operands, sources.raw().operand_count, &bytes));
        return bytes;
    }
};

} // namespace primlet
