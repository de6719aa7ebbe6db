// The general algorithm: a GEMM whose rows are the pixels of dst, and whose columns are a group's output channels.
#pragma once

#include "cpu/convolution/windowed_rows.hpp"

namespace primlet::cpu::convolution {

class direct {
public:
    explicit direct(const job& work);
    direct(const direct&) = delete;
    direct& operator=(const direct&) = delete;
    ~direct() = default;

    [[nodiscard]] std::size_t scratch_bytes() const { return plan_.scratch_bytes(); }
    [[nodiscard]] std::string describe() const { return "algorithm=direct " + plan_.describe(); }
    void run(executor& workers, std::byte* scratch) const { gemm::run(plan_, workers, scratch); }

private:
    core::matmul_problem product_;
    gemm::strided_rows pixels_;
    windowed_rows windows_;
    gemm::plan plan_;
};

} // namespace primlet::cpu::convolution
