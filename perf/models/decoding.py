#!/usr/bin/env python3
"""Times SmolLM2 on the example engine beside llama.cpp's llama-bench: a prompt of 512 tokens, and 128 decoded ones."""

from __future__ import annotations

import functools
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from client import DECODER, Engine, model_folder
from llama_host.files import write_checkpoint
from rounds import Contender, compare, option_parser

PROMPT, DECODED = 512, 128
# conda-forge's build has no AVX code of its own, so time a native one too.
TOOLS = Path(os.environ.get("PRIMLET_LLAMA_BIN", Path(sys.executable).parent))

# Q4_0 keeps this model's head in 8 bits, as the engine does.
FORMATS = {"bf16": ["BF16", "F16"], "int8": ["Q8_0"], "int4": ["Q4_0"]}


def time_llama_bench(arguments: list[str]) -> float:
    command = [str(TOOLS / "llama-bench"), "--output", "json", "--repetitions", "1", *arguments]
    return 1 / float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]["avg_ts"])


def llama_variants(files: list[Path], threads: int, prompt: int, decoded: int) -> dict[str, Contender]:
    """With and without flash attention and, for a prompt, BLAS."""
    variants: dict[str, Contender] = {}
    for file, flash, blas in itertools.product(files, (True, False), (True, False) if prompt else (False,)):
        arguments = f"-m {file} -t {threads} -p {prompt} -n {decoded} -fa {flash:d}".split()
        arguments += [] if blas else ["--device", "none"]
        variants[file.stem + " flash" * flash + " BLAS" * blas] = functools.partial(time_llama_bench, arguments)
    return variants


def time_prompt(engine: Engine) -> float:
    request = {"generate": [random.choices(range(1000), k=PROMPT)], "tokens": 1, "stream": False}
    return float(engine.ask(**request)["seconds"]) / PROMPT


def time_decoding(engine: Engine) -> float:
    reply = engine.ask(generate=[[1]], tokens=DECODED + 1, stream=False)
    return float(reply["seconds"] - reply["first_token_seconds"]) / DECODED


def main() -> None:
    chosen = option_parser(__doc__).parse_args()
    folder = model_folder(DECODER)
    print(f"Time for a token, on {chosen.threads} threads")
    with tempfile.TemporaryDirectory() as temporary:
        source = write_checkpoint(Path(temporary, "checkpoint.gguf"), folder)
        for weights, formats in FORMATS.items():
            files = [source.with_stem(name) for name in formats]
            for file in files:
                subprocess.run([TOOLS / "llama-quantize", source, file, file.stem], capture_output=True, check=True)
            with Engine(folder, weights, chosen.threads) as engine:
                for name, ours, sizes in (
                    ("decoding", time_decoding, (0, DECODED)),
                    ("prompt", time_prompt, (PROMPT, 0)),
                ):
                    peers = llama_variants(files, chosen.threads, *sizes)
                    compare(f"{weights} {name}", functools.partial(ours, engine), peers, chosen.rounds)


if __name__ == "__main__":
    main()
