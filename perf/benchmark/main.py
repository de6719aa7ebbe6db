"""Runs the suites and random problems that this machine can, and writes their results, a report and charts."""

from __future__ import annotations

import argparse
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import tables
from results import Results
from sections import Section, random_sections, suites

ROOT = Path(__file__).resolve().parents[2]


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
    add("--resume", action="store_true", help="skip the sections that the folder has")
    add("--random", type=int, metavar="N", help="problems for each primitive; default: 200, and 50 on a GPU")
    add("--max-ms-per-prb", type=int, metavar="N", help="for each problem of a suite; default: primlet-perf's")
    add("--seed", type=int, default=0, help="of the random problems")
    add("--program", default=str(ROOT / "build/bin/primlet-perf"), help="a primlet-perf that is already built")
    add("--publish", metavar="MACHINE", help="run nothing: put the folder's results in docs/, under that name")
    return parser.parse_args()


class Runner:
    def __init__(self, program: str, results: Results, milliseconds: int | None) -> None:
        self.program, self.results = program, results
        self.options = ["--json", "--mode=P", *([] if milliseconds is None else [f"--max-ms-per-prb={milliseconds}"])]
        self.peers = [name for name in ("onednn", "pytorch") if self.accepts(f"--peer={name}", "--eltwise", "1")]

    def accepts(self, *arguments: str) -> bool:
        command = [self.program, "--mode=P", "--max-ms-per-prb=1", *arguments]
        probe = subprocess.run(command, capture_output=True, text=True, check=False)
        if probe.returncode != 0:
            print(f"Skipped: {arguments[0]}. {(probe.stderr or probe.stdout).strip()}")
        return probe.returncode == 0

    def run(self, section: Section) -> bool:
        """Returns whether every problem passed. A section that is cut short leaves its earlier results in place."""
        peers = "+".join(name for name in section.peers if name in self.peers)
        options = [*self.options, f"--engine={'gpu' if section.on_gpu else 'cpu'}", f"--peer={peers}"]
        done = subprocess.run([self.program, *options, *section.arguments], stdout=subprocess.PIPE, check=False)
        if done.returncode in (0, 1):
            (self.results.folder / f"{section.name}.jsonl").write_bytes(done.stdout)
        return done.returncode == 0


def run_sections(options: argparse.Namespace, results: Results) -> list[str]:
    """Returns the names of those that failed."""
    runner, failed = Runner(options.program, results, options.max_ms_per_prb), []
    for on_gpu in (False, True) if runner.accepts("--engine=gpu", "--machine") else (False,):
        count = options.random if options.random is not None else 50 if on_gpu else 200
        sections = suites(on_gpu) + random_sections(on_gpu, options.seed, count)
        wanted = [each for each in sections if options.only.search(each.name)]
        if wanted:
            runner.run(Section("gpu-machine" if on_gpu else "machine", (), ("--machine",), on_gpu))
        for section in wanted:
            if not (options.resume and results.lines(section.name)):
                print(section.name, end=": ", flush=True)
                passed = runner.run(section)
                lines = results.timed(section.name)
                print(tables.summary_cell(lines, False) or f"{len(lines)} timed" if passed else "FAILED", flush=True)
                failed += [] if passed else [section.name]
    return failed


def draw_charts(results: Results, folder: Path, suffix: str = "") -> list[str]:
    if importlib.util.find_spec("matplotlib") is None:
        print("Skipped: the charts, which need matplotlib.")
        return []
    import charts

    return charts.draw_all(results, folder, suffix)


def publish(results: Results, machine: str) -> None:
    pages = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    for path, page in pages.items():
        path.write_text(tables.with_columns_replaced(page, results, machine))
    folder = ROOT / "docs/charts"
    folder.mkdir(exist_ok=True)
    for name in draw_charts(results, folder, "-" + re.sub(r"\W+", "", machine.lower())):
        if not any(f"charts/{name}" in page for page in pages.values()):
            (folder / name).unlink()


def main() -> None:
    options = parse_arguments()
    results = Results(options.output)
    if options.publish is not None:
        if not any(options.output.glob("*.jsonl")):
            sys.exit(f"{options.output} holds no results")
        return publish(results, options.publish)
    if not Path(options.program).is_file():
        sys.exit(f"--program is {options.program}, expected a built primlet-perf")
    every_section = (each for gpu in (False, True) for each in suites(gpu) + random_sections(gpu, 0, 1))
    if not any(options.only.search(each.name) for each in every_section):
        sys.exit(f"--only is {options.only.pattern}, which matches no section")
    options.output.mkdir(parents=True, exist_ok=True)
    failed = run_sections(options, results)
    (options.output / "report.md").write_text(tables.report(results, draw_charts(results, options.output)))
    print(f"Wrote {options.output / 'report.md'}")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
