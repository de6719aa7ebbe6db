#include "core/trace.hpp"

#include "core/ops/registry.hpp"
#include "core/overlap.hpp"

#include <atomic>
#include <cfloat>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace primlet::core {
namespace {

/// Integers joined by 'x'.
std::string joined(const auto& values) {
    std::string all;
    for (const std::int64_t value : values)
        all += text(all.empty() ? "" : "x", value);
    return all;
}

/// The elements of a scalar or of a vector, which may be on a GPU.
std::vector<std::int64_t> counts_in(const tensor& counts, stream& on) {
    std::vector<std::int64_t> values(counts.elements());
    const int bytes = counts.type.bytes();
    for (std::int64_t index = 0; index < std::ssize(values); ++index) // They are little-endian, and not negative.
        on.copy(&values[index], counts.data + index * counts.broadcast_stride(1, 0) * bytes, bytes);
    return values;
}

/// NAME:TYPE[:SHAPE:STRIDES][=CONTENTS]. The contents are its counts, or the input that it overwrites.
std::string tensor_word(const parameter& which, const operation& op, const arguments& args, stream& on) {
    const tensor& given = args[which.id];
    std::string word = text(names::slot_name(which.id), ':', given.type);
    if (given.rank() > 0)
        word +=
            text(':', joined(given.shape), ':', args.packed(which.id) != nullptr ? "packed" : joined(given.strides));
    if (const names::slot_entry* known = names::find(names::slots, which.id);
        known != nullptr && known->holds_counts && !on.is_capturing())
        return text(word, '=', joined(counts_in(given, on)));
    for (const parameter& input : op.parameters())
        if (const tensor* other = args.find(input.id);
            which.mode == access::write && input.in_place && other != nullptr && same_elements(*other, given))
            return text(word, '=', names::slot_name(input.id));
    return word;
}

std::string value_of(primlet_op op, const primlet_option& option) {
    if (names::is_real(option.key)) { // A value that came from a float is printed as briefly as that float.
        const double real = option.value.real;
        return std::abs(real) <= FLT_MAX && static_cast<float>(real) == real ? text(static_cast<float>(real))
                                                                             : text(real);
    }
    const auto code = static_cast<std::int32_t>(option.value.integer);
    if (const std::span choices = names::choices_of(op, option.key); !choices.empty())
        return text(names::find(choices, code)->name);
    return option.key == PRIMLET_OPTION_ALGORITHM ? text(names::find(names::functions, code)->name)
                                                  : text(option.value.integer);
}

/// NAME=VALUE for each option, with the entries of a list joined by 'x'. Then post_opN=FUNCTION[:ALPHA[:BETA]].
std::string settings_of(const operation& op) {
    std::string words;
    primlet_option_key last = 0;
    for (const primlet_option& option : op.settings().options) {
        words += option.key == last ? "x" : text(' ', names::option_name(option.key), '=');
        words += value_of(op.id(), option);
        last = option.key;
    }
    primlet_slot place = PRIMLET_ARG_POST_OP;
    for (const primlet_post_op& step : op.settings().post_ops) {
        const names::function_entry& function = *names::find(names::functions, step.function);
        words += text(' ', names::slot_name(place++), '=', function.name,
                      function.parameters >= 1 ? text(':', step.alpha) : "",
                      function.parameters >= 2 ? text(':', step.beta) : "");
    }
    return words;
}

} // namespace

bool tracing() {
    // An initialised static would take a lock, which a forked child might inherit.
    static constinit std::atomic<int> enabled{-1};
    if (enabled < 0) {
        const char* value = std::getenv("PRIMLET_VERBOSE");
        enabled = value != nullptr && *value != '\0' && std::string_view(value) != "0" ? 1 : 0;
    }
    return enabled != 0;
}

void execute_traced(const primitive& what, stream& on, const arguments& args) {
    std::string plan;
    const bool runs_now = !on.is_capturing();
    if (runs_now)
        on.wait();
    const auto start = std::chrono::steady_clock::now();
    what.execute({on, args, &plan});
    if (runs_now)
        on.wait();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;

    const operation& op = what.op();
    std::string line =
        text("primlet: ", operation_name(op.id()), " engine=", on.owner().name(), " threads=", on.threads());
    for (const parameter& each : op.parameters())
        if (args.find(each.id) != nullptr)
            line += text(' ', tensor_word(each, op, args, on));
    line += text(settings_of(op), " # impl=", what.implementation(), plan.empty() ? "" : " ", plan,
                 " time_us=", std::round(elapsed.count() * 10) / 10, '\n');
    std::fputs(line.c_str(), stderr); // One call, so that the lines of several threads do not mix.
}

} // namespace primlet::core
