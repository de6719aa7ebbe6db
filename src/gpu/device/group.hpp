// Combines values across the threads of a group, in a fixed order. Every thread of the block must take part.
#pragma once

#include "gpu/device/access.hpp"

namespace primlet::gpu {

/// With the lane whose number differs by xor. It goes word by word, so it keeps every bit of a wide value.
template <class T>
PRIMLET_DEVICE T exchange(T value, int distance) {
    auto words = bits_as<pack<std::uint32_t, sizeof(T) / 4>>(value);
    for_each_of<sizeof(T) / 4>([&](int word) { words[word] = exchange_word(words[word], distance); });
    return bits_as<T>(words);
}

/// Who needs a group's result. Giving a wide one to all costs microseconds.
enum class shared_with : std::uint8_t { all_members, first_member };

/// This thread's place under a grouping, in a block of at most `MostThreads`.
template <int MostThreads>
class group {
public:
    PRIMLET_DEVICE explicit group(grouping shape) : across_(shape.across), span_(shape.members * shape.across) {
        const auto thread = static_cast<unsigned>(thread_index());
        const auto across = static_cast<unsigned>(shape.across);
        const auto span = static_cast<unsigned>(span_);
        const unsigned set = count_ones(span) == 1 ? thread >> count_ones(span - 1) : thread / span;
        first_ = static_cast<int>(set * span_ + (thread & (across - 1)));
        member_ = static_cast<int>((thread - first_) >> count_ones(across - 1));
        index_ = static_cast<int>(set * across + (thread & (across - 1)));
    }

    [[nodiscard]] PRIMLET_DEVICE int member() const { return member_; }

    /// Among the groups of the block.
    [[nodiscard]] PRIMLET_DEVICE int index() const { return index_; }

    /// Every member gets the same result, if combine(a, b) equals combine(b, a).
    template <class T, class Combine>
    [[nodiscard]] PRIMLET_DEVICE T reduce(T value, Combine combine, shared_with who = shared_with::all_members) const {
        for (int distance = across_; distance < smaller(span_, lane_count()); distance *= 2)
            value = combine(value, exchange(value, distance));
        if (span_ <= lane_count())
            return value;

        PRIMLET_SHARED T partial[MostThreads];
        if ((thread_index() & (lane_count() - 1)) < across_)
            partial[thread_index()] = value;
        barrier();
        // Groups that lie across each other have few members in a set, and many sets. One member combines for all.
        const bool relays = who == shared_with::all_members && across_ > 1;
        if (member_ == 0 || (who == shared_with::all_members && !relays)) {
            value = partial[first_];
            for (int next = lane_count(); next < span_; next += lane_count())
                value = combine(value, partial[first_ + next]);
            if (relays)
                partial[first_] = value;
        }
        barrier();
        if (relays) {
            value = partial[first_];
            barrier();
        }
        return value;
    }

private:
    int across_;
    int span_;
    int first_; ///< The thread that is member 0.
    int member_;
    int index_;
};

template <int Threads, class T, class Combine>
PRIMLET_DEVICE T reduce_block(T value, Combine combine) {
    return group<Threads>{{Threads, 1, Threads}}.reduce(value, combine);
}

template <class T>
struct running_sum {
    T before; ///< Over the threads before this one.
    T total;
};

template <int Threads, class T>
PRIMLET_DEVICE running_sum<T> scan_block(T value) {
    T before = 0;
    for (int distance = 1; distance < lane_count(); distance *= 2) {
        const T other = exchange(value, distance);
        before += (thread_index() & distance) != 0 ? other : 0;
        value += other;
    }
    PRIMLET_SHARED T totals[Threads / 32];
    const int own = thread_index() / lane_count();
    if (thread_index() % lane_count() == 0)
        totals[own] = value;
    barrier();
    T total = 0;
    for (int set = 0; set < Threads / lane_count(); ++set) {
        before += set < own ? totals[set] : 0;
        total += totals[set];
    }
    barrier();
    return {before, total};
}

} // namespace primlet::gpu
