"""Starts contenders side by side, since exports and compilers use one core each."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .catalog import Case, Contender, Model, Settings
from .worker import Worker, WorkerError

COLD_CORES = 2  # Inductor compiles its C++ files in parallel.


@dataclass(eq=False)
class Entry:
    """A contender in a case. `facts` becomes its line in the results."""

    case: Case
    contender: Contender
    cold: bool
    facts: dict[str, Any] = field(default_factory=dict)
    worker: Worker | None = None

    def ask(self, task: str, *arguments: object) -> Any:
        """Gives None once it has failed."""
        if self.worker is not None:
            try:
                return self.worker.ask(task, *arguments)
            except WorkerError as error:
                self.fail(str(error))
        return None

    def fail(self, reason: str) -> None:
        print(
            f"{self.case}: {self.contender.name} failed: {reason}\n", end="", flush=True
        )  # One write keeps threads apart.
        self.facts["failure"] = reason
        self.close()

    def close(self) -> None:
        if self.worker is not None:
            self.worker.close()
            self.worker = None


@dataclass(frozen=True)
class Job:
    run: Callable[[], None]
    length: float = 0  # Only the order matters.
    cores: int = 1


def run_side_by_side(jobs: list[Job], cores: int) -> None:
    """The longest start first, so that none is left to run alone at the end."""
    free = threading.Semaphore(cores)

    def run(job: Job, taken: int) -> None:
        try:
            job.run()
        finally:
            free.release(taken)

    for job in sorted(jobs, key=lambda job: -job.length):
        for _ in range(taken := min(job.cores, cores)):
            free.acquire()
        threading.Thread(target=run, args=(job, taken), daemon=True).start()
    for _ in range(cores):
        free.acquire()


class Preparation:
    def __init__(self, settings: Settings, log: Path, timeout: float) -> None:
        self.settings, self.log, self.timeout = settings, log, timeout
        self.written: set[tuple[str, str]] = set()
        self.failures: dict[tuple[str, str], str] = {}  # By the model's name, and the runtime or "checkpoint".

    def ask_once(self, task: str, *arguments: object) -> Any:
        worker = Worker(task, self.log, self.timeout)
        answer = worker.ask(task, *arguments)
        worker.close()
        return answer

    def file_jobs(self, files: list[tuple[Model, str]]) -> list[Job]:
        """Each file is a model's "checkpoint", or its export for a runtime, and is written once."""

        def job(model: Model, kind: str) -> Job:
            def write() -> None:
                try:
                    task = ("write_checkpoint",) if kind == "checkpoint" else ("export", kind)
                    self.ask_once(task[0], *task[1:], model, self.settings)
                except WorkerError as error:
                    self.failures[model.name, kind] = str(error)

            return Job(write, model.layers * (3 if kind == "onnxruntime" else 1))

        new = {(model.name, kind): job(model, kind) for model, kind in files if (model.name, kind) not in self.written}
        self.written.update(new)
        return list(new.values())

    def entry_job(self, entry: Entry) -> Job:
        case, contender = entry.case, entry.contender

        def start() -> None:
            for kind in ("checkpoint", contender.runtime):
                if failure := self.failures.get((case.model.name, kind)):
                    return entry.fail(failure)
            entry.worker = Worker(f"{case}: {contender.name}", self.log, self.timeout)
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
                facts = entry.ask("prepare", case, contender, self.settings, Path(empty) if entry.cold else None)
            entry.facts.update(facts or {})

        per_layer = 4 if contender.runtime == "inductor" or case.generates else 1
        length = (case.model.layers + 12 * entry.cold) * per_layer * contender.compiles
        return Job(start, length, COLD_CORES if entry.cold else 1)

    def start_all_but_exported(self, entries: list[Entry]) -> None:
        """Meanwhile, it writes the exports."""
        cores = self.settings.threads
        run_side_by_side(self.file_jobs([(each.case.model, "checkpoint") for each in entries]), cores)
        exports = [(each.case.model, each.contender.runtime) for each in entries if each.contender.needs_export]
        others = [self.entry_job(each) for each in entries if not each.contender.needs_export]
        run_side_by_side(self.file_jobs(exports) + others, cores)

    def start_exported(self, entries: list[Entry]) -> None:
        """These start quickly and hold much memory, so each starts just before its case is timed."""
        jobs = [self.entry_job(each) for each in entries if each.contender.needs_export]
        run_side_by_side(jobs, self.settings.threads)
