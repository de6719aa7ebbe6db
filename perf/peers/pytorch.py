#!/usr/bin/env python3
"""Times PyTorch beside primlet, in alternating rounds on the same data.

Run it with a Python that has PyTorch. It takes primlet-perf's arguments:

    python3 perf/peers/pytorch.py --batch=suites/masked-select

It starts primlet-perf, which reads the problems and runs its PyTorch peer with this Python.
"""

import os
import shutil
import sys
from pathlib import Path


def launch(arguments: list[str]) -> None:
    here = Path(__file__).resolve().parent
    built, installed = here / "../../build/bin", here / "../../../bin"
    tool = shutil.which("primlet-perf", path=os.pathsep.join([str(built), str(installed), *os.get_exec_path()]))
    if tool is None:
        sys.exit("primlet-perf is not built or not on PATH; run scripts/run first")
    os.environ["PRIMLET_PERF_PYTHON"] = sys.executable
    os.execv(tool, [tool, "--mode=P", "--peer=pytorch", *arguments])


if __name__ == "__main__":
    launch(sys.argv[1:])
