// The base of every operation: its signature, and the checks that need nothing more. Shared by all backends.
#pragma once

#include "core/request.hpp"

#include <memory>

namespace primlet::core {

struct packed_weights;

enum class access : std::uint8_t { read, write };

struct parameter {
    primlet_slot id;
    tensor_desc desc;
    access mode = access::read;
    bool optional = false;    ///< It may be left out of a call.
    bool packable = false;    ///< It may be packed: weights, or their scales, zero points or offsets.
    bool follows_dst = false; ///< It broadcasts to dst, and so never decides the size of a problem.
    bool in_place = false;    ///< The output may be exactly this tensor.
};

/// What may be added to a slot, in the order in which a pack holds those tensors.
constexpr std::array<primlet_slot, 3> value_kinds{PRIMLET_ARG_SCALES, PRIMLET_ARG_ZERO_POINTS, PRIMLET_ARG_OFFSETS};

constexpr int max_parameters = 19;

using signature = std::vector<parameter>;

/// The checked arguments of one call.
class arguments {
public:
    /// Refuses unknown, repeated and missing arguments, any that differ from their parameter, and overlapping outputs.
    arguments(const signature& parameters, std::span<const primlet_arg> args);

    /// Null if the argument was left out. What a pack holds has a type and a shape, but no elements.
    [[nodiscard]] const tensor* find(primlet_slot id) const {
        for (int index = 0; index < ids_.size(); ++index)
            if (ids_[index] == id)
                return &tensors_[index];
        return nullptr;
    }

    /// For a parameter that is not optional.
    const tensor& operator[](primlet_slot id) const { return *find(id); }

    [[nodiscard]] std::span<const primlet_slot> slots() const { return {ids_.begin(), ids_.end()}; }

    /// The pack that holds this tensor, or null.
    [[nodiscard]] const packed_weights* packed(primlet_slot id = PRIMLET_ARG_WEIGHTS) const {
        const tensor* const found = find(id);
        return found != nullptr ? roles_[found - tensors_.data()].pack : nullptr;
    }

    /// Refuses an output that overlaps a pack in the caller's memory.
    void refuse_overlap_with(const packed_weights& pack) const;

private:
    struct role {
        bool is_output;
        bool in_place;
        const packed_weights* pack;
    };

    void add(const parameter& expected, const primlet_arg& arg);
    void add_packed(const parameter& expected, const packed_weights& pack, const tensor_desc& held);
    void add_held_values(const signature& parameters, primlet_slot owner, const packed_weights& pack);
    void refuse_overlap() const;

    fixed_vector<primlet_slot, max_parameters + 1> ids_; // One more, for scratch.
    std::array<role, max_parameters + 1> roles_;
    std::array<tensor, max_parameters + 1> tensors_;
};

/// The descriptor of a parameter, or null.
const tensor_desc* find(const signature& parameters, primlet_slot id);

/// Reads the types and shapes of a signature or of a call the same way, so that one function checks both.
class shape_source {
public:
    shape_source(const signature& parameters) : signature_(&parameters) {}
    shape_source(const arguments& args) : arguments_(&args) {}

    [[nodiscard]] const tensor_desc* find(primlet_slot id) const {
        return signature_ != nullptr ? core::find(*signature_, id) : arguments_->find(id);
    }
    const tensor_desc& operator[](primlet_slot id) const { return *find(id); }

private:
    const signature* signature_ = nullptr;
    const arguments* arguments_ = nullptr;
};

class operation {
public:
    virtual ~operation() = default;

    [[nodiscard]] primlet_op id() const { return id_; }
    [[nodiscard]] const signature& parameters() const { return parameters_; }

    /// What it took from its request, for traces.
    [[nodiscard]] const taken_settings& settings() const { return settings_; }
    void keep(taken_settings taken) { settings_ = std::move(taken); }

    /// The signature once `inputs` have filled in dynamic dimensions, with the outputs inferred anew.
    [[nodiscard]] signature narrowed(std::span<const primlet_operand> inputs) const;

    /// The same without inference, for upper bounds, which need not agree with each other. No input stays dynamic.
    [[nodiscard]] signature bounded(std::span<const primlet_operand> largest) const;

    /// Refuses shapes that do not fit together, and returns the shape of `output`.
    [[nodiscard]] virtual dims infer(shape_source inputs, primlet_slot output) const = 0;

protected:
    explicit operation(primlet_op id) : id_(id) { parameters_.reserve(6); }

    void add_parameter(const parameter& added) { parameters_.push_back(added); }

    /// Call it after adding the inputs. Refuses a requested shape that differs from the inferred one.
    void add_output(primlet_slot id, const requested_output& requested, bool optional = false);

    /// Refuses a parameter that is not f32, bf16 or f16; or, among `indices`, s32 or s64. Those that are `exempt` pass.
    void check_types(std::initializer_list<primlet_slot> indices = {},
                     std::initializer_list<primlet_slot> exempt = {}) const;

    /// Refuses a call whose output has another shape than its inputs give.
    void check_output(const arguments& args, primlet_slot id) const;

private:
    [[nodiscard]] signature substituted(std::span<const primlet_operand> inputs) const;

    primlet_op id_;
    signature parameters_;
    taken_settings settings_;
};

} // namespace primlet::core
