// The arrays of one call, and the stream that it runs on.
#pragma once

#include "arrays.hpp"
#include "description.hpp"
#include "packed.hpp"

namespace primlet::python {

class call {
public:
    struct argument {
        primlet_slot slot;
        std::string_view name;
        array tensor;
        bool is_output = false;
        bool is_number = false; ///< A Python number, which has no say in a result's type.
    };

    /// The dict must outlive this, as it holds the names.
    explicit call(const nb::dict& inputs);

    [[nodiscard]] argument* find(primlet_slot slot);
    [[nodiscard]] std::vector<primlet_operand> input_operands() const;

    /// The same with what any packs hold, whose groups it adds to the options.
    [[nodiscard]] std::vector<primlet_operand> described_inputs(std::vector<primlet_option>& options) const;

    /// The first array, whose kind and engine the results take.
    [[nodiscard]] const array& model() const;

    /// Allocates the output unless it is given. Adding another moves the result.
    array& add_output(std::string_view name, nb::handle given, const primlet_tensor_desc& desc,
                      bool channels_last = false);

    /// As above, for each entry. An operation on images gives channels-last where src is.
    void add_outputs(const primitive& what, const nb::dict& outputs, std::span<const primlet_operand> inputs);

    /// Without a stream, it borrows one on the CPU, and PyTorch's current one on a GPU.
    void execute(const primitive& what, stream* chosen);

    /// The pack lies in `memory`, from its first aligned address on, unless that is None.
    packed_weights pack_weights(const primitive& what, stream* chosen, nb::handle memory);

    /// The one output, or a tuple of several.
    [[nodiscard]] nb::object results() const;

private:
    [[nodiscard]] std::vector<primlet_operand> array_operands() const;

    template <class Action>
    void run(const primitive& what, stream* chosen, bool needs_scratch, Action action);

    std::vector<argument> arguments_;
    std::vector<std::pair<primlet_slot, const packed_weights*>> packs_;
};

} // namespace primlet::python
