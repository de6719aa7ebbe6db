"""Times contenders in alternating rounds, as primlet-perf does."""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable

# Runs one turn, and returns its seconds for a call or a token.
Contender = Callable[[], float]


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15)
    return parser.parse_args()


def compare(name: str, ours: Contender, peers: dict[str, Contender], rounds: int) -> float:
    """Prints and returns the speedup over the fastest peer. One that is far behind after three rounds is dropped."""
    contenders = {"primlet": ours, **peers}
    seconds: dict[str, list[float]] = {each: [] for each in contenders}
    for turn in range(rounds):
        for each in list(contenders)[:: -1 if turn % 2 else 1]:
            time.sleep(0.1)  # The last one's threads stop spinning.
            seconds[each].append(contenders[each]())
        if turn == 2:
            best = min(min(seconds[peer]) for peer in peers)
            contenders = {
                each: run for each, run in contenders.items() if run is ours or min(seconds[each]) < 1.2 * best
            }
    speedups = {
        peer: statistics.median(theirs / own for theirs, own in zip(seconds[peer], seconds["primlet"], strict=True))
        for peer in peers
        if peer in contenders
    }
    fastest = min(speedups, key=lambda peer: speedups[peer])
    times = ", ".join(f"{each} {statistics.median(seconds[each]) * 1e3:.3f} ms" for each in seconds)
    print(f"{name}: {speedups[fastest]:.2f}x {fastest} ({times})", flush=True)
    return speedups[fastest]
