// PyTorch's own threads, through its stable C interface. That needs neither its C++ ABI nor its OpenMP.
#pragma once

#include <primlet/engine.hpp>

namespace primlet::python::torch {

/// Call it when the module is imported.
void watch_for_forks();

/// torch.get_num_threads() for this thread, or 0 if PyTorch has no such interface.
int pool_threads();

/// False in a process that has inherited PyTorch through a fork. GNU's OpenMP would wait there for the parent's
/// threads.
bool pool_is_alive();

/// It needs no GIL.
void parallel_for(int count, task run);

} // namespace primlet::python::torch
