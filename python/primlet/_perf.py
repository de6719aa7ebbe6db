"""The primlet-perf command, which starts the program of that name inside this package."""

import os
import signal
import sys
from pathlib import Path

from primlet import _core


def main() -> None:
    os.environ.setdefault("PRIMLET_PERF_PYTHON", sys.executable)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(Path(_core.__file__).parent / "bin" / "primlet-perf", ["primlet-perf", *sys.argv[1:]])
