// Convolution in either form: it checks the types, packs the weights, and gives each phase to an algorithm.
#include "cpu/primitive.hpp"

#include "cpu/convolution/depthwise.hpp"
#include "cpu/convolution/direct.hpp"
#include "cpu/convolution/packing.hpp"
#include "cpu/convolution/winograd.hpp"
#include "cpu/gemm/scale_grid.hpp"
#include "cpu/gemm/types.hpp"

namespace primlet::cpu::convolution {
namespace {

using std::int64_t;

gemm::operand_types checked_types(const core::convolution& op) {
    for (const core::parameter& each : op.parameters()) {
        const core::data_type type = each.desc.type;
        const bool is_factor = each.id == PRIMLET_ARG_SRC || each.id == PRIMLET_ARG_WEIGHTS;
        if (!type.computes_in_f32() && type != PRIMLET_S8 && type != PRIMLET_U8 && (is_factor || type != PRIMLET_S32))
            core::unsupported(core::slot{each.id}, " is ", type, ", expected f32, bf16, f16, ",
                              is_factor ? "" : "s32, ", "s8 or u8");
    }
    return gemm::types_of(op.parameters(), op.post_ops(), op.math());
}

/// What a pack records, besides the type and the shape of its weights.
std::string layout_for(const core::convolution& op, const isa& set) {
    std::string layout = core::text("cpu:", set.tier_name(), ':', op.is_transposed() ? "transposed " : "",
                                    "convolution with groups = ", op.groups());
    const auto [z, y, x] = op.axes();
    if (op.is_transposed())
        layout += core::text(", stride ", core::dims{z.stride, y.stride, x.stride}, " and dilation ",
                             core::dims{z.dilation, y.dilation, x.dilation});
    return layout;
}

/// Calls visit(algorithm) with the first that fits.
template <class Visit>
void with_algorithm(const job& work, Visit visit) {
    if (depthwise::fits(work))
        visit(depthwise{work});
    else if (winograd::fits(work))
        visit(winograd{work});
    else
        visit(direct{work});
}

/// A product of sizes that need not agree with each other. It stops growing where no memory could hold it.
int64_t product_of(std::span<const int64_t> sizes) {
    core::int128 product = 1;
    for (const int64_t size : sizes)
        product = std::min<core::int128>(product * size, core::max_size);
    return static_cast<int64_t>(product);
}

class primitive final : public core::primitive_for<core::convolution> {
public:
    primitive(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), host_(host), gemm_(checked_types(op()), host),
          kernels_(kernels_for(host.instructions)), layout_(layout_for(op(), host.instructions)) {
        if (const core::tensor_desc& weights = *core::find(op().parameters(), PRIMLET_ARG_WEIGHTS); weights.is_static())
            check_depth(sizes_of(weights));
    }

    [[nodiscard]] std::string implementation() const override {
        const core::tensor_desc& desc = *core::find(op().parameters(), PRIMLET_ARG_WEIGHTS);
        if (!desc.is_static())
            return gemm_.name(INT64_MAX, INT64_MAX);
        const core::filter weights = sizes_of(desc);
        return is_always_depthwise() ? core::text("depthwise:", host_.instructions.tier_name())
                                     : gemm_.name(weights.depth(), weights.outputs);
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::dims& weights = core::find(largest, PRIMLET_ARG_WEIGHTS)->shape;
        const int64_t in_group = core::ceil_div(weights[0], op().groups());
        const int64_t inputs = op().is_transposed() ? in_group : weights[1];
        const int64_t outputs = op().is_transposed() ? weights[1] : in_group;
        core::filter sizes{};
        std::ranges::transform(core::spatial_sizes(weights), sizes.taps.begin(),
                               [](int64_t taps) { return std::clamp<int64_t>(taps, 1, core::max_window_term); });
        const phases sets{op(), sizes};
        const int64_t depth = product_of(std::array{product_of(sets.taps_of(0, sizes).taps), inputs});

        // Plain weights are packed here first. A panel's sides are padded to 16 at most, and sums may follow it.
        const int64_t pack_bytes =
            is_always_depthwise() ? 0
                                  : product_of(std::array{product_of(sets.sets_by_axis()), op().groups(), depth + 32,
                                                          outputs + 16, int64_t{gemm_.how().types.weights.bytes()}});
        const bool may_take_winograd =
            winograd::is_allowed(gemm_) && op().groups() == 1 && std::min(sizes.taps[1], sizes.taps[2]) >= 3;
        const auto task_bytes = std::max({static_cast<int64_t>(gemm_.scratch_bound({INT32_MAX, outputs, depth})),
                                          op().groups() > 1 ? depthwise::most_task_bytes : 0,
                                          may_take_winograd ? winograd::most_task_bytes : 0});
        return pack_bytes + core::scratch_alignment + task_bytes * threads;
    }

