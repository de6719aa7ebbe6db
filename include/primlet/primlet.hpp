// The whole C++20 API: a typed, header-only wrapper over <primlet/primlet.h>.
#pragma once

#include <primlet/attention.hpp>
#include <primlet/cast_transpose.hpp>
#include <primlet/convolution.hpp>
#include <primlet/eltwise.hpp>
#include <primlet/experts.hpp>
#include <primlet/gather.hpp>
#include <primlet/graph.hpp>
#include <primlet/group_norm.hpp>
#include <primlet/masked_select.hpp>
#include <primlet/matmul.hpp>
#include <primlet/memory.hpp>
#include <primlet/norm.hpp>
#include <primlet/pooling.hpp>
#include <primlet/quantize.hpp>
#include <primlet/reduction.hpp>
#include <primlet/reorder.hpp>
#include <primlet/resampling.hpp>
#include <primlet/rope.hpp>
#include <primlet/scatter.hpp>
#include <primlet/softmax.hpp>
#include <primlet/top_k.hpp>
#include <primlet/views.hpp>
