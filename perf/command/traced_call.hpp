// One call as PRIMLET_VERBOSE=1 prints it. The library knows nothing of this tool's grammar, so each driver turns such
// a call into its own options.
#pragma once

#include "command/values.hpp"

#include <map>

namespace primlet::perf {

/// Sizes or strides as this tool reads them: 2x3x4. A scalar is 1.
std::string dims_word(const dims& values);

/// `values`, with as many of `filler` before them as give `rank`.
dims aligned_right(const dims& values, std::size_t rank, std::int64_t filler);

struct traced_tensor {
    std::string type;
    dims shape;
    dims strides;
    bool is_packed = false;
    std::string contents; ///< The name of the input that it overwrote, or its counts joined by 'x', or nothing.

    [[nodiscard]] std::size_t rank() const { return shape.size(); }

    /// With a larger `rank`, these describe it as broadcast to that rank. Packed weights have no strides.
    [[nodiscard]] std::string shape_word(std::size_t rank = 0) const;
    [[nodiscard]] std::string strides_word(std::size_t rank = 0) const;

    /// Bit i is set if it varies along axis i of a result of this rank.
    [[nodiscard]] int mask(std::size_t rank) const;
};

class traced_call {
public:
    /// From the words between "primlet: " and the remark. It refuses malformed ones.
    explicit traced_call(std::string_view words);

    [[nodiscard]] const std::string& op() const { return op_; }

    /// These refuse a call that lacks the tensor or the option.
    [[nodiscard]] const traced_tensor& tensor(const std::string& name) const;
    [[nodiscard]] const std::string& option(const std::string& name) const;

    /// These return null instead.
    [[nodiscard]] const traced_tensor* find_tensor(const std::string& name) const;
    [[nodiscard]] const std::string* find_option(const std::string& name) const;

    /// The types, or the strides, of several tensors, joined by ':'. Absent tensors have empty strides.
    [[nodiscard]] std::string types(const std::vector<std::string>& tensors) const;
    [[nodiscard]] std::string strides(const std::vector<std::string>& tensors, std::size_t rank = 0) const;

    /// An option that is 0 or 1, as "false" or "true".
    [[nodiscard]] const char* truth(const std::string& name) const;

    /// "true" if the output overwrote that input, and otherwise "false".
    [[nodiscard]] const char* in_place(const std::string& input, const std::string& output = "dst") const;

private:
    std::string op_;
    std::map<std::string, traced_tensor> tensors_;
    std::map<std::string, std::string> options_;
};

} // namespace primlet::perf
