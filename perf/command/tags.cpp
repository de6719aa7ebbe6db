#include "command/tags.hpp"

#include "command/values.hpp"

#include <algorithm>
#include <array>
#include <regex>

namespace primlet::perf {
namespace {

constexpr std::string_view alphabet = "abcdefghijkl";

bool is_order(const std::string& letters) {
    return std::ranges::is_permutation(letters, alphabet.substr(0, letters.size()));
}

/// Tags such as nhwc and hwio name the axes of one kind of tensor, some of which may be left out.
std::optional<std::string> from_names(const std::string& tag) {
    struct family {
        std::string_view axes;
        std::string_view needed;
    };
    constexpr std::array<family, 6> families{
        {{"ncdhw", "nc"}, {"oidhw", "oi"}, {"goidhw", "goi"}, {"tnc", "tn"}, {"ldnc", "ldnc"}, {"ldigo", "ldo"}}};
    const auto is_named = [&](char axis) { return tag.find(axis) != std::string::npos; };
    for (const auto& [axes, needed] : families) {
        std::string present;
        std::ranges::copy_if(axes, std::back_inserter(present), is_named);
        if (!std::ranges::all_of(needed, is_named) || !std::ranges::is_permutation(tag, present))
            continue;
        std::string letters;
        for (const char axis : tag)
            letters += alphabet[present.find(axis)];
        return letters;
    }
    return std::nullopt;
}

/// An x stands for all further axes, so that one tag serves every rank. A final y also swaps the last two.
std::optional<std::string> from_wildcard(const std::string& tag, std::size_t rank) {
    const std::size_t place = tag.ends_with('y') ? tag.size() - 1 : tag.find('x');
    if (place == std::string::npos)
        return std::nullopt;
    std::string letters = std::string{tag}.erase(place, 1);
    if (!is_order(letters))
        return std::nullopt;
    letters.insert(place, alphabet.substr(letters.size()));
    std::erase_if(letters, [&](char letter) { return alphabet.find(letter) >= rank; });
    if (tag.ends_with('y') && rank >= 2)
        std::swap(letters[rank - 2], letters[rank - 1]);
    return letters;
}

std::optional<std::string> to_letters(const std::string& tag, std::size_t rank) {
    if (!tag.empty() && is_order(tag))
        return tag;
    const std::optional<std::string> named = from_names(tag);
    return named ? named : from_wildcard(tag, rank);
}

/// The capitals of a blocked tag are the axes that its blocks split, as in aBcd16b.
bool has_blocks(const std::string& tag) {
    static const std::regex form{"[a-z]*[A-Z][A-Za-z]*([0-9]+[a-z])+"};
    return tag.size() < 100 && std::regex_match(tag, form);
}

} // namespace

dims read_tag(const std::string& tag, std::size_t rank) {
    const std::size_t blocks = tag.find_first_of("0123456789");
    const bool is_blocked = blocks != std::string::npos && has_blocks(tag);
    const std::string outer = is_blocked ? lower_case(tag.substr(0, blocks)) : tag;
    const std::optional<std::string> letters = to_letters(is_one_of(tag, "any undef packed") ? "abx" : outer, rank);
    if (!letters)
        refuse("got '", tag, "', expected a tag: any, abx, axb, or a permutation such as ba, acdb or nhwc");
    if (is_blocked)
        skip("the tag ", tag, " is blocked, and primlet's views are strided");
    if (rank == 0)
        return {};
    if (letters->size() != rank)
        skip("the tag ", tag, " is not for ", rank, " dimensions");
    dims order;
    for (const char letter : *letters)
        order.push_back(letter - 'a');
    return order;
}

std::vector<std::string> read_tags(const std::string& word, std::size_t tensors) {
    std::vector<std::string> tags = read_each(word, tensors);
    std::ranges::replace(tags, std::string{"any"}, std::string{tags.front()});
    return tags;
}

} // namespace primlet::perf
