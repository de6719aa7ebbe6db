#include "core/ops/post_ops.hpp"

#include <primlet/names.hpp>

#include <cmath>

namespace primlet::core {

std::string_view function_name(primlet_function function) { return names::find(names::functions, function)->name; }

void check_function(const primlet_post_op& step, int place) {
    const auto owner = [=] { return place < 0 ? text("the operation") : text("post-op ", place); };
    const names::function_entry* const known = names::find(names::functions, step.function);
    if (known == nullptr)
        invalid(owner(), " has the unknown function ", step.function, ", expected a primlet_function");
    // An unread parameter must be zero, so that a later release can give it a meaning.
    if ((known->parameters < 1 && step.alpha != 0) || (known->parameters < 2 && step.beta != 0))
        invalid(owner(), " (", known->name, ") has alpha ", step.alpha, " and beta ", step.beta, ", expected 0 for ",
                known->parameters < 1 ? "both" : "beta");
    if (step.function == PRIMLET_CLIP && !std::islessequal(step.alpha, step.beta))
        invalid(owner(), " (clip) has the range [", step.alpha, ", ", step.beta, "], expected low <= high");
    if (step.function == PRIMLET_SOFTPLUS && step.alpha == 0)
        invalid(owner(), " (softplus) has alpha 0, expected one other than 0");
    if (step.function >= PRIMLET_HARDSIGMOID && !(std::isfinite(step.alpha) && std::isfinite(step.beta)))
        invalid(owner(), " (", known->name, ") has alpha ", step.alpha, " and beta ", step.beta,
                ", expected finite numbers");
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

} // namespace primlet::core
