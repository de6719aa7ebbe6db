"""Weights with a batch norm folded in follow every change to the model, and go when it does."""

import gc

import pytest
import torch
from compiling import assert_same
from image_layers import block, r

from primlet.torch import _weights, _writes

pytestmark = pytest.mark.filterwarnings("ignore")


def train_once(model):
    model.train()(r(4, 8, 5, 7))
    model.eval()


CHANGES = {
    "load": lambda model: model.load_state_dict(block().state_dict()),
    "statistics of a batch": train_once,
    "one mean": lambda model: model[1].running_mean.data[5].add_(1),
    "one variance through NumPy": lambda model: model[1].running_var.numpy().put(3, 9),
    "new statistics": lambda model: setattr(model[1], "running_var", torch.rand(8) + 1),
    "one scale": lambda model: model[1].weight.detach().numpy().put(6, 9),
    "bias": lambda model: model[0].bias.data.add_(1),
    "one tap": lambda model: model[0].weight.data[3, 5, 1, 2].add_(1),
    "lone norm": lambda model: model[3].running_mean.data[5].add_(1),
    "epsilon": lambda model: setattr(model[1], "eps", 1.0),
}


@torch.no_grad()
def test_a_change_to_weights_or_statistics_gives_the_new_result():
    model, x = block(), r(2, 8, 5, 7)
    compiled = torch.compile(model, backend="primlet")
    for name, change in CHANGES.items():
        before = compiled(x)
        change(model)
        assert not torch.allclose(compiled(x), before), name
        assert_same(compiled(x), model(x))


@torch.no_grad()
def test_graphs_share_what_is_folded_and_dropping_the_model_frees_it():
    def kept():
        gc.collect()
        return [id(entry.value) for entry in _weights._packs.values()]

    others, model = kept(), block()
    compiled = torch.compile(model, backend="primlet")
    compiled(r(2, 8, 5, 7))
    first = kept()
    assert len(first) == len(others) + 4
    assert not _writes._witnesses.keys() & {_writes.storage_of(each) for each in model.parameters()}
    compiled(r(3, 8, 6, 9))
    assert kept() == first
    del model, compiled
    assert kept() == others


def test_a_model_that_was_made_in_inference_mode_follows_changes():
    with torch.inference_mode():
        model, x = block(), r(2, 8, 5, 7)
        compiled = torch.compile(model, backend="primlet")
        compiled(x)
        model[0].weight[3, 5, 1, 2] = model[1].running_mean[2] = 2
        assert_same(compiled(x), model(x))
