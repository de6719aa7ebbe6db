#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/matmul.hpp"
#include "gpu/matmul/dense.hpp"
#include "gpu/reorder/enqueue.hpp"

namespace primlet::gpu {
namespace {

/// Packed weights are dense along K, which every type's fastest kernels take. Each column starts on a vector.
std::int64_t packed_pitch(std::int64_t k) { return core::round_up(k, 16); }

void check_types(const core::matmul& op) {
    for (const core::parameter& each : op.parameters()) {
        const core::data_type type = each.desc.type;
        const bool is_multiplied = each.id == PRIMLET_ARG_SRC || each.id == PRIMLET_ARG_WEIGHTS;
        if (!type.computes_in_f32() && !(is_multiplied && type.is_fp8()))
            core::unsupported(core::slot{each.id}, " is ", type, ", expected f32, f16",
                              is_multiplied ? ", bf16 or FP8" : " or bf16", " on a GPU");
    }
    if (op.src_group() != 0 || op.weights().group() != 0)
        core::unsupported("the scales of a float input vary along K, expected one for each tensor, row of src or "
                          "column of the weights on a GPU");
}

class matmul final : public device_primitive<core::matmul> {
public:
    matmul(operation_ptr described, const machine& device, const dense_matmul& dense)
        : device_primitive(std::move(described), device, dense.name()), dense_(dense) {}

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return dense_matmul::scratch_bytes;
    }

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const override {
        if (!packed.values.empty())
            core::unsupported("weights's scales are passed, expected none since a pack on a GPU cannot hold them");
        return packed_view({packed.desc, nullptr, {}, 0, 0}).bytes();
    }

    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const override {
        const runtime::device_scope scope{static_cast<stream&>(on).device()};
        static_cast<stream&>(on).check_reachable(args);
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        core::tensor target = packed_view(weights);
        target.data = packed.data;
        packed.layout = on.owner().name();
        copy_weights(on, weights.shape, weights, target);
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        const runtime::device_scope scope{static_cast<stream&>(on).device()};
        static_cast<stream&>(on).check_reachable(args);
        on.wait(); // Refuses a capture.
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        core::tensor source = packed_view(weights);
        source.data = packed.data;
        copy_weights(on, weights.shape, source, weights);
    }

private:
    /// It has the strides of the packed weights, and the shape of the memory that holds them.
    static core::tensor packed_view(const core::tensor& weights) {
        const int k_axis = weights.rank() - 2;
        core::tensor packed = weights;
        packed.shape[k_axis] = weights.shape.back();
        packed.shape.back() = packed_pitch(weights.shape[k_axis]);
        packed.strides = core::dense_strides(packed.shape);
        std::swap(packed.strides[k_axis], packed.strides.back());
        return packed;
    }

    /// It waits, so that any stream may use the copy next, and the source may go.
    void copy_weights(core::stream& on, const core::dims& shape, const core::tensor& from,
                      const core::tensor& to) const {
        core::reorder_problem copy{{&from, &to}, {}, false, true};
        for (int axis = 0; axis < shape.size(); ++axis)
            copy.axes.push_back({shape[axis], {from.strides[axis], to.strides[axis]}});
        copy.axes.sort_by(core::reorder_problem::src);
        enqueue_reorder(copy, on.native(), device(), nullptr);
        on.wait();
    }

    void enqueue(const core::call& current, native_stream queue) const override {
        core::matmul_problem problem = op().problem(current.args);
        problem.fold_batches();
        if (const core::packed_weights* packed = current.args.packed()) {
            if (packed->layout != current.on.owner().name())
                core::invalid("weights were packed on ", packed->layout, ", expected ", current.on.owner().name());
            problem.weights.data = packed->data;
            problem.weights.row_stride = 1;
            problem.weights.column_stride = packed_pitch(problem.k);
            for (std::int64_t& stride : problem.weights.batch_strides)
                stride *= packed_pitch(problem.k) * problem.n;
        }
        if (!current.args[PRIMLET_ARG_DST].empty())
            dense_.enqueue(problem, queue, current.scratch(dense_matmul::scratch_bytes), current.plan);
    }

    dense_matmul dense_;
};

} // namespace

std::unique_ptr<core::primitive> make_matmul(operation_ptr op, const machine& device) {
    const auto& described = static_cast<const core::matmul&>(*op);
    check_types(described);
    const dense_matmul dense{device, described.math()};
    return std::make_unique<matmul>(std::move(op), device, dense);
}

} // namespace primlet::gpu
