#include "scheduler.hpp"

namespace example {

scheduler::scheduler(stream& on, llama& model)
    : on_(on), model_(model), readout_(on, llama::logit_rows, model.vocabulary()) {
    for (token_list* const list :
         {&batch_.tokens, &batch_.positions, &batch_.slots, &batch_.offsets, &batch_.lengths, &batch_.read_rows})
        list->reserve(model.step_tokens() + 1);
    batch_.page_table.reserve(model.step_tokens() * pages_for(model.longest()));
    readers_.reserve(model.step_tokens());
    ranked_.reserve(model.step_tokens());
}

void scheduler::add(std::list<sequence> sequences) {
    const std::int64_t longest = std::ranges::max_element(sequences, {}, &sequence::capacity)->capacity;
    model_.make_room(std::ssize(running_) + std::ssize(waiting_) + std::ssize(sequences), longest);
    pool_.grow(model_.pages());
    for (sequence& own : sequences) {
        readout_.prepare(own.ranked);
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
            batch_.read_rows.push_back(std::ssize(batch_.tokens));
            readers_.push_back(&own);
            ranked_.push_back(own.fed >= own.first_ranked ? own.ranked : 0);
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
    for (token_list* const list :
         {&batch_.tokens, &batch_.positions, &batch_.slots, &batch_.lengths, &batch_.read_rows})
        list->clear();
    batch_.offsets.assign(1, 0);
    readers_.clear();
    ranked_.clear();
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
    for (std::int64_t first = 0; first < std::ssize(readers_); first += llama::logit_rows) {
        const std::int64_t count = std::min(llama::logit_rows, std::ssize(readers_) - first);
        const auto rows = readout_.read(model_.logits(first, count), std::span{ranked_}.subspan(first, count));
        for (std::int64_t row = 0; row < count; ++row) {
            sequence& own = *readers_[first + row];
            own.read(own, rows[row]);
        }
    }
    if (readers_.empty()) // The next step's inputs take the place of this one's.
        on_.wait();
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
