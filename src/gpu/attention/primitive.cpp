#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/attention/plan.hpp"
#include "gpu/attention/tuning.hpp"

#include <cfloat>
#include <cmath>

namespace primlet::gpu::attention {
namespace {

using std::int64_t;

matrices matrices_of(const core::head_matrices& given, int64_t size = 1) {
    if (!given)
        return {};
    const int bytes = given.type.bytes();
    const int64_t steps = given.batch_stride | given.head_stride | given.row_stride;
    return {.elements = {given.data, given.type.id},
            .batch_stride = given.batch_stride,
            .head_stride = given.head_stride,
            .row_stride = given.row_stride,
            .column_stride = given.column_stride,
            .element_bytes = bytes,
            .size = static_cast<int>(size),
            .has_vectors = given.column_stride == 1 && size % 8 == 0 && (steps | size) * bytes % vector_bytes == 0 &&
                           is_aligned(given.data, 1, vector_bytes),
            .fp8 = core::fp8_format_of(given.type.id)};
}

float largest_of(core::data_type type) {
    return type == PRIMLET_F16 ? 65504 : type == PRIMLET_BF16 ? 0x1.FEp127F : FLT_MAX;
}

/// An invariant call always does, since a mask must give it the bits that a window does.
bool scales_first(const core::attention_problem& problem) {
    return problem.invariant || problem.soft_cap != 0 || problem.alibi_slopes || problem.key.scales ||
           problem.value.scales || problem.mask.type.is_float() || problem.scale < 0x1p-60 || problem.scale > 0x1p60;
}

bool fills_tiles(const attention_args& args, product_kind kind) {
    const auto is_plain = [](const matrices& tensor) { return tensor.has_vectors && tensor.element_bytes == 2; };
    return is_plain(args.query) && is_plain(args.key) && is_plain(args.value) && args.key.size == kind.head_size &&
           args.value.size == args.slices * args.slice_columns;
}

void check_lengths(const core::attention_problem& problem) {
    if (problem.keys > longest)
        core::unsupported("there is room for ", problem.keys, " keys, expected at most ", longest, " on a GPU");
    if (problem.queries * problem.group > longest)
        core::unsupported("a key head has ", problem.queries * problem.group, " rows of queries, expected at most ",
                          longest, " on a GPU");
}

std::string describe(const plan& chosen) {
    return core::text(chosen.kind.type == PRIMLET_F32 ? "fma" : "tensor_cores", " slices=", chosen.slices,
                      " prompts=", chosen.has_prompts ? 1 : 0, " decoding_turns=", chosen.turns(),
                      " shares=", chosen.turns() > 0 ? chosen.shares(chosen.turn(0).sequences) : 0);
}

class primitive final : public device_primitive<core::attention> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::dims& query = core::find(largest, PRIMLET_ARG_QUERY)->shape;
        const int64_t value_size = core::find(largest, PRIMLET_ARG_VALUE)->shape.back();
        core::check_head_sizes(query.back(), value_size);
        const int64_t queries = query.size() == 3 ? 1 : std::min<int64_t>(query[2], tuning::most_few_queries);
        return plan::most_scratch_bytes(query[0] * query[1] * queries, value_size, op().options().invariant);
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::attention_problem problem = op().problem(current.args);
        if (current.args[problem.log_sum_exp ? PRIMLET_ARG_LOG_SUM_EXP : PRIMLET_ARG_DST].empty())
            return;
        check_lengths(problem);
        const plan chosen{problem, device()};
        auto* const records = reinterpret_cast<float*>(current.scratch(chosen.scratch_bytes()));
        if (current.plan != nullptr)
            *current.plan = describe(chosen);

