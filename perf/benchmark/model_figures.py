"""The targets and tables of whole PyTorch models, from what scripts/benchmark --pytorch wrote."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from statistics import geometric_mean, median

from results import Line, Results, error, number, ratio

SECTION = "models"
PACKAGES = {"torch": "PyTorch", "transformers": "transformers", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
MARKED_TABLE = re.compile(r"<!-- models: (\S+) on (.+) -->\n((?:\|.*\n)*)")

# A case's lines, by contender.
Case = dict[str, Line]

F32_PEERS = {"eager": "Eager", "inductor": "Inductor", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
BF16_PEERS = {"eager-bf16": "Eager", "inductor-bf16": "Inductor", "openvino-bf16": "OpenVINO"}
F32_COLUMNS = {"primlet": "primlet", "primlet-high": '"high"', **F32_PEERS}
BF16_COLUMNS = {"primlet-bf16": "primlet", **BF16_PEERS}
ENGINE_COLUMNS = {"engine": "`relaxed`", "engine-high": "`tf32`", "engine-bf16": "`bf16`"}


def cases(results: Results) -> dict[str, Case]:
    found: dict[str, Case] = {}
    for line in results.lines(SECTION):
        found.setdefault(line["case"], {})[line["contender"]] = line
    return found


def forward_cases(results: Results) -> dict[str, Case]:
    return {name: case for name, case in cases(results).items() if not name.endswith("generate")}


def fact(case: Case, contender: str, name: str) -> float | None:
    return case.get(contender, {}).get(name)


def speedup(case: Case, ours: str, peers: Iterable[str]) -> float | None:
    """Over the fastest of those peers, as the median of the rounds that both ran."""
    own, *theirs = (case.get(each, {}).get("seconds", []) for each in (ours, *peers))
    ratios = ([other / mine for other, mine in zip(peer, own, strict=False)] for peer in theirs)
    return min((median(each) for each in ratios if each), default=None)


def cold_share(case: Case) -> float | None:
    ours, theirs = (fact(case, each, "cold_seconds") for each in ("primlet", "inductor"))
    return ours / theirs if ours and theirs else None


def extra_memory(case: Case) -> float | None:
    """Our peak less eager's, in units of the weights."""
    ours, theirs = (fact(case, each, "peak_bytes") for each in ("primlet", "eager"))
    return (ours - theirs) / case["eager"]["weights_bytes"] if ours and theirs else None


def over(chosen: dict[str, Case], measure: Callable[[Case], float | None]) -> dict[str, float]:
    return {name: value for name, case in chosen.items() if (value := measure(case)) is not None}


def mean_speedup(results: Results, ours: str, peers: Iterable[str]) -> str | None:
    """A mean says so if it lacks a case."""
    chosen = forward_cases(results)
    if not (ratios := over(chosen, lambda case: speedup(case, ours, peers))):
        return None
    count = "" if len(ratios) == len(chosen) else f" ({len(ratios)} of {len(chosen)} cases)"
    return ratio(geometric_mean(ratios.values())) + count


def worst(values: dict[str, float], pick: Callable[[Iterable[float]], float]) -> str | None:
    names = {value: name for name, value in values.items()}
    return f"{ratio(pick(names))} ({names[pick(names)]})" if names else None


def time_over_engine(results: Results) -> dict[str, float]:
    return {
        f"{name}, {mode}": value
        for engine, mode in ENGINE_COLUMNS.items()
        for name, case in cases(results).items()
        if (value := speedup(case, engine, [engine.replace("engine", "primlet")])) is not None
    }


def generate_speedup(results: Results) -> str | None:
    value = speedup(cases(results).get("SmolLM2, generate", {}), "primlet", ["eager"])
    return None if value is None else ratio(value)


