"""Runs $PRIMLET_ENGINE, and the driver in examples/engine, on tiny checkpoints."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from models import Bert, Llama
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE / "../../examples/engine"
sys.path.insert(0, str(EXAMPLE))
from client import Engine, EngineError  # noqa: E402


def tokens(count, seed=0):
    return np.random.default_rng([count, seed]).integers(0, 100, count).tolist()


def generated(engine, prompts, count, stops=()):
    outputs = [[] for _ in prompts]
    for sequence, token in engine.generate(prompts, count, list(stops)):
        outputs[sequence].append(token)
    return outputs


class InFolder(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)

    def run_engine(self, *arguments, **options):
        command = [os.environ["PRIMLET_ENGINE"], self.folder, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, **{"input": "", **options})


class Results(InFolder):
    def test_embeddings_match_and_keep_their_bits(self):
        sentences = [tokens(count) for count in (7, 1, 200, 129, 2, 16)]
        for dtype in (np.float32, np.float16, bfloat16):
            model = Bert(dtype)
            with self.subTest(dtype), Engine(model.save(self.folder)) as engine:
                batched = engine.ask(embed=sentences)["embeddings"]
                np.testing.assert_allclose(batched, [model.embed(each) for each in sentences], atol=2e-6)
                self.assertEqual(engine.ask(embed=[])["embeddings"], [])
                for threads in (1, 3):
                    with Engine(self.folder, threads=threads) as other:
                        self.assertEqual([other.ask(embed=[each])["embeddings"][0] for each in sentences], batched)

    def test_a_batch_of_prompts_decodes_as_each_would_alone(self):
        prompts = [tokens(count) for count in (5, 1, 513, 140)]
        for model in (Llama(), Llama(bfloat16, tied=True)):
            with Engine(model.save(self.folder)) as engine:
                expected = [model.generate(prompt, 6) for prompt in prompts]
                self.assertEqual(generated(engine, prompts, 6), expected)
                stop = expected[0][2]
                ended = [each[: each.index(stop) + 1] if stop in each else each for each in expected]
                self.assertEqual(generated(engine, prompts, 6, [stop]), ended)
                self.assertEqual(generated(engine, prompts[:1], 32), [model.generate(prompts[0], 32)])

    def test_each_format_of_weights_costs_little_and_saves_memory(self):
        model, text = Llama(), tokens(300)
        sizes = []
        for weights, error in (("stored", 1e-5), ("f16", 0.003), ("bf16", 0.02), ("int8", 0.07), ("int4", 0.7)):
            with self.subTest(weights), Engine(model.save(self.folder), weights) as engine:
                scores = engine.ask(score=text)["log_probabilities"]
                self.assertLess(np.abs(scores - model.score(text)).mean(), error)
                sizes.append(engine.weights_bytes)
        self.assertTrue(sizes[0] > sizes[1] == sizes[2] > sizes[3] > sizes[4])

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
        counter = self.folder / "counter.so"
        subprocess.run(["cc", "-shared", "-fPIC", HERE / "count_allocations.c", "-o", counter], check=True)
        Llama().save(self.folder)
        for weights in ("stored", "int4"):
            calls = set()
            for count in (100, 900):
                request = json.dumps({"generate": [tokens(5), tokens(1)], "tokens": count})
                done = self.run_engine(weights, "1", input=request, env={**os.environ, "LD_PRELOAD": str(counter)})
                self.assertEqual(done.stdout.count('"token"'), 2 * count)
                calls.add(int(done.stderr))
            self.assertGreater(min(calls), 100)
            self.assertLessEqual(max(calls) - min(calls), 2)  # The reply's times differ in length.

    def test_the_driver_tokenises_and_streams(self):
        def run(*arguments):
            command = [sys.executable, EXAMPLE / "run.py", *arguments, "--model", self.folder]
            return subprocess.run(command, capture_output=True, text=True, check=False)

        tokenizer = Tokenizer(models.WordLevel({f"w{index}": index for index in range(100)}))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(self.folder / "tokenizer.json"))
        encoder, decoder = Bert(), Llama()
        encoder.save(self.folder)
        lines = [json.loads(line) for line in run("embed", "w1 w2", "w3").stdout.splitlines()]
        np.testing.assert_allclose(
            [line["embedding"] for line in lines], [encoder.embed([1, 2]), encoder.embed([3])], atol=2e-6
        )
        self.assertEqual(run("generate", "w1").stderr, "error: this model is an encoder, and can only embed\n")

        decoder.save(self.folder)
        settings = {"chat_template": "{{ bos_token }} {{ messages[0].content }} w8", "bos_token": "w7"}
        (self.folder / "tokenizer_config.json").write_text(json.dumps(settings))
        for flags, prompt in (((), [7, 1, 2, 8]), (("--raw",), [1, 2])):
            words = run("generate", "w1 w2", "--tokens=4", *flags).stdout.split()
            self.assertEqual(words, [f"w{token}" for token in decoder.generate(prompt, 4)])


class Refusals(InFolder):
    def check_refused(self, *words, arguments=()):
        done = self.run_engine(*arguments)
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        for word in words:
            self.assertIn(word, done.stderr)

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
        (self.folder / "config.json").write_text('{"model_type": ')
        self.check_refused("config.json is not a JSON object")

    def test_a_configuration_that_does_not_fit(self):
        for kind, setting, value, words in (
            (Llama, "hidden_size", 32, "has shape [100,64], but config.json calls for [100,32]"),
            (Llama, "num_key_value_heads", 4, "k_proj.weight has shape [48,64]"),
            (Llama, "num_hidden_layers", 3, "has no model.layers.2."),
            (Llama, "num_hidden_layers", 1, "has model.layers.1."),
            (Llama, "attention_bias", True, "has no model.layers.0.self_attn.q_proj.bias"),
            (Llama, "rope_scaling", {"factor": 8}, "rope_scaling is"),
            (Llama, "rope_theta", "high", "rope_theta is"),
            (Llama, "vocab_size", None, "vocab_size is missing"),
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
                    ({"embed": []}, "decoder"),
                ],
            ),
        ):
            with Engine(model.save(self.folder)) as engine:
                first = engine.ask(**good)
                for request, pattern in bad:
                    self.assertRaisesRegex(EngineError, pattern, engine.ask, **request)
                self.assertEqual(engine.ask(**good) | {"seconds": 0}, first | {"seconds": 0})


if __name__ == "__main__":
    unittest.main()
