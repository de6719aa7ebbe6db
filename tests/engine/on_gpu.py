"""The engine computes on a GPU what the models in models.py do.

Usage: on_gpu.py ENGINE [Quick] [Long] [Hardware]
"""

import json
import os
import sys
import unittest

import numpy as np
from harness import Engine, EngineError, InFolder, field_of, generated, module_list, replies, tokens
from ml_dtypes import bfloat16
from models import Bert, Granite, GraniteMoe, Llama

ON_GPU = f"--engine={sys.argv[1]}"


class OnGpu(InFolder):
    def start(self, model, weights="stored", *flags):
        return Engine(model.save(self.folder), weights, 1, flags=[ON_GPU, *flags])

    def logits_and_expected(self, engine, model, prompts, count):
        """The reference follows the engine's own tokens, so that a near tie does not part the two."""
        messages, _ = replies(engine, prompts, count, logits=True)
        actual, expected = [], []
        for number, prompt in enumerate(prompts):
            actual += field_of(messages, "logits", number)
            expected += list(model.logits(prompt + field_of(messages, "token", number)[:-1])[-count:])
        return np.array(actual), np.array(expected)


class Quick(OnGpu):
    def test_a_batch_decodes_as_each_would_alone(self):
        # Three sequences are padded to a graph of four, and the last is read in chunks and then starts a new page.
        prompts = [tokens(count) for count in (5, 1, 31)]
        for model in (Llama(scaled=True, tied=True), GraniteMoe()):
            with self.subTest(type(model)), self.start(model, "stored", "--step-tokens=24") as engine:
                np.testing.assert_allclose(*self.logits_and_expected(engine, model, prompts, 3), atol=2e-4)
                expected = [model.generate(prompt, 3) for prompt in prompts[:2]]
                stop = expected[0][1]
                ended = [each[: each.index(stop) + 1] if stop in each else each for each in expected]
                self.assertEqual(generated(engine, prompts[:2], 3, [stop]), ended)

    def test_each_format_of_weights_costs_little(self):
        for model, weights, error in (
            (Llama(bfloat16), "stored", 0.02),
            (Granite(), "f16", 0.003),
            (Llama(np.float16), "int8", 0.07),
            (GraniteMoe(), "int4", 0.7),
        ):
            with self.subTest((type(model), weights)), self.start(model, weights) as engine:
                actual, expected = self.logits_and_expected(engine, model, [tokens(20)], 3)
                self.assertLess(np.abs(actual - expected).mean(), error)

    def test_each_way_to_choose_gives_the_tokens_of_the_cpu(self):
        Llama().save(self.folder)
        self.write({"generation_config.json": {"begin_suppress_tokens": list(range(50))}})
        settings = ({}, {"top_k": 5, "seed": 1}, {"top_k": 9, "top_p": 0.8, "seed": 2}, {"top_p": 0.9, "seed": 3})
        requests = [{"id": n, "generate": [tokens(2, n)], "tokens": 3} | each for n, each in enumerate(settings)]

        def chosen(*flags):
            done = self.run_engine(*flags, input="\n".join(map(json.dumps, requests)))
            messages = [each for each in map(json.loads, done.stdout.splitlines()) if "token" in each]
            self.assertEqual(len(messages), 12, done.stderr)
            return sorted(messages, key=lambda each: each["id"])

        self.assertEqual(chosen(ON_GPU), chosen())

    def test_decoding_replays_a_graph(self):
        Llama().save(self.folder)
        request = json.dumps({"generate": [[1]], "tokens": 4})
        done = self.run_engine(ON_GPU, input=request, env=os.environ | {"PRIMLET_VERBOSE": "1"})
        self.assertEqual(done.stdout.count('"token"'), 4)
        self.assertEqual(done.stderr.count("attention"), 2)  # It is recorded once, for each layer.

    def test_embeddings_match(self):
        sentences = [tokens(count) for count in (7, 1, 18)]
        self.write({"modules.json": module_list("Pooling", "Normalize"), "Pooling/config.json": {}})
        for dtype, error in ((np.float32, 2e-6), (bfloat16, 0.01)):
            model = Bert(dtype)
            with self.subTest(dtype), self.start(model) as engine:
                self.assertRaisesRegex(EngineError, "out of range in indices", engine.ask, embed=[[100]])
                actual = engine.ask(embed=sentences)["embeddings"]
                np.testing.assert_allclose(actual, [model.embed(each) for each in sentences], atol=error)


class Long(OnGpu):
    def test_each_format_of_weights_scores_as_on_the_cpu(self):
        text = tokens(300)
        for model in (Llama(), GraniteMoe()):
            expected = model.score(text)
            for weights, error in (("stored", 1e-5), ("f16", 0.003), ("bf16", 0.02), ("int8", 0.07), ("int4", 0.7)):
                with self.subTest((type(model), weights)), self.start(model, weights, "--activations=f32") as engine:
                    self.assertLess(np.abs(engine.ask(score=text)["log_probabilities"] - expected).mean(), error)

    def test_steps_pass_from_graph_to_graph_and_beyond_the_largest(self):
        model = Llama()
        with self.start(model) as engine:
            for prompts in ([tokens(253), tokens(510)], [tokens(1 + seed % 3, seed) for seed in range(150)]):
                np.testing.assert_allclose(*self.logits_and_expected(engine, model, prompts, 6), atol=2e-4)
                self.assertEqual(generated(engine, prompts, 6), [model.generate(each, 6) for each in prompts])

    def test_the_cache_grows_and_keeps_its_pages(self):
        model, prompt = Llama(), tokens(70)
        model.config["max_position_embeddings"] = 50000
        with self.start(model) as engine:
            expected = model.generate(prompt, 4)
            self.assertEqual(generated(engine, [prompt], 4), [expected])
            messages, last = replies(engine, [prompt], 40000, stops=expected[-1:])
        self.assertEqual(field_of(messages, "token"), expected[: expected.index(expected[-1]) + 1])
        self.assertEqual(last["shared_tokens"], 64)

    def test_each_way_to_pool_gives_the_embeddings_of_the_cpu(self):
        sentences = [tokens(200), *(tokens(1 + seed % 9, seed) for seed in range(50))]  # They take two parts.
        modes = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
        self.write({"modules.json": module_list("Pooling"), "Pooling/config.json": {"pooling_mode": modes}})
        with self.start(Bert()) as engine, Engine(self.folder) as cpu:
            actual, expected = (each.ask(embed=sentences)["embeddings"] for each in (engine, cpu))
        np.testing.assert_allclose(actual, expected, atol=1e-4)


class Hardware(OnGpu):
    """The emulator allocates for each kernel."""

    def test_decoding_allocates_nothing_for_a_token(self):
        Llama(bfloat16).save(self.folder)
        for weights, settings in (("stored", {}), ("int4", {"top_k": 5, "seed": 1})):
            requests = ({"generate": [[1], [2], [3]], "tokens": count} | settings for count in (20, 250))
            few, many = (self.count_allocations(each, weights, "1", ON_GPU) for each in requests)
            self.assertLess(many - few, 50, weights)  # The driver's own threads allocate now and then.


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
