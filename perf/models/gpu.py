#!/usr/bin/env python3
"""Times the example engine on a GPU beside transformers, with Llama-3.2-1B's shape and random weights.

Each decodes one sequence greedily. transformers runs in bf16 with a static cache, under
torch.compile(mode="reduce-overhead"): both through `generate`, and in a bare loop that only reads each token.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from client import Engine
from rounds import Contender, run_round, speedup
from serving import random_prompt, time_decoding, time_prompt, write_random_model
from transformers import AutoModelForCausalLM, CompileConfig, StaticCache

MODE = "reduce-overhead"


def seconds_of(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def with_generate(model: Any, prompt: torch.Tensor, steps: int) -> Contender:
    def generate(count: int) -> None:
        options = {"cache_implementation": "static", "compile_config": CompileConfig(mode=MODE)}
        model.generate(prompt, max_new_tokens=count, do_sample=False, eos_token_id=None, pad_token_id=0, **options)

    return lambda: (seconds_of(lambda: generate(steps + 1)) - seconds_of(lambda: generate(1))) / steps


def with_loop(model: Any, prompt: torch.Tensor, steps: int) -> Contender:
    length = prompt.shape[1]
    cache = StaticCache(model.config, max_cache_len=length + steps + 1)
    positions = torch.arange(length + steps, device=prompt.device)[None]
    token, position = torch.empty_like(prompt[:, :1]), torch.empty_like(prompt[:, :1])
    for each in (token, position):
        torch._dynamo.mark_static_address(each)

    def next_token(tokens: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = model(tokens, position_ids=places, past_key_values=cache, use_cache=True).logits
        return logits[:, -1:].argmax(-1)

    def step() -> None:
        token.copy_(next_token(token, position))
        position.add_(1)

    compiled_step = torch.compile(step, mode=MODE, fullgraph=True)

    def decode() -> None:
        for _ in range(steps):
            compiled_step()
            token.item()

    def turn() -> float:
        with torch.no_grad():
            cache.reset()
            token.copy_(next_token(prompt, positions[:, :length]))
            position.fill_(length)
            return seconds_of(decode) / steps

    return turn


PEERS = {"generate": with_generate, "loop": with_loop}


def compare(chosen: argparse.Namespace, folder: Path, engines: dict[str, Engine]) -> None:
    prompt = random_prompt(chosen.context)
    contenders: dict[str, Contender] = {}
    for weights, engine in engines.items():
        contenders[weights] = functools.partial(time_decoding, engine, [prompt], chosen.steps)
        contenders[f"{weights} prompt"] = functools.partial(time_prompt, engine, chosen.prompt)
    if chosen.peers:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(chosen.engine)
        on_device = torch.tensor([prompt], device=chosen.engine)
        contenders |= {name: PEERS[name](model, on_device, chosen.steps) for name in chosen.peers}

    unused = 2  # The peers compile in the first round.
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(unused + chosen.rounds):
        run_round(contenders, turn, seconds, pause=0.01)
    seconds = {name: times[unused:] for name, times in seconds.items()}
    print(f"Time for a token, as the median of {chosen.rounds} rounds. Decoding starts after {chosen.context} tokens.")
    for name, times in seconds.items():
        ratios = [f"{speedup(times, seconds[peer]):.2f}x {peer}" for peer in chosen.peers if name in engines]
        print(f"{name}: {statistics.median(times) * 1e6:.1f} us", *ratios, sep=", ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="cuda:0")
    parser.add_argument("--model", type=Path, help="a folder, in place of the random model")
    parser.add_argument("--weights", nargs="*", default=["bf16", "int8", "int4"])
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--context", type=int, default=128, help="the tokens before decoding")
    parser.add_argument("--steps", type=int, default=128, help="of decoding, in a turn")
    parser.add_argument("--prompt", type=int, default=2048, help="the length of a prompt that only the engine reads")
    parser.add_argument("--rounds", type=int, default=7)
    chosen = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = chosen.model or write_random_model(Path(stack.enter_context(tempfile.TemporaryDirectory())), 16)
        flags = [f"--engine={chosen.engine}"]
        engines = {weights: stack.enter_context(Engine(folder, weights, flags=flags)) for weights in chosen.weights}
        compare(chosen, folder, engines)


if __name__ == "__main__":
    main()
