#include "support.hpp"

namespace example {
namespace {

void require_supported_bert(const fields& config) {
    config.require("hidden_act", "gelu");
    config.require("position_embedding_type", "absolute");
    config.require_unset({"is_decoder", "is_causal", "add_cross_attention", "pruned_heads"});
}

void require_supported_rope(const fields& config) {
    const std::string name = rope_field(config);
    const fields rope = config.object(name);
    const std::string type = rope_type(config);
    if (type != "llama3" && (type != "default" || rope.has("factor")))
        config.refuse(name, R"(a rope_type of "llama3", or of "default" without a factor)");
    rope.require("partial_rotary_factor", 1);
    rope.require_only({"rope_theta", "rope_type", "type", "partial_rotary_factor", "factor", "low_freq_factor",
                       "high_freq_factor", "original_max_position_embeddings"});
}

void require_supported_llama(const fields& config) {
    config.require("hidden_act", "silu");
    config.require("is_causal", true);
    config.require("partial_rotary_factor", 1);
    config.require_unset({"attention_chunk_size", "kv_sharing_modes"});
    config.require("num_kv_shared_layers", 0);

    const std::int64_t longest = config.size("max_position_embeddings", 2048);
    if (config.whole("sliding_window", longest, 0, INT32_MAX) < longest)
        config.refuse("sliding_window", "none, or one as long as max_position_embeddings");
    for (const json& type : config["layer_types"])
        if (type != "full_attention")
            config.refuse("layer_types", R"("full_attention" for every layer)");

    require_supported_rope(config);
}

} // namespace

void require_supported_model(const std::filesystem::path& folder, const fields& config) {
    if (const auto adapter = folder / "adapter_config.json"; exists(adapter))
        throw std::runtime_error(adapter.string() + ": the engine lacks adapters, so merge it into the weights first");
    const json& type = config["model_type"];
    if (type == "bert")
        require_supported_bert(config);
    else if (type == "llama" || type == "granite" || type == "granitemoe")
        require_supported_llama(config);
    else
        config.refuse("model_type", R"("bert", "llama", "granite" or "granitemoe")");
    config.require_unset({"quantization_config", "auto_map", "per_layer_config", "transformers_weights",
                          "configuration_files", "is_encoder_decoder"});
}

void require_supported_generation(const fields& generation) {
    for (const char* const name : {"num_beams", "guidance_scale", "encoder_repetition_penalty"})
        generation.require(name, 1);
    for (const char* const name : {"penalty_alpha", "encoder_no_repeat_ngram_size"})
        generation.require(name, 0);
    generation.require_unset({"sequence_bias", "forced_bos_token_id", "force_bos_token_to_be_generated",
                              "forced_eos_token_id", "exponential_decay_length_penalty", "stop_strings", "max_time",
                              "token_healing", "watermarking_config", "dola_layers", "constraints", "force_words_ids"});
    if (generation["cache_implementation"] == "quantized")
        generation.refuse("cache_implementation", "a cache of floats");
}

} // namespace example
