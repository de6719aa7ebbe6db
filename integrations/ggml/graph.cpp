#include "graph.hpp"

#include "buffer.hpp"
#include "step.hpp"
#include "tensors.hpp"

#include <ggml-cpu.h>

namespace primlet::ggml {
namespace {

/// The longer patterns come first.
constexpr std::array rules{match_gated_products,  match_product_and_sum, match_product,    match_mixture,
                           match_chosen_products, match_attention,       match_scaled_norm};

/// A fork, and a barrier after each node, take longer than one thread needs for so many elements.
constexpr std::int64_t most_serial_elements = 32768;

/// A step, and the nodes from `first` up to `end` that it stands for.
struct placed_step : step {
    int first;
    int end;
};

/// The first step from this node on that is acceptable.
std::optional<placed_step> next_step(const ggml_cgraph& graph, int from, bool (*is_acceptable)(const step&)) {
    for (int first = from; first < graph.n_nodes; ++first) {
        if (!cursor::computes(*graph.nodes[first]))
            continue;
        for (const rule match : rules) {
            cursor at{graph, first};
            if (std::optional<step> found = match(at); found && is_acceptable(*found))
                return placed_step{std::move(*found), first, at.index()};
        }
    }
    return {};
}

/// It may not, in a graph that was allocated without ggml's scheduler.
bool keeps_inputs(const step& found) {
    return std::ranges::none_of(found.inputs, [&](const ggml_tensor* input) {
        return input != nullptr && share_memory(*input, *found.result);
    });
}

/// For an operation whose time is not simply in proportion to these, it is too many for one thread.
std::int64_t elements_of(const ggml_tensor& node) {
    switch (node.op) {
    case GGML_OP_SET_ROWS:
    case GGML_OP_SUM_ROWS: return ggml_nelements(node.src[0]);
    case GGML_OP_ADD:
    case GGML_OP_ADD_ID:
    case GGML_OP_ARGSORT:
    case GGML_OP_CLAMP:
    case GGML_OP_CONT:
    case GGML_OP_CPY:
    case GGML_OP_DIV:
    case GGML_OP_GET_ROWS:
    case GGML_OP_GLU:
    case GGML_OP_MUL:
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM:
    case GGML_OP_ROPE:
    case GGML_OP_SCALE:
    case GGML_OP_SOFT_MAX:
    case GGML_OP_UNARY: return ggml_nelements(&node);
    default: return most_serial_elements + 1;
    }
}

/// Gives the nodes from `first` up to `end` to ggml.
ggml_status fall_back(const ggml_cgraph& graph, int first, int end, ggml_backend_t fallback, int threads) {
    std::int64_t elements = 0;
    for (const ggml_tensor* node : std::span{graph.nodes + first, graph.nodes + end}) {
        if (!cursor::computes(*node))
            continue;
        elements += elements_of(*node);
        for (const ggml_tensor* source : node->src)
            if (stored_weights* const stored = source != nullptr ? stored_weights_of(*source) : nullptr)
                stored->keep_plain();
    }
    if (elements == 0)
        return GGML_STATUS_SUCCESS;
    ggml_cgraph part = graph;
    part.nodes += first;
    part.n_nodes = end - first;
    ggml_backend_cpu_set_n_threads(fallback, elements > most_serial_elements ? threads : 1);
    return ggml_backend_graph_compute(fallback, &part);
}

} // namespace

void extend_lifetimes(const ggml_cgraph& graph, const ggml_backend_graph_optimize_params& allocator) {
    const auto any = [](const step&) { return true; };
    for (auto found = next_step(graph, 0, any); found; found = next_step(graph, found->end, any))
        for (ggml_tensor* input : found->inputs)
            if (input != nullptr)
                allocator.add_alloc_dep(allocator.user_data, input, found->result);
}

ggml_status compute(const ggml_cgraph& graph, session& own, ggml_backend_t fallback) {
    for (int done = 0;;) {
        const std::optional<placed_step> found = next_step(graph, done, keeps_inputs);
        const ggml_status status =
            fall_back(graph, done, found ? found->first : graph.n_nodes, fallback, own.threads());
        if (!found || status != GGML_STATUS_SUCCESS)
            return status;
        if (!ggml_is_empty(found->result))
            found->run(own);
        done = found->end;
    }
}

} // namespace primlet::ggml
