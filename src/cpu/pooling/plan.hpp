// How a job is computed, and how dst is cut into pieces. The method follows from one image's shape and strides, and the
// pieces change no bit.
#pragma once

#include "cpu/pooling/job.hpp"

namespace primlet::cpu::pooling {

enum spatial_axis : std::uint8_t { depth, height, width };

enum class method : std::uint8_t {
    direct,    ///< The lanes run along the channels, and each pixel reads all its taps.
    separable, ///< Likewise, but the rows of a window are first combined into a line, which its neighbours share.
    lines,     ///< Rows are combined in the same way, and then the lanes run along the line. It suits planes.
};

/// The part of one slice of dst that a piece covers.
struct extent {
    std::int64_t channels;
    std::int64_t rows;
    std::int64_t columns;
};

/// Where each buffer starts in a task's workspace, in bytes.
struct workspace_layout {
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t lookups;
    std::int64_t line_taps[4];
    std::int64_t lines;
    std::int64_t staged_src; ///< In `lines`, it holds lines that are yet to become f32.
    std::int64_t staged_dst;
    std::int64_t end;
};

class plan {
public:
    plan(const job& wanted, const kernel_table& kernels, int threads);

    [[nodiscard]] extent counts() const;
    [[nodiscard]] std::int64_t pieces() const;
    [[nodiscard]] workspace_layout layout() const;
    [[nodiscard]] std::string describe() const;

    /// The floats from one line to the next, in `lines`.
    [[nodiscard]] std::int64_t line_pitch() const;

    /// Whether a line has src's type at first, since nothing in it is rounded.
    [[nodiscard]] bool only_selects() const { return work.how == combination::copy || work.how == combination::max; }

    job work; ///< Its axes are in src's memory order.
    method chosen = method::direct;
    combination how;
    std::int64_t interleaved = 1; ///< How many channels a line has, in `lines`.
    std::int64_t band = 1;        ///< How many lines are made at a time.

    /// These go through a buffer whose channels or lines are dense.
    bool stages_src = false;
    bool stages_dst = false;

    extent piece{};
    double work_ns;

private:
    [[nodiscard]] std::int64_t span(int axis) const;

    /// How many inputs so many consecutive outputs reach, at most.
    [[nodiscard]] std::int64_t inputs_for(int axis, std::int64_t outputs) const;

    [[nodiscard]] bool suits_lines() const;
    void choose_method();
    void fit_lines();
    void fit_pixels();
    void share_between(int tasks);

    const kernel_table& kernels_;
    std::int64_t element_bytes_;
};

} // namespace primlet::cpu::pooling
