// The inputs of a decoder's step: as the scheduler lists them, and as the primitives read them.
#pragma once

#include "device.hpp"
#include "fields.hpp"

namespace example {

/// The sizes of a step's lists. A graph is recorded for one such shape.
struct step_shape {
    auto operator<=>(const step_shape&) const = default;

    std::int64_t tokens;
    std::int64_t sequences;
    std::int64_t pages; ///< For each sequence: the width of the page table.
};

/// The tokens of one step. Those of each sequence follow each other, without padding.
struct batch {
    [[nodiscard]] step_shape shape() const {
        return {std::ssize(tokens), std::ssize(lengths), std::ssize(page_table) / std::ssize(lengths)};
    }

    token_list tokens;
    token_list positions;  ///< For each token, as are the slots.
    token_list slots;      ///< Where its key and value go: page * page_size + row.
    token_list read_rows;  ///< The tokens whose logits are needed, in order.
    token_list offsets;    ///< Where each sequence's tokens start, and where the last ones end.
    token_list lengths;    ///< For each sequence, with these tokens.
    token_list page_table; ///< [sequences, most pages]
};

/// Those lists, where the engine reads them.
struct step_lists {
    const_view tokens;
    const_view positions;
    const_view slots;
    const_view read_rows;
    const_view offsets;
    const_view lengths;
    const_view page_table;
};

/// Keeps all of a step's lists in one piece, so that a single copy takes them to a GPU.
class step_inputs {
public:
    explicit step_inputs(stream& on) : all_(on) {}

    /// No step up to this shape will then allocate. The lists may move.
    void reserve(const step_shape& largest);

    /// Pads the step to the shape, with sequences of one token that neither write the cache nor read it. The stream
    /// must have finished the last step.
    void write(const batch& step, const step_shape& shape);

    /// Queues the copy of what has been written in that shape, or will be before a graph replays it.
    void send(const step_shape& shape);

    /// Where that copy puts the lists.
    [[nodiscard]] step_lists lists(const step_shape& shape);

private:
    staged_list<std::int32_t> all_;
};

} // namespace example
