"""Packs that hold their scales or lie in the caller's memory, and the way back from them."""

import copy
import dataclasses
import gc
import mmap
import pickle
import pickletools
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import primlet

CPU = primlet.Engine()
K, N = 80, 22
RANDOM = np.random.default_rng(1)
X = RANDOM.standard_normal((3, K), np.float32)
CODES = RANDOM.integers(16, size=(N, K), dtype=np.uint8)
NIBBLES = primlet.Nibbles(CODES.ravel()[::2] | CODES.ravel()[1::2] << 4, "u4", (N, K))
SCALES, OFFSETS = RANDOM.uniform(-1, 1, (2, 3, N)).astype(np.float16)
ZERO_POINTS = RANDOM.integers(16, size=(3, N), dtype=np.uint8)
SCALED = primlet.Quantization(SCALES, ZERO_POINTS, (32, 1))
QUANTIZATIONS = [
    SCALED,
    dataclasses.replace(SCALED, offsets=OFFSETS),
    primlet.Quantization(SCALES.astype(ml_dtypes.bfloat16), groups=(32, 1), offsets=np.asfortranarray(OFFSETS)),
    primlet.Quantization(np.float32(SCALES[0]), np.int32(8)),
    primlet.Quantization(0.5, offsets=-4.0),
]


def layer_for(values, weights=NIBBLES.T):
    return primlet.Matmul(CPU, src=("f32", (None, K)), weights=weights, weights_quantization=values)


def real_weights(values):
    def spread(given, absent):
        given = np.asarray(absent if given is None else given).astype(np.float64)
        return given.repeat(32, 0)[:K] if given.ndim == 2 else given

    return spread(values.scales, 1) * (CODES.T - spread(values.zero_points, 0)) + spread(values.offsets, 0)


def test_nibbles_have_a_transpose():
    assert (NIBBLES.T.shape, NIBBLES.T.T.shape) == ((K, N), (N, K))
    for weights, expected in ((NIBBLES, CODES), (NIBBLES.T, CODES.T), (NIBBLES.T.T, CODES)):
        identity = np.eye(len(expected), dtype=np.float32)
        assert_array_equal(primlet.matmul(identity, weights), expected)
        assert_array_equal(primlet.matmul(identity, pickle.loads(pickle.dumps(weights))), expected)


@pytest.mark.parametrize("values", QUANTIZATIONS)
@pytest.mark.parametrize("weights", [NIBBLES.T, CODES.T], ids=["u4", "u8"])
def test_a_pack_holds_its_values(weights, values):
    layer = layer_for(values, weights)
    expected = layer.execute(src=X, weights=weights, weights_quantization=values)
    assert_allclose(expected, X @ real_weights(values), atol=1e-3)
    packed = layer.pack_weights(None, weights, values)
    for each in (packed, pickle.loads(pickle.dumps(packed)), copy.deepcopy(packed)):
        assert_array_equal(layer.execute(src=X, weights=each), expected)
        assert_array_equal(primlet.matmul(X, each), expected)

    codes, held = packed.unpack()
    assert_array_equal(primlet.matmul(np.eye(K, dtype=np.float32), codes), CODES.T)
    assert held.groups == values.groups
    for name in ("scales", "zero_points", "offsets"):
        given = getattr(values, name)
        assert_array_equal(getattr(held, name), np.float32(given) if isinstance(given, float) else given, strict=True)


def test_a_pickle_names_only_restore_and_numpy():
    stored = pickle.dumps(layer_for(SCALED).pack_weights(None, NIBBLES.T, SCALED), 2)
    names = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL" and "primlet" in name}
    assert names == {"primlet._pickles restore"}


def test_values_are_passed_exactly_once():
    layer = layer_for(SCALED)
    packed = layer.pack_weights(None, NIBBLES.T, SCALED)
    with pytest.raises(ValueError, match="the pack holds them"):
        layer.execute(src=X, weights=packed, weights_quantization=SCALED)
    with pytest.raises(ValueError, match="scales is missing"):
        layer.execute(src=X, weights=layer.pack_weights(None, NIBBLES.T))
    with pytest.raises(ValueError, match="zero points is missing"):
        layer.pack_weights(None, NIBBLES.T, primlet.Quantization(SCALES))
    with pytest.raises(ValueError, match="created without them"):
        layer_for(None).execute(src=X, weights=packed)
    with pytest.raises(TypeError, match="expected a Quantization"):
        layer.pack_weights(None, NIBBLES.T, SCALES)


@pytest.mark.parametrize("start", [0, 1, 63])
def test_a_pack_lies_in_the_callers_memory_at_any_address(start):
    layer = layer_for(SCALED)
    size, own = layer.packed_size(("u4", (K, N)), SCALED), layer.pack_weights(None, NIBBLES.T, SCALED)
    assert size == own.nbytes + 63
    arena = mmap.mmap(-1, size + 128)
    arena[:] = b"\xff" * len(arena)
    packed = layer.pack_weights(None, NIBBLES.T, SCALED, memory=memoryview(arena)[start : start + size])
    assert_array_equal(layer.execute(src=X, weights=packed), layer.execute(src=X, weights=own))
    assert set(arena[:start] + arena[start + size :]) == {255}
    arena[:] = bytes(len(arena))
    assert not layer.execute(src=X, weights=packed).any()


def test_a_tensor_cannot_hold_a_pack_since_sharing_or_resizing_moves_it():
    torch, layer = pytest.importorskip("torch"), layer_for(None)
    with pytest.raises(TypeError, match="memory is a PyTorch tensor"):
        layer.pack_weights(None, NIBBLES.T, memory=torch.zeros(layer.packed_size(NIBBLES.T), dtype=torch.uint8))


def test_a_pack_keeps_its_memory_alive():
    layer = layer_for(None)
    memory = np.zeros(layer.packed_size(NIBBLES.T), np.uint8)
    packed, alive = layer.pack_weights(None, NIBBLES.T, memory=memory), weakref.ref(memory)
    del memory
    gc.collect()
    assert alive() is not None
    assert_allclose(layer.execute(src=X, weights=packed), X @ CODES.T, atol=1e-3)
    del packed
    assert alive() is None


def test_unfit_memory_is_refused_and_untouched():
    layer = layer_for(None)
    size = layer.packed_size(NIBBLES.T)
    arena = np.zeros(4 * size, np.uint8)
    for memory, kind, message in (
        (arena[: size - 1], ValueError, rf"shape \({size - 1},\), expected at least {size} bytes"),
        (arena[::2], ValueError, "without gaps"),
        (arena.reshape(2, -1), ValueError, "one dimension"),
        (arena.view(np.float32), TypeError, "memory is f32, expected uint8"),
        (bytes(size), ValueError, "memory is read-only"),
    ):
        with pytest.raises(kind, match=message):
            layer.pack_weights(None, NIBBLES.T, memory=memory)
    with pytest.raises(ValueError, match="overlaps weights"):
        layer.pack_weights(None, primlet.Nibbles(arena[: K * N // 2], "u4", (K, N)), memory=arena)
    assert not arena.any()
