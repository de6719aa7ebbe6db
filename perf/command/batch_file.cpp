#include "command/batch_file.hpp"

#include "command/trace.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

namespace primlet::perf {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// A lone CR ends a line too, as it does in a progress bar.
constexpr bool ends_line(char letter) { return letter == '\n' || letter == '\r'; }

/// Calls visit(line, number) for each line that is not empty, and returns the number of the line after them.
template <class Visit>
std::int64_t for_each_line(std::string_view lines, std::int64_t number, Visit visit) {
    for (std::size_t start = 0; start < lines.size(); ++number) {
        std::size_t end = start;
        while (end < lines.size() && !ends_line(lines[end]))
            ++end;
        if (end > start)
            visit(lines.substr(start, end - start), number);
        start = end + (end + 1 < lines.size() && lines[end] == '\r' && lines[end + 1] == '\n' ? 2 : 1);
    }
    return number;
}

/// A part of a file, which may be a pipe that never ends.
class file_window {
public:
    file_window(const std::string& name, const token& request, std::size_t size)
        : stream_(name, std::ios::binary), request_(request), size_(size) {
        if (!stream_)
            fail();
        advance(0);
        if (bytes_.starts_with(byte_order_mark))
            bytes_.erase(0, byte_order_mark.size());
    }

    [[nodiscard]] std::string_view bytes() const { return bytes_; }
    [[nodiscard]] bool is_last() const { return stream_.eof(); }

    /// Leaves out a line that goes on past the window, and a CR whose LF may follow.
    [[nodiscard]] std::string_view whole_lines() const {
        if (is_last())
            return bytes_;
        const auto last = std::find_if(bytes_.rbegin() + (bytes_.ends_with('\r') ? 1 : 0), bytes_.rend(), ends_line);
        return bytes().substr(0, bytes_.rend() - last);
    }

    void advance(std::size_t done) {
        bytes_.erase(0, done);
        std::array<char, 1 << 16> block;
        while (stream_ && bytes_.size() <= size_) {
            stream_.read(block.data(), block.size());
            if (stream_) // Growth by doubling would need twice the memory.
                bytes_.reserve(size_ + block.size());
            bytes_.append(block.data(), stream_.gcount());
        }
        if (stream_.bad())
            fail();
    }

private:
    [[noreturn]] void fail() const { request_.blame(text("cannot read the batch file: ", std::strerror(errno))); }

    std::ifstream stream_;
    const token& request_;
    std::size_t size_;
    std::string bytes_;
};

trace_signs look_for_calls(std::string_view lines) {
    trace_signs signs;
    if (memmem(lines.data(), lines.size(), trace_mark.data(), trace_mark.size()) != nullptr)
        for_each_line(lines, 1, [&](std::string_view line, std::int64_t /*number*/) {
            if (!signs.has_calls || !signs.has_foreign_lines)
                signs.add_line(line);
        });
    return signs;
}

/// A trace may be of any length, since only its distinct calls are kept.
void read_trace(file_window& window, trace_reader& reader, const token& request) {
    std::size_t since_call = 0;
    const auto require_call_within = [&](std::size_t bytes) {
        if (bytes > bounds::file_bytes)
            request.blame(text("the trace has more than ", bounds::file_bytes >> 20, " MiB without a call"));
    };
    for (std::int64_t first = 1;;) {
        const std::string_view lines = window.whole_lines();
        const char* quiet_from = lines.data();
        first = for_each_line(lines, first, [&](std::string_view line, std::int64_t number) {
            require_call_within(since_call + (line.data() - quiet_from));
            if (reader.add_line(line, number)) {
                since_call = 0;
                quiet_from = line.data() + line.size();
            }
        });
        since_call += lines.data() + lines.size() - quiet_from;
        require_call_within(since_call + window.bytes().size() - lines.size());
        if (window.is_last())
            return reader.finish();
        if (lines.empty())
            request.blame(text("the batch files are larger than ", bounds::file_bytes >> 20, " MiB"));
        window.advance(lines.size());
    }
}

} // namespace

std::unique_ptr<token_source> read_batch_file(const std::string& name, const token& request, allowance& left) {
    auto source = std::make_unique<token_source>();
    source->name = name;
    const std::size_t room = left.bytes;
    file_window window{name, request, room};
    word_splitter words{*source, left};
    if (const trace_signs signs = look_for_calls(window.whole_lines()); signs.has_calls) {
        trace_reader reader{*source, words, signs};
        read_trace(window, reader, request);
        words.finish_word();
        return source;
    }
    if (window.bytes().find('\0') != std::string_view::npos)
        request.blame("the batch file holds NUL bytes, expected ASCII or UTF-8 text");
    if (!window.is_last() || window.bytes().size() > room)
        request.blame(text("the batch files are larger than ", bounds::file_bytes >> 20, " MiB"));
    for_each_line(window.bytes(), 1, [&](std::string_view line, std::int64_t number) { words.add_line(line, number); });
    words.finish_word();
    left.bytes = room - window.bytes().size(); // Comments count too, since reading them takes time.
    return source;
}

} // namespace primlet::perf
