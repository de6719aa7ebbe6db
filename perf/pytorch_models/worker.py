"""A process that does tasks on request."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# The workers fork from a process that has imported PyTorch, and has not yet started a thread.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([f"{__package__}.tasks"])
# Python would warn of the locks that a killed worker leaves, which it then removes.
os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")


class WorkerError(Exception):
    pass


def serve(connection: Connection, log: Path, title: str) -> None:
    from .tasks import Tasks

    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    tasks = Tasks()
    with contextlib.suppress(EOFError):
        while True:
            name, arguments = connection.recv()
            try:
                connection.send((getattr(tasks, name)(*arguments), None))
            except Exception as error:
                print(f"{title}: {traceback.format_exc()}", flush=True)
                connection.send((None, f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"))


class Worker:
    """What the process prints goes to `log`. After a failure, the process has ended."""

    def __init__(self, title: str, log: Path, timeout: float) -> None:
        self.connection, theirs = CONTEXT.Pipe()
        self.timeout = timeout
        self.process = CONTEXT.Process(target=serve, args=(theirs, log, title))
        self.process.start()
        theirs.close()

    def ask(self, task: str, *arguments: object) -> Any:
        """Calls that method of Tasks."""
        try:
            self.connection.send((task, arguments))
            answered = self.connection.poll(self.timeout)
            answer, failure = self.connection.recv() if answered else (None, f"no answer in {self.timeout:g} s")
        except (EOFError, OSError):
            answer, failure = None, "its process ended"
        if failure is not None:
            self.close()
            raise WorkerError(failure)
        return answer

    def close(self) -> None:
        self.process.kill()
        self.connection.close()
