#include "cpu/matmul/method.hpp"

#include <algorithm>

namespace primlet::cpu {
namespace {

/// The longest run that lies within one group of each.
std::int64_t run_within(std::int64_t group, std::int64_t other_group, std::int64_t longest) {
    const std::int64_t bits = group | other_group | longest;
    return bits & -bits;
}

bool has_runs(const gemm_types& types) {
    return types.src_group != 0 || types.weights_group != 0 || types.weights.bits() == 4;
}

/// In runs, the weights' sums are not at hand, so src can have no zero point.
bool multiplies_integers(const gemm_types& types) {
    if (!types.weights.is_code() || types.has_odd_weights_groups() || types.src_group % 16 != 0)
        return false;
    return types.quantize_src != 0 ||
           (has_runs(types) ? types.src == PRIMLET_S8 && !types.src_zero_points : types.src.is_code());
}

} // namespace

gemm_method::gemm_method(const gemm_types& given, const isa& set)
    : types(given), name("f32"), instructions(set.tier_name()), kernels(), helpers(&helpers_for(set)),
      rescale(helpers->rescale), lanes(float_gemm_for(set).lanes),
      strip_width(lanes * float_gemm_for(set).strip_vectors) {
    multiplies_integers(types) ? choose_integers(set) : choose_floats(set);
#ifdef __x86_64__
    if (set.has(feature::avx512_bf16) && (rounds_to_bf16 || is_integer())) // The other products keep subnormals.
        rescale = avx512_bf16::rescale;
#endif
}

void gemm_method::choose_floats(const isa& set) {
    const float_kernels& floats = float_gemm_for(set);
    const core::data_type weights = types.weights;
    if (weights.is_code()) {
        kernels = (weights.bits() == 8 ? floats.bytes : floats.nibbles)[shifts_weights() ? 1 : 0];
    } else {
        kernels = weights == PRIMLET_F32    ? floats.f32
                  : weights == PRIMLET_BF16 ? floats.bf16
                  : weights == PRIMLET_F16  ? floats.f16
                                            : floats.fp8;
        dots = weights == PRIMLET_F32 ? &floats.dots : nullptr;
        if (types.weights_group != 0) {
            kernels.direct = nullptr;
            kernels.expanded = floats.f32_in_runs;
        }
    }
    if (types.has_odd_weights_groups()) {
        kernels.direct = nullptr;
        run = kernels.longest_run;
    } else if (weights.is_code() || types.weights_group != 0) {
        run = run_within(types.weights_group, 0, kernels.longest_run);
    }

#ifdef __x86_64__
    if (set.has(feature::avx512_bf16) && types.src == PRIMLET_BF16 && weights == PRIMLET_BF16 && !has_runs(types)) {
        name = "bf16";
        instructions = set.has(feature::amx) ? "amx" : "avx512_bf16";
        kernels = avx512_bf16::bf16_gemm;
        rounds_to_bf16 = true;
        matrix = set.has(feature::amx) ? avx512_amx::amx.bf16 : nullptr;
    }
#endif
}

void gemm_method::choose_integers(const isa& set) {
    const integer_kernels* integers = &integer_gemm_for(set);
#ifdef __x86_64__
    if (set.has(set.has(feature::avx512) ? feature::avx512_vnni : feature::avx2_vnni)) {
        integers = set.has(feature::avx512) ? &avx512_vnni::integer_gemm : &avx2_vnni::integer_gemm;
        instructions = set.has(feature::avx512) ? "avx512_vnni" : "avx2_vnni";
    }
#endif
    name = "int8";
    kernels = !has_runs(types)            ? integers->bytes
              : types.weights.bits() == 8 ? integers->bytes_in_runs
                                          : integers->nibbles_in_runs;
    if (has_runs(types))
        run = run_within(types.src_group, types.weights_group, kernels.longest_run);
#ifdef __x86_64__
    if (set.has(feature::amx) && (run == 0 || run >= 32)) {
        instructions = "amx";
        matrix = run == 0 ? avx512_amx::amx.bytes : avx512_amx::amx.bytes_in_runs;
    }
#endif
}

bool gemm_method::takes_unpadded(std::int64_t depth) const {
    return kernels.direct != nullptr && kernels.direct->takes_ragged_src && depth * src_bytes() >= word_bytes;
}

bool gemm_method::takes_src() const {
    switch (kernels.src) {
    case src_form::f32: return types.src == PRIMLET_F32 && types.src_group == 0;
    case src_form::bf16: return true;
    case src_form::u8: return types.src == PRIMLET_U8;
    case src_form::s8: return types.src == PRIMLET_S8;
    default: return false;
    }
}

} // namespace primlet::cpu
