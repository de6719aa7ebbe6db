"""What a worker can be asked to do. It either writes one file, or is one contender in one case."""

from __future__ import annotations

import importlib
import math
import os
import re
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import torch
from client import Engine
from rounds import time_engine, time_peer

from . import exports, networks
from .catalog import Case, Contender, Settings
from .pools import wait_until_asleep, without_spinning
from .runtimes import EXPORTED_CALLS, Call, pytorch_call

ENGINE_MODES = {"f32": "relaxed", "high": "tf32", "bf16": "bf16"}
TURN_SECONDS = 0.05
CHECKED_COLUMNS = 1024


def proc_field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else ""


def use_compiler_caches(settings: Settings, empty_folder: Path | None) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str((empty_folder or settings.cache) / "inductor")
    os.environ["TORCH_WARM_POOL"] = "0"  # Inductor would start processes that only Triton uses.
    if empty_folder is not None:
        tempfile.tempdir = str(empty_folder)  # Inductor's precompiled headers go there.


def configure_inductor(cold: bool) -> None:
    from torch._inductor import config  # Only now, since it reads the folders of the caches.

    config.freezing = True
    if not cold:  # Each process would spend seconds on finding that the compiler has the processor's instructions.
        config.cpp.vec_isa_ok = True


class Tasks:
    call: Call
    call_seconds: float
    engine: Engine | None = None

    def __init__(self) -> None:
        torch.set_grad_enabled(False)
        torch.set_num_threads(1)

    write_checkpoint = staticmethod(networks.write_checkpoint)
    export = staticmethod(exports.export)

    def describe_machine(self) -> dict[str, str]:
        has_amx = "amx_bf16" in proc_field("cpuinfo", "flags")
        isa = "amx" if has_amx else torch.backends.cpu.get_cpu_capability().lower()
        return {"model": proc_field("cpuinfo", "model name") or os.uname().machine, "isa": isa}

    def prepare(
        self, case: Case, contender: Contender, settings: Settings, empty_folder: Path | None
    ) -> dict[str, Any]:
        """Returns facts about the weights and the first call. With a folder for its caches, that call is cold."""
        facts: dict[str, Any] = {}
        if contender.runtime == "engine":
            folder, mode = settings.folder(case.model), ENGINE_MODES[contender.precision]
            self.engine = engine = Engine(folder, "f32", settings.threads, mode)
            self.tokens = networks.inputs_of(case).tolist()
            self.call = lambda: engine.ask(embed=self.tokens)["embeddings"]
        elif contender.needs_export:
            self.call = EXPORTED_CALLS[contender.runtime](case, contender, settings)
            self.call()
        else:
            use_compiler_caches(settings, empty_folder)
            if contender.runtime == "inductor":
                configure_inductor(cold=empty_folder is not None)
            dtype = torch.bfloat16 if contender.precision == "bf16" else torch.float32
            network = networks.load(case.model, settings, dtype)
            facts["weights_bytes"] = sum(each.nbytes for each in network.parameters())
            torch.set_num_threads(settings.threads)
            with without_spinning():
                start = time.perf_counter()
                self.call = pytorch_call(network, case, contender, settings)
                self.call()
                facts["first_call_seconds" if empty_folder is None else "cold_seconds"] = time.perf_counter() - start
        return facts

    def result(self) -> Any:
        """Gives evenly spread columns of the result, since all the logits can take hundreds of megabytes."""
        start = time.perf_counter()
        whole = torch.as_tensor(self.call())
        self.call_seconds = time.perf_counter() - start
        sample = whole[..., :: math.ceil(whole.shape[-1] / CHECKED_COLUMNS)].float().numpy().copy()
        self.let_threads_sleep()
        return sample

    def turn(self) -> float:
        """Gives the seconds of a call. A long call is timed once, and short ones after one that warms the caches."""
        repeats = 2 + int(TURN_SECONDS / self.call_seconds)
        if self.engine is not None:
            self.call_seconds = time_engine(self.engine, self.tokens, repeats)
        elif self.call_seconds < 2 * TURN_SECONDS:
            self.call_seconds = time_peer(self.call, repeats)
        else:
            self.call_seconds = timeit.timeit(self.call, number=1)
        self.let_threads_sleep()
        return self.call_seconds

    def let_threads_sleep(self) -> None:
        wait_until_asleep(os.getpid() if self.engine is None else self.engine.process.pid)

    def peak_bytes(self) -> int:
        return 1024 * int(proc_field("self/status", "VmHWM").split()[0])

    def profile(self) -> str:
        with importlib.import_module("primlet.torch").profile() as report:
            self.call()
        return str(report)
