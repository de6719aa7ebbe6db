// Python's arrays as primlet's views.
#pragma once

#include "values.hpp"

#include <string>

namespace primlet::python {

enum class access : std::uint8_t { describe, read, write };

/// A view, and what keeps its elements alive.
struct array {
    primlet_view view{};
    nb::object object;   ///< What the caller sees.
    nb::object storage;  ///< The NumPy array or PyTorch tensor that `view` shows.
    nb::object lease;    ///< The DLPack capsule of a tensor.
    nb::object original; ///< What `storage` is a copy of, if it is one.
    bool is_torch = false;
    std::string engine = "cpu";
    int device = 0;
};

/// Takes a NumPy array, a PyTorch tensor, Nibbles or Blocks. For reading, also whatever numpy.asarray takes.
array borrow(nb::handle given, std::string_view name, access mode);

/// Call it once a borrowed output has been written.
void finish_writing(const array& output);

/// A dense array of the same kind as `model`, on its engine.
array allocate_like(const array& model, const primlet_tensor_desc& desc, bool zeroed = false);

/// Likewise, but with axis 1 innermost in memory.
array allocate_channels_last_like(const array& model, const primlet_tensor_desc& desc);

/// Whether an image's channels are neighbours in memory. With one channel or one pixel, it counts as row-major.
bool is_channels_last(const primlet_view& image);

/// An f32 of rank 0 on `model`'s engine.
array scalar_beside(const array& model, double value);

/// From a name, or a dtype of NumPy's or PyTorch's.
primlet_type type_from(nb::handle dtype);

/// From an array, a pair of a type and a shape, or the type alone of an output.
primlet_tensor_desc describe(nb::handle given, std::string_view name);

/// Imports what the functions above need.
void load_array_libraries();

} // namespace primlet::python
