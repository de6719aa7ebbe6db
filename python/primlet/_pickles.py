"""The stored form of engines, streams, primitives and packed weights. It is described in docs/python.md.

Pickles name `restore` and this module, so neither may move. They hold only what a program could have passed to the
public interface, and so outlast any change to layouts or private attributes.
"""

from __future__ import annotations

import copyreg
import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy

import primlet
from primlet import _core
from primlet._core import Engine, PackedWeights, Stream
from primlet._packing import pack_for_convolution
from primlet._types import Blocks, Nibbles, Quantization

FORMAT = 1

_NUMPY_TYPES = {"f32": "float32", "bf16": "bfloat16", "f16": "float16", "s8": "int8", "u8": "uint8"}
_ENCODED: dict[str, type[Nibbles | Blocks]] = {"nibbles": Nibbles, "blocks": Blocks}

Reduced: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]


def stored(kind: str, *fields: object) -> Reduced:
    return restore, (FORMAT, kind, *fields)


def restore(version: int, kind: str, *fields: Any) -> object:
    if version != FORMAT:
        raise ValueError(f"the pickle has primlet's format {version}, expected {FORMAT}; it needs a later release")
    if kind == "engine":
        name, max_isa = fields
        return Engine(name, max_isa=max_isa)
    if kind == "stream":
        engine, threads = fields
        return Stream(engine, threads=threads)
    if kind == "weights":
        return _core.pack_bytes(*fields)
    if kind == "convolution_weights":
        return _packed_for_convolution(*fields)
    if kind == "pack":
        return _packed_again(*fields)
    if kind in _ENCODED:
        data, dtype, shape, transposed = fields
        return _ENCODED[kind](data, dtype, shape, transposed=transposed)
    if kind != "primitive":
        raise ValueError(f"the pickle holds a {kind!r}, expected one of primlet's objects")
    name_or_class, *recipe = fields
    primitive = object.__new__(getattr(primlet, name_or_class) if isinstance(name_or_class, str) else name_or_class)
    primlet.Primitive.__init__(primitive, *recipe)
    return primitive


def _packed_for_convolution(
    engine: Engine, description: tuple[str, tuple[int, ...]], plain: bytes, op: str, options: dict[str, Any]
) -> PackedWeights:
    dtype, shape = description
    weights = numpy.frombuffer(plain, _NUMPY_TYPES[dtype])
    if weights.size != math.prod(shape):
        raise ValueError(f"the pickle has {weights.size} weights, expected {math.prod(shape)}")
    return pack_for_convolution(engine, op, options, weights.reshape(shape))


def _on_gpu(engine: Engine, given: Any) -> Any:
    if isinstance(given, (Nibbles, Blocks)):
        return dataclasses.replace(given, data=_on_gpu(engine, given.data))
    import torch  # The package has no other way to a GPU's tensors.

    raw = torch.tensor(given.ravel().view(numpy.uint8), device="cuda:" + engine.name.split(":")[1])
    return raw.view(getattr(torch, given.dtype.name)).view(given.shape)


def _packed_again(recipe: tuple[Any, ...], name: str, weights: Any, values: tuple[Any, ...]) -> PackedWeights:
    packer = primlet._primitive.PrimitiveWithWeights(*recipe)
    if (engine := packer._recipe.engine).name != "cpu":
        weights = _on_gpu(engine, weights)
        values = tuple(None if each is None else _on_gpu(engine, each) for each in values)
    scales, zero_points, offsets = values
    return packer._pack(name, None, weights, Quantization(scales, zero_points, offsets=offsets))


def _store_weights(packed: PackedWeights) -> Reduced:
    weights, held = packed.unpack()
    values = held.scales, held.zero_points, held.offsets
    op, options = packed._layer
    is_bare = all(each is None for each in values) and not isinstance(weights, Blocks)
    if not is_bare or op not in ("matmul", "convolution", "transposed_convolution"):
        recipe, name = packed._recipe
        return stored("pack", tuple(recipe), name, weights, values)
    plain = weights.data if isinstance(weights, Nibbles) else weights
    fields = packed._engine, (packed.dtype, packed.shape), plain.tobytes()
    return stored("weights", *fields) if op == "matmul" else stored("convolution_weights", *fields, op, options)


def _store_encoded(tensor: Nibbles | Blocks) -> Reduced:
    return stored(type(tensor).__name__.lower(), tensor.data, tensor.dtype, tensor.shape, tensor.transposed)


def _store_stream(stream: Stream) -> Reduced:
    if stream._is_adopted:
        raise TypeError("a Stream with a native handle cannot be pickled or copied, since the handle is the caller's")
    return stored("stream", stream.engine, stream._asked_threads)


copyreg.pickle(Engine, lambda engine: stored("engine", engine.name, engine._max_isa))
copyreg.pickle(Stream, _store_stream)
copyreg.pickle(PackedWeights, _store_weights)
copyreg.pickle(Nibbles, _store_encoded)
copyreg.pickle(Blocks, _store_encoded)
