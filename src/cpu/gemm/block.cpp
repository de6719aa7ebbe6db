#include "cpu/gemm/block.hpp"

namespace primlet::cpu::gemm {

void block::multiply(const chunk& own) {
    chunk_ = own;
    depth_.end = own.depth.begin;
    do { // A K of 0 has one empty piece, after which the epilogue writes dst.
        depth_ = {depth_.end, std::min(depth_.end + place.planned.sizes.kc, own.depth.end)};
        src.prepare(depth_);
        place.planned.chosen.multiply(*this);
    } while (!ends_chunk());
}

void block::finish_one_of_several(const finished_tile& done) const {
    const auto row_in = [&](const dense_rows<float>& rows, std::int64_t row) {
        return rows.data + (done.row + row) * rows.stride + done.column;
    };
    for (std::int64_t row = 0; row < done.rows && chunk_.earlier.data != nullptr; ++row) {
        float* const sums = done.sums + row * done.width;
        std::transform(sums, sums + done.width, row_in(chunk_.earlier, row), sums, std::plus{});
    }
    if (chunk_.sums.data == nullptr)
        return output.finish(done);
    for (std::int64_t row = 0; row < done.rows; ++row)
        std::copy_n(done.sums + row * done.width, done.width, row_in(chunk_.sums, row));
}

} // namespace primlet::cpu::gemm
