// Readers of benchdnn's small grammars. Each refuses a malformed value, and skips a valid one that primlet lacks.
#pragma once

#include "command/errors.hpp"

#include <primlet/names.hpp>
#include <primlet/tensor.hpp>

#include <exception>
#include <map>
#include <optional>
#include <vector>

namespace primlet::perf {

/// Keeps empty pieces.
std::vector<std::string> split(std::string_view list, char separator);

/// The entries that '+' joins, of which an empty word has none. The sign in 1e+10 joins nothing.
std::vector<std::string> split_entries(const std::string& word);

/// Reads every piece before it skips for one of them, so that a typo in a later piece is still refused.
template <class Read>
void read_all(const std::vector<std::string>& pieces, Read read) {
    std::exception_ptr first_lack;
    for (const std::string& piece : pieces) {
        try {
            read(piece);
        } catch (const unsupported&) {
            first_lack = first_lack ? first_lack : std::current_exception();
        }
    }
    if (first_lack)
        std::rethrow_exception(first_lack);
}

/// The keys of a map, each after a space.
template <class Map>
std::string names_of(const Map& table) {
    std::string names;
    for (const auto& entry : table)
        names += text(' ', entry.first);
    return names;
}

/// Refuses a word that a batch file would read back as something else.
void require_plain_word(const std::string& word);

/// Whether `word` is among the space-separated `choices`.
bool is_one_of(std::string_view word, std::string_view choices);

/// `word` itself, if it is among the space-separated `choices`.
std::string read_choice(const std::string& word, std::string_view choices);

/// The entry that `word` names in a list of <primlet/names.hpp>.
const auto& read_name(const std::string& word, const auto& list) {
    const auto* const found = names::find(list, word);
    if (found == nullptr)
        refuse("got '", word, "', expected one of: ", names::joined(list, " "));
    return *found;
}

std::string lower_case(std::string word);

/// In lower case, and without any of the space-separated `prefixes` that an underscore follows.
std::string without_prefix(const std::string& word, std::string_view prefixes);

std::int64_t read_integer(const std::string& word, std::int64_t lowest = INT64_MIN, std::int64_t highest = INT64_MAX);
double read_real(const std::string& word);
bool read_bool(const std::string& word);
data_type read_type(const std::string& word);

/// A type, or undef.
data_type read_optional_type(const std::string& word);

/// Of a direction such as FWD_I or BWD_D.
bool is_backward(const std::string& word);

/// One word for each of `tensors`, joined by ':', or one for all.
std::vector<std::string> read_each(const std::string& word, std::size_t tensors);
std::vector<data_type> read_types(const std::string& word, std::size_t tensors);

/// Integers joined by 'x'.
dims read_dims(const std::string& word, std::int64_t lowest = 0);

/// One list of strides for each of `tensors`, joined by ':'. Those that are left out are empty.
std::vector<dims> read_strides(const std::string& word, std::size_t tensors);

/// DIMS[:DIMS...][[_]n"NAME"], or a descriptor such as mb2ic3_ih5[n"NAME"].
struct problem_shapes {
    /// It is a descriptor if there are `keys`, which spaces separate.
    explicit problem_shapes(const std::string& word, std::string_view keys = {});

    [[nodiscard]] std::string to_text() const;

    std::vector<dims> shapes;
    std::string descriptor;
    std::map<std::string, std::string> entries; ///< The descriptor's numbers, by key.
    std::string name;
};

} // namespace primlet::perf
