// Where the rows of src come from. A client whose rows are no strided matrix derives a source of its own.
#pragma once

#include "cpu/gemm/method.hpp"

namespace primlet::cpu::gemm {

class row_source {
public:
    /// How the rows lie in memory, which a plan asks before it lets the kernels read them there.
    struct placement {
        bool is_dense = false;     ///< Each row is dense along K, and they are evenly spaced.
        bool starts_lines = false; ///< Each row starts a cache line.
        std::int64_t stride = 0;   ///< In bytes.
    };

    explicit row_source(placement where) : rows(where) {}

    /// The first row of a matrix of the batch, if the rows are dense.
    [[nodiscard]] virtual const std::byte* data(std::int64_t matrix) const = 0;

    /// Writes part of a matrix to `to`, converted to the type of that. The rows of `to` are dense, and have room for
    /// whole vectors.
    virtual void copy(const method& how, std::int64_t matrix, core::range own_rows, core::range depth,
                      const tile& to) const = 0;

    placement rows;

protected:
    ~row_source() = default;
};

/// The rows of a stack of matrices with any strides.
class strided_rows final : public row_source {
public:
    strided_rows(const core::matrix_stack& stack, const core::dims& batch, std::int64_t depth);

    [[nodiscard]] const std::byte* data(std::int64_t matrix) const override;
    void copy(const method& how, std::int64_t matrix, core::range own_rows, core::range depth,
              const tile& to) const override;

private:
    const core::matrix_stack& stack_;
    const core::dims& batch_;
};

} // namespace primlet::cpu::gemm
