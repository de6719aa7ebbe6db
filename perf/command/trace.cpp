#include "command/trace.hpp"

#include "drivers/driver.hpp"

#include <cctype>
#include <charconv>
#include <cmath>

namespace primlet::perf {
namespace {

struct traced_line {
    std::string_view before; ///< A line that another program had not finished, such as a progress bar.
    std::string_view call;
    double seconds;
};

double traced_seconds(std::string_view remark) {
    constexpr std::string_view key = " time_us=";
    double microseconds = 0;
    if (const std::size_t place = remark.rfind(key); place != std::string_view::npos)
        std::from_chars(remark.data() + place + key.size(), remark.data() + remark.size(), microseconds);
    return std::isfinite(microseconds) && microseconds > 0 ? microseconds * 1e-6 : 0;
}

/// A call is "primlet: OPERATION WORDS", then the mark.
std::optional<traced_line> find_call(std::string_view line) {
    constexpr std::string_view opening = "primlet: ";
    const std::size_t mark = line.rfind(trace_mark);
    const std::size_t start = mark != std::string_view::npos ? line.substr(0, mark).rfind(opening) : mark;
    if (start == std::string_view::npos)
        return std::nullopt;
    const std::string_view call = line.substr(start + opening.size(), mark - start - opening.size());
    if (names::find(names::operations, call.substr(0, call.find(' '))) == nullptr)
        return std::nullopt;
    const std::string_view before = line.substr(0, start);
    const std::size_t first = before.find_first_not_of(" \t");
    if (first != std::string_view::npos && before[first] == '#' && first == before.find_last_not_of(" \t"))
        return std::nullopt; // The call is commented out.
    return traced_line{before, call, traced_seconds(line.substr(mark))};
}

bool is_option(std::string_view word) {
    return word.size() > 2 && word.starts_with("--") && std::isalpha(static_cast<unsigned char>(word[2])) != 0;
}

/// Every descriptor of an image has its channels, as in mb1ic3ih224.
bool is_descriptor(std::string_view word) {
    const std::string_view entries = word.substr(0, word.find('n'));
    const std::size_t channels = entries.find("ic");
    return channels != std::string_view::npos && entries.find_first_of("0123456789", channels) == channels + 2 &&
           entries.find_first_not_of("0123456789_.+-bcdefghikmopsw") == std::string_view::npos;
}

/// A bare number or a time of day counts only after an option.
bool is_shapes(std::string_view word, bool starts_line) {
    if (is_descriptor(word))
        return true;
    const std::string_view sizes = word.substr(0, word.find_first_of("_n"));
    return !sizes.empty() && sizes.find_first_not_of("0123456789x:") == std::string_view::npos &&
           sizes.front() != 'x' && sizes.back() != 'x' && (!starts_line || sizes.find('x') != std::string_view::npos);
}

enum class line_kind {
    blank,
    command,  ///< A driver, and a problem after it.
    doubtful, ///< Only options and shapes, which other programs print too.
    foreign
};

line_kind kind_of(std::string_view line) {
    const std::string_view first = take_word(line);
    if (first.empty())
        return line_kind::blank;
    if (!is_option(first) && !is_shapes(first, true))
        return line_kind::foreign;
    const bool names_driver = is_option(first) && std::ranges::count(drivers(), first.substr(2), &driver::name) != 0;
    for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) {
        if (word.starts_with('-'))
            continue;
        if (names_driver && (std::isdigit(static_cast<unsigned char>(word[0])) != 0 || is_descriptor(word)))
            return line_kind::command;
        if (word != "\\" && !is_shapes(word, false))
            return line_kind::foreign;
    }
    return line_kind::doubtful;
}

/// Options that were put before a call end in a space. Anything else there was left unfinished.
line_kind kind_before_call(std::string_view before) {
    const line_kind kind = kind_of(before);
    return kind == line_kind::blank || (kind == line_kind::doubtful && is_blank(before.back())) ? kind
                                                                                                : line_kind::foreign;
}

} // namespace

void trace_signs::add_line(std::string_view line) {
    const std::optional<traced_line> found = find_call(line);
    has_calls |= found.has_value();
    if (has_foreign_lines)
        return;
    const line_kind kind = found ? kind_before_call(found->before) : kind_of(line);
    has_foreign_lines = kind == line_kind::foreign && !is_continued_;
    is_continued_ = !found && line.substr(0, line.find_last_not_of(" \t") + 1).ends_with('\\');
}

bool trace_reader::add_line(std::string_view line, std::int64_t number) {
    if (const std::optional<traced_line> found = find_call(line)) {
        if (kind_before_call(found->before) == line_kind::doubtful)
            add_other(found->before, number);
        add_call(found->call, found->seconds, number);
        return true;
    }
    add_other(line, number);
    return false;
}

void trace_reader::add_other(std::string_view line, std::int64_t number) {
    const line_kind kind = kind_of(line);
    if (kind == line_kind::blank)
        return;
    if (words_.is_joining() || kind == line_kind::command || (kind == line_kind::doubtful && !is_noisy_)) {
        stop_merging();
        words_.add_line(line, number);
    } else {
        ++into_.foreign_lines;
    }
}

void trace_reader::add_call(std::string_view call, double seconds, std::int64_t number) {
    auto known = calls_.find(call);
    if (known == calls_.end()) {
        words_.add_whole({std::string{call.substr(0, bounds::token_bytes + 1)}, &into_.name, number,
                          std::make_unique<call_tally>()});
        known = calls_.emplace(into_.tokens.back().word, &into_.tokens.back()).first;
    }
    last_call_ = known->second;
    ++last_call_->tally->calls;
    last_call_->tally->seconds += seconds;
}

/// Calls after another option may run differently. What follows a call still has its options, as after any line.
void trace_reader::stop_merging() {
    if (last_call_ == nullptr)
        return;
    const std::string command = last_call_->command();
    std::string_view call = command;
    for (std::string_view word = take_word(call); !word.empty(); word = take_word(call))
        if (is_option(word))
            words_.add_line(word, last_call_->line);
    last_call_ = nullptr;
    calls_ = decltype(calls_){};
}

} // namespace primlet::perf
