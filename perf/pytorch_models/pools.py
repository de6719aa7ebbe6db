"""Keeps one process's spinning threads from taking another's cores."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

MOST_SPIN_SECONDS = 0.3  # LLVM's OpenMP spins the longest, for 0.2 s.


def is_running(thread: Path) -> bool:
    try:
        return (thread / "stat").read_text().rpartition(")")[2].split()[0] == "R"
    except OSError:
        return False


def wait_until_asleep(process: int) -> None:
    """Returns when no thread of that process runs, other than the caller."""
    own, deadline = str(threading.get_native_id()), time.monotonic() + MOST_SPIN_SECONDS
    threads = [each for each in Path(f"/proc/{process}/task").iterdir() if each.name != own]
    while any(map(is_running, threads)) and time.monotonic() < deadline:
        time.sleep(0.002)


@contextlib.contextmanager
def without_spinning() -> Iterator[None]:
    """GNU OpenMP hardly spins while it has more threads than cores, so this holds a second, idle team.

    Its settings for that cannot change after it has loaded, and a smaller team would change what Inductor compiles.
    """
    with ThreadPoolExecutor(1) as owner:
        owner.submit(torch.ones, 1 << 20).result()
        yield
