"""Convolution, pooling, resampling and group_norm, on NumPy arrays."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import primlet

CPU = primlet.Engine()
RANDOM = np.random.default_rng(3)
X = RANDOM.standard_normal((2, 6, 9, 11), np.float32)
W = RANDOM.standard_normal((6, 3, 3, 2), np.float32)
B = RANDOM.standard_normal(6, np.float32)
IMAGES = ("f32", (None, 6, None, None))


def channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


def convolved(x, w):
    """In two groups, without padding."""
    windows = sliding_window_view(x.astype(np.float64), w.shape[2:], (2, 3))
    halves = zip(np.split(windows, 2, 1), np.split(w.astype(np.float64), 2), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *each) for each in halves], 1)


def test_convolution():
    result = primlet.convolution(X, W, B, (2, 1), 1, groups=2, padding_end=(0, 3))
    expected = convolved(np.pad(X, [(0, 0), (0, 0), (1, 0), (1, 3)]), W)[:, :, ::2] + B[:, None, None]
    assert_allclose(result, expected, atol=1e-5)


def test_a_transposed_convolution_is_the_transpose():
    options = {"stride": 2, "padding": (1, 0), "dilation": (1, 2), "groups": 2}
    y = primlet.convolution(X, W, **options)
    dy = RANDOM.standard_normal(y.shape, np.float32)
    assert np.vdot(primlet.transposed_convolution(dy, W, **options), X) == pytest.approx(np.vdot(y, dy), rel=1e-4)
    assert primlet.transposed_convolution(dy, W, output_padding=(1, 0), **options).shape == (2, 6, 10, 11)


def test_types_follow_matmul():
    codes, weights = (X * 20).astype(np.int8), (W * 20).astype(np.int8)
    exact = primlet.convolution(codes, weights, groups=2)
    assert_array_equal(exact, convolved(codes, weights).astype(np.int32), strict=True)
    assert primlet.convolution(codes, weights, B, groups=2).dtype == np.float32
    half = X.astype(ml_dtypes.bfloat16), W.astype(ml_dtypes.bfloat16)
    assert primlet.convolution(*half, groups=2).dtype == ml_dtypes.bfloat16
    assert primlet.convolution(*half, groups=2, dtype="f32").dtype == np.float32


def test_pooling():
    windows = sliding_window_view(X, (2, 3), (2, 3))
    assert_array_equal(primlet.pooling(X, "max", (2, 3)), windows.max((4, 5))[:, :, ::2, ::3])
    assert_allclose(primlet.pooling(X, "average", (2, 3), 1), windows.mean((4, 5)), atol=1e-6)
    assert_allclose(primlet.pooling(X, "average", output_size=1), X.mean((2, 3), keepdims=True), atol=1e-6)
    ones = np.ones((1, 1, 3), np.float32)
    assert primlet.pooling(ones, "average_with_padding", 2, padding=1, padding_end=0).tolist() == [[[0.5, 1]]]
    assert primlet.pooling(ones, "max", 2, ceil_mode=True).shape == (1, 1, 2)


def test_resampling():
    assert_array_equal(primlet.resampling(X, "nearest", scale_factor=(2, 3)), X.repeat(2, 2).repeat(3, 3))
    ramp = np.float32([[[0, 4]]])
    assert primlet.resampling(ramp, "linear", 4).tolist() == [[[0, 1, 3, 4]]]
    assert primlet.resampling(ramp, "linear", 5, coordinates="align_corners").tolist() == [[[0, 1, 2, 3, 4]]]


def test_group_norm():
    groups = X.reshape(2, 3, -1).astype(np.float64)
    plain = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.1)
    expected = plain.reshape(X.shape) * B[:, None, None] + W[:, :1, :1, 0]
    assert_allclose(primlet.group_norm(X, 3, B, W[:, 0, 0, 0], 0.1), expected, atol=1e-5)
    layer = primlet.GroupNorm(CPU, src=IMAGES, groups=3, epsilon=0.1, post_ops=["relu"])
    assert_allclose(layer.execute(src=X), np.maximum(plain, 0).reshape(X.shape), atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, **more: primlet.convolution(x, W, groups=2, **more),
        lambda x, **more: primlet.transposed_convolution(x, W, stride=2, **more),
        lambda x, **more: primlet.pooling(x, "max", 2, **more),
        lambda x, **more: primlet.resampling(x, "linear", (4, 20), **more),
        lambda x, **more: primlet.group_norm(x, 2, **more),
    ],
)
def test_a_result_is_channels_last_where_its_input_is(function):
    plain, last = function(X), function(channels_last(X)[:, :, ::-1].copy("K")[:, :, ::-1])
    assert plain.flags.c_contiguous and last.flags.owndata and np.moveaxis(last, 1, -1).flags.c_contiguous
    assert_allclose(last, plain, atol=1e-5)
    out = np.empty_like(plain, order="F")
    assert function(X, out=out) is out
    assert_allclose(out, plain, atol=1e-5)


def test_one_convolution_serves_any_images_with_packed_weights_and_post_ops():
    slopes = B[:, None, None]
    post_ops = [("add", IMAGES), ("prelu", slopes), "hardswish"]
    layer = primlet.Convolution(CPU, src=IMAGES, weights=W, bias=B, groups=2, post_ops=post_ops)
    packed = layer.pack_weights(None, W)
    assert (packed.shape, layer.describe(src=X)) == (W.shape, ("f32", (2, 6, 7, 10)))
    for x in (X, channels_last(X[:1, :, :4])):
        residual = x[:, :, 2:, 1:]
        total = convolved(x, W) + slopes + residual
        total = np.where(total > 0, total, total * slopes)
        result = layer.execute(src=x, weights=packed, bias=B, post_ops=[residual, slopes])
        assert_allclose(result, total * np.clip(total / 6 + 0.5, 0, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: primlet.convolution(X, W), r"expected"),
        (lambda: primlet.convolution(X, W, groups=2, stride=(1, 2, 3)), "stride"),
        (lambda: primlet.convolution(X[:, :, :2], W, groups=2), "expected"),
        (lambda: primlet.pooling(X, "median", 2), "expected one of max, average"),
        (lambda: primlet.pooling(X, "max"), "window"),
        (lambda: primlet.resampling(X, "nearest"), "scale_factor"),
        (lambda: primlet.resampling(X, "nearest", scale_factor=["2"]), "expected a real number"),
        (lambda: primlet.group_norm(X, 4), "groups"),
        (lambda: primlet.GroupNorm(CPU, src=X, post_ops="relu"), "expected a list"),
    ],
)
def test_a_bad_call_says_what_was_expected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
