"""ONNX's operators as calls of primlet. It reshapes, slices and joins arrays, and does no arithmetic on them."""

import math

import numpy as np
import onnx

import primlet

CPU = primlet.Engine()


class Missing(Exception):
    """Names a feature that primlet lacks."""


def reduction(op):
    def run(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
        axes = () if axes is None else tuple(axes)
        return primlet.reduce(data, op, axes if axes or noop_with_empty_axes else None, keepdims)

    return run


def arg_reduction(op):
    def run(data, *, axis=0, keepdims=1, select_last_index=0):
        if select_last_index:
            raise Missing("the last index of a tie")
        return primlet.reduce(data, op, axis, keepdims)

    return run


def log_sum_exp(*_, **__):
    raise Missing("a log-sum-exp reduction")


def gemm(a, b, c=None, *, alpha=1.0, beta=1.0, transA=0, transB=0):
    a, b = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.T if transB else b
    if alpha == beta == 1:
        return primlet.matmul(a, b, c)
    product = primlet.Matmul(CPU, src=a, weights=b, post_ops=[("linear", alpha), ("sum", 0 if c is None else beta)])
    dst = np.broadcast_to(np.float32(np.nan) if c is None else c, product.describe()[1]).copy()
    return product.execute(src=a, weights=b, dst=dst)


def matmul_integer(a, b, a_zero_point, b_zero_point):
    arguments = {
        "src": a,
        "weights": b,
        "src_quantization": primlet.Quantization(zero_points=a_zero_point),
        "weights_quantization": primlet.Quantization(zero_points=b_zero_point),
    }
    return primlet.Matmul(CPU, dst=np.int32, **arguments).execute(**arguments)


def compress(data, condition, *, axis=None):
    if axis is None:
        data, axis = data.reshape(-1), 0
    rows = np.moveaxis(data, axis, 0)[: len(condition)]
    selected = primlet.masked_select(rows, condition.reshape(-1, *[1] * (rows.ndim - 1)))
    return np.moveaxis(selected.reshape(-1, *rows.shape[1:]), 0, axis)


def cast(data, *, to, saturate=1, round_mode=None):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to)
    for each in (data.dtype, dtype):
        if each.name in ("int4", "uint4"):
            raise Missing("4-bit integers in reorder")
        if each.name in ("int2", "uint2", "float4_e2m1fn", "float8_e8m0fnu"):
            raise Missing("2-bit integers, FP4 and E8M0")
    return primlet.reorder(data, dtype, saturate=saturate)


def gather(data, indices, *, axis=0):
    if indices.min() < 0:
        raise Missing("negative indices")
    rows = primlet.gather(np.moveaxis(data, axis, 0), indices)
    return np.moveaxis(rows, range(indices.ndim), range(axis, axis + indices.ndim))


def as_rows(x, axis):
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))


def layer_norm(x, scale, shift, *, axis=-1, epsilon=1e-5):
    rows = as_rows(x, axis)
    y = primlet.layer_norm(rows, scale.reshape(-1), shift.reshape(-1), epsilon).reshape(x.shape)
    # layer_norm keeps its statistics to itself, so other primitives give them.
    axes = tuple(range(axis % x.ndim, x.ndim))
    mean = primlet.reduce(x, "mean", axes, True)
    variance = primlet.reduce(primlet.eltwise(primlet.binary(x, mean, "sub"), "square"), "mean", axes, True)
    return y, mean, primlet.binary(1, primlet.eltwise(primlet.binary(variance, epsilon, "add"), "sqrt"), "div")


def rms_norm(x, scale, *, axis=-1, epsilon=1e-5):
    return primlet.rms_norm(as_rows(x, axis), scale.reshape(-1), epsilon).reshape(x.shape)


def split_heads(x, heads):
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(y, like):
    return y if like.ndim == 4 else y.swapaxes(1, 2).reshape(*like.shape[:2], -1)


def rotary_embedding(x, cos, sin, positions=None, *, interleaved=0, rotary_embedding_dim=0, num_heads=None):
    if positions is None:  # The tables then have a row for each token.
        positions = np.arange(math.prod(cos.shape[:2])).reshape(cos.shape[:2])
    y = primlet.rope(
        split_heads(x, num_heads),
        positions[:, None],
        pairing="interleaved" if interleaved else "half_split",
        rotated=rotary_embedding_dim,
        cos=cos.reshape(-1, cos.shape[-1]),
        sin=sin.reshape(-1, sin.shape[-1]),
    )
    return join_heads(y, x)


def attention(query, key, value, mask=None, past_key=None, past_value=None, key_lengths=None, **attributes):
    if attributes.get("softcap", 0):
        raise Missing("a soft cap on attention's scores")
    if max(attributes.get("left_window_size", -1), attributes.get("right_window_size", -1)) >= 0:
        raise Missing("sliding windows")
    q = split_heads(query, attributes.get("q_num_heads"))
    k, v = (split_heads(each, attributes.get("kv_num_heads")) for each in (key, value))
    causal = "top_left" if past_key is None and key_lengths is None else "bottom_right"
    if past_key is not None:
        k, v = np.concatenate([past_key, k], axis=2), np.concatenate([past_value, v], axis=2)
    seen = k.shape[2] if mask is None else mask.shape[-1]  # Keys beyond the mask do not count.
    if past_key is not None and attributes.get("is_causal"):  # Nor do those after the last query.
        seen = min(seen, past_key.shape[2] + q.shape[2])
    y = primlet.attention(
        q,
        k[:, :, :seen],
        v[:, :, :seen],
        None if mask is None else mask[..., :seen],
        causal if attributes.get("is_causal") else None,
        attributes.get("scale"),
        key_lengths=key_lengths,
    )
    return join_heads(y, query), k, v, Missing("attention's scores as an output; the other outputs match")


OPERATORS = {
    "Softmax": lambda x, axis=-1: primlet.softmax(x, axis),
    "LogSoftmax": lambda x, axis=-1: primlet.log_softmax(x, axis),
    "ReduceSum": reduction("sum"),
    "ReduceMean": reduction("mean"),
    "ReduceMax": reduction("max"),
    "ReduceMin": reduction("min"),
    "ReduceProd": reduction("prod"),
    "ReduceL1": reduction("l1"),
    "ReduceL2": reduction("l2"),
    "ReduceSumSquare": reduction("sum_of_squares"),
    "ReduceLogSum": lambda *inputs, **attributes: primlet.eltwise(reduction("sum")(*inputs, **attributes), "log"),
    "ReduceLogSumExp": log_sum_exp,
    "ArgMax": arg_reduction("argmax"),
    "ArgMin": arg_reduction("argmin"),
    "Gemm": gemm,
    "MatMul": primlet.matmul,
    "MatMulInteger": matmul_integer,
    "Compress": compress,
    "Cast": cast,
    "Transpose": lambda x, perm=None: primlet.reorder(x.transpose(perm)),
    "Gather": gather,
    "LayerNormalization": layer_norm,
    "RMSNormalization": rms_norm,
    "Gelu": lambda x, approximate=b"none": primlet.eltwise(x, "gelu_tanh" if approximate == b"tanh" else "gelu_erf"),
    "RotaryEmbedding": rotary_embedding,
    "Attention": attention,
}
