"""Plain functions, which follow NumPy's conventions."""

# mypy: disable-error-code="no-any-return"
from __future__ import annotations

from typing import Any

from primlet import _core
from primlet._core import run
from primlet._tracing import traceable
from primlet._types import Array, ArrayT, Axes, Causal, DType, MathMode, Pairing, UnsupportedError


@traceable
def matmul(
    a: ArrayT,
    b: Array,
    bias: Array | float | None = None,
    *,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """a @ b + bias. Two kinds of float give float32, and integers give int32, unless `dtype` says otherwise.
    `math` says how much precision the product may give up for speed."""
    try:
        return _core.matmul({"src": a, "weights": b, "bias": bias}, {"math": math}, out, dtype)
    except UnsupportedError:
        if not getattr(b, "is_cuda", False):
            raise
    # cuBLASLt takes few layouts, but any type if both sides are dense along K.
    weights: Any = b
    weights = reorder(weights.mT).mT if weights.ndim > 1 else reorder(weights)
    return _core.matmul({"src": reorder(a), "weights": weights, "bias": bias}, {"math": math}, out, dtype)


@traceable
def masked_select(x: ArrayT, mask: Array) -> ArrayT:
    """The elements of x whose mask is not zero, in row-major order. The two broadcast together."""
    return _core.masked_select({"src": x, "mask": mask})


@traceable
def reduce(
    x: ArrayT, op: str, axis: Axes = None, keepdims: bool = False, *, dtype: DType = None, out: ArrayT | None = None
) -> ArrayT:
    """`op` is sum, mean, max, min, prod, l1, l2, sum_of_squares, argmax or argmin. An axis of None means all."""
    src: Any = x
    if isinstance(axis, (tuple, list)) and not axis:  # To NumPy this means no axis, and to the library all.
        src, axis, keepdims = src[..., None], -1, False
    options = {"algorithm": op, "axis": axis, "keep_dims": bool(keepdims)}
    return run("reduction", {"src": src}, options, {"dst": out}, dtype)


@traceable
def softmax(x: ArrayT, axis: int = -1, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """exp(x) / sum(exp(x)) along an axis."""
    return run("softmax", {"src": x}, {"axis": (axis,)}, {"dst": out}, dtype)


@traceable
def log_softmax(x: ArrayT, axis: int = -1, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """x - log(sum(exp(x))) along an axis."""
    return run("softmax", {"src": x}, {"axis": (axis,), "algorithm": "log"}, {"dst": out}, dtype)


@traceable
def softmax_backward(y: ArrayT, dy: Array, axis: int = -1, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """The gradient of softmax's input, from its output y and the gradient of that."""
    return run("softmax_backward", {"dst": y, "diff_dst": dy}, {"axis": (axis,)}, {"diff_src": out}, dtype)


@traceable
def log_softmax_backward(
    y: ArrayT, dy: Array, axis: int = -1, *, dtype: DType = None, out: ArrayT | None = None
) -> ArrayT:
    """The gradient of log_softmax's input, from its output y and the gradient of that."""
    options = {"axis": (axis,), "algorithm": "log"}
    return run("softmax_backward", {"dst": y, "diff_dst": dy}, options, {"diff_src": out}, dtype)


@traceable
def cast_transpose(
    x: ArrayT, dtype: DType, scale: Array | float = 1.0, *, saturate: bool = True
) -> tuple[ArrayT, ArrayT, ArrayT, ArrayT]:
    """x * scale in an FP8 type, its dense transpose, max(abs(x)) and 1 / scale. The last two are float32 of rank 0."""
    outputs = {"dst": None, "dst_transposed": None, "amax": None, "scale_inverse": None}
    return run("cast_transpose", {"src": x, "scale": scale}, {"saturate": bool(saturate)}, outputs, dtype)


@traceable
def reorder(x: ArrayT, dtype: DType = None, *, saturate: bool = True, out: ArrayT | None = None) -> ArrayT:
    """A row-major copy, or one in the layout and type of `out`. It rounds to nearest even, and integers saturate."""
    if dtype is None:
        own: Any = getattr(out, "dtype", None)
        dtype = own if getattr(own, "isnative", True) else own.newbyteorder()
    return run("reorder", {"src": x}, {"saturate": bool(saturate)}, {"dst": out}, dtype)


@traceable
def eltwise(
    x: ArrayT,
    op: str,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """`op` is gelu_erf, gelu_tanh, tanh, logistic, exp, log, sqrt, abs or square, or one with parameters: relu (alpha
    is the slope below 0), swish (x * logistic(alpha * x)), clip (to [alpha, beta]) or linear (alpha * x + beta)."""
    return run("eltwise", {"src": x}, {"function": (op, alpha, beta)}, {"dst": out}, dtype)


@traceable
def binary(a: ArrayT, b: Array | float, op: str, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """`op` is add, sub, mul, div, min or max. The two broadcast together."""
    return run("binary", {"src": a, "operand": b}, {"function": op}, {"dst": out}, dtype)


@traceable
def gated_activation(
    gate: ArrayT, x: Array, op: str = "swish", *, dtype: DType = None, out: ArrayT | None = None
) -> ArrayT:
    """eltwise(gate, op) * x. The default is SwiGLU."""
    return run("gated_activation", {"gate": gate, "src": x}, {"function": op}, {"dst": out}, dtype)


@traceable
def layer_norm(
    x: ArrayT,
    scale: Array | None = None,
    shift: Array | None = None,
    eps: float = 1e-5,
    *,
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """(x - mean) / sqrt(variance + eps) * scale + shift, over the last axis."""
    return run("layer_norm", {"src": x, "scale": scale, "shift": shift}, {"epsilon": eps}, {"dst": out}, dtype)


@traceable
def rms_norm(
    x: ArrayT, scale: Array | None = None, eps: float = 1e-5, *, dtype: DType = None, out: ArrayT | None = None
) -> ArrayT:
    """x / sqrt(mean(x * x) + eps) * scale, over the last axis."""
    return run("rms_norm", {"src": x, "scale": scale}, {"epsilon": eps}, {"dst": out}, dtype)


def named_causal(causal: Causal | bool, q: Array, k: Array, query_lengths: object, key_lengths: object) -> Causal:
    if causal is not True:
        return causal or None
    if q.shape[2:3] != k.shape[2:3] or key_lengths is not query_lengths:
        raise ValueError("causal is True, expected 'top_left' or 'bottom_right', which differ for these lengths")
    return "top_left"


@traceable
def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    mask: Array | None = None,
    causal: Causal | bool = None,
    scale: float | None = None,
    *,
    query_lengths: Array | None = None,
    key_lengths: Array | None = None,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """softmax(scale * q @ k.mT + mask) @ v, on [batch, heads, length, size]. A boolean mask is true for the keys that
    count. `causal` is "top_left" or "bottom_right", or True where there are as many queries as keys. `math` is as
    for matmul."""
    if causal is True:
        causal = named_causal(causal, q, k, query_lengths, key_lengths)
    inputs = {
        "query": q,
        "key": k,
        "value": v,
        "mask": mask,
        "query_lengths": query_lengths,
        "key_lengths": key_lengths,
    }
    return run("attention", inputs, {"causal": causal or None, "scale": scale, "math": math}, {"dst": out}, dtype)


@traceable
def gather(table: ArrayT, indices: Array | int, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """table[indices]. An index outside the table is an error, and so is a negative one."""
    return run("gather", {"table": table, "indices": indices}, {}, {"dst": out}, dtype)


@traceable
def rope(
    x: ArrayT,
    positions: Array | int,
    *,
    pairing: Pairing = "half_split",
    base: float = 10000.0,
    rotated: int = 0,
    cos: Array | None = None,
    sin: Array | None = None,
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """Turns pair i of each row by position * base ** (-2i / R), where R is `rotated`, or by default the whole row.
    `positions` broadcast to x without its last axis. Tables `cos` and `sin` of [positions, R / 2] replace `base`."""
    inputs = {"src": x, "positions": positions, "cos": cos, "sin": sin}
    return run("rope", inputs, {"pairing": pairing, "base": base, "rotated": rotated}, {"dst": out}, dtype)
