// The part of src that the depthwise and Winograd kernels read: dense channels of f32, less their zero point.
#pragma once

#include "cpu/convolution/job.hpp"

namespace primlet::cpu::convolution {

using box = core::for_each_axis<core::range>;

inline bool reads_src_in_place(const job& work) {
    return work.problem.src.type == PRIMLET_F32 && work.problem.src.channel_stride == 1;
}

/// Some channels of a box of one image, where they lie or in a copy.
class staged_box {
public:
    /// The buffer has room for the box.
    staged_box(const job& work, std::int64_t image, core::range channels, const box& read, float* buffer) {
        const core::image& src = work.problem.src;
        if (reads_src_in_place(work)) {
            data_ = reinterpret_cast<const float*>(line_at(src, {image, channels.begin, {}}).data);
            strides = src.strides;
            return;
        }
        const tile_mover& mover = work.gemm.how().mover;
        const std::int64_t pitch = work.gemm.how().in_whole_vectors(channels.size());
        data_ = buffer;
        strides = {read[1].size() * read[2].size() * pitch, read[2].size() * pitch, pitch};
        origin_ = {read[0].begin, read[1].begin, read[2].begin};
        // Whole lines that follow each other move at once, which gives a transpose enough pixels to fill its vectors.
        const std::int64_t lines = src.strides[1] == read[2].size() * src.strides[2] ? read[1].size() : 1;
        const tile_size size{lines * read[2].size(), channels.size()};
        const auto zero_point = static_cast<float>(work.src_zero_point);
        for (std::int64_t z = read[0].begin; z < read[0].end && size.rows > 0; ++z)
            for (std::int64_t y = read[1].begin; y < read[1].end; y += lines) {
                const tile to = tile::of(const_cast<float*>(at({z, y, read[2].begin})), pitch);
                const tile from = line_at(src, {image, channels.begin, {z, y, read[2].begin}});
                mover.move(from, to, size);
                if (zero_point != 0)
                    mover.combine(to, arithmetic::subtract, tile::repeating(zero_point), size);
            }
    }

    /// A pixel within the box, by its place in the image.
    [[nodiscard]] const float* at(const core::for_each_axis<std::int64_t>& pixel) const {
        return data_ + (pixel[0] - origin_[0]) * strides[0] + (pixel[1] - origin_[1]) * strides[1] +
               (pixel[2] - origin_[2]) * strides[2];
    }

    core::for_each_axis<std::int64_t> strides{};

private:
    const float* data_;
    core::for_each_axis<std::int64_t> origin_{};
};

} // namespace primlet::cpu::convolution
