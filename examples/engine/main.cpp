// Loads a model, and answers requests: a line of JSON each, on standard input and output. docs/engine.md lists them.
#include "bert.hpp"
#include "decoding.hpp"

#include <chrono>
#include <cstdio>
#include <iostream>

namespace example {
namespace {

using nlohmann::json;

constexpr const char* usage = "usage: primlet-engine FOLDER [stored|f32|bf16|f16|int8|int4 [THREADS]]";

class stopwatch {
public:
    [[nodiscard]] double seconds() const { return std::chrono::duration<double>(clock::now() - start_).count(); }

private:
    using clock = std::chrono::steady_clock;
    clock::time_point start_ = clock::now();
};

token_list read_tokens(const json& list) {
    const auto is_token = [](const json& each) { return each.is_number_integer() && each >= 0 && each <= INT32_MAX; };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_token))
        throw std::runtime_error("expected a list of token ids");
    return list;
}

std::vector<token_list> read_batch(const json& lists) {
    std::vector<token_list> batch;
    for (const json& list : lists)
        batch.push_back(read_tokens(list));
    return batch;
}

json answer(bert& model, const json& request) {
    if (!request.contains("embed"))
        throw std::runtime_error("this model is an encoder, and can only embed");
    const std::vector<token_list> sentences = read_batch(request["embed"]);
    const_view embeddings;
    std::vector<double> seconds(std::clamp(request.value("repeats", 1), 1, 1 << 20));
    for (double& each : seconds) {
        const stopwatch watch;
        embeddings = model.embed(sentences);
        each = watch.seconds();
    }
    json rows = json::array();
    for (std::int64_t row = 0; row < embeddings.shape()[0]; ++row) {
        const auto* const first = static_cast<const float*>(pick(embeddings, 0, row).data());
        rows.push_back(std::vector(first, first + embeddings.shape()[1]));
    }
    return {{"embeddings", rows}, {"seconds", seconds}};
}

json answer(decoder& model, const json& request) {
    if (request.contains("score"))
        return {{"log_probabilities", model.score(read_tokens(request["score"]))}};
    if (!request.contains("generate"))
        throw std::runtime_error("this model is a decoder, and can only generate or score");
    const bool streams = request.value("stream", true);
    const stopwatch watch;
    double first_token_seconds = 0;
    model.generate(read_batch(request["generate"]), request.value("tokens", std::int64_t{64}),
                   read_tokens(request.value("stops", json::array())), [&](std::size_t sequence, std::int32_t token) {
                       first_token_seconds = first_token_seconds == 0 ? watch.seconds() : first_token_seconds;
                       if (streams) // A JSON object would allocate.
                           std::printf("{\"sequence\":%zu,\"token\":%d}\n", sequence, token);
                       std::fflush(stdout);
                   });
    const double seconds = watch.seconds();
    return {{"first_token_seconds", first_token_seconds}, {"seconds", seconds}};
}

/// A request that fails gets an error, and the next is served.
template <class Model>
void serve(Model&& model, weights_store& store) {
    const auto reply = [](const json& message) {
        std::cout << message.dump(-1, ' ', false, json::error_handler_t::replace) << '\n' << std::flush;
    };
    store.finish_loading();
    reply({{"weights_bytes", store.bytes()}});
    for (std::string line; std::getline(std::cin, line);)
        try {
            reply(answer(model, json::parse(line)));
        } catch (const std::exception& error) {
            reply({{"error", error.what()}});
        }
}

void run(std::vector<std::string> arguments) {
    static const std::map<std::string, data_type> formats{
        {"stored", data_type::undefined}, {"f32", f32}, {"bf16", bf16}, {"f16", f16}, {"int8", s8}, {"int4", u4}};
    if (arguments.size() == 1)
        arguments.emplace_back("stored");
    if (arguments.size() == 2)
        arguments.emplace_back("0");
    const json threads = arguments.size() == 3 ? json::parse(arguments[2], nullptr, false) : json{};
    if (!threads.is_number_integer() || threads < 0 || threads > PRIMLET_MAX_THREADS || !formats.contains(arguments[1]))
        throw std::runtime_error(usage);

    const data_type format = formats.at(arguments[1]);
    const checkpoint model{arguments[0]};
    stream on{engine{}, {.threads = threads}};
    weights_store store{on, model, format};
    const auto kind = model.setting<std::string>("model_type");
    if (kind == "bert")
        serve(bert{on, model, store}, store);
    else if (kind == "llama") // Integer weights lose far more than a cache of 16 bits does.
        serve(decoder{on, model, store, format == s8 || format == u4 ? f16 : f32}, store);
    else
        throw std::runtime_error("config.json: model_type is \"" + kind + R"(", expected "bert" or "llama")");
}

} // namespace
} // namespace example

int main(int argc, char** argv) try { example::run({argv + 1, argv + argc}); } catch (const std::exception& error) {
    std::cerr << "primlet-engine: " << error.what() << '\n';
    return 1;
}
