// PyTorch's tensors and streams. It is never imported from here, nor linked.
#pragma once

#include "arrays.hpp"

namespace primlet::python::torch {

bool is_tensor(nb::handle given);
bool is_dtype(nb::handle given);
primlet_type type_from(nb::handle dtype, std::string_view name);

array borrow(nb::handle tensor, std::string_view name, access mode);
void finish_writing(const array& output);

array allocate_like(const array& model, const primlet_tensor_desc& desc, bool zeroed);
array allocate_strided_like(const array& model, const primlet_view& layout);
array scalar_beside(const array& model, double value);

/// A copy on `model`'s GPU of a dense NumPy array. Only one of rank 0 is made without waiting.
array copy_beside(const array& model, const array& on_host);

/// The cudaStream_t or hipStream_t on which PyTorch now queues this thread's work for a GPU.
void* current_stream(int device);

/// Whether PyTorch has only borrowed the current stream, which may then be destroyed at any time.
bool current_stream_is_external(int device);

/// Waits for all of a GPU's streams.
void synchronize(int device);

/// Makes what is next queued on `later` wait for what `earlier` holds now.
void order_streams(int device, void* earlier, void* later);

} // namespace primlet::python::torch
