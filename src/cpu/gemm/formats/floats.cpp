// The formats whose kr is 1. f16 and FP8 are among them, since their conversions take neighbouring columns.
#include "cpu/gemm/packed_format.hpp"

#include <cstring>

namespace primlet::cpu::gemm {
namespace {

void pack_panels(const pack_args& args) {
    const packed_layout& layout = args.layout;
    for (std::int64_t column = args.columns.begin; column < args.columns.end; column += layout.panel_width) {
        const std::int64_t count = std::min(layout.panel_width, layout.n - column);
        const std::int64_t width = layout.width_at(column);
        const tile from = args.from.from(0, column);
        std::byte* const to = args.packed + column * layout.column_bytes;
        if (from.type == PRIMLET_F32) {
            args.how.helpers.copy(as_floats(from), layout.k, count, reinterpret_cast<float*>(to), width);
            continue;
        }
        if (count < width)
            std::memset(to, 0, width * layout.column_bytes);
        args.how.mover.move(from, {to, from.type, width, 1}, {layout.k, count});
    }
}

/// A panel of one column is a row of the transpose.
void pack_columns(const pack_args& args) {
    args.how.helpers.copy(as_floats(args.from.from(0, args.columns.begin).transposed()), args.columns.size(),
                          args.layout.k,
                          reinterpret_cast<float*>(args.packed + args.columns.begin * args.layout.column_bytes),
                          args.layout.column_bytes / word_bytes);
}

void unpack_panel(const method& how, const packed_layout& layout, const std::byte* packed, std::int64_t column,
                  const tile& to) {
    how.mover.move({const_cast<std::byte*>(layout.view(packed, 0, column).data), to.type, layout.width_at(column), 1},
                   to.from(0, column), {layout.k, std::min(layout.panel_width, layout.n - column)});
}

constexpr packed_format panels(const char* name, int bits, bool (*holds)(core::data_type)) {
    return {name, holds, bits, 1, 1, false, pack_panels, unpack_panel};
}

bool is_f32(core::data_type type) { return type == PRIMLET_F32; }

} // namespace

constinit const packed_format formats::f32 = panels("f32", 32, is_f32);
constinit const packed_format formats::f16 =
    panels("f16", 16, [](core::data_type type) { return type == PRIMLET_F16; });
constinit const packed_format formats::fp8 = panels("fp8", 8, [](core::data_type type) { return type.is_fp8(); });

/// For dot products, whose lanes run along K. Each column starts a cache line.
constinit const packed_format formats::f32_columns{"f32_columns", is_f32, 32, 1, 16, false, pack_columns, unpack_panel};

} // namespace primlet::cpu::gemm
