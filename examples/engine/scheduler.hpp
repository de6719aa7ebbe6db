// Continuous batching: sequences join the batch and leave it between any two steps.
#pragma once

#include "llama.hpp"
#include "readout.hpp"

#include <functional>

namespace example {

struct sequence {
    token_list tokens;           ///< It ends when all have been fed, and `read` has added none.
    std::int64_t capacity = 0;   ///< The most tokens that it will have.
    std::int64_t first_read = 0; ///< The first position whose logits it needs. Only earlier tokens can be shared.

    /// Gets the candidates at each position from there on, and may change their logits. After the last, it may add a
    /// token.
    std::function<void(sequence&, const candidates&)> read;

    std::int64_t ranked = 0;       ///< How many of the likeliest tokens are enough for `read`, or 0 if it needs all.
    std::int64_t first_ranked = 0; ///< It needs all before this position.

    std::int64_t shared = 0; ///< How many of its tokens it found in the cache.
    std::int64_t fed = 0;
    lease held{};
};

/// Sequences start in the order in which they came. One starts when the cache has pages for its whole capacity, so it
/// never has to give them up.
class scheduler {
public:
    scheduler(stream& on, llama& model);

    /// Queues one or more, or refuses them all if one could never fit.
    void add(std::list<sequence> sequences);

    [[nodiscard]] bool is_busy() const { return !running_.empty() || !waiting_.empty(); }

    /// Whether the next step might start one more sequence than it has.
    [[nodiscard]] bool wants_more() const { return std::ssize(waiting_) < model_.step_tokens(); }

    /// Runs the model once, while it is busy, and waits for it. It allocates nothing.
    void step();

private:
    [[nodiscard]] std::int64_t room() const { return model_.step_tokens() - std::ssize(batch_.tokens); }
    bool start(sequence& own);
    void schedule(sequence& own);
    void plan();
    void read_logits();

    stream& on_;
    llama& model_;
    readout readout_;
    page_pool pool_;
    std::list<sequence> waiting_;
    std::list<sequence> running_;
    batch batch_;
    std::vector<sequence*> readers_;   ///< One for each row that the batch reads.
    std::vector<std::int64_t> ranked_; ///< What each of them needs of that row.
};

} // namespace example
