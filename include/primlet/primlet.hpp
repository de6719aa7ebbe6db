// The whole C++20 API: a typed, header-only wrapper over <primlet/primlet.h>.
#pragma once

#include <primlet/masked_select.hpp>
#include <primlet/matmul.hpp>
#include <primlet/memory.hpp>
