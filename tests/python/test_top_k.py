"""top_k, on NumPy arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import primlet

X = np.random.default_rng(0).integers(-50, 50, (6, 700, 9)).astype(np.float32)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("k", "axis"), [(0, 0), (3, 0), (4, -1), (5, 1), (700, 1)])
def test_it_is_the_start_of_a_stable_sort(k, axis, largest):
    for x in (X, X.astype(np.float16)[::-1]):
        order = np.argsort(-x if largest else x, axis, kind="stable").take(np.arange(k), axis)
        values, indices = primlet.top_k(x, k, axis, largest)
        assert_array_equal(indices, order, strict=True)
        assert_array_equal(values, np.take_along_axis(x, order, axis), strict=True)


def test_nan_is_the_largest():
    x = np.float32([1, np.nan, np.inf, -np.nan, -2])
    assert primlet.top_k(x, 3)[1].tolist() == [1, 3, 2]
    assert primlet.top_k(x, 4, largest=False)[1].tolist() == [4, 0, 2, 1]


def test_the_class_writes_the_indices_that_it_is_given():
    route = primlet.TopK(primlet.Engine(), src=("f32", (None, 9)), k=2, indices="s32")
    ids = np.empty((700, 2), np.int32)
    values, indices = route.execute(src=X[0], indices=ids)
    assert indices is ids
    assert_array_equal((values, ids), primlet.top_k(X[0], 2))


@pytest.mark.parametrize(
    ("x", "k", "error", "words"),
    [
        (X, 10, ValueError, "k is 10"),
        (X, -1, ValueError, "'k' is -1"),
        (X, 1.5, TypeError, "k is"),
        (X, None, TypeError, "k is"),
        (X.astype(np.float64), 1, primlet.UnsupportedError, "src is f64"),
    ],
)
def test_refusals(x, k, error, words):
    with pytest.raises(error, match=words):
        primlet.top_k(x, k)