    void execute(const core::call& current) const override {
        core::convolution_problem problem = op().problem(current.args);
        if (problem.packed != nullptr && problem.packed->layout != layout_)
            core::invalid("weights were packed for ", problem.packed->layout, ", expected ", layout_);
        check_depth(problem.weights);
        const std::int32_t zero_point = checked_zero_point(problem);
        if (current.args[PRIMLET_ARG_DST].empty())
            return;

        // A depthwise pack is only another layout of plain weights.
        std::byte* panels = problem.packed != nullptr ? problem.packed->data : nullptr;
        const bool is_plain = problem.packed == nullptr || is_depthwise(problem.weights, gemm_.how().lanes);
        if (is_plain && problem.packed != nullptr)
            problem.weights = in_depthwise_pack(problem.weights, panels);

        executor& workers = stream::workers_of(current.on);
        const phases sets{op(), problem.weights};
        const panel_pack pack{gemm_, sets, problem.weights};
        std::size_t bytes = 0;
        bool packs = false;
        sets.for_each(problem, [&](const core::convolution_problem& phase, int64_t /*set*/) {
            const job work{phase, gemm_, host_, kernels_, nullptr, zero_point, workers.threads()};
            packs |= is_plain && !depthwise::fits(work);
            with_algorithm(work, [&](const auto& algorithm) {
                bytes = std::max(bytes, algorithm.scratch_bytes());
                if (current.plan != nullptr && current.plan->empty())
                    *current.plan = algorithm.describe();
            });
        });

        const int64_t pack_bytes = packs ? core::round_up(pack.bytes(), core::scratch_alignment) : 0;
        std::byte* const scratch = current.scratch(pack_bytes + bytes);
        if (packs)
            pack.pack(workers, panels = scratch);
        sets.for_each(problem, [&](const core::convolution_problem& phase, int64_t set) {
            const std::byte* const own = packs || !is_plain ? panels + pack.offset_of(set) : nullptr;
            with_algorithm({phase, gemm_, host_, kernels_, own, zero_point, workers.threads()},
                           [&](const auto& algorithm) { algorithm.run(workers, scratch + pack_bytes); });
        });
    }

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const override {
        const core::filter weights = sizes_of(packed.desc);
        return is_depthwise(weights, gemm_.how().lanes) ? packed.desc.bytes()
                                                        : panel_pack{gemm_, {op(), weights}, weights}.bytes();
    }

    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const override {
        const core::filter weights = op().filter_of(args[PRIMLET_ARG_WEIGHTS]);
        packed.layout = layout_;
        if (is_depthwise(weights, gemm_.how().lanes))
            copy_depthwise(gemm_.how().mover, weights, in_depthwise_pack(weights, packed.data));
        else
            panel_pack{gemm_, {op(), weights}, weights}.pack(stream::workers_of(on), packed.data);
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        const core::filter weights = op().filter_of(args[PRIMLET_ARG_WEIGHTS]);
        if (is_depthwise(weights, gemm_.how().lanes))
            copy_depthwise(gemm_.how().mover, in_depthwise_pack(weights, packed.data), weights);
        else if (!args[PRIMLET_ARG_WEIGHTS].empty())
            panel_pack{gemm_, {op(), weights}, weights}.unpack(stream::workers_of(on), packed.data);
    }

private:
    [[nodiscard]] core::filter sizes_of(const core::tensor_desc& weights) const {
        return op().filter_of({weights, nullptr, core::dims(weights.rank(), 0), 0, 0});
    }

    /// Whatever the size and the layout of the image.
    [[nodiscard]] bool is_always_depthwise() const {
        const core::tensor_desc& desc = *core::find(op().parameters(), PRIMLET_ARG_WEIGHTS);
        if (!desc.is_static())
            return false;
        const core::filter weights = sizes_of(desc);
        core::window axes = op().axes();
        for (int axis = 0; axis < core::spatial_axes; ++axis) {
            axes[axis].taps = weights.taps[axis];
            axes[axis].input = core::max_size;
        }
        return depthwise::fits(gemm_.how(), weights, axes, false);
    }

    void check_depth(const core::filter& weights) const {
        gemm::check_depth(gemm_.how(), phases{op(), weights}.taps_of(0, weights).depth());
    }

    /// Padding is stored as the zero point, so src's type must hold that.
    [[nodiscard]] std::int32_t checked_zero_point(const core::convolution_problem& problem) const {
        std::int32_t point = 0;
        if (const core::image& given = problem.src_values.zero_points; given.data != nullptr)
            gemm_.how().mover.move(line_at(given, {}), gemm::integer_row(&point), {1, 1});
        if (const int least = problem.src.type == PRIMLET_S8 ? -128 : 0; point < least || point > least + 255)
            core::invalid("src's zero point is ", point, ", expected ", least, " to ", least + 255, " for ",
                          problem.src.type);
        return point;
    }

    machine host_;
    gemm::multiplier gemm_;
    const kernel_table& kernels_;
    std::string layout_;
};

} // namespace
} // namespace primlet::cpu::convolution

std::unique_ptr<primlet::core::primitive> primlet::cpu::make_convolution(operation_ptr op, const machine& host) {
    return std::make_unique<convolution::primitive>(std::move(op), host);
}
