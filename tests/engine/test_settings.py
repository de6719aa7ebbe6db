"""A checkpoint's settings mean what they do in transformers and sentence-transformers."""

import json

import numpy as np
from harness import Engine, EngineError, InFolder, generated, module_list, tokens
from ml_dtypes import bfloat16
from models import Bert, Llama
from safetensors.numpy import save_file

# In the order in which flags join them. Each takes the states, and their positions counted from 1.
MODES = {
    "cls": lambda x, _: x[0],
    "max": lambda x, _: x.max(0),
    "mean": lambda x, _: x.mean(0),
    "mean_sqrt_len_tokens": lambda x, _: x.sum(0) / np.sqrt(len(x)),
    "weightedmean": lambda x, places: np.average(x, 0, places),
    "lasttoken": lambda x, _: x[-1],
}
FLAGS = ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"]
SENTENCES = [tokens(count) for count in (9, 4, 30)]


def pooled(modes, skipped=0):
    model = Bert()
    states = [model.states(each)[skipped:] for each in SENTENCES]
    return np.array([np.hstack([MODES[mode](x, np.arange(len(x)) + skipped + 1) for mode in modes]) for x in states])


class Encoders(InFolder):
    def check(self, expected, **request):
        with Engine(self.folder) as engine:
            np.testing.assert_allclose(engine.ask(embed=SENTENCES, **request)["embeddings"], expected, atol=3e-5)

    def test_each_pooling_mode_in_both_formats(self):
        Bert().save(self.folder)
        flags = {mode: f"pooling_mode_{flag}" for mode, flag in zip(MODES, FLAGS, strict=True)}
        cases = [({"pooling_mode": mode}, [mode]) for mode in MODES]
        cases += [({flag: True}, [mode]) for mode, flag in flags.items()]
        cases += [(dict.fromkeys(reversed(flags.values()), True), MODES), ({flags["mean"]: False}, ["mean"])]
        cases += [({"pooling_mode": ["max", "cls"], flags["mean"]: True}, ["max", "cls"])]
        for settings, modes in cases:
            with self.subTest(settings):
                self.write({"modules.json": module_list("Pooling"), "Pooling/config.json": settings})
                self.check(pooled(modes))

    def test_without_modules_it_gives_the_plain_mean(self):
        model = Bert()
        model.save(self.folder)
        self.check(pooled(["mean"]))
        self.write({"config.json": model.config | {"architectures": ["BertForCausalLM"]}})
        self.check(pooled(["lasttoken"]))

    def test_it_normalises_and_then_truncates(self):
        (self.folder / "0_BERT").mkdir()
        Bert().save(self.folder / "0_BERT")
        package = "sentence_transformers.base.modules"
        self.write(
            {
                "modules.json": module_list("Pooling", "Dropout", "Normalize", first="0_BERT", package=package),
                "Pooling/config.json": {"pooling_mode": ["cls", "max"]},
                "config_sentence_transformers.json": {"truncate_dim": 70},
            }
        )
        whole = pooled(["cls", "max"])
        self.check((whole / np.linalg.norm(whole, axis=1, keepdims=True))[:, :70])

    def test_a_zero_embedding_stays_zero(self):
        model = Bert()
        for name in ("weight", "bias"):
            model.tensors[f"encoder.layer.1.output.LayerNorm.{name}"][:] = 0
        model.save(self.folder)
        self.write({"modules.json": module_list("Pooling", "Normalize"), "Pooling/config.json": {}})
        self.check(np.zeros((3, 64)))

    def test_a_prompt_is_pooled_unless_the_model_leaves_it_out(self):
        Bert().save(self.folder)
        for included, skipped in ((True, 0), (False, 3)):
            settings = {"pooling_mode": list(MODES), "include_prompt": included}
            self.write({"modules.json": module_list("Pooling"), "Pooling/config.json": settings})
            self.check(pooled(MODES, skipped), prompt_tokens=3)
        self.assertRaisesRegex(EngineError, "include_prompt", self.check, None, prompt_tokens=4)

    def test_old_tensor_names_a_byte_order_mark_and_a_stale_index(self):
        model = Bert()
        model.tensors = {
            "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): each
            for name, each in model.tensors.items()
        }
        model.save(self.folder)
        config = "\ufeff" + json.dumps(model.config, indent=1).replace("\n", "\r\n")
        self.write({"config.json": config, "model.safetensors.index.json": {"weight_map": {"a": "gone"}}})
        self.check(pooled(["mean"]))


