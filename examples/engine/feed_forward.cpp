#include "feed_forward.hpp"

namespace example {
namespace {

class gated_mlp final : public feed_forward {
public:
    gated_mlp(stream& on, const fields& config, const tensor_desc& x, const multipliers& factors)
        : on_(on), type_(x.type()), hidden_(x.shape()[1]), inner_(config.size("intermediate_size", 11008)),
          has_bias_(config.flag("mlp_bias", false)), add_to_states_(factors.add_to_states()),
          wide_(on.engine(), {type_, {x.shape()[0], 2 * inner_}}),
          gate_(on.engine(), {.gate = {type_, {dynamic, inner_}}, .src = {type_, {dynamic, inner_}}}) {}

    void load_layer(weights_store& store, const std::string& name) override {
        layers_.push_back(
            {store.dense({{name + ".mlp.gate_proj", inner_}, {name + ".mlp.up_proj", inner_}}, hidden_, has_bias_,
                         {type_, type_}),
             store.dense({{name + ".mlp.down_proj", hidden_}}, inner_, has_bias_, {type_, f32}, add_to_states_)});
    }

    void add(std::int64_t layer, const const_view& x, const mutable_view& states) override {
        const mutable_view wide = first_rows(wide_, x.shape()[0]);
        const mutable_view gate = slice(wide, 1, 0, inner_);
        layers_[layer].gate_and_up(on_, x, wide);
        gate_.execute(on_, {.gate = gate, .src = slice(wide, 1, inner_, inner_), .dst = gate});
        layers_[layer].down(on_, gate, states);
    }

private:
    struct weights {
        dense_layer gate_and_up;
        dense_layer down;
    };

    stream& on_;
    data_type type_;
    std::int64_t hidden_;
    std::int64_t inner_;
    bool has_bias_;
    std::vector<post_op> add_to_states_;
    std::vector<weights> layers_;
    memory wide_;
    gated_activation gate_;
};

/// Each token goes to the experts that its router scores highest, weighed by the softmax of those scores.
class mixture final : public feed_forward {
public:
    mixture(stream& on, const fields& config, const tensor_desc& x, const multipliers& factors)
        : on_(on), largest_(x), hidden_(x.shape()[1]), inner_(config.size("intermediate_size", 11008)),
          count_(config.size("num_local_experts", 8)), chosen_(config.whole("num_experts_per_tok", 2, 1, count_)),
          scores_(on.engine(), {f32, {x.shape()[0], count_}}), indices_(on.engine(), {s32, {x.shape()[0], chosen_}}),
          routing_(on.engine(), {f32, indices_.desc().shape()}), update_(on.engine(), {f32, x.shape()}),
          choose_(on.engine(), {.src = {f32, {dynamic, count_}}, .indices = s32, .k = chosen_}),
          weigh_(on.engine(), {.src = {f32, {dynamic, chosen_}}}),
          damp_(on.engine(), {.src = {f32, {dynamic, chosen_}}, .function = linear(factors.residual)}),
          add_(on.engine(), {.src = {f32, {dynamic, hidden_}}, .operand = {f32, {dynamic, hidden_}}}) {
        reserve_scratch(on, choose_, {.src = scores_.desc()});
        reserve_scratch(on, weigh_, {.src = routing_.desc()});
    }

    void load_layer(weights_store& store, const std::string& name) override {
        const std::string block = name + ".block_sparse_moe.";
        layers_.push_back({store.router({block + "router.layer", count_}, hidden_),
                           store.mixture(block + "input_linear", block + "output_linear", {count_, hidden_, inner_})});
        reserve_scratch(on_, layers_.back().mixed.block,
                        {.src = largest_, .indices = indices_.desc(), .routing = routing_.desc()});
    }

    void add(std::int64_t layer, const const_view& x, const mutable_view& states) override {
        const std::int64_t rows = x.shape()[0];
        const mutable_view scores = first_rows(scores_, rows);
        const mutable_view indices = first_rows(indices_, rows);
        const mutable_view routing = first_rows(routing_, rows);
        const mutable_view update = first_rows(update_, rows);
        layers_[layer].router(on_, x, scores);
        choose_.execute(on_, {.src = scores, .dst = routing, .indices = indices});
        weigh_.execute(on_, {.src = routing, .dst = routing});
        damp_.execute(on_, {.src = routing, .dst = routing});
        layers_[layer].mixed(on_, x, indices, routing, update);
        add_.execute(on_, {.src = states, .operand = update, .dst = states});
    }

private:
    struct weights {
        dense_layer router;
        expert_layer mixed;
    };

    stream& on_;
    tensor_desc largest_;
    std::int64_t hidden_;
    std::int64_t inner_;
    std::int64_t count_;
    std::int64_t chosen_;
    std::vector<weights> layers_;
    memory scores_;
    memory indices_;
    memory routing_;
    memory update_;
    top_k choose_;
    softmax weigh_;
    eltwise damp_;
    binary add_;
};

} // namespace

std::unique_ptr<feed_forward> make_feed_forward(stream& on, const fields& config, const tensor_desc& x,
                                                const multipliers& factors) {
    if (config["model_type"] == "granitemoe")
        return std::make_unique<mixture>(on, config, x, factors);
    return std::make_unique<gated_mlp>(on, config, x, factors);
}

} // namespace example
