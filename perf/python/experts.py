"""Times the experts of granite-3.1-1b-a400m's shape in bf16, beside each of transformers' ways to run them on a CPU.

The contenders take turns in each round. Each call takes the next of several layers and routings, so that its weights
come from memory, as in a model. A time is the median of the rounds' means.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import GraniteMoeConfig
from transformers.models.granitemoe.modeling_granitemoe import GraniteMoeExperts

import primlet

EXPERTS, CHOSEN, WIDTH, INNER_WIDTH = 32, 8, 1024, 512
LAYERS = 4

# batched_mm copies 3 MiB of weights for each token and chosen expert.
MOST_BATCHED_TOKENS = 64

Layer = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def random_layer() -> Any:
    config = GraniteMoeConfig(hidden_size=WIDTH, intermediate_size=INNER_WIDTH, num_local_experts=EXPERTS)
    layer = GraniteMoeExperts(config).bfloat16().requires_grad_(False)
    for weights in layer.parameters():
        weights[0].normal_(std=weights.shape[-1] ** -0.5)
        for expert in range(1, EXPERTS):
            weights[expert] = weights[0].roll(expert, 0)
    return layer


def with_transformers(layer: Any, implementation: str, compiler: str | None = None) -> Layer:
    forward = torch.compile(layer, backend=compiler, dynamic=False) if compiler else layer

    def run(*inputs: torch.Tensor) -> Any:
        layer.config._experts_implementation = implementation
        return forward(*inputs)

    return run


def with_primlet(layer: Any) -> Layer:
    weights, down = layer.gate_up_proj.mT, layer.down_proj.mT
    rows, choices = (None, WIDTH), (None, CHOSEN)
    block = primlet.Experts(
        primlet.Engine(),
        src=("bf16", rows),
        weights=weights,
        down_weights=down,
        indices=("s64", choices),
        routing=("bf16", choices),
    )
    packs = block.pack_weights(None, weights), block.pack_down_weights(None, down)
    return lambda x, indices, routing: block.execute(
        src=x, weights=packs[0], down_weights=packs[1], indices=indices, routing=routing
    )


def with_plain_weights(layer: Any) -> Layer:
    return lambda x, *choices: primlet.experts(x, layer.gate_up_proj.mT, layer.down_proj.mT, *choices)


CONTENDERS: dict[str, Callable[[Any], Layer]] = {
    "primlet": with_primlet,
    "primlet:plain": with_plain_weights,
    "primlet:compiled": functools.partial(with_transformers, implementation="grouped_mm", compiler="primlet"),
    **{
        name: functools.partial(with_transformers, implementation=name)
        for name in ("eager", "grouped_mm", "batched_mm")
    },
    **{
        f"{name}:inductor": functools.partial(with_transformers, implementation=name, compiler="inductor")
        for name in ("grouped_mm", "batched_mm")
    },
}


def random_inputs(tokens: int) -> tuple[torch.Tensor, ...]:
    scores, indices = torch.randn(tokens, EXPERTS).topk(CHOSEN)
    return torch.randn(tokens, WIDTH).bfloat16(), indices, scores.softmax(-1).bfloat16()


def compare(contenders: dict[str, list[Layer]], tokens: int, rounds: int) -> None:
    calls = [(place % LAYERS, random_inputs(tokens)) for place in range(max(LAYERS * 4 // tokens, 2))]
    results = {name: [layers[place](*inputs) for place, inputs in calls] for name, layers in contenders.items()}
    first, *others = results.values()
    for other in others:
        torch.testing.assert_close(other, first, atol=0.03, rtol=0.03)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, layers in contenders.items():
            start = time.perf_counter()
            for place, inputs in calls:
                layers[place](*inputs)
            times[name].append((time.perf_counter() - start) / len(calls) * 1e3)
    for name, each in times.items():
        print(
            f"{tokens:6} {name:22} {statistics.median(each):9.2f} ms  ({min(each):.2f} to {max(each):.2f})", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 512])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()
    layers = [random_layer() for _ in range(LAYERS)]
    contenders = {name: list(map(CONTENDERS[name], layers)) for name in options.only}
    for tokens in options.tokens:
        fitting = {
            name: each for name, each in contenders.items() if "batched" not in name or tokens <= MOST_BATCHED_TOKENS
        }
        with torch.no_grad():
            compare(fitting, tokens, options.rounds)


if __name__ == "__main__":
    main()
