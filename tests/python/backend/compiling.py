"""Runs a function in eager mode and compiled, and compares the results."""

import torch
from torch.utils._pytree import tree_leaves

import primlet.torch

TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 3e-2, torch.float16: 4e-3}


def assert_same(actual, expected, precision=None):
    """`precision` is the type that floats were computed in, if that is not their own."""
    for have, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        tolerance = TOLERANCES.get(precision if precision and want.is_floating_point() else want.dtype, 0)
        size = want.nan_to_num(0, 0, 0).abs().max().item() if tolerance and want.numel() else 0
        torch.testing.assert_close(have, want, rtol=tolerance, atol=tolerance * size, equal_nan=True)
        assert [step for step, n in zip(have.stride(), have.shape, strict=True) if n > 1 and have.numel()] == [
            step for step, n in zip(want.stride(), want.shape, strict=True) if n > 1 and want.numel()
        ]


def report_of(function, *inputs, **options):
    """The report of a compiled call, whose results are eager's."""
    with torch.no_grad(), primlet.torch.profile() as report:
        assert_same(torch.compile(function, backend="primlet", fullgraph=True, **options)(*inputs), function(*inputs))
    return report


def weight(*shape, dtype=torch.float32):
    return torch.nn.Parameter((torch.randn(shape) / shape[-1] ** 0.5).to(dtype))
