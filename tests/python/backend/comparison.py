"""Compares a compiled model with the eager one."""

import torch
import transformers
from compiling import assert_same
from torch.utils import _pytree


def tensors_in(result):
    leaves = _pytree.tree_leaves(result, lambda each: isinstance(each, transformers.Cache))
    for leaf in leaves:
        if isinstance(leaf, transformers.Cache):
            yield from tensors_in([tuple(layer) for layer in leaf])
        elif isinstance(leaf, torch.Tensor):
            yield leaf


def assert_matches(result, expected, precision=None):
    ours, theirs = list(tensors_in(result)), list(tensors_in(expected))
    assert theirs
    assert_same(ours, theirs, precision)


def assert_lowered(report, *expected):
    """Each of these ran on primlet, and so did every product, convolution and batch norm."""
    assert set(expected) <= {*report.lowered, *(name.split("+")[0] for name in report.lowered)}, str(report)
    products = ("mm", "matmul", "linear", "einsum", "attention", "transformer", "conv", "batch_norm", "pool")
    assert not [name for name in report.left if any(word in name for word in products)], str(report)
