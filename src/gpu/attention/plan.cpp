#include "gpu/attention/plan.hpp"

#include "core/arithmetic.hpp"
#include "gpu/attention/tuning.hpp"

#include <bit>

namespace primlet::gpu::attention {
namespace {

using std::int64_t;

int bits_for(int64_t count) { return std::bit_width(static_cast<std::uint64_t>(std::max<int64_t>(count, 1) - 1)); }

/// Tensor cores truncate their sums, which only a 16-bit result hides.
product_kind kind_for(const core::attention_problem& problem, const machine& device) {
    const core::data_type type = problem.query.type;
    const auto holds = [&](const core::attention_cache& cache) {
        return cache.rows.type == type || cache.rows.type.bytes() == 1;
    };
    // A weight times a value's scale could leave the range of f16.
    const bool suits = (type == PRIMLET_BF16 || (type == PRIMLET_F16 && !problem.value.scales)) &&
                       problem.dst.type == type && holds(problem.key) && holds(problem.value) &&
                       problem.key.size <= 256;
    const int64_t wider = std::max(problem.key.size, std::min<int64_t>(problem.value.size, 128));
    const product_kind on_tensor_cores{type.id, std::max(64, 1 << bits_for(wider))};
    return device.has_tensor_cores && suits && shared_bytes_of(on_tensor_cores) <= device.block_shared_bytes
               ? on_tensor_cores
               : product_kind{PRIMLET_F32, 0};
}

int slices_of(int64_t value_size, int columns) {
    return static_cast<int>(core::ceil_div(std::max<int64_t>(value_size, 1), columns));
}

/// piece_grid::share multiplies a count of tiles by up to this, in 32 bits.
constexpr int most_shares = 128;

constexpr int64_t record_bytes = record_floats * sizeof(float);

/// An upper bound, over so many keys.
int pieces_in(piece_rule rule, int64_t keys) {
    const int64_t shortest = core::ceil_div(std::max<int64_t>(keys, 1), tile_keys << rule.shift);
    const int octaves = rule.is_absolute ? std::max(bits_for(shortest) - rule.bits - 1, 0) : 0;
    return static_cast<int>(std::min<int64_t>(shortest, (2 + octaves) << rule.bits));
}

} // namespace

plan::plan(const core::attention_problem& problem, const machine& device)
    : kind(kind_for(problem, device)), slices(slices_of(problem.value.size, slice_columns_of(kind))),
      batch_(problem.batch), least_shares_(core::ceil_div(std::max<int64_t>(problem.keys, 1), tuning::most_block_keys)),
      blocks_per_key_head_(int64_t{device.units} * tuning::blocks_per_unit / (problem.key_heads * slices)) {
    // A single sequence has about a piece for each unit, or two.
    const int bits = std::min(bits_for(device.units / (problem.key_heads * slices) + 1) - 1, tuning::most_piece_bits);
    decoding_pieces = {tuning::decoding_piece_shift, std::max(bits, 1), problem.invariant};
    prompt_pieces =
        problem.invariant ? decoding_pieces : piece_rule{tuning::prompt_piece_shift, tuning::most_piece_bits, true};

    const int64_t piece_bytes = problem.key_heads * problem.group * slices * record_bytes;
    const int64_t room_for_queries = tuning::partial_bytes / 2 / piece_bytes / pieces_in(decoding_pieces, longest);
    few_queries = static_cast<int>(std::min(
        std::clamp<int64_t>(tuning::most_few_rows / problem.group, 1, tuning::most_few_queries), room_for_queries));
    const bool varies = problem.query_lengths != nullptr || problem.query_offsets != nullptr;
    has_decoding = few_queries > 0 && problem.batch > 0 && (varies || problem.queries <= few_queries);
    has_prompts = problem.batch > 0 && problem.queries > few_queries;
    few_queries = static_cast<int>(std::min<int64_t>(few_queries, problem.queries));

    most_pieces_ = pieces_in(decoding_pieces, problem.keys);
    place_bytes_ = piece_bytes * most_pieces_;
    // A sequence that starts within a turn may end beyond it.
    const int64_t token_places = tuning::partial_bytes / place_bytes_ - few_queries;
    by_token_ = problem.query_offsets != nullptr &&
                problem.queries < std::min(batch_ * few_queries, tuning::most_turns_by_token * token_places);
    places_ = !has_decoding ? 0 : by_token_ ? problem.queries : batch_ * few_queries;
    places_per_turn_ =
        std::max<int64_t>(by_token_ ? token_places : token_places - token_places % std::max(few_queries, 1), 1);
}

int64_t plan::scratch_bytes() const { return std::min(places_, places_per_turn_ + few_queries) * place_bytes_; }

int64_t plan::most_scratch_bytes(int64_t rows, int64_t value_size, bool invariant) {
    const int pieces = pieces_in({tuning::decoding_piece_shift, tuning::most_piece_bits, invariant}, longest);
    const int64_t row_bytes = pieces * slices_of(value_size, slice_columns_of({PRIMLET_F32, 0})) * record_bytes;
    return std::min(std::min(rows, tuning::partial_bytes) * row_bytes, tuning::partial_bytes);
}

int64_t plan::turns() const { return core::ceil_div(places_, places_per_turn_); }

partial_results plan::turn(int64_t index) const {
    const int64_t first = index * places_per_turn_;
    const int64_t end = std::min(first + places_per_turn_, places_);
    return {nullptr,
            most_pieces_,
            by_token_,
            first,
            end,
            by_token_ ? 0 : first / few_queries,
            by_token_ ? batch_ : (end - first) / few_queries};
}

int plan::shares(int64_t sequences) const {
    return static_cast<int>(
        std::min<int64_t>({most_pieces_, std::max(blocks_per_key_head_ / sequences, least_shares_), most_shares}));
}

} // namespace primlet::gpu::attention
