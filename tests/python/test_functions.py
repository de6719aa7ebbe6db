"""The conventions of the plain functions, on NumPy arrays."""

import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import primlet

X = np.arange(6, dtype=np.float32).reshape(2, 3)
X.flags.writeable = False
HEADS = np.ones((1, 1, 2, 4), np.float32)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [("f16", "f16", "float16"), ("bf16", "f32", "float32"), ("f16", "bf16", "float32"), ("u8", "s8", "int32")]
    + [("bf16", "s8", "bfloat16"), ("f8_e4m3", "f8_e5m2", "float32")],
)
def test_the_type_of_a_product(left, right, expected):
    result = primlet.matmul(primlet.reorder(X, left), primlet.reorder(X.T, right))
    assert result.dtype.name == expected
    assert result.tolist() == [[5, 14], [14, 50]]


def test_a_float_bias_is_not_rounded_into_an_integer_product():
    assert primlet.matmul(np.int8([1, 2]), np.int8([3, 4]), 0.5) == np.float32(11.5)


def test_a_python_number_has_no_say_in_the_type():
    half = X.astype(np.float16)
    assert_array_equal(primlet.binary(half, 2, "mul"), half * 2, strict=True)
    assert_array_equal(primlet.binary(1.5, half, "sub"), 1.5 - half, strict=True)
    assert primlet.binary(half, np.float32(2), "mul").dtype == np.float32
    assert primlet.cast_transpose(X, "f8_e4m3", np.float64(4))[3] == 0.25
    assert primlet.gather(X, 1).tolist() == primlet.gather(X, [[1]])[0, 0].tolist() == [3, 4, 5]


