#include "oracle/experts.hpp"

#include "oracle/blocks.hpp"
#include "oracle/factors.hpp"

#include <primlet/views.hpp>

#include <cmath>
#include <numeric>

namespace primlet::oracle {
namespace {

using std::int64_t;

/// One of the two products of experts.
class projection {
public:
    projection(const experts::desc& desc, data_type src, const quantized_view& weights)
        : depth_(weights.tensor.shape()[1]), columns_(weights.tensor.shape()[2]), weights_(weights, 3, 1, depth_),
          quantize_src_(is_integer(weights.tensor.type()) || has_blocks(weights.tensor.type()) ? desc.quantize_src : 0),
          error_(product_error({.src = {const_view{nullptr, {src, {0}}, {1}}},
                                .weights = weights,
                                .quantize_src = quantize_src_,
                                .math = desc.math},
                               depth_)) {}

    /// Each element of the row may be off by its `doubt`.
    std::vector<estimate> of(int64_t expert, const std::vector<double>& row, const std::vector<double>& doubts) {
        std::vector<estimate> results;
        for (int64_t index = 0; index < columns_; ++index) {
            weights_.through({expert, 0, index});
            results.push_back(weights_.times(row, error_));
            results.back().tolerance += weights_.times(doubts, 1 + error_).tolerance;
        }
        return results;
    }

    std::vector<estimate> of_exact(int64_t expert, std::vector<double> row) {
        round_to_int8(row, quantize_src_);
        return of(expert, row, {});
    }

    /// An inexact value may round to either of two codes, so quantising it adds half a step to its doubt.
    std::vector<estimate> of_inexact(int64_t expert, const std::vector<estimate>& given) {
        std::vector<double> row;
        std::vector<double> doubts;
        for (const estimate& each : given) {
            row.push_back(each.value);
            doubts.push_back(each.tolerance);
        }
        const int64_t group = quantize_src_ < 0 ? depth_ : quantize_src_;
        for (int64_t first = 0; first < depth_ && group > 0; first += group) {
            const int64_t end = std::min(first + group, depth_);
            double most = 0;
            for (int64_t k = first; k < end; ++k)
                most = std::max(most, std::abs(row[k]) + doubts[k]);
            for (int64_t k = first; k < end; ++k)
                doubts[k] += most * (0.5 / 127 + 4 * epsilon);
        }
        return of(expert, row, doubts);
    }

private:
    int64_t depth_;
    int64_t columns_;
    factor_line weights_;
    int64_t quantize_src_;
    double error_;
};

/// function(gate) * up, from the gate's columns and then up's.
std::vector<estimate> gated(const primlet_post_op& function, const std::vector<estimate>& both, data_type type) {
    std::vector<estimate> hidden(both.size() / 2);
    for (std::size_t index = 0; index < hidden.size(); ++index) {
        const estimate gate = apply(function, both[index]);
        const estimate& up = both[hidden.size() + index];
        estimate product = apply({PRIMLET_MUL, 0, 0}, gate, up.value);
        product.tolerance += (std::abs(gate.value) + gate.tolerance) * up.tolerance;
        hidden[index] = product.stored_as(type);
        if (gate.is_open)
            hidden[index].tolerance = std::numeric_limits<float>::max();
    }
    return hidden;
}

} // namespace

mismatch check_grouped_matmul(const product_inputs& inputs, std::span<const int64_t> group_sizes,
                              const quantized_view& dst, double budget) {
    if (element_count(dst.tensor.shape()) == 0)
        return {};
    const int64_t depth = inputs.src.tensor.shape()[1];
    factor_line src{inputs.src, 2, 1, depth};
    factor_line weights{inputs.weights, 3, 1, depth};
    std::vector<int64_t> ends(group_sizes.size());
    std::partial_sum(group_sizes.begin(), group_sizes.end(), ends.begin());
    return check_elements(
        dst.tensor, std::max(budget / static_cast<double>(depth + 200), 64.0), [&](const dims& index) {
            const int64_t group = std::ranges::upper_bound(ends, index[0]) - ends.begin();
            product_inputs own = inputs;
            if (own.bias && own.bias.shape().size() == 2 && own.bias.shape()[0] > 1)
                own.bias = pick(own.bias, 0, group);
            const std::span<double> row = src.through(index);
            round_to_int8(row, inputs.quantize_src);
            weights.through({group, 0, index[1]});
            return epilogue{own, dst}.compare(weights.times(row, product_error(inputs, depth)), index);
        });
}

mismatch check_experts(const experts::desc& desc, const experts::args& args, double budget) {
    const data_type hidden_type = args.src.type() == bf16 ? bf16 : f32;
    projection gate_up{
        desc, args.src.type(), {args.weights.plain, args.weights_quantization, desc.weights_quantization.groups}};
    projection down{desc,
                    hidden_type,
                    {args.down_weights.plain, args.down_weights_quantization, desc.down_weights_quantization.groups}};
    const auto row_of = [](const const_view& matrix, const dims& first) {
        return strided_values{matrix, matrix.shape()}.row(first, 1);
    };
    const int64_t inner_width = args.down_weights.plain.shape()[1];
    const auto work_of_element = static_cast<double>(3 * inner_width * args.indices.shape()[1] + 1);
    return check_rows(args.dst, 1, budget / work_of_element, [&](const dims& first) {
        const std::vector<double> chosen = row_of(args.indices, first);
        const std::vector<double> routing = row_of(args.routing, first);
        std::vector<estimate> sums(args.dst.shape()[1]);
        for (std::size_t choice = 0; choice < chosen.size(); ++choice) {
            const auto expert = static_cast<int64_t>(chosen[choice]);
            if (expert == -1)
                continue;
            const std::vector<estimate> results = down.of_inexact(
                expert, gated(desc.function.raw, gate_up.of_exact(expert, row_of(args.src, first)), hidden_type));
            // The order of the sum is the library's, so each term may pass through every rounding.
            const double roundings = static_cast<double>(chosen.size() + 1) * epsilon;
            for (std::size_t column = 0; column < sums.size(); ++column) {
                const estimate term = apply({PRIMLET_MUL, 0, 0}, results[column], routing[choice]);
                sums[column].value += term.value;
                sums[column].tolerance += term.tolerance + roundings * std::abs(term.value);
            }
        }
        return compare_row("dst", args.dst, first, 1, sums);
    });
}

} // namespace primlet::oracle
