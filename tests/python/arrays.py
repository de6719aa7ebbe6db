"""Hypothesis strategies for arrays of any layout, and the check of a result against its f64 reference."""

import math

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

F32_TYPES = [np.float32, ml_dtypes.bfloat16, np.float16]
FLOATS = [*F32_TYPES, np.float64]
FP8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 1e-7]
EPSILON = 2.0**-24

# Around the widths of vectors and tiles.
sizes = st.one_of(st.integers(0, 5), st.sampled_from([7, 8, 15, 16, 17, 31, 33, 63, 64, 65, 127, 130, 257]))


def shapes(least_rank=0, most_rank=4):
    lists = st.lists(sizes, min_size=least_rank, max_size=most_rank)
    return lists.filter(lambda shape: math.prod(shape) < 50_000).map(tuple)


@st.composite
def broadcastable(draw, shape):
    """A shape that broadcasts to this one."""
    return tuple(size if draw(st.booleans()) else 1 for size in shape[draw(st.integers(0, len(shape))) :])


@st.composite
def laid_out(draw, values, writable=False):
    """These values with their axes permuted, reversed or gapped in memory. An input may repeat a slice instead."""
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in order]
    storage = np.zeros([values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], values.dtype)
    view = storage[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = values
    if not writable and values.ndim and draw(st.integers(0, 9)) == 9:
        return np.broadcast_to(view.take([0], -1) if view.size else view, view.shape)
    return view


@st.composite
def arrays(draw, shape, dtypes=tuple(F32_TYPES), spread=3.0, special=False):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    if dtype.kind in "iu":
        values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    elif dtype.kind == "b":
        values = random.random(shape) < draw(st.sampled_from([0.5, 0, 0.02, 0.98, 1]))
    else:
        values = random.uniform(-spread, spread, shape)
        for value in draw(st.lists(st.sampled_from(SPECIAL), max_size=3)) if special and values.size else ():
            values.flat[random.integers(values.size)] = value
    return draw(laid_out(np.asarray(values).astype(dtype)))


def wide(values):
    return np.asarray(values).astype(np.float64)


def assert_within(result, exact, bound, dtype):
    """The contracts' rule: within `bound`, and one more unit in the last place of a 16-bit result."""
    exact = np.asarray(exact)
    assert isinstance(result, np.ndarray)
    assert (result.dtype, result.shape) == (np.dtype(dtype), exact.shape)
    facts = ml_dtypes.finfo(dtype)
    if result.itemsize == 2:
        bound = bound + np.abs(exact) * float(facts.eps)
    got = wide(result)
    is_close = np.abs(got - exact) <= bound + max(float(facts.smallest_subnormal), 2.0**-126)
    overflows = np.isinf(got) & (np.sign(got) * exact + bound >= float(facts.max))
    is_right = np.where(np.isfinite(exact), is_close | overflows, (got == exact) | (np.isnan(got) & np.isnan(exact)))
    assert is_right.all(), f"got {got[~is_right][:5]}, expected {exact[~is_right][:5]}"


def assert_same(result, expected):
    """The same bits, except that any NaN will do."""
    expected = np.asarray(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    bits = f"uint{8 * expected.itemsize}"
    is_right = (result.view(bits) == expected.view(bits)) | (np.isnan(wide(result)) & np.isnan(wide(expected)))
    assert is_right.all(), f"got {result[~is_right][:5]}, expected {expected[~is_right][:5]}"
