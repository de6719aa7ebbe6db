"""Results as Markdown tables, with a column for each machine."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from statistics import geometric_mean

from results import Line, Results, copies, labels, megabytes, short_name, speedups

Column = dict[str, str]
MARKED_TABLE = re.compile(r"(<!-- table: (\S+) -->\n)((?:\|.*\n)*)")
SUMMARIES = ("suites", "random", "gpu-suites", "gpu-random")  # A row for each section. Any other table is one section.


def figure(value: float) -> str:
    return f"{value:.2f}" if value < 9.995 else f"{value:.1f}" if value < 99.95 else f"{value:.0f}"


def duration(microseconds: float) -> str:
    return f"{figure(microseconds)} µs" if microseconds < 999.5 else f"{figure(microseconds / 1000)} ms"


def problem_cell(line: Line) -> str:
    if "time_us" not in line:
        return str(line["status"])
    speedup = [f"{figure(line['speedup'])}×"] if "speedup" in line else []
    return ", ".join([duration(line["time_us"]), *speedup, f"{line['limit_fraction']:.0%}"])


def summary_cell(lines: list[Line], random: bool) -> str:
    if ratios := speedups(lines):
        cliffs = f", {sum(ratio < 0.8 for ratio in ratios)} of {len(ratios)}" if random else ""
        return f"{figure(geometric_mean(ratios))}×, {figure(min(ratios))}×{cliffs}"
    return ""


def copies_cell(lines: list[Line]) -> str:
    dense = (line for line in lines if "--strides" not in line["problem"] and line["limit"] != "peak")
    if ratios := [copies(line) for line in dense if megabytes(line) > 16]:
        cliffs = sum(ratio > 2 for ratio in ratios)
        return f"{figure(geometric_mean(ratios))}, {figure(max(ratios))}, {cliffs} of {len(ratios)}"
    return ""


def column(results: Results, table: str) -> Column:
    if table not in SUMMARIES:
        lines = results.lines(table)
        return dict(zip(labels(lines), map(problem_cell, lines), strict=True))
    on_gpu, random, cells = table.startswith("gpu-"), table.endswith("random"), {}
    for section in results.sections(on_gpu, random):
        lines = results.timed(section)
        if cell := copies_cell(lines) if on_gpu and random else summary_cell(lines, random):
            cells[short_name(section)] = cell
    return cells


@dataclass
class Table:
    columns: dict[str, Column] = field(default_factory=dict)

    @staticmethod
    def parse(markdown: str) -> Table:
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]
        machines = rows[0][1:] if rows else []
        return Table({name: {row[0]: row[i] for row in rows[2:] if row[i]} for i, name in enumerate(machines, 1)})

    def markdown(self) -> str:
        names = dict.fromkeys(name for cells in self.columns.values() for name in cells)
        body = [[name, *(cells.get(name, "") for cells in self.columns.values())] for name in names]
        head, *lines = ("| " + " | ".join(row) + " |\n" for row in [["", *self.columns], *body])
        return head + "|---|" + "--:|" * len(self.columns) + "\n" + "".join(lines)


def with_columns_replaced(page: str, results: Results, machine: str) -> str:
    """Rewrites that machine's column in each table that follows a `<!-- table: NAME -->`, if it has results for it."""

    def replace(found: re.Match[str]) -> str:
        table = Table.parse(found[3])
        if cells := column(results, found[2]):
            sections_not_run = table.columns.get(machine, {}) if found[2] in SUMMARIES else {}
            table.columns[machine] = sections_not_run | cells
        return found[1] + (table.markdown() if table.columns else "")

    return MARKED_TABLE.sub(replace, page)


def report(results: Results, charts: list[str]) -> str:
    peers = {
        f"{line['peer']} {version[1]}"
        for path in results.folder.glob("*.jsonl")
        for line in results.lines(path.stem)
        if (version := re.search(r"\(([^()]+)\)$", line.get("peer_impl", "")))
    }
    parts = [f"# Benchmark\n\nPeers: {', '.join(sorted(peers)) or 'none'}.\n"]
    parts += [f"![{name}]({name})\n" for name in charts]
    for on_gpu, prefix in ((False, ""), (True, "gpu-")):
        legends = {
            f"{prefix}suites": "The peer's time over primlet's: geometric mean, and lowest.",
            f"{prefix}random": "Dense problems over 16 MB, in copies: geometric mean, highest, and how many are over 2."
            if on_gpu
            else "The peer's time over primlet's: geometric mean, lowest, and how many are under 0.8×.",
        }
        for table in [*legends, *results.sections(on_gpu, False), *results.sections(on_gpu, True)]:
            if cells := column(results, table):
                legend = legends.get(table, "Time, the peer's time over it, and the share of the limit reached.")
                parts.append(f"## {table}\n\n{legend}\n\n{Table({results.machine(on_gpu): cells}).markdown()}")
    return "\n".join(parts)
