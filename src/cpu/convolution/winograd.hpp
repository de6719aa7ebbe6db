// Winograd's F(4x4, 3x3), which takes a quarter of the multiplications. A block of tiles is transformed, each of the 36
// points is a product on GEMM's f32 micro-kernels, and the products are transformed back.
//
// The weights are transformed on the way, from the pack that the direct algorithm reads. A transformed pack would be
// four times as large, and a small image would spend its time waiting for it.
#pragma once

#include "cpu/convolution/job.hpp"

namespace primlet::cpu::convolution {

class winograd {
public:
    static constexpr std::int64_t most_task_bytes = 7 << 20;

    /// Whether any layer of these types may take it.
    static bool is_allowed(const gemm::multiplier& gemm);

    /// This decides the bits, so it follows from the types and one image's sizes alone.
    static bool fits(const job& work);
    explicit winograd(const job& work);

    [[nodiscard]] std::size_t scratch_bytes() const { return task_floats_ * sizeof(float) * tasks_; }
    [[nodiscard]] std::string describe() const;
    void run(executor& workers, std::byte* scratch) const;

private:
    class task;

    /// Under a single panel, each piece of the patches takes the last one's place, and so stays in L2.
    [[nodiscard]] bool keeps_patches() const { return parts_ < layout_.panels(); }

    void choose_blocks();
    void lay_out_workspace();

    const job& work_;
    gemm::packed_layout layout_;
    std::int64_t inputs_;
    std::int64_t tiles_across_;
    std::int64_t tiles_down_;
    std::int64_t tiles_; ///< Over all images.
    std::int64_t kc_;    ///< The products take so many input channels at a time.

    // A unit of work is one block of tiles, under one part of the panels.
    std::int64_t blocks_ = 1;
    std::int64_t parts_ = 1;
    int tasks_ = 1;
    bool keeps_filters_ = false; ///< A task has room for all that it transforms of its part, for the next block.

    // These count floats. The transformed patches come first in a task's workspace.
    std::int64_t patch_stride_ = 0; ///< From one point to the next, as are the next two.
    std::int64_t filter_stride_ = 0;
    std::int64_t product_stride_ = 0;
    std::int64_t filters_ = 0;
    std::int64_t products_ = 0;
    std::int64_t results_ = 0;
    std::int64_t zeros_ = 0;
    std::int64_t staged_ = 0;
    std::int64_t task_floats_ = 0;
};

} // namespace primlet::cpu::convolution
