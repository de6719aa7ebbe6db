#include "oracle/reduction.hpp"
#include "drivers/attributes.hpp"
#include "drivers/driver.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace primlet::perf {
namespace {

std::string read_algorithm(const std::string& word) {
    const std::string name = lower_case(word);
    return read_choice(
        name.starts_with("reduction_") ? name.substr(10) : name,
        "sum mean max min mul argmax argmin norm_lp_sum norm_lp_max norm_lp_power_p_sum norm_lp_power_p_max");
}

/// benchdnn's norms add eps, or take the larger of it and the sum. With 0 the two are the same.
std::string plain_name(const option_values& values) {
    std::string name = read_algorithm(values.at("alg"));
    if (!name.starts_with("norm"))
        return name;
    const double p = read_real(values.at("p"));
    if (read_real(values.at("eps")) != 0)
        skip("primlet's norms have no eps");
    if (p != 1 && p != 2)
        skip("primlet's norms have a p of 1 or 2");
    return p == 1 ? "l1" : name.starts_with("norm_lp_power") ? "sum_of_squares" : "l2";
}

class reduction_problem final : public plain_problem<reduction> {
public:
    reduction_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : name_(plain_name(values)) {
        static const std::map<std::string, reduce> algorithms{
            {"sum", reduce::sum},       {"mean", reduce::mean},
            {"max", reduce::max},       {"min", reduce::min},
            {"mul", reduce::product},   {"l1", reduce::l1},
            {"l2", reduce::l2},         {"sum_of_squares", reduce::sum_of_squares},
            {"argmax", reduce::argmax}, {"argmin", reduce::argmin}};
        if (given.shapes.size() != 2 || given.shapes[0].size() < given.shapes[1].size())
            refuse("expected the shapes of src and of dst, with 1 for each reduced dimension, as in 64x128:64x1");
        auto [src, dst] = src_and_dst(values, given.shapes[0], padded(given.shapes[1], given.shapes[0].size()));
        if (name_.starts_with("arg"))
            dst.type = s64;
        desc_ = {.src = {src.type, src.shape},
                 .dst = {dst.type, dst.shape},
                 .algorithm = algorithms.at(name_),
                 .keep_dims = true};

        // An axis of size 1 counts only where that makes it all axes, or the only one.
        const bool all = std::ranges::all_of(dst.shape, [](std::int64_t size) { return size == 1; });
        for (std::int64_t axis = 0; axis < std::ssize(src.shape); ++axis)
            if (dst.shape[axis] == 1 && (all || src.shape[axis] != 1))
                desc_.axes.push_back(axis);
        if (desc_.axes.empty() && std::ranges::count(dst.shape, 1) == 0)
            refuse("expected a 1 in dst for each reduced dimension");
        if (desc_.axes.empty())
            desc_.axes.push_back(std::ranges::find(dst.shape, 1) - dst.shape.begin());
        operands_ = {{"src", src}, {"dst", dst, true}};
    }

    [[nodiscard]] workload cost() const override { return {.bytes = bytes_of(operands_)}; }

    void fill(const tensor_set& tensors) const override {
        // A long product stays in range only if its factors are close to 1.
        const double spread = 0.5 / std::sqrt(bytes_of({operands_[0]}) / (bytes_of({operands_[1]}) + 1) + 1);
        desc_.algorithm == reduce::product ? tensors.at("src").fill_uniform(1, 1 - spread, 1 + spread)
                                           : tensors.at("src").fill_uniform(1);
        tensors.at("dst").poison();
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_reduction(desc_.algorithm, tensors.at("src").view(), tensors.at("dst").view(),
                                       thorough ? 2e7 : 1e6);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "reduction"}, {"algorithm", name_}, {"axes", desc_.axes}};
    }

private:
    [[nodiscard]] reduction::args arguments(const tensor_set& tensors) const override {
        return {.src = tensors.at("src").view(), .dst = tensors.at("dst").view()};
    }

    std::string name_;
};

} // namespace

driver reduction_driver() {
    return {"reduction", "SRC:DST, where reduced dimensions are 1",
            with_attributes(
                {type_option("sdt", "f32", "src"),
                 type_option("ddt", "f32", "dst; argmax and argmin use s64"),
                 tag_option("stag", "src"),
                 tag_option("dtag", "dst"),
                 strides_option("S:D"),
                 {"alg", "sum", "NAME\tsum, mean, max, min, mul, argmax, argmin, norm_lp_sum or norm_lp_power_p_sum",
                  read_algorithm},
                 {"p", "1", "1|2\tThe power of a norm", read_real},
                 {"eps", "0", "", read_real}},
                ""),
            make_problem<reduction_problem>};
}

} // namespace primlet::perf
