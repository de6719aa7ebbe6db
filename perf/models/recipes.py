#!/usr/bin/env python3
"""Compares quantize's recipes with GGUF's Q4_0 at 4.5 bits a weight, by the perplexity of a small decoder.

It needs the Python package, PyTorch, transformers and gguf. Each linear layer but the one that gives logits is rounded,
and transformers then runs in f32, so that only the weights differ.
"""

from __future__ import annotations

import functools
import math
import pydoc_data.topics
import statistics
import sys
from collections.abc import Callable
from typing import Literal

import gguf
import torch
import transformers

import primlet

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "".join(pydoc_data.topics.topics.values())
WINDOWS, WINDOW_TOKENS = 8, 512
CPU = primlet.Engine()


def through_q4_0(weights: torch.Tensor) -> torch.Tensor:
    kind = gguf.GGMLQuantizationType.Q4_0
    return torch.from_numpy(gguf.dequantize(gguf.quantize(weights.numpy(), kind), kind))


def through_s4(recipe: Literal["range", "least_error"], weights: torch.Tensor) -> torch.Tensor:
    outputs, inputs = weights.shape
    wanted = primlet.Quantization(("f16", (outputs, inputs // 32)), groups=(1, 32))
    quantize = primlet.Quantize(CPU, src=weights, dst="s4", dst_quantization=wanted, recipe=recipe)
    codes, found = quantize.execute(src=weights)
    pairs = codes.data.view(torch.int8)
    values = torch.stack([pairs << 4 >> 4, pairs >> 4], -1).view(outputs, -1, 32)
    return (values * found.scales.float()[..., None]).view(outputs, inputs)


ROUNDINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "stored": lambda weights: weights,
    "Q4_0": through_q4_0,
    "range": functools.partial(through_s4, "range"),
    "least_error": functools.partial(through_s4, "least_error"),
}


def main(names: list[str]) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    layers = {each: each.weight.data for each in model.model.modules() if isinstance(each, torch.nn.Linear)}
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(MODEL).encode(TEXT, verbose=False))
    windows = [part[None, :WINDOW_TOKENS] for part in tokens.chunk(WINDOWS)]
    print(f"{MODEL} on {WINDOWS} windows of {WINDOW_TOKENS} tokens of Python {sys.version.split()[0]}'s topics")
    exact = [model.model(window).last_hidden_state for window in windows]
    for name in names:
        for layer, stored in layers.items():
            layer.weight.data = ROUNDINGS[name](stored)
        error = sum(float((layer.weight - stored).square().sum()) for layer, stored in layers.items())
        size = sum(float(stored.square().sum()) for stored in layers.values())
        losses, divergences = [], []
        for window, states in zip(windows, exact, strict=True):
            result = model(window, labels=window)
            ours, theirs = result.logits[0].log_softmax(-1), model.lm_head(states[0]).log_softmax(-1)
            losses.append(result.loss.item())
            divergences.append(torch.nn.functional.kl_div(ours, theirs, reduction="batchmean", log_target=True).item())
        print(
            f"  {name}: perplexity {math.exp(statistics.fmean(losses)):.3f}, "
            f"KL divergence {statistics.fmean(divergences):.4f}, error of the weights {math.sqrt(error / size):.2%}; "
            f"perplexity by window {' '.join(f'{math.exp(loss):.2f}' for loss in losses)}",
            flush=True,
        )


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        main(sys.argv[1:] or list(ROUNDINGS))
