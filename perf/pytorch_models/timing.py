"""Checks and times the contenders of one case."""

from __future__ import annotations

import functools
import math

import numpy
from rounds import run_round

from .catalog import REFERENCE
from .preparation import Entry

# A result further than this from eager's in f32 is wrong, and is not timed.
MOST_ERROR = {"f32": 1e-3, "high": 1e-2, "bf16": 0.25}
ROUNDS_OF_ALL = 2
FAR_BEHIND = 1.3


def check(entries: list[Entry]) -> None:
    results = {each.contender: each.ask("result") for each in entries}
    for entry in (each for each in entries if each.worker is not None):
        if (expected := results[REFERENCE]) is None:
            entry.fail("eager gave no result to check it against")
            continue
        if entry.contender.runtime == "engine":
            expected = expected.mean(1)
        entry.facts["error"] = error = float(
            numpy.linalg.norm(results[entry.contender] - expected) / numpy.linalg.norm(expected)
        )
        if not error <= MOST_ERROR[entry.contender.precision]:
            entry.fail(f"its result is wrong, with a relative error of {error:.1e}")


def is_far_behind(entry: Entry, entries: list[Entry], seconds: dict[str, list[float]]) -> bool:
    """Only a peer can be, and only behind another peer of its precision."""
    alike = [
        each for each in entries if each.contender.is_peer and each.contender.precision == entry.contender.precision
    ]
    return entry in alike and min(seconds[entry.contender.name]) > FAR_BEHIND * min(
        min(seconds[each.contender.name]) for each in alike
    )


def take_turn(entry: Entry) -> float:
    return entry.ask("turn") or math.inf


def time_case(entries: list[Entry], rounds: int) -> None:
    check(entries)
    seconds: dict[str, list[float]] = {each.contender.name: [] for each in entries}
    running = [each for each in entries if each.worker is not None]
    for turn in range(rounds):
        if turn == ROUNDS_OF_ALL:
            running = [each for each in running if not is_far_behind(each, running, seconds)]
        turns = {each.contender.name: functools.partial(take_turn, each) for each in running}
        run_round(dict(turns), turn, seconds, pause=0)  # A worker answers only once its threads sleep.
    for entry in entries:
        if (peak := entry.ask("peak_bytes")) is not None:
            entry.facts.update(seconds=seconds[entry.contender.name], peak_bytes=peak)
