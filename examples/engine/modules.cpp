#include "modules.hpp"

#include <array>

namespace example {
namespace {

namespace fs = std::filesystem;

struct mode_names {
    pooling_mode mode;
    const char* name;
    const char* flag;
};

/// Older files have a flag for each mode, and join the results in this order.
constexpr std::array<mode_names, 6> known_modes{{
    {pooling_mode::cls, "cls", "pooling_mode_cls_token"},
    {pooling_mode::max, "max", "pooling_mode_max_tokens"},
    {pooling_mode::mean, "mean", "pooling_mode_mean_tokens"},
    {pooling_mode::mean_sqrt_len_tokens, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {pooling_mode::weightedmean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {pooling_mode::lasttoken, "lasttoken", "pooling_mode_lasttoken"},
}};

/// The folders of the Transformer, the Pooling and any Normalize, or none if there is no modules.json.
std::vector<fs::path> list_modules(const fs::path& folder) {
    constexpr std::size_t most_modules = 64;
    const fs::path file = folder / "modules.json";
    if (!exists(symlink_status(file)))
        return {};
    json list = read_json(file);
    if (!list.is_array() || list.size() > most_modules)
        throw std::runtime_error(file.string() + ": expected a list of at most 64 modules");
    std::vector<fs::path> modules;
    for (json& each : list) {
        const fields entry{std::move(each), file.string() + ": a module"};
        const std::string type = entry.text("type");
        // The library has moved its classes between packages, but kept their names.
        const std::string kind = type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : "";
        if (kind == "Dropout" && !modules.empty()) // It acts only in training.
            continue;
        if (kind != (modules.empty() ? "Transformer" : modules.size() == 1 ? "Pooling" : "Normalize"))
            entry.refuse("type", "sentence-transformers' Transformer, then Pooling, then at most Normalize");
        modules.push_back(folder / entry.path("path"));
    }
    if (modules.size() < 2)
        throw std::runtime_error(file.string() + ": expected a Transformer and a Pooling module");
    return modules;
}

fields transformer_settings(const fs::path& folder) {
    for (const std::string family : {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}) {
        fields own = fields::optional_file(folder / ("sentence_" + family + "_config.json"));
        if (own.empty())
            continue;
        // The last four act only on a GPU, or on a query or a document that is marked as one.
        own.require_only({"max_seq_length", "do_lower_case", "transformer_task", "modality_config",
                          "module_output_name", "unpad_inputs", "query_length", "document_length", "query_expansion"});
        own.require("transformer_task", "feature-extraction");
        own.require("modality_config",
                    {{"text", {{"method", "forward"}, {"method_output_name", "last_hidden_state"}}}});
        own.require("module_output_name", "token_embeddings");
        return own;
    }
    return {json::object(), folder.string()};
}

std::vector<pooling_mode> read_modes(const fields& pooling) {
    std::vector<pooling_mode> modes;
    if (!pooling.has("pooling_mode")) {
        for (const mode_names& each : known_modes)
            if (pooling.flag(each.flag, false))
                modes.push_back(each.mode);
        return modes.empty() ? std::vector{pooling_mode::mean} : modes;
    }
    const json& names = pooling["pooling_mode"];
    for (const json& name : names) // A lone name iterates as a list of one.
        for (const mode_names& each : known_modes)
            if (name.is_string() && name == each.name)
                modes.push_back(each.mode);
    if (names.is_object() || modes.empty() || modes.size() != names.size() || modes.size() > known_modes.size())
        pooling.refuse("pooling_mode", "1 to 6 of cls, max, mean, mean_sqrt_len_tokens, weightedmean and lasttoken");
    return modes;
}

std::string default_prompt(const fields& model) {
    if (!model.has("default_prompt_name"))
        return "";
    const std::string name = model.text("default_prompt_name");
    if (!model["prompts"].contains(name) && name != "query" && name != "document") // Those two always exist.
        model.refuse("default_prompt_name", "one of prompts");
    return model.object("prompts").text(name, "");
}

bool is_named_causal(const fields& config) {
    const json& classes = config["architectures"];
    return !classes.empty() && classes.front().is_string() &&
           classes.front().get<std::string>().ends_with("ForCausalLM") && config.flag("is_causal", true);
}

} // namespace

fs::path transformer_folder(const fs::path& folder) {
    const std::vector<fs::path> modules = list_modules(folder);
    return modules.empty() ? folder : modules.front();
}

sentence_modules::sentence_modules(const fs::path& folder, const fields& config)
    : text_settings{{"max_seq_length", nullptr},
                    {"max_position_embeddings", config.size("max_position_embeddings", 512)},
                    {"do_lower_case", false},
                    {"prompt", ""}} {
    const std::vector<fs::path> modules = list_modules(folder);
    if (modules.empty()) {
        modes = {is_named_causal(config) ? pooling_mode::lasttoken : pooling_mode::mean};
        return;
    }

    const fields model = fields::optional_file(folder / "config_sentence_transformers.json");
    model.require("model_type", "SentenceTransformer");
    most_dimensions = model.size("truncate_dim", most_dimensions);
    text_settings["prompt"] = default_prompt(model);

    const fields transformer = transformer_settings(modules[0]);
    if (transformer.has("max_seq_length"))
        text_settings["max_seq_length"] = transformer.whole("max_seq_length", 0, 1, INT32_MAX);
    text_settings["do_lower_case"] = transformer.flag("do_lower_case", false);

    const fields pooling{modules[1] / "config.json"};
    pooling.require_only({"embedding_dimension", "word_embedding_dimension", "include_prompt", "pooling_mode",
                          known_modes[0].flag, known_modes[1].flag, known_modes[2].flag, known_modes[3].flag,
                          known_modes[4].flag, known_modes[5].flag});
    modes = read_modes(pooling);
    pools_prompt = pooling.flag("include_prompt", true);

    for (std::size_t index = 2; index < modules.size(); ++index) {
        const fields normalize = fields::optional_file(modules[index] / "config.json");
        normalize.require("module_input_name", "sentence_embedding");
        normalize.require("module_output_name", "sentence_embedding");
        normalises = true;
    }
}

} // namespace example
