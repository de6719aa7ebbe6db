#include "oracle/resampling.hpp"
#include "drivers/attributes.hpp"
#include "drivers/image.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

const names::entry& read_kind(const std::string& word) {
    return read_name(without_prefix(word, "resampling"), names::interpolations);
}

const names::entry& read_coordinates(const std::string& word) { return read_name(word, names::coordinate_maps); }

class resampling_problem final : public plain_problem<resampling> {
public:
    resampling_problem(const option_values& values, const problem_shapes& shapes, const settings& how)
        : kind_(read_kind(values.at("alg"))), coordinates_(read_coordinates(values.at("coordinates"))),
          any_layout_(leaves_layouts_open(values, how)) {
        const image_descriptor given{values, shapes};
        const std::vector<data_type> types{read_type(values.at("sdt")), read_type(values.at("ddt"))};
        desc_ = {.src = {types[0], given.src_shape()},
                 .dst = types[1],
                 .kind = interpolation{kind_.value},
                 .output_size = given.each_axis('o'),
                 .coordinates = coordinate_map{coordinates_.value}};
        if (types[0] != types[1])
            skip("primlet's resampling keeps the type of src");
        operands_ =
            image_operands(values, types, desc_.src.shape(), given.shape(given.number("ic"), desc_.output_size));
    }

    void fill(const tensor_set& tensors) const override {
        tensors.at("src").fill_typical(1);
        poison_dst(tensors);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_resampling(desc_, arguments(tensors), thorough ? 1e5 : 2e4);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "resampling"},
                {"algorithm", kind_.name},
                {"coordinates", coordinates_.name},
                {"any_layout", any_layout_}};
    }

private:
    [[nodiscard]] resampling::args arguments(const tensor_set& tensors) const override {
        return {tensors.at("src").view(), tensors.at("dst").view()};
    }

    names::entry kind_;
    names::entry coordinates_;
    bool any_layout_;
};

/// The output size stands in for a scale factor.
std::string replay(const traced_call& call) {
    return text("--alg=", call.option("algorithm"), " --coordinates=", call.option("coordinates"),
                " --sdt=", call.types({"src"}), " --ddt=", call.types({"dst"}),
                " --strides=", call.strides({"src", "dst"}), ' ', replay_image(call, true));
}

} // namespace

driver resampling_driver() {
    return {"resampling",
            "[mbN]icNihNohN",
            with_attributes(
                {direction_option(),
                 type_option("sdt", "f32", "src"),
                 type_option("ddt", "f32", "dst"),
                 tags_option("tag", "S:D", "src and dst; any is channels-last"),
                 strides_option("S:D"),
                 {"alg", "nearest", "nearest|linear\tHow a pixel follows from those around it", read_kind},
                 {"coordinates", "half_pixel", "NAME\thalf_pixel, align_corners or asymmetric", read_coordinates},
                 minibatch_option()},
                ""),
            make_problem<resampling_problem>,
            replay,
            resized_image_keys};
}

} // namespace primlet::perf
