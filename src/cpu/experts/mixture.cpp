#include "cpu/experts/mixture.hpp"

#include "cpu/eltwise/mapper.hpp"
#include "cpu/gemm/types.hpp"

namespace primlet::cpu::experts {
namespace {

using std::int64_t;

constexpr core::data_type f32{PRIMLET_F32};

// These are the times of one element, which another core has probably written.
constexpr double activation_ns = 0.4;
constexpr double sum_ns = 0.2;

gemm::operand_types types_for(const core::experts& op, core::data_type src, const core::weights_operand& weights) {
    const core::data_type type = weights.tensor().desc.type;
    if (!type.computes_in_f32() && !type.is_fp8() && !type.is_code() && !type.has_blocks())
        core::unsupported(core::slot{weights.tensor().id}, " is ", type,
                          ", expected f32, bf16, f16, an FP8 type, a block type, s4, u4, s8 or u8");
    const int64_t quantize_src = op.quantize_src(weights);
    // In a product that is all f32, the order of a sum under plain weights would depend on the number of rows.
    gemm::operand_types types{
        .src = src, .src_group = std::max<int64_t>(quantize_src, 0), .math = op.math(), .all_f32 = false};
    gemm::describe_weights(weights, quantize_src, types);
    return types;
}

core::data_type src_type(const core::experts& op) { return core::find(op.parameters(), PRIMLET_ARG_SRC)->type; }

tile as_tile(const core::matrix_stack& matrix) { return tile::of(matrix, {}, 0); }

} // namespace

layer::layer(const core::experts& op, const machine& host)
    : instructions(host.instructions), function(op.function()),
      hidden_type(src_type(op) == PRIMLET_BF16 ? src_type(op) : f32),
      gate_up(types_for(op, src_type(op), op.gate_up()), op.gate_up(), host),
      down(types_for(op, hidden_type, op.down()), op.down(), host) {
    if (const std::optional<core::weights_operand>& apart = op.gate())
        gate.emplace(types_for(op, src_type(op), *apart), *apart, host);
}

int64_t layer::task_bytes(const core::experts_sizes& sizes) const {
    const int64_t rows = std::min(sizes.tokens, most_round_tokens) * sizes.chosen;
    return std::max(gate_up.task_bytes(rows, {sizes.experts, sizes.width, (gate ? 1 : 2) * sizes.inner_width}),
                    down.task_bytes(rows, {sizes.experts, sizes.inner_width, sizes.width}));
}

mixture::mixture(const layer& own, const core::experts_sizes& sizes, const core::arguments& args, executor& workers)
    : layer_(own), sizes_(sizes), args_(args), workers_(workers), threads_(workers.threads()),
      places_(sizes, own.hidden_type, threads_), task_bytes_(own.task_bytes(sizes)) {
    own.gate_up.bind(args, gate_up_);
    own.down.bind(args, down_);
    if (own.gate)
        own.gate->bind(args, gate_);
    check_experts(args[PRIMLET_ARG_INDICES], sizes.experts);
}

std::string mixture::describe() const {
    return core::text("round=", places_.round_tokens, " wave=", places_.wave_rows, " scratch=", scratch_bytes());
}

void mixture::run(std::byte* scratch) {
    scratch_ = scratch;
    while (round_.end < sizes_.tokens) {
        round_ = {round_.end, std::min(round_.end + places_.round_tokens, sizes_.tokens)};
        run_round();
    }
}

void mixture::run_round() {
    const std::span ends{at<int64_t>(places_.ends), static_cast<std::size_t>(sizes_.experts)};
    auto* const routing = at<float>(places_.routing);
    if (sizes_.chosen > 0)
        layer_.down.how().mover.move(round_of(PRIMLET_ARG_ROUTING), tile::of(routing, sizes_.chosen),
                                     {round_.size(), sizes_.chosen});
    sort_by_expert(args_[PRIMLET_ARG_INDICES], round_, routing, ends, at<visit>(places_.visits));
    for_each_wave(
        sizes_.experts, [&](int64_t expert) { return ends[expert] - (expert > 0 ? ends[expert - 1] : 0); },
        places_.wave_rows,
        [&](const wave& blocks) {
            if (layer_.gate)
                project_up_apart(blocks, *layer_.gate);
            else
                project_up(blocks);
            activate(blocks);
            project_down(blocks);
            add_up(blocks);
        });
}

void mixture::project_up(const wave& blocks) const {
    const wave_weights weights{args_[PRIMLET_ARG_WEIGHTS].type, sizes_.width, 2 * sizes_.inner_width};
    wave_slices{blocks, weights, threads_}.for_each(workers_, [&](const slice& own) {
        core::matmul_problem problem = gate_up_;
        problem.dst = projections(own.block.rows.begin - blocks.rows.begin);
        const visiting_rows src{round_of(PRIMLET_ARG_SRC), at<visit>(places_.visits) + own.block.rows.begin};
        gemm::run(layer_.gate_up.plan(own.block, sizes_.experts, problem, src), own.columns, own.continues,
                  scratch_of(own));
    });
}

void mixture::project_up_apart(const wave& blocks, const stacked_product& gate) const {
    // A slice takes the same columns of both tensors, and so as long as one of twice the depth.
    const wave_weights weights{args_[PRIMLET_ARG_WEIGHTS].type, 2 * sizes_.width, sizes_.inner_width};
    // Two packs of one type and shape get the same plan, so one copy of src serves both.
    const bool shares_src = gate_.packed.is_packed && gate_up_.packed.is_packed;
    wave_slices{blocks, weights, threads_}.for_each(workers_, [&](const slice& own) {
        const visiting_rows src{round_of(PRIMLET_ARG_SRC), at<visit>(places_.visits) + own.block.rows.begin};
        const auto multiply = [&](const stacked_product& by, core::matmul_problem problem, int64_t column,
                                  bool continues) {
            problem.dst = projections(own.block.rows.begin - blocks.rows.begin);
            problem.dst.first += column;
            gemm::run(by.plan(own.block, sizes_.experts, problem, src), own.columns, continues, scratch_of(own));
        };
        multiply(gate, gate_, 0, shares_src && own.continues);
        multiply(layer_.gate_up, gate_up_, sizes_.inner_width, shares_src);
    });
}

void mixture::activate(const wave& blocks) const {
    const int64_t inner = sizes_.inner_width;
    if (blocks.rows.size() == 0 || inner == 0)
        return;
    const work_split split{static_cast<double>(blocks.rows.size() * inner) * activation_ns, blocks.rows.size(),
                           threads_};
    workers_.for_each(split.tasks, split.units, [&](const work_item& item) {
        const core::range rows = split.part(item);
        const tile gate = as_tile(projections(rows.begin));
        eltwise::tile_mapper mapper{layer_.instructions, layer_.function, true};
        mapper.map({gate, gate.from(0, inner), as_tile(hidden(rows.begin))}, {rows.size(), inner});
    });
}

void mixture::project_down(const wave& blocks) const {
    const wave_weights weights{args_[PRIMLET_ARG_DOWN_WEIGHTS].type, sizes_.inner_width, sizes_.width};
    wave_slices{blocks, weights, threads_}.for_each(workers_, [&](const slice& own) {
        core::matmul_problem problem = down_;
        problem.src = hidden(own.block.rows.begin - blocks.rows.begin);
        problem.dst = projections(own.block.rows.begin - blocks.rows.begin);
        const gemm::strided_rows src{problem.src, problem.batch, problem.k};
        gemm::run(layer_.down.plan(own.block, sizes_.experts, problem, src), own.columns, own.continues,
                  scratch_of(own));
    });
}

void mixture::add_up(const wave& blocks) const {
    const gemm::method& how = layer_.down.how();
    const std::span visits{at<visit>(places_.visits) + blocks.rows.begin, static_cast<std::size_t>(blocks.rows.size())};
    const int64_t rows = blocks.rows.size() + (blocks.is_last ? round_.size() : 0);
    const work_split split{static_cast<double>(rows) * static_cast<double>(sizes_.width) * sum_ns, round_.size(),
                           threads_};
    workers_.for_each(split.tasks, split.units, [&](const work_item& item) {
        const core::range tokens = split.part(item);
        const auto sum_of = [&](int64_t token) { return at<float>(places_.sums) + token * places_.sum_pitch; };
        if (blocks.rows.begin == 0)
            std::fill(sum_of(tokens.begin), sum_of(tokens.end), 0.0F);
        const float* result = at<float>(places_.projections);
        for (const auto [token, weight] : visits) {
            if (token >= tokens.begin && token < tokens.end)
                how.helpers.apply_post_op(
                    {{PRIMLET_SUM, weight, 0}, {sum_of(token), 0}, {result, 0}, {sum_of(token), 0}, 1, sizes_.width});
            result += places_.projection_pitch;
        }
        if (blocks.is_last)
            how.mover.move(tile::of(sum_of(tokens.begin), places_.sum_pitch),
                           round_of(PRIMLET_ARG_DST).from(tokens.begin, 0), {tokens.size(), sizes_.width});
    });
}

core::matrix_stack mixture::projections(int64_t row) const {
    return {scratch_ + places_.projections, places_.projection_pitch, 1, {}, f32, row * places_.projection_pitch};
}

core::matrix_stack mixture::hidden(int64_t row) const {
    return {scratch_ + places_.hidden, places_.hidden_pitch, 1, {}, layer_.hidden_type, row * places_.hidden_pitch};
}

tile mixture::round_of(primlet_slot id) const {
    const core::tensor& matrix = args_[id];
    return tile::of(matrix, round_.begin * matrix.strides[0], matrix.strides[0], matrix.strides[1]);
}

} // namespace primlet::cpu::experts
