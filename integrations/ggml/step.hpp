// A step is one node of a graph that primlet computes, or several that follow each other.
#pragma once

#include "session.hpp"

#include <ggml-impl.h>

namespace primlet::ggml {

/// Walks over the nodes that compute something, and so past views.
class cursor {
public:
    cursor(const ggml_cgraph& graph, int index) : graph_(&graph), index_(index) {}

    static bool computes(const ggml_tensor& node) {
        return !ggml_op_is_empty(node.op) && (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
    }

    /// Moves past the next node and returns it, if it is such an operation. Otherwise it returns null.
    ggml_tensor* take(ggml_op op) {
        int next = index_;
        while (next < graph_->n_nodes && !computes(*graph_->nodes[next]))
            ++next;
        if (next == graph_->n_nodes || graph_->nodes[next]->op != op)
            return nullptr;
        index_ = next + 1;
        return graph_->nodes[next];
    }

    /// Whether the whole graph reads this node only so many times, so that those readers may do without its value.
    [[nodiscard]] bool is_private(const ggml_tensor& node, int readers = 1) const {
        const bool is_in_place = node.view_src != nullptr && node.op != GGML_OP_VIEW;
        const ggml_hash_set& all = graph_->visited_hash_set;
        const std::size_t place = ggml_hash_find(&all, &node);
        return place != GGML_HASHSET_FULL && ggml_bitset_get(all.used, place) && graph_->use_counts[place] == readers &&
               (node.flags & GGML_TENSOR_FLAG_OUTPUT) == 0 && !is_in_place;
    }

    [[nodiscard]] int index() const { return index_; }

private:
    const ggml_cgraph* graph_;
    int index_;
};

struct step {
    ggml_tensor* result;
    std::function<void(session&)> run;

    /// What it still reads as it writes the result. ggml may give the result their memory, unless it is told not to.
    std::array<ggml_tensor*, 3> inputs{};
};

/// A rule moves the cursor past the nodes of its step. If it finds none, the cursor is no longer of use.
using rule = std::optional<step> (*)(cursor&);

std::optional<step> match_gated_products(cursor& at);
std::optional<step> match_product_and_sum(cursor& at);
std::optional<step> match_product(cursor& at);
std::optional<step> match_mixture(cursor& at);
std::optional<step> match_chosen_products(cursor& at);
std::optional<step> match_attention(cursor& at);
std::optional<step> match_scaled_norm(cursor& at);

/// The function that a GLU node applies to its gate, if primlet has it.
inline std::optional<post_op> gate_function(const ggml_tensor& glu) {
    switch (ggml_get_glu_op(&glu)) {
    case GGML_GLU_OP_SWIGLU: return swish();
    case GGML_GLU_OP_GEGLU: return gelu_tanh();
    case GGML_GLU_OP_GEGLU_ERF: return gelu_erf();
    case GGML_GLU_OP_REGLU: return relu();
    default: return {};
    }
}

} // namespace primlet::ggml
