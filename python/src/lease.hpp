// Large blocks of memory that serve one call after another. Fresh pages would fault and be cleared each time, which
// makes a language model's last layer half as slow again. The GIL guards all that is here.
#pragma once

#include "values.hpp"

#include <primlet/memory.hpp>

#include <list>

namespace primlet::python {

class lease {
public:
    /// It takes the smallest idle block that fits and has at most `most_bytes`, or else a new one.
    explicit lease(std::size_t bytes, std::size_t most_bytes = SIZE_MAX);
    lease(const lease&) = delete;
    lease& operator=(const lease&) = delete;
    ~lease();

    [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(own_.front().data()); }

private:
    std::list<memory> own_; ///< Splicing hands the block back without an allocation.
};

void bind_leases(nb::module_& module);

} // namespace primlet::python
