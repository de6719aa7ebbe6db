#include "requests.hpp"

#include <chrono>
#include <cstdio>
#include <iostream>

namespace example {
namespace {

class stopwatch {
public:
    [[nodiscard]] double seconds() const { return std::chrono::duration<double>(clock::now() - start_).count(); }

private:
    using clock = std::chrono::steady_clock;
    clock::time_point start_ = clock::now();
};

/// Writes the replies to one request. They carry its id, if it has one.
struct replier {
    void operator()(json message) const {
        if (id)
            message["id"] = *id;
        std::puts(message.dump(-1, ' ', false, json::error_handler_t::replace).c_str());
    }

    /// A JSON object would allocate.
    void token(std::size_t sequence, std::int32_t token) const {
        if (id)
            std::printf("{\"id\":%d,\"sequence\":%zu,\"token\":%d}\n", *id, sequence, token);
        else
            std::printf("{\"sequence\":%zu,\"token\":%d}\n", sequence, token);
    }

    std::optional<std::int32_t> id;
};

json embed(embedder& model, const fields& request) {
    const std::vector<token_list> sentences = request.token_lists("embed", most::sentences);
    const std::int64_t prompt_tokens = request.whole("prompt_tokens", 0, 0, most::size);
    const_view embeddings;
    std::vector<double> seconds(request.whole("repeats", 1, 1, most::repeats));
    for (double& each : seconds) {
        const stopwatch watch;
        embeddings = model.embed(sentences, prompt_tokens);
        each = watch.seconds();
    }
    json rows = json::array();
    for (std::int64_t row = 0; row < embeddings.shape()[0]; ++row) {
        const auto* const first = static_cast<const float*>(pick(embeddings, 0, row).data());
        rows.push_back(std::vector(first, first + embeddings.shape()[1]));
    }
    return {{"embeddings", rows}, {"seconds", seconds}};
}

void answer(embedder& model, const fields& request, replier reply) {
    if (request.flag("settings", false))
        reply(model.modules().text_settings);
    else if (request.has("embed"))
        reply(embed(model, request));
    else
        throw std::runtime_error("this model is an encoder, and can only embed");
}

void generate(decoder& model, const fields& request, replier reply) {
    const bool streams = request.flag("stream", true);
    const bool shows_logits = request.flag("logits", false);
    const stopwatch watch;
    const auto first_token_seconds = std::make_shared<double>(0);
    const auto emit = [=](std::size_t sequence, std::int32_t token, std::span<const float> logits) {
        if (*first_token_seconds == 0)
            *first_token_seconds = watch.seconds();
        if (shows_logits)
            reply({{"sequence", sequence}, {"token", token}, {"logits", std::vector(logits.begin(), logits.end())}});
        else if (streams)
            reply.token(sequence, token);
    };
    const auto finish = [=](std::int64_t shared) {
        reply({{"first_token_seconds", *first_token_seconds}, {"seconds", watch.seconds()}, {"shared_tokens", shared}});
    };
    model.generate({request.token_lists("generate", most::prompts), request.whole("tokens", 64, 0, most::cached_tokens),
                    request.tokens("stops"), sampling{request}, shows_logits, emit, finish});
}

void answer(decoder& model, const fields& request, replier reply) {
    if (request.flag("settings", false))
        reply({{"stops", model.rules().own_stops()}});
    else if (request.has("score"))
        model.score(request.tokens("score"),
                    [reply](const std::vector<float>& scores) { reply({{"log_probabilities", scores}}); });
    else if (request.has("generate"))
        generate(model, request, reply);
    else
        throw std::runtime_error("this model is a decoder, and can only generate or score");
}

/// It cuts a line one byte past the limit, so that an endless one is refused too, and then skips the rest.
class line_reader {
public:
    /// Whether a line has begun to arrive.
    [[nodiscard]] bool is_ready() const { return !is_cut_ && std::cin.rdbuf()->in_avail() > 0; }

    std::optional<std::string_view> next() {
        std::fflush(stdout); // The client may be waiting for a reply.
        if (is_cut_) {
            std::cin.clear();
            std::cin.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
        }
        const std::streamsize count = std::cin.getline(room_->data(), std::ssize(*room_)).gcount();
        if (count == 0)
            return {};
        is_cut_ = std::cin.fail();
        return std::string_view(room_->data(), std::cin.good() ? count - 1 : count);
    }

private:
    using room = std::array<char, most::json_bytes + 2>;
    std::unique_ptr<room> room_ = std::make_unique_for_overwrite<room>(); ///< Only the pages in use are resident.
    bool is_cut_ = false;
};

/// Answers a request or queues it, and returns whether it has an id.
template <class Model>
bool take(Model& model, std::string_view line) {
    replier reply;
    try {
        const fields request{parse_json(line, "the request"), "the request"};
        if (request.has("id"))
            reply.id = request.whole("id", 0, 0, INT32_MAX);
        answer(model, request, reply);
    } catch (const std::exception& error) {
        reply({{"error", error.what()}});
    }
    return reply.id.has_value();
}

} // namespace

void serve(embedder& model, std::size_t weights_bytes) {
    replier{}({{"weights_bytes", weights_bytes}});
    for (line_reader lines; const auto line = lines.next();)
        take(model, *line);
}

// Replies without an id can only be told apart by their order, so such a request ends before the next is read.
void serve(decoder& model, std::size_t weights_bytes) {
    replier{}({{"weights_bytes", weights_bytes}});
    scheduler& work = model.work();
    for (line_reader lines; const auto line = lines.next();) {
        const bool has_id = take(model, *line);
        while (work.is_busy() && !(has_id && work.wants_more() && lines.is_ready())) {
            work.step();
            std::fflush(stdout);
        }
    }
}

} // namespace example
