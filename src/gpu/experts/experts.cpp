// experts: sort the choices by expert, multiply, gate, multiply again, and add up each token's rows.
#include "core/ops/experts.hpp"
#include "core/error.hpp"
#include "gpu/experts/blocks.hpp"
#include "gpu/weights/few_rows.hpp"
#include "gpu/weights/packer.hpp"
#include "gpu/weights/product.hpp"

#include <utility>

namespace primlet::gpu {
namespace {

using namespace experts_tuning;
using std::int64_t;

void check_choices(int64_t chosen) {
    if (chosen > round_choices)
        core::unsupported("a token has ", chosen, " indices, expected at most ", round_choices, " on a GPU");
}

/// The scratch of a round, which has a row for each choice.
struct workspace {
    /// At least one token, and as many of them as fit.
    static int64_t round_tokens(const core::experts_sizes& sizes) {
        const int64_t chosen = std::max<int64_t>(sizes.chosen, 1);
        return std::max<int64_t>(std::min(round_choices / chosen, round_bytes / row_bytes(sizes) / chosen), 1);
    }

    static int64_t row_bytes(const core::experts_sizes& sizes) {
        return 4 * (scratch_pitch(2 * sizes.inner_width) + scratch_pitch(sizes.inner_width) +
                    scratch_pitch(sizes.width)) +
               static_cast<int64_t>(sizeof(row_block) + 2 * sizeof(std::int32_t));
    }

    workspace(std::byte* scratch, int64_t rows, const core::experts_sizes& sizes, primlet_type hidden_type) {
        const auto take = [&](int64_t bytes_of_row) { return std::exchange(scratch, scratch + rows * bytes_of_row); };
        const auto take_rows = [&](primlet_type type, int64_t columns) {
            return scratch_rows(take(4 * scratch_pitch(columns)), type, columns);
        };
        both = take_rows(PRIMLET_F32, 2 * sizes.inner_width);
        hidden = take_rows(hidden_type, sizes.inner_width);
        results = take_rows(PRIMLET_F32, sizes.width);
        blocks = reinterpret_cast<row_block*>(take(sizeof(row_block)));
        row_of_choice = reinterpret_cast<std::int32_t*>(take(sizeof(std::int32_t)));
        token_of_row = reinterpret_cast<std::int32_t*>(take(sizeof(std::int32_t)));
    }

    strided_matrices both; ///< The gate's columns, and then up's.
    strided_matrices hidden;
    strided_matrices results;
    row_block* blocks;
    std::int32_t* row_of_choice;
    std::int32_t* token_of_row;
};

strided_matrices rows_from(const core::tensor& matrix, int64_t first) {
    return {{matrix.data + first * matrix.strides[0] * matrix.type.bytes(), matrix.type.id},
            0,
            matrix.strides[0],
            matrix.strides[1]};
}

/// One of the products, for every expert.
struct projection {
    /// The rows that it multiplies: `given`, or their rounded copy in `spare`.
    [[nodiscard]] strided_matrices input(native_stream queue, const strided_matrices& given,
                                         const strided_matrices& spare, int64_t rows, int64_t k) const {
        if (quantize_src == 0)
            return given;
        launch_convert(queue, {given, spare, rows, k, quantize_src});
        return spare;
    }

    few_rows_product product;
    int64_t quantize_src;
};

class experts final : public packing_primitive<core::experts> {
public:
    using packing_primitive::packing_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::dims& indices = core::find(largest, PRIMLET_ARG_INDICES)->shape;
        const core::dims& down = core::find(largest, PRIMLET_ARG_DOWN_WEIGHTS)->shape;
        const int64_t chosen = std::min<int64_t>(indices[1], round_choices);
        const int64_t rows = std::min<int64_t>(std::min<int64_t>(indices[0], round_choices) * chosen, round_choices);
        const int64_t row_bytes = workspace::row_bytes({indices[0], chosen, down[0], down[2], down[1]});
        return std::min(rows * row_bytes, std::max(round_bytes, chosen * row_bytes));
    }

private:
    struct projections {
        std::optional<projection> gate; ///< If its weights are apart.
        projection up;
        projection down;
    };

