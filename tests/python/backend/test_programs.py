"""What holds for any graph: views, shared memory, precision and the report."""

import itertools
import math
import random
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_same, report_of, weight
from programs import run_python

import primlet.torch
from primlet.torch import _backend
from primlet.torch._views import Buffer, View, through


def random_view(draw, x):
    """Each choice is made from the rank alone, so that it holds for any sizes."""
    first, second = draw.randrange(x.dim()), draw.randrange(x.dim())
    return draw.choice(
        [
            lambda x: x.transpose(first, second),
            lambda x: x.narrow(first, x.shape[first] // 2, x.shape[first] - x.shape[first] // 2),
            lambda x: x.flatten(first, first + 1) if first + 2 < x.dim() else x,
            lambda x: x.unflatten(-1, (2, -1)) if x.shape[-1] % 2 == 0 and x.dim() < 5 else x,
            lambda x: x.unsqueeze(0).expand(2, *x.shape) if x.dim() < 4 else x[0],
            lambda x: x[..., ::2],
        ]
    )


def test_a_view_through_a_copy_has_the_same_elements():
    def view_of(buffer, x):
        return View(buffer, x.dtype, tuple(x.shape), x.stride(), x.storage_offset())

    draw, found = random.Random(0), 0
    for _ in range(3000):
        base = twin = torch.arange(96).view(4, 3, 8)
        for _ in range(draw.randrange(3)):
            twin = random_view(draw, twin)(twin)
        wanted = dense = twin.clone(memory_format=draw.choice([torch.contiguous_format, torch.preserve_format]))
        for _ in range(draw.randrange(4)):
            wanted = random_view(draw, wanted)(wanted)
        if (wanted.untyped_storage().data_ptr(), twin.untyped_storage().data_ptr()) == (
            dense.data_ptr(),
            base.data_ptr(),
        ):
            copy, source = Buffer(dense.dtype, tuple(dense.shape), dense.stride()), Buffer.dense(base.dtype, (96,))
            if direct := through(view_of(copy, wanted), copy.whole, view_of(source, twin)):
                found += 1
                assert torch.equal(base.as_strided(direct.shape, direct.strides, direct.offset), wanted)
    assert found > 1500


def random_layer(draw, values):
    """A function of the list of values so far."""
    place = len(values) - 1 if draw.random() < 0.6 else draw.randrange(len(values))
    x = values[place]
    other = draw.choice([index for index, each in enumerate(values) if each.shape == x.shape])
    size, axis = x.shape[-1], draw.randrange(x.dim())
    matrix, vector, view = weight(draw.choice([size, 8]), size), weight(size), random_view(draw, x)
    bias = draw.choice([None, weight(len(matrix))])
    function = draw.choice(
        [
            *[lambda x, y: view(x)] * 4,
            *[lambda x, y: F.linear(x, matrix, bias)] * 4,
            lambda x, y: x + y,
            lambda x, y: x - y,
            lambda x, y: F.silu(x) * y,
            lambda x, y: x * vector,
            lambda x, y: x + vector,
            lambda x, y: x.tanh(),
            lambda x, y: x.sin(),
            lambda x, y: x.contiguous(),
            lambda x, y: x.clone(),
            lambda x, y: x.softmax(axis),
            lambda x, y: x - x.mean(axis, keepdim=True),
            lambda x, y: torch.cat([x, y], axis),
            lambda x, y: F.layer_norm(x, (size,), eps=0.5),
            lambda x, y: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 0.5),
            lambda x, y: (x @ y.mT).softmax(-1) @ y,
        ]
    )
    return lambda values: function(values[place], values[other])


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs(seed):
    draw, x = random.Random(seed), torch.randn(3, 5, 8)
    layers, values = [], [x]
    while len(layers) < 14:
        layers.append(random_layer(draw, values))
        values.append(layers[-1](values).detach())
    returned = [-1, -2, draw.randrange(1, len(values))]

    def graph(x):
        values = [x]
        for layer in layers:
            values.append(layer(values))
        return [values[place] for place in returned]

    assert report_of(graph, x, dynamic=seed % 4 == 0).rows


def test_an_operation_that_gives_other_strides_than_it_declared():
    @torch.library.custom_op("tests::by_columns", mutates_args=())
    def by_columns(x: torch.Tensor) -> torch.Tensor:
        return x.t().contiguous().t()

    by_columns.register_fake(lambda x: torch.empty_like(x))
    assert report_of(lambda x: by_columns(x).sum(0), torch.randn(3, 4)).lowered == {"reduction": 1}


def test_a_large_result_is_used_again_only_once_nothing_shows_it():
    fill = torch.compile(lambda x: x.expand(2048, 4096).contiguous(), backend="primlet")
    first = fill(torch.full([4096], 1.0))
    address, row = first.data_ptr(), first[7].numpy()
    del first
    second = fill(torch.full([4096], 2.0))
    assert (row == 1).all()
    del row
    third = fill(torch.full([4096], 3.0))
    assert third.data_ptr() == address
    assert (second == 2).all()
    assert (third == 3).all()


def test_constants_follow_the_sizes():
    def masked(x):
        return x + torch.ones(x.shape[0], x.shape[0]).tril().sum(1)

    compiled = torch.compile(masked, backend="primlet", dynamic=True)
    for length in (3, 5, 5, 3):
        assert_same(compiled(x := torch.randn(length)), masked(x))


def test_precision_follows_pytorch_without_compiling_again():
    x, w = torch.randn(64, 256), weight(128, 256)
    compiled = torch.no_grad()(torch.compile(lambda x, w: F.linear(x, w), backend="primlet"))
    modes = [("highest", "relaxed"), ("high", "tf32"), ("medium", "bf16")]
    try:
        for setting, mode in itertools.chain(modes, reversed(modes)):
            torch.set_float32_matmul_precision(setting)
            assert torch.equal(compiled(x, w), primlet.matmul(x, w.detach().t(), math=mode))
    finally:
        torch.set_float32_matmul_precision("highest")


def test_gradients_are_left_to_pytorch_which_is_said_once():
    _backend._say_that_gradients_are_needed.cache_clear()
    x, w = torch.randn(3, 4), weight(4, 4)
    with pytest.warns(UserWarning, match="needs gradients") as said, primlet.torch.profile() as report:
        for function in (lambda x, w: x @ w, lambda x, w: x @ w * 2):
            torch.compile(function, backend="primlet")(x, w).sum().backward()
    assert len(said) == 1
    assert (report.lowered, report.left) == ({}, {"a whole graph": 2})
    assert_same(w.grad, 3 * x.sum(0)[:, None].expand(4, 4).contiguous())


def test_the_report_gives_reasons_and_times():
    report = report_of(lambda x, y: ((x @ x).sin(), y @ y), torch.randn(4, 4), torch.randn(4, 4).double())
    assert {row.operation: row.reason for row in report.rows} == {
        "matmul": "",
        "aten.sin": "no primitive does this",
        "aten.mm": "a tensor is torch.float64, expected float32, bfloat16 or float16",
    }
    assert all(row.calls == 1 and 0 < row.seconds < math.inf for row in report.rows)
    assert "PyTorch: no primitive does this" in str(report)


def test_the_manuals_examples(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/pytorch.md").read_text(), re.S)
    printed = run_python("\n".join(examples), tmp_path)
    assert printed.startswith("torch.Size([2, 100, 256])")
    assert re.search(r"attention +1 +[\d.]+ +primlet", printed)
