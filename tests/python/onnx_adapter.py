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


def after_rows(x, count):
    return np.concatenate([x[..., :1, :]] * count + [x], axis=-2)


def attention(query, key, value, mask=None, past_key=None, past_value=None, key_lengths=None, **attributes):
    q = split_heads(query, attributes.get("q_num_heads"))
    k, v = (split_heads(each, attributes.get("kv_num_heads")) for each in (key, value))
    corner = "top_left" if past_key is None and key_lengths is None else "bottom_right"
    if past_key is not None:
        k, v = np.concatenate([past_key, k], axis=2), np.concatenate([past_value, v], axis=2)
    before, after = attributes.get("left_window_size", -1), attributes.get("right_window_size", -1)
    after = 0 if attributes.get("is_causal") else after
    seen = k.shape[2] if mask is None else mask.shape[-1]  # Keys beyond the mask do not count.
    # ONNX's queries follow the past keys. Unless the last of both then meet, idle queries stand in for the past.
    idle = 0
    if past_key is not None and past_key.shape[2] + q.shape[2] != seen:
        corner, idle = "top_left", past_key.shape[2]
        q, mask = (
            each if each is None or each.shape[-2:-1] != q.shape[2:3] else after_rows(each, idle) for each in (q, mask)
        )
    y = primlet.attention(
        q,
        k[:, :, :seen],
        v[:, :, :seen],
        mask,
        corner,
        attributes.get("scale"),
        key_lengths=key_lengths,
        window=before + 1,
        lookahead=after if after >= 0 else q.shape[2] + seen,
        soft_cap=max(attributes.get("softcap", 0), 0),
    )
    return join_heads(y[:, :, idle:], query), k, v, Missing("attention's scores as an output; the other outputs match")


def pads_of(totals, auto_pad, pads=None):
    """`totals` are what SAME would add along each axis."""
    if auto_pad in (b"SAME_UPPER", b"SAME_LOWER"):
        halves = [total // 2 for total in totals], [total - total // 2 for total in totals]
        before, after = halves if auto_pad == b"SAME_UPPER" else halves[::-1]
        return {"padding": before, "padding_end": after}
    return {"padding": pads[: len(totals)], "padding_end": pads[len(totals) :]} if pads else {}


def window_of(x, taps, *, auto_pad=b"NOTSET", pads=None, strides=None, dilations=None, kernel_shape=None):
    strides, dilations = strides or [1] * len(taps), dilations or [1] * len(taps)
    axes = zip(x.shape[2:], taps, strides, dilations, strict=True)
    totals = [max(0, (count - 1) * gap - (size - 1) % stride) for size, count, stride, gap in axes]
    return {"stride": strides, "dilation": dilations, **pads_of(totals, auto_pad, pads)}


def conv(x, w, bias=None, *, group=1, **window):
    return primlet.convolution(x, w, bias, groups=group, **window_of(x, w.shape[2:], **window))


def quantized_conv(x, w, sides, dst, *, group=1, **window):
    arguments = {"src": x, "weights": w}
    arguments |= {f"{name}_quantization": primlet.Quantization(*side) for name, side in sides.items()}
    layer = primlet.Convolution(CPU, dst=dst, groups=group, **arguments, **window_of(x, w.shape[2:], **window))
    return layer.execute(**arguments)


def conv_integer(x, w, x_zero_point=None, w_zero_point=None, **attributes):
    return quantized_conv(x, w, {"src": (None, x_zero_point), "weights": (None, w_zero_point)}, np.int32, **attributes)


def qlinear_conv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, **attributes):
    sides = {"src": (x_scale, x_zero_point), "weights": (w_scale, w_zero_point), "dst": (y_scale, y_zero_point)}
    return quantized_conv(x, w, sides, y_zero_point.dtype, **attributes)


def conv_transpose(x, w, bias=None, *, group=1, auto_pad=b"NOTSET", pads=None, output_shape=None, **attributes):
    rank = x.ndim - 2
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    more = np.array(attributes.get("output_padding", [0] * rank))
    whole = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1 + more
    excess = whole - (output_shape or np.array(x.shape[2:]) * strides)
    if output_shape:
        more, auto_pad = more + np.maximum(-excess, 0), auto_pad if auto_pad == b"SAME_UPPER" else b"SAME_LOWER"
    padding = pads_of(np.maximum(excess, 0).tolist(), auto_pad, pads)
    return primlet.transposed_convolution(
        x, w, bias, strides, output_padding=more.tolist(), groups=group, dilation=dilations, **padding
    )


