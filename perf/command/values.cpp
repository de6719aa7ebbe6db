#include "command/values.hpp"

#include "oracle/tensor.hpp"

#include <cctype>
#include <charconv>

namespace primlet::perf {
namespace {

template <class Number>
std::optional<Number> to_number(std::string_view word) {
    Number value{};
    const auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), value);
    return problem == std::errc{} && end == word.data() + word.size() ? std::optional{value} : std::nullopt;
}

bool ends_in_digit(std::string_view word) {
    return word.find_last_of("0123456789.") + 1 == word.size() && !word.empty();
}

bool ends_in_exponent(std::string_view word) {
    return (word.ends_with('e') || word.ends_with('E')) && ends_in_digit(word.substr(0, word.size() - 1));
}

/// Entries such as mb2, ph-1 or eps1e-5, each of whose keys is among the space-separated `keys`.
std::map<std::string, std::string> read_descriptor(std::string_view rest, std::string_view keys) {
    std::map<std::string, std::string> entries;
    do {
        const std::string key{rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz"))};
        if (!is_one_of(key, keys))
            refuse("got '", rest, "', expected a number after each of some of: ", keys);
        rest.remove_prefix(key.size());
        const bool is_real = is_one_of(key, "eps alpha beta k");
        const std::string& number = entries[key] =
            rest.substr(0, rest.find_first_not_of(is_real ? "0123456789+-.ef" : "0123456789-"));
        is_real ? void(read_real(number)) : void(read_integer(number));
        rest.remove_prefix(std::min(rest.find_first_not_of('_', number.size()), rest.size()));
    } while (!rest.empty());
    return entries;
}

} // namespace

std::vector<std::string> split(std::string_view list, char separator) {
    std::vector<std::string> pieces(1);
    for (const char letter : list)
        if (letter == separator)
            pieces.emplace_back();
        else
            pieces.back() += letter;
    return pieces;
}

std::vector<std::string> split_entries(const std::string& word) {
    std::vector<std::string> entries;
    for (const std::string& piece : word.empty() ? std::vector<std::string>{} : split(word, '+'))
        if (!entries.empty() && ends_in_exponent(entries.back()))
            entries.back() += '+' + piece;
        else
            entries.push_back(piece);
    return entries;
}

bool is_one_of(std::string_view word, std::string_view choices) {
    for (std::size_t start = 0; start <= choices.size();) {
        const std::size_t end = std::min(choices.find(' ', start), choices.size());
        if (choices.substr(start, end - start) == word)
            return true;
        start = end + 1;
    }
    return false;
}

void require_plain_word(const std::string& word) {
    if (word.find_first_of(" \t\n\v\f\r\"#\\") != std::string::npos)
        refuse("got '", word, "', expected no space, quote, # or backslash in it");
}

std::string read_choice(const std::string& word, std::string_view choices) {
    if (!is_one_of(word, choices))
        refuse("got '", word, "', expected one of: ", choices);
    return word;
}

std::string lower_case(std::string word) {
    for (char& letter : word)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return word;
}

std::string without_prefix(const std::string& word, std::string_view prefixes) {
    const std::string name = lower_case(word);
    const std::size_t end = name.find('_');
    return name.substr(end != std::string::npos && is_one_of(name.substr(0, end), prefixes) ? end + 1 : 0);
}

std::int64_t read_integer(const std::string& word, std::int64_t lowest, std::int64_t highest) {
    const std::optional<std::int64_t> value = to_number<std::int64_t>(word);
    if (!value)
        refuse("got '", word, "', expected a whole number that fits in 64 bits");
    if (*value < lowest || *value > highest)
        refuse("got ", word, ", expected ", lowest, highest == INT64_MAX ? " or more" : text(" to ", highest));
    return *value;
}

double read_real(const std::string& word) {
    // benchdnn also takes +1 and 0.5f.
    std::string_view number = word;
    number.remove_prefix(number.starts_with('+') ? 1 : 0);
    number.remove_suffix(number.ends_with('f') && ends_in_digit(number.substr(0, number.size() - 1)) ? 1 : 0);
    const std::optional<double> value = to_number<double>(number);
    if (!value)
        refuse("got '", word, "', expected a number");
    return *value;
}

