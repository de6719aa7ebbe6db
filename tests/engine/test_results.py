"""The engine computes what the models in models.py do."""

import json
import os
import unittest

import numpy as np
from harness import Engine, InFolder, generated, module_list, tokens
from ml_dtypes import bfloat16
from models import Bert, Granite, GraniteMoe, Llama
from safetensors.numpy import save_file


class Results(InFolder):
    def test_embeddings_match_and_keep_their_bits(self):
        sentences = [tokens(count) for count in (7, 1, 200, 129, 2, 16)]
        self.write({"modules.json": module_list("Pooling", "Normalize"), "Pooling/config.json": {}})
        for dtype in (np.float32, np.float16, bfloat16):
            model = Bert(dtype)
            with self.subTest(dtype), Engine(model.save(self.folder)) as engine:
                batched = engine.ask(embed=sentences)["embeddings"]
                np.testing.assert_allclose(batched, [model.embed(each) for each in sentences], atol=2e-6)
                self.assertEqual(engine.ask(embed=[])["embeddings"], [])
                for threads in (1, 3):
                    with Engine(self.folder, threads=threads) as other:
                        self.assertEqual([other.ask(embed=[each])["embeddings"][0] for each in sentences], batched)

    def test_a_large_batch_keeps_its_order_and_bits(self):
        sentences = [tokens(200), *(tokens(1 + seed % 3, seed) for seed in range(90))]
        with Engine(Bert().save(self.folder)) as engine:
            alone = [engine.ask(embed=[each])["embeddings"][0] for each in sentences]
            self.assertEqual(engine.ask(embed=sentences)["embeddings"], alone)
        prompts = [tokens(420), *(tokens(1, seed) for seed in range(40))]
        model = Llama()
        with Engine(model.save(self.folder)) as engine:
            self.assertEqual(generated(engine, prompts, 2), [model.generate(each, 2) for each in prompts])

    def test_a_batch_of_prompts_decodes_as_each_would_alone(self):
        prompts = [tokens(count) for count in (5, 1, 513, 140)]
        for model in (Llama(), Llama(bfloat16, tied=True), GraniteMoe(bfloat16)):
            with Engine(model.save(self.folder)) as engine:
                expected = [model.generate(prompt, 6) for prompt in prompts]
                self.assertEqual(generated(engine, prompts, 6), expected)
                stop = expected[0][2]
                ended = [each[: each.index(stop) + 1] if stop in each else each for each in expected]
                self.assertEqual(generated(engine, prompts, 6, [stop]), ended)
                self.assertEqual(generated(engine, prompts[:1], 32), [model.generate(prompts[0], 32)])

    def test_each_format_of_weights_costs_little_and_saves_memory(self):
        text = tokens(300)
        for model in (Llama(), Granite(), GraniteMoe()):
            sizes, expected = [], model.score(text)
            for weights, error in (("stored", 1e-5), ("f16", 0.003), ("bf16", 0.02), ("int8", 0.07), ("int4", 0.7)):
                with self.subTest((type(model), weights)), Engine(model.save(self.folder), weights) as engine:
                    scores = engine.ask(score=text)["log_probabilities"]
                    self.assertLess(np.abs(scores - expected).mean(), error)
                    sizes.append(engine.weights_bytes)
            self.assertTrue(sizes[0] > sizes[1] == sizes[2] > sizes[3] > sizes[4])

    def test_each_math_mode_keeps_its_error_and_its_bits(self):
        sentences, text = [tokens(count) for count in (7, 1, 200, 40)], tokens(300)
        embeddings, sizes = {}, {}
        for math, error in (("strict", 3e-6), ("relaxed", 3e-6), ("tf32", 5e-5), ("bf16", 0.02)):
            model = Bert()
            with self.subTest(math), Engine(model.save(self.folder), math=math) as engine:
                embeddings[math], sizes[math] = engine.ask(embed=sentences)["embeddings"], engine.weights_bytes
                exact = np.array([model.states(each).mean(0) for each in sentences])
                self.assertLess(np.linalg.norm(embeddings[math] - exact), error * np.linalg.norm(exact))
                self.assertEqual([engine.ask(embed=[each])["embeddings"][0] for each in sentences], embeddings[math])
            model = Llama()
            with self.subTest(math), Engine(model.save(self.folder), math=math) as engine:
                scores = engine.ask(score=text)["log_probabilities"]
                self.assertLess(np.abs(scores - model.score(text)).mean(), 4 * error)
        self.assertTrue(sizes["strict"] == sizes["relaxed"] == sizes["tf32"] > sizes["bf16"])
        Bert().save(self.folder)
        by_default = self.run_engine(input=json.dumps({"embed": sentences})).stdout.splitlines()[1]
        self.assertEqual(json.loads(by_default)["embeddings"], embeddings["relaxed"])

    def test_activations_may_have_16_bits(self):
        sentence, text = tokens(40), tokens(300)
        for activations, error in (("f16", 0.003), ("bf16", 0.02)):
            flags = [f"--activations={activations}"]
            model = Bert()
            with self.subTest(activations), Engine(model.save(self.folder), flags=flags) as engine:
                difference = engine.ask(embed=[sentence])["embeddings"][0] - model.states(sentence).mean(0)
                self.assertTrue(error / 100 < np.abs(difference).mean() < error)
            for model in (Llama(), GraniteMoe()):
                with self.subTest(activations), Engine(model.save(self.folder), flags=flags) as engine:
                    difference = engine.ask(score=text)["log_probabilities"] - model.score(text)
                    self.assertTrue(error / 100 < np.abs(difference).mean() < error)

    def test_shards_and_unaligned_tensors_load(self):
        model = Bert()
        with Engine(model.save(self.folder)) as engine:
            expected = engine.ask(embed=[tokens(9)])["embeddings"]
        shard_of = {name: f"{index % 2}.safetensors" for index, name in enumerate(model.tensors)}
        (self.folder / "model.safetensors").unlink()
        (self.folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
        for shard in set(shard_of.values()):
            save_file({name: model.tensors[name] for name in shard_of if shard_of[name] == shard}, self.folder / shard)
            data = (self.folder / shard).read_bytes()
            end = 8 + int.from_bytes(data[:8], "little")
            (self.folder / shard).write_bytes((end - 7).to_bytes(8, "little") + data[8:end] + b" " + data[end:])
        with Engine(self.folder) as engine:
            self.assertEqual(engine.ask(embed=[tokens(9)])["embeddings"], expected)

    @unittest.skipIf("PRIMLET_SANITIZED" in os.environ, "a sanitizer has its own allocator")
    def test_decoding_allocates_nothing_for_a_token(self):
        self.write({"generation_config.json": {"repetition_penalty": 1.2, "no_repeat_ngram_size": 4}})
        # With 900 tokens each, the last sequence waits for room and then evicts pages.
        prompts = [tokens(5), tokens(1), tokens(90)]
        for model, weights, settings in (
            (Llama(), "stored", {}),
            (Llama(scaled=True, vocabulary=3000), "int4", {"top_p": 0.9, "seed": 1}),
            (GraniteMoe(), "int8", {"top_k": 5, "seed": 1, "id": 1}),
        ):
            model.save(self.folder)
            requests = ({"generate": prompts, "tokens": count} | settings for count in (2, 900))
            calls = [self.count_allocations(each, weights, "1", "--cache-tokens=2000") for each in requests]
            self.assertGreater(min(calls), 100)
            self.assertLessEqual(max(calls) - min(calls), 2)  # The reply's times differ in length.
