"""The create-once classes."""

import concurrent.futures
import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import primlet

CPU = primlet.Engine()
ROWS = ("f32", (None, 64))
RANDOM = np.random.default_rng(1)
X, Y = RANDOM.standard_normal((2, 40, 64), np.float32)
W = RANDOM.standard_normal((64, 64), np.float32)
HEADS = X.reshape(1, 2, 20, 64)


def test_engines_and_streams_describe_themselves():
    assert (CPU.name, repr(CPU)) == ("cpu", "Engine('cpu')")
    assert CPU.threads >= 1 and CPU.l1_bytes > 0 and CPU.model
    assert primlet.Engine(max_isa="baseline").isa == "baseline"
    on = primlet.Stream(CPU, threads=3)
    assert (on.threads, on.engine.name, on.native) == (3, "cpu", 0)
    with pytest.raises(ValueError, match="expected cpu, cuda:N or rocm:N"):
        primlet.Engine("tpu")
    with pytest.raises(RuntimeError, match="rocm"):
        primlet.Engine("rocm:99")


def test_one_matmul_serves_any_rows_from_any_thread():
    layer = primlet.Matmul(CPU, src=ROWS, weights=W, bias=W[0], post_ops=[("mul", ROWS), ("clip", 0, 6)])
    assert layer.implementation.startswith("gemm_f32")
    assert layer.describe() == ROWS
    assert layer.describe(src=X) == ("f32", (40, 64))
    packed = layer.pack_weights(None, W)
    assert (packed.dtype, packed.shape, packed.nbytes >= W.nbytes) == ("f32", (64, 64), True)

    def run(rows):
        on = primlet.Stream(CPU, threads=2)
        on.reserve_scratch(layer.scratch_size(on.threads, src=X))
        return layer.execute(on, src=X[:rows], weights=packed, bias=W[0], post_ops=[Y[:rows]])

    assert_allclose(run(40), np.clip((X @ W + W[0]) * Y, 0, 6), atol=1e-4)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for rows, result in enumerate(pool.map(run, range(40))):
            assert_array_equal(result, run(40)[:rows])


