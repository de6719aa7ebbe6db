// What a primitive supplies to be checked and timed.
#pragma once

#include "command/settings.hpp"
#include "command/tags.hpp"
#include "command/traced_call.hpp"
#include "command/values.hpp"
#include "measure/contender.hpp"
#include "oracle/estimate.hpp"

#include <primlet/names.hpp>

#include <nlohmann/json_fwd.hpp>

namespace primlet::perf {

struct operand {
    std::string name; ///< "src" is what --fresh-input rewrites, and --cold-cache=wei rotates "weights*".
    oracle::layout arrangement;
    bool is_output = false;
};

/// The least that any implementation must do.
struct workload {
    double flops = 0;
    double bytes = 0;
    bool copies = false;        ///< Whether its bytes are compared with a copy, rather than with reading them.
    data_type multiplies = f32; ///< Or bf16 or s8, for which a processor may have faster instructions.
    int bf16_products = 0;      ///< If not 0, so many multiplies of bf16 may stand for each of f32.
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

protected:
    /// For calls that go to this stream.
    [[nodiscard]] std::unique_ptr<contender> contender_on(stream& on, std::string implementation,
                                                          call_binder binder) const;
};

struct driver {
    std::string name;
    std::string problem_form;
    std::vector<option> options;
    std::unique_ptr<problem> (*make)(const option_values&, const problem_shapes&, const settings&);

    /// The options, and after them the problem, that repeat a traced call.
    std::string (*replay)(const traced_call&) = nullptr;

    /// If its problems are descriptors such as ic3ih224, rather than shapes: their keys, separated by spaces.
    std::string keys{};
};

template <class Problem>
std::unique_ptr<problem> make_problem(const option_values& values, const problem_shapes& given, const settings& how) {
    return std::make_unique<Problem>(values, given, how);
}

// Each operation defines its function, such as rope_driver, in the file of its family. Several may give one driver.
#define PRIMLET_DECLARE(constant, name, family) driver name##_driver();
PRIMLET_FOR_EACH_OP(PRIMLET_DECLARE)
#undef PRIMLET_DECLARE

const std::vector<driver>& drivers();

/// The command that repeats a call of a trace. It refuses a malformed call.
std::string command_for(std::string_view call);

/// The layout that explicit strides give, or else a tag.
oracle::layout layout_of(const char* name, data_type type, const dims& shape, const std::string& tag,
                         const dims& strides);

/// Options that several drivers have.
option type_option(const std::string& name, const std::string& fallback, const std::string& tensor);
option tag_option(const std::string& name, const std::string& tensor);
option strides_option(const std::string& form);
option in_place_option();

/// These take a value for each tensor that `form` names, or one for all.
option types_option(const std::string& name, const std::string& form, const std::string& tensors);
option tags_option(const std::string& name, const std::string& form, const std::string& tensors);

/// For a primitive with no backward form.
option direction_option();

/// --mb, and a shape whose first size it replaces unless it is 0 or the driver lacks it.
option minibatch_option();
dims with_minibatch(const option_values& values, dims shape);

/// benchdnn pads a shorter shape with trailing ones.
dims padded(dims shape, std::size_t rank);

/// The layouts of src and dst under --sdt, --ddt, --stag, --dtag and --strides. By default dst is ordered as src is.
std::array<oracle::layout, 2> src_and_dst(const option_values& values, const dims& src_shape, const dims& dst_shape);

double bytes_of(const std::vector<operand>& operands);

/// A problem whose call needs nothing prepared.
template <class Primitive>
class plain_problem : public problem {
public:
    [[nodiscard]] std::vector<operand> operands() const final { return operands_; }
    [[nodiscard]] workload cost() const override {
        return {.bytes = bytes_of(operands_) + bytes_in_place_, .copies = true};
    }
    void create(const engine& where) const final { const Primitive dropped{where, desc_}; }

    [[nodiscard]] std::unique_ptr<contender> prepare(stream& on) const final {
        const Primitive primitive{on.engine(), desc_};
        return contender_on(on, primitive.descriptor().implementation(),
                            [this, primitive, &on](const tensor_set& tensors) {
                                return [primitive, &on, args = arguments(tensors)] { primitive.execute(on, args); };
                            });
    }

protected:
    [[nodiscard]] virtual typename Primitive::args arguments(const tensor_set& tensors) const = 0;

    /// Drops "dst", which is the last operand, and writes to the one at `target` instead.
    void work_in_place_if(bool wanted, std::size_t target = 0) {
        if (!wanted)
            return;
        const oracle::layout& input = operands_[target].arrangement;
        const oracle::layout& dst = operands_.back().arrangement;
        if (input.type != dst.type || input.shape != dst.shape || input.strides != dst.strides)
            skip("working in place needs one type, one shape and one layout");
        bytes_in_place_ = bytes_of({operands_.back()});
        operands_.pop_back();
        operands_[target].is_output = true;
        output_ = operands_[target].name;
    }

    [[nodiscard]] const std::string& output() const { return output_; }

    void poison_dst(const tensor_set& tensors) const {
        if (output_ == "dst")
            tensors.at(output_).poison();
    }

    /// The tensors after a call, but with an input that it overwrote as it was before.
    [[nodiscard]] tensor_set inputs_of(const tensor_set& tensors) const {
        tensor_set inputs = tensors;
        if (output_ != "dst") {
            for (const operand& each : operands_)
                if (each.is_output)
                    inputs.at(each.name) = tensors.at(each.name).clone();
            fill(inputs);
        }
        return inputs;
    }

    typename Primitive::desc desc_;
    std::vector<operand> operands_;

private:
    std::string output_ = "dst";
    double bytes_in_place_ = 0;
};

} // namespace primlet::perf
