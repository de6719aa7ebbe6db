"""Fast deep-learning primitives for NumPy arrays and PyTorch tensors, on CPUs and GPUs."""

# First, so that an environment's own C++ runtime is loaded rather than the system's, which PyTorch may find too old.
import numpy as _numpy  # noqa: F401

from primlet import _core, _tracing
from primlet._attention import Attention, Rope
from primlet._core import Engine, PackedWeights, Stream, get_num_threads, set_num_threads, synchronize
from primlet._elementwise import Binary, Eltwise, GatedActivation
from primlet._experts import Experts
from primlet._functions import (
    attention,
    binary,
    cast_transpose,
    convolution,
    eltwise,
    experts,
    gated_activation,
    gather,
    group_norm,
    grouped_matmul,
    layer_norm,
    log_softmax,
    log_softmax_backward,
    masked_select,
    matmul,
    pooling,
    reduce,
    reorder,
    resampling,
    rms_norm,
    rope,
    scatter,
    softmax,
    softmax_backward,
    top_k,
    transposed_convolution,
)
from primlet._images import GroupNorm, Pooling, Resampling
from primlet._movement import CastTranspose, Gather, MaskedSelect, Quantize, Reorder, Scatter
from primlet._primitive import Primitive
from primlet._products import Convolution, GroupedMatmul, Matmul, TransposedConvolution
from primlet._reductions import LayerNorm, Reduction, RmsNorm, Softmax, SoftmaxBackward, TopK
from primlet._types import Blocks, Nibbles, Quantization, UnsupportedError

__version__: str = _core.version

_tracing.register_operators_with_pytorch()

__all__ = [
    "Attention",
    "Binary",
    "Blocks",
    "CastTranspose",
    "Convolution",
    "Eltwise",
    "Engine",
    "Experts",
    "GatedActivation",
    "Gather",
    "GroupNorm",
    "GroupedMatmul",
    "LayerNorm",
    "MaskedSelect",
    "Matmul",
    "Nibbles",
    "PackedWeights",
    "Pooling",
    "Primitive",
    "Quantization",
    "Quantize",
    "Reduction",
    "Reorder",
    "Resampling",
    "RmsNorm",
    "Rope",
    "Scatter",
    "Softmax",
    "SoftmaxBackward",
    "Stream",
    "TopK",
    "TransposedConvolution",
    "UnsupportedError",
    "attention",
    "binary",
    "cast_transpose",
    "convolution",
    "eltwise",
    "experts",
    "gated_activation",
    "gather",
    "get_num_threads",
    "group_norm",
    "grouped_matmul",
    "layer_norm",
    "log_softmax",
    "log_softmax_backward",
    "masked_select",
    "matmul",
    "pooling",
    "reduce",
    "reorder",
    "resampling",
    "rms_norm",
    "rope",
    "scatter",
    "set_num_threads",
    "softmax",
    "softmax_backward",
    "synchronize",
    "top_k",
    "transposed_convolution",
]
