#include "parsing.hpp"

#include <fstream>

namespace example {
namespace {

using std::to_string;

/// It keeps no value, so a text is refused before it takes memory.
class checker final : public json::json_sax_t {
public:
    checker(std::string_view text, const std::string& source) : text_(text), source_(source) {}

    bool null() override { return count(); }
    bool boolean(bool) override { return count(); }
    bool number_integer(number_integer_t) override { return count(); }
    bool number_unsigned(number_unsigned_t) override { return count(); }
    bool number_float(number_float_t, const string_t&) override { return count(); }
    bool string(string_t&) override { return count(); }
    bool binary(binary_t&) override { return count(); }
    bool key(string_t&) override { return count(); }
    bool start_object(std::size_t) override { return nest(1) && count(); }
    bool start_array(std::size_t) override { return nest(1) && count(); }
    bool end_object() override { return nest(-1); }
    bool end_array() override { return nest(-1); }

    bool parse_error(std::size_t position, const std::string&, const json::exception& error) override {
        const std::string message = abridged(error.what());
        const std::string cause = message.substr(message.find(' ') + 1); // The first word is the library's own code.
        if (cause.starts_with("parse error at line"))
            refuse(cause);
        refuse("parse error at line " + to_string(1 + std::ranges::count(text_.substr(0, position), '\n')) + ": " +
               cause);
    }

private:
    [[noreturn]] void refuse(const std::string& cause) const { throw std::runtime_error(source_ + ": " + cause); }

    bool count() {
        if (++values_ > most::json_values)
            refuse("it has more than the limit of " + to_string(most::json_values) + " values");
        return true;
    }

    bool nest(int step) {
        depth_ += step;
        if (depth_ > most::json_depth)
            refuse("it is nested deeper than the limit of " + to_string(most::json_depth));
        return true;
    }

    std::string_view text_;
    const std::string& source_;
    std::int64_t values_ = 0;
    std::int64_t depth_ = 0;
};

void check_length(std::uintmax_t bytes, const std::string& source) {
    if (bytes > most::json_bytes)
        throw std::runtime_error(source + ": it is longer than the limit of " + to_string(most::json_bytes >> 20) +
                                 " MiB");
}

} // namespace

json parse_json(std::string_view text, const std::string& source) {
    check_length(text.size(), source);
    checker check{text, source};
    json::sax_parse(text, &check);
    return json::parse(text);
}

json read_json(const std::filesystem::path& file) {
    std::error_code failure;
    const std::uintmax_t bytes = file_size(file, failure); // It fails for a pipe or a device, which may never end.
    if (failure)
        throw std::system_error(failure, "cannot open " + abridged(file.string()));
    check_length(bytes, file.string());
    std::string text(bytes, '\0');
    if (!std::ifstream{file}.read(text.data(), std::ssize(text)))
        throw std::runtime_error("cannot read " + file.string());
    return parse_json(text, file.string());
}

std::string abridged(const std::string& text) {
    constexpr std::size_t kept = 200;
    return text.size() <= 2 * kept ? text : text.substr(0, kept) + "..." + text.substr(text.size() - kept);
}

} // namespace example
