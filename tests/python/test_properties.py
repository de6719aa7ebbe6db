"""Each function against NumPy and ml_dtypes, within the contracts' bounds, on problems that Hypothesis draws."""

import math

import ml_dtypes
import numpy as np
import pytest
from arrays import (
    EPSILON,
    F32_TYPES,
    FLOATS,
    FP8,
    INTEGERS,
    arrays,
    assert_same,
    assert_within,
    broadcastable,
    laid_out,
    shapes,
    sizes,
    wide,
)
from hypothesis import assume, given
from hypothesis import strategies as st

import primlet

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The references meet NaN and infinity.


def call(data, function, *arguments, **options):
    """Calls it twice, the second time into an output of some other layout."""
    result = function(*arguments, **options)
    out = data.draw(laid_out(np.zeros_like(result), writable=True))
    assert function(*arguments, **options, out=out) is out
    return data.draw(st.sampled_from([result, out]))


def epsilon_of(dtype):
    return 2.0**-53 if dtype == np.float64 else EPSILON


def promoted(a, b):
    return a.dtype if a.dtype == b.dtype else np.float32


def axis_of(x):
    return st.integers(-x.ndim, x.ndim - 1)


@st.composite
def factors(draw, left_types, right_types):
    m, k, n = draw(sizes), draw(sizes), draw(sizes)
    batch = draw(st.lists(st.integers(0, 3), max_size=2))
    left = draw(st.one_of(broadcastable(batch).map(lambda own: (*own, m, k)), st.just((k,))))
    right = draw(st.one_of(broadcastable(batch).map(lambda own: (*own, k, n)), st.just((k,))))
    return draw(arrays(left, left_types)), draw(arrays(right, right_types))


@given(st.data(), factors(F32_TYPES, F32_TYPES))
def test_matmul(data, pair):
    a, b = pair
    exact = wide(a) @ wide(b)
    bias = data.draw(st.none() | broadcastable(exact.shape).flatmap(arrays))
    added = 0 if bias is None else wide(bias)
    bound = (8 + 2 * math.sqrt(a.shape[-1])) * EPSILON * (abs(wide(a)) @ abs(wide(b)) + abs(added))
    assert_within(call(data, primlet.matmul, a, b, bias), exact + added, bound, promoted(a, b))


@given(st.data(), factors([np.int8, np.uint8], [np.int8, np.uint8]))
def test_integer_matmul(data, pair):
    assert_same(call(data, primlet.matmul, *pair), pair[0].astype(np.int32) @ pair[1].astype(np.int32))


@given(st.data(), shapes())
def test_masked_select(data, shape):
    x = data.draw(arrays(data.draw(st.just(shape) | broadcastable(shape)), FLOATS + FP8 + INTEGERS, special=True))
    mask = data.draw(arrays(data.draw(st.just(shape) | broadcastable(shape)), [np.bool_, np.uint8]))
    values, kept = np.broadcast_arrays(x, mask != 0)
    assert_same(primlet.masked_select(x, mask), values[kept])


# Each with the sum of magnitudes that its bound scales with.
REDUCTIONS = {
    "sum": (np.sum, np.sum),
    "mean": (np.mean, np.mean),
    "max": (lambda x, **how: np.max(x, initial=-np.inf, **how), lambda x, **how: 0),
    "min": (lambda x, **how: np.min(x, initial=np.inf, **how), lambda x, **how: 0),
    "l1": (lambda x, **how: np.sum(abs(x), **how), np.sum),
    "l2": (lambda x, **how: np.sqrt(np.sum(x * x, **how)), lambda x, **how: np.sqrt(np.sum(x * x, **how)) + 1e-12),
    "sum_of_squares": (lambda x, **how: np.sum(x * x, **how), lambda x, **how: np.sum(x * x, **how)),
}


@given(st.data(), shapes().flatmap(lambda shape: arrays(shape, FLOATS, special=True)), st.sampled_from([*REDUCTIONS]))
def test_reduce(data, x, op):
    axes = st.lists(axis_of(x), unique_by=lambda axis: axis % x.ndim).map(tuple) | axis_of(x) if x.ndim else st.just(())
    how = {"axis": data.draw(st.none() | axes), "keepdims": data.draw(st.booleans())}
    reference, magnitude = REDUCTIONS[op]
    precise = wide(x).astype(np.longdouble)
    bound = 64 * epsilon_of(x.dtype) * magnitude(abs(precise), **how)
    assert_within(call(data, primlet.reduce, x, op, **how), reference(precise, **how), bound, x.dtype)


@given(st.data(), shapes(1).flatmap(lambda shape: arrays(shape, FLOATS, special=True)))
def test_product(data, x):
    axis = data.draw(axis_of(x))
    assume(x.shape[axis] < 18 and not ((x != 0) & (abs(wide(x)) < 1e-6)).any())  # No partial product underflows.
    exact = np.prod(wide(x), axis)
    assert_within(call(data, primlet.reduce, x, "prod", axis), exact, 64 * epsilon_of(x.dtype) * abs(exact), x.dtype)