        attention_args args = args_for(current, problem, chosen);
        args.fills_tiles = fills_tiles(args, chosen.kind);
        const auto sweepers = static_cast<int>(
            args.queries.packed ? std::min<int64_t>(core::ceil_div(problem.queries, 16), device().units) : 0);
        // A block would read the scales of its first keys early, and could not tell whether they had changed.
        const int most_early =
            problem.key.scales || problem.value.scales ? 0 : device().units * tuning::early_blocks_per_unit;
        args.pieces = chosen.decoding_pieces;
        for (int64_t index = 0; index < chosen.turns(); ++index) {
            args.partials = chosen.turn(index);
            args.partials.records = records;
            launch_decoding(queue, args, chosen.kind,
                            {chosen.shares(args.partials.sequences), index == 0 ? sweepers : 0, most_early});
        }
        if (chosen.turns() == 0)
            launch_decoding(queue, args, chosen.kind, {0, sweepers, 0});
        args.pieces = chosen.prompt_pieces;
        if (chosen.has_prompts)
            launch_prompts(queue, args, chosen.kind);
    }

    [[nodiscard]] extent_list extents(const core::call& current, primlet_slot lengths, primlet_slot offsets,
                                      int64_t room) const {
        const bool packed = current.args.find(offsets) != nullptr;
        const core::tensor* const given = current.args.find(packed ? offsets : lengths);
        return {pointer_to(given), given != nullptr ? given->strides[0] : 0, static_cast<int>(room), packed,
                fault_in(current, packed ? offsets : lengths)};
    }

    [[nodiscard]] page_table table_of(const core::call& current, const core::attention_problem& problem) const {
        const core::tensor* const table = problem.page_table;
        if (table == nullptr)
            return {};
        return {pointer_to(table),
                table->strides[0],
                table->strides[1],
                problem.pages,
                static_cast<int>(std::min<int64_t>(problem.page_size, longest)),
                fault_in(current, PRIMLET_ARG_PAGE_TABLE)};
    }

    [[nodiscard]] attention_args args_for(const core::call& current, const core::attention_problem& problem,
                                          const plan& chosen) const {
        return {.query = matrices_of(problem.query, problem.key.size),
                .key = matrices_of(problem.key.rows, problem.key.size),
                .value = matrices_of(problem.value.rows, problem.value.size),
                .dst = matrices_of(problem.dst, problem.value.size),
                .key_scales = matrices_of(problem.key.scales),
                .value_scales = matrices_of(problem.value.scales),
                .mask = matrices_of(problem.mask),
                .alibi_slopes = matrices_of(problem.alibi_slopes),
                .sinks = matrices_of(problem.sinks),
                .log_sum_exp = matrices_of(problem.log_sum_exp),
                .queries = extents(current, PRIMLET_ARG_QUERY_LENGTHS, PRIMLET_ARG_QUERY_OFFSETS, problem.queries),
                .keys = extents(current, PRIMLET_ARG_KEY_LENGTHS, PRIMLET_ARG_KEY_OFFSETS, problem.keys),
                .table = table_of(current, problem),
                .batch = problem.batch,
                .key_heads = problem.key_heads,
                .group = static_cast<int>(problem.group),
                .keys_before = static_cast<int>(std::min<int64_t>(problem.keys_before, longest)),
                .keys_after = static_cast<int>(std::min<int64_t>(problem.keys_after, longest)),
                .counts_from_first_key = problem.counts_from_first_key,
                .scale = problem.scale,
                .soft_cap = problem.soft_cap,
                .scales_first = scales_first(problem),
                .score_unit = scales_first(problem) ? 1 : static_cast<float>(problem.scale),
                .largest = largest_of(problem.dst.type),
                .weight_terms = problem.math == PRIMLET_MATH_BF16 && !problem.invariant ? 1 : 2,
                .slice_columns = slice_columns_of(chosen.kind),
                .slices = chosen.slices,
                .fills_tiles = false,
                .zero = 0,
                .few_queries = chosen.few_queries,
                .pieces = {},
                .partials = {}};
    }
};

} // namespace
} // namespace primlet::gpu::attention

std::unique_ptr<primlet::core::primitive> primlet::gpu::make_attention(operation_ptr op, const machine& device) {
    return std::make_unique<attention::primitive>(std::move(op), device, "fused");
}