bool read_bool(const std::string& word) { return is_one_of(read_choice(lower_case(word), "true false 1 0"), "true 1"); }

data_type read_type(const std::string& word) {
    for (primlet_type type = 1; const char* name = primlet_type_name(type); ++type)
        if (word == name)
            return static_cast<data_type>(type);
    if (is_one_of(word, "e8m0 f4_e2m1 f4_e3m0 s2 u2"))
        skip("primlet has no type ", word);
    std::string known;
    for (primlet_type type = 1; const char* name = primlet_type_name(type); ++type)
        known += text(' ', name);
    refuse("got '", word, "', expected a type:", known);
}

data_type read_optional_type(const std::string& word) {
    return word == "undef" ? data_type::undefined : read_type(word);
}

bool is_backward(const std::string& word) {
    const std::string name = lower_case(word);
    if (!is_one_of(name, "fwd_b fwd_d fwd_i bwd_d bwd_dw bwd_w bwd_wb"))
        refuse("got '", word, "', expected a direction such as FWD_D, FWD_I or BWD_D");
    return name.starts_with("bwd");
}

std::vector<std::string> read_each(const std::string& word, std::size_t tensors) {
    std::vector<std::string> words = split(word, ':');
    if (words.size() != 1 && words.size() != tensors)
        refuse("got '", word, "', expected one value, or ", tensors, " joined by ':'");
    words.resize(tensors, std::string{words.front()});
    return words;
}

std::vector<data_type> read_types(const std::string& word, std::size_t tensors) {
    std::vector<data_type> types;
    read_all(read_each(word, tensors), [&](const std::string& each) { types.push_back(read_type(each)); });
    return types;
}

dims read_dims(const std::string& word, std::int64_t lowest) {
    std::vector<std::int64_t> values;
    for (const std::string& piece : split(lower_case(word), 'x'))
        values.push_back(read_integer(piece, lowest));
    if (values.size() > PRIMLET_MAX_RANK)
        skip("primlet's tensors have at most ", PRIMLET_MAX_RANK, " dimensions");
    return values;
}

std::vector<dims> read_strides(const std::string& word, std::size_t tensors) {
    std::vector<dims> lists;
    for (const std::string& piece : split(word, ':'))
        lists.push_back(piece.empty() ? dims{} : read_dims(piece, -INT64_MAX));
    if (!word.empty() && lists.size() != tensors)
        refuse("got ", lists.size(), " lists of strides, expected ", tensors,
               " joined by ':', any of which may be empty");
    lists.resize(tensors);
    return lists;
}

problem_shapes::problem_shapes(const std::string& word, std::string_view keys) {
    // No key has an n in it.
    const std::size_t end = std::min(word.find_first_of(keys.empty() ? "_n" : "n"), word.size());
    if (end < word.size()) {
        const std::size_t mark = word[end] == '_' ? end + 1 : end;
        if (word.compare(mark, 1, "n") != 0)
            refuse("got '", word.substr(end), "' after the dimensions, expected _n\"NAME\"");
        name = word.substr(mark + 1);
        std::erase(name, '"');
    }
    if (!keys.empty()) {
        descriptor = word.substr(0, end);
        entries = read_descriptor(descriptor, keys);
        return;
    }
    read_all(split(word.substr(0, end), ':'), [&](const std::string& piece) { shapes.push_back(read_dims(piece)); });
}

std::string problem_shapes::to_text() const {
    if (!descriptor.empty())
        return name.empty() ? descriptor : text(descriptor, "n\"", name, '"');
    std::string joined;
    for (const dims& shape : shapes)
        joined += text(joined.empty() ? "" : ":", oracle::to_text(shape));
    return name.empty() ? joined : text(joined, "_n\"", name, '"');
}

} // namespace primlet::perf