    [[nodiscard]] const core::weights_operand& weights_in(primlet_slot slot) const override {
        const std::optional<core::weights_operand>& gate = op().gate();
        return slot == PRIMLET_ARG_DOWN_WEIGHTS   ? op().down()
               : slot == PRIMLET_ARG_GATE && gate ? *gate
                                                  : op().gate_up();
    }

    [[nodiscard]] projection projection_of(const core::call& current, primlet_slot slot, primlet_type input) const {
        const int64_t quantize_src = op().quantize_src(weights_in(slot));
        return {{device(), packer_of(slot).view_of_stack(current), quantize_src != 0 ? PRIMLET_F32 : input,
                 quantize_src != 0 ? PRIMLET_MATH_STRICT : op().math()},
                quantize_src};
    }

    void enqueue(const core::call& current, native_stream queue) const override {
        core::experts_sizes sizes = op().sizes(current.args);
        check_choices(sizes.chosen);
        const primlet_type src = current.args[PRIMLET_ARG_SRC].type.id;
        const primlet_type hidden = src == PRIMLET_BF16 ? src : PRIMLET_F32;
        const projections all{op().gate() ? std::optional{projection_of(current, PRIMLET_ARG_GATE, src)} : std::nullopt,
                              projection_of(current, PRIMLET_ARG_WEIGHTS, src),
                              projection_of(current, PRIMLET_ARG_DOWN_WEIGHTS, hidden)};
        if (current.args[PRIMLET_ARG_DST].empty())
            return;
        const int64_t round = std::min(workspace::round_tokens(sizes), sizes.tokens);
        const int64_t rows = round * sizes.chosen;
        const workspace room{current.scratch(rows * workspace::row_bytes(sizes)), rows, sizes, hidden};
        for (int64_t first = 0; first < sizes.tokens; first += round) {
            const expert_choices choices{rows_from(current.args[PRIMLET_ARG_INDICES], first),
                                         std::min(round, sizes.tokens - first), static_cast<int>(sizes.chosen),
                                         sizes.experts};
            if (sizes.chosen > 0)
                multiply(queue, all, sizes, choices, rows_from(current.args[PRIMLET_ARG_SRC], first), room,
                         current.plan);
            launch_mix(queue, {choices, room.row_of_choice, rows_from(current.args[PRIMLET_ARG_ROUTING], first),
                               room.results, rows_from(current.args[PRIMLET_ARG_DST], first), sizes.width,
                               fault_in(current, PRIMLET_ARG_INDICES)});
        }
    }

    /// Fills the results of a round. K is sliced as suits one token, so that no token's bits depend on the others.
    void multiply(native_stream queue, const projections& all, const core::experts_sizes& sizes,
                  const expert_choices& choices, const strided_matrices& src, const workspace& room,
                  std::string* plan) const {
        const int64_t rows = choices.tokens * choices.chosen;
        const int most_rows = std::min(
            {all.gate.value_or(all.up).product.most_rows(), all.up.product.most_rows(), all.down.product.most_rows()});
        block_list list = plan_blocks(rows, sizes.experts, choices.tokens, most_rows);
        list.entries = room.blocks;
        launch_sort(queue, {choices, room.row_of_choice, room.token_of_row, list});

        const strided_matrices tokens = all.up.input(queue, src, room.results, choices.tokens, sizes.width);
        const row_blocks of_tokens = listed_blocks(list, room.token_of_row);
        epilogue to_both{room.both, 0, {}};
        if (all.gate) {
            all.gate->product.enqueue(queue, of_tokens, sizes.chosen, tokens, to_both, plan);
            to_both.dst.elements.data += sizes.inner_width * sizeof(float);
        }
        all.up.product.enqueue(queue, of_tokens, sizes.chosen, tokens, to_both, plan);
        launch_gate(queue, {room.both, room.hidden, rows, sizes.inner_width, op().function()});
        const strided_matrices hidden = all.down.input(queue, room.hidden, room.both, rows, sizes.inner_width);
        all.down.product.enqueue(queue, listed_blocks(list), sizes.chosen, hidden, {room.results, 0, {}}, nullptr);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_experts(operation_ptr op, const machine& device) {
    check_few_rows_types(op->parameters());
    check_choices(core::find(op->parameters(), PRIMLET_ARG_INDICES)->shape[1]);
    return std::make_unique<experts>(std::move(op), device, "few_rows");
}

} // namespace primlet::gpu
