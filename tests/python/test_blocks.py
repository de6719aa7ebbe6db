"""GGUF's block types, against the decoders of the gguf package."""

import copy
import pickle

import gguf
import ml_dtypes
import numpy as np
import pytest
from arrays import EPSILON, assert_same, assert_within, wide
from numpy.testing import assert_array_equal

import primlet

TYPES = ["q8_0", "q4_0", "q5_0", "q4_k", "q5_k", "q6_k", "iq4_nl", "mxfp4"]
N, K = 37, 512
X = np.random.default_rng(1).standard_normal((5, K), np.float32)


def decoded(data, dtype):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, gguf.GGMLQuantizationType[dtype.upper()])


def any_blocks(dtype, rows):
    """Random bytes, so that some scales are subnormal, infinite or NaN."""
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[dtype.upper()]]
    return np.random.default_rng(2).integers(256, size=(rows * K // elements, size), dtype=np.uint8)


def weights_of(dtype):
    """Those of the random blocks whose values are moderate, and what they stand for."""
    data = any_blocks(dtype, 100 * N)
    largest = abs(decoded(data, dtype)).max(1)
    data = data[(largest > 0.1) & (largest < 100)][: len(data) // 100].reshape(N, -1)
    return primlet.Blocks(data, dtype, (N, K)), decoded(data, dtype)


def assert_is_product(result, x, weights):
    bound = (8 + 2 * K**0.5) * EPSILON * (abs(wide(x)) @ abs(wide(weights)))
    assert_within(result, wide(x) @ wide(weights), bound, np.float32)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("result", [np.float32, ml_dtypes.bfloat16, np.float16])
def test_any_bytes_decode_exactly(dtype, result):
    data = any_blocks(dtype, 200)
    blocks, rows = primlet.Blocks(data, dtype, (200, K)), np.int32([[199, 0], [7, 7]])
    with np.errstate(all="ignore"):
        expected = decoded(data, dtype).reshape(200, K).astype(result)
    wanted = None if result is np.float32 else result
    assert_same(primlet.reorder(blocks, wanted), expected)
    assert_same(primlet.reorder(blocks.T, wanted), expected.T)
    assert_same(primlet.gather(blocks, rows, dtype=wanted), expected[rows])


@pytest.mark.parametrize("dtype", TYPES)
def test_products_plain_and_packed(dtype):
    blocks, values = weights_of(dtype)
    assert_is_product(primlet.matmul(X, blocks.T), X, values.T)
    assert_is_product(primlet.matmul(X[0], blocks.T), X[0], values.T)
    layer = primlet.Matmul(primlet.Engine(), src=X, weights=blocks.T)
    packed = layer.pack_weights(None, blocks.T)
    assert_is_product(layer.execute(src=X, weights=packed), X, values.T)

    for each in (packed, pickle.loads(pickle.dumps(packed)), copy.deepcopy(packed)):
        restored, held = each.unpack()
        assert (type(restored), restored.dtype, restored.shape, held.scales) == (primlet.Blocks, dtype, (K, N), None)
        assert restored.data.tobytes() == blocks.data.tobytes()
        assert_array_equal(primlet.matmul(X, each), layer.execute(src=X, weights=packed))


def test_a_batch_of_matrices():
    blocks, values = weights_of("q4_k")
    stack = primlet.Blocks(blocks.data[:36].ravel(), "q4_k", (3, 12, K))
    assert stack.T.shape == (3, K, 12)
    assert_is_product(primlet.matmul(X, stack.T), X, values[:36].reshape(3, 12, K).swapaxes(1, 2))


def test_any_buffer_is_viewed_and_not_copied():
    blocks, values = weights_of("q6_k")
    file = bytearray(b"?" + blocks.data.tobytes())
    viewed = primlet.Blocks(memoryview(file)[1:], "Q6_K", np.uint64([N, K]))
    assert (viewed.dtype, viewed.shape, viewed.T.T.shape) == ("q6_k", (N, K), (N, K))
    assert_same(primlet.reorder(viewed.T.T), values)
    assert_same(primlet.reorder(pickle.loads(pickle.dumps(viewed.T))), values.T)
    assert_same(primlet.reorder(primlet.Blocks(bytes(file[1:]), "q6_k", (N, K))), values)
    file[:] = bytes(len(file))
    assert not primlet.reorder(viewed).any()


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    blocks, values = weights_of("q8_0")
    on_tensor = primlet.Blocks(torch.from_numpy(blocks.data), "q8_0", (N, K))
    assert_same(primlet.gather(on_tensor, torch.tensor([3])).numpy(), values[[3]])
    for weights in (blocks, on_tensor):
        assert_is_product(primlet.matmul(torch.from_numpy(X), weights.T).numpy(), X, values.T)


BYTES = np.zeros((4, 288), np.uint8)


@pytest.mark.parametrize(
    ("data", "dtype", "shape", "kind", "message"),
    [
        (BYTES, "q4_k", (5, 512), ValueError, r"has 1152 bytes, expected 1440 for q4_k of shape \(5, 512\)"),
        (bytes(1153), "q4_k", (4, 512), ValueError, "has 1153 bytes, expected 1152"),
        (BYTES, "q4_k", (4, 500), ValueError, r"shape \(4, 500\), expected a last size that is a multiple of 256"),
        (BYTES, "q4_0", (32, 64), ValueError, "rows of 288 bytes, expected 36"),
        (BYTES, "q4_k", (), ValueError, "multiple of 256"),
        (BYTES, "q4_k", (-4, 512), ValueError, "-4"),
        (BYTES[:, ::2], "q4_k", (4, 256), ValueError, "gaps"),
        (BYTES.view(np.float32), "q4_k", (4, 512), TypeError, "data of f32, expected uint8"),
        (BYTES, "u4", (4, 576), TypeError, "expected a block type"),
        (BYTES, "q2_k", (4, 512), TypeError, "q2_k"),
    ],
)
def test_bytes_that_do_not_fit_are_refused_with_the_sizes(data, dtype, shape, kind, message):
    with pytest.raises(kind, match=message):
        primlet.Blocks(data, dtype, shape)


def test_blocks_in_the_wrong_place_are_refused():
    square = primlet.Blocks(bytes(32 * 34), "q8_0", (32, 32))
    with pytest.raises(ValueError, match="blocks along axis 0"):
        primlet.matmul(X[:, :32], square)
    with pytest.raises(ValueError, match="blocks along axis 1"):
        primlet.gather(square.T, 0)
    with pytest.raises(ValueError, match=r"q4_k\[100, 8\], expected a multiple of its block of 256"):
        primlet.Matmul(primlet.Engine(), src=("f32", (1, 100)), weights=("q4_k", (100, 8)))
    with pytest.raises(primlet.UnsupportedError, match="without blocks"):
        primlet.softmax(square)
    with pytest.raises(primlet.UnsupportedError, match="without blocks"):
        primlet.reorder(X, "q8_0")
    with pytest.raises(TypeError, match="expected s4 or u4"):
        primlet.reorder(primlet.Nibbles(np.zeros(18, np.uint8), "q4_0", (32,)))
