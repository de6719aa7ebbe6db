// Reads the command line, loads a model, and serves it.
#include "requests.hpp"

#include <primlet/names.hpp>

#include <iostream>

namespace example {
namespace {

constexpr const char* usage =
    "usage: primlet-engine FOLDER [stored|f32|bf16|f16|int8|int4 [THREADS [strict|relaxed|tf32|bf16]]]"
    " [--engine=cpu|cuda:N|rocm:N] [--activations=f32|bf16|f16]"
    " [--cache-tokens=N] [--step-tokens=N] [--no-invariant]";

/// Takes each NAME=VALUE out of the arguments, and returns the last value.
std::optional<std::string> take_option(std::vector<std::string>& arguments, const std::string& name) {
    std::optional<std::string> value;
    std::erase_if(arguments, [&](const std::string& argument) {
        if (!argument.starts_with(name + "="))
            return false;
        value = argument.substr(name.size() + 1);
        return true;
    });
    return value;
}

decoder_options take_decoder_options(std::vector<std::string>& arguments) {
    decoder_options options;
    options.invariant = std::erase(arguments, "--no-invariant") == 0;
    const auto take_count = [&](const std::string& name, std::int64_t& count, std::int64_t greatest) {
        const std::optional<std::string> text = take_option(arguments, name);
        if (!text)
            return;
        const json value = json::parse(*text, nullptr, false);
        if (!value.is_number_integer() || value < 1 || value > greatest)
            throw std::runtime_error(name + "=" + *text + ": expected a whole number from 1 to " +
                                     std::to_string(greatest));
        count = value;
    };
    take_count("--cache-tokens", options.cache_tokens, most::cached_tokens);
    take_count("--step-tokens", options.step_tokens, most::step_tokens);
    return options;
}

precision precision_of(const std::string& weights, const std::optional<std::string>& activations,
                       const std::string& math) {
    static const std::map<std::string, data_type> floats{{"f32", f32}, {"bf16", bf16}, {"f16", f16}};
    static const std::map<std::string, data_type> others{{"stored", data_type::undefined}, {"int8", s8}, {"int4", u4}};
    const auto& formats = floats.contains(weights) ? floats : others;
    const names::entry* const mode = names::find(names::math_modes, math);
    if (!formats.contains(weights) || (activations && !floats.contains(*activations)) || mode == nullptr)
        throw std::runtime_error(usage);
    return {formats.at(weights), activations ? floats.at(*activations) : data_type::undefined, math_mode{mode->value}};
}

void run(std::vector<std::string> arguments) {
    const std::string engine_name = take_option(arguments, "--engine").value_or("cpu");
    const std::optional<std::string> activations = take_option(arguments, "--activations");
    decoder_options options = take_decoder_options(arguments);
    if (arguments.size() == 1)
        arguments.emplace_back("stored");
    if (arguments.size() == 2)
        arguments.emplace_back("0");
    if (arguments.size() == 3)
        arguments.emplace_back("relaxed");
    const json threads = arguments.size() == 4 ? json::parse(arguments[2], nullptr, false) : json{};
    if (!threads.is_number_integer() || threads < 0 || threads > PRIMLET_MAX_THREADS)
        throw std::runtime_error(usage);
    const precision asked = precision_of(arguments[1], activations, arguments[3]);

    const std::filesystem::path folder = transformer_folder(arguments[0]);
    const checkpoint model{folder};
    stream host{engine{}, {.threads = threads}};
    std::optional<stream> gpu;
    if (const engine chosen{engine_name}; is_gpu(chosen)) {
        gpu.emplace(chosen);
        options.invariant = false; // There a product's bits depend on its number of rows, so attention's may too.
    }
    stream& on = gpu ? *gpu : host;
    weights_store store{on, model, asked};
    const auto start = [&](auto&& loaded) {
        store.finish_loading();
        serve(loaded, store.bytes());
    };
    if (model.config()["model_type"] == "bert")
        start(embedder{on, model, store, {arguments[0], model.config()}});
    else
        start(decoder{on, host, model, store, options, {folder, model.config()}});
}

} // namespace
} // namespace example

int main(int argc, char** argv) try {
    std::ios::sync_with_stdio(false); // Otherwise std::cin reads a byte at a time.
    example::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
    std::cerr << "primlet-engine: " << error.what() << '\n';
    return 1;
}
