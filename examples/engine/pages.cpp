#include "pages.hpp"

#include <algorithm>

namespace example {

void page_pool::grow(std::int64_t count) {
    const auto older = idle_.begin();
    for (auto number = static_cast<std::int32_t>(pages_.size()); number < count; ++number)
        pages_.push_back({idle_.insert(older, number), index{{key{}, number}}.extract(key{})});
}

page_pool::key page_pool::next_key(const lease& held, std::span<const std::int32_t> tokens) {
    key next{held.prefix, {}};
    std::ranges::copy(tokens.subspan(held.indexed, page_size), next.second.begin());
    return next;
}

void page_pool::hold(std::int32_t number) {
    if (pages_[number].users++ == 0)
        busy_.splice(busy_.end(), idle_, pages_[number].place);
}

bool page_pool::take(lease& held, std::span<const std::int32_t> shareable, std::int64_t capacity) {
    for (; held.indexed + page_size <= std::ssize(shareable); held.indexed += page_size) {
        const auto found = index_.find(next_key(held, shareable));
        if (found == index_.end())
            break;
        held.pages.push_back(found->second);
        held.prefix = pages_[found->second].name;
    }
    const auto is_busy = [&](std::int32_t number) { return pages_[number].users > 0; };
    if (pages_for(capacity) > std::ssize(idle_) + std::ranges::count_if(held.pages, is_busy)) {
        held.pages.clear();
        held.indexed = held.prefix = 0;
        return false;
    }

    for (const std::int32_t number : held.pages)
        hold(number);
    while (std::ssize(held.pages) < pages_for(capacity)) {
        const std::int32_t number = held.pages.emplace_back(idle_.front());
        hold(number);
        if (page& taken = pages_[number]; taken.spare.empty())
            taken.spare = index_.extract(taken.entry);
    }
    return true;
}

void page_pool::publish(lease& held, std::span<const std::int32_t> written) {
    for (; held.indexed + page_size <= std::ssize(written); held.indexed += page_size) {
        page& own = pages_[held.pages[held.indexed / page_size]];
        own.spare.key() = next_key(held, written);
        auto [entry, is_new, unused] = index_.insert(std::move(own.spare));
        own.spare = std::move(unused);
        if (is_new) { // Otherwise another page has the same tokens, and this one stays private.
            own.entry = entry;
            own.name = ++last_name_;
        }
        held.prefix = pages_[entry->second].name;
    }
}

// A page that nobody can find is reused first, and a prefix then loses its last pages before its first.
void page_pool::release(const lease& held) {
    for (auto number = held.pages.rbegin(); number != held.pages.rend(); ++number)
        if (page& own = pages_[*number]; --own.users == 0)
            idle_.splice(own.spare.empty() ? idle_.end() : idle_.begin(), busy_, own.place);
}

} // namespace example
