#include "command/values.hpp"

#include "oracle/tensor.hpp"

#include <cctype>
#include <charconv>

namespace primlet::perf {
namespace {

template <class Number>
std::optional<Number> to_number(const std::string& word) {
    Number value{};
    const auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), value);
    return problem == std::errc{} && end == word.data() + word.size() ? std::optional{value} : std::nullopt;
}

/// The permutations that benchdnn also knows by the names of their axes.
std::string plain_spelling(const std::string& tag, std::size_t rank) {
    std::string letters = std::string("abcdefgh").substr(0, rank);
    if (is_one_of(tag, "any undef abx packed x nc ncw nchw ncdhw oi tnc"))
        return letters;
    if (is_one_of(tag, "axb nwc nhwc ndhwc"))
        return rank < 3 ? letters : text('a', letters.substr(2), 'b');
    if (is_one_of(tag, "xba cn io"))
        return rank < 2 ? letters : text(letters.substr(2), "ba");
    if (tag == "bax")
        return rank < 2 ? letters : text("ba", letters.substr(2));
    return tag;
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

bool is_one_of(std::string_view word, std::string_view choices) {
    return std::ranges::count(split(choices, ' '), word) != 0;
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

std::int64_t read_integer(const std::string& word, std::int64_t lowest, std::int64_t highest) {
    const std::optional<std::int64_t> value = to_number<std::int64_t>(word);
    if (!value)
        refuse("got '", word, "', expected a whole number that fits in 64 bits");
    if (*value < lowest || *value > highest)
        refuse("got ", word, ", expected ", lowest, highest == INT64_MAX ? " or more" : text(" to ", highest));
    return *value;
}

double read_real(const std::string& word) {
    const std::optional<double> value = to_number<double>(word);
    if (!value)
        refuse("got '", word, "', expected a number");
    return *value;
}

bool read_bool(const std::string& word) { return is_one_of(read_choice(lower_case(word), "true false 1 0"), "true 1"); }

data_type read_type(const std::string& word) {
    std::string known;
    for (primlet_type type = 1; const char* name = primlet_type_name(type); ++type) {
        if (word == name)
            return static_cast<data_type>(type);
        known += text(' ', name);
    }
    if (is_one_of(word, "e8m0 f4_e2m1 f4_e3m0"))
        skip("primlet has no type ", word);
    refuse("got '", word, "', expected a type:", known);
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
    for (const std::string& each : read_each(word, tensors))
        types.push_back(read_type(each));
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

dims read_tag(const std::string& tag, std::size_t rank) {
    const std::string letters = plain_spelling(tag, rank);
    const auto has = [&](int (*is_kind)(int)) {
        return std::ranges::any_of(letters, [&](unsigned char letter) { return is_kind(letter) != 0; });
    };
    if (has(std::isupper) && has(std::isdigit))
        skip("the tag ", tag, " is blocked, and primlet's views are strided");
    if (!std::ranges::is_permutation(letters, std::string("abcdefghijkl").substr(0, letters.size())))
        refuse("got '", tag, "', expected a tag: any, abx, axb, or a permutation such as ba or acdb");
    if (rank == 0)
        return {};
    if (letters.size() != rank)
        skip("the tag ", tag, " is not for ", rank, " dimensions");
    dims order;
    for (const char letter : letters)
        order.push_back(letter - 'a');
    return order;
}

problem_shapes::problem_shapes(const std::string& word) {
    const std::size_t end = std::min(word.find_first_of("_n"), word.size());
    if (end < word.size()) {
        const std::size_t mark = word[end] == '_' ? end + 1 : end;
        if (word.compare(mark, 1, "n") != 0)
            refuse("got '", word.substr(end), "' after the dimensions, expected _n\"NAME\"");
        name = word.substr(mark + 1);
        std::erase(name, '"');
    }
    for (const std::string& piece : split(word.substr(0, end), ':'))
        shapes.push_back(read_dims(piece));
}

std::string problem_shapes::to_text() const {
    std::string joined;
    for (const dims& shape : shapes)
        joined += text(joined.empty() ? "" : ":", oracle::to_text(shape));
    return name.empty() ? joined : text(joined, "_n\"", name, '"');
}

} // namespace primlet::perf
