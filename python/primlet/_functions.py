"""Plain functions, which follow NumPy's conventions."""

# mypy: disable-error-code="no-any-return"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from primlet import _core
from primlet._core import run
from primlet._tracing import traceable
from primlet._types import (
    Array,
    ArrayT,
    Axes,
    Causal,
    Coordinates,
    DType,
    Factors,
    Interpolation,
    MathMode,
    Pairing,
    PerAxis,
    PoolingKind,
)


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
    return _core.matmul({"src": a, "weights": b, "bias": bias}, {"math": math}, out, dtype)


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
    """`op` is gelu_erf, gelu_tanh, tanh, logistic, exp, log, sqrt, abs, square or mish, or one with parameters: relu
    (alpha is the slope below 0), swish (x * logistic(alpha * x)), clip (to [alpha, beta]), linear (alpha * x + beta),
    hardsigmoid (that, within [0, 1]), hardswish (x times that), elu (alpha * (exp(x) - 1) below 0) or softplus
    (log(1 + exp(alpha * x)) / alpha)."""
    return run("eltwise", {"src": x}, {"function": (op, alpha, beta)}, {"dst": out}, dtype)


@traceable
def binary(a: ArrayT, b: Array | float, op: str, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """`op` is add, sub, mul, div, min, max or prelu (a, but a * b below 0). The two broadcast together."""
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


def named_causal(causal: Causal | bool, q: Array, k: Array, given: Mapping[str, object]) -> Causal:
    """`given` has attention's lengths and offsets."""
    if causal is not True:
        return causal or None
    is_shared = all(given[f"query_{each}"] is given[f"key_{each}"] for each in ("lengths", "offsets"))
    if q.shape[2:3] != k.shape[2:3] or not is_shared:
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
    query_offsets: Array | None = None,
    key_offsets: Array | None = None,
    page_table: Array | None = None,
    key_scales: Array | float | None = None,
    value_scales: Array | float | None = None,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    window: int | None = None,
    lookahead: int | None = None,
    soft_cap: float | None = None,
    invariant: bool = False,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
    log_sum_exp: Array | None = None,
) -> ArrayT:
    """softmax(scale * q @ k.mT + mask) @ v, on [batch, heads, length, size]. A boolean mask is true for the keys that
    count. `causal` is "top_left" or "bottom_right", or True where there are as many queries as keys. `math` is as
    for matmul.

    With offsets, the tokens are packed as [tokens, heads, size]. With a `page_table`, k and v are [pages, heads,
    page size, size]. With `invariant`, a query has the same bits alone and in a prompt. `log_sum_exp` is a float32
    array to fill, of the result's shape without its last axis."""
    inputs = {
        "query": q,
        "key": k,
        "value": v,
        "mask": mask,
        "query_lengths": query_lengths,
        "key_lengths": key_lengths,
        "query_offsets": query_offsets,
        "key_offsets": key_offsets,
        "page_table": page_table,
        "key_scales": key_scales,
        "value_scales": value_scales,
        "alibi_slopes": alibi_slopes,
        "sinks": sinks,
    }
    options = {
        "causal": named_causal(causal, q, k, inputs),
        "scale": scale,
        "window": window,
        "lookahead": lookahead,
        "soft_cap": soft_cap,
        "invariant": bool(invariant) or None,
        "math": math,
    }
    if log_sum_exp is None:
        return run("attention", inputs, options, {"dst": out}, dtype)
    return run("attention", inputs, options, {"dst": out, "log_sum_exp": log_sum_exp}, dtype)[0]


@traceable
def gather(table: ArrayT, indices: Array | int, *, dtype: DType = None, out: ArrayT | None = None) -> ArrayT:
    """table[indices]. An index outside the table is an error, and so is a negative one."""
    return run("gather", {"table": table, "indices": indices}, {}, {"dst": out}, dtype)


@traceable
def scatter(
    dst: Array,
    indices: Array | int,
    src: Array,
    *,
    dst_scales: Array | float | None = None,
    found_scales: Array | None = None,
) -> None:
    """dst[indices] = src, in place and in dst's type. A slot counts through as many of dst's leading axes as src's rows
    leave, and -1 is skipped. An 8-bit dst gets src / dst_scales. Or the call fills `found_scales`, which have dst's
    shape with 1 for its last axis, with a scale for each vector that it writes."""
    inputs = {"src": src, "indices": indices, "dst_scales": dst_scales}
    if found_scales is None:
        run("scatter", inputs, {}, {"dst": dst}, None)
    else:
        run("scatter", inputs, {"quantize_src": _core.PER_ROW}, {"dst": dst, "dst_scales": found_scales}, None)


