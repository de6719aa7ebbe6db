#include "oracle/scatter.hpp"
#include "drivers/driver.hpp"
#include "oracle/formats.hpp"

#include <nlohmann/json.hpp>

#include <numeric>

namespace primlet::perf {
namespace {

std::int64_t read_axes(const std::string& word) { return read_integer(word, 0, PRIMLET_MAX_RANK); }
std::int64_t read_run(const std::string& word) { return read_integer(word, 1); }
std::int64_t read_mask(const std::string& word) { return read_integer(word, 0, (1 << PRIMLET_MAX_RANK) - 1); }

dims first_of(const dims& shape, std::size_t axes) {
    return std::ranges::subrange(shape.begin(), shape.begin() + axes);
}

class scatter_problem final : public plain_problem<scatter> {
public:
    scatter_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : run_(read_run(values.at("run"))) {
        const std::size_t picked = read_axes(values.at("index-axes"));
        if (given.shapes.size() != 2 || picked > given.shapes[0].size() ||
            given.shapes[0].size() - picked >= given.shapes[1].size())
            refuse("expected the shapes of src and of dst, which end in the same row, as in 512x8x64:256x16x8x64");
        const dims& src = given.shapes[0];
        const dims& dst = given.shapes[1];
        slots_ = first_of(dst, dst.size() - (src.size() - picked));
        const std::vector<data_type> types = read_types(values.at("dt"), 2);
        const std::vector<dims> strides = read_strides(values.at("strides"), 2);
        desc_ = {.src = {types[0], src},
                 .indices = {read_type(values.at("index-dt")), first_of(src, picked)},
                 .dst = {types[1], dst},
                 .finds_scales = read_bool(values.at("finds-scales"))};
        operands_ = {{"src", layout_of("src", types[0], src, values.at("stag"), strides[0])},
                     {"indices", {desc_.indices.type(), desc_.indices.shape()}},
                     {"dst", layout_of("dst", types[1], dst, values.at("dtag"), strides[1]), true}};

        const data_type scales = read_optional_type(values.at("scales-dt"));
        if (scales == data_type{} && !desc_.finds_scales)
            return;
        const std::int64_t mask = desc_.finds_scales ? -1 : read_mask(values.at("scales-mask"));
        dims shape = dst;
        for (std::size_t axis = 0; axis < shape.size(); ++axis)
            if ((mask >> axis & 1) == 0 || axis == shape.size() - 1)
                shape[axis] = 1;
        desc_.dst_scales = {scales == data_type{} ? f32 : scales, shape};
        operands_.push_back({"dst_scales",
                             layout_of("dst's scales", desc_.dst_scales.type(), shape, values.at("dtag"), {}),
                             desc_.finds_scales});
    }

    [[nodiscard]] workload cost() const override {
        const oracle::layout rows_written{desc_.dst.type(), desc_.src.shape()};
        return {.bytes = bytes_of({operands_[0], operands_[1], {"", rows_written}}), .copies = true};
    }

    void fill(const tensor_set& tensors) const override {
        tensors.at("src").fill_typical(1);
        fill_slots(tensors.at("indices"));
        tensors.at("dst").poison();
        if (desc_.finds_scales)
            tensors.at("dst_scales").poison();
        else if (desc_.dst_scales)
            tensors.at("dst_scales").fill_uniform(2, 0.005, 0.02);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_scatter(arguments(tensors), thorough ? 2e5 : 2e4);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "scatter"}, {"finds_scales", desc_.finds_scales}};
    }

private:
    /// Runs of neighbouring slots, spread over dst. None comes again until all have been used.
    void fill_slots(const oracle::host_tensor& indices) const {
        const std::int64_t slots = oracle::element_count(slots_);
        const std::int64_t run = std::clamp<std::int64_t>(slots, 1, run_);
        const std::int64_t runs = std::max<std::int64_t>(slots / run, 1);
        auto jump = static_cast<std::int64_t>(0.618 * static_cast<double>(runs));
        while (std::gcd(jump, runs) != 1)
            ++jump;
        const std::size_t step = indices.arrangement().element_bytes();
        for (std::int64_t position = 0, current = 0; position * step < indices.size_bytes(); ++position) {
            current = position % run == 0 ? (current + jump) % runs : current;
            const std::int64_t slot = slots == 0 ? -1 : current * run + position % run;
            oracle::encode(desc_.indices.type(), static_cast<double>(slot), indices.begin() + position * step);
        }
    }

    [[nodiscard]] scatter::args arguments(const tensor_set& tensors) const override {
        scatter::args all{tensors.at("src").view(), tensors.at("indices").view(), tensors.at("dst").view()};
        if (desc_.finds_scales)
            all.found_scales = tensors.at("dst_scales").view();
        else if (desc_.dst_scales)
            all.dst_scales = tensors.at("dst_scales").view();
        return all;
    }

    std::int64_t run_;
    dims slots_;
};

std::string replay(const traced_call& call) {
    std::string scaling;
    if (const traced_tensor* const scales = call.find_tensor("dst_scales"))
        scaling =
            text(" --scales-dt=", scales->type,
                 call.option("quantize_src") != "0" ? " --finds-scales=true"
                                                    : text(" --scales-mask=", scales->mask(call.tensor("dst").rank())));
    return text("--dt=", call.types({"src", "dst"}), " --index-dt=", call.types({"indices"}),
                " --index-axes=", call.tensor("indices").rank(), scaling, " --strides=", call.strides({"src", "dst"}),
                ' ', call.tensor("src").shape_word(), ':', call.tensor("dst").shape_word());
}

} // namespace

driver scatter_driver() {
    return {"scatter",
            "SRC:DST",
            {types_option("dt", "S:D", "src and dst"),
             type_option("index-dt", "s32", "the indices"),
             tag_option("stag", "src"),
             tag_option("dtag", "dst and its scales"),
             strides_option("S:D"),
             {"index-axes", "1", "N\tHow many of src's axes the indices have", read_axes},
             {"run", "1", "N\tHow many neighbouring rows go to neighbouring slots", read_run},
             {"scales-dt", "undef", "TYPE\tOf dst's scales, if it has any", read_optional_type},
             {"scales-mask", "0", "N\tBit i is set if given scales vary along axis i of dst", read_mask},
             {"finds-scales", "false", "BOOL\tWhether the call finds a scale for each vector", read_bool}},
            make_problem<scatter_problem>,
            replay};
}

} // namespace primlet::perf
