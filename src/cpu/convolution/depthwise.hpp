// The algorithm for layers whose groups are one channel or a few. It computes in f32, a band of some channels at a
// time.
#pragma once

#include "cpu/convolution/job.hpp"

namespace primlet::cpu::convolution {

class depthwise {
public:
    static constexpr std::int64_t most_task_bytes = 5 << 20;

    static bool fits(const gemm::method& how, const core::filter& weights, const core::window& axes, bool is_in_place);
    static bool fits(const job& work);
    explicit depthwise(const job& work);

    [[nodiscard]] std::size_t scratch_bytes() const { return task_floats() * sizeof(float) * split_.tasks; }
    [[nodiscard]] std::string describe() const;
    void run(executor& workers, std::byte* scratch) const;

private:
    /// The size of a piece of dst, and what it needs of the workspace.
    struct piece_size {
        explicit piece_size(const job& work);

        std::int64_t channels;
        std::int64_t lines;
        std::int64_t pixels;
        std::int64_t staged_floats = 0;
    };
    class task;

    [[nodiscard]] std::int64_t task_floats() const {
        return size_.staged_floats +
               (work_.problem.weights.depth() + 2 + sliding_lines * size_.pixels) * size_.channels;
    }

    const job& work_;
    piece_size size_;
    std::int64_t chunks_; ///< These three count the pieces of one plane: of its channels, down it, and across it.
    std::int64_t bands_;
    std::int64_t columns_;
    work_split split_;
};

} // namespace primlet::cpu::convolution
