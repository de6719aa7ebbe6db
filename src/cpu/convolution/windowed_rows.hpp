// The rows of src for GEMM: one window for each pixel of dst, as [taps...][input]. Only a block's are ever unfolded.
#pragma once

#include "cpu/convolution/job.hpp"

namespace primlet::cpu::convolution {

/// Matrix i is group i % groups, and has the next `rows` pixels after those of the same group's matrix before.
class windowed_rows final : public gemm::row_source {
public:
    windowed_rows(const job& work, std::int64_t matrix_rows) : row_source({}), work_(work), matrix_rows_(matrix_rows) {}

    [[nodiscard]] const std::byte* data(std::int64_t /*matrix*/) const override { return nullptr; }
    void copy(const gemm::method& how, std::int64_t matrix, core::range own_rows, core::range depth,
              const tile& to) const override;

private:
    class line_copy;

    const job& work_;
    std::int64_t matrix_rows_;
};

} // namespace primlet::cpu::convolution