class Decoders(InFolder):
    def check_scores(self, model):
        with Engine(self.folder) as engine:
            scores = engine.ask(score=tokens(20))["log_probabilities"]
        np.testing.assert_allclose(scores, model.score(tokens(20)), atol=5e-5)

    def test_settings_that_spell_the_same_model(self):
        for settings in (
            {"rope_theta": 9, "rope_parameters": {"rope_type": "default", "rope_theta": 500}},
            {"rope_scaling": {"type": "default"}, "rope_parameters": {"rope_theta": 9}},
            {"max_position_embeddings": None, "sliding_window": 2048, "layer_types": ["full_attention"] * 2},
            {"tie_word_embeddings": True},  # A head that is stored is used.
            {"residual_multiplier": 2},  # Only Granite has it.
        ):
            with self.subTest(settings):
                model = Llama()
                model.config |= settings
                model.save(self.folder)
                self.check_scores(model)

    def test_llama_3s_rope_scaling_in_each_form(self):
        model = Llama(scaled=True)
        self.assertGreater(np.abs(model.score(tokens(20)) - Llama().score(tokens(20))).max(), 0.1)
        scaling = model.config.pop("rope_scaling")
        unsized = scaling | {"original_max_position_embeddings": None}
        model.save(self.folder)
        for settings in (
            {"rope_scaling": scaling},
            {"rope_scaling": scaling | {"rope_type": None, "type": "llama3"}},
            {"rope_parameters": scaling | {"rope_theta": 500}, "rope_theta": 9},
            {"rope_scaling": unsized, "max_position_embeddings": 100},
            {"rope_scaling": unsized, "original_max_position_embeddings": 100},
        ):
            with self.subTest(settings):
                self.write({"config.json": model.config | settings})
                self.check_scores(model)

    def test_tied_weights_under_either_name_and_without_a_prefix(self):
        model = Llama(tied=True)
        model.save(self.folder)
        for old, new in (("model.embed_tokens", "lm_head"), ("model.", "")):
            renamed = {name.replace(old, new): each for name, each in model.tensors.items()}
            save_file(renamed, self.folder / "model.safetensors")
            self.check_scores(model)

    def test_biases_and_mixed_types(self):
        model = Llama()
        model.config |= {"attention_bias": True, "mlp_bias": True}
        for name, each in list(model.tensors.items()):
            if "_proj" in name:
                model.add(name.replace("weight", "bias"), len(each))
            if "q_proj" in name:
                model.tensors[name] = each.astype(bfloat16)
        model.save(self.folder)
        self.check_scores(model)

    def test_the_rules_of_greedy_decoding(self):
        def banning(banned):
            return lambda logits, seen: np.where(np.isin(range(100), banned(seen)), -np.inf, logits)

        def penalising(logits, seen):
            return np.where(np.isin(range(100), seen), np.where(logits < 0, logits * 1.8, logits / 1.8), logits)

        model, prompts = Llama(), [tokens(30), tokens(3)]
        model.save(self.folder)
        usual = model.generate(prompts[0], 30)
        for settings, steer in (
            ({"repetition_penalty": 1.8, "do_sample": True}, penalising),
            ({"no_repeat_ngram_size": 1}, banning(lambda seen: seen)),
            (
                {"no_repeat_ngram_size": 2},
                banning(lambda seen: [seen[at + 1] for at in range(len(seen) - 1) if seen[at] == seen[-1]]),
            ),
            ({"suppress_tokens": [usual[1], 5000]}, banning(lambda _: usual[1])),
            ({"begin_suppress_tokens": usual[:1]}, banning(lambda seen: usual[:1] * (seen in prompts))),
            ({"bad_words_ids": [usual[1:3]]}, banning(lambda seen: usual[2:3] * (seen[-1] == usual[1]))),
        ):
            with self.subTest(settings):
                self.write({"generation_config.json": settings})
                expected = [model.generate(prompt, 30, steer) for prompt in prompts]
                self.assertNotEqual(expected[0], usual)
                with Engine(self.folder) as engine:
                    self.assertEqual(generated(engine, prompts, 30), expected)

    def test_a_least_length_defers_the_stop(self):
        model, prompt = Llama(), tokens(5)
        model.save(self.folder)
        stop = model.generate(prompt, 1)[0]
        deferred = model.generate(prompt, 2, lambda logits, _: np.where(np.arange(100) == stop, -np.inf, logits))
        for settings, expected in (
            ({"min_new_tokens": 2}, deferred),
            ({"min_length": 7}, deferred),
            ({"min_length": 5}, [stop]),
            ({"min_length": 7, "min_new_tokens": 0}, [stop]),
            ({"bad_words_ids": [[stop]]}, [stop]),
        ):
            self.write({"generation_config.json": settings})
            with self.subTest(settings), Engine(self.folder) as engine:
                self.assertEqual(generated(engine, [prompt], 2, [stop]), [expected])