def relative_error(result, exact):
    return np.linalg.norm(result - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(("math", "bound"), [("strict", 3e-6), ("relaxed", 3e-6), ("tf32", 2e-5), ("bf16", 6e-3)])
def test_a_math_mode_keeps_its_error_in_a_class_and_in_a_function(math, bound):
    layer = primlet.Matmul(CPU, src=ROWS, weights=W, math=math)
    product = layer.execute(src=X, weights=primlet.Matmul(CPU, src=ROWS, weights=W).pack_weights(None, W))
    assert relative_error(product, X.astype(np.float64) @ W) < bound
    assert_array_equal(primlet.matmul(X, W, math=math), product)
    assert np.array_equal(primlet.matmul(X, W), product) == layer.implementation.startswith("gemm_f32")

    q, k, v = np.random.default_rng(2).standard_normal((3, 1, 2, 128, 64), np.float32)
    weights = np.exp(q.astype(np.float64) @ k.swapaxes(2, 3) / 8)
    attend = primlet.Attention(CPU, query=q, key=k, value=v, math=math)
    attended = attend.execute(query=q, key=k, value=v)
    assert relative_error(attended, weights @ v / weights.sum(-1, keepdims=True)) < bound
    assert_array_equal(primlet.attention(q, k, v, math=math), attended)
    assert_array_equal(copy.deepcopy(attend).execute(query=q, key=k, value=v), attended)


def test_an_unknown_math_mode_is_refused():
    for call in (
        lambda: primlet.matmul(X, W, math="fast"),
        lambda: primlet.attention(HEADS, HEADS, HEADS, math="fast"),
        lambda: primlet.Matmul(CPU, src=ROWS, weights=W, math="fast"),
        lambda: primlet.Attention(CPU, query=HEADS, key=HEADS, value=HEADS, math="fast"),
    ):
        with pytest.raises(ValueError, match="relaxed"):
            call()


def test_the_search_has_less_error_than_the_range():
    def error(**recipe):
        wanted = primlet.Quantization(("f16", (2, 64)), None, (32, 1))
        codes, found = primlet.Quantize(CPU, src=W, dst_quantization=wanted, **recipe).execute(src=W)
        return np.square(codes * found.scales.astype(np.float32).repeat(32, 0) - W).sum()

    assert error(recipe="least_error") < 0.9 * error(recipe="range")
    assert error(recipe="range") == error()
    with pytest.raises(ValueError, match="range, least_error"):
        error(recipe="best")


@pytest.mark.parametrize(("dtype", "zero_points"), [("s8", None), ("s4", None), ("u4", ("u4", (2, 64)))])
def test_quantised_weights(dtype, zero_points):
    wanted = primlet.Quantization(("f16", (2, 64)), zero_points, (32, 1))
    codes, found = primlet.Quantize(CPU, src=W, dst=dtype, dst_quantization=wanted).execute(src=W)
    assert isinstance(codes, np.ndarray if dtype == "s8" else primlet.Nibbles)
    layer = primlet.Matmul(CPU, src=ROWS, weights=codes, weights_quantization=found)
    restored = layer.execute(
        src=np.eye(64, dtype=np.float32), weights=layer.pack_weights(None, codes), weights_quantization=found
    )
    assert (abs(restored - W) <= 0.6 * found.scales.repeat(32, 0)).all()


def test_nibbles_are_low_first():
    weights = primlet.Nibbles(np.uint8([0x21, 0x0F]), "s4", (1, 3))
    assert primlet.matmul(np.float32([2]), weights).tolist() == [2, 4, -2]
    with pytest.raises(ValueError, match="3 bytes"):
        primlet.matmul(np.float32([2]), primlet.Nibbles(weights.data, "s4", (1, 5)))


PLACES = np.arange(20)
FILTERS = W[:4, :9].reshape(2, 2, 3, 3)
LIKE_FUNCTIONS = [
    (primlet.Reduction, {"src": X}, {"algorithm": "l2", "axes": [0]}, lambda: primlet.reduce(X, "l2", 0)),
    (primlet.Softmax, {"src": X}, {"algorithm": "log", "axis": 0}, lambda: primlet.log_softmax(X, 0)),
    (primlet.SoftmaxBackward, {"dst": X, "diff_dst": Y}, {}, lambda: primlet.softmax_backward(X, Y)),
    (primlet.Reorder, {"src": X}, {"dst": "f16"}, lambda: X.astype(np.float16)),
    (primlet.Eltwise, {"src": X}, {"function": ("relu", 0.5)}, lambda: primlet.eltwise(X, "relu", 0.5)),
    (primlet.Binary, {"src": X, "operand": W[0]}, {"function": "div"}, lambda: X / W[0]),
    (primlet.GatedActivation, {"gate": X, "src": Y}, {}, lambda: primlet.eltwise(X, "silu") * Y),
    (primlet.LayerNorm, {"src": X, "shift": W[0]}, {"epsilon": 1}, lambda: primlet.layer_norm(X, None, W[0], 1)),
    (primlet.RmsNorm, {"src": X, "residual": Y}, {}, lambda: primlet.rms_norm(X + Y)),
    (primlet.Gather, {"table": X, "indices": PLACES}, {}, lambda: X[:20]),
    (primlet.Rope, {"src": HEADS, "positions": PLACES}, {"base": 9}, lambda: primlet.rope(HEADS, PLACES, base=9)),
    (
        primlet.Attention,
        {"query": HEADS, "key": HEADS, "value": HEADS, "key_lengths": np.int32([7])},
        {"scale": 0.1},
        lambda: primlet.attention(HEADS, HEADS[:, :, :7], HEADS[:, :, :7], scale=0.1),
    ),
    (
        primlet.Convolution,
        {"src": HEADS, "weights": FILTERS},
        {"stride": (1, 2), "padding": 1},
        lambda: primlet.convolution(HEADS, FILTERS, None, (1, 2), 1),
    ),
    (
        primlet.TransposedConvolution,
        {"src": HEADS, "weights": FILTERS},
        {"stride": 2, "output_padding": 1},
        lambda: primlet.transposed_convolution(HEADS, FILTERS, None, 2, 0, 1),
    ),
    (primlet.Pooling, {"src": HEADS}, {"window": 3, "stride": 2}, lambda: primlet.pooling(HEADS, "max", 3, 2)),
    (primlet.Resampling, {"src": HEADS}, {"scale_factor": [1, 2.0]}, lambda: HEADS.repeat(2, 3)),
    (primlet.GroupNorm, {"src": HEADS}, {"groups": 2}, lambda: primlet.group_norm(HEADS, 2)),
]


@pytest.mark.parametrize(("kind", "inputs", "options", "expected"), LIKE_FUNCTIONS)
def test_class_with_dynamic_shapes(kind, inputs, options, expected):
    described = {name: (each.dtype, [None] * each.ndim) for name, each in inputs.items()}
    assert_array_equal(
        kind(CPU, **described, **options).execute(primlet.Stream(CPU), **inputs), expected(), strict=True
    )


def test_outputs_that_are_optional_or_also_read():
    state = Y.copy()
    primlet.RmsNorm(CPU, src=X, residual=Y).execute(src=X, residual=state, sum=state)
    assert_array_equal(state, X + Y)

    select, kept = primlet.MaskedSelect(CPU, src=X, mask=X > 0), np.empty(5, np.float32)
    assert select.execute(src=X, mask=X > 0) == select.execute(src=X, mask=X > 0, dst=kept) == (X > 0).sum()
    assert_array_equal(kept, X[X > 0][:5])

    cast, amax = primlet.CastTranspose(CPU, src=ROWS), np.array(99, np.float32)
    assert cast.execute(src=X, scale=2)[2:] == (abs(X).max(), 0.5)
    assert cast.execute(src=X, amax=amax)[2] is amax and amax == 99

    halves = primlet.Quantization(np.float32(0.5))
    codes = primlet.Reorder(CPU, src=X, dst="s8", dst_quantization=halves).execute(src=X, dst_quantization=halves)
    assert_array_equal(codes, np.rint(X * 2))


def test_refusals():
    accumulate = primlet.Matmul(CPU, src=ROWS, weights=W, post_ops=["sum"])
    with pytest.raises(ValueError, match="sum post-op"):
        accumulate.execute(src=X, weights=W)
    with pytest.raises(ValueError, match="1 operands, expected 0"):
        accumulate.execute(src=X, weights=W, dst=Y.copy(), post_ops=[X])
    with pytest.raises(ValueError, match=r"src is f32\[64, 40\], expected f32\[dynamic, 64\]"):
        accumulate.execute(src=X.T, weights=W, dst=Y.copy())
    with pytest.raises(ValueError, match="sizes of 0 or more"):
        primlet.Softmax(CPU, src=("f32", (-1, 4)))
    with pytest.raises(TypeError, match="expected a tuple of sizes"):
        primlet.Softmax(CPU, src=("f32", 4))
