#include "cpu/matmul/cost.hpp"

namespace primlet::cpu {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

constexpr double vector_multiply_add_ns = 0.3;
constexpr double matrix_byte_ns = 0.0125; ///< For each byte of a row of src, against one vector of columns.
constexpr double l3_byte_ns = 0.02;
constexpr double copy_byte_ns = 0.05;
constexpr double memory_byte_ns = 0.08;
constexpr double contested_row_ns = 60;
constexpr double next_matrix_ns = 150; ///< To set out on it.
constexpr double next_in_series_ns = 25;
constexpr int64_t prefetched_columns = 256;

double real(int64_t count) { return static_cast<double>(count); }

} // namespace

double gemm_cost::compute_ns(int64_t rows, int64_t columns) const {
    if (weights_.as_dots)
        return real(rows) * real(weights_.n * ceil_div(weights_.k, weights_.lanes)) * vector_multiply_add_ns;
    const double vectors = real(ceil_div(columns, weights_.lanes));
    if (!sizes_.on_matrix_unit)
        return real(rows) * vectors * (real(weights_.k) * shape_.method.kernels.cost + 4) * vector_multiply_add_ns;
    const double runs = shape_.method.run != 0 ? real(weights_.k / shape_.method.run) : 0;
    return real(round_up(rows, register_rows)) * vectors *
           (real(weights_.k * shape_.method.src_bytes()) * matrix_byte_ns + 2 + runs);
}

double gemm_cost::block_ns(int64_t rows, int64_t columns) const {
    return std::max(compute_ns(rows, columns), shape_.weights_bytes(columns) * l3_byte_ns);
}

double gemm_cost::single_thread_ns() const {
    return real(shape_.batch) * std::max(compute_ns(shape_.m, weights_.n), shape_.matrix_bytes() * l3_byte_ns) +
           real(shape_.batch - 1) * (plan_.series > 1 ? next_in_series_ns : next_matrix_ns);
}

double gemm_cost::cell_ns(int grid_rows, int grid_columns) const {
    const int64_t rows = ceil_div(shape_.batch * shape_.m, grid_rows);
    const int64_t columns = std::min(ceil_div(plan_.strips(), grid_columns) * plan_.strip_width, weights_.n);
    const int tasks = grid_rows * grid_columns;

    // Threads are not pinned, so cells land in L3 groups at random. A slice comes from memory, often another
    // node's, once for each group that uses it; its other users in that group find it in L3.
    const double memory_ns = memory_byte_ns * (2.0 - 1.0 / machine_.numa_nodes);
    const auto first_read_ns = [&](int sharers) {
        const double from_memory = real(std::min(sharers, machine_.l3_groups)) / sharers;
        return from_memory * memory_ns + (1 - from_memory) * l3_byte_ns;
    };

    // The weights are read again for each row block: from L3, as far as a group's slices of them fit there.
    const double slice_bytes = shape_.weights_bytes(columns);
    const double slices_in_group = real(std::min<int64_t>(grid_columns, ceil_div(tasks, machine_.l3_groups)));
    const double kept = std::min(1.0, real(machine_.l3_bytes) / 2 / (slice_bytes * slices_in_group + 1));
    const double reread_ns = kept * l3_byte_ns + (1 - kept) * memory_ns;
    const double matrices = real(ceil_div(shape_.batch, grid_rows));
    const double rereads = std::max(0.0, real(ceil_div(rows, sizes_.mc)) - matrices);
    const bool copies_weights = !shape_.packed || sizes_.expand_weights;

    // A prefetcher runs on along each row of dst, and takes lines that the next cell is writing.
    const double border_ns = sizes_.along_rows && grid_columns > 1 ? real(rows) * contested_row_ns : 0;

    // It does so along the rows of plain weights too, which sharing out stretches or matrices avoids.
    const bool cuts_rows =
        !shape_.packed && shape_.weights_column_stride == 1 && grid_columns > 1 && columns * word_bytes < 4096;
    const double overrun_bytes = matrices * shape_.weights_bytes(std::min(weights_.n - columns, prefetched_columns));
    const double overrun_byte_ns = plan_.stretches > 1 ? memory_ns : shape_.batch > 1 ? l3_byte_ns : 0;
    const double overrun_ns = cuts_rows ? overrun_bytes * overrun_byte_ns : 0;

    return compute_ns(rows, columns) + border_ns + overrun_ns +
           shape_.src_bytes(rows) * (first_read_ns(grid_columns) + (shape_.method.takes_src() ? 0 : copy_byte_ns)) +
           (copies_weights ? slice_bytes * (matrices + rereads) * copy_byte_ns : 0) +
           slice_bytes * (matrices * first_read_ns(shape_.batch == 1 ? grid_rows : 1) + rereads * reread_ns);
}

double gemm_cost::join_ns() const {
    return real(plan_.stretches * plan_.stretch_floats() * word_bytes) * memory_byte_ns;
}

} // namespace primlet::cpu