def pool(x, op, *, kernel_shape, ceil_mode=0, **window):
    return primlet.pooling(x, op, kernel_shape, ceil_mode=ceil_mode, **window_of(x, kernel_shape, **window))


def max_pool(x, *, storage_order=0, **attributes):
    return pool(x, "max", **attributes), Missing("the indices of maxima; the maxima match")


def average_pool(x, *, count_include_pad=0, **attributes):
    if not count_include_pad:
        return pool(x, "average", **attributes)
    # ONNX also counts the taps of a last window that overhang the padding, so the padding grows to hold them.
    taps, ceil_mode = attributes["kernel_shape"], attributes.pop("ceil_mode", 0)
    window = window_of(x, taps, **attributes)
    sizes = primlet.Pooling(CPU, src=x, window=taps, ceil_mode=ceil_mode, **window).describe()[1][2:]
    reach = (np.array(sizes) - 1) * window["stride"] + (np.array(taps) - 1) * window["dilation"] + 1
    window["padding_end"] = np.maximum(reach - x.shape[2:] - window.get("padding", 0), 0).tolist()
    return primlet.pooling(x, "average_with_padding", taps, **window)


def global_lp_pool(x, *, p=2):
    if p > 2:
        raise Missing("norms of an order above 2")
    return primlet.reduce(x, f"l{p}", tuple(range(2, x.ndim)), True)


def resize(x, roi=None, scales=None, sizes=None, *, mode=b"nearest", axes=None, antialias=0, **attributes):
    coordinates = attributes.get("coordinate_transformation_mode", b"half_pixel").decode()
    rounding = attributes.get("nearest_mode", b"round_prefer_floor").decode()
    if mode == b"cubic" or antialias:
        raise Missing("cubic interpolation and antialiasing")
    if attributes.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise Missing("a policy for the aspect ratio")
    nearest = {"half_pixel": "round_prefer_", "asymmetric": "floor"}
    if (
        coordinates not in (*nearest, "align_corners")
        or (mode == b"nearest" and not rounding.startswith(nearest.get(coordinates, "none")))
        or (coordinates == "align_corners" and sizes is None and (scales * x.shape % 1).any())
    ):
        raise Missing("other maps of coordinates and roundings")
    given = dict(zip(axes or range(x.ndim), (scales if sizes is None else sizes).tolist(), strict=True))
    size = {"scale_factor" if sizes is None else "output_size": [given[axis] for axis in range(2, x.ndim)]}
    # primlet takes the later of two pixels that are equally near, which is the earlier one of the mirror image.
    is_mirrored = mode == b"nearest" and rounding == "round_prefer_floor" and sizes is not None
    mirrored = tuple(range(2, x.ndim)) if is_mirrored else ()
    return np.flip(primlet.resampling(np.flip(x, mirrored), mode.decode(), coordinates=coordinates, **size), mirrored)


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
    "Conv": conv,
    "ConvInteger": conv_integer,
    "QLinearConv": qlinear_conv,
    "ConvTranspose": conv_transpose,
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "GlobalAveragePool": lambda x: primlet.pooling(x, "average", output_size=1),
    "GlobalMaxPool": lambda x: primlet.pooling(x, "max", output_size=1),
    "GlobalLpPool": global_lp_pool,
    "Resize": resize,
    "GroupNormalization": lambda x, *both, num_groups, epsilon=1e-5: primlet.group_norm(x, num_groups, *both, epsilon),
    "InstanceNormalization": lambda x, *both, epsilon=1e-5: primlet.group_norm(x, x.shape[1], *both, epsilon),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: primlet.eltwise(x, "hardsigmoid", alpha, beta),
    "HardSwish": lambda x: primlet.eltwise(x, "hardswish"),
    "Mish": lambda x: primlet.eltwise(x, "mish"),
    "Elu": lambda x, alpha=1.0: primlet.eltwise(x, "elu", alpha),
    "Softplus": lambda x: primlet.eltwise(x, "softplus"),
    "PRelu": lambda x, slopes: primlet.binary(x, slopes, "prelu"),
}
