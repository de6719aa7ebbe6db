#include "core/ops/post_ops.hpp"

#include "core/trace.hpp"

#include <cmath>

namespace primlet::core {
namespace {

struct function_facts {
    const char* name;
    int parameters; ///< How many of alpha and beta it reads.
};

constexpr std::array<function_facts, 21> functions{{
    {nullptr, 0}, {"relu", 1},   {"gelu_erf", 0}, {"gelu_tanh", 0}, {"swish", 1}, {"tanh", 0}, {"logistic", 0},
    {"clip", 2},  {"linear", 2}, {"sum", 1},      {"add", 0},       {"mul", 0},   {"sub", 0},  {"div", 0},
    {"min", 0},   {"max", 0},    {"exp", 0},      {"log", 0},       {"sqrt", 0},  {"abs", 0},  {"square", 0},
}};

} // namespace

const char* function_name(primlet_function function) { return functions[function].name; }

void check_function(const primlet_post_op& step, int place) {
    const auto owner = [=] { return place < 0 ? text("the operation") : text("post-op ", place); };
    if (step.function <= 0 || step.function >= static_cast<int>(functions.size()))
        invalid(owner(), " has the unknown function ", step.function, ", expected a primlet_function");
    const function_facts& facts = functions[step.function];
    // An unread parameter must be zero, so that a later release can give it a meaning.
    if ((facts.parameters < 1 && step.alpha != 0) || (facts.parameters < 2 && step.beta != 0))
        invalid(owner(), " (", facts.name, ") has alpha ", step.alpha, " and beta ", step.beta, ", expected 0 for ",
                facts.parameters < 1 ? "both" : "beta");
    if (step.function == PRIMLET_CLIP && !std::islessequal(step.alpha, step.beta))
        invalid(owner(), " (clip) has the range [", step.alpha, ", ", step.beta, "], expected low <= high");
}

post_op_chain checked_post_ops(std::span<const primlet_post_op> raw) {
    if (raw.size() > PRIMLET_MAX_POST_OPS)
        unsupported("post_ops has ", raw.size(), " entries, expected at most ", PRIMLET_MAX_POST_OPS);
    post_op_chain chain;
    for (const primlet_post_op& step : raw) {
        check_function(step, chain.size());
        chain.push_back(step);
    }
    return chain;
}

std::string perf_post_ops(const post_op_chain& chain, const arguments& args, int rank) {
    std::string joined;
    for (int index = 0; index < chain.size(); ++index) {
        const function_facts& facts = functions[chain[index].function];
        std::string entry = facts.name;
        if (facts.parameters >= 1)
            entry += text(':', chain[index].alpha);
        if (facts.parameters >= 2)
            entry += text(':', chain[index].beta);
        if (const tensor* operand = args.find(PRIMLET_ARG_POST_OP + index))
            entry += text(':', operand->type, ':', perf_mask(*operand, rank));
        std::erase(entry, '+'); // It joins entries, so 1e+10 is written 1e10.
        joined += text(index == 0 ? "" : "+", entry);
    }
    return joined;
}

} // namespace primlet::core
