#!/usr/bin/env python3
"""Times the example engine with and without `invariant`: prompts, and decoding one sequence and many at once.

The model has Llama-3.2-1B's shape and random weights, unless --model names another.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from client import Engine, model_folder
from rounds import Contender, option_parser, run_round, speedup
from safetensors.numpy import save_file

HIDDEN, INNER, KEYS, VOCABULARY = 2048, 8192, 512, 128256
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": True,
    "rope_theta": 500000,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 8192,
    },
}
LAYER = {
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (KEYS, HIDDEN),
    "self_attn.v_proj": (KEYS, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}
FLAGS = {"invariant": [], "not invariant": ["--no-invariant"]}


def write_random_model(folder: Path, layers: int) -> Path:
    """The matrices repeat one run of random numbers, since drawing them all would take longer than the benchmark."""
    values = np.resize(np.random.default_rng(0).normal(0, 0.02, 1_000_003).astype(np.float16), VOCABULARY * HIDDEN)
    ones = np.ones(HIDDEN, np.float16)
    tensors = {"embed_tokens": values.reshape(VOCABULARY, HIDDEN), "norm": ones}
    for layer in range(layers):
        tensors |= {f"layers.{layer}.{name}_layernorm": ones for name in ("input", "post_attention")}
        for name, (rows, columns) in LAYER.items():
            tensors[f"layers.{layer}.{name}"] = values[len(tensors) :][: rows * columns].reshape(rows, columns)
    save_file({f"model.{name}.weight": each for name, each in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": layers}))
    return folder


def random_prompt(length: int) -> list[int]:
    return random.choices(range(1000), k=length)


def time_prompt(engine: Engine, length: int) -> float:
    """Each prompt is new, so none of it is in the cache."""
    return float(engine.ask(generate=[random_prompt(length)], tokens=1, stream=False)["seconds"]) / length


def time_decoding(engine: Engine, prompts: list[list[int]], steps: int) -> float:
    """The prompts are in the cache, so all sequences get their first token in the first step, which is not timed."""
    reply = engine.ask(generate=prompts, tokens=steps + 1, stream=False)
    return float(reply["seconds"] - reply["first_token_seconds"]) / (steps * len(prompts))


def compare(chosen: argparse.Namespace, engines: dict[str, Engine], deadline: float) -> None:
    prompts = [random_prompt(chosen.context + 1) for _ in range(chosen.sequences)]
    for engine in engines.values():
        engine.ask(generate=prompts, tokens=1, stream=False)
    one, many = "decoding 1 sequence", f"decoding {chosen.sequences} sequences"
    tasks = {f"a prompt of {length}": functools.partial(time_prompt, length=length) for length in chosen.prompts}
    tasks[one] = functools.partial(time_decoding, prompts=prompts[:1], steps=chosen.steps)
    tasks[many] = functools.partial(time_decoding, prompts=prompts, steps=chosen.steps)
    contenders: dict[str, Contender] = {
        f"{task}, {mode}": functools.partial(run, engine)
        for task, run in tasks.items()
        for mode, engine in engines.items()
    }

    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(chosen.rounds):
        start = time.monotonic()
        run_round(contenders, turn, seconds, pause=0.05)
        if 2 * time.monotonic() - start > deadline:  # Another such round would end too late.
            break
    print(f"Tokens a second, as the median of {turn + 1} rounds. Decoding starts after {chosen.context} tokens.")
    for task in tasks:
        times = [seconds[f"{task}, {mode}"] for mode in FLAGS]
        rates = ", ".join(f"{1 / statistics.median(own):.1f} {mode}" for mode, own in zip(FLAGS, times, strict=True))
        print(f"{task}: {rates}; invariant costs {1 - speedup(times[0], times[1]):.1%}")
    for mode in FLAGS:
        print(f"{many}, {mode}: {speedup(seconds[f'{many}, {mode}'], seconds[f'{one}, {mode}']):.2f}x one")


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--model", help="a folder, or a name on the Hub")
    parser.add_argument("--layers", type=int, default=16, help="of the random model")
    parser.add_argument("--weights", default="int8")
    parser.add_argument("--math", default="relaxed")
    parser.add_argument("--prompts", type=int, nargs="*", default=[512, 2048], help="their lengths")
    parser.add_argument("--sequences", type=int, default=16)
    parser.add_argument("--context", type=int, default=256, help="the tokens before decoding, in whole pages of 32")
    parser.add_argument("--steps", type=int, default=32, help="of decoding, in a turn")
    parser.add_argument("--seconds", type=float, default=600, help="run fewer rounds, to end within this time")
    chosen = parser.parse_args()
    deadline = time.monotonic() + chosen.seconds
    print(f"{chosen.weights}, {chosen.math}, {chosen.threads} threads", flush=True)
    with contextlib.ExitStack() as stack:
        if chosen.model:
            folder = model_folder(chosen.model)
        else:
            folder = write_random_model(Path(stack.enter_context(tempfile.TemporaryDirectory())), chosen.layers)
        # The prompts for decoding must outlast those of two rounds.
        kept = chosen.sequences * (chosen.context + chosen.steps + 32) + 2 * sum(chosen.prompts)
        cache = f"--cache-tokens={2 * kept}"
        engines = {
            mode: stack.enter_context(Engine(folder, chosen.weights, chosen.threads, chosen.math, [cache, *flags]))
            for mode, flags in FLAGS.items()
        }
        compare(chosen, engines, deadline)


if __name__ == "__main__":
    main()
