#include "drivers/driver.hpp"
#include "oracle/conversion.hpp"
#include "oracle/formats.hpp"

#include <primlet/cast_transpose.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

std::string read_copies(const std::string& word) { return read_choice(word, "both plain transposed none"); }

class cast_transpose_problem final : public plain_problem<cast_transpose> {
public:
    cast_transpose_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/) {
        if (given.shapes.size() != 1 || given.shapes[0].size() != 2)
            refuse("expected the shape of a matrix, as in 1024x768");
        const dims& shape = given.shapes[0];
        const data_type fp8 = read_type(values.at("ddt"));
        const std::vector<dims> strides = read_strides(values.at("strides"), 3);
        desc_ = {.src = {read_type(values.at("sdt")), shape},
                 .dst = fp8,
                 .saturate = read_bool(values.at("saturate")),
                 .adapt_tiles = read_bool(values.at("adapt-tiles"))};
        operands_ = {{"src", layout_of("src", desc_.src.type(), shape, "ab", strides[0])},
                     {"scale", {f32, {}}},
                     {"amax", {f32, {}}, true},
                     {"scale_inverse", {f32, {}}, true}};
        if (is_one_of(values.at("copies"), "both plain"))
            operands_.push_back({"dst", layout_of("dst", fp8, shape, "ab", strides[1]), true});
        if (is_one_of(values.at("copies"), "both transposed"))
            operands_.push_back(
                {"dst_transposed", layout_of("dst_transposed", fp8, {shape[1], shape[0]}, "ab", strides[2]), true});
    }

    void fill(const tensor_set& tensors) const override {
        for (const auto& [name, tensor] : tensors)
            tensor.poison();
        tensors.at("src").fill_uniform(1, -3, 3);
        tensors.at("scale").fill_uniform(1, scale, scale);
        tensors.at("amax").fill_uniform(1, 0, 0);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        const cast_transpose::args done = arguments(tensors);
        const auto scalar = [](const const_view& tensor) { return oracle::element_reader{tensor}[0]; };
        oracle::mismatch found = oracle::estimate{oracle::amax_of(done.src, 0)}.compare("amax", {}, scalar(done.amax));
        if (!found)
            found = oracle::estimate{1 / scale}.compare("scale_inverse", {}, scalar(done.scale_inverse));
        for (const const_view& copy :
             {const_view{done.dst}, done.dst_transposed ? oracle::transposed(done.dst_transposed) : const_view{}})
            if (copy && !found)
                found = oracle::check_fp8_copy(done.src, scale, copy, desc_.saturate, thorough ? 5e5 : 5e4);
        return found;
    }

    [[nodiscard]] nlohmann::json describe() const override { return {{"op", "cast_transpose"}}; }

private:
    static constexpr float scale = 73.3F;

    [[nodiscard]] cast_transpose::args arguments(const tensor_set& tensors) const override {
        return {.src = tensors.at("src").view(),
                .scale = tensors.at("scale").view(),
                .dst = view_or_absent(tensors, "dst"),
                .dst_transposed = view_or_absent(tensors, "dst_transposed"),
                .amax = tensors.at("amax").view(),
                .scale_inverse = tensors.at("scale_inverse").view()};
    }
};

std::string replay(const traced_call& call) {
    static constexpr std::array copies{"none", "plain", "transposed", "both"};
    const traced_tensor* const plain = call.find_tensor("dst");
    const traced_tensor* const transposed = call.find_tensor("dst_transposed");
    const traced_tensor* const either = plain != nullptr ? plain : transposed;
    return text("--sdt=", call.types({"src"}), " --ddt=", either != nullptr ? either->type : "",
                " --saturate=", call.truth("saturate"), " --adapt-tiles=", call.truth("adapt_tiles"),
                " --copies=", copies[(plain != nullptr ? 1 : 0) + (transposed != nullptr ? 2 : 0)],
                " --strides=", call.strides({"src", "dst", "dst_transposed"}), ' ', call.tensor("src").shape_word());
}

} // namespace

driver cast_transpose_driver() {
    return {"cast-transpose",
            "RxC",
            {type_option("sdt", "f32", "src"),
             type_option("ddt", "f8_e4m3", "both copies"),
             {"saturate", "true", "true|false\tWhether too large a value becomes the largest", read_bool},
             {"adapt-tiles", "true", "true|false\tWhether a small matrix takes smaller tiles", read_bool},
             {"copies", "both", "NAME\tboth, plain, transposed or none", read_copies},
             strides_option("S:D:T")},
            make_problem<cast_transpose_problem>,
            replay};
}

} // namespace primlet::perf