@given(st.data(), shapes(1).flatmap(lambda shape: arrays(shape, FLOATS, special=True)), st.booleans())
def test_argmax_and_argmin(data, x, keepdims):
    assume(x.size)
    axis = data.draw(st.none() | axis_of(x))
    for op in ("argmax", "argmin"):
        assert_same(
            call(data, primlet.reduce, x, op, axis, keepdims), getattr(np, op)(wide(x), axis, keepdims=keepdims)
        )


def shifted(x, axis):
    precise = wide(x).astype(np.longdouble)
    return precise - precise.max(axis, keepdims=True, initial=-np.inf)


@given(st.data(), shapes(1).flatmap(lambda shape: arrays(shape, FLOATS, 30, special=True)))
def test_softmax(data, x):
    axis = data.draw(axis_of(x))
    below = shifted(x, axis)
    logs = below - np.log(np.exp(below).sum(axis, keepdims=True))
    error = (64 + 2 * np.nan_to_num(abs(below), posinf=0)) * epsilon_of(x.dtype)
    assert_within(call(data, primlet.softmax, x, axis), np.exp(logs), error * np.exp(logs), x.dtype)
    assert_within(call(data, primlet.log_softmax, x, axis), logs, error, x.dtype)


@given(st.data(), shapes(1), st.sampled_from(FLOATS))
def test_softmax_backward(data, shape, dtype):
    x, dy = data.draw(arrays(shape, [dtype])), data.draw(arrays(shape, [dtype]))
    axis = data.draw(axis_of(x))
    y, log_y, g = primlet.softmax(x, axis), primlet.log_softmax(x, axis), wide(dy).astype(np.longdouble)
    bound = 64 * epsilon_of(dtype) * (abs(g) + abs(g).sum(axis, keepdims=True))
    exact = wide(y) * (g - (g * wide(y)).sum(axis, keepdims=True))
    assert_within(call(data, primlet.softmax_backward, y, dy, axis), exact, bound * wide(y), dtype)
    exact = g - np.exp(wide(log_y)) * g.sum(axis, keepdims=True)
    assert_within(call(data, primlet.log_softmax_backward, log_y, dy, axis), exact, bound, dtype)


def converted(x, dtype, saturate):
    """ml_dtypes' conversion, which does not saturate. `x` is exact in f32, so it is rounded only once."""
    values = x.astype(np.float32)
    if np.dtype(dtype).kind in "iu":
        return np.clip(np.rint(np.nan_to_num(wide(x))), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    if saturate and dtype in FP8:
        values = np.clip(values, np.float32(ml_dtypes.finfo(dtype).min), np.float32(ml_dtypes.finfo(dtype).max))
    return np.asarray(values).astype(dtype)


@given(st.data(), shapes(), st.sampled_from([0.01, 3, 500, 1e5]), st.booleans())
def test_reorder(data, shape, spread, saturate):
    x = data.draw(arrays(shape, F32_TYPES + FP8 + [np.int8, np.uint8], spread, special=True))
    dtype = data.draw(st.sampled_from(FLOATS + FP8 + [np.int8, np.uint8, np.int32]))
    expected = x if x.dtype == dtype else converted(x, dtype, saturate)
    assert_same(call(data, primlet.reorder, x, dtype, saturate=saturate), expected)


@given(st.data(), shapes(2, 2), st.sampled_from(FP8), st.floats(2**-10, 2**12, width=32), st.booleans())
def test_cast_transpose(data, shape, dtype, scale, saturate):
    x = data.draw(arrays(shape, special=True))
    cast, transposed, amax, scale_inverse = primlet.cast_transpose(x, dtype, scale, saturate=saturate)
    assert_same(cast, converted(x.astype(np.float32) * np.float32(scale), dtype, saturate))
    assert_same(transposed, cast.T)
    assert transposed.flags.c_contiguous
    assert_same(amax, np.max(abs(x.astype(np.float32)), initial=0))
    assert_same(scale_inverse, 1 / np.float32(scale))


def times_gate(x, gate):
    return np.where(x == -np.inf, 0, x * gate)


FUNCTIONS = {
    ("relu",): lambda x: np.maximum(x, 0),
    ("relu", 0.25): lambda x: np.where(x > 0, x, x / 4),
    ("gelu_erf",): lambda x: times_gate(x, np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2),
    ("gelu_tanh",): lambda x: times_gate(x, (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2),
    ("swish",): lambda x: times_gate(x, 1 / (1 + np.exp(-x))),
    ("logistic",): lambda x: 1 / (1 + np.exp(-x)),
    ("clip", -1, 2): lambda x: np.clip(x, -1, 2),
    ("clip", None, 2): lambda x: np.minimum(x, 2),
    ("linear", 2, 1): lambda x: 2 * x + 1,
    ("hardsigmoid",): lambda x: np.clip(x / 6 + 0.5, 0, 1),
    ("hardswish", 0.25, 0.5): lambda x: times_gate(x, np.clip(x / 4 + 0.5, 0, 1)),
    ("mish",): lambda x: times_gate(x, np.tanh(np.logaddexp(0, x))),
    ("elu", 2): lambda x: np.where(x > 0, x, 2 * np.expm1(x)),
    ("softplus", 2): lambda x: np.logaddexp(0, 2 * x) / 2,
    **{(name,): getattr(np, name) for name in ("tanh", "exp", "log", "sqrt", "abs", "square")},
}


@given(st.data(), shapes(), st.sampled_from([1, 8, 100]), st.sampled_from([*FUNCTIONS]))
def test_eltwise(data, shape, spread, op):
    x = data.draw(arrays(shape, F32_TYPES, spread, special=True))
    exact = FUNCTIONS[op](wide(x))
    assert_within(call(data, primlet.eltwise, x, *op), exact, 8 * EPSILON * np.maximum(1, abs(exact)), x.dtype)


BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "min": np.minimum, "max": np.maximum}


@given(st.data(), shapes(), st.sampled_from([*BINARY]))
def test_binary_and_gated_activation(data, shape, op):
    a, b = (data.draw(arrays(data.draw(st.just(shape) | broadcastable(shape)), special=True)) for _ in range(2))
    exact = BINARY[op](wide(a), wide(b))
    assert_within(call(data, primlet.binary, a, b, op), exact, EPSILON * abs(exact), promoted(a, b))
    exact = abs(wide(a)) * wide(b)
    assert_within(call(data, primlet.gated_activation, a, b, "abs"), exact, EPSILON * abs(exact), promoted(a, b))


@given(st.data(), shapes(1), st.sampled_from([1e-5, 0.5]))
def test_norms(data, shape, eps):
    x = data.draw(arrays(shape, special=True))
    scale, shift = (data.draw(st.none() | arrays(shape[-1:])) for _ in range(2))
    times, plus = 1 if scale is None else wide(scale), 0 if shift is None else wide(shift)
    for function, centred, added, extra in (
        (primlet.layer_norm, wide(x) - wide(x).mean(-1, keepdims=True), plus, (shift,)),
        (primlet.rms_norm, wide(x), 0, ()),
    ):
        y = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + eps)
        bound = 64 * EPSILON * (np.maximum(1, abs(y)) * abs(times) + abs(added))
        assert_within(call(data, function, x, scale, *extra, eps), y * times + added, bound, x.dtype)