@pytest.mark.parametrize("dtype", ["bf16", "bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)])
def test_ways_to_name_a_type(dtype):
    assert_array_equal(primlet.reorder(X, dtype), X.astype(ml_dtypes.bfloat16), strict=True)


def unaligned(values):
    result = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    result[...] = values
    return result


def in_a_record(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


@pytest.mark.parametrize("odd", [unaligned, in_a_record, lambda values: values.astype(">f4")])
def test_elements_that_the_library_cannot_address_are_copied(odd):
    assert_array_equal(primlet.eltwise(odd(X), "square"), X * X, strict=True)
    assert primlet.eltwise(odd(X)[:0], "square").shape == (0, 3)
    out = odd(X)
    assert primlet.eltwise(out, "square", out=out) is out
    assert_array_equal(out, X * X)


def test_reorder_takes_the_type_of_out():
    out = np.empty((3, 2), np.int8).T
    assert primlet.reorder(X, out=out).tolist() == X.tolist()
    assert primlet.reorder(np.longlong([1, 2])).dtype == np.int64


def test_causal_may_be_true_where_it_is_unambiguous():
    values = np.float32([[[[1], [3]]]])
    assert primlet.attention(HEADS, HEADS, values, causal=True).ravel().tolist() == [1, 2]
    assert primlet.attention(HEADS, HEADS, values, causal=False).ravel().tolist() == [2, 2]


REFUSALS = [
    (lambda: primlet.matmul(X, X), ValueError, "^matmul: .*3.*2"),
    (lambda: primlet.matmul(X, X[0, 0]), ValueError, "^matmul: weights"),
    (lambda: primlet.matmul(X.astype(float), X.T), TypeError, "^matmul: src is f64"),
    (lambda: primlet.matmul(X, X[0], out=np.empty((), np.float32)), ValueError, "dst"),
    (lambda: primlet.softmax(X, 2), ValueError, "^softmax: axis is 2"),
    (lambda: primlet.softmax(X, 1.0), TypeError, "axis is 1.0, expected an integer"),
    (lambda: primlet.softmax(X, None), TypeError, "axis is None"),
    (lambda: primlet.softmax(X, 2**70), ValueError, "64 bits"),
    (lambda: primlet.softmax(None), ValueError, "src is missing"),
    (lambda: primlet.softmax("text"), TypeError, "src is dtype"),
    (lambda: primlet.softmax(X.astype(complex)), TypeError, "complex128"),
    (lambda: primlet.softmax(np.ones([1] * 9, np.float32)), ValueError, "9 dimensions"),
    (lambda: primlet.softmax(X, out=X), ValueError, "read-only"),
    (lambda: primlet.softmax(X, out=[0]), TypeError, "list"),
    (lambda: primlet.softmax(X, out=np.empty((3, 2), np.float32)), ValueError, r"f32\[3, 2\], expected f32\[2, 3\]"),
    (lambda: primlet.softmax(X, out=np.empty((2, 3), np.float16)), ValueError, "dst is f16"),
    (lambda: primlet.reduce(X, "median"), ValueError, "'median', expected one of sum, mean"),
    (lambda: primlet.reduce(X, None), TypeError, "None, expected a string"),
    (lambda: primlet.reduce(X, "sum", (0, -2)), ValueError, "at most once"),
    (lambda: primlet.reduce(X[:0], "argmax"), ValueError, "empty"),
    (lambda: primlet.reorder(X, "f128"), TypeError, "'f128'"),
    (lambda: primlet.reorder(X, object()), TypeError, "data type"),
    (lambda: primlet.eltwise(X, "add"), ValueError, "^eltwise: "),
    (lambda: primlet.eltwise(X, "tanh", 2), ValueError, "alpha"),
    (lambda: primlet.binary(X, X, "relu"), ValueError, "expected one of add, sub, mul, div, min, max, prelu$"),
    (lambda: primlet.binary(X, X, None), TypeError, "None, expected a string"),
    (lambda: primlet.layer_norm(X, eps="small"), TypeError, "expected a real number"),
    (lambda: primlet.gather(X, [0, 2]), ValueError, r"indices\[1\] is 2"),
    (lambda: primlet.masked_select(X, X), ValueError, "mask is f32"),
    (lambda: primlet.cast_transpose(X, np.float16), ValueError, "expected f8_e4m3"),
    (lambda: primlet.attention(HEADS[:, :, :1], HEADS, HEADS, causal=True), ValueError, "bottom_right"),
    (lambda: primlet.reorder(np.broadcast_to(X[0, 0], (2**24, 2**24))), MemoryError, "allocate"),
    (lambda: primlet.set_num_threads(0), ValueError, "1 to 4096"),
]


@pytest.mark.parametrize(("action", "kind", "message"), REFUSALS)
def test_refusal(action, kind, message):
    with pytest.raises(kind, match=message):
        action()


def test_a_refused_call_writes_nothing():
    square = np.eye(3, dtype=np.float32) * 2
    with pytest.raises(ValueError, match="overlaps"):
        primlet.matmul(square, square, out=square)
    assert_array_equal(square, np.eye(3) * 2)


def test_calls_keep_no_reference():
    x, out = X.copy(), X.copy()
    counts = [sys.getrefcount(each) for each in (x, out, x.dtype)]
    for _ in range(10):
        primlet.softmax(x, out=out), primlet.cast_transpose(x, "f8_e5m2"), primlet.masked_select(x, x > 1)
        with pytest.raises(ValueError):
            primlet.softmax(x, 5, out=out)
    assert [sys.getrefcount(each) for each in (x, out, x.dtype)] == counts


def test_calls_that_differ_in_one_respect_do_not_share_a_primitive():
    square = np.float32([[1, 2], [4, 8]])
    for _ in range(2):
        assert primlet.reduce(square, "sum", 0).tolist() == [5, 10]
        assert primlet.reduce(square, "sum", 1).tolist() == [3, 12]
        assert primlet.reduce(square, "max", 1).tolist() == [2, 8]
        assert primlet.reduce(square.astype(np.float16), "max", 1).dtype == np.float16
        assert primlet.reduce(square, "max", 1, dtype="f16").dtype == np.float16
        assert primlet.eltwise(-square, "relu", alpha=0.5).tolist() == [[-0.5, -1], [-2, -4]]
        assert primlet.eltwise(-square, "relu", alpha=0.25).tolist() == [[-0.25, -0.5], [-1, -2]]
        for length in range(1, 600):  # More shapes than are remembered.
            assert primlet.reduce(np.ones(length, np.float32), "sum") == length


def test_a_mask_is_never_dropped_silently():
    masked = np.ma.array(np.float32([1, 2, 1e9]), mask=[0, 0, 1])
    for call in (
        lambda: primlet.reduce(masked, "sum"),
        lambda: primlet.reduce([masked, masked], "sum"),
        lambda: primlet.binary(masked.data, np.ma.masked, "add"),
        lambda: primlet.softmax(masked.data, out=masked),
    ):
        with pytest.raises(TypeError, match="masked array"):
            call()
    assert primlet.reduce(masked.compressed(), "sum") == 3