@traceable
def top_k(x: ArrayT, k: int, axis: int = -1, largest: bool = True) -> tuple[ArrayT, ArrayT]:
    """The k largest or smallest elements along an axis, the best first, and their int64 indices. The first of a tie
    wins, and NaN counts as larger than any number."""
    options = {"k": (k,), "axis": (axis,), "largest": bool(largest)}
    return run("top_k", {"src": x}, options, {"dst": None, "indices": None}, None)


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


@traceable
def convolution(
    x: ArrayT,
    weights: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_end: PerAxis | None = None,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """x is [N, IC, spatial...] and the weights are [OC, IC / groups, taps...], as in PyTorch. `padding_end` is the
    padding after the image, if that differs. The result's type and `math` are as for matmul."""
    options = {
        "stride": stride,
        "padding": padding,
        "padding_end": padding_end,
        "dilation": dilation,
        "groups": groups,
        "math": math,
    }
    return run("convolution", {"src": x, "weights": weights, "bias": bias}, options, {"dst": out}, dtype)


@traceable
def transposed_convolution(
    x: ArrayT,
    weights: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    padding_end: PerAxis | None = None,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The transpose of convolution, with weights of [IC, OC / groups, taps...]. The padding shortens the result, and
    `output_padding` lengthens it."""
    options = {
        "stride": stride,
        "padding": padding,
        "padding_end": padding_end,
        "output_padding": output_padding,
        "dilation": dilation,
        "groups": groups,
        "math": math,
    }
    return run("transposed_convolution", {"src": x, "weights": weights, "bias": bias}, options, {"dst": out}, dtype)


@traceable
def pooling(
    x: ArrayT,
    op: PoolingKind,
    window: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis | None = None,
    dilation: PerAxis | None = None,
    *,
    padding_end: PerAxis | None = None,
    ceil_mode: bool = False,
    output_size: PerAxis | None = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """`op` is max, average or average_with_padding, over each window of [N, C, spatial...]. The stride is by default
    the window. With `output_size` instead, the windows adapt to the image, and 1 gives global pooling."""
    options = {
        "algorithm": op,
        "window": window,
        "stride": stride,
        "padding": padding,
        "padding_end": padding_end,
        "dilation": dilation,
        "ceil_mode": bool(ceil_mode),
        "output_size": output_size,
    }
    return run("pooling", {"src": x}, options, {"dst": out}, None)


@traceable
def resampling(
    x: ArrayT,
    op: Interpolation,
    output_size: PerAxis | None = None,
    scale_factor: Factors | None = None,
    *,
    coordinates: Coordinates = "half_pixel",
    out: ArrayT | None = None,
) -> ArrayT:
    """[N, C, spatial...] at another size. `op` is nearest or linear, and `coordinates` are half_pixel, align_corners
    or asymmetric. PyTorch's "nearest" is nearest with asymmetric."""
    options = {"algorithm": op, "output_size": output_size, "scale_factor": scale_factor, "coordinates": coordinates}
    return run("resampling", {"src": x}, options, {"dst": out}, None)


@traceable
def group_norm(
    x: ArrayT,
    groups: int,
    scale: Array | None = None,
    shift: Array | None = None,
    eps: float = 1e-5,
    *,
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """As layer_norm, over each group of channels of each image in [N, C, spatial...]. `scale` and `shift` are [C]."""
    inputs = {"src": x, "scale": scale, "shift": shift}
    return run("group_norm", inputs, {"groups": groups, "epsilon": eps}, {"dst": out}, dtype)


@traceable
def grouped_matmul(
    x: ArrayT,
    weights: Array,
    group_sizes: Array,
    bias: Array | float | None = None,
    *,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """[M, K] times [G, K, N], where matrix g meets the next group_sizes[g] rows. `bias` broadcasts to [G, N]."""
    inputs = {"src": x, "weights": weights, "group_sizes": group_sizes, "bias": bias}
    return run("grouped_matmul", inputs, {"math": math}, {"dst": out}, dtype)


@traceable
def experts(
    x: ArrayT,
    weights: Array,
    down_weights: Array,
    indices: Array,
    routing: Array,
    op: str = "swish",
    *,
    math: MathMode = "strict",
    dtype: DType = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """For each row of x, the sum over its experts of routing * ((eltwise(x @ gate, op) * (x @ up)) @ down).
    `weights` are [E, H, 2I], with the gate's columns first, and `down_weights` are [E, I, H]. `indices` and `routing`
    are [tokens, k], and an index of -1 means no expert."""
    inputs = {"src": x, "weights": weights, "down_weights": down_weights, "indices": indices, "routing": routing}
    return run("experts", inputs, {"function": op, "math": math}, {"dst": out}, dtype)
