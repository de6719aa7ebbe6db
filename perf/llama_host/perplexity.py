"""Compares the perplexity of real models with primlet and without it, and fails if they differ by over 0.5%."""

from __future__ import annotations

import argparse
import pydoc_data.topics
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from . import files, host

MODELS = {
    "SmolLM2": ("HuggingFaceTB/SmolLM2-135M-Instruct", ["BF16", "Q8_0", "Q4_0", "Q4_K_M"]),
    "Granite": ("ibm-granite/granite-3.1-1b-a400m-instruct", ["Q4_K_M"]),
}
TEXT = "".join(pydoc_data.topics.topics.values())


def perplexity(path: Path, setting: str, tokens: int) -> float:
    with host.process(setting) as process:
        model = process.load(path)
        return model.perplexity(model.tokenize(TEXT[: 16 * tokens])[:tokens])


def change(name: str, kind: str, tokens: int, folder: Path) -> float:
    source, path = folder / f"{name}-BF16.gguf", folder / f"{name}-{kind}.gguf"
    if not source.exists():
        checkpoint = snapshot_download(
            MODELS[name][0], allow_patterns=["*.safetensors", "config.json", "tokenizer*.json"]
        )
        files.write_checkpoint(source, Path(checkpoint))
    if not path.exists():
        host.quantize(source, path, kind)
    off, on = (perplexity(path, setting, tokens) for setting in (host.OFF, host.ON))
    print(f"{name:8} {kind:7} off {off:.3f}   on {on:.3f} ({on / off - 1:+.2%})", flush=True)
    return on / off - 1


def main() -> None:
    parser = argparse.ArgumentParser("scripts/llama-cpp perplexity", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tokens", type=int, default=2048, help="of Python's help topics, in pieces of 512")
    parser.add_argument("--folder", type=Path, help="keeps the files there, and uses those that it finds")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = chosen.folder or Path(temporary)
        changes = [change(name, kind, chosen.tokens, folder) for name in chosen.models for kind in MODELS[name][1]]
    sys.exit(0 if all(abs(each) <= 0.005 for each in changes) else "A perplexity differs by over 0.5%.")


if __name__ == "__main__":
    main()
