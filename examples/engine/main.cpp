// Reads the command line, loads a model, and serves it.
#include "requests.hpp"

#include <primlet/names.hpp>

#include <iostream>

namespace example {
namespace {

constexpr const char* usage =
    "usage: primlet-engine FOLDER [stored|f32|bf16|f16|int8|int4 [THREADS [strict|relaxed|tf32|bf16]]]"
    " [--cache-tokens=N] [--step-tokens=N] [--no-invariant]";

/// Takes the options out of the arguments. Only a decoder uses them.
decoder_options take_options(std::vector<std::string>& arguments) {
    decoder_options options;
    options.invariant = std::erase(arguments, "--no-invariant") == 0;
    const auto take_count = [&](const std::string& name, std::int64_t& count, std::int64_t greatest) {
        std::erase_if(arguments, [&](const std::string& argument) {
            if (!argument.starts_with(name + "="))
                return false;
            const json value = json::parse(argument.substr(name.size() + 1), nullptr, false);
            if (!value.is_number_integer() || value < 1 || value > greatest)
                throw std::runtime_error(argument + ": expected a whole number from 1 to " + std::to_string(greatest));
            count = value;
            return true;
        });
    };
    take_count("--cache-tokens", options.cache_tokens, most::cached_tokens);
    take_count("--step-tokens", options.step_tokens, most::step_tokens);
    return options;
}

void run(std::vector<std::string> arguments) {
    static const std::map<std::string, data_type> formats{
        {"stored", data_type::undefined}, {"f32", f32}, {"bf16", bf16}, {"f16", f16}, {"int8", s8}, {"int4", u4}};
    decoder_options options = take_options(arguments);
    if (arguments.size() == 1)
        arguments.emplace_back("stored");
    if (arguments.size() == 2)
        arguments.emplace_back("0");
    if (arguments.size() == 3)
        arguments.emplace_back("relaxed");
    const json threads = arguments.size() == 4 ? json::parse(arguments[2], nullptr, false) : json{};
    if (!threads.is_number_integer() || threads < 0 || threads > PRIMLET_MAX_THREADS || !formats.contains(arguments[1]))
        throw std::runtime_error(usage);
    const names::entry* const math = names::find(names::math_modes, arguments[3]);
    if (math == nullptr)
        throw std::runtime_error(usage);

    const data_type format = formats.at(arguments[1]);
    const std::filesystem::path folder = transformer_folder(arguments[0]);
    const checkpoint model{folder};
    stream on{engine{}, {.threads = threads}};
    weights_store store{on, model, format, math_mode{math->value}};
    const auto start = [&](auto&& loaded) {
        store.finish_loading();
        serve(loaded, store.bytes());
    };
    // Integer weights lose far more than a cache of 16 bits does.
    options.cache_type = format == s8 || format == u4 ? f16 : f32;
    if (model.config()["model_type"] == "bert")
        start(embedder{on, model, store, {arguments[0], model.config()}});
    else
        start(decoder{on, model, store, options, {folder, model.config()}});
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
