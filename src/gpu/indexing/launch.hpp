// gather and scatter both move rows between a tensor that is in the order of the indices and one whose slots they name.
#pragma once

#include "core/code_extent.hpp"
#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int indexing_threads = 256;

/// The packs that a thread has in flight.
constexpr int indexing_turns = 4;

/// The elements in a pack that is converted. One that is copied is a single word.
constexpr int converted_pack = 4;

enum class row_change : std::uint8_t { copy, convert, convert_f64, quantize };

struct indexing_args {
    enum role : std::uint8_t { from, to, scales };

    typed_pointer tensors[3];
    typed_pointer indices;
    axes<2> picks;   ///< With the strides of the indices and of the tensor in their order.
    axes<2> slots;   ///< With those of the other tensor and of the scales.
    axes<3> vectors; ///< The outer axes of a row, by role.
    std::int64_t slot_count;
    std::int64_t vector_count;
    std::int64_t columns;    ///< Of a vector.
    std::int64_t strides[2]; ///< Along one.
    fault bad_index;

    row_change change;
    int word_bytes; ///< Of a copy, whose strides and columns count these words.
    bool finds_scales;
    core::fp8_format fp8;
    core::code_extent extent;

    int pack;            ///< In columns.
    int members;         ///< Threads for a piece of a vector: a power of two.
    int pick_threads;    ///< Of one block for one row: a power of two.
    std::int64_t pieces; ///< Of a vector.
    std::int64_t blocks_per_pick;
    std::int64_t early_blocks; ///< See machine::early_blocks.

    /// The rows of this launch, among the picks.
    std::int64_t first_pick;
    std::int64_t pick_count;

    /// scatter's hash table of 2^hash_bits entries, or null.
    std::int32_t* last_rows;
    int hash_bits;
};

void launch_gather(native_stream queue, const indexing_args& args);
void launch_scatter(native_stream queue, const indexing_args& args);

} // namespace primlet::gpu
