"""Runs the suites and random problems that this machine can, and writes their results, a report and charts."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import figures
import model_figures
import report
from results import Results
from sections import Section, random_sections, suites

ROOT = Path(__file__).resolve().parents[2]
SHORT_MILLISECONDS = 200


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=ROOT / "build-benchmark", metavar="FOLDER", help="default: build-benchmark")
    add("--only", type=pattern, default="", metavar="REGEX", help="sections to run, such as '^softmax|^gpu-'")
    add("--short", action="store_true", help="run only what docs/performance.md shows, which takes a few minutes")
    add("--pytorch", action="store_true", help="as the first option: time whole models, with options of its own")
    add("--resume", action="store_true", help="skip the sections that the folder has")
    add("--random", type=int, metavar="N", help="problems for each primitive; default: 200, and 50 on a GPU")
    add("--max-ms-per-prb", type=int, metavar="N", help="for each problem of a suite; default: primlet-perf's")
    add("--seed", type=int, default=0, help="of the random problems")
    add("--program", default=str(ROOT / "build/bin/primlet-perf"), help="a primlet-perf that is already built")
    add(
        "--publish",
        nargs=2,
        action="append",
        metavar=("MACHINE", "FOLDER"),
        help="run nothing, and put that folder's results in that machine's columns and charts in the manual",
    )
    return parser.parse_args()


class Runner:
    def __init__(self, program: str, results: Results, milliseconds: int | None) -> None:
        self.program, self.results = program, results
        self.options = ["--json", "--mode=P", *([] if milliseconds is None else [f"--max-ms-per-prb={milliseconds}"])]
        self.peers = [
            name for name in ("onednn", "pytorch", "strict") if self.accepts(f"--peer={name}", "--eltwise", "1")
        ]

    def accepts(self, *arguments: str) -> bool:
        command = [self.program, "--mode=P", "--max-ms-per-prb=1", *arguments]
        probe = subprocess.run(command, capture_output=True, text=True, check=False)
        if probe.returncode != 0:
            print(f"Skipped: {arguments[0]}. {(probe.stderr or probe.stdout).strip()}")
        return probe.returncode == 0

    def shortened(self, section: Section) -> Section:
        """Keeps the problems that the manual's figures cover, and the peers only if a figure compares with them."""
        shown, arguments = figures.cpu_figures(section.name), []
        listing = subprocess.check_output([self.program, "--json", "--mode=L", *section.arguments], text=True)
        for problem in (json.loads(line)["problem"] for line in listing.splitlines()):
            if any(figure.covers(problem) for figure in shown):
                driver, *words = problem.replace(" --mode=L", "").split()
                arguments += [driver, "--reset", *words]
        compares = any(figure.cell is not figures.time for figure in shown)
        return replace(section, arguments=tuple(arguments), peers=section.peers if compares else ())

    def run(self, section: Section) -> bool:
        """Returns whether every problem passed. A section that is cut short leaves its earlier results in place."""
        peers = "+".join(name for name in section.peers if name in self.peers)
        options = [*self.options, f"--engine={'gpu' if section.on_gpu else 'cpu'}", f"--peer={peers}"]
        command, environment = [self.program, *options, *section.arguments], os.environ | dict(section.environment)
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
        if done.returncode in (0, 1):
            (self.results.folder / f"{section.name}.jsonl").write_bytes(done.stdout)
        return done.returncode == 0


def wanted_sections(options: argparse.Namespace, on_gpu: bool) -> list[Section]:
    count = options.random if options.random is not None else 50 if on_gpu else 200
    sections = suites(on_gpu) + random_sections(on_gpu, options.seed, count)
    if options.short:
        sections = [each for each in sections if figures.cpu_figures(each.name)]
    return [each for each in sections if options.only.search(each.name)]


def run_sections(options: argparse.Namespace, results: Results) -> list[str]:
    """Returns the names of those that failed."""
    milliseconds = SHORT_MILLISECONDS if options.short and options.max_ms_per_prb is None else options.max_ms_per_prb
    runner, failed = Runner(options.program, results, milliseconds), []
    for on_gpu in (False, True):
        wanted = wanted_sections(options, on_gpu)
        if not wanted or (on_gpu and not runner.accepts("--engine=gpu", "--machine")):
            continue
        runner.run(Section("gpu-machine" if on_gpu else "machine", (), ("--machine",), on_gpu))
        for section in wanted:
            if not (options.resume and results.lines(section.name)):
                print(section.name, end=": ", flush=True)
                passed = runner.run(runner.shortened(section) if options.short else section)
                print(report.summary(results.timed(section.name)) if passed else "FAILED", flush=True)
                failed += [] if passed else [section.name]
    return failed


def draw_charts(results: Results, folder: Path, suffix: str = "") -> list[str]:
    if importlib.util.find_spec("matplotlib") is None:
        print("Skipped: the charts, which need matplotlib.")
        return []
    import charts

    return charts.draw_all(results, folder, suffix)


def publish(runs: dict[str, Results]) -> None:
    """Keeps the figures that a run lacks, and draws only the charts that a page shows."""
    pages = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    machines = sorted({machine for page in pages.values() for machine in figures.machines(page)})
    for machine, results in runs.items():
        if machine not in machines:
            sys.exit(f"--publish names {machine}, expected one of {', '.join(machines)}")
        if not results.sections():
            sys.exit(f"{results.folder} holds no results")
    folder = ROOT / "docs/charts"
    for machine, results in runs.items():
        for path in pages:
            path.write_text(model_figures.filled(figures.filled(path.read_text(), results, machine), results, machine))
        for name in draw_charts(results, folder, "-" + re.sub(r"\W+", "", machine.lower())):
            if not any(f"charts/{name}" in page for page in pages.values()):
                (folder / name).unlink()


def main() -> None:
    options = parse_arguments()
    if options.pytorch:
        sys.exit("--pytorch must be the first option")
    if options.publish is not None:
        return publish({machine: Results(Path(folder)) for machine, folder in options.publish})
    if not Path(options.program).is_file():
        sys.exit(f"--program is {options.program}, expected a built primlet-perf")
    if not wanted_sections(options, False) + wanted_sections(options, True):
        sys.exit(f"--only is {options.only.pattern}, which matches no section")
    options.output.mkdir(parents=True, exist_ok=True)
    results = Results(options.output)
    failed = run_sections(options, results)
    (options.output / "report.md").write_text(report.markdown(results, draw_charts(results, options.output)))
    print(f"Wrote {options.output / 'report.md'}")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
