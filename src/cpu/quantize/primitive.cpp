// The quantize driver: cuts the groups into strips, and shares those between threads.
#include "cpu/primitive.hpp"

#include "cpu/quantize/strip.hpp"

namespace primlet::cpu {
namespace {

/// Whether two strips could write halves of one byte.
bool shares_bytes(const core::matrix_stack& stack, std::int64_t rows_in_strip) {
    const auto is_odd = [](std::int64_t step) { return step % 2 != 0; };
    const bool nibbles_pair_up = stack.column_stride == 1
                                     ? !is_odd(stack.row_stride)
                                     : stack.row_stride == 1 && !is_odd(rows_in_strip) && !is_odd(stack.column_stride);
    return stack.data != nullptr && stack.type.bits() == 4 &&
           (!nibbles_pair_up || std::ranges::any_of(stack.batch_strides, is_odd));
}

template <class Strip>
void run_strips(const core::quantize_problem& problem, const isa& set, const core::call& current) {
    const tile_size most = Strip::largest(problem);
    const std::int64_t groups = core::ceil_div(problem.rows, problem.group);
    const std::int64_t down = core::ceil_div(groups, most.rows);
    const std::int64_t across = core::ceil_div(problem.columns, most.columns);
    const bool is_serial = shares_bytes(problem.dst, problem.group) || shares_bytes(problem.zero_points, 1);
    executor& workers = stream::workers_of(current.on);
    const double work_ns = static_cast<double>(current.args[PRIMLET_ARG_SRC].elements()) * 0.4;
    const std::int64_t strips = core::tensor_desc{{}, problem.batch}.elements() * down * across;
    const int threads = is_serial ? 1 : workers.threads();
    const work_split split{work_ns, strips, threads};
    const auto place_of = [&](std::int64_t index) {
        return strip_place{index / across / down, index / across % down * most.rows, index % across * most.columns};
    };

    // Tasks that share a strip fork twice for it.
    constexpr bool is_across = std::is_same_v<Strip, strip_across_groups>;
    const int sharers = useful_threads(work_ns / static_cast<double>(4 * strips), threads);
    const bool shares_strips = is_across && most.rows == 1 && sharers >= 2 * strips;
    if (current.plan != nullptr)
        *current.plan = core::text("tasks=", shares_strips ? sharers : split.tasks, " group=", problem.group,
                                   " lanes=", is_across ? "across" : "along", shares_strips ? " shared=true" : "");
    if constexpr (is_across)
        if (shares_strips) {
            Strip strip{problem, set};
            for (std::int64_t index = 0; index < strips; ++index)
                strip.run_shared(place_of(index), most, workers, sharers);
            return;
        }
    workers.for_each(split.tasks, split.units, [&](const work_item& item) {
        Strip strip{problem, set};
        for (auto [index, end] = split.part(item); index < end; ++index) {
            strip_place place = place_of(index);
            for (const std::int64_t last = std::min(place.group + most.rows, groups); place.group < last;)
                place.group += strip.run(place, most);
        }
    });
}

class quantize final : public core::primitive_for<core::quantize> {
public:
    quantize(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("min_max:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::quantize_problem problem = op().problem(current.args);
        if (current.args[PRIMLET_ARG_SRC].empty())
            return;
        if (strip_along_groups::suits(problem))
            run_strips<strip_along_groups>(problem, host_.instructions, current);
        else
            run_strips<strip_across_groups>(problem, host_.instructions, current);
    }

private:
    machine host_;
};

} // namespace

std::unique_ptr<core::primitive> make_quantize(operation_ptr op, const machine& host) {
    return std::make_unique<quantize>(std::move(op), host);
}

} // namespace primlet::cpu
