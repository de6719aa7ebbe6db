#include "gpu/weights/few_rows.hpp"

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "gpu/addressing.hpp"
#include "gpu/weights/tuning.hpp"

namespace primlet::gpu {
namespace {

using namespace weights_tuning;
using std::int64_t;

bool suits_tensor_cores(const machine& device, const weights_view& weights, primlet_type src) {
    if (weights.codes.order == arrangement::fragments)
        return true;
    const primlet_type type = weights.codes.elements.type;
    return device.has_tensor_cores && (type == PRIMLET_BF16 || (type == PRIMLET_F16 && src == PRIMLET_F16)) &&
           !weights.has_values() && weights.in_octets && weights.k % octet_length == 0 && weights.k <= most_tensor_k;
}

/// How many terms of the tensor cores' type hold a value of src.
int terms_of(primlet_type src, primlet_type weights, primlet_math math) {
    if (src == PRIMLET_F32)
        return math == PRIMLET_MATH_BF16 ? 1 : 3;
    return src == PRIMLET_F16 && weights != PRIMLET_F16 ? 2 : 1;
}

bool lies_in_octets(const strided_matrices& src, int64_t k) {
    return src.column_stride == 1 && (src.batch_stride | src.row_stride | k) % octet_length == 0 &&
           is_aligned(src.elements.data, vector_bytes, 1);
}

} // namespace

few_rows_product::few_rows_product(const machine& device, const weights_view& weights, primlet_type src,
                                   primlet_math math)
    : device_(device), weights_(weights), uses_tensor_cores_(suits_tensor_cores(device, weights, src)),
      terms_(uses_tensor_cores_ ? terms_of(src, weights.codes.elements.type, math) : 1) {}

int few_rows_product::most_rows() const { return uses_tensor_cores_ ? wide_sets * 8 / terms_ : portable_rows; }

int few_rows_product::step_length() const {
    return part_length * (!uses_tensor_cores_ ? 1 : weights_.codes.bits == 4 ? parts_in_step<4> : parts_in_step<16>);
}

void few_rows_product::plan_teams(const row_blocks& blocks, int64_t busy, few_rows_plan& plan) const {
    const int team_threads = uses_tensor_cores_ ? 32 : tile_columns;
    const int teams = block_threads / team_threads;
    const int64_t tiles = core::ceil_div(weights_.n, tile_columns);
    // The slices of a list may not depend on its rows, as the choice of kernel does.
    const int64_t places = int64_t{device_.units} * (plan.is_narrow && blocks.list == nullptr ? narrow_blocks : 1);
    const int64_t wanted = std::min(places * teams / tiles / busy, core::ceil_div(weights_.k, step_length()));
    plan.slices = static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<int64_t>(wanted, 1, teams)));
    const int64_t share = core::ceil_div(tiles * blocks.matrices * blocks.count, places);
    plan.column_blocks = core::ceil_div(tiles, std::min<int64_t>(share, teams / plan.slices));
    plan.tiles = static_cast<int>(core::ceil_div(tiles, plan.column_blocks));
    plan.threads = static_cast<int>(core::round_up(plan.tiles * plan.slices * team_threads, device_.lanes));
}

void few_rows_product::plan_pieces(int rows, few_rows_plan& plan) const {
    const int lines = rows * terms_;
    const int shared_bytes = !uses_tensor_cores_ ? portable_shared_bytes
                             : plan.is_narrow    ? narrow_shared_bytes
                                                 : wide_shared_bytes;
    const int element_bytes = uses_tensor_cores_ ? 2 : 4;
    const int gap = uses_tensor_cores_ ? 64 : 0; // Eight lanes read two lines at once, which then share no bank.
    int64_t most = (shared_bytes / lines - gap) / element_bytes;
    // Whole turns of all slices leave no team waiting.
    const int turn = step_length() * (most >= step_length() * plan.slices ? plan.slices : 1);
    most = most / turn * turn;
    const int64_t k = std::max<int64_t>(weights_.k, 1);
    const int64_t even = core::ceil_div(k, core::ceil_div(k, most));
    plan.piece = static_cast<int>(core::round_up(even, k <= most ? step_length() : turn));
    plan.line_bytes = plan.piece * element_bytes + gap;
}

void few_rows_product::enqueue(native_stream queue, int64_t matrices, int64_t m, const strided_matrices& src,
                               const epilogue& ending, std::string* described) const {
    const int64_t count = core::ceil_div(m, most_rows());
    const row_blocks blocks{static_cast<int>(core::ceil_div(m, count)), count, matrices, m, nullptr, nullptr};
    enqueue(queue, blocks, matrices * count, src, ending, described);
}

void few_rows_product::enqueue(native_stream queue, const row_blocks& blocks, int64_t busy, const strided_matrices& src,
                               const epilogue& ending, std::string* described) const {
    if (weights_.n == 0)
        return;
    few_rows_plan plan{};
    plan.uses_tensor_cores = uses_tensor_cores_;
    plan.terms = terms_;
    plan.has_offsets = weights_.offsets.exists() || weights_.has_foreign_zero_points();
    const bool has_codes = weights_.codes.order == arrangement::fragments;
    const int64_t tiles = core::ceil_div(weights_.n, tile_columns) * blocks.matrices * blocks.count;
    plan.is_narrow = has_codes && blocks.rows * terms_ <= 8 && !plan.has_offsets &&
                     tiles >= int64_t{device_.units} * least_narrow_tiles;
    plan_teams(blocks, busy, plan);
    plan_pieces(blocks.rows, plan);
    plan.prefetched_steps = (has_codes ? prefetched_code_bytes : prefetched_float_bytes) /
                            (step_length() * tile_columns * weights_.codes.bits / 8);
    plan.group_multiplier =
        static_cast<std::uint32_t>(core::ceil_div(int64_t{1} << 31, core::ceil_div(weights_.group_rows, part_length)));
    plan.last_part = static_cast<std::uint32_t>((weights_.k - 1) / part_length);
    plan.sign_bits = weights_.codes.elements.type == PRIMLET_S4   ? 0x88888888
                     : weights_.codes.elements.type == PRIMLET_S8 ? 0x80808080
                                                                  : 0;
    plan.src_in_octets = lies_in_octets(src, weights_.k);
    if (described != nullptr)
        *described = core::text("few_rows=", uses_tensor_cores_ ? "tensor_cores" : "fma", " rows=", blocks.rows,
                                " tiles=", plan.tiles, " slices=", plan.slices, " piece=", plan.piece);
    launch_few_rows(queue, {plan, blocks, src, weights_, ending});
}

} // namespace primlet::gpu
