"""The example that shards a model over two ranks."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="this PyTorch has no gloo")
def test_a_sharded_model_matches_the_whole_one(tmp_path):
    example = Path(__file__).parents[3] / "examples/tensor_parallel.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "The sharded model matches the whole one." in done.stdout
    rows = re.findall(r"^(\S+) +(\d+) +[\d.]+  (primlet|PyTorch)", done.stdout, re.M)
    lowered = {name.split("+")[0] for name, _, place in rows if place == "primlet"}
    left = {name: int(calls) for name, calls, place in rows if place == "PyTorch"}
    assert lowered >= {"matmul", "attention", "rms_norm", "gated_activation"}
    assert left["_c10d_functional.all_reduce"] == 2
    assert not [name for name in left if name.startswith("aten.")]
