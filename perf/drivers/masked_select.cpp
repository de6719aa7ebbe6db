#include "oracle/masked_select.hpp"
#include "drivers/driver.hpp"

#include <primlet/masked_select.hpp>

#include <nlohmann/json.hpp>

#include <cmath>

namespace primlet::perf {
namespace {

double read_density(const std::string& word) {
    const double density = read_real(word);
    if (!(density >= 0 && density <= 1))
        refuse("got ", word, ", expected 0 to 1");
    return density;
}

std::int64_t read_capacity(const std::string& word) { return word == "all" ? INT64_MAX : read_integer(word, 0); }

class masked_select_problem final : public plain_problem<masked_select> {
public:
    masked_select_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : density_(read_density(values.at("density"))) {
        if (given.shapes.size() > 2)
            refuse("expected the shape of src and perhaps of the mask, as in 1024x1000 or 1024x1000:1024x1");
        const data_type type = read_type(values.at("dt"));
        const std::vector<dims> strides = read_strides(values.at("strides"), 3);
        desc_ = {.src = {type, given.shapes.front()}, .mask = {boolean, given.shapes.back()}};
        validate(); // The element count below must not overflow.

        shape_ = oracle::broadcast_shape(desc_.src.shape(), desc_.mask.shape());
        capacity_ = std::min(read_capacity(values.at("capacity")), oracle::element_count(shape_));
        operands_ = {{"src", layout_of("src", type, desc_.src.shape(), "abx", strides[0])},
                     {"mask", layout_of("the mask", boolean, desc_.mask.shape(), "abx", strides[1])},
                     {"dst", layout_of("dst", type, {capacity_}, "abx", strides[2]), true},
                     {"count", {s64, {}}, true}};
    }

    /// The mask, the cache lines of src that hold a selected element, and the output.
    [[nodiscard]] workload cost() const override {
        const oracle::layout& src = operands_[0].arrangement;
        const oracle::layout& mask = operands_[1].arrangement;
        const double flags_per_line = mask.shape[mask.shape.size() - 1] == 1 ? 1 : 64.0 / src.element_bytes();
        const double lines_needed = capacity_ == 0 ? 0 : 1 - std::pow(1 - density_, flags_per_line);
        const double written =
            std::min(static_cast<double>(oracle::element_count(shape_)) * density_, static_cast<double>(capacity_));
        const auto src_bytes = static_cast<double>(oracle::element_count(src.shape) * src.element_bytes());
        return {.bytes = static_cast<double>(oracle::element_count(mask.shape)) + src_bytes * lines_needed +
                         written * src.element_bytes(),
                .copies = true};
    }

    void fill(const tensor_set& tensors) const override {
        tensors.at("src").fill_random_bits(1);
        tensors.at("mask").fill_mask(2, density_);
        tensors.at("dst").poison();
        tensors.at("count").poison();
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool /*thorough*/) const override {
        return oracle::check_masked_select(tensors.at("src").view(), tensors.at("mask").view(), tensors.at("dst"),
                                           *reinterpret_cast<const std::int64_t*>(tensors.at("count").begin()));
    }

    [[nodiscard]] nlohmann::json describe() const override { return {{"op", "masked_select"}}; }

private:
    [[nodiscard]] masked_select::args arguments(const tensor_set& tensors) const override {
        return {.src = tensors.at("src").view(),
                .mask = tensors.at("mask").view(),
                .dst = tensors.at("dst").view(),
                .count = tensors.at("count").view()};
    }

    double density_;
    dims shape_;
    std::int64_t capacity_ = 0;
};

std::string replay(const traced_call& call) {
    const traced_tensor& src = call.tensor("src");
    const traced_tensor& mask = call.tensor("mask");
    const traced_tensor* const dst = call.find_tensor("dst");
    const std::size_t rank = std::max(src.rank(), mask.rank());
    const std::int64_t capacity = dst != nullptr ? dst->shape[0] : 0;
    std::string options = text("--dt=", src.type, " --strides=", call.strides({"src", "mask"}, rank), ':',
                               capacity > 1 ? dst->strides_word() : "1");

    // A call that was captured into a graph has no count yet.
    if (const std::string& counted = call.tensor("count").contents; !counted.empty()) {
        const std::int64_t count = read_integer(counted, 0);
        const dims own = aligned_right(src.shape, rank, 1);
        const dims other = aligned_right(mask.shape, rank, 1);
        double elements = 1;
        for (std::size_t axis = 0; axis < rank; ++axis)
            elements *= static_cast<double>(own[axis] == 1 ? other[axis] : own[axis]);
        options += text(" --density=", elements == 0 ? 0 : static_cast<double>(count) / elements,
                        capacity < count ? text(" --capacity=", capacity) : "");
    }
    return text(options, ' ', src.shape_word(rank), ':', mask.shape_word(rank));
}

} // namespace

driver masked_select_driver() {
    return {"masked-select",
            "SRC[:MASK]",
            {type_option("dt", "f32", "the elements"),
             {"density", "0.5", "P\tThe share of the mask that is set", read_density},
             {"capacity", "all", "N\tLength of dst; 0 only counts", read_capacity},
             strides_option("S:M:D")},
            make_problem<masked_select_problem>,
            replay};
}

} // namespace primlet::perf
