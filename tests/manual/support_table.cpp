// docs/support.md lists exactly the types that the tested engine accepts.
#include "support/support.hpp"

#include <map>
#include <sstream>

namespace primlet::test {
namespace {

constexpr const char* page =
#include "support_page.inc"
    ;

template <class Primitive>
bool accepts(const typename Primitive::desc& desc) try {
    const Primitive created{tested_engine(), desc};
    return true;
} catch (const error& refusal) {
    REQUIRE((refusal.status() == status::unsupported || refusal.status() == status::invalid_argument));
    return false;
}

/// By the first cell of its row.
std::map<std::string, bool> rows_that_accept(data_type type) {
    const tensor_desc x{type, {256, 256}};
    const tensor_desc heads{type, {1, 1, 32, 32}};
    const auto multiplies = [&](bool as_src) {
        for (const data_type partner : {type, f32, f8_e4m3}) {
            const tensor_desc other{partner, {256, 256}};
            if (accepts<matmul>({.src = as_src ? x : other, .weights = as_src ? other : x, .dst = f32}))
                return true;
        }
        return false;
    };
    const tensor_desc images{type, {4, 4, 8, 8}};
    const tensor_desc others{f32, {4, 4, 8, 8}};
    const tensor_desc rows{f32, {32, 256}};
    const tensor_desc stack{type, {2, 256, 256}};
    const auto groups = [](const tensor_desc& src, const tensor_desc& weights) {
        return accepts<grouped_matmul>({.src = src, .weights = weights, .group_sizes = {s32, {2}}, .dst = f32});
    };
    const auto mixes = [](const tensor_desc& src, data_type weights) {
        return accepts<experts>(
            {src, {weights, {2, 256, 512}}, {weights, {2, 256, 256}}, {s32, {32, 2}}, {f32, {32, 2}}});
    };
    return {
        {"matmul, src", multiplies(true)},
        {"matmul, weights", multiplies(false)},
        {"masked_select", accepts<masked_select>({.src = x, .mask = {boolean, {256, 256}}})},
        {"reduction", accepts<reduction>({.src = x})},
        {"softmax", accepts<softmax>({.src = x})},
        {"softmax_backward", accepts<softmax_backward>({.dst = x, .diff_dst = x})},
        {"cast_transpose", accepts<cast_transpose>({.src = x})},
        {"reorder, converting", accepts<reorder>({.src = x, .dst = f32})},
        {"reorder, copying", accepts<reorder>({.src = x, .dst = type})},
        {"quantize", accepts<quantize>({.src = x, .dst_quantization = {.scales = {f32, {256}}}})},
        {"eltwise", accepts<eltwise>({.src = x, .function = relu()})},
        {"binary", accepts<binary>({.src = x, .operand = x, .function = binary_function::add})},
        {"gated_activation", accepts<gated_activation>({.gate = x, .src = x})},
        {"layer_norm", accepts<layer_norm>({.src = x})},
        {"rms_norm", accepts<rms_norm>({.src = x})},
        {"gather", accepts<gather>({.table = x, .indices = {s32, {4}}})},
        {"scatter", accepts<scatter>({.src = x, .indices = {s32, {256}}, .dst = x})},
        {"top_k", accepts<top_k>({.src = x})},
        {"rope", accepts<rope>({.src = x, .positions = {s32, {256}}})},
        {"attention, query", accepts<attention>({.query = heads, .key = heads, .value = heads})},
        {"attention, key and value",
         accepts<attention>({.query = {f32, {1, 1, 32, 32}}, .key = heads, .value = heads})},
        {"convolution, src", accepts<convolution>({.src = images, .weights = others})},
        {"convolution, weights", accepts<convolution>({.src = others, .weights = images})},
        {"transposed_convolution, src", accepts<transposed_convolution>({.src = images, .weights = others})},
        {"transposed_convolution, weights", accepts<transposed_convolution>({.src = others, .weights = images})},
        {"pooling", accepts<pooling>({.src = images, .window = 2})},
        {"resampling", accepts<resampling>({.src = images, .output_size = 2})},
        {"group_norm", accepts<group_norm>({.src = images})},
        {"grouped_matmul, src", groups({type, rows.shape()}, {f32, stack.shape()})},
        {"grouped_matmul, weights", groups(rows, stack)},
        {"experts, src", mixes({type, rows.shape()}, f32)},
        {"experts, weights", mixes(rows, type)},
    };
}

/// The page's words for sets of types.
std::string expanded(std::string cell) {
    for (const auto& [word, types] :
         {std::pair<std::string, std::string>{"Bytes", "f64 Floats FP8 s8 u8 s16 u16 s32 u32 s64 u64 boolean"},
          {"Blocks", "q8_0 q4_0 q5_0 q4_k q5_k q6_k iq4_nl mxfp4"},
          {"Floats", "f32 bf16 f16"},
          {"FP8", "f8_e4m3 f8_e5m2 f8_e4m3_fnuz f8_e5m2_fnuz"}})
        if (const std::size_t place = cell.find(word); place != std::string::npos)
            cell.replace(place, word.size(), types);
    std::ranges::replace(cell, ',', ' ');
    return cell;
}

std::string documented_types(const std::string& row, int column) {
    std::istringstream lines{page};
    for (std::string line; std::getline(lines, line);) {
        std::istringstream cells{line};
        std::string cell;
        if (!line.starts_with("| " + row + " |"))
            continue;
        for (int skipped = 0; skipped < column + 3; ++skipped)
            std::getline(cells, cell, '|');
        return expanded(cell);
    }
    FAIL("docs/support.md has no row for ", row);
    return "";
}

void check_table() {
    const std::string name = tested_engine().name();
    const int column = name == "cpu" ? 0 : name.starts_with("cuda") ? 1 : 2;
    for (primlet_type id = PRIMLET_F32; primlet_type_name(id) != nullptr; ++id)
        for (const auto& [row, accepted] : rows_that_accept(static_cast<data_type>(id))) {
            const std::string word = std::string{" "} + primlet_type_name(id) + " ";
            const std::string where = std::string(row).append(" in").append(word);
            CHECK_MESSAGE((documented_types(row, column).find(word) != std::string::npos) == accepted, where);
        }
}

} // namespace

TEST_CASE("the support table is true of the CPU" * doctest::test_suite("manual")) { check_table(); }
TEST_CASE("the support table is true of a GPU" * doctest::test_suite("gpu")) { check_table(); }

} // namespace primlet::test
