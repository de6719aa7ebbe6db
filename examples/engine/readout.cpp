#include "readout.hpp"

namespace example {
namespace {

template <class T>
std::span<T> row_of(const mutable_view& rows, std::int64_t row) {
    return {static_cast<T*>(pick(rows, 0, row).data()), static_cast<std::size_t>(rows.shape()[1])};
}

} // namespace

readout::readout(stream& on, std::int64_t rows, std::int64_t vocabulary)
    : on_(on), largest_(f32, {rows, vocabulary}), fetch_(on.engine(), {.src = {f32, {dynamic, vocabulary}}}),
      best_logits_(on.engine(), {f32, {rows, most_ranked}}, placement::pinned),
      best_tokens_(on.engine(), {s32, {rows, most_ranked}}, placement::pinned) {
    if (is_gpu(on.engine()))
        whole_rows_.emplace(on.engine(), largest_, placement::pinned);
    rows_.reserve(rows);
}

void readout::prepare(std::int64_t count) {
    if (count == 0 || rankings_.contains(count))
        return;
    const top_k best{on_.engine(), {.src = {f32, {dynamic, largest_.shape()[1]}}, .indices = s32, .k = count}};
    reserve_scratch(on_, best, {.src = largest_});
    rankings_.emplace(count, best);
}

void readout::rank(const const_view& logits, std::int64_t first, std::int64_t count) {
    const auto part = [&](const memory& room) {
        return slice(slice(room.view(), 0, first, logits.shape()[0]), 1, 0, count);
    };
    const mutable_view values = part(best_logits_);
    const mutable_view tokens = part(best_tokens_);
    rankings_.at(count).execute(on_, {.src = logits, .dst = values, .indices = tokens});
    for (std::int64_t row = 0; row < logits.shape()[0]; ++row)
        rows_.push_back({row_of<float>(values, row), row_of<std::int32_t>(tokens, row)});
}

void readout::take_whole(const mutable_view& logits, std::int64_t first) {
    const mutable_view on_host = whole_rows_ ? slice(whole_rows_->view(), 0, first, logits.shape()[0]) : logits;
    if (whole_rows_)
        fetch_.execute(on_, {.src = logits, .dst = on_host});
    for (std::int64_t row = 0; row < logits.shape()[0]; ++row)
        rows_.push_back({row_of<float>(on_host, row)});
}

std::span<const candidates> readout::read(const mutable_view& logits, std::span<const std::int64_t> counts) {
    rows_.clear();
    for (std::int64_t first = 0, end = 0; first < std::ssize(counts); first = end) {
        while (end < std::ssize(counts) && counts[end] == counts[first]) // Rows that are alike share a call.
            ++end;
        const mutable_view alike = slice(logits, 0, first, end - first);
        counts[first] > 0 ? rank(alike, first, counts[first]) : take_whole(alike, first);
    }
    on_.wait();
    return rows_;
}

} // namespace example
