#include "settings.hpp"

#include <cstdlib>

namespace primlet::ggml {
namespace {

/// AMX stops after each block of int8 to scale its sums. With more rows than this, it is faster to scale the weights
/// once and multiply in bf16.
constexpr std::int64_t most_rows_in_int8 = 32;

std::string_view chosen_mode() {
    const char* const value = std::getenv("PRIMLET_GGML");
    return value != nullptr && *value != '\0' ? value : "1";
}

settings read_settings() {
    const std::string_view mode = chosen_mode();
    if (mode != "1" && mode != "invariant")
        throw error(status::invalid_argument,
                    "PRIMLET_GGML is '" + std::string(mode) + "', expected 0, 1 or invariant");
    const engine cpu;
    return {cpu, cpu.isa().ends_with("amx"), mode == "invariant"};
}

} // namespace

bool is_turned_off() { return chosen_mode() == "0"; }

const settings& process_settings() {
    // It is never destroyed, since a host may free its models in a static destructor.
    static const settings& read = *new settings{read_settings()};
    return read;
}

arithmetic arithmetic_of(const ggml_tensor& product, std::int64_t rows) {
    const ggml_type weights = product.src[0]->type;
    const ggml_prec least = ggml_prec_get_src(&product, 1);
    if (weights == GGML_TYPE_F32 || least == GGML_PREC_F32)
        return {.math = math_mode::relaxed};
    if (weights == GGML_TYPE_F16) // One bf16 term would not hold such a weight.
        return {.math = math_mode::tf32};
    const settings& chosen = process_settings();
    const bool prefers_bf16 = chosen.has_matrix_unit && !chosen.is_invariant && rows > most_rows_in_int8;
    if (weights == GGML_TYPE_BF16 || least == GGML_PREC_BF16 || least == GGML_PREC_F16 || prefers_bf16)
        return {.math = math_mode::bf16};
    return {.quantize_src = ggml_blck_size(weights)};
}

} // namespace primlet::ggml
