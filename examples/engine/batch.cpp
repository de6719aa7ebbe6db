#include "batch.hpp"

#include <numeric>
#include <utility>

namespace example {
namespace {

std::int64_t total_size(const step_shape& shape) { return 4 * shape.tokens + shape.sequences * (2 + shape.pages) + 1; }

} // namespace

void step_inputs::reserve(const step_shape& largest) { all_.room(total_size(largest)); }

void step_inputs::write(const batch& step, const step_shape& shape) {
    const step_shape own = step.shape();
    auto next = all_.room(total_size(shape)).begin();
    const auto append = [&](std::span<const std::int32_t> list, std::int64_t size, std::int32_t padding = 0) {
        next = std::fill_n(std::ranges::copy(list, next).out, size - std::ssize(list), padding);
    };
    append(step.tokens, shape.tokens);
    append(step.positions, shape.tokens);
    append(step.slots, shape.tokens, -1);
    append(step.read_rows, shape.tokens);
    append(step.offsets, shape.sequences + 1);
    std::iota(next - (shape.sequences - own.sequences), next, step.offsets.back() + 1);
    append(step.lengths, shape.sequences);
    for (std::int64_t sequence = 0; sequence < own.sequences; ++sequence)
        append(std::span{step.page_table}.subspan(sequence * own.pages, own.pages), shape.pages);
    append({}, (shape.sequences - own.sequences) * shape.pages);
}

void step_inputs::send(const step_shape& shape) { all_.send(total_size(shape)); }

step_lists step_inputs::lists(const step_shape& shape) {
    const const_view all = all_.on_engine(total_size(shape));
    std::int64_t end = 0;
    const auto next = [&](std::int64_t count) { return slice(all, 0, std::exchange(end, end + count), count); };
    return {.tokens = next(shape.tokens),
            .positions = next(shape.tokens),
            .slots = next(shape.tokens),
            .read_rows = next(shape.tokens),
            .offsets = next(shape.sequences + 1),
            .lengths = next(shape.sequences),
            .page_table = split_axis(next(shape.sequences * shape.pages), 0, shape.sequences)};
}

} // namespace example
