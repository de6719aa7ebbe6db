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
        if (given.shapes.size() != 2 || given.shapes[0].size() < given.shapes[1].size())
            refuse("expected the shapes of src and of dst, with 1 for each reduced dimension, as in 64x128:64x1");
        auto [src, dst] = src_and_dst(values, given.shapes[0], padded(given.shapes[1], given.shapes[0].size()));
        if (name_.starts_with("arg"))
            dst.type = s64;
        desc_ = {.src = {src.type, src.shape},
                 .dst = {dst.type, dst.shape},
                 .algorithm = reduce{read_name(name_ == "mul" ? "product" : name_, names::reductions).value},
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

std::string replay(const traced_call& call) {
    static const std::map<std::string, std::string> benchdnn_names{{"product", "mul"},
                                                                   {"l1", "norm_lp_sum --p=1"},
                                                                   {"l2", "norm_lp_sum --p=2"},
                                                                   {"sum_of_squares", "norm_lp_power_p_sum --p=2"}};
    const std::string& algorithm = call.option("algorithm");
    const traced_tensor& src = call.tensor("src");
    const traced_tensor& dst = call.tensor("dst");
    const std::string* const listed = call.find_option("axis");
    const std::vector<std::string> axes = listed != nullptr ? split(*listed, 'x') : std::vector<std::string>{};
    const bool keeps_dims = read_bool(call.option("keep_dims"));

    // This driver's dst always keeps the reduced axes.
    dims shape;
    dims strides;
    for (std::int64_t axis = 0, own = 0, rank = std::ssize(src.shape); axis < rank; ++axis) {
        const bool is_reduced = axes.empty() || std::ranges::any_of(axes, [&](const std::string& each) {
                                    return (read_integer(each, -rank, rank - 1) + rank) % rank == axis;
                                });
        shape.push_back(is_reduced ? 1 : src.shape[axis]);
        strides.push_back(is_reduced ? 0 : dst.strides[own]);
        own += !is_reduced || keeps_dims ? 1 : 0;
    }
    return text("--sdt=", src.type, " --ddt=", dst.type,
                " --alg=", benchdnn_names.contains(algorithm) ? benchdnn_names.at(algorithm) : algorithm,
                " --strides=", src.strides_word(), ':', dims_word(strides), ' ', src.shape_word(), ':',
                dims_word(shape));
}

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
            make_problem<reduction_problem>, replay};
}

} // namespace primlet::perf
