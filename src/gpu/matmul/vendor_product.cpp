#include "gpu/matmul/vendor_product.hpp"

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "gpu/addressing.hpp"
#include "gpu/matmul/launch.hpp"
#include "gpu/platform/runtime.hpp"

#include <utility>

namespace primlet::gpu {
namespace {

constexpr std::int64_t most_matrices = 65535;
constexpr std::int64_t longest_side = std::int64_t{1} << 30;

/// Blocks start at multiples of this, which keeps their alignment and fills the library's tiles.
constexpr std::int64_t block_step = 256;

std::int64_t inner_stride(const core::matrix_stack& stack) {
    return stack.batch_strides.empty() ? 0 : stack.batch_strides.back();
}

std::int64_t staging_pitch(std::int64_t columns) { return core::round_up(columns, finished_columns); }

bool takes_types(core::data_type src, core::data_type weights) {
    if (!src.is_fp8())
        return src == weights;
    const auto pairs_with_e4m3 = [](core::data_type type) {
        return type == PRIMLET_F8_E4M3 || type == PRIMLET_F8_E5M2;
    };
    return (src == PRIMLET_F8_E4M3 && pairs_with_e4m3(weights)) || (weights == PRIMLET_F8_E4M3 && pairs_with_e4m3(src));
}

/// Whether all rows of all of its matrices are the same.
bool is_one_row(const core::matrix_stack& stack) {
    return stack.row_stride == 0 && std::ranges::count(stack.batch_strides, 0) == stack.batch_strides.size();
}

std::optional<gemm_matrix> matrix_for(const core::matrix_stack& stack, std::int64_t rows, std::int64_t columns,
                                      bool prefers_dense_rows) {
    for (const bool by_rows : {prefers_dense_rows, !prefers_dense_rows}) {
        const std::int64_t length = by_rows ? columns : rows;
        const std::int64_t step = by_rows ? stack.column_stride : stack.row_stride;
        const std::int64_t pitch = (by_rows ? rows : columns) == 1 ? core::round_up(length, 16)
                                   : by_rows                       ? stack.row_stride
                                                                   : stack.column_stride;
        if ((step == 1 || length == 1) && pitch >= length && pitch <= INT32_MAX && inner_stride(stack) >= 0)
            return gemm_matrix{stack.data, stack.type, by_rows, pitch, inner_stride(stack)};
    }
    return std::nullopt;
}

/// Of every matrix in the stack, up to 256 bytes.
std::uint32_t alignment_of(const core::matrix_stack& stack) {
    std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(stack.data) | 256;
    for (const std::int64_t stride : stack.batch_strides)
        bits |= stride * stack.type.bytes();
    return static_cast<std::uint32_t>(bits & -bits);
}

/// Whether the library can be trusted to write c from the whole sum.
bool rounds_once(const gemm_request& request) {
    if (request.c.type == PRIMLET_F32)
        return true;
    // It documents no narrower c for f32 inputs, yet in a math mode it offers a kernel, which writes wrong values.
    if (request.a.type == PRIMLET_F32)
        return false;
    // Its kernels for unaligned matrices add the bias in a second pass, to sums that are already rounded.
    const auto is_aligned = [](const gemm_matrix& matrix) { return matrix.pitch * matrix.type.bytes() % 16 == 0; };
    return request.bias == nullptr || (std::ranges::min(request.alignments) >= 16 && is_aligned(request.a) &&
                                       is_aligned(request.b) && is_aligned(request.c));
}

} // namespace

vendor_product::vendor_product(const core::matmul_problem& problem, primlet_math math, const gemm_library& library)
    : problem_(problem), library_(library), math_(math),
      whole_{problem.batch.empty() ? 1 : problem.batch.back(), problem.m, problem.n}, block_(whole_) {
    take_scales();
    has_kernels_ =
        problem.k > 0 && takes_types(problem.src.type, problem.weights.type) && (try_direct() || try_staged());
}

/// The library applies one f32 scale for each FP8 input. Any others stay in the problem, for the epilogue.
void vendor_product::take_scales() {
    const std::array given{&problem_.src_values.scales, &problem_.weights_values.scales};
    for (std::size_t index = 0; index < given.size(); ++index)
        if (core::matrix_stack& scales = *given[index];
            problem_.src.type.is_fp8() && scales.type == PRIMLET_F32 && is_one_row(scales) && scales.column_stride == 0)
            scales_[index] = reinterpret_cast<const float*>(std::exchange(scales.data, nullptr));
}

bool vendor_product::try_staged() {
    staged_ = true;
    bias_ = nullptr;
    beta_ = 0;
    plan_blocks();
    for (std::size_t cut = 0; cut < kernels_.size(); ++cut) {
        extents size = block_;
        for (std::size_t axis = 0; axis < size.size(); ++axis)
            if ((cut >> axis & 1) != 0)
                size[axis] = whole_[axis] % block_[axis];
        if (std::ranges::count(size, 0) > 0)
            continue;
        const std::optional<gemm_request> request = request_for(size);
        const std::optional<gemm_library::kernel> chosen = request ? library_.choose(*request) : std::nullopt;
        if (!chosen)
            return false;
        kernels_[cut] = *chosen;
    }
    return true;
}

bool vendor_product::try_direct() {
    if (problem_.src_values.scales.data != nullptr || problem_.weights_values.scales.data != nullptr)
        return false;
    // Activations stay ours: the library's GELU is the tanh form, and neither that nor its ReLU promises the contracts'
    // accuracy and special values.
    for (const auto& [op, operand] : problem_.steps) {
        const core::matrix_stack& dst = problem_.dst;
        const bool adds_dsts_type = op.function == PRIMLET_ADD && operand.type == dst.type;
        const bool is_bias = adds_dsts_type && operand.data != dst.data && is_one_row(operand) &&
                             operand.column_stride == 1 && alignment_of(operand) >= 16;
        // An operand that starts where dst does is the very same view, since no other overlap is allowed.
        const bool adds_dst = op.function == PRIMLET_SUM || (adds_dsts_type && operand.data == dst.data);
        if (is_bias && bias_ == nullptr)
            bias_ = operand.data;
        else if (adds_dst && beta_ == 0)
            beta_ = op.function == PRIMLET_SUM ? op.alpha : 1;
        else
            return false;
    }
    if (whole_[0] > most_matrices || std::max(problem_.m, problem_.n) > longest_side)
        return false;
    const std::optional<gemm_request> request = request_for(whole_);
    const std::optional<gemm_library::kernel> chosen =
        request && rounds_once(*request) ? library_.choose(*request) : std::nullopt;
    kernels_[0] = chosen.value_or(gemm_library::kernel{});
    return chosen.has_value();
}

void vendor_product::plan_blocks() {
    constexpr std::int64_t capacity = matmul_tuning::staging_bytes / sizeof(float);
    const auto even_part = [](std::int64_t size, std::int64_t most) {
        if (size <= most)
            return size;
        return core::round_up(core::ceil_div(size, core::ceil_div(size, most / block_step * block_step)), block_step);
    };
    block_[2] = even_part(whole_[2], capacity / std::min(whole_[1], 8 * block_step) / 4 * 4);
    block_[1] = even_part(whole_[1], capacity / staging_pitch(block_[2]));
    block_[0] = std::min({whole_[0], capacity / (block_[1] * staging_pitch(block_[2])), most_matrices});
}

std::size_t vendor_product::workspace_bytes() const {
    const std::int64_t block_bytes = staged_ ? block_[0] * block_[1] * staging_pitch(block_[2]) * 4 : 0;
    return workspace_and_block_bytes - core::round_up(block_bytes, gemm_library::workspace_alignment);
}

std::optional<gemm_request> vendor_product::request_for(const extents& size) const {
    const auto [batch, m, n] = size;
    // Dense along K wherever there is a choice, as FP8 needs.
    const std::optional<gemm_matrix> a = matrix_for(problem_.src, m, problem_.k, true);
    const std::optional<gemm_matrix> b = matrix_for(problem_.weights, problem_.k, n, false);
    const std::optional<gemm_matrix> c =
        staged_ ? gemm_matrix{nullptr, {PRIMLET_F32}, true, staging_pitch(n), m * staging_pitch(n)}
                : matrix_for(problem_.dst, m, n, true);
    if (!a || !b || !c || !c->has_dense_rows)
        return std::nullopt;
    return gemm_request{
        m,
        n,
        problem_.k,
        batch,
        *a,
        *b,
        *c,
        bias_,
        beta_,
        math_,
        workspace_bytes(),
        {alignment_of(problem_.src), alignment_of(problem_.weights), staged_ ? 16 : alignment_of(problem_.dst)}};
}

void vendor_product::enqueue(native_stream queue, std::byte* scratch) const {
    std::byte* const staging = scratch + workspace_bytes();
    std::array scales = scales_;
    for (std::size_t index = 0; index < scales.size(); ++index)
        if (!is_aligned(scales[index], vector_bytes, 1)) { // The library takes only those that start a vector.
            std::byte* const copy = scratch + workspace_and_block_bytes + index * vector_bytes;
            runtime::copy(queue, copy, scales[index], sizeof(float));
            scales[index] = reinterpret_cast<const float*>(copy);
        }
    const auto run_block = [&](std::int64_t outer, const extents& corner) {
        extents size{};
        std::size_t cut = 0;
        for (std::size_t axis = 0; axis < size.size(); ++axis) {
            size[axis] = std::min(block_[axis], whole_[axis] - corner[axis]);
            cut |= (size[axis] < block_[axis] ? 1U : 0U) << axis;
        }
        const matrix_place first{outer * whole_[0] + corner[0], corner[1], corner[2]};
        gemm_request request = request_for(size).value(); // NOLINT(bugprone-unchecked-optional-access): it has a kernel
        request.a.data = matrices_from(problem_, problem_.src, {first.matrix, first.row, 0}).elements.data;
        request.b.data = matrices_from(problem_, problem_.weights, {first.matrix, 0, first.column}).elements.data;
        request.c.data = staged_ ? staging : matrices_from(problem_, problem_.dst, first).elements.data;
        request.a.scale = scales[0];
        request.b.scale = scales[1];
        library_.run(queue, request, kernels_[cut], scratch);
        if (staged_)
            launch_finish(queue, {reinterpret_cast<const float*>(staging), 1, size[0], size[1], size[2],
                                  staging_pitch(size[2]), epilogue_of(problem_, first)});
    };
    for (std::int64_t outer = 0; outer < problem_.batch_count / whole_[0]; ++outer)
        for (std::int64_t matrix = 0; matrix < whole_[0]; matrix += block_[0])
            for (std::int64_t row = 0; row < whole_[1]; row += block_[1])
                for (std::int64_t column = 0; column < whole_[2]; column += block_[2])
                    run_block(outer, {matrix, row, column});
}

std::string vendor_product::describe() const {
    return core::text("kernel=cublaslt staged=", staged_ ? "true" : "false", " block=", block_[0], 'x', block_[1], 'x',
                      block_[2]);
}

} // namespace primlet::gpu
