#pragma once

#include "core/types.hpp"
#include "gpu/weights/launch.hpp"

#include <string>

namespace primlet::gpu {

/// Plans and launches the few-row kernel, which takes any number of rows in blocks.
class few_rows_product {
public:
    few_rows_product(const machine& device, const weights_view& weights, primlet_type src, primlet_math math);

    [[nodiscard]] bool uses_tensor_cores() const { return uses_tensor_cores_; }

    /// In a block.
    [[nodiscard]] int most_rows() const;

    /// All `m` rows of src meet each of so many matrices.
    void enqueue(native_stream queue, std::int64_t matrices, std::int64_t m, const strided_matrices& src,
                 const epilogue& ending, std::string* described) const;

    /// K is sliced so that `busy` blocks of rows fill the device. Nothing else here changes a row's bits.
    void enqueue(native_stream queue, const row_blocks& blocks, std::int64_t busy, const strided_matrices& src,
                 const epilogue& ending, std::string* described) const;

private:
    [[nodiscard]] int step_length() const;
    void plan_teams(const row_blocks& blocks, std::int64_t busy, few_rows_plan& plan) const;
    void plan_pieces(int rows, few_rows_plan& plan) const;

    machine device_;
    weights_view weights_;
    bool uses_tensor_cores_;
    int terms_;
};

} // namespace primlet::gpu
