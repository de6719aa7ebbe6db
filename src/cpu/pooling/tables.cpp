#include "cpu/pooling/tables.hpp"

#include <span>

namespace primlet::cpu::pooling {

bool tap_table::fill(const axis_taps& axis, core::range wanted) {
    if (wanted.begin == outputs.begin && wanted.end == outputs.end)
        return false;
    outputs = wanted;
    inputs = {INT64_MAX, 0};
    for (std::int64_t place = outputs.begin; place < outputs.end; ++place)
        if (const taps& own = entries[place - outputs.begin] = axis.of(place); own.count > 0)
            inputs = {std::min(inputs.begin, own.first),
                      std::max(inputs.end, own.first + (own.count - 1) * axis.dilation + 1)};
    inputs.begin = std::min(inputs.begin, inputs.end);
    for (taps& own : std::span(entries, outputs.size()))
        own.first = own.count > 0 ? own.first - inputs.begin : 0;
    return true;
}

void fill_line_taps(line_taps& filled, const tap_table& columns, std::int64_t channels, bool is_weighted,
                    const kernel_table& kernels) {
    std::int32_t at = 0;
    for (const taps& own : std::span(columns.entries, columns.outputs.size()))
        for (std::int64_t channel = 0; channel < channels; ++channel, ++at) {
            filled.places[at] = static_cast<std::int32_t>(own.first * channels + channel);
            filled.counts[at] = static_cast<float>(own.count);
            filled.weights[0][at] = is_weighted ? own.weights[0] : own.divisor;
            filled.weights[1][at] = own.weights[1];
        }
    filled.outputs = at;
    std::fill_n(filled.places + at, kernels.lanes, 0);
    for (float* const array : {filled.counts, filled.weights[0], filled.weights[1]})
        std::fill_n(array + at, kernels.lanes, 1.0F);

    // Each lookup takes as many outputs as it can reach.
    filled.lookup_count = 0;
    for (at = 0; at < filled.outputs;) {
        lookup own{filled.places[at], at, 0};
        const std::int64_t end = std::min(at + kernels.lanes, filled.outputs);
        for (std::int32_t last_input = own.first_input; at < end; ++at) {
            const std::int32_t place = filled.places[at];
            last_input = std::max(last_input, place);
            if (last_input - std::min(own.first_input, place) >= kernels.lookup_reach)
                break;
            own.first_input = std::min(own.first_input, place);
            own.most_taps = std::max(own.most_taps, static_cast<std::int32_t>(filled.counts[at]));
        }
        for (std::int32_t& place : std::span(filled.places + own.first_output, filled.places + at))
            place -= own.first_input;
        filled.lookups[filled.lookup_count++] = own;
    }
}

} // namespace primlet::cpu::pooling
