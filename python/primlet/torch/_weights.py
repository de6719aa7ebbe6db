"""Packs and other values made from weights. All graphs share them, and they follow the weights' changes and lives."""

from __future__ import annotations

import math
import mmap
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from primlet import _core
from primlet._movement import Quantize
from primlet._packing import pack_for_convolution
from primlet.torch import _writes
from primlet.torch._formulas import Kept, is_read_whole
from primlet.torch._steps import CPU, Filters, Pack
from primlet.torch._views import Buffer


class _Entry(NamedTuple):
    """A value, and the state of the parameters that it was made from."""

    state: object
    value: Any


# A key says how a value is made, and has the storage of each source and its layout there.
_packs: dict[Hashable, _Entry] = {}
_keys_by_storage: dict[int, set[Hashable]] = defaultdict(set)

# Each program's packs for each instance of a model, so that a usual call checks all of them at once.
_bound: dict[tuple[Packs, int], _Entry] = {}

# A pack does not depend on the other inputs of the primitive that makes it.
_MATRIX, _STACK = ("f32", (None, None)), ("f32", (None, None, None))
_ANY_INPUTS: dict[str, dict[str, object]] = {
    "matmul": {"src": _MATRIX},
    "experts": {
        "src": _MATRIX,
        "weights": _STACK,
        "down_weights": _STACK,
        "indices": ("s32", (None, None)),
        "routing": _MATRIX,
    },
}

_packing = threading.Lock()
os.register_at_fork(after_in_child=_packing._at_fork_reinit)  # type: ignore[attr-defined]


class Packs:
    """The packs of one program, and the vectors that it keeps."""

    def __init__(self, packs: Sequence[Pack | Filters], vectors: Sequence[Kept]) -> None:
        self._packs, self._vectors = packs, vectors
        self._watch = _Watch([source for each in (*packs, *vectors) for source in each.sources])
        self.sources = self._watch.sources

    def of(self, parameters: list[torch.Tensor]) -> tuple[tuple[_core.PackedWeights, ...], list[torch.Tensor]]:
        """There is a parameter for each source."""
        if not parameters:
            return (), []
        key = self, id(parameters[0])
        entry = _bound.get(key)
        if entry is None or entry.state != self._state(parameters):
            # PyTorch inspects a graph's first call through a mode, whose use of `.data` would give each a witness.
            with _packing, torch._C._DisableTorchDispatch():
                for parameter in parameters:
                    _writes.watch(parameter, _forget)
                state = self._state(parameters)
                by_source = dict(zip(self.sources, parameters, strict=True))
                # The largest go first, while there is most room for the copies that joining and casting make.
                order = sorted([*self._packs, *self._vectors], key=lambda each: -math.prod(each.shape))
                current = {each: _current(each, by_source) for each in order}
                values = tuple(current[each] for each in self._packs), [current[each] for each in self._vectors]
                entry = _bound[key] = _Entry(state, values)
        packs, vectors = entry.value
        return packs, vectors

    def _state(self, parameters: list[torch.Tensor]) -> object:
        return self._watch.state(parameters), _writes.all_versions()


class _Watch:
    """Hashes some tensors: matrices by their versions and samples, and then vectors by all their bytes."""

    def __init__(self, sources: Sequence[Buffer]) -> None:
        self.sources = sorted(dict.fromkeys(sources), key=is_read_whole)
        self._sampled = [each.bytes for each in self.sources if not is_read_whole(each)]
        self._whole = [each.bytes for each in self.sources if is_read_whole(each)]

    def state(self, tensors: list[torch.Tensor]) -> object:
        return _core.fingerprint(tensors, self._sampled), _core.digest(tensors[len(self._sampled) :], self._whole)


def _current(wanted: Pack | Filters | Kept, by_source: Mapping[Buffer, torch.Tensor]) -> Any:
    watch = _Watch(wanted.sources)
    tensors = {source: by_source[source].detach() for source in watch.sources}
    key, make = _recipe(wanted, tensors)
    originals = [by_source[source] for source in watch.sources]
    state = watch.state(originals), list(map(_writes.version, originals))
    if key in _packs and _packs[key].state != state:
        _bound.clear()
        del _packs[key]
    if key not in _packs:
        _packs[key] = _Entry(state, make())
        for each in originals:
            _keys_by_storage[_writes.storage_of(each)].add(key)
    return _packs[key].value


def _recipe(
    wanted: Pack | Filters | Kept, tensors: Mapping[Buffer, torch.Tensor]
) -> tuple[Hashable, Callable[[], object]]:
    """The key of a value, and a function that makes it."""
    if isinstance(wanted, Pack):
        views = [
            whole.as_strided(part.shape, part.strides, whole.storage_offset() + part.offset)
            for part in wanted.parts
            for whole in [tensors[part.buffer]]
        ]
        key = wanted.op, wanted.name, wanted.dtype, wanted.compression, *map(_place_of, views)
        return key, lambda: _packed(_gathered(views, wanted), wanted)
    formula = wanted.formula
    text = repr(formula.spelt_out({source: _place_of(each) for source, each in tensors.items()}))
    if isinstance(wanted, Kept):
        return text, lambda: formula.of(tensors)
    op, options = wanted.op, wanted.options
    return (text, op, *options.items()), lambda: pack_for_convolution(CPU, op, options, formula.of(tensors))


def _place_of(tensor: torch.Tensor) -> Hashable:
    return _writes.storage_of(tensor), tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()


def _packed(weights: torch.Tensor, pack: Pack) -> _core.PackedWeights:
    sources = {pack.name: weights}
    if pack.compression is not None:
        codes, values = pack.compression.codes, pack.compression.quantization(pack.shape)
        quantize = Quantize(CPU, src=weights, dst=codes, dst_quantization=values, recipe="least_error")
        sources[pack.name], found = quantize.execute(src=weights)
        sources[f"{pack.name}_scales"] = found.scales
    tensors, options = pack.description()
    return _core.Primitive(CPU, pack.op, _ANY_INPUTS[pack.op] | tensors, options, []).pack_weights(None, sources)


def _gathered(views: list[torch.Tensor], pack: Pack) -> torch.Tensor:
    """The weights as one aligned tensor. A copy has its own mapping, since the heap would keep its pages."""
    if len(views) == 1 and views[0].dtype == pack.dtype and views[0].data_ptr() % pack.dtype.itemsize == 0:
        return views[0]
    pages = mmap.mmap(-1, math.prod(pack.shape) * pack.dtype.itemsize, flags=mmap.MAP_PRIVATE)
    *stack, depth, width = pack.shape
    weights = torch.frombuffer(pages, dtype=pack.dtype).view(*stack, width, depth).mT
    for columns, view in zip(weights.split([each.shape[-1] for each in views], -1), views, strict=True):
        columns.copy_(view)
    return weights


def _forget(storage: int) -> None:
    """The garbage collector may call this at any point, so it takes no lock."""
    _bound.clear()
    for key in _keys_by_storage.pop(storage, ()):
        _packs.pop(key, None)
    _core.release_idle_blocks()
