#include "cpu/experts/workspace.hpp"

#include "cpu/experts/dispatch.hpp"
#include "cpu/experts/wave.hpp"

#include <utility>

namespace primlet::cpu::experts {
namespace {

using std::int64_t;

constexpr int64_t line = 64;

/// A wave should stay in L3, and yet give each thread several blocks.
constexpr int64_t wave_bytes_per_thread = 2 << 20;

/// An odd number of lines, so that rows do not alias in the cache.
int64_t pitch_of(int64_t columns, int64_t element_bytes) {
    return (core::ceil_div(columns * element_bytes, line) | 1) * line / element_bytes;
}

} // namespace

workspace::workspace(const core::experts_sizes& sizes, core::data_type hidden_type, int threads)
    : round_tokens(std::min(sizes.tokens, most_round_tokens)),
      projection_pitch(pitch_of(std::max(2 * sizes.inner_width, sizes.width), sizeof(float))),
      hidden_pitch(pitch_of(sizes.inner_width, hidden_type.bytes())), sum_pitch(pitch_of(sizes.width, sizeof(float))) {
    constexpr int64_t float_bytes = sizeof(float);
    const int64_t round_visits = round_tokens * sizes.chosen;
    const int64_t row_bytes = projection_pitch * float_bytes + hidden_pitch * hidden_type.bytes();
    const int64_t budget = std::max(wave_bytes_per_thread * threads, most_block_rows * row_bytes);
    wave_rows = budget / row_bytes;
    const int64_t rows = std::min(wave_rows, round_visits);

    int64_t end = 0;
    const auto take = [&](int64_t bytes) { return std::exchange(end, end + core::round_up(bytes, line)); };
    ends = take(sizes.experts * int64_t{sizeof(int64_t)});
    routing = take(round_visits * float_bytes);
    visits = take(round_visits * int64_t{sizeof(visit)});
    sums = take(round_tokens * sum_pitch * float_bytes);
    bound = end + (rows < wave_rows ? rows * row_bytes : budget);
    projections = take(rows * projection_pitch * float_bytes);
    hidden = take(rows * hidden_pitch * hidden_type.bytes());
    tasks = end;
}

} // namespace primlet::cpu::experts