# Each row's aim, and its figure.
TARGETS: dict[str, tuple[str, Callable[[Results], str | None]]] = {
    "f32, against the fastest f32 peer": ("≥ 1.15×", lambda results: mean_speedup(results, "primlet", F32_PEERS)),
    "f32, against eager, at worst": (
        "≥ 1×",
        lambda results: worst(over(forward_cases(results), lambda case: speedup(case, "primlet", ["eager"])), min),
    ),
    '"high", against the fastest f32 peer': (
        "≥ 2× with AMX",
        lambda results: mean_speedup(results, "primlet-high", F32_PEERS),
    ),
    "bf16, against the fastest bf16 peer": (
        "≥ 1.15× with AMX",
        lambda results: mean_speedup(results, "primlet-bf16", BF16_PEERS),
    ),
    "SmolLM2's `generate`, against eager": ("≥ 2× on 16 cores", generate_speedup),
    "Time over the example engine's, at worst": ("≤ 1.1×", lambda results: worst(time_over_engine(results), max)),
    "First call's time over Inductor's, at worst": (
        "≤ 0.33×",
        lambda results: worst(over(cases(results), cold_share), max),
    ),
    "Memory above eager's, over the weights, at worst": (
        "≤ 1.1×",
        lambda results: worst(over(forward_cases(results), extra_memory), max),
    ),
}


def cell(results: Results, row: str) -> str | None:
    """For a table of the manual whose rows are targets or packages. None if the results lack it."""
    if row in TARGETS:
        return TARGETS[row][1](results)
    versions = {
        name: version for line in results.lines("machine") for name, version in line.get("versions", {}).items()
    }
    return {PACKAGES[name]: version for name, version in versions.items()}.get(row)


def time_and_error(line: Line) -> str:
    if "seconds" not in line:
        return "fails" if line else ""
    return number(1000 * median(line["seconds"])) + (f" ({error(line['error'])})" if line["error"] else "")


def table(headings: list[str], rows: dict[str, list[str]]) -> str:
    """Leaves out empty rows, and is empty if all are."""
    body = [f"| {name} | {' | '.join(cells)} |\n" for name, cells in rows.items() if any(cells)]
    return "".join([f"| | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}\n", *body]) if body else ""


def times_table(results: Results, columns: dict[str, str]) -> str:
    rows = {name: [time_and_error(case.get(each, {})) for each in columns] for name, case in cases(results).items()}
    return table(list(columns.values()), rows)


def costs_table(results: Results) -> str:
    columns = {
        "First call, s": ("primlet", "cold_seconds", 1),
        "Inductor's": ("inductor", "cold_seconds", 1),
        "Peak, MB": ("primlet", "peak_bytes", 1e6),
        "Eager's": ("eager", "peak_bytes", 1e6),
        "Weights": ("eager", "weights_bytes", 1e6),
    }
    rows = {
        name: [number(value / unit) if (value := fact(case, who, what)) else "" for who, what, unit in columns.values()]
        for name, case in forward_cases(results).items()
    }
    return table(list(columns), rows)


TABLES: dict[str, Callable[[Results], str]] = {
    "f32": lambda results: times_table(results, F32_COLUMNS),
    "bf16": lambda results: times_table(results, BF16_COLUMNS),
    "engine": lambda results: times_table(results, ENGINE_COLUMNS),
    "costs": costs_table,
}


def filled(page: str, results: Results, machine: str) -> str:
    """Rewrites the whole table after each `<!-- models: TABLE on MACHINE -->`, if the results have it."""

    def fill(found: re.Match[str]) -> str:
        new = TABLES[found[1]](results) if found[2] == machine else ""
        return found[0].removesuffix(found[3]) + (new or found[3])

    return MARKED_TABLE.sub(fill, page)


def summary(lines: list[Line]) -> str:
    return f"{lines[0]['case']}, in ms: " + ", ".join(f"{line['contender']} {time_and_error(line)}" for line in lines)


def markdown(results: Results) -> str:
    tables = [f"## {name}\n\n{text}" for name, make in TABLES.items() if (text := make(results))]
    failed = (line for line in results.lines(SECTION) if "failure" in line)
    failures = "".join(f"- {line['case']}, {line['contender']}: {line['failure']}\n" for line in failed)
    targets = {row: [aim, figure(results) or "not run"] for row, (aim, figure) in TARGETS.items()}
    return "\n".join(
        [
            f"# Whole models\n\nOn {results.machine(False)}. Times are in ms, with the relative error in brackets.\n",
            *tables,
            *([f"## Failures\n\n{failures}"] if failures else []),
            f"## Targets\n\n{table(['Aim', 'Figure'], targets)}",
        ]
    )
