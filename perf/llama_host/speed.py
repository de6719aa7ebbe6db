"""Times llama.cpp with primlet against the same build without it, on random weights, and compares their logits.

The peer runs with and without flash attention, and the faster counts. Figures are medians over alternating rounds."""

from __future__ import annotations

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import files, host
from .host import Model

MODELS = {kind: (files.LLAMA_1B, kind) for kind in ("BF16", "Q8_0", "Q4_0", "Q4_K_M")}
MODELS["Granite"] = files.GRANITE, "Q4_K_M"

# Each has its PRIMLET_GGML, and whether it uses flash attention.
CONTENDERS = {
    "on": (host.ON, True),
    "off": (host.OFF, True),
    "off, no flash": (host.OFF, False),
    "on, no flash": (host.ON, False),
    "invariant": (host.INVARIANT, True),
}
DEPTH = 4096
TOKENS = np.random.default_rng(0).integers(4096, size=DEPTH).tolist()


def batches(size: int, count: int) -> list[list[int]]:
    return [TOKENS[first : first + size] for first in range(0, size * count, size)]


# Each has its batches and the tokens before them.
TASKS = {
    "prompt of 512": (batches(512, 1), 0),
    "16 tokens": (batches(16, 3), 0),
    "decoding": (batches(1, 7), 0),
    f"decoding at {DEPTH}": (batches(1, 7), DEPTH),
}


def is_peer(name: str) -> bool:
    return CONTENDERS[name][0] == host.OFF


def in_rounds(models: dict[str, Model], turn: Callable[[Model], float], rounds: int) -> dict[str, list[float]]:
    """Returns the seconds of each, with only the fastest peer, as "off". A peer that is far behind is dropped early."""
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for number in range(rounds):
        for name in list(seconds)[:: -1 if number % 2 else 1]:
            time.sleep(0.03)  # The last one's threads stop spinning.
            seconds[name].append(turn(models[name]))
        best = min(min(times) for name, times in seconds.items() if is_peer(name))
        seconds = {name: times for name, times in seconds.items() if not is_peer(name) or min(times) < 1.3 * best}
    fastest = min((times for name, times in seconds.items() if is_peer(name)), key=statistics.median)
    return {name: times for name, times in seconds.items() if not is_peer(name)} | {"off": fastest}


def speedups(seconds: dict[str, list[float]]) -> dict[str, float]:
    own = {name: times for name, times in seconds.items() if name != "off"}
    return {name: float(np.median(np.divide(seconds["off"], times))) for name, times in own.items()}


def cache_file(narrow: Path, flash: bool) -> Path:
    """A long context takes minutes to fill, so the narrow model fills it."""
    path = narrow.with_suffix(".flash-cache" if flash else ".cache")
    if not path.exists():
        with contextlib.closing(Model(narrow, n_ctx=DEPTH, n_batch=DEPTH, flash_attn_type=flash)) as model:
            model.logits(TOKENS)
            model.save_cache(path)
    return path


def prepare(name: str, layers: int | None, folder: Path) -> tuple[Path, dict[bool, Path]]:
    config, kind = MODELS[name]
    if layers:  # The vocabulary shrinks too, so that the logits keep their share of the time.
        vocabulary = max(config["vocab_size"] * layers // config["num_hidden_layers"], 4096)
        config = config | {"num_hidden_layers": layers, "vocab_size": vocabulary}
    narrow = folder / f"{config['model_type']}-{config['num_hidden_layers']}.gguf"
    path = narrow.with_stem(f"{narrow.stem}-{kind}")
    if not narrow.exists():
        files.write_narrow(narrow, config)
    if not path.exists():
        samples = host.quantize(narrow, path.with_suffix(".samples"), kind)
        files.write_widened(path, config, samples)
        samples.unlink()
    return path, {flash: cache_file(narrow, flash) for flash in (True, False)}


def check_agreement(name: str, models: dict[str, Model]) -> bool:
    """Both sides round activations, each in its own way, and random layers magnify that."""
    logits = {
        side: np.concatenate([model.logits(TOKENS[:48]), model.logits(TOKENS[48:49], 48)])
        for side, model in models.items()
        if side in ("on", "off")
    }
    error = float(np.linalg.norm(logits["on"] - logits["off"]) / np.linalg.norm(logits["off"]))
    print(f"{name:8} {'logits':17} differ by {error:.2%}", flush=True)
    return error < 0.1


def compare(name: str, chosen: argparse.Namespace, folder: Path, results: dict[str, list[float]]) -> bool:
    path, caches = prepare(name, chosen.layers, folder)
    if not chosen.rounds:
        return True
    with contextlib.ExitStack() as stack:
        models = {
            side: stack.enter_context(host.process(setting)).load(
                path, threads=chosen.threads, n_ctx=DEPTH + 256, flash_attn_type=flash
            )
            for side, (setting, flash) in CONTENDERS.items()
            if side == "on" or is_peer(side) or side in chosen.also
        }
        if "primlet" not in models["on"].log():
            sys.exit("This llama-cpp-python was built without primlet.")
        agrees = check_agreement(name, models)
        for task in chosen.tasks:
            given, start = TASKS[task]
            for side in models if start else ():
                models[side].load_cache(caches[CONTENDERS[side][1]])
            seconds = in_rounds(models, lambda model: model.time_batches(given, start), chosen.rounds)  # noqa: B023
            rates = {side: len(given[0]) / statistics.median(times) for side, times in seconds.items()}
            cells = [f"{side} {rates[side]:7.1f} ({ratio:.2f}x)" for side, ratio in speedups(seconds).items()]
            print(f"{name:8} {task:17} tokens/s: off {rates['off']:7.1f}", *cells, sep="   ", flush=True)
            results[task].append(speedups(seconds)["on"])
        off, on = (models[side].resident_bytes() / 2**20 for side in ("off", "on"))
        print(f"{name:8} {'resident':17} MiB: off {off:.0f}   on {on:.0f} ({on / off:.2f} of it)")
        seconds = in_rounds({side: models[side] for side in ("on", "off")}, lambda model: model.time_loading(), 3)
        off, on = (statistics.median(seconds[side]) for side in ("off", "on"))
        print(f"{name:8} {'loading':17} s: off {off:.2f}   on {on:.2f} ({on / off:.2f} of it)", flush=True)
    if not chosen.folder:
        path.unlink()
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser("scripts/llama-cpp speed", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), help="Llama 3.2 1B's, or Granite")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--also", nargs="+", choices=["invariant", "on, no flash"], default=[], help="more contenders")
    parser.add_argument("--layers", type=int, help="fewer than the model has")
    parser.add_argument("--threads", type=int, default=host.THREADS)
    parser.add_argument("--rounds", type=int, default=5, help="0 only writes the files")
    parser.add_argument("--folder", type=Path, help="keeps the files there, and uses those that it finds")
    chosen = parser.parse_args()
    results: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary:
        agreements = [compare(name, chosen, chosen.folder or Path(temporary), results) for name in chosen.models]
    for task, ratios in results.items():
        print(f"{'All':8} {task:17} {statistics.geometric_mean(ratios):.2f}x, and at least {min(ratios):.2f}x")
    sys.exit(0 if all(agreements) else "The logits disagree.")


if __name__ == "__main__":
    main()
