#!/usr/bin/env python3
"""Checks the example engine against transformers in f32, on the real models, and reports what integer weights cost."""

from __future__ import annotations

import math
import pydoc_data.topics
import statistics
import sys

import torch
import transformers
from client import DECODER, ENCODER, Engine, model_folder

TEXT = "".join(pydoc_data.topics.topics.values())
PROMPTS = ["What is the capital of France, and what is it known for?", "Write a Python function that sorts a list."]


def check_embeddings() -> bool:
    folder = model_folder(ENCODER)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sentences = [tokenizer.encode(text, truncation=True) for text in ["Hi", *PROMPTS, TEXT[:600], TEXT[:9000]]]
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    with Engine(folder) as engine, Engine(folder, threads=1) as serial:
        batched = engine.ask(embed=sentences)["embeddings"]
        same_bits = batched == [serial.ask(embed=[tokens])["embeddings"][0] for tokens in sentences]
    expected = torch.cat([model(torch.tensor([tokens])).last_hidden_state.mean(1) for tokens in sentences])
    cosine = torch.cosine_similarity(expected.double(), torch.tensor(batched).double()).min().item()
    print(f"{ENCODER}: least cosine 1 - {1 - cosine:.1e}; same bits alone, batched and on one thread: {same_bits}")
    return bool(cosine >= 0.99999 and same_bits)


def check_decoding() -> bool:
    folder = model_folder(DECODER)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
    ours: list[list[int]] = [[] for _ in prompts]
    with Engine(folder) as engine:
        for sequence, token in engine.generate(prompts, 32, []):
            ours[sequence].append(token)
    expected = [list(prompt) for prompt in prompts]
    for tokens in expected * 32:
        tokens.append(model(torch.tensor([tokens])).logits[0, -1].argmax().item())
    equal = ours == [tokens[-32:] for tokens in expected]
    print(f"{DECODER}: the first 32 greedy tokens are equal: {equal}")

    text = tokenizer.encode(TEXT, truncation=True, max_length=2048)
    reference = model(torch.tensor([text]), labels=torch.tensor([text])).loss.exp().item()
    print(f"Perplexity on 2048 tokens of Python {sys.version.split()[0]}'s topics: transformers {reference:.3f}")
    same_bits = []
    for weights in ("stored", "int8", "int4"):
        with Engine(folder, weights) as engine:
            resident = engine.resident_bytes()
            perplexity = math.exp(-statistics.fmean(engine.ask(score=text)["log_probabilities"]))
            with Engine(folder, weights, flags=["--step-tokens=1"]) as stepwise:
                same_bits.append(stepwise.ask(score=text[:300]) == engine.ask(score=text[:300]))
            print(
                f"  {weights}: {perplexity:.3f} ({perplexity / reference - 1:+.2%}); "
                f"weights {engine.weights_bytes / 1e6:.1f} MB, resident after loading {resident / 1e6:.1f} MB; "
                f"same bits in a prompt as token by token: {same_bits[-1]}"
            )
    return equal and all(same_bits)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    with torch.inference_mode():
        passed = [check_embeddings(), check_decoding()]
    sys.exit(0 if all(passed) else "The engine differs from transformers, or from itself.")
