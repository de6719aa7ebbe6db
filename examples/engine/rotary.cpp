#include "rotary.hpp"
#include "support.hpp"

#include <cmath>
#include <numbers>

namespace example {
namespace {

double base_of(const fields& config) {
    return config.object(rope_field(config)).positive("rope_theta", config.positive("rope_theta", 10000));
}

/// Llama 3 slows the pairs that turn less than `low` times within its first context, and leaves those that turn more
/// than `high` times. Those between get a blend.
std::vector<double> llama3_frequencies(const fields& config, std::int64_t size) {
    const fields scaling = config.object(rope_field(config));
    const double factor = scaling.positive("factor");
    const double low = scaling.positive("low_freq_factor");
    const double high = scaling.positive("high_freq_factor");
    if (high <= low)
        scaling.refuse("high_freq_factor", "more than low_freq_factor");
    const std::string first = "original_max_position_embeddings";
    const double context = config.size(first, scaling.size(first, config.size("max_position_embeddings", 2048)));

    std::vector<double> frequencies;
    for (std::int64_t pair = 0; pair < size / 2; ++pair) {
        const double plain = std::pow(base_of(config), -2.0 * pair / size);
        const double turns = context * plain / (2 * std::numbers::pi);
        frequencies.push_back(std::lerp(plain / factor, plain, std::clamp((turns - low) / (high - low), 0.0, 1.0)));
    }
    return frequencies;
}

std::optional<memory> make_tables(stream& on, const fields& config, std::int64_t size, std::int64_t longest) {
    if (rope_type(config) == "default")
        return {};
    const std::vector<double> frequencies = llama3_frequencies(config, size);
    std::vector<float> tables(2 * longest * frequencies.size());
    auto cosine = tables.begin();
    auto sine = cosine + std::ssize(tables) / 2;
    for (std::int64_t position = 0; position < longest; ++position)
        for (const double frequency : frequencies) {
            *cosine++ = static_cast<float>(std::cos(position * frequency));
            *sine++ = static_cast<float>(std::sin(position * frequency));
        }
    return upload(on, view(tables, {2, longest, frequencies.size()}));
}

} // namespace

rotary::rotary(stream& on, const fields& config, data_type type, std::int64_t size, std::int64_t longest)
    : tables_(make_tables(on, config, size, longest)), turn_(on.engine(), {.src = {type, {dynamic, dynamic, size}},
                                                                           .positions = {s32, {dynamic, 1}},
                                                                           .base = base_of(config),
                                                                           .cos = table(0).desc(),
                                                                           .sin = table(1).desc()}) {}

} // namespace example
