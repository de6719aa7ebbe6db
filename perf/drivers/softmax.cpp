#include "oracle/softmax.hpp"
#include "drivers/attributes.hpp"
#include "drivers/driver.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace primlet::perf {
namespace {

softmax_algorithm read_algorithm(const std::string& word) {
    const std::string name = lower_case(word);
    if (is_one_of(name, "softmax softmax_accurate"))
        return softmax_algorithm::plain;
    if (is_one_of(name, "logsoftmax softmax_log"))
        return softmax_algorithm::log;
    if (!is_one_of(name, "softmax_inf_as_zero softmax_accurate_inf_as_zero"))
        refuse("got '", word, "', expected SOFTMAX, LOGSOFTMAX or SOFTMAX_INF_AS_ZERO");
    return softmax_algorithm::inf_as_zero;
}

int read_axis(const std::string& word) { return static_cast<int>(read_integer(word, -12, 11)); }

/// In both directions "src" names the first input. Going backward, that is the forward pass's output.
template <class Primitive>
class softmax_problem final : public plain_problem<Primitive> {
    static constexpr bool backward = std::is_same_v<Primitive, softmax_backward>;

public:
    softmax_problem(const option_values& values, const dims& shape)
        : algorithm_(read_algorithm(values.at("alg"))), axis_(read_axis(values.at("axis"))) {
        const auto [src, dst] = src_and_dst(values, shape, shape);
        const tensor_desc src_desc{src.type, shape};
        const tensor_desc dst_desc{dst.type, shape};
        if constexpr (backward) {
            this->desc_ = {
                .dst = dst_desc, .diff_dst = dst_desc, .diff_src = src_desc, .algorithm = algorithm_, .axis = axis_};
            this->operands_ = {{"src", dst}, {"gradient", dst}, {"dst", src, true}};
        } else {
            this->desc_ = {.src = src_desc, .dst = dst_desc, .algorithm = algorithm_, .axis = axis_};
            this->operands_ = {{"src", src}, {"dst", dst, true}};
        }
        axis_ += axis_ < 0 ? static_cast<int>(shape.size()) : 0;
        this->work_in_place_if(read_bool(values.at("inplace")), backward ? 1 : 0);
    }

    void fill(const tensor_set& tensors) const override {
        const oracle::host_tensor& input = tensors.at("src");
        const auto length = static_cast<double>(input.desc().shape()[axis_] + 1);
        if (!backward)
            input.fill_uniform(1, -6, 6);
        else if (algorithm_ == softmax_algorithm::log) // Rows that sum to about 1, as a forward pass leaves them.
            input.fill_uniform(1, -std::log(length) - 2, -std::log(length) + 1);
        else
            input.fill_uniform(1, 0, 2 / length);
        if (backward)
            tensors.at("gradient").fill_uniform(2);
        this->poison_dst(tensors);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        const tensor_set inputs = this->inputs_of(tensors);
        return oracle::check_softmax(algorithm_, axis_, inputs.at("src").view(), view_or_absent(inputs, "gradient"),
                                     tensors.at(this->output()).view(), thorough ? 2e6 : 2e5);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "softmax"},
                {"log", algorithm_ == softmax_algorithm::log},
                {"axis", axis_},
                {"output", this->output()}};
    }

private:
    [[nodiscard]] typename Primitive::args arguments(const tensor_set& tensors) const override {
        if constexpr (backward)
            return {.dst = tensors.at("src").view(),
                    .diff_dst = tensors.at("gradient").view(),
                    .diff_src = tensors.at(this->output()).view()};
        else
            return {.src = tensors.at("src").view(), .dst = tensors.at(this->output()).view()};
    }

    softmax_algorithm algorithm_;
    int axis_;
};

std::unique_ptr<problem> make_softmax(const option_values& values, const problem_shapes& given,
                                      const settings& /*how*/) {
    if (given.shapes.size() != 1)
        refuse("expected one shape, as in 64x128");
    const dims shape = with_minibatch(values, given.shapes[0]);
    if (is_backward(values.at("dir")))
        return std::make_unique<softmax_problem<softmax_backward>>(values, shape);
    return std::make_unique<softmax_problem<softmax>>(values, shape);
}

std::string replay(const traced_call& call) {
    const bool backward = call.op() == "softmax_backward";
    const std::string src = backward ? "diff_src" : "src";
    const std::string dst = backward ? "diff_dst" : "dst";
    const std::string& algorithm = call.option("algorithm");
    return text("--dir=", backward ? "BWD_D" : "FWD_D", " --sdt=", call.types({src}), " --ddt=", call.types({dst}),
                " --alg=", algorithm == "plain" ? "SOFTMAX" : "softmax_" + algorithm, " --axis=", call.option("axis"),
                " --inplace=", backward ? call.in_place(dst, src) : call.in_place(src, dst),
                " --strides=", call.strides({src, dst}), ' ', call.tensor(src).shape_word());
}

} // namespace

driver softmax_driver() {
    return {"softmax", "DIMS",
            with_attributes({{"dir", "FWD_D", "FWD_D|FWD_I|BWD_D\tForward or backward", is_backward},
                             type_option("sdt", "f32", "src or its gradient"),
                             type_option("ddt", "f32", "dst and its gradient"),
                             tag_option("stag", "src"),
                             tag_option("dtag", "dst"),
                             strides_option("S:D"),
                             {"alg", "SOFTMAX", "NAME\tSOFTMAX, LOGSOFTMAX or SOFTMAX_INF_AS_ZERO", read_algorithm},
                             {"axis", "1", "N\tThe axis that is normalised", read_axis},
                             minibatch_option(),
                             in_place_option()},
                            ""),
            make_softmax, replay};
}

driver softmax_backward_driver() { return softmax_driver(); }

} // namespace primlet::perf
