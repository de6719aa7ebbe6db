#include "core/ops/experts.hpp"

#include "core/broadcast.hpp"
#include "core/ops/eltwise.hpp"
#include "core/ops/math_mode.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

std::int64_t known(std::int64_t size, std::int64_t other) { return size != dynamic ? size : other; }

void check_gate(const weights_operand& gate, const weights_operand& up) {
    if (gate.tensor().desc.type != up.tensor().desc.type)
        unsupported("gate is ", gate.tensor().desc.type, ", expected the type of the weights, ", up.tensor().desc.type);
    for (const weights_operand* weights : {&gate, &up})
        for (const parameter& values : weights->values().parameters())
            unsupported(slot{values.id}, " are described with a gate, expected its columns within the weights instead");
}

} // namespace

experts::experts(request& wanted)
    : operation(PRIMLET_OP_EXPERTS), function_(take_function(wanted, PRIMLET_OP_GATED_ACTIVATION)),
      math_(take_math(wanted)), gate_up_(wanted, PRIMLET_ARG_WEIGHTS), down_(wanted, PRIMLET_ARG_DOWN_WEIGHTS),
      quantize_src_(wanted.take_integer(PRIMLET_OPTION_QUANTIZE_SRC, 0, PRIMLET_PER_ROW, max_size)) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    add_parameter(gate_up_.tensor());
    add_parameter(down_.tensor());
    add_parameter({.id = PRIMLET_ARG_INDICES, .desc = wanted.take_input(PRIMLET_ARG_INDICES)});
    add_parameter({.id = PRIMLET_ARG_ROUTING, .desc = wanted.take_input(PRIMLET_ARG_ROUTING)});
    check_types({PRIMLET_ARG_INDICES}, {PRIMLET_ARG_WEIGHTS, PRIMLET_ARG_DOWN_WEIGHTS});
    if (wanted.has(PRIMLET_ARG_GATE)) {
        const parameter& gate = gate_.emplace(wanted, PRIMLET_ARG_GATE).tensor();
        check_gate(*gate_, gate_up_);
        add_parameter(gate);
    }
    for (const weights_operand* weights : {&gate_up_, &down_})
        for (const parameter& values : weights->values().parameters())
            add_parameter(values);
    const requested_output dst = wanted.take_output(PRIMLET_ARG_DST, src.type);
    add_output(PRIMLET_ARG_DST, dst);

    if (!dst.type.computes_in_f32())
        unsupported("dst is ", dst.type, ", expected f32, bf16 or f16");
    if (quantize_src_ != 0 && quantize_src(gate_up_) == 0 && quantize_src(down_) == 0)
        invalid("quantize_src is set with weights in ", gate_up_.tensor().desc.type, " and ", down_.tensor().desc.type,
                ", expected either in s8, u8, s4, u4 or a block type");
}

std::int64_t experts::quantize_src(const weights_operand& weights) const {
    const data_type type = weights.tensor().desc.type;
    return type.is_code() || type.has_blocks() ? quantize_src_ : 0;
}

dims experts::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    const dims& gate_up = inputs[PRIMLET_ARG_WEIGHTS].shape;
    const dims& down = inputs[PRIMLET_ARG_DOWN_WEIGHTS].shape;
    const dims& indices = inputs[PRIMLET_ARG_INDICES].shape;
    const dims& routing = inputs[PRIMLET_ARG_ROUTING].shape;
    if (src.size() != 2)
        invalid("src has shape ", src, ", expected [tokens, H]");
    const int sides = gate_ ? 1 : 2;
    if (!may_equal(gate_up, {dynamic, src[1], dynamic}) || known(gate_up[2], 0) % sides != 0)
        invalid("weights have shape ", gate_up, " and src has shape ", src, ", expected [E, H, ", gate_ ? "I" : "2I",
                "] and [tokens, H]");
    if (gate_) {
        if (const dims& gate = inputs[PRIMLET_ARG_GATE].shape; !may_equal(gate, gate_up))
            invalid("gate has shape ", gate, ", expected that of the weights, ", gate_up);
        gate_->check(inputs);
    }
    const dims expected{gate_up[0], gate_up[2] != dynamic ? gate_up[2] / sides : dynamic, known(src[1], gate_up[1])};
    if (!may_equal(down, expected))
        invalid("down_weights have shape ", down, ", expected ", expected, " for weights of shape ", gate_up);
    if (!may_equal(indices, {src[0], dynamic}))
        invalid("indices have shape ", indices, " and src has shape ", src, ", expected [tokens, k] and [tokens, H]");
    if (!may_equal(routing, {known(indices[0], src[0]), indices[1]}))
        invalid("routing has shape ", routing, ", expected that of the indices, ", indices);
    if (std::max({down[0], down[1], down[2], indices[1]}) > largest_size)
        unsupported("down_weights have shape ", down, " and indices have shape ", indices,
                    ", expected E, I, H and k of at most ", largest_size);
    gate_up_.check(inputs);
    down_.check(inputs);
    return {known(src[0], known(indices[0], routing[0])), known(expected[2], down[2])};
}

experts_sizes experts::sizes(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const dims& indices = args[PRIMLET_ARG_INDICES].shape;
    const dims& down = args[PRIMLET_ARG_DOWN_WEIGHTS].shape;
    return {.tokens = indices[0], .chosen = indices[1], .experts = down[0], .width = down[2], .inner_width = down[1]};
}

std::unique_ptr<operation> take_experts(request& wanted) { return std::make_unique<experts>(wanted); }

} // namespace primlet::core
