"""grouped_matmul and experts, on NumPy arrays."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import primlet

CPU = primlet.Engine()
RANDOM = np.random.default_rng(0)
X, GATE_UP, DOWN, BIAS, ROUTING = (
    RANDOM.uniform(-1, 1, shape).astype(np.float32) for shape in [(6, 64), (3, 64, 64), (3, 32, 64), (3, 64), (6, 2)]
)
INDICES = np.array([[0, 1], [2, -1], [1, 1], [-1, -1], [2, 0], [0, 2]])
SIZES = np.int32([2, 0, 4])
CHOICES = {"indices": INDICES, "routing": ROUTING}


def mixture(gate_up, down, function=lambda x: x / (1 + np.exp(-x))):
    gate, up = np.split(np.einsum("th,tkhi->tki", X.astype(float), gate_up[INDICES]), 2, -1)
    return np.einsum("tki,tkih,tk->th", function(gate) * up, down[INDICES], ROUTING * (INDICES >= 0))


def test_grouped_matmul():
    groups = np.arange(3).repeat(SIZES)
    expected = np.einsum("mk,mkn->mn", X, GATE_UP[groups]) + BIAS[groups]
    assert_allclose(primlet.grouped_matmul(X, GATE_UP, SIZES, BIAS), expected, atol=1e-5)
    assert primlet.grouped_matmul(X.astype(np.float16), GATE_UP, SIZES).dtype == np.float32
    assert primlet.grouped_matmul(X.astype(np.int8), GATE_UP.astype(np.int8), SIZES).dtype == np.int32

    layer = primlet.GroupedMatmul(
        CPU, src=("f32", (None, 64)), weights=GATE_UP, group_sizes=SIZES, bias=BIAS, post_ops=["relu"]
    )
    result = layer.execute(src=X, weights=layer.pack_weights(None, GATE_UP), group_sizes=SIZES, bias=BIAS)
    assert_allclose(result, expected.clip(0), atol=1e-5)


def test_experts():
    assert_allclose(primlet.experts(X, GATE_UP, DOWN, INDICES, ROUTING), mixture(GATE_UP, DOWN), atol=1e-4)
    out = np.empty((6, 64), np.float16)
    assert primlet.experts(X, GATE_UP, DOWN, INDICES, ROUTING, "relu", dtype="f16", out=out) is out
    assert_allclose(out, mixture(GATE_UP, DOWN, lambda x: x.clip(0)), rtol=1e-3, atol=1e-3)


def test_experts_with_the_gate_apart():
    gate, up = np.split(GATE_UP, 2, -1)
    layer = primlet.Experts(CPU, src=X, gate=gate, weights=up, down_weights=DOWN, **CHOICES)
    result = layer.execute(src=X, gate=layer.pack_weights(None, gate), weights=up, down_weights=DOWN, **CHOICES)
    assert_allclose(result, mixture(GATE_UP, DOWN), atol=1e-4)


def test_packs_of_experts_hold_their_scales_and_pickle():
    codes = [np.rint(each * 100).astype(np.int8) for each in (GATE_UP, DOWN)]
    scales = primlet.Quantization(RANDOM.uniform(0.005, 0.01, (3, 1, 64)).astype(np.float32))
    gate_up = {"weights": codes[0], "weights_quantization": scales}
    down = {"down_weights": codes[1], "down_weights_quantization": scales}
    layer = primlet.Experts(CPU, src=X, **gate_up, **down, **CHOICES)
    expected = layer.execute(src=X, **gate_up, **down, **CHOICES)
    assert_allclose(expected, mixture(*(each * scales.scales for each in codes)), atol=1e-4)

    memory = bytearray(layer.packed_down_size(**down))
    packs = {
        "weights": layer.pack_weights(None, **gate_up),
        "down_weights": layer.pack_down_weights(None, **down, memory=memory),
    }
    layer, packs = pickle.loads(pickle.dumps((layer, packs)))
    assert_array_equal(layer.execute(src=X, **packs, **CHOICES), expected)


def test_experts_of_blocks():
    def q8_0(weights):
        codes = np.rint(weights.swapaxes(1, 2) * 64).astype(np.int8)
        blocks = np.zeros(codes.size // 32, [("scale", "<f2"), ("codes", "i1", 32)])
        blocks["scale"], blocks["codes"] = 1 / 64, codes.reshape(-1, 32)
        return primlet.Blocks(blocks.tobytes(), "q8_0", codes.shape).T

    expected = mixture(np.rint(GATE_UP * 64) / 64, np.rint(DOWN * 64) / 64)
    assert_allclose(primlet.experts(X, q8_0(GATE_UP), q8_0(DOWN), INDICES, ROUTING), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: primlet.experts(X, GATE_UP, DOWN, INDICES + 1, ROUTING), r"indices\[1, 0\] is 3"),
        (lambda: primlet.experts(X, GATE_UP, DOWN.swapaxes(1, 2), INDICES, ROUTING), r"expected \[3, 32, 64\]"),
        (lambda: primlet.grouped_matmul(X, GATE_UP, SIZES // 2), "add up to 3"),
        (lambda: primlet.Matmul(CPU, src=X, weights=X.T).execute(src=X, weights=X.T, group_sizes=SIZES), "group_sizes"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ValueError, match=words):
        call()
