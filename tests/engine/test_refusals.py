"""What the engine cannot compute faithfully is refused by name."""

import json

import numpy as np
from harness import Engine, EngineError, InFolder, module_list
from models import Bert, GraniteMoe, Llama
from safetensors.numpy import save_file


class Refusals(InFolder):
    def test_a_truncated_or_damaged_file(self):
        self.check_refused("cannot open", "config.json")
        file = Llama().save(self.folder) / "model.safetensors"
        whole = file.read_bytes()
        for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
            file.write_bytes(whole[:length])
            self.check_refused("model.safetensors", "truncated")
        for old, new, word in (
            (b'{"', b"{{", "parse error"),
            (b"dtype", b"dtypo", "dtype"),
            (b'"F32"', b'"F16"', "bytes, expected"),
        ):
            file.write_bytes(whole.replace(old, new, 1))
            self.check_refused(word)
        file.unlink()
        self.check_refused("model.safetensors", "No such file")

    def test_a_syntax_error_gives_its_line_and_cause(self):
        for kind, name in ((Llama, "config.json"), (Llama, "generation_config.json"), (Bert, "modules.json")):
            for text, words in (
                ('{\r\n"a": 1,\r\n}', ["line 3", "unexpected '}'"]),
                ('{\n"a": 1e999}', ["line 2", "overflow"]),
                ("", ["line 1", "unexpected end"]),
            ):
                with self.case((name, text)):
                    kind().save(self.folder)
                    self.write({name: text})
                    self.check_refused(name, *words)
        self.write({"modules.json": module_list("Pooling"), "config.json": "[]"})
        self.check_refused("config.json is not a JSON object")

    def test_tensors_that_are_ambiguous(self):
        model = Bert()
        file = model.save(self.folder) / "model.safetensors"
        whole = file.read_bytes()
        end = 8 + int.from_bytes(whole[:8], "little")
        header = json.loads(whole[8:end])
        header = json.dumps(header | {"again": header["embeddings.LayerNorm.bias"]}).encode()
        file.write_bytes(len(header).to_bytes(8, "little") + header + whole[end:])
        self.check_refused("overlap")
        save_file(model.tensors | {"embeddings.LayerNorm.gamma": np.ones(64, np.float32)}, file)
        self.check_refused("embeddings.LayerNorm", "twice")
        file.unlink()
        self.write({"model.safetensors.index.json": {"weight_map": {"a": "../model.safetensors"}}})
        self.check_refused("weight_map", "within the model's folder")

    def test_a_model_setting_that_it_lacks(self):
        both = {"quantization_config": {"bits": 4}, "auto_map": {"AutoModel": "a.B"}, "transformers_weights": "a"}
        encoder = {"is_decoder": True, "is_causal": True, "position_embedding_type": "relative_key"}
        decoder = {
            "hidden_act": "gelu",
            "is_causal": False,
            "sliding_window": 999,
            "layer_types": ["full_attention", "sliding_attention"],
            "partial_rotary_factor": 0.5,
            "rope_parameters": {"type": "linear", "factor": 2},
            "rope_scaling": {"rope_type": "yarn"},
            "num_beams": 4,
        }
        for kind, settings in ((Bert, both | encoder), (Llama, both | decoder)):
            for name, value in settings.items():
                with self.case((kind, name)):
                    model = kind()
                    model.config[name] = value
                    model.save(self.folder)
                    self.check_refused(f"config.json: {name} is")
        self.write({"config.json": Llama().config, "adapter_config.json": {}})
        self.check_refused("adapter_config.json")

    def test_a_generation_setting_that_it_lacks(self):
        Llama().save(self.folder)
        for name, value in {
            "num_beams": 2,
            "forced_eos_token_id": 0,
            "sequence_bias": [[[1], 2.0]],
            "stop_strings": "end",
            "penalty_alpha": 0.6,
            "guidance_scale": 2,
            "cache_implementation": "quantized",
            "repetition_penalty": 0,
            "bad_words_ids": [[]],
        }.items():
            with self.subTest(name):
                self.write({"generation_config.json": {name: value}})
                self.check_refused(f"generation_config.json: {name} is")

    def test_a_module_that_it_lacks(self):
        for name, content, word in (
            ("modules.json", module_list("Pooling", "Dense"), "Dense"),
            ("modules.json", module_list("WeightedLayerPooling", "Pooling"), "WeightedLayerPooling"),
            ("modules.json", module_list("Pooling", package="custom"), "custom.Transformer"),
            ("modules.json", module_list(), "Pooling"),
            ("modules.json", module_list("Pooling", first="/"), "path"),
            ("Pooling/config.json", {"pooling_mode": ["mean", "median"]}, "median"),
            ("Pooling/config.json", {"pooling_mode_median": True}, "pooling_mode_median"),
            ("Normalize/config.json", {"module_input_name": "token_embeddings"}, "module_input_name"),
            ("sentence_bert_config.json", {"config_args": {"num_hidden_layers": 1}}, "config_args"),
            ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "transformer_task"),
            ("sentence_bert_config.json", {"modality_config": {"message": {}}}, "modality_config"),
            ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
            ("config_sentence_transformers.json", {"default_prompt_name": "other"}, "default_prompt_name"),
        ):
            with self.case(word):
                Bert().save(self.folder)
                self.write({"modules.json": module_list("Pooling", "Normalize"), "Pooling/config.json": {}})
                self.write({name: content})
                self.check_refused(name, word)

    def test_a_configuration_that_does_not_fit(self):
        for kind, setting, value, words in (
            (Llama, "hidden_size", 32, "has shape [100,64], but config.json calls for [100,32]"),
            (Llama, "num_key_value_heads", 4, "k_proj.weight has shape [48,64]"),
            (Llama, "num_hidden_layers", 3, "has no model.layers.2."),
            (Llama, "num_hidden_layers", 1, "has model.layers.1."),
            (Llama, "attention_bias", True, "has no model.layers.0.self_attn.q_proj.bias"),
            (Llama, "rope_scaling", {"factor": 8}, "rope_scaling is"),
            (Llama, "rope_scaling", {"rope_type": "llama3"}, "rope_scaling: factor is missing"),
            (Llama, "rope_scaling", Llama(scaled=True).config["rope_scaling"] | {"low_freq_factor": 4}, "more than"),
            (Llama, "rope_parameters", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
            (Llama, "rope_parameters", {"mrope_section": [4, 8]}, "mrope_section is"),
            (GraniteMoe, "num_local_experts", 4, "router.layer.weight has shape [8,64]"),
            (GraniteMoe, "num_experts_per_tok", 9, "num_experts_per_tok is 9"),
            (GraniteMoe, "logits_scaling", 0, "logits_scaling is 0"),
            (Llama, "rope_theta", "high", "rope_theta is"),
            (Llama, "vocab_size", None, "calls for [32000,64]"),
            (Llama, "model_type", "gpt2", 'model_type is "gpt2"'),
            (Bert, "num_attention_heads", 0, "num_attention_heads is 0"),
            (Bert, "num_attention_heads", 5, "does not divide"),
            (Bert, "hidden_act", "relu", 'expected "gelu"'),
        ):
            with self.subTest(setting):
                model = kind()
                model.config[setting] = value
                model.save(self.folder)
                self.check_refused(words)
        Bert(np.int32).save(self.folder)
        self.check_refused("is I32, expected F32")
        self.check_refused("usage", arguments=["int3"])
        self.check_refused("usage", arguments=["f32", "1", "fast"])
        self.check_refused("usage", arguments=["--fast"])
        self.check_refused("usage", arguments=["--activations=int8"])
        for flag in ("--cache-tokens=0", "--cache-tokens=many", "--step-tokens=8193"):
            self.check_refused(flag, "whole number", arguments=[flag])
        self.check_refused("tpu", arguments=["--engine=tpu"])

    def test_a_bad_request_leaves_the_engine_serving(self):
        for model, good, bad in (
            (
                Bert(),
                {"embed": [[1]]},
                [
                    ({"embed": [[1, 100]]}, r"indices\[0, 1\] is 100"),
                    ({"embed": [[]]}, "0 tokens"),
                    ({"embed": [[0] * 201]}, "1 to 200"),
                    ({"embed": [[1.5]]}, "token ids"),
                ],
            ),
            (
                Llama(),
                {"score": [1, 2]},
                [
                    ({"generate": [[100]]}, "is 100"),
                    ({"generate": [[]]}, "at least one token"),
                    ({"generate": [[1]], "tokens": 1001}, "at most 1000"),
                    ({"score": [1, 100]}, "is 100"),
                    ({"generate": [[1]], "temperature": -1}, "temperature is -1"),
                    ({"generate": [[1]], "temperature": 1e300}, "temperature is"),
                    ({"generate": [[1]], "top_k": 0.5}, "top_k is 0.5"),
                    ({"generate": [[1]], "top_p": 90}, "top_p is 90"),
                    ({"generate": [[1]], "seed": -1}, "seed is -1"),
                    ({"generate": [[1]], "id": "a"}, "id is"),
                    ({"embed": []}, "decoder"),
                ],
            ),
        ):
            with Engine(model.save(self.folder)) as engine:
                first = engine.ask(**good)
                for request, pattern in bad:
                    self.assertRaisesRegex(EngineError, pattern, engine.ask, **request)
                self.assertEqual(engine.ask(**good) | {"seconds": 0}, first | {"seconds": 0})
