#include "oracle/top_k.hpp"
#include "drivers/driver.hpp"
#include "oracle/formats.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

int read_axis(const std::string& word) { return static_cast<int>(read_integer(word, -12, 11)); }
std::int64_t read_k(const std::string& word) { return read_integer(word, 0); }
std::string read_order(const std::string& word) { return read_choice(word, "random rising falling"); }

class top_k_problem final : public plain_problem<top_k> {
public:
    top_k_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : order_(read_order(values.at("order"))) {
        if (given.shapes.size() != 1)
            refuse("expected one shape, as in 1x128256");
        const data_type type = read_type(values.at("dt"));
        const dims& shape = given.shapes[0];
        desc_ = {.src = {type, shape},
                 .indices = read_type(values.at("index-dt")),
                 .k = read_k(values.at("k")),
                 .axis = read_axis(values.at("axis")),
                 .largest = read_bool(values.at("largest"))};
        const auto rank = static_cast<int>(shape.size());
        if (desc_.axis < -rank || desc_.axis >= rank)
            refuse("the axis is ", desc_.axis, ", expected ", -rank, " to ", rank - 1);
        dims kept = shape;
        std::int64_t& along = kept[(desc_.axis + rank) % rank];
        if (desc_.k > along)
            refuse("k is ", desc_.k, ", expected at most the axis's ", along, " elements");
        along = desc_.k;
        operands_ = {{"src", layout_of("src", type, shape, values.at("tag"), read_strides(values.at("strides"), 1)[0])},
                     {"dst", {type, kept}, true},
                     {"indices", {desc_.indices.type(), kept}, true}};
    }

    [[nodiscard]] workload cost() const override { return {.bytes = bytes_of(operands_)}; }

    void fill(const tensor_set& tensors) const override {
        const oracle::host_tensor& src = tensors.at("src");
        const std::size_t step = src.arrangement().element_bytes();
        const double slope = (order_ == "rising" ? 1 : -1) / static_cast<double>(src.size_bytes() + 1);
        if (order_ == "random")
            src.fill_uniform(1, -6, 6);
        else
            for (std::size_t at = 0; at < src.size_bytes(); at += step)
                oracle::encode(src.desc().type(), slope * static_cast<double>(at), src.begin() + at);
        tensors.at("dst").poison();
        tensors.at("indices").poison();
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_top_k(desc_, arguments(tensors), thorough ? 2e6 : 2e5);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "top_k"}, {"k", desc_.k}, {"axis", desc_.axis}, {"largest", desc_.largest}};
    }

private:
    [[nodiscard]] top_k::args arguments(const tensor_set& tensors) const override {
        return {tensors.at("src").view(), tensors.at("dst").view(), tensors.at("indices").view()};
    }

    std::string order_;
};

std::string replay(const traced_call& call) {
    return text("--dt=", call.types({"src"}), " --index-dt=", call.types({"indices"}), " --k=", call.option("k"),
                " --axis=", call.option("axis"), " --largest=", call.truth("largest"),
                " --strides=", call.strides({"src"}), ' ', call.tensor("src").shape_word());
}

} // namespace

driver top_k_driver() {
    return {"top-k",
            "DIMS",
            {type_option("dt", "f32", "src and dst"),
             type_option("index-dt", "s64", "the indices"),
             tag_option("tag", "src"),
             strides_option("S"),
             {"k", "1", "N\tHow many elements it keeps", read_k},
             {"axis", "-1", "N\tThe axis that it selects along", read_axis},
             {"largest", "true", "BOOL\tWhether it keeps the largest or the smallest", read_bool},
             {"order", "random", "random|rising|falling\tThe values of src, along its memory", read_order}},
            make_problem<top_k_problem>,
            replay};
}

} // namespace primlet::perf
