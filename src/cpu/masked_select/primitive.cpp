// The masked_select driver. Two passes let threads work independently: the first counts each chunk, and the second
// compresses each chunk to the offset that the counts give it.
#include "cpu/primitive.hpp"

#include "cpu/masked_select/writer.hpp"

#include <numeric>

namespace primlet::cpu::masked_select {
namespace {

using problem_type = core::masked_select_problem;

constexpr std::int64_t least_chunk = 8192; // A chunk's count then takes under 0.1% of its input.
constexpr std::int64_t chunks_per_task = 16;

std::int64_t chunk_count(std::int64_t elements, int tasks) {
    return std::min(elements / least_chunk, tasks * chunks_per_task);
}

/// Whether the mask keeps or drops rows that are long enough to handle one by one.
bool selects_rows(const problem_type& problem) {
    return problem.mask_layout.strides.back() == 0 && problem.mask_layout.shape.back() * problem.element_bytes >= 128;
}

class primitive final : public core::primitive_for<core::masked_select> {
public:
    primitive(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), host_(host), kernels_(best_kernels(host.instructions)) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("compress:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        // Smaller shapes may broadcast together where the largest do not, so take the larger size on each axis.
        const core::dims& src = core::find(largest, PRIMLET_ARG_SRC)->shape;
        const core::dims& mask = core::find(largest, PRIMLET_ARG_MASK)->shape;
        const auto size_from_end = [](const core::dims& shape, int axis) {
            return axis <= shape.size() ? shape[shape.size() - axis] : 1;
        };
        double elements = 1;
        for (int axis = 1; axis <= PRIMLET_MAX_RANK; ++axis)
            elements *= static_cast<double>(std::max(size_from_end(src, axis), size_from_end(mask, axis)));
        const auto bounded = static_cast<std::int64_t>(std::min(elements, static_cast<double>(core::max_size)));
        return threads == 1 ? 0 : (chunk_count(bounded, threads) + 1) * sizeof(std::int64_t);
    }

    void execute(const core::call& current) const override {
        const problem_type problem = core::masked_select::problem(current.args);
        executor& workers = stream::workers_of(current.on);
        const double bytes =
            static_cast<double>(problem.elements) * (problem.capacity == 0 ? 1 : problem.element_bytes + 1);
        // Threads cost two forks and a pass that one thread would not need, so only a third of the work counts.
        const int tasks = problem.elements < 2 * least_chunk ? 1 : useful_threads(bytes * 0.025 / 3, workers.threads());
        const std::int64_t chunks = tasks == 1 ? 1 : chunk_count(problem.elements, tasks);
        const memory_policy policy{host_, tasks, {.bytes = static_cast<std::int64_t>(std::min(bytes, 0x1p62))}};
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", tasks, " passes=", tasks == 1 ? 1 : 2, " chunks=", chunks,
                                       " rows=", selects_rows(problem) ? "true" : "false", ' ', policy.describe());
        if (problem.elements == 0 || tasks == 1) {
            *problem.count =
                problem.elements == 0 ? 0 : select(problem, {0, problem.elements}, {0, problem.elements}, policy);
            return;
        }

        auto* const offsets = reinterpret_cast<std::int64_t*>(current.scratch((chunks + 1) * sizeof(std::int64_t)));
        const auto span_of = [&](std::int64_t chunk) -> core::range {
            const core::range words = core::even_part(core::ceil_div(problem.elements, 64), chunks, chunk);
            return {words.begin * 64, std::min(words.end * 64, problem.elements)};
        };
        workers.for_each(tasks, chunks,
                         [&](const work_item& work) { offsets[work.unit + 1] = count(problem, span_of(work.unit)); });
        offsets[0] = 0;
        std::partial_sum(offsets, offsets + chunks + 1, offsets);
        if (problem.capacity != 0 && offsets[chunks] != 0)
            workers.for_each(tasks, chunks, [&](const work_item& work) {
                const std::int64_t chunk = work.unit;
                if (offsets[chunk] < std::min(offsets[chunk + 1], problem.capacity))
                    select(problem, span_of(chunk), {offsets[chunk], offsets[chunk + 1]}, policy);
            });
        *problem.count = offsets[chunks];
    }

private:
    [[nodiscard]] std::int64_t count(const problem_type& problem, core::range span) const {
        dense_reader<1> mask{kernels_, problem.mask, 1, problem.mask_layout, span.begin};
        const bool by_rows = selects_rows(problem);
        std::int64_t selected = 0;
        for (std::int64_t left = span.size(), taken = 0; left > 0; left -= taken) {
            taken = std::min(left, by_rows ? mask.rest_of_row() : mask.piece());
            if (by_rows) {
                selected += *mask.next() != std::byte{0} ? taken : 0;
                mask.skip(taken);
            } else {
                selected += kernels_.count(reinterpret_cast<const std::uint8_t*>(mask.take(taken)), taken);
            }
        }
        return selected;
    }

    /// Writes the selected elements of `span` within `offsets` of dst, and returns the offset after the last one.
    std::int64_t select(const problem_type& problem, core::range span, core::range offsets,
                        const memory_policy& policy) const {
        dense_reader<8> src{kernels_, problem.src, problem.element_bytes, problem.src_layout, span.begin};
        dense_reader<1> mask{kernels_, problem.mask, 1, problem.mask_layout, span.begin};
        selection_writer out{host_.instructions, problem, offsets, policy};
        const bool by_rows = selects_rows(problem);
        while (span.size() > 0 && !out.full()) {
            std::int64_t taken = std::min(span.size(), by_rows ? mask.rest_of_row() : mask.piece());
            if (by_rows && *mask.next() == std::byte{0}) {
                src.skip(taken);
                mask.skip(taken);
            } else if (taken = std::min(taken, src.piece()); by_rows) {
                out.append(src.take(taken), taken);
                mask.skip(taken);
            } else {
                out.append_selected(src.take(taken), reinterpret_cast<const std::uint8_t*>(mask.take(taken)), taken);
            }
            span.begin += taken;
        }
        out.finish();
        return out.position() + (span.size() > 0 ? count(problem, span) : 0);
    }

    machine host_;
    const kernel_table& kernels_;
};

} // namespace
} // namespace primlet::cpu::masked_select

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_masked_select(operation_ptr op, const machine& host) {
    return std::make_unique<masked_select::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
