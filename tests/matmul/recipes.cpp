#include "matmul/recipes.hpp"

namespace primlet::test {
namespace {

/// `k_axis` counts from the end.
quantized_values values_for(const quantized_type& how, const dims& shape, std::size_t k_axis) {
    k_axis = shape.size() - k_axis;
    const auto arrangement = [&](data_type type, spread kind) {
        dims grid = shape;
        grid[k_axis] = kind == spread::per_group ? (shape[k_axis] + how.group - 1) / how.group : 1;
        return kind == spread::one ? layout{type, {}}
               : next_turn(2) == 0 ? layout{type, grid}
                                   : in_turn(every_layout(type, grid, true));
    };
    quantized_values values;
    if (how.scales != spread::none)
        values.add_scales(arrangement(in_turn(std::array{f32, f32, bf16, f16}), how.scales));
    if (how.zero_points != spread::none)
        values.add_zero_points(arrangement(in_turn(std::array{s32, s8, u8, s4, u4}), how.zero_points));
    if (how.offsets != spread::none)
        values.add_offsets(arrangement(in_turn(std::array{f32, bf16, f16}), how.offsets));
    if (how.group > 1) {
        values.groups = std::vector<std::int64_t>(shape.size(), 1);
        values.groups[k_axis] = how.group;
    }
    return values;
}

} // namespace

product recipe::make(std::int64_t m, std::int64_t k, std::int64_t n) const {
    return make({src.type, {m, k}}, {weights.type, {k, n}}, {dst.type, {m, n}});
}

product recipe::make(const layout& src_layout, const layout& weights_layout, const layout& dst_layout) const {
    product made{src_layout, weights_layout, dst_layout};
    made.src_values = values_for(src, src_layout.shape, 1);
    made.weights_values = values_for(weights, weights_layout.shape, 2);
    made.dst_values = values_for(dst, dst_layout.shape, 2);
    if (made.dst_values.scales && bits_of(src.type) == 8) // Or nearly every result would saturate.
        made.dst_values.scales->fill_uniform(1, 2000, 30000);
    made.quantize_src = quantize_src;
    made.math = math;
    return made;
}

std::string recipe::name() const { return "recipe " + std::to_string(this - all_recipes().data()); }

bool recipe::suits_tested_engine() const {
    return tested_engine_name == "cpu" || (oracle::is_integer(weights.type) && bits_of(src.type) >= 16);
}

const std::vector<recipe>& all_recipes() {
    using enum spread;
    static const std::vector<recipe> recipes{
        {{bf16}, {bf16}, {bf16}},
        {{bf16}, {bf16, per_line}, {f32}},
        {{f16}, {f16}, {f16}},
        {{f32}, {bf16}, {f32}},
        {{bf16}, {f32}, {f16}},
        {{f32, per_line}, {f32, one}, {s8, one, one}},
        {{f8_e4m3, one}, {f8_e5m2, per_line}, {bf16}},
        {{f8_e5m2_fnuz, per_group, none, 32}, {f8_e4m3, per_group, none, 32}, {f8_e4m3, one}},

        {{u8}, {s8}, {s32}},
        {{s8, none, per_line}, {s8, none, per_line}, {s32}},
        {{u8, one}, {s8, per_line}, {f32}},
        {{s8, per_line}, {s8, per_line}, {bf16}},
        {{u8, one, one}, {u8, one, one}, {u8, one, one}},
        {{s8, per_line, per_line}, {s8, per_line, one}, {s8, per_line, per_line}},
        {{s8, per_group, none, 32}, {s8, per_group, per_group, 64}, {f32}},
        {{s8, per_line}, {s4, per_line}, {f32}},
        {{u8, per_group, per_group, 48}, {u4, per_group, none, 16}, {f32}},

        {{f32}, {s8, per_line}, {f32}},
        {{bf16}, {s8, per_group, none, 128}, {bf16}},
        {{f32}, {u8, per_group, per_group, 64}, {f32}},
        {{f32}, {s4, per_group, none, 32}, {f32}},
        {{bf16}, {u4, per_group, per_group, 128}, {bf16}},
        {{f32}, {s4, per_line, per_line}, {f32}},
        {{f32}, {u4, per_group, none, 64, per_group}, {f32}, 0, math_mode::bf16},
        {{f32}, {bf16, per_group, none, 32}, {f32}},

        {{f32}, {s8, per_line}, {f32}, per_row},
        {{bf16}, {u8, per_line, per_line}, {bf16}, per_row},
        {{f32}, {s8, per_group, none, 32}, {f32}, 32},
        {{f32}, {s8, per_line}, {f32}, 512},
        {{f32}, {u8, per_group, none, 32, per_group}, {f32}, 64},
        {{f32}, {s4, per_group, none, 32}, {f32}, 32},
        {{f32}, {u4, per_group, per_group, 96, per_group}, {f32}, 32},
        {{f16}, {u4, per_group, per_group, 128}, {f16}, 64},
        {{f32}, {s4, per_group, per_group, 16}, {f32}, per_row},

        {{f32}, {u4, per_group, per_group, 24, per_line}, {f32}},
        {{s8, per_group, none, 10}, {s8, per_group, none, 1}, {f32}},
        {{bf16}, {f8_e4m3, per_group, none, 7}, {bf16}},

        {{f32}, {f32}, {f32}, 0, math_mode::tf32},
        {{f32}, {f32}, {f32}, 0, math_mode::bf16},
        {{f16}, {f16, per_line}, {f16}, 0, math_mode::tf32},
        {{f32}, {bf16}, {f32}, 0, math_mode::relaxed},
        {{f32, per_line}, {s8, per_line}, {f32}, 0, math_mode::relaxed},
        {{f32}, {u4, per_group, per_group, 32}, {bf16}, 0, math_mode::bf16}};
    return recipes;
}

void check_in_least_scratch(product& problem, weights_form form, stream& on) {
    const host_tensor scratch =
        guarded({u8, {matmul::primitive_desc{tested_engine(), problem.describe()}.scratch_size(on.threads())}});
    if (on.threads() <= 3)
        scratch.poison();
    problem.scratch = scratch.view();
    problem.check(form, on);
    problem.scratch = {};
}

} // namespace primlet::test
