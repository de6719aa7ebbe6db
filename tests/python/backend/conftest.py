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


@pytest.fixture
def steps(monkeypatch):
    """The steps of the graphs that a test compiles."""
    from primlet.torch import _segment

    found, create = [], _segment.Segment.__init__

    def record(self, given, read_later):
        found.extend(given)
        create(self, given, read_later)

    monkeypatch.setattr(_segment.Segment, "__init__", record)
    return found
