#include "graphs.hpp"

namespace example {

step_shape decoding_graphs::padded(std::int64_t sequences, std::int64_t pages) const {
    const std::int64_t rows = std::min(power_of_two_for(sequences), most_sequences_);
    return {rows, rows, table_width(pages)};
}

void decoding_graphs::record(std::int64_t sequences, std::int64_t pages,
                             const std::function<void(const step_shape&)>& run) {
    for (std::int64_t rows = 1; rows < 2 * std::min(sequences, most_sequences_); rows *= 2)
        for (std::int64_t width = table_width(1); width <= table_width(pages); width *= 2) {
            const step_shape shape = padded(rows, width);
            graphs_.try_emplace(shape, on_, [&] { run(shape); });
        }
}

const std::pair<const step_shape, graph>* decoding_graphs::find(const step_shape& step) const {
    if (step.tokens != step.sequences || step.sequences > most_sequences_)
        return nullptr;
    const auto found = graphs_.find(padded(step.sequences, step.pages));
    return found != graphs_.end() ? &*found : nullptr;
}

} // namespace example
