// A run of primitives that executes without returning to Python. primlet.torch compiles graphs to these.
#pragma once

#include "description.hpp"

namespace primlet::python {

/// Sizes are given with each run, as one table. A program holds only places in that table.
class program {
public:
    /// A tensor that a run is given. It is copied if its address is no multiple of the alignment.
    struct given_tensor {
        std::size_t alignment;
        std::size_t bytes_at;
    };

    /// Buffers count the given tensors, and then the rooms. The table has an offset in bytes, a shape and strides.
    struct operand {
        primlet_slot slot;
        std::size_t buffer;
        primlet_type type;
        int rank;
        std::size_t layout_at;
    };

    struct step {
        nb::object owner; ///< It keeps `what` alive.
        const primitive* what;
        std::vector<operand> operands;
        std::vector<std::pair<primlet_slot, std::size_t>> packs; ///< Which of a run's packs go in which slots.
    };

    /// Intermediate results take turns in a room, which is as large as the largest. Each entry is a place of a size.
    using room = std::vector<std::size_t>;

    program(std::vector<given_tensor> tensors, std::vector<room> rooms, std::vector<step> steps);

    /// It returns the seconds of each step if `timed`, and otherwise nothing.
    std::vector<double> run(const std::vector<std::int64_t>& sizes, const nb::list& tensors, const nb::tuple& packs,
                            bool timed) const;

private:
    std::vector<given_tensor> tensors_;
    std::vector<room> rooms_;
    std::vector<step> steps_;
};

void bind_program(nb::module_& module);

} // namespace primlet::python
