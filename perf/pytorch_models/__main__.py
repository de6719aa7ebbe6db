"""Times whole models under torch.compile(backend="primlet") beside their peers, and prints each target's figure."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import model_figures
from main import ROOT, draw_charts
from results import Results

from .catalog import CONTENDERS, DEFAULT_MODELS, MODELS, REFERENCE, Case, Settings
from .preparation import Entry, Preparation
from .timing import time_case

QUICK_CONTENDERS = ["primlet", "engine"]
GIB = 1 << 30
# What a waiting worker holds on average, and what is kept for the case that is being timed.
WORKER_BYTES, SPARE_BYTES = GIB, 12 * GIB


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark --pytorch", description=__doc__)
    add, folder, cores = parser.add_argument, ROOT / "build-benchmark", len(os.sched_getaffinity(0))
    names = f"{', '.join(MODELS)}; default: the first {len(DEFAULT_MODELS)}"
    add("--models", nargs="+", choices=MODELS, default=DEFAULT_MODELS, metavar="NAME", help=names)
    add("--contenders", nargs="+", choices=CONTENDERS, metavar="NAME", help=", ".join(CONTENDERS))
    add("--batches", nargs="*", type=positive, default=[1, 8], metavar="N", help="default: 1 8")
    add("--cores", type=positive, default=cores, metavar="N", help="default: all")
    add("--rounds", type=positive, metavar="N", help="default: 7, or 3 with --quick")
    add("--quick", action="store_true", help="only primlet, eager and the engine in f32, with --profile")
    add("--profile", action="store_true", help="print where primlet's time goes")
    add("--generate", action=argparse.BooleanOptionalAction, help="time SmolLM2's generate; default: unless --quick")
    add("--static-cache", action="store_true", help="primlet generates with a static cache, not a growing one")
    add("--cold", action=argparse.BooleanOptionalAction, help="time first calls with empty caches; default: likewise")
    add("--random-weights", action="store_true", help="make the models from their sizes, without the network")
    add("--layers", type=positive, metavar="N", help="of each transformer, for a trial; implies --random-weights")
    add("--backend", default="primlet", help="a backend of torch.compile to time in primlet's place")
    add("--timeout", type=positive, default=900, metavar="SECONDS", help="for one export or compilation")
    add("--output", type=Path, default=folder / "pytorch", metavar="FOLDER", help="default: build-benchmark/pytorch")
    add("--cache", type=Path, default=folder / "cache", metavar="FOLDER", help="default: build-benchmark/cache")
    options = parser.parse_args()
    if options.cores > cores:
        parser.error(f"--cores is {options.cores}, expected at most {cores}")
    options.contenders = options.contenders or (QUICK_CONTENDERS if options.quick else list(CONTENDERS))
    options.rounds = options.rounds or (3 if options.quick else 7)
    options.profile |= options.quick
    options.random_weights |= options.layers is not None
    for name in ("generate", "cold"):
        if getattr(options, name) is None:
            setattr(options, name, not options.quick)
    return options


def chosen_cases(options: argparse.Namespace) -> list[list[Entry]]:
    """Eager in f32 is in every case, since the others are checked against it."""
    cases = [Case(MODELS[name], batch) for name in options.models for batch in options.batches]
    if options.generate and "SmolLM2" in options.models:
        cases.append(Case(MODELS["SmolLM2"], 1, generates=True))
    contenders = [each for name, each in CONTENDERS.items() if name in options.contenders or each is REFERENCE]

    def entries(case: Case) -> list[Entry]:
        cold = options.cold and not case.generates and case.batch == options.batches[0]
        admitted = filter(case.admits, contenders)
        return [Entry(case, each, cold and each.compiles and each.precision == "f32") for each in admitted]

    return [entries(case) for case in cases]


def waves(cases: list[list[Entry]]) -> Iterator[list[list[Entry]]]:
    """Splits the cases into groups whose workers fit in memory together."""
    most = (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") - SPARE_BYTES) // WORKER_BYTES
    wave: list[list[Entry]] = []
    for entries in cases:
        if wave and sum(not each.contender.needs_export for case in [*wave, entries] for each in case) > most:
            yield wave
            wave = []
        wave.append(entries)
    yield wave


def versions() -> dict[str, str]:
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    return {name: installed[name].partition("+")[0] for name in model_figures.PACKAGES if name in installed}


def run(options: argparse.Namespace, cases: list[list[Entry]], results: Results) -> None:
    """Writes each case's lines as it ends, so that a run that is cut short still has results."""
    start, log = time.monotonic(), results.folder / "workers.log"
    log.write_text("")
    settings = Settings(
        options.cores,
        options.cache.resolve(),
        options.random_weights,
        options.layers,
        options.backend,
        options.static_cache,
    )
    preparation = Preparation(settings, log, options.timeout)
    machine = preparation.ask_once("describe_machine")
    machine |= {"threads": options.cores, "random_weights": options.random_weights, "versions": versions()}
    (results.folder / "machine.jsonl").write_text(json.dumps(machine) + "\n")
    with (results.folder / f"{model_figures.SECTION}.jsonl").open("w", buffering=1) as file:
        for wave in waves(cases):
            print(f"[{time.monotonic() - start:.0f} s] Preparing {'; '.join(str(each[0].case) for each in wave)}")
            preparation.start_all_but_exported([entry for entries in wave for entry in entries])
            for entries in wave:
                preparation.start_exported(entries)
                time_case(entries, options.rounds)
                lines = [{"case": str(each.case), "contender": each.contender.name} | each.facts for each in entries]
                file.write("".join(json.dumps(line) + "\n" for line in lines))
                print(f"[{time.monotonic() - start:.0f} s] {model_figures.summary(lines)}", flush=True)
                for entry in entries:
                    if options.profile and entry.contender.runtime == options.backend == "primlet":
                        print(f"{entry.case}: {entry.contender.name}\n{entry.ask('profile')}\n", flush=True)
                    entry.close()


def main() -> None:
    options = parse_arguments()
    if not (cases := chosen_cases(options)):
        sys.exit("The options leave nothing to time")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    options.output.mkdir(parents=True, exist_ok=True)
    results, entries = Results(options.output), [entry for entries in cases for entry in entries]
    status = None
    try:
        run(options, cases, results)
    except KeyboardInterrupt:
        status = "Interrupted: the report has only the cases that had ended"
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
    report = model_figures.markdown(results)
    (options.output / "report.md").write_text(report)
    print(f"\n{report}", flush=True)
    draw_charts(results, options.output)
    print(f"Wrote {options.output / 'report.md'}")
    if any("failure" in each.facts and not each.contender.is_peer for each in entries):
        status = status or f"primlet failed: see {options.output / 'workers.log'}"
    sys.exit(status)


if __name__ == "__main__":
    main()
