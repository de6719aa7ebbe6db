#include "cpu/gemm/cost.hpp"

#include "cpu/gemm/split_k.hpp"

namespace primlet::cpu::gemm {
namespace {

using core::ceil_div;
using std::int64_t;

constexpr double vector_multiply_add_ns = 0.3;
constexpr double l3_byte_ns = 0.02;
constexpr double copy_byte_ns = 0.05;
constexpr double memory_byte_ns = 0.08;
constexpr double dequantized_weight_ns = 0.02;
constexpr double contested_row_ns = 60;
constexpr int64_t overrun_columns = 256;

double real(int64_t count) { return static_cast<double>(count); }

} // namespace

double compute_ns(const job& work, int64_t rows, int64_t columns) {
    const kernel& micro = work.micro;
    return real((rows + micro.row_step - 1) & -micro.row_step) * real(work.layout.padded(columns)) /
           real(work.how.lanes) *
           (real(work.k * std::max(work.how.products.count, 1)) * micro.cost + micro.finish_cost) *
           vector_multiply_add_ns;
}

double block_ns(const job& work, int64_t rows, int64_t columns) {
    return std::max(compute_ns(work, rows, columns), work.weights_bytes(columns) * l3_byte_ns);
}

double serial_ns(const job& work, const block_costs& costs) {
    const int64_t batch = work.problem.batch_count;
    return real(batch) * std::max(compute_ns(work, work.m, work.n), work.working_set(work.m, work.n) * l3_byte_ns) +
           real(batch - 1) * costs.matrix_ns;
}

double cell_ns(const job& work, const block_costs& costs, int grid_rows, int grid_columns) {
    const topology& machine = work.host.layout;
    const int64_t batch = work.problem.batch_count;
    const int64_t rows = ceil_div(batch * work.m, grid_rows);
    const int64_t columns = std::min(ceil_div(work.strips(), grid_columns) * work.micro.nr, work.n);
    const int tasks = grid_rows * grid_columns;

    // Threads are not pinned, so cells land in L3 groups at random. Data comes from memory, often another node's, once
    // for each group that uses it, and its other users in that group find it in L3.
    const double memory_ns = memory_byte_ns * (2.0 - 1.0 / machine.numa_nodes);
    const auto first_read_ns = [&](int sharers) {
        const double from_memory = real(std::min(sharers, machine.l3_groups)) / sharers;
        return from_memory * memory_ns + (1 - from_memory) * l3_byte_ns;
    };

    // The weights are read again for each row block: from L3, as far as those of a group's cells fit there.
    const double weights_bytes = work.weights_bytes(columns);
    const double columns_in_group = real(std::min<int64_t>(grid_columns, ceil_div(tasks, machine.l3_groups)));
    const double kept = std::min(1.0, real(machine.l3_bytes) / 2 / (weights_bytes * columns_in_group + 1));
    const double reread_ns = kept * l3_byte_ns + (1 - kept) * memory_ns;
    const double matrices = real(ceil_div(batch, grid_rows));
    const double rereads = std::max(0.0, real(ceil_div(rows, costs.mc)) - matrices);

    // The hardware prefetcher runs on along each row of dst, and takes lines that the next cell is writing.
    const double border_ns = costs.goes_along_rows && grid_columns > 1 ? real(rows) * contested_row_ns : 0;

    // It overruns the rows of plain weights too, which dealing out chunks of K or whole matrices avoids.
    const bool cuts_rows =
        !work.is_packed() && work.problem.weights.column_stride == 1 && grid_columns > 1 && columns * word_bytes < 4096;
    const double overrun_bytes = matrices * work.weights_bytes(std::min(work.n - columns, overrun_columns));
    const double overrun_byte_ns = work.k > costs.chunk_length ? memory_ns : batch > 1 ? l3_byte_ns : 0;
    const double overrun_ns = cuts_rows ? overrun_bytes * overrun_byte_ns : 0;

    // Each block of rows dequantises the weights anew, though its products hide most of that.
    const double dequantize_ns =
        work.micro.split.dequantizes ? real(work.k) * real(columns) * (matrices + rereads) * dequantized_weight_ns : 0;

    return compute_ns(work, rows, columns) + border_ns + overrun_ns + dequantize_ns +
           work.src_bytes(rows) *
               (first_read_ns(grid_columns) + (work.how.takes_src() && work.source.rows.is_dense ? 0 : copy_byte_ns)) +
           (work.reads_panels_in_place() ? 0 : weights_bytes * (matrices + rereads) * copy_byte_ns) +
           weights_bytes * (matrices * first_read_ns(batch == 1 ? grid_rows : 1) + rereads * reread_ns);
}

double reduction_ns(const job& work, int64_t chunks) {
    return real(chunks * chunk_floats(work) * word_bytes) * memory_byte_ns;
}

} // namespace primlet::cpu::gemm
