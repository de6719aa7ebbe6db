#include "command/words.hpp"

#include <utility>

namespace primlet::perf {
namespace {

bool is_separator(char letter) { return letter == ',' || letter == '+' || letter == ':' || letter == '='; }

/// benchdnn joins words across a lone backslash, where a shell keeps them apart. Only a list can have been meant.
bool continues_list(std::string_view word, std::string_view piece) {
    return word.starts_with("--") && !piece.starts_with("--") && (is_separator(word.back()) || is_separator(piece[0]));
}

void require_short(const token& next) {
    if (next.word.size() > bounds::token_bytes)
        next.blame(text("a token is at most ", bounds::token_bytes >> 20, " MiB long"));
}

} // namespace

std::string_view take_word(std::string_view& line) {
    while (!line.empty() && is_blank(line.front()))
        line.remove_prefix(1);
    // Quotes shield a # in a name or a value, and spaces only in a value.
    const bool is_option = line.starts_with("--");
    bool in_quotes = false;
    std::size_t end = 0;
    for (; end < line.size(); ++end) {
        const char letter = line[end];
        if (letter == '#' ? !in_quotes : is_blank(letter) && !(in_quotes && is_option))
            break;
        in_quotes ^= letter == '"';
    }
    return std::exchange(line, line.substr(end)).substr(0, end);
}

void word_splitter::add_line(std::string_view line, std::int64_t number) {
    for (std::string_view piece = take_word(line); !piece.empty(); piece = take_word(line))
        add_piece(piece, number);
}

void word_splitter::add_piece(std::string_view piece, std::int64_t line) {
    if (piece == "\\") {
        joint_ = joint_ == joint::backslash ? joint_ : joint::lone_backslash;
        return;
    }
    if (joint_ == joint::none || (joint_ == joint::lone_backslash && !continues_list(unfinished_.word, piece))) {
        finish_word();
        unfinished_ = {"", &into_.name, line};
    }
    joint_ = piece.ends_with('\\') ? joint::backslash : joint::none;
    piece.remove_suffix(joint_ == joint::backslash ? 1 : 0);
    unfinished_.word += piece.substr(0, bounds::token_bytes + 1);
    require_short(unfinished_);
}

void word_splitter::finish_word() {
    joint_ = joint::none;
    std::string& word = unfinished_.word;
    if (word.starts_with("--") && word.ends_with('"') && word.find('"') == word.find('=') + 1)
        std::erase(word, '"');
    if (!word.empty())
        keep(std::exchange(unfinished_, {}));
}

void word_splitter::add_whole(token whole) {
    finish_word();
    require_short(whole);
    keep(std::move(whole));
}

void word_splitter::keep(token whole) {
    const std::size_t words = whole.words();
    if (words > left_.words)
        whole.blame(text("the batch files expand to more than ", bounds::expanded_tokens, " tokens"));
    if (whole.word.size() > left_.bytes)
        whole.blame(text("the batch files are larger than ", bounds::file_bytes >> 20, " MiB"));
    left_.words -= words;
    left_.bytes -= whole.word.size();
    into_.tokens.push_back(std::move(whole));
}

} // namespace primlet::perf
