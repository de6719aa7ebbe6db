#!/usr/bin/env python3
"""What the installed package adds to a call on tiny arrays: its time, less that of the C++ call in primlet-perf."""

from __future__ import annotations

import importlib.util
import json
import subprocess
import sys
import timeit
from pathlib import Path
from typing import Any

import numpy

import primlet

# Each call, with the same problem for primlet-perf.
CALLS = {
    "matmul(x, x, row)": "--matmul --wtag=ab --bia-dt=f32 4x4:4x4",
    "masked_select(x, mask)": "--masked-select 4x4",
    "reduce(x, 'sum', 1)": "--reduction 4x4:4x1",
    "softmax(x)": "--softmax 4x4",
    "cast_transpose(x, 'f8_e4m3')": "--cast-transpose 4x4",
    "reorder(x, 'bf16')": "--reorder --ddt=bf16 4x4",
    "eltwise(x, 'gelu_erf')": "--eltwise --alg=gelu_erf 4x4",
    "binary(x, row, 'add')": "--binary 4x4:4",
    "layer_norm(x, row, row)": "--lnorm --flags=CH 4x4",
    "attention(heads, heads, heads)": "--attention 1x1x4x4:1x1x4x4",
    "gather(x, places)": "--gather 4x4:4",
    "rope(x, places)": "--rope 4x4:4",
}


def native_microseconds(problem: str) -> float:
    command = [str(Path(sys.executable).with_name("primlet-perf")), "--json", "--mode=P", *problem.split()]
    return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["time_us"])


def main() -> None:
    x = numpy.eye(4, dtype=numpy.float32)
    arrays = {"x": x, "row": x[0], "mask": x > 0, "heads": x[None, None], "places": numpy.arange(4, dtype=numpy.int32)}
    kinds: dict[str, dict[str, Any]] = {"NumPy": arrays}
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        kinds["PyTorch"] = {name: torch.from_numpy(each) for name, each in arrays.items()}
    for call, problem in CALLS.items():
        native = native_microseconds(problem)
        added = []
        for kind, operands in kinds.items():
            turns = timeit.repeat(call, globals=vars(primlet) | operands, number=2000, repeat=15)
            added.append(f"{kind} +{numpy.median(turns) / 2000 * 1e6 - native:.1f}")
        print(f"{call}: C++ {native:.2f} µs, {', '.join(added)}")


if __name__ == "__main__":
    main()
