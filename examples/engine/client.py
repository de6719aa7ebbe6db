"""Finds a model's files, and talks to primlet-engine."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

from files import read_object, transformer_folder
from text import NAMED_TEMPLATES, SETTINGS, VOCABULARIES

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
MATH_MODES = ("strict", "relaxed", "tf32", "bf16")

INDEX = "model.safetensors.index.json"
MODEL_SETTINGS = ["config.json", "modules.json", "config_sentence_transformers.json", INDEX]

Message = dict[str, Any]


class EngineError(Exception):
    pass


def model_folder(model: str) -> Path:
    """`model` itself if it is a folder, and otherwise that model's files from the Hugging Face Hub."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    # The star admits the folders of modules, and names such as generation_config.json and adapter_config.json.
    small = ["*" + name for name in (*MODEL_SETTINGS, *SETTINGS, *VOCABULARIES, NAMED_TEMPLATES, ".model")]
    try:
        with disable_progress_bars():
            folder = Path(snapshot_download(model, allow_patterns=small))
        own = transformer_folder(folder)
        shards = read_object(own / INDEX)["weight_map"].values() if (own / INDEX).exists() else []
        weights = [str(own.relative_to(folder) / name) for name in {"model.safetensors", *shards}]
        if not all((folder / name).exists() for name in weights):
            snapshot_download(model, revision=folder.name, allow_patterns=weights)
    except Exception as error:
        raise EngineError(f"{model} is not a folder, and could not be fetched: {error}") from error
    return folder


class Engine:
    """The program is $PRIMLET_ENGINE, or primlet-engine on the PATH. `flags` are its options, as it takes them."""

    def __init__(
        self, folder: Path, weights: str = "stored", threads: int = 0, math: str = "relaxed", flags: Sequence[str] = ()
    ) -> None:
        command = [os.environ.get("PRIMLET_ENGINE", "primlet-engine"), str(folder), weights, str(threads), math]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*command, *flags], stdin=pipe, stdout=pipe, text=True)
        try:
            self.weights_bytes: int = self.receive()["weights_bytes"]
        except EngineError:
            self.process.communicate()
            raise

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: BaseException | TracebackType | None) -> None:
        if kind is not None:
            self.process.kill()
        self.process.communicate()

    def receive(self) -> Message:
        assert self.process.stdout is not None
        if not (line := self.process.stdout.readline()):
            raise EngineError(f"the engine ended with status {self.process.wait()}")
        message: Message = json.loads(line)
        if "error" in message:
            raise EngineError(message["error"])
        return message

    def send(self, **request: object) -> None:
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def ask(self, **request: object) -> Message:
        self.send(**request)
        return self.receive()

    def generate(
        self, prompts: list[list[int]], tokens: int, stops: list[int], **sampling: object
    ) -> Iterator[tuple[int, int]]:
        """Yields each new token, after the number of its prompt."""
        message = self.ask(generate=prompts, tokens=tokens, stops=stops, **sampling)
        while "token" in message:
            yield message["sequence"], message["token"]
            message = self.receive()

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
