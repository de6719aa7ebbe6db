"""options={"weights": ...} gives the results of weights that were quantised beforehand."""

import copy

import pytest
import torch
from compiling import assert_same

import primlet
import primlet.torch

CPU = primlet.Engine()


class Model(torch.nn.Module):
    """Two joined layers, then one with post-ops whose last group is short."""

    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = torch.nn.Linear(64, 75), torch.nn.Linear(64, 75), torch.nn.Linear(75, 64)

    def forward(self, x):
        return x + self.down(torch.nn.functional.silu(self.gate(x)) * self.up(x))


def rounded(model, name):
    """A copy whose weights are the real numbers that their codes mean."""
    model = copy.deepcopy(model)
    for layer in model.children():
        w = layer.weight.detach().T
        k, n = w.shape
        if name == "int8":
            codes, wanted = "s8", primlet.Quantization(("f32", (n,)))
        else:
            codes, wanted = "s4", primlet.Quantization(("f16", ((k + 31) // 32, n)), groups=(32, 1))
        quantize = primlet.Quantize(CPU, src=w, dst=codes, dst_quantization=wanted, recipe="least_error")
        codes, found = quantize.execute(src=w)
        product = primlet.Matmul(CPU, src=("f32", (k, k)), weights=codes, weights_quantization=found)
        layer.weight.data.copy_(product.execute(src=torch.eye(k), weights=codes, weights_quantization=found).T)
    return model


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("int8", torch.float32), ("int4", torch.float32), ("int8", torch.float16), ("int4", torch.bfloat16)],
)
@torch.no_grad()
def test_results_follow_the_quantised_weights_and_their_changes(name, dtype):
    model = Model().to(dtype)
    compiled = torch.compile(model, backend="primlet", fullgraph=True, dynamic=True, options={"weights": name})
    for length in (2, 40):
        x = torch.randn(3, length, 64, dtype=dtype)
        with primlet.torch.profile() as report:
            assert_same(compiled(x), rounded(model, name)(x))
        assert (report.lowered["matmul"], report.lowered["matmul+add"]) == (1, 1)
        model.up.weight.normal_(0, 0.1)


@torch.no_grad()
def test_each_format_has_its_own_packs_and_the_parameters_stay():
    model, x = Model(), torch.randn(5, 64)
    exact = model(x)
    errors = [
        (torch.compile(model, backend="primlet", options={"weights": name})(x) - exact).norm() / (exact - x).norm()
        for name in ("int4", None, "int8")
    ]
    assert errors[1] < 1e-5 < errors[2] < 0.01 < errors[0] < 0.15
    assert torch.equal(model(x), exact)


def test_an_unknown_format_is_refused():
    with pytest.raises(Exception, match="'weights' is 'int3', expected 'int8', 'int4' or None"):
        torch.compile(Model(), backend="primlet", options={"weights": "int3"})(torch.randn(5, 64))
