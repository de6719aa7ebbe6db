import importlib.util

import pytest

if not importlib.util.find_spec("torch"):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True)
def fresh_compiler():
    import torch

    torch.compiler.reset()
    torch.manual_seed(0)
    # Under dynamic=True, PyTorch 2.10 changes this for each call, and calls from several threads may leave it changed.
    with torch._dynamo.config.patch(assume_static_by_default=True):
        yield
