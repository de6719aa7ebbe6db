// benchdnn's memory format tags.
#pragma once

#include <primlet/tensor.hpp>

#include <string>
#include <vector>

namespace primlet::perf {

/// The axes that a tag names, outermost first. Rank 0 only checks the spelling.
dims read_tag(const std::string& tag, std::size_t rank);

/// One tag for each of `tensors`, joined by ':', or one for all. As in oneDNN, `any` follows the first tensor.
std::vector<std::string> read_tags(const std::string& word, std::size_t tensors);

} // namespace primlet::perf
