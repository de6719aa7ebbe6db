"""Sequences share steps, pages and prefixes, and none of that changes a bit of their logits."""

import json

import numpy as np
from harness import Engine, EngineError, InFolder, field_of, generated, replies, tokens
from models import GraniteMoe, Llama, log_softmax

PAGE = 32


class Invariance(InFolder):
    def check(self, weights, math="relaxed"):
        prompt, count = tokens(250), 9  # Decoding crosses the end of a page, and of a block of attention's keys.

        def start(*flags, threads=1):
            return Engine(self.folder, weights, threads, math, flags)

        def check_bits(engine, prompts, sequence=0, shared=0, first=0):
            messages, last = replies(engine, prompts, count - first, logits=True)
            np.testing.assert_array_equal(bits(messages, sequence), expected[first:])
            self.assertEqual(last["shared_tokens"], shared)

        def bits(messages, sequence=0):
            return np.array(field_of(messages, "logits", sequence), np.float32).view(np.uint32)

        with start() as engine:
            alone, _ = replies(engine, [prompt], count, logits=True)
            expected, answer = bits(alone), field_of(alone, "token")
            self.assertEqual(expected.shape, (count, 100))
            check_bits(engine, [prompt], shared=7 * PAGE)
            check_bits(engine, [prompt + answer[:7]], shared=8 * PAGE, first=7)
        with start() as engine:
            check_bits(engine, [prompt + answer[:7]], first=7)
        with start(threads=3) as engine:
            check_bits(engine, [tokens(400), tokens(1), prompt, *(tokens(size) for size in range(2, 40))], sequence=2)
        with start() as engine:  # The prefix is written in the very step in which it is shared.
            check_bits(engine, [prompt[:100] + tokens(9), prompt], sequence=1, shared=3 * PAGE)
        for chunk in (1, 7, 53):
            with start(f"--step-tokens={chunk}") as engine:
                check_bits(engine, [prompt, tokens(60)])

    def test_each_type_of_weights(self):
        for kind in (Llama, GraniteMoe):
            kind().save(self.folder)
            for weights in ("f32", "bf16", "f16", "int8", "int4"):
                with self.subTest((kind.__name__, weights)):
                    self.check(weights)

    def test_each_math_mode(self):
        Llama(scaled=True).save(self.folder)
        for math in ("strict", "tf32", "bf16"):
            with self.subTest(math):
                self.check("stored", math)

    def test_without_it_the_results_are_still_right(self):
        model, prompts = Llama(), [tokens(200), tokens(3), tokens(200)]
        with Engine(model.save(self.folder), flags=["--no-invariant", "--step-tokens=53"]) as engine:
            self.assertEqual(generated(engine, prompts, 4), [model.generate(each, 4) for each in prompts])


