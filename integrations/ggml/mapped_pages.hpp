#pragma once

#include <cstddef>

namespace primlet::ggml {

/// If these bytes are part of a mapped file, their whole pages stop being resident in this process. Nothing is lost: a
/// later read maps them again. Any other memory is left alone.
void release_mapped_pages(const void* data, std::size_t bytes);

} // namespace primlet::ggml
