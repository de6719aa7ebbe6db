"""Results as charts of primlet, the peer and the limit."""

from __future__ import annotations

import random
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import model_figures
from figures import SPEEDUPS
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from results import Line, Results, copies, labels, shapes, speedups

OURS, OURS_HIGH, PEER, LIMIT = "#1f6fb4", "#8fbfe6", "#e08214", "#666666"
PEER_NAMES = {"onednn": "oneDNN", "pytorch": "PyTorch", "cub": "CUB"}
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}")
TIMES = FuncFormatter(lambda value, _: f"{value:g}×")


def peer_name(lines: list[Line]) -> str:
    names = sorted({PEER_NAMES[line["peer"]] for line in lines if "peer" in line}, key=str.lower)
    return names[0] if len(names) == 1 else f"The faster of {' and '.join(names)}"


def strips(axes: Axes, ratios: dict[str, list[float]], meaning: str) -> bool:
    """A dot for each problem, and a bar at the geometric mean."""
    ratios = {name: each for name, each in ratios.items() if each}
    jitter = random.Random(0)
    for row, each in enumerate(ratios.values()):
        axes.scatter(each, [row + jitter.uniform(-0.25, 0.25) for _ in each], s=12, color=OURS, alpha=0.5, lw=0)
        axes.plot([geometric_mean(each)] * 2, [row - 0.4, row + 0.4], color="black")
    axes.axvline(1, color=PEER, zorder=0)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(TIMES)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set_xlabel(f"{meaning}. A dot is a problem, and a bar the geometric mean.")
    return bool(ratios)


def against_peers(axes: Axes, groups: dict[str, list[Line]]) -> bool:
    return strips(axes, {name: speedups(lines) for name, lines in groups.items()}, "The peer's time over primlet's")


def against_limits(axes: Axes, groups: dict[str, list[Line]]) -> bool:
    ratios = {name: [copies(line) for line in lines] for name, lines in groups.items()}
    return strips(axes, ratios, "primlet's time over the limit's")


def sections_under(results: Results, prefix: str) -> dict[str, list[Line]]:
    return {name.removeprefix(prefix): results.timed(name) for name in results.sections() if name.startswith(prefix)}


def softmax_widths(axes: Axes, lines: list[Line]) -> bool:
    lines = [line for line in lines if shapes(line).startswith("16384x") and "speedup" in line]
    lines = [line for line in lines if "--alg" not in line["problem"] and "--dir" not in line["problem"]]
    if not lines:
        return False
    widths = [int(shapes(line).split("x")[1]) for line in lines]
    axes.plot(widths, [line["time_us"] * line["speedup"] for line in lines], "s-", color=PEER, label=peer_name(lines))
    axes.plot(widths, [line["time_us"] for line in lines], "o-", color=OURS, label="primlet")
    axes.plot(widths, [line["time_us"] / copies(line) for line in lines], "--", color=LIMIT, label="A copy")
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PLAIN_NUMBERS)
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Width of each of 16384 rows", ylabel="µs, lower is better")
    axes.legend()
    return True


def shares_of_limit(axes: Axes, lines: list[Line]) -> bool:
    lines = [line for line in lines if "speedup" in line]
    if not lines:
        return False
    ours = [100 * line["limit_fraction"] for line in lines]
    theirs = [share / line["speedup"] for share, line in zip(ours, lines, strict=True)]
    rows = range(len(lines))
    axes.barh([row - 0.2 for row in rows], ours, 0.4, color=OURS, label="primlet")
    axes.barh([row + 0.2 for row in rows], theirs, 0.4, color=PEER, label=peer_name(lines))
    axes.axvline(100, color=LIMIT, ls="--", label="The limit")
    axes.set_yticks(rows, [label.replace("attr-post-ops=", "") for label in labels(lines)], fontsize=8)
    axes.invert_yaxis()
    axes.set_xlabel("Percent of the limit: peak multiply-adds, or moving the bytes")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)
    return True


def whole_models(axes: Axes, cases: dict[str, model_figures.Case]) -> bool:
    """A group of bars for each case, with eager's speed as 1."""
    bars = {
        "The fastest of eager, Inductor, OpenVINO and ONNX Runtime": (PEER, list(model_figures.F32_PEERS)),
        "primlet": (OURS, ["primlet"]),
        'primlet at "high" precision': (OURS_HIGH, ["primlet-high"]),
    }
    if not cases:
        return False
    for place, (label, (colour, contenders)) in enumerate(bars.items(), -1):
        heights = [
            max(model_figures.speedup(case, each, ["eager"]) or 0 for each in contenders) for case in cases.values()
        ]
        if any(heights):
            axes.bar([column + 0.27 * place for column in range(len(cases))], heights, 0.27, color=colour, label=label)
    axes.axhline(1, color=LIMIT, ls="--", lw=1)
    axes.set_xticks(range(len(cases)), [name.replace(", ", "\nbatch ") for name in cases], fontsize=7.5)
    axes.yaxis.set_major_formatter(TIMES)
    axes.set_ylabel("Speed over eager PyTorch's")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False, fontsize=8)
    return True


def draw_all(results: Results, folder: Path, suffix: str = "") -> list[str]:
    """Draws those that have results, and returns their files' names."""
    suites = {name: figure.lines(results) for name, figure in SPEEDUPS.items()}
    charts: dict[str, tuple[str, Callable[[Axes], bool]]] = {
        "suites": ("primlet against its peers", lambda axes: against_peers(axes, suites)),
        "random": ("Random problems", lambda axes: against_peers(axes, sections_under(results, "random-"))),
        "matmul": ("f32 matmul", lambda axes: shares_of_limit(axes, results.timed("matmul-f32"))),
        "softmax": ("f32 softmax", lambda axes: softmax_widths(axes, results.timed("softmax"))),
        "models": ("f32 models", lambda axes: whole_models(axes, model_figures.forward_cases(results))),
        "gpu-softmax": ("f16 softmax", lambda axes: softmax_widths(axes, results.timed("gpu-softmax-f16"))),
        "gpu-cast-transpose": (
            "cast_transpose",
            lambda axes: shares_of_limit(axes, results.timed("gpu-cast-transpose")),
        ),
        "gpu-random": ("Random problems", lambda axes: against_limits(axes, sections_under(results, "gpu-random-"))),
    }
    drawn = []
    for name, (title, draw) in charts.items():
        figure = Figure(figsize=(8, 4.8), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        if draw(axes):
            figure.suptitle(f"{title} on {results.machine(name.startswith('gpu-'))}", fontsize=11)
            drawn.append(f"{name}{suffix}.png")
            figure.savefig(folder / drawn[-1], dpi=100, metadata={"Software": None})
    return drawn
