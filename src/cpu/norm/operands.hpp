// A norm's tensors as stacks of matrices, and how a tile of them reaches a kernel.
#pragma once

#include "core/ops/norm.hpp"
#include "core/overlap.hpp"
#include "cpu/eltwise/mapper.hpp"
#include "cpu/norm/f64_fallback.hpp"
#include "cpu/norm/kernels.hpp"
#include "cpu/primitive.hpp"
#include "cpu/runtime/memory_policy.hpp"

namespace primlet::cpu::norm {

/// The function must outlive the handler.
template <class Redo>
fallback_handler handler_for(const Redo& redo) {
    return {[](const void* erased, std::int64_t row) { (*static_cast<const Redo*>(erased))(row); }, &redo};
}

class operands {
public:
    using role = core::norm_problem::role;

    /// A part of one matrix.
    struct window {
        std::array<std::int64_t, role::roles> offsets; ///< Where the matrix starts in each tensor.
        std::int64_t row;
        std::int64_t column;
        tile_size size;
    };

    operands(const core::norm_problem& given, const machine& host)
        : problem(given), kernels(kernels_for(host.instructions)), mover(host.instructions), columns(given.along.size),
          outer(given.rows), rows(outer.take_long_enough(256 / columns)), set_(host.instructions) {}

    [[nodiscard]] const core::tensor& tensor(role which) const { return *problem.tensors[which]; }
    [[nodiscard]] std::int64_t bytes() const { return tensor(role::src).bytes() + tensor(role::dst).bytes(); }
    [[nodiscard]] bool adds() const { return problem.tensors[role::residual] != nullptr; }
    [[nodiscard]] bool is_dense(role which) const { return problem.along.strides[which] == 1 || columns == 1; }
    [[nodiscard]] bool has_dense_rows() const { return is_dense(role::src) && is_dense(role::dst); }

    [[nodiscard]] bool converts_weights() const {
        return !is_floats(problem.scale) || (problem.shift != nullptr && !is_floats(problem.shift));
    }

    [[nodiscard]] double work_ns(bool transposes) const {
        return static_cast<double>(tensor(role::src).elements()) * (transposes ? 0.6 : adds() ? 0.3 : 0.2);
    }

    [[nodiscard]] memory_policy policy_for(const machine& host, int threads) const {
        memory_policy policy{
            host, threads, {.bytes = bytes(), .in_place = tensor(role::dst).data == tensor(role::src).data}};
        policy.non_temporal &= is_dense(role::dst);
        return policy;
    }

    [[nodiscard]] tile at(role which, const window& part) const {
        return tile::of(tensor(which), part.offsets[which], rows.strides[which],
                        is_dense(which) ? 1 : problem.along.strides[which])
            .from(part.row, part.column);
    }

    /// The buffer for strided rows. It keeps a 16-bit type if it can, which transposes faster than f32.
    [[nodiscard]] tile buffer_at(float* memory, std::int64_t width) const {
        const core::data_type given = tensor(role::src).type;
        const core::data_type type = !adds() && given == tensor(role::dst).type ? given : real_type<float>;
        return {reinterpret_cast<std::byte*>(memory), type, odd_line_pitch(width, type.bytes()), 1};
    }

    /// Returns src, or else src + residual, which may be in the buffer.
    [[nodiscard]] tile input(const window& part, const tile& buffer, bool writes_sum) const {
        if (!adds())
            return at(role::src, part);
        writes_sum &= problem.tensors[role::sum] != nullptr;
        const bool keeps_all_bits = writes_sum && tensor(role::sum).type == PRIMLET_F32 && is_dense(role::sum);
        const tile result = keeps_all_bits ? at(role::sum, part) : buffer;
        eltwise::tile_mapper{set_, {PRIMLET_ADD, 0, 0}, true}.map(
            {at(role::src, part), at(role::residual, part), result}, part.size);
        if (writes_sum && !keeps_all_bits)
            mover.move(buffer, at(role::sum, part), part.size);
        return result;
    }

    [[nodiscard]] float_rows as_dense_rows(const tile& input, tile_size size, const tile& buffer) const {
        if (input.column_stride != 1)
            mover.move(input, buffer, size);
        return (input.column_stride == 1 ? input : buffer).as_float_rows();
    }

    /// Calls kernel(args), with the rows staged in the buffer unless they are dense. For each row that needs the
    /// fallback, it calls redo(its number, its inputs, its part of the output).
    template <class Kernel, class Redo>
    void transform(norm_args args, const window& part, const tile& buffer, Kernel kernel, Redo redo) const {
        const tile output = at(role::dst, part);
        const tile given = input(part, buffer, true);
        const tile x = given.column_stride == 1 ? given : buffer;
        const tile written = output.column_stride == 1 ? output : buffer;
        const auto redo_row = [&](std::int64_t row) { redo(row, row_after_sum(part, row, x), written.from(row, 0)); };
        args.rows = part.size.rows;
        args.columns = part.size.columns;
        args.src = as_dense_rows(given, part.size, buffer);
        args.dst = written.as_float_rows();
        args.fallback = handler_for(redo_row);
        kernel(args);
        if (output.column_stride != 1)
            mover.move(buffer, output, part.size);
    }

    [[nodiscard]] input_row row_of(const window& part, std::int64_t row) const {
        return {at(role::src, part).from(row, 0),
                adds() ? std::optional{at(role::residual, part).from(row, 0)} : std::nullopt, part.size.columns};
    }

    /// `x` holds src + residual, which may have overflowed. So the two are read again, unless `sum` has replaced one.
    [[nodiscard]] input_row row_after_sum(const window& part, std::int64_t row, const tile& x) const {
        const core::tensor* const sum = problem.tensors[role::sum];
        const bool is_replaced = sum != nullptr && (core::same_elements(*sum, tensor(role::src)) ||
                                                    core::same_elements(*sum, tensor(role::residual)));
        return adds() && !is_replaced ? row_of(part, row) : input_row{x.from(row, 0), {}, part.size.columns};
    }

    [[nodiscard]] f64_norm measure_in_f64(const input_row& row) const {
        return {mover, row, problem.centres, problem.epsilon};
    }

    /// The arguments that depend on neither the plan nor the tile.
    [[nodiscard]] norm_args common_args() const {
        norm_args args{};
        args.columns = columns;
        args.centres = problem.centres;
        args.epsilon = static_cast<float>(problem.epsilon);
        return args;
    }

    /// Points `args` at the scale and the shift of these columns, which may take two rows of `copies`.
    void find_weights(norm_args& args, core::range part, const tile& copies) const {
        args.scale = as_floats(problem.scale, part, copies);
        args.shift = problem.shift != nullptr ? as_floats(problem.shift, part, copies.from(1, 0)) : nullptr;
    }

    const core::norm_problem& problem;
    const kernel_table& kernels;
    tile_mover mover;
    std::int64_t columns;
    core::shared_axes<role::roles> outer;
    core::shared_axis<role::roles> rows;

private:
    static bool is_floats(const core::tensor* row) {
        return row != nullptr && row->type == PRIMLET_F32 && row->strides[0] == 1;
    }

    /// An absent row reads as ones.
    const float* as_floats(const core::tensor* row, core::range part, const tile& copy) const {
        if (is_floats(row))
            return reinterpret_cast<const float*>(row->data) + part.begin;
        const float one = 1;
        mover.move(row != nullptr ? tile::of(*row, 0, 0, row->strides[0]).from(0, part.begin) : tile::repeating(one),
                   copy, {1, part.size()});
        return reinterpret_cast<const float*>(copy.data);
    }

    const isa& set_;
};

} // namespace primlet::cpu::norm
