"""Copies and the stored format."""

import copy
import copyreg
import gc
import pickle
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_classes import CPU, LIKE_FUNCTIONS, ROWS, W, X, Y

import primlet

COPIES = [copy.copy, copy.deepcopy] + [
    lambda it, protocol=protocol: pickle.loads(pickle.dumps(it, protocol)) for protocol in (0, pickle.HIGHEST_PROTOCOL)
]


@pytest.fixture(params=COPIES)
def copied(request):
    return request.param


def test_engines_and_streams(copied):
    assert (copied(CPU).name, copied(CPU).isa) == ("cpu", CPU.isa)
    capped = copied(primlet.Stream(primlet.Engine(max_isa="baseline"), threads=3))
    assert (capped.threads, capped.engine.isa) == (3, "baseline")


@pytest.mark.parametrize(("kind", "inputs", "options", "expected"), LIKE_FUNCTIONS)
def test_every_class(copied, kind, inputs, options, expected):
    primitive = copied(kind(CPU, **inputs, **options))
    assert type(primitive) is kind
    assert_array_equal(primitive.execute(**inputs), expected(), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.uint8])
def test_a_layer_with_packed_weights(copied, dtype):
    weights = (abs(W) * 20).astype(dtype)[:, :37]
    layer = primlet.Matmul(CPU, src=ROWS, weights=weights, post_ops=[("mul", weights[0]), ("sum", np.float32(2))])

    def run(layer, packed):
        return layer.execute(src=X, weights=packed, post_ops=[weights[0]], dst=Y[:, :37].copy())

    packed = layer.pack_weights(None, weights)
    assert_array_equal(run(copied(layer), copied(packed)), run(layer, packed))
    with pytest.raises(ValueError, match="sum post-op"):
        copied(layer).execute(src=X, weights=packed, post_ops=[weights[0]])


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("kind", [primlet.Convolution, primlet.TransposedConvolution])
def test_a_convolutions_pack_comes_back_as_one(copied, kind, dtype):
    x, weights = (X * 20).astype(dtype).reshape(2, 8, 10, 16), (W[:8, :36] * 20).astype(dtype).reshape(8, 4, 3, 3)
    layer = kind(CPU, src=x, weights=weights, groups=2, stride=(2, 3), dilation=2)
    packed = copied(copied(layer.pack_weights(None, weights)))
    assert_array_equal(copied(layer).execute(src=x, weights=packed), layer.execute(src=x, weights=weights))


def test_quantised_weights(copied):
    wanted = primlet.Quantization(("f16", (2, 3)), ("u4", (2, 3)), (32, 1))
    codes, found = copied(primlet.Quantize(CPU, src=W[:33, :3], dst="u4", dst_quantization=wanted)).execute(
        src=W[:33, :3]
    )
    layer = primlet.Matmul(CPU, src=("f32", (None, 33)), weights=codes, weights_quantization=found)
    packed = copied(layer.pack_weights(None, codes))
    results = [copied(layer).execute(src=X[:, :33], weights=it, weights_quantization=found) for it in (packed, codes)]
    assert_array_equal(*results)


def test_a_pickle_holds_plain_weights_and_no_described_array():
    weights = W.copy()
    layer, alive = primlet.Matmul(CPU, src=ROWS, weights=weights), weakref.ref(weights)
    assert W.tobytes() in pickle.dumps(layer.pack_weights(None, np.asfortranarray(W)))
    assert len(pickle.dumps(layer)) < 1000
    del weights
    gc.collect()
    assert alive() is None


class Named(primlet.Softmax):
    def __init__(self, name):
        super().__init__(CPU, src=X)
        self.name = name


def test_a_subclass_keeps_its_attributes(copied):
    restored = copied(Named("attention"))
    assert (type(restored), restored.name) == (Named, "attention")
    assert_array_equal(restored.execute(src=X), primlet.softmax(X))


@pytest.mark.parametrize("max_isa", ["baseline", "avx2", ""])
def test_format_1_opens_on_any_instruction_set(max_isa, monkeypatch):
    monkeypatch.setenv("PRIMLET_MAX_ISA", max_isa)
    stored = pickle.loads((Path(__file__).parent / "samples/format-1.pickle").read_bytes())
    assert (stored["engine"].name, stored["stream"].threads, stored["stream"].engine.isa) == ("cpu", 3, "baseline")
    x = np.float32([[1, 10, 100]])
    dense = stored["dense"].execute(src=x, weights=stored["dense_weights"], post_ops=[np.float32([1, -1])])
    assert dense.tolist() == [[421, 500]]
    scales = primlet.Quantization(np.float32([[1, 1, 1], [2, 2, 2]]))
    assert stored["small"].execute(src=x, weights=stored["small_weights"], weights_quantization=scales).tolist() == [
        [1421, -1568, 33]
    ]
    assert stored["norm"].execute(src=np.float32([3, -3])).tolist() == pytest.approx([0.6, -0.6])


def test_a_later_format_and_damaged_weights_are_refused():
    restore, (version, kind, engine, description, plain) = copyreg.dispatch_table[primlet.PackedWeights](
        primlet.Matmul(CPU, src=ROWS, weights=W).pack_weights(None, W)
    )
    with pytest.raises(ValueError, match="format 2, expected 1"):
        restore(version + 1, kind, engine, description, plain)
    with pytest.raises(ValueError, match="expected 16384"):
        restore(version, kind, engine, description, plain[:-1])
