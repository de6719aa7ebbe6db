"""Drives llama-cpp-python. It reads PRIMLET_GGML as it is loaded, so each setting gets a process of its own."""

from __future__ import annotations

import contextlib
import ctypes
import multiprocessing.managers
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast
from unittest import mock

import llama_cpp
import numpy as np
from numpy.typing import NDArray

THREADS = len(os.sched_getaffinity(0))
OFF, ON, INVARIANT = "0", "1", "invariant"

LOG: list[bytes] = []
_keep_line = llama_cpp.llama_log_callback(lambda _level, text, _user: LOG.append(text))
llama_cpp.llama_log_set(_keep_line, None)
llama_cpp.llama_backend_init()


def require(success: object, what: str) -> None:
    if not success:
        raise RuntimeError(f"llama.cpp could not {what}:\n{b''.join(LOG[-8:]).decode(errors='replace')}")


def _with(parameters: Any, values: dict[str, int]) -> Any:
    for name, value in values.items():
        setattr(parameters, name, value)
    return parameters


def quantize(source: Path, target: Path, kind: str) -> Path:
    """`kind` is a name that llama-quantize takes, such as Q4_K_M."""
    values = {"ftype": getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}"), "nthread": THREADS}
    parameters = _with(llama_cpp.llama_model_quantize_default_params(), values)
    require(llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(parameters)) == 0, "quantise")
    return target


class Model:
    """A model with one context. `options` are fields of llama_context_params."""

    def __init__(self, path: Path, threads: int = THREADS, repack: bool = True, **options: int) -> None:
        self._path, self._repack = path, repack
        self._options = {"n_ctx": 512, "n_threads": threads, "n_threads_batch": threads, **options}
        self._load()

    def _load(self) -> None:
        parameters = _with(llama_cpp.llama_model_default_params(), {"use_extra_bufts": self._repack})
        self._model = llama_cpp.llama_model_load_from_file(bytes(self._path), parameters)
        require(self._model, f"load {self._path}")
        parameters = _with(llama_cpp.llama_context_default_params(), self._options)
        self._context = llama_cpp.llama_init_from_model(self._model, parameters)
        require(self._context, "create a context")
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._model)

    def close(self) -> None:
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)

    def add_lora(self, path: Path) -> None:
        adapter = llama_cpp.llama_adapter_lora_init(self._model, bytes(path))
        require(adapter, f"load {path}")
        llama_cpp.llama_set_adapter_lora(self._context, adapter, 1.0)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (llama_cpp.llama_token * len(data))()
        return list(tokens[: llama_cpp.llama_tokenize(self._vocabulary, data, len(data), tokens, len(data), 0, 0)])

    def logits(self, tokens: Sequence[int], start: int = 0, rows: int = 1, sequence: int = 0) -> NDArray[np.float32]:
        """Forgets the sequence from `start` on, appends the tokens, and returns the logits of the last `rows`."""
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), sequence, start, -1)
        batch = llama_cpp.llama_batch_init(len(tokens), 0, 1)
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index], batch.pos[index], batch.logits[index] = (
                token,
                start + index,
                index >= len(tokens) - rows,
            )
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
        status = llama_cpp.llama_decode(self._context, batch)
        llama_cpp.llama_batch_free(batch)
        require(status == 0, "decode")
        shape = rows, llama_cpp.llama_vocab_n_tokens(self._vocabulary)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape).copy()

    def perplexity(self, tokens: Sequence[int]) -> float:
        """Over pieces of the context's length, each from an empty context."""
        length, losses = self._options["n_ctx"], []
        for first in range(0, len(tokens) - length + 1, length):
            piece = tokens[first : first + length]
            for row, token in zip(self.logits(piece, rows=length), piece[1:], strict=False):
                losses.append(np.log(np.exp(row - row.max()).sum()) + row.max() - row[token])
        return float(np.exp(np.mean(losses, dtype=np.float64)))

    def save_cache(self, path: Path) -> None:
        require(llama_cpp.llama_state_seq_save_file(self._context, bytes(path), 0, None, 0), f"write {path}")

    def load_cache(self, path: Path) -> None:
        tokens, count = (llama_cpp.llama_token * 1)(), ctypes.c_size_t()
        read = llama_cpp.llama_state_seq_load_file(self._context, bytes(path), 0, tokens, 1, ctypes.byref(count))
        require(read, f"read {path}")

    def time_batches(self, batches: Sequence[Sequence[int]], start: int = 0) -> float:
        """The median seconds for a batch. They follow each other in one sequence."""
        seconds = []
        for tokens in batches:
            began = time.perf_counter()
            self.logits(tokens, start)
            seconds.append(time.perf_counter() - began)
            start += len(tokens)
        return float(np.median(seconds))

    def time_loading(self) -> float:
        self.close()
        began = time.perf_counter()
        self._load()
        return time.perf_counter() - began

    def resident_bytes(self) -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def log(self) -> str:
        return b"".join(LOG).decode(errors="replace")


class Process(multiprocessing.managers.BaseManager):
    """llama.cpp in another process."""

    def load(self, path: Path, **options: Any) -> Model:
        return cast(Model, cast(Any, self).Model(path, **options))


Process.register("Model", Model)


@contextlib.contextmanager
def process(setting: str) -> Iterator[Process]:
    started = Process(ctx=multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, PRIMLET_GGML=setting):
        started.start()
    with started:
        yield started
