"""Times contenders in alternating rounds, as primlet-perf does."""

from __future__ import annotations

import argparse
import os
import statistics
import time
import timeit
from collections.abc import Callable

from client import Engine

# Runs one turn, and returns its seconds for a call or a token.
Contender = Callable[[], float]


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15)
    return parser


def time_peer(call: Callable[[], object], repeats: int) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=repeats)[1:])


def time_engine(engine: Engine, tokens: list[list[int]], repeats: int) -> float:
    seconds: list[float] = engine.ask(embed=tokens, repeats=repeats)["seconds"]
    return statistics.median(seconds[1:])


def run_round(contenders: dict[str, Contender], turn: int, seconds: dict[str, list[float]], pause: float = 0.1) -> None:
    for each in list(contenders)[:: -1 if turn % 2 else 1]:
        time.sleep(pause)  # The last one's threads stop spinning.
        seconds[each].append(contenders[each]())


def speedup(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(peer / own for peer, own in zip(theirs, ours, strict=True))


def compare(name: str, ours: Contender, peers: dict[str, Contender], rounds: int) -> float:
    """Prints and returns the speedup over the fastest peer. One that is far behind after three rounds is dropped."""
    contenders = {"primlet": ours, **peers}
    seconds: dict[str, list[float]] = {each: [] for each in contenders}
    for turn in range(rounds):
        run_round(contenders, turn, seconds)
        if turn == 2:
            best = min(min(seconds[peer]) for peer in peers)
            contenders = {
                each: run for each, run in contenders.items() if run is ours or min(seconds[each]) < 1.2 * best
            }
    speedups = {peer: speedup(seconds["primlet"], seconds[peer]) for peer in peers if peer in contenders}
    fastest = min(speedups, key=lambda peer: speedups[peer])
    times = ", ".join(f"{each} {statistics.median(seconds[each]) * 1e3:.3f} ms" for each in seconds)
    print(f"{name}: {speedups[fastest]:.2f}x {fastest} ({times})", flush=True)
    return speedups[fastest]
