#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "gpu/matmul/product.hpp"
#include "gpu/reorder/enqueue.hpp"

namespace primlet::gpu {
namespace {

/// Packed weights are dense along K, which every type's fastest kernels take. Each column starts on a vector.
std::int64_t packed_pitch(std::int64_t k) { return core::round_up(k, 16); }

void check_types(const core::signature& parameters) {
    const core::data_type src = core::find(parameters, PRIMLET_ARG_SRC)->type;
    const core::data_type weights = core::find(parameters, PRIMLET_ARG_WEIGHTS)->type;
    const auto is_fp8 = [](core::data_type type) { return type == PRIMLET_F8_E4M3 || type == PRIMLET_F8_E5M2; };
    const auto is_narrow_float = [](core::data_type type) { return type.is_float() && type != PRIMLET_F64; };
    const bool in_fp8 = is_fp8(src) && is_fp8(weights) && (src == PRIMLET_F8_E4M3 || weights == PRIMLET_F8_E4M3);
    if (!in_fp8 && (src != weights || !is_narrow_float(src)))
        core::unsupported("src is ", src, " and the weights are ", weights,
                          ", expected both in f32, f16 or bf16, or f8_e4m3 with f8_e4m3 or f8_e5m2");
    for (const core::parameter& each : parameters) {
        const core::slot name{each.id};
        if (each.id >= PRIMLET_ARG_SCALES) {
            if (!in_fp8 || each.id >= PRIMLET_ARG_ZERO_POINTS ||
                each.id == PRIMLET_ARG_SCALES + primlet_slot{PRIMLET_ARG_DST} || each.desc.type != PRIMLET_F32 ||
                !each.desc.is_static() || each.desc.elements() != 1)
                core::unsupported(name, " are ", each.desc, ", expected only one f32 scale for each FP8 input");
        } else if (each.id != PRIMLET_ARG_SRC && each.id != PRIMLET_ARG_WEIGHTS && !is_narrow_float(each.desc.type)) {
            core::unsupported(name, " is ", each.desc.type, ", expected f32, f16 or bf16");
        }
    }
}

class matmul final : public device_primitive<core::matmul> {
public:
    matmul(operation_ptr described, const machine& device)
        : device_primitive(std::move(described), device, "cublaslt"), library_(gemm_library::load()) {}

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return scratch_bytes(true);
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

    static std::size_t scratch_bytes(bool staged) {
        return gemm_library::workspace_alignment + product::workspace_bytes + (staged ? product::staging_bytes : 0);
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
        if (current.args[PRIMLET_ARG_DST].empty())
            return;
        const product work{problem, op().math(), library_};
        std::byte* const scratch = current.scratch(scratch_bytes(work.is_staged()));
        std::byte* const workspace =
            scratch + -reinterpret_cast<std::uintptr_t>(scratch) % gemm_library::workspace_alignment;
        if (current.plan != nullptr)
            *current.plan = work.describe();
        work.enqueue(queue, workspace, workspace + product::workspace_bytes);
    }

    const gemm_library& library_;
};

} // namespace

std::unique_ptr<core::primitive> make_matmul(operation_ptr op, const machine& device) {
    check_types(op->parameters());
    for (const primlet_post_op& step : static_cast<const core::matmul&>(*op).post_ops())
        if (step.function > PRIMLET_MUL)
            core::unsupported("a post-op is ", core::function_name(step.function),
                              ", expected relu, a GELU, swish, tanh, logistic, clip, linear, sum, add or mul on a GPU");
    return std::make_unique<matmul>(std::move(op), device);
}

} // namespace primlet::gpu
