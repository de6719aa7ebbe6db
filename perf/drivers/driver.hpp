// What a primitive supplies to be checked and timed.
#pragma once

#include "command/settings.hpp"
#include "command/values.hpp"
#include "measure/contender.hpp"
#include "oracle/estimate.hpp"

#include <nlohmann/json_fwd.hpp>

namespace primlet::perf {

struct operand {
    std::string name; ///< "src" is what --fresh-input rewrites, and "weights" what --cold-cache=wei rotates.
    oracle::layout arrangement;
    bool is_output = false;
};

/// The least that any implementation must do.
struct workload {
    double flops = 0;
    double bytes = 0;
    bool copies = false; ///< Whether its bytes are compared with a copy, rather than with reading them.
};

/// Holds no tensor, and is cheap to make.
class problem {
public:
    virtual ~problem() = default;

    [[nodiscard]] virtual std::vector<operand> operands() const = 0;
    [[nodiscard]] virtual workload cost() const = 0;

    /// Creates and drops primlet's primitive.
    virtual void create(const engine& where) const = 0;

    /// Fills the inputs with random data, and poisons the outputs. The same each time.
    virtual void fill(const tensor_set& tensors) const = 0;

    [[nodiscard]] virtual std::unique_ptr<contender> prepare(stream& on) const = 0;

    /// Compares the outputs of one call after fill() with the oracle's.
    [[nodiscard]] virtual oracle::mismatch check(const tensor_set& tensors, bool thorough) const = 0;

    /// The operation and its parameters, for the peers.
    [[nodiscard]] virtual nlohmann::json describe() const = 0;

    /// Refuses a problem that the library calls invalid.
    void validate() const;
};

struct driver {
    std::string name;
    std::string problem_form;
    std::vector<option> options;
    std::unique_ptr<problem> (*make)(const option_values&, const problem_shapes&, const settings&);
};

template <class Problem>
std::unique_ptr<problem> make_problem(const option_values& values, const problem_shapes& given, const settings& how) {
    return std::make_unique<Problem>(values, given, how);
}

driver matmul_driver();
driver masked_select_driver();

const std::vector<driver>& drivers();

/// The layout that explicit strides give, or else a tag.
oracle::layout layout_of(const char* name, data_type type, const dims& shape, const std::string& tag,
                         const dims& strides);

/// A call that refers to nothing but its own copy of the arguments.
template <class Primitive>
std::function<void()> bound_call(const Primitive& primitive, stream& on, const typename Primitive::args& args) {
    return [primitive, &on, args] { primitive.execute(on, args); };
}

} // namespace primlet::perf
