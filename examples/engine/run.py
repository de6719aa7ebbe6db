#!/usr/bin/env python3
"""Embeds sentences or generates text with primlet-engine."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from client import DECODER, ENCODER, Engine, EngineError, model_folder
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import CompiledTokenizer, DecodeStream, Tokenizer


def load_tokenizer(folder: Path) -> CompiledTokenizer:
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:
        raise EngineError(f"{folder / 'tokenizer.json'}: {error}") from error
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()


def prompt_tokens(folder: Path, tokenizer: CompiledTokenizer, prompt: str, raw: bool) -> list[int]:
    """The prompt as a user's turn, if the model has a chat template."""
    file, template_file = folder / "tokenizer_config.json", folder / "chat_template.jinja"
    settings = json.loads(file.read_text()) if file.exists() else {}
    template = template_file.read_text() if template_file.exists() else settings.get("chat_template")
    if raw or not isinstance(template, str):
        return list(tokenizer.encode(prompt).ids)
    special = {name: value for name, value in settings.items() if name.endswith("_token") and isinstance(value, str)}
    chat = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
    text = chat.render(messages=[{"role": "user", "content": prompt}], add_generation_prompt=True, **special)
    return list(tokenizer.encode(text, add_special_tokens=False).ids)


def embed(engine: Engine, folder: Path, options: argparse.Namespace) -> None:
    tokens = [encoded.ids for encoded in load_tokenizer(folder).encode_batch(options.sentences)]
    for sentence, embedding in zip(options.sentences, engine.ask(embed=tokens)["embeddings"], strict=True):
        print(json.dumps({"sentence": sentence, "embedding": embedding}))


def generate(engine: Engine, folder: Path, options: argparse.Namespace) -> None:
    tokenizer = load_tokenizer(folder)
    ends = json.loads((folder / "config.json").read_text()).get("eos_token_id")
    stops = ends if isinstance(ends, list) else [] if ends is None else [ends]
    text = DecodeStream(tokenizer, skip_special_tokens=True)
    prompt = prompt_tokens(folder, tokenizer, options.prompt, options.raw)
    for _, token in engine.generate([prompt], options.tokens, stops):
        print(text.step(token) or "", end="", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    embedding = commands.add_parser("embed", help="print each sentence's embedding as a line of JSON")
    embedding.add_argument("sentences", nargs="+")
    generating = commands.add_parser("generate", help="answer a prompt, greedily")
    generating.add_argument("prompt")
    generating.add_argument("--tokens", type=int, default=256, help="the most to add (default: %(default)s)")
    generating.add_argument("--raw", action="store_true", help="continue the prompt, without the chat template")
    for command, action, model in ((embedding, embed, ENCODER), (generating, generate, DECODER)):
        command.set_defaults(action=action)
        command.add_argument("--model", default=model, help="a folder, or a name on the Hub (default: %(default)s)")
        command.add_argument("--weights", default="stored", choices=["stored", "f32", "bf16", "f16", "int8", "int4"])
        command.add_argument("--threads", type=int, default=0, help="default: all")
    options = parser.parse_args()
    try:
        folder = model_folder(options.model)
        with Engine(folder, options.weights, options.threads) as engine:
            options.action(engine, folder, options)
    except (EngineError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