class Batching(InFolder):
    def test_a_full_cache_makes_sequences_wait_their_turn(self):
        model, prompts = Llama(), [tokens(60), tokens(20), tokens(90), tokens(2)]
        with Engine(model.save(self.folder), flags=[f"--cache-tokens={3 * PAGE}"]) as engine:
            messages, _ = replies(engine, prompts, 3)
        self.assertEqual([each["sequence"] for each in messages], [0, 1] * 3 + [2] * 3 + [3] * 3)
        for number, prompt in enumerate(prompts):
            self.assertEqual(field_of(messages, "token", number), model.generate(prompt, 3))

    def test_pages_are_shared_evicted_and_reused_without_harm(self):
        model, random, shared = Llama(), np.random.default_rng(0), 0

        def prompt():  # The same page of tokens comes after different prefixes.
            pages = [token for _ in range(random.integers(4)) for token in tokens(PAGE, random.integers(2))]
            return pages + tokens(random.integers(0 if pages else 1, 3) * 15)

        with Engine(model.save(self.folder), flags=[f"--cache-tokens={7 * PAGE}", "--step-tokens=45"]) as engine:
            for _ in range(25):
                prompts = [prompt() for _ in range(random.integers(1, 6))]
                messages, last = replies(engine, prompts, 6, stops=list(range(15)), logits=True)
                shared += last["shared_tokens"]
                for number, own in enumerate(prompts):
                    expected = model.logits(own + field_of(messages, "token", number)[:-1])[len(own) - 1 :]
                    np.testing.assert_allclose(field_of(messages, "logits", number), expected, atol=2e-4)
            self.assertGreater(shared, 20 * PAGE)
            self.assertEqual(len(generated(engine, [tokens(7 * PAGE)], 1)[0]), 1)  # No page has leaked.

    def test_a_request_that_can_never_fit_is_refused_whole(self):
        model = Llama()
        with Engine(model.save(self.folder), flags=["--cache-tokens=64"]) as engine:
            for request in ({"generate": [[1], tokens(60)], "tokens": 6}, {"score": tokens(66)}):
                self.assertRaisesRegex(EngineError, "65 tokens, .* 64, .*--cache-tokens", engine.ask, **request)
            self.assertEqual(generated(engine, [tokens(60)], 5), [model.generate(tokens(60), 5)])

    def test_the_default_cache_is_small_whatever_the_context(self):
        model, first = Llama(), tokens(PAGE + 1)
        model.config["max_position_embeddings"] = 1 << 20
        with Engine(model.save(self.folder), threads=1) as engine:
            for others, shared in ((0, 0), (100, PAGE), (32768 // PAGE, 0)):
                replies(engine, [tokens(PAGE, others + seed) for seed in range(others)], 1)
                self.assertEqual(replies(engine, [first], 1)[1]["shared_tokens"], shared)

    def test_the_default_cache_grows_for_a_long_sequence_and_keeps_its_pages(self):
        model, prompt = Llama(), [0] * PAGE + tokens(40)
        model.config["max_position_embeddings"] = 50000
        with Engine(model.save(self.folder)) as engine:
            expected, _ = replies(engine, [prompt], 500, logits=True, id=1)
            # Its logits fill the pipe, so it is still running when the cache grows.
            messages = [engine.ask(id=1, generate=[prompt], tokens=500, logits=True)]
            engine.send(id=2, generate=[prompt], tokens=40000, stops=list(range(100)))
            while sum("seconds" in each for each in messages) < 2:
                messages.append(engine.receive())
        self.assertEqual([each for each in messages if each["id"] == 1][:-1], expected)
        token, last = (each for each in messages if each["id"] == 2)
        self.assertEqual((token["token"], last["shared_tokens"]), (expected[0]["token"], 2 * PAGE))

    def test_a_long_prompt_does_not_hold_up_decoding(self):
        with Engine(Llama().save(self.folder), flags=["--step-tokens=11"]) as engine:
            messages, _ = replies(engine, [[1], tokens(50)], 7)
        self.assertEqual([each["sequence"] for each in messages], [0] * 4 + [0, 1] * 3 + [1] * 4)

    def test_requests_with_ids_join_the_running_batch(self):
        model = Llama()
        with Engine(model.save(self.folder)) as engine:
            expected = generated(engine, [tokens(5)], 500)[0]
            # Its logits fill the pipe, so it cannot end before the others have been sent.
            messages = [engine.ask(id=1, generate=[tokens(5)], tokens=500, logits=True)]
            engine.send(id=2, generate=[tokens(40)], tokens=3)
            engine.send(id=3, generate=[[100]])
            engine.send(id=4, score=tokens(20))
            while messages[-1]["id"] != 1 or "token" in messages[-1]:
                messages.append(json.loads(engine.process.stdout.readline()))
        by_id = {number: [each for each in messages if each["id"] == number] for number in (1, 2, 3, 4)}
        self.assertEqual(field_of(by_id[1][:-1], "token"), expected)
        self.assertEqual(field_of(by_id[2][:-1], "token"), model.generate(tokens(40), 3))
        self.assertIn("a token is 100", by_id[3][0]["error"])
        np.testing.assert_allclose(by_id[4][0]["log_probabilities"], model.score(tokens(20)), atol=5e-5)

    def test_requests_without_ids_are_answered_in_order(self):
        Llama().save(self.folder)
        requests = [{"generate": [[1]], "tokens": 20, "stream": False}, {"score": [1, 2]}, {"settings": True}]
        lines = self.run_engine(input="\n".join(map(json.dumps, requests))).stdout.splitlines()
        for line, word in zip(lines, ("weights_bytes", "seconds", "log_probabilities", "stops"), strict=True):
            self.assertIn(word, line)


class Sampling(InFolder):
    def test_draws_follow_the_distribution(self):
        model, prompt, draws = Llama(vocabulary=3000), tokens(3), 1000
        model.save(self.folder)
        logits = model.logits(prompt)[-1]
        ranked = np.argsort(-logits)
        for settings in (
            {},
            {"temperature": 0.4},
            {"top_k": 5},
            {"top_k": 5000, "temperature": 2},
            {"top_p": 0.3, "temperature": 0.5},
            {"top_p": 0.8, "temperature": 3},  # It takes more tokens than the sampler first ranks.
            {"top_k": 20, "top_p": 0.5, "temperature": 0.7},
        ):
            with self.subTest(settings):
                expected = np.exp(log_softmax(logits[ranked[: settings.get("top_k")]] / settings.get("temperature", 1)))
                expected = expected[expected.cumsum() - expected < settings.get("top_p", 1)]
                requests = ({"id": 0, "generate": [prompt], "tokens": 1, "seed": seed} for seed in range(draws))
                done = self.run_engine("f32", "1", input="\n".join(json.dumps(each | settings) for each in requests))
                drawn = [each["token"] for each in map(json.loads, done.stdout.splitlines()) if "token" in each]
                counts = np.bincount(drawn, minlength=len(logits))[ranked[: len(expected)]]
                self.assertEqual(counts.sum(), draws)
                # Kolmogorov's bound, which a right sampler passes 999 times in 1000.
                distance = np.abs(counts.cumsum() / draws - expected.cumsum() / expected.sum()).max()
                self.assertLess(distance, 1.95 / np.sqrt(draws))

    def test_a_seed_fixes_the_tokens_in_any_company(self):
        prompt, others = tokens(70), [tokens(size) for size in (3, 90, 1)]
        Llama().save(self.folder)
        with Engine(self.folder, threads=1) as engine, Engine(self.folder, flags=["--step-tokens=7"]) as crowded:
            for settings in ({"temperature": 1.5}, {"top_k": 10}, {"top_p": 0.9}):
                [alone] = generated(engine, [prompt], 30, seed=5, **settings)
                self.assertEqual(generated(crowded, [*others, prompt], 30, seed=5, **settings)[-1], alone)
                self.assertNotEqual(generated(engine, [prompt], 30, seed=6, **settings), [alone])
            self.assertNotEqual(*generated(engine, [prompt, prompt], 30, temperature=5))

    def test_the_narrowest_settings_are_greedy_and_the_rules_still_hold(self):
        model, prompt = Llama(), tokens(5)
        with Engine(model.save(self.folder)) as engine:
            for settings in ({"temperature": 0, "seed": 1}, {"temperature": 1e-30}, {"top_k": 1}, {"top_p": 0}):
                self.assertEqual(generated(engine, [prompt], 8, **settings), [model.generate(prompt, 8)])
        self.write({"generation_config.json": {"suppress_tokens": list(range(3, 100))}})
        with Engine(self.folder) as engine:
            for settings in ({}, {"top_k": 50}, {"top_p": 0.999}):
                self.assertEqual(set(*generated(engine, [prompt], 200, temperature=9, seed=0, **settings)), {0, 1, 2})
