#include "scheduler.hpp"

namespace example {

scheduler::scheduler(llama& model) : model_(model) {
    for (token_list* const list :
         {&batch_.tokens, &batch_.positions, &batch_.slots, &batch_.offsets, &batch_.lengths, &read_rows_})
        list->reserve(model.step_tokens() + 1);
    batch_.page_table.reserve(model.step_tokens() * pages_for(model.longest()));
    readers_.reserve(model.step_tokens());
}

void scheduler::add(std::list<sequence> sequences) {
    const std::int64_t longest = std::ranges::max_element(sequences, {}, &sequence::capacity)->capacity;
    model_.make_room(longest);
    pool_.grow(model_.pages());
    for (sequence& own : sequences) {
        own.tokens.reserve(own.capacity);
        own.held.pages.reserve(pages_for(own.capacity));
    }
    waiting_.splice(waiting_.end(), sequences);
}

bool scheduler::start(sequence& own) {
    if (!pool_.take(own.held, std::span{own.tokens}.first(own.first_read), own.capacity))
        return false;
    own.shared = own.fed = own.held.indexed;
    return true;
}

void scheduler::schedule(sequence& own) {
    for (; own.fed < std::ssize(own.tokens) && room() > 0; ++own.fed) {
        if (own.fed >= own.first_read) {
            read_rows_.push_back(std::ssize(batch_.tokens));
            readers_.push_back(&own);
        }
        batch_.tokens.push_back(own.tokens[own.fed]);
        batch_.positions.push_back(own.fed);
        batch_.slots.push_back(own.held.pages[own.fed / page_size] * page_size + own.fed % page_size);
    }
    batch_.offsets.push_back(std::ssize(batch_.tokens));
    batch_.lengths.push_back(own.fed);

    // A layer writes all of a step's keys before it reads any, so a sequence can share them within this very step.
    pool_.publish(own.held, std::span{own.tokens}.first(own.fed));
}

// A sequence starts only in a step that has room left. So all but the newest are past their prompts, and each has its
// token in every step: a long prompt gets the rest of the step, and holds nobody up.
void scheduler::plan() {
    for (token_list* const list : {&batch_.tokens, &batch_.positions, &batch_.slots, &batch_.lengths, &read_rows_})
        list->clear();
    batch_.offsets.assign(1, 0);
    readers_.clear();
    for (sequence& own : running_)
        schedule(own);
    while (room() > 0 && !waiting_.empty() && start(waiting_.front())) {
        running_.splice(running_.end(), waiting_, waiting_.begin());
        schedule(running_.back());
    }

    const std::int64_t width = pages_for(std::ranges::max(batch_.lengths));
    batch_.page_table.resize(running_.size() * width);
    for (auto row = batch_.page_table.begin(); const sequence& own : running_) {
        std::copy_n(own.held.pages.begin(), pages_for(own.fed), row);
        row += width;
    }
}

void scheduler::read_logits() {
    for (std::int64_t first = 0; first < std::ssize(read_rows_); first += llama::logit_rows) {
        const std::int64_t count = std::min(llama::logit_rows, std::ssize(read_rows_) - first);
        const std::span<float> logits = model_.logits(std::span{read_rows_}.subspan(first, count));
        for (std::int64_t row = 0; row < count; ++row) {
            sequence& own = *readers_[first + row];
            own.read(own, logits.subspan(row * model_.vocabulary(), model_.vocabulary()));
        }
    }
}

void scheduler::step() {
    plan();
    model_.feed(batch_);
    read_logits();
    running_.remove_if([&](const sequence& own) {
        const bool has_ended = own.fed == std::ssize(own.tokens);
        if (has_ended)
            pool_.release(own.held);
        return has_ended;
    });
}

} // namespace example
