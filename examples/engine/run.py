#!/usr/bin/env python3
"""Embeds sentences or generates text with primlet-engine."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING

from client import DECODER, ENCODER, MATH_MODES, Engine, EngineError, model_folder
from text import checked_copy, embedding_request, load_tokenizer, prompt_tokens, stream_text

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def embed(engine: Engine, tokenizer: PreTrainedTokenizerBase, options: argparse.Namespace) -> None:
    engine.ask(embed=[])  # A decoder refuses this, and has no settings for sentences.
    reply = engine.ask(**embedding_request(tokenizer, engine.ask(settings=True), options.sentences))
    for sentence, embedding in zip(options.sentences, reply["embeddings"], strict=True):
        print(json.dumps({"sentence": sentence, "embedding": embedding}))


def generate(engine: Engine, tokenizer: PreTrainedTokenizerBase, options: argparse.Namespace) -> None:
    prompt = prompt_tokens(tokenizer, options.prompt, options.raw)
    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
    added = engine.generate([prompt], options.tokens, engine.ask(settings=True).get("stops", []), **sampling)
    for piece in stream_text(tokenizer, (token for _, token in added)):
        print(piece, end="", flush=True)
    print()


def text(argument: str) -> str:
    """Refuses bytes that the locale could not decode, which no tokenizer takes."""
    return argument.encode().decode()


def pass_on(command: argparse.ArgumentParser, name: str, value: str, explanation: str) -> None:
    """Adds an option that only the program reads."""
    command.add_argument(
        name, dest="flags", action="append", type=f"{name}={{}}".format, metavar=value, help=explanation
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    embedding = commands.add_parser("embed", help="print each sentence's embedding as a line of JSON")
    embedding.add_argument("sentences", nargs="+", type=text)
    generating = commands.add_parser("generate", help="answer a prompt, greedily unless an option asks for sampling")
    generating.add_argument("prompt", type=text)
    generating.add_argument("--tokens", type=int, default=256, help="the most to add (default: %(default)s)")
    generating.add_argument("--raw", action="store_true", help="continue the prompt, without the chat template")
    generating.add_argument("--temperature", type=float, help="default: 1 with one of the next three, and else 0")
    generating.add_argument("--top-k", type=int, help="sample from so many of the likeliest tokens")
    generating.add_argument("--top-p", type=float, help="sample from the likeliest tokens that add up to this")
    generating.add_argument("--seed", type=int, help="default: a new one each time")
    pass_on(generating, "--cache-tokens", "N", "the KV cache's size")
    pass_on(generating, "--step-tokens", "N", "default: 512")
    generating.add_argument(
        "--no-invariant",
        dest="flags",
        action="append_const",
        const="--no-invariant",
        help="let the logits depend on the chunks",
    )
    for command, action, model in ((embedding, embed, ENCODER), (generating, generate, DECODER)):
        command.set_defaults(action=action, flags=[])
        command.add_argument("--model", default=model, help="a folder, or a name on the Hub (default: %(default)s)")
        pass_on(command, "--engine", "NAME", "cpu, cuda:N or rocm:N (default: cpu)")
        pass_on(command, "--activations", "TYPE", "f32, bf16 or f16 (default: f32, or on a GPU the weights' type)")
        command.add_argument("--weights", default="stored", choices=["stored", "f32", "bf16", "f16", "int8", "int4"])
        command.add_argument("--math", default="relaxed", choices=MATH_MODES, help="default: %(default)s")
        command.add_argument("--threads", type=int, default=0, help="default: all")
    options = parser.parse_args()
    try:
        folder = model_folder(options.model)
        with (
            checked_copy(folder) as copy,
            Engine(folder, options.weights, options.threads, options.math, options.flags) as engine,
        ):
            options.action(engine, load_tokenizer(options.model, folder, copy), options)
    except (EngineError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
