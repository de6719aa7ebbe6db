"""The figures that the manual shows: which problems each stands for, and how it gets into its table."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

import model_figures
from results import Line, Results, copies, duration, error, megabytes, number, ratio, speedups

MARKED_TABLE = re.compile(r"(?<=<!-- figures: )(\S+)( -->\n)((?:\|.*\n)+)")
PEER_ROWS = {"oneDNN": "onednn", "PyTorch": "pytorch"}


def mean_speedup(lines: list[Line]) -> str | None:
    """A mean that left out some problems would mean something else, so there is none unless each had a peer."""
    ratios = speedups(lines)
    return ratio(geometric_mean(ratios)) if len(ratios) == len(lines) else None


def speedup_and_error(lines: list[Line]) -> str | None:
    """The error is the largest of the problems'."""
    speedup = mean_speedup(lines)
    return speedup and f"{speedup}, {error(max(line['relative_error'] for line in lines))}"


def strict_error(lines: list[Line]) -> str | None:
    """The peer of these problems is the strict mode."""
    return mean_speedup(lines) and f"{ratio(1)}, {error(max(line['peer_relative_error'] for line in lines))}"


def time(lines: list[Line]) -> str:
    return duration(geometric_mean(line["time_us"] for line in lines))


def mean_copies(lines: list[Line]) -> str | None:
    """Only a large, dense problem can be expected to keep up with a copy."""
    ratios = [copies(line) for line in lines if "--strides" not in line["problem"] and megabytes(line) > 16]
    return number(geometric_mean(ratios)) if ratios else None


@dataclass(frozen=True)
class Figure:
    section: str
    problems: str = ""  # A regular expression, which is searched for in each problem's command line.
    cell: Callable[[list[Line]], str | None] = mean_speedup

    def covers(self, problem: str) -> bool:
        return re.search(self.problems, problem) is not None

    def lines(self, results: Results) -> list[Line]:
        """Empty if one of its problems has no time."""
        lines = [line for line in results.lines(self.section) if self.covers(line["problem"])]
        return lines if all("time_us" in line for line in lines) else []


SPEEDUPS = {
    "f32 matmul": Figure("matmul-f32"),
    "bf16 matmul": Figure("matmul-low-precision", "--dt=bf16"),
    "int8 matmul": Figure("matmul-low-precision", "--dt=u8"),
    "Attention": Figure("attention"),
    "Softmax": Figure("softmax"),
    "Norms": Figure("norm"),
    "Activations": Figure("eltwise"),
    "Binary operations": Figure("binary"),
    "f32 sums": Figure("reduction", "^(?!.*--sdt=)"),
    "Transposes and conversions": Figure("reorder"),
    "FP8 cast_transpose": Figure("cast-transpose"),
    "masked_select": Figure("masked-select"),
    "f32 convolution": Figure("conv-f32"),
    "bf16 convolution": Figure("conv-low-precision", "--dt=bf16"),
    "int8 convolution": Figure("conv-low-precision", "--dt=u8"),
    "3×3 layers in `relaxed`": Figure("conv-winograd", "fpmath=relaxed"),
    "3×3 layers in `tf32`": Figure("conv-winograd", "fpmath=tf32"),
    "Pooling": Figure("pooling"),
    "Resampling": Figure("resampling"),
    "group_norm": Figure("group-norm"),
}
WEIGHTS = {
    "bf16": "--dt=f32:bf16:f32",
    "int8": "--dt=f32:s8:f32 --attr-scales",
    "int8 with `quantize_src`": "--dt=f32:s8:f32 --quantize-src",
    "int4": r"--dt=f32:s4:f32 --attr-scales=\S+:32x1",
    "int4 with `quantize_src`": r"--dt=f32:s4:f32 --quantize-src.*:32x1",
}
MODE_CASES = {
    "f32 weights": ("matmul-modes", "^(?!.*--dt=)"),
    "bf16 weights": ("matmul-modes", "--dt=f32:bf16:f32"),
    "int8 weights": ("matmul-modes", "--dt=f32:s8:f32"),
    "Attention": ("attention-modes", ""),
}
MODES = {
    f"{case}, `{mode}`": Figure(section, f"{options}.*--attr-fpmath={run}", cell)
    for case, (section, options) in MODE_CASES.items()
    for mode, run, cell in [
        ("strict", "relaxed", strict_error),
        *((mode, mode, speedup_and_error) for mode in ("relaxed", "tf32", "bf16")),
    ]
}
GPU_PRIMITIVES = {
    "Softmax": "softmax",
    "Reductions": "reduction",
    "Transposes and conversions": "reorder",
    "FP8 cast_transpose": "cast-transpose",
    "masked_select": "masked-select",
}

# A table's rows, by the name in the comment before it.
CPU_TABLES = {
    "speedups": SPEEDUPS,
    "token": {name: Figure("matmul-decode", options, time) for name, options in WEIGHTS.items()},
    "prompt": {name: Figure("matmul-weight-only", f"{options}.* 512x", time) for name, options in WEIGHTS.items()},
    "modes": MODES,
}
TABLES = CPU_TABLES | {
    "gpu-speedups": {
        "f16 softmax": Figure("gpu-softmax-f16"),
        "Sums": Figure("gpu-reduction"),
        "Transposes and conversions": Figure("gpu-reorder"),
        "FP8 cast_transpose": Figure("gpu-cast-transpose"),
        "masked_select": Figure("gpu-masked-select"),
    },
    "gpu-copies": {name: Figure(f"gpu-random-{driver}", cell=mean_copies) for name, driver in GPU_PRIMITIVES.items()},
}


def cpu_figures(section: str) -> list[Figure]:
    return [figure for rows in CPU_TABLES.values() for figure in rows.values() if figure.section == section]


def cell(results: Results, table: str, row: str) -> str | None:
    """None if the results lack it."""
    if table == "peers":
        return results.peer_versions().get(PEER_ROWS[row]) if row in PEER_ROWS else None
    if table == "models":
        return model_figures.cell(results, row)
    figure = TABLES[table][row]
    return figure.cell(lines) if (lines := figure.lines(results)) else None


def filled(page: str, results: Results, machine: str) -> str:
    """Rewrites the column headed `machine` in each table that follows a `<!-- figures: NAME -->`."""

    def fill(found: re.Match[str]) -> str:
        head, rule, *body = found[3].splitlines()
        headings, *rows = ([text.strip() for text in line.split("|")[1:-1]] for line in [head, *body])
        if machine not in headings:
            return found[0]
        column = headings.index(machine)
        for row in rows:
            row[column] = cell(results, found[1], row[0]) or row[column]
        return found[1] + found[2] + "\n".join([head, rule, *(f"| {' | '.join(row)} |" for row in rows)]) + "\n"

    return MARKED_TABLE.sub(fill, page)


def machines(page: str) -> set[str]:
    """The headings of the columns that hold figures, which are the ones aligned to the right."""
    tables = (found[3].splitlines() for found in MARKED_TABLE.finditer(page))
    columns = (column for head, rule, *_ in tables for column in zip(head.split("|"), rule.split("|"), strict=True))
    return {heading.strip() for heading, rule in columns if rule.endswith(":")}
