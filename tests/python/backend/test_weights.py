"""Packed weights follow their parameters."""

import copy
import gc
import pickle

import numpy as np
import pytest
import torch
from compiling import assert_same

from primlet.torch import _weights


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, 64)
        self.gate, self.up = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)
        self.head = torch.nn.Linear(64, 50, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        x = self.table(ids)
        return self.head(torch.relu(self.gate(x)) * self.up(x))


IDS = torch.arange(50).view(5, 10)


def compiled(model):
    return torch.no_grad()(torch.compile(model, backend="primlet"))


def packs():
    gc.collect()
    return [kept.value for kept in _weights._packs.values()]


def step(model, **options):
    model(IDS).square().mean().backward()
    torch.optim.AdamW(model.parameters(), lr=0.1, **options).step()


def merge(model):
    model.up.weight.data += torch.randn(64, 2) @ torch.randn(2, 64)


def write_one_element(model):
    model.up.weight.data[37, 21] = 9


def write_in_inference_mode(model):
    with torch.inference_mode():
        model.gate.weight.data[5, 41] = 9


def write_through_numpy(model):
    model.up.weight.detach().numpy()[...] *= 2


def step_one_row(model):
    model.up.weight.grad = torch.zeros(64, 64).index_fill(0, torch.tensor(37), 1)
    torch.optim.Adam(model.parameters(), lr=1, fused=True).step()


def write_and_say_so(model):
    model.up.weight.detach().numpy()[37, 21] = 9
    torch.autograd.graph.increment_version(model.up.weight)


def swap(model):
    if torch.__version__ < "2.11":
        pytest.skip("Dynamo itself keeps a weak reference to each parameter, which swap_tensors refuses")
    torch.utils.swap_tensors(model.up.weight, torch.nn.Parameter(torch.randn(64, 64)))


def transpose_data(model):
    model.up.weight.data = torch.randn(64, 64).T


def replace_data(model):
    model.up.weight.data = torch.randn(64, 64)


def replace_parameter(model):
    model.up.weight = torch.nn.Parameter(torch.randn(64, 64))


CHANGES = {
    "load": lambda model: model.load_state_dict(Model().state_dict()),
    "assign": lambda model: model.load_state_dict(copy.deepcopy(Model()).state_dict(), assign=True),
    "step": step,
    "fused step": lambda model: step(model, fused=True),
    "bias": lambda model: model.gate.bias.data.add_(1),
    "tied row": lambda model: model.table.weight.data[7].zero_(),
    **{
        each.__name__: each
        for each in (
            merge,
            write_one_element,
            write_in_inference_mode,
            write_through_numpy,
            step_one_row,
            write_and_say_so,
            swap,
            transpose_data,
            replace_data,
            replace_parameter,
        )
    },
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_gives_the_new_result(name):
    model, others = Model(), len(packs())
    run = compiled(model)
    before = run(IDS)
    CHANGES[name](model)
    assert not torch.allclose(run(IDS), before)
    assert_same(run(IDS), model(IDS).detach())
    assert len(packs()) == others + 2


def test_a_model_that_changes_its_type():
    model = Model()
    run = compiled(model)
    run(IDS)
    model.bfloat16()
    assert_same(run(IDS), model(IDS).detach())


def test_data_that_is_held_is_watched_at_each_write():
    model = Model()
    run = compiled(model)
    run(IDS)
    row = model.up.weight.data[37]
    for value in (3, 9):
        row[21] = value
        assert_same(run(IDS), model(IDS).detach())


def test_data_stays_hidden_from_autograd():
    model = Model()
    compiled(model)(IDS)
    loss = model(IDS).sum()
    model.up.weight.data.mul_(2)
    loss.backward()
    assert model.up.weight.grad.abs().sum() > 0
    assert not model.up.weight.data.requires_grad


def test_reading_and_other_shapes_pack_nothing_anew():
    model = Model()
    run = compiled(model)
    run(IDS)
    first = packs()
    pickle.loads(pickle.dumps(model))
    model.up.weight.data.norm()
    run(IDS[:2, :3])
    assert list(map(id, packs())) == list(map(id, first))


def test_instances_share_a_graph_but_not_their_weights():
    models = [Model(), Model()]
    runs = list(map(compiled, models))
    runs[0](IDS)
    with torch.compiler.set_stance("fail_on_recompile"):
        for model, run in zip(models * 2, runs * 2, strict=True):
            assert_same(run(IDS), model(IDS).detach())


def test_dropping_a_model_frees_its_packs():
    others = len(packs())
    model = Model()
    compiled(model)(IDS)
    assert len(packs()) == others + 2
    del model
    assert len(packs()) == others
    assert not _weights._bound


def test_autocast_packs_its_casts():
    model, others = Model(), packs()
    with torch.autocast("cpu"), torch.no_grad():
        assert_same(compiled(model)(IDS), model(IDS))
    assert [pack.dtype for pack in packs() if id(pack) not in map(id, others)] == ["bf16", "bf16"]


def test_a_model_that_was_made_in_inference_mode_follows_changes():
    with torch.inference_mode():
        model = Model()
        run = torch.compile(model, backend="primlet")
        run(IDS)
        model.up.weight[37, 21] = 9
        assert_same(run(IDS), model(IDS))


def test_weights_at_odd_addresses():
    model = Model()
    expected = model(IDS).detach()
    for parameter in model.parameters():
        shifted = np.frombuffer(bytearray(1) + parameter.detach().numpy().tobytes(), np.uint8)[1:]
        parameter.data = torch.frombuffer(shifted, dtype=torch.float32).view(parameter.shape)
        assert parameter.data_ptr() % 4 != 0
    assert_same(compiled(model)(IDS), expected)