@given(st.data(), shapes(1, 3), shapes(0, 2), st.sampled_from([np.int32, np.int64]))
def test_gather(data, shape, index_shape, index_type):
    assume(shape[0] and math.prod(shape[1:] + index_shape) < 100_000)
    table = data.draw(arrays(shape, FLOATS + FP8 + INTEGERS, special=True))
    indices = data.draw(laid_out(np.asarray(data.draw(arrays(index_shape, [index_type])) % shape[0])))
    assert_same(call(data, primlet.gather, table, indices), table[indices])


@given(st.data(), shapes(0, 2), st.integers(1, 40), st.integers(0, 3), st.sampled_from(["half_split", "interleaved"]))
def test_rope(data, rows, pairs, unturned, pairing):
    x = data.draw(arrays((*rows, 2 * pairs + unturned)))
    positions = data.draw(arrays(data.draw(broadcastable(rows)), [np.int16])).astype(np.int64)
    first, second = np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs]
    if pairing == "interleaved":
        first, second = np.s_[..., 0 : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2]
    exact, bound = wide(x), np.zeros(x.shape)
    turned = (exact[first] + 1j * exact[second]) * np.exp(
        1j * positions[..., None] * 500 ** -(np.arange(pairs) / pairs)
    )
    bound[first] = bound[second] = (8 * EPSILON + 2**-31) * (abs(exact[first]) + abs(exact[second]))
    exact[first], exact[second] = turned.real, turned.imag
    result = call(data, primlet.rope, x, positions, pairing=pairing, base=500, rotated=2 * pairs)
    assert_within(result, exact, bound, x.dtype)


@given(
    st.data(), st.tuples(*[st.integers(1, 3)] * 3), sizes, sizes, st.sampled_from([None, "top_left", "bottom_right"])
)
def test_attention(data, counts, queries, keys, causal):
    batch, key_heads, group = counts
    size, value_size = (data.draw(st.sampled_from([1, 3, 16, 40, 64])) for _ in range(2))
    q = data.draw(arrays((batch, key_heads * group, queries, size), spread=1))
    k, v = (data.draw(arrays((batch, key_heads, keys, width), spread=1)) for width in (size, value_size))
    scores = wide(q) @ wide(k).repeat(group, 1).swapaxes(2, 3) / math.sqrt(size)
    mask = data.draw(st.none() | broadcastable(scores.shape).flatmap(lambda own: arrays(own, [np.bool_, np.float32])))
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == np.bool_ else scores + mask
    if causal:
        scores = np.where(np.tri(queries, keys, keys - queries if causal == "bottom_right" else 0), scores, -np.inf)
    weights = np.nan_to_num(np.exp(shifted(scores, -1))).astype(np.float64)
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1)
    values = wide(v).repeat(group, 1)
    bound = (128 + 2 * math.sqrt(keys) + 4 * size) * EPSILON * (weights @ abs(values))
    assert_within(call(data, primlet.attention, q, k, v, mask, causal), weights @ values, bound, q.dtype)
