#include "gpu/weights/product.hpp"

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "gpu/weights/few_rows.hpp"
#include "gpu/weights/packer.hpp"
#include "gpu/weights/tuning.hpp"

namespace primlet::gpu {
namespace {

using namespace weights_tuning;
using core::matmul_problem;
using std::int64_t;

void enqueue_few_rows(const matmul_problem& problem, primlet_math math, const machine& device, native_stream queue,
                      std::string* plan) {
    matmul_problem unscaled = problem;
    unscaled.weights_values.scales = {};
    for_each_inner_batch(problem.batch, [&](int64_t matrix, int64_t count) {
        const matrix_place corner{matrix, 0, 0};
        few_rows_product{device, view_of(problem, matrix), problem.src.type.id, math}.enqueue(
            queue, count, problem.m, matrices_from(problem, problem.src, corner), epilogue_of(unscaled, corner), plan);
    });
}

/// Calls visit(stack) for dst and for each tensor that broadcasts to it.
template <class Visit>
void for_each_like_dst(matmul_problem& problem, Visit visit) {
    visit(problem.dst);
    visit(problem.src_values.scales);
    for (core::matmul_step& step : problem.steps)
        visit(step.operand);
}

void skip(core::matrix_stack& stack, int64_t elements) {
    if (stack.data != nullptr)
        stack.data += elements * stack.type.bytes();
}

/// Some rows of one matrix.
matmul_problem rows_of(const matmul_problem& whole, int64_t matrix, int64_t first, int64_t count) {
    matmul_problem part = whole;
    const auto move_floats = [&](core::matrix_stack& stack) {
        skip(stack, stack.offset(whole.batch, matrix) + first * stack.row_stride);
        stack.batch_strides = {};
    };
    move_floats(part.src);
    for_each_like_dst(part, move_floats);
    core::quantized_stack& values = part.weights_values;
    for (core::matrix_stack* stack : {&part.weights, &values.scales, &values.zero_points, &values.offsets}) {
        stack->first = stack->offset(whole.batch, matrix); // It may be in the middle of a byte.
        stack->batch_strides = {};
    }
    part.m = count;
    part.batch = {};
    part.batch_count = 1;
    return part;
}

/// Parts of about one size, each a multiple of `step` if there is room for that.
int64_t even_length(int64_t total, int64_t most, int64_t step) {
    step = most >= step ? step : 1;
    return core::round_up(core::ceil_div(total, core::ceil_div(total, std::max<int64_t>(most / step * step, 1))), step);
}

/// Whether a 16-bit float holds each code less its zero point, and the scales can be left for the sums.
bool widens_exactly(const weights_view& weights) {
    return weights.group_rows >= weights.k && weights.group_columns == 1 && !weights.offsets.exists() &&
           !weights.has_foreign_zero_points();
}

/// A mode changes nothing for a quantised src, and TF32 is only for an f32 one.
primlet_math math_of(const core::matmul& op) {
    const bool is_f32 = core::find(op.parameters(), PRIMLET_ARG_SRC)->type == PRIMLET_F32;
    return op.quantize_src() == 0 && (is_f32 || op.math() == PRIMLET_MATH_BF16) ? op.math() : PRIMLET_MATH_STRICT;
}

int64_t converted_pitch(int64_t k) { return core::round_up(std::max<int64_t>(k, 1), part_length); }

/// There is room for one row, however long.
int64_t converted_room(int64_t k) { return std::max(converted_bytes, converted_pitch(k) * 4); }

} // namespace

void check_few_rows_types(const core::signature& parameters) {
    for (const core::parameter& each : parameters) {
        const primlet_slot owner = each.id % PRIMLET_ARG_POST_OP;
        const bool is_operand = each.id >= PRIMLET_ARG_POST_OP && each.id < PRIMLET_ARG_SCALES;
        const bool of_weights = !is_operand && (owner == PRIMLET_ARG_WEIGHTS || owner == PRIMLET_ARG_DOWN_WEIGHTS ||
                                                owner == PRIMLET_ARG_GATE);
        const bool is_index = each.id == PRIMLET_ARG_INDICES || each.id == PRIMLET_ARG_GROUP_SIZES;
        const core::data_type type = each.desc.type;
        if (!type.computes_in_f32() && !is_index && !(of_weights && (type.is_code() || each.id != owner)))
            core::unsupported(core::slot{each.id}, " is ", type, ", expected f32, f16",
                              of_weights ? ", bf16, s8, u8, s4 or u4" : " or bf16", " on a GPU");
    }
}

void check_few_rows_types(const core::matmul& op) {
    check_few_rows_types(op.parameters());
    if (op.src_group() != 0 && op.quantize_src() == 0)
        core::unsupported("src's scales vary along K, expected one for each tensor or row on a GPU");
}

bool enqueue_if_few_rows(const matmul_problem& problem, primlet_math math, const machine& device, native_stream queue,
                         std::string* plan) {
    const bool suits_k =
        problem.k >= least_float_k && (problem.k <= long_k || problem.k / most_k_per_column <= problem.n);
    if (problem.m > most_tensor_float_rows || !suits_k || !problem.src.type.computes_in_f32() ||
        !problem.weights.type.computes_in_f32())
        return false;
    if (device.has_tensor_cores && problem.src.type == problem.weights.type &&
        (problem.src.type == PRIMLET_F32 || problem.m > most_rows_beside_vendor))
        return false;
    const weights_view weights = view_of(problem);
    if (!weights.in_octets || (problem.m > most_portable_float_rows &&
                               !few_rows_product{device, weights, problem.src.type.id, math}.uses_tensor_cores()))
        return false;
    enqueue_few_rows(problem, math, device, queue, plan);
    return true;
}

integer_product::integer_product(const core::matmul& op, const machine& device)
    : device_(device), quantize_src_(op.quantize_src()), math_(math_of(op)), dense_(device, math_) {}

std::size_t integer_product::scratch_bound(int64_t k) const {
    return converted_room(k) + widened_bytes + dense_matmul::scratch_bytes;
}

std::optional<core::data_type> integer_product::widened_type(const matmul_problem& problem) const {
    const weights_view weights = view_of(problem);
    const bool is_tiled = weights.codes.order == arrangement::fragments;
    if (problem.m <= (is_tiled ? most_tensor_rows : most_portable_rows) ||
        problem.k * problem.n < least_widened_weights || converted_pitch(problem.k) * 4 * tile_columns > widened_bytes)
        return std::nullopt;
    if (problem.src.type != PRIMLET_F32 && quantize_src_ == 0 && widens_exactly(weights))
        return problem.src.type;
    if (math_ == PRIMLET_MATH_BF16)
        return core::data_type{PRIMLET_BF16};
    // Only f32 holds a scaled weight, and without TF32 its GEMM is slower than exact terms on the tensor cores.
    return is_tiled && math_ != PRIMLET_MATH_TF32 ? std::nullopt : std::optional{core::data_type{PRIMLET_F32}};
}

void integer_product::multiply_widened(const matmul_problem& problem, core::data_type type, std::byte* scratch,
                                       native_stream queue, std::string* plan) const {
    weights_view weights = view_of(problem);
    const int64_t pitch = converted_pitch(problem.k);
    const int64_t most = even_length(problem.n, widened_bytes / (pitch * type.bytes()), 128);
    // One for each column is left to the GEMM. In a pack those lie in tiles of one row, which makes them dense.
    core::matrix_stack scales{};
    if (widens_exactly(weights)) {
        scales = problem.weights_values.scales;
        scales.column_stride = weights.scales.order == arrangement::tiles ? 1 : scales.column_stride;
        weights.scales = {};
    }
    for (int64_t first = 0; first < problem.n; first += most) {
        matmul_problem part = problem;
        part.n = std::min(most, problem.n - first);
        part.packed = {};
        part.weights = {scratch, 1, pitch, {}, type};
        part.weights_values = {scales, {}, {}, 1, 1};
        const auto move = [&](core::matrix_stack& stack) { skip(stack, first * stack.column_stride); };
        for_each_like_dst(part, move);
        move(part.weights_values.scales);
        launch_widen(queue, {weights, first, part.n, {scratch, type.id}, pitch});
        dense_.enqueue(part, queue, scratch + widened_bytes, plan);
    }
    if (plan != nullptr)
        *plan = core::text("widened=", type, " columns=", most, ' ', *plan);
}

void integer_product::enqueue(const matmul_problem& problem, const core::call& current, native_stream queue) const {
    const std::optional<core::data_type> widened = widened_type(problem);
    if (!widened && quantize_src_ == 0)
        return enqueue_few_rows(problem, math_, device_, queue, current.plan);

    const core::data_type type = widened.value_or(core::data_type{PRIMLET_F32});
    const bool converts = quantize_src_ != 0 || problem.src.type != type;
    const int64_t room = converted_room(problem.k);
    std::byte* const scratch = current.scratch(widened ? scratch_bound(problem.k) : room);
    const int64_t pitch = converted_pitch(problem.k);
    const int64_t most = converts ? even_length(problem.m, room / (pitch * type.bytes()), 16) : problem.m;
    for (int64_t matrix = 0; matrix < problem.batch_count; ++matrix)
        for (int64_t first = 0; first < problem.m; first += most) {
            matmul_problem part = rows_of(problem, matrix, first, std::min(most, problem.m - first));
            if (converts) {
                const strided_matrices from = matrices_from(part, part.src);
                part.src = {scratch, pitch, 1, {}, type};
                launch_convert(queue, {from, matrices_from(part, part.src), part.m, part.k, quantize_src_});
            }
            if (widened)
                multiply_widened(part, type, scratch + room, queue, current.plan);
            else
                enqueue_few_rows(part, math_, device_, queue, current.plan);
        }
}

} // namespace primlet::gpu
