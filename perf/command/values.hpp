// Readers of benchdnn's small grammars. Each refuses a malformed value, and skips a valid one that primlet lacks.
#pragma once

#include "command/errors.hpp"

#include <primlet/tensor.hpp>

#include <optional>
#include <vector>

namespace primlet::perf {

/// Keeps empty pieces.
std::vector<std::string> split(std::string_view list, char separator);

/// Whether `word` is among the space-separated `choices`.
bool is_one_of(std::string_view word, std::string_view choices);

/// `word` itself, if it is among the space-separated `choices`.
std::string read_choice(const std::string& word, std::string_view choices);

std::string lower_case(std::string word);
std::int64_t read_integer(const std::string& word, std::int64_t lowest = INT64_MIN, std::int64_t highest = INT64_MAX);
double read_real(const std::string& word);
bool read_bool(const std::string& word);
data_type read_type(const std::string& word);

/// One word for each of `tensors`, joined by ':', or one for all.
std::vector<std::string> read_each(const std::string& word, std::size_t tensors);
std::vector<data_type> read_types(const std::string& word, std::size_t tensors);

/// Integers joined by 'x'.
dims read_dims(const std::string& word, std::int64_t lowest = 0);

/// One list of strides for each of `tensors`, joined by ':'. Those that are left out are empty.
std::vector<dims> read_strides(const std::string& word, std::size_t tensors);

/// The axes that a tag names, outermost first. Rank 0 only checks the spelling.
dims read_tag(const std::string& tag, std::size_t rank);

/// DIMS[:DIMS...][[_]n"NAME"]
struct problem_shapes {
    explicit problem_shapes(const std::string& word);

    [[nodiscard]] std::string to_text() const;

    std::vector<dims> shapes;
    std::string name;
};

} // namespace primlet::perf
