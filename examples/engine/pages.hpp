// Decides which pages of the KV cache each sequence holds. It never touches the cache itself.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <vector>

namespace example {

/// In tokens. Sequences share whole pages only.
inline constexpr std::int64_t page_size = 32;

constexpr std::int64_t pages_for(std::int64_t tokens) { return (tokens + page_size - 1) / page_size; }

/// What one sequence holds.
struct lease {
    std::vector<std::int32_t> pages; ///< In order. Its owner reserves their room.
    std::int64_t indexed = 0;        ///< So many of its tokens are in the index of prefixes.
    std::uint64_t prefix = 0;        ///< The index's name for those tokens.
};

/// A full page is indexed by all the tokens up to its end, and stays so after its last sequence has ended, until its
/// room is needed. Only `grow` allocates.
class page_pool {
public:
    /// Adds idle pages until there are so many.
    void grow(std::int64_t count);

    /// Fills an empty lease with pages for `capacity` tokens, of which the first already hold as much of `shareable`
    /// as the cache has. If too few pages are idle, it takes none and returns false.
    bool take(lease& held, std::span<const std::int32_t> shareable, std::int64_t capacity);

    /// Lets other sequences find the pages that `written` fills.
    void publish(lease& held, std::span<const std::int32_t> written);

    void release(const lease& held);

private:
    /// The name of the tokens before a page, and the page's own. No name is used twice, so a match is exact.
    using key = std::pair<std::uint64_t, std::array<std::int32_t, page_size>>;
    using index = std::map<key, std::int32_t>;

    struct page {
        std::list<std::int32_t>::iterator place; ///< In `idle_` or `busy_`.
        index::node_type spare;                  ///< The room for its entry, which is empty while it is indexed.
        index::iterator entry{};
        std::uint64_t name = 0;
        std::int64_t users = 0;
    };

    static key next_key(const lease& held, std::span<const std::int32_t> tokens);
    void hold(std::int32_t number);

    std::vector<page> pages_;
    std::list<std::int32_t> idle_; ///< The first is taken first.
    std::list<std::int32_t> busy_;
    index index_;
    std::uint64_t last_name_ = 0;
};

} // namespace example
