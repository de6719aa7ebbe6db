#include "gpu/matmul/dense.hpp"

#include "core/error.hpp"
#include "gpu/matmul/tiled_product.hpp"
#include "gpu/matmul/vendor_product.hpp"

#include <cstdlib>

namespace primlet::gpu {
namespace {

bool may_use_vendor() {
    const char* const given = std::getenv("PRIMLET_VENDOR_GEMM");
    const std::string_view value = given != nullptr ? given : "";
    if (!value.empty() && value != "0" && value != "1")
        core::invalid("PRIMLET_VENDOR_GEMM is '", value, "', expected 0 or 1");
    return value != "0";
}

/// A launch takes only the innermost batch axis, so this merges into it those along which every tensor is evenly
/// spaced.
void merge_batches(core::matmul_problem& problem) {
    core::fixed_vector<core::dims*, 5 + core::matmul_problem::most_steps> all_strides;
    for (core::matrix_stack* stack :
         {&problem.src, &problem.weights, &problem.dst, &problem.src_values.scales, &problem.weights_values.scales})
        if (!stack->batch_strides.empty())
            all_strides.push_back(&stack->batch_strides);
    for (core::matmul_step& step : problem.steps)
        all_strides.push_back(&step.operand.batch_strides);

    core::dims& batch = problem.batch;
    for (int outer = batch.size() - 2; outer >= 0; --outer) {
        if (!std::ranges::all_of(all_strides,
                                 [&](const core::dims* own) { return (*own)[outer] == own->back() * batch.back(); }))
            return;
        for (core::dims* own : all_strides) {
            (*own)[outer] = own->back();
            own->pop_back();
        }
        batch[outer] *= batch.back();
        batch.pop_back();
    }
}

} // namespace

dense_matmul::dense_matmul(const machine& device, primlet_math math)
    : device_(device), math_(math), library_(may_use_vendor() ? gemm_library::find() : nullptr) {}

const char* dense_matmul::name() const { return library_ != nullptr ? "cublaslt" : "tiles"; }

void dense_matmul::enqueue(core::matmul_problem problem, native_stream queue, std::byte* scratch,
                           std::string* plan) const {
    static_assert(scratch_bytes >= gemm_library::workspace_alignment + vendor_product::scratch_bytes);
    if (problem.batch_count == 0 || problem.m == 0 || problem.n == 0)
        return;
    merge_batches(problem);
    if (problem.dst.row_stride == 1 && problem.n > 1) // Both write along rows.
        problem.transpose();

    const auto run = [&](const auto& product) {
        if (plan != nullptr)
            *plan = product.describe();
        product.enqueue(queue,
                        scratch + -reinterpret_cast<std::uintptr_t>(scratch) % gemm_library::workspace_alignment);
    };
    if (library_ != nullptr)
        if (const vendor_product product{problem, math_, *library_}; product.has_kernels())
            return run(product);
    run(tiled_product{problem, device_, vendor_product::scratch_bytes});
}

} // namespace primlet::gpu
