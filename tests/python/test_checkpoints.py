"""The functions in docs/compressed-weights.md, on layers that are stored as each kind of checkpoint stores them."""

import re
from pathlib import Path
from types import SimpleNamespace

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

K, N, GROUP = 160, 24, 32
RANDOM = np.random.default_rng(1)
CODES, ZERO_POINTS = RANDOM.integers(16, size=(K, N)), RANDOM.integers(1, 16, (K // GROUP, N))
SCALES = RANDOM.uniform(0.01, 0.1, ZERO_POINTS.shape).astype(np.float16)
IN_ORDER = np.arange(K) // GROUP


@pytest.fixture(scope="module")
def manual():
    page, names = (Path(__file__).parents[2] / "docs/compressed-weights.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    return SimpleNamespace(**names)


def in_words(codes, order=(0, 1, 2, 3, 4, 5, 6, 7), dtype=np.int32):
    """Nibble i of each word holds the code at order[i] of its part of the row."""
    return sum(codes[:, at :: len(order)] << 4 * place for place, at in enumerate(order)).astype(dtype)


def real(groups=IN_ORDER, zero_points=ZERO_POINTS):
    return (CODES - zero_points[groups]) * np.float64(SCALES[groups])


def assert_multiplies_by(layer, weights):
    assert_allclose(layer(np.eye(len(weights), dtype=np.float32)), weights, rtol=1e-6, atol=1e-6)


def test_gguf(manual, tmp_path):
    kind = gguf.GGMLQuantizationType.Q4_0
    data = gguf.quantize(RANDOM.standard_normal((96, 64), np.float32), kind)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tensor("token_embd.weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    table = gguf.dequantize(data, kind)
    assert_allclose(manual.logits_of(tmp_path / "model.gguf", [95, 3]), table[[95, 3]] @ table.T, atol=1e-4)
    assert_multiplies_by(manual.layer(manual.from_gguf(tmp_path / "model.gguf", "token_embd.weight").T), table.T)


@pytest.mark.parametrize("g_idx", [IN_ORDER, RANDOM.permutation(IN_ORDER)], ids=["in order", "desc_act"])
@pytest.mark.parametrize("quantize_src", [0, 32])
def test_gptq(manual, g_idx, quantize_src):
    codes, values, order = manual.from_gptq(in_words(CODES.T).T, in_words(ZERO_POINTS - 1), SCALES, g_idx, GROUP)
    layer = manual.layer(codes, values, quantize_src=quantize_src)
    assert_multiplies_by(lambda x: layer(x[:, order]), real(g_idx))


def test_awq(manual):
    qweight, qzeros = (in_words(each, [0, 2, 4, 6, 1, 3, 5, 7]) for each in (CODES, ZERO_POINTS))
    assert_multiplies_by(manual.layer(*manual.from_awq(qweight, qzeros, SCALES, GROUP)), real())


@pytest.mark.parametrize("k", [K, K - 7])
def test_matmul_nbits(manual, k):
    b = in_words(CODES.T, range(2), np.uint8).reshape(N, -1, GROUP // 2)
    nibbles = in_words(np.pad(ZERO_POINTS.T, [(0, 0), (0, 1)]), range(2), np.uint8)
    fractions = np.float16(ZERO_POINTS + 0.25)
    for stored, meant in ((nibbles, ZERO_POINTS), (None, np.full_like(ZERO_POINTS, 8)), (fractions.T, fractions)):
        layer = manual.layer(*manual.from_matmul_nbits(b, SCALES.T.ravel(), stored, k))
        assert_multiplies_by(layer, real(zero_points=meant)[:k])


def test_block_fp8(manual):
    weight = RANDOM.uniform(-448, 448, (200, 300)).astype(ml_dtypes.float8_e4m3fn)
    scales = RANDOM.uniform(0.001, 0.01, (2, 3)).astype(np.float32)
    expected = np.float32(weight) * np.kron(scales, np.ones((128, 128), np.float32))[:200, :300]
    assert_array_equal(manual.layer(*manual.from_block_fp8(weight, scales))(np.eye(300, dtype=np.float32)), expected.T)
