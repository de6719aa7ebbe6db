"""The packed copies of parameters. All graphs share them, and they follow their parameters' changes and lifetimes."""

from __future__ import annotations

import math
import mmap
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from primlet import _core
from primlet.torch import _writes
from primlet.torch._steps import CPU, Pack
from primlet.torch._views import Buffer


class _Kept(NamedTuple):
    """A value, and the state of the parameters that it was made from."""

    state: object
    value: Any


# A key has the pack's type and, for each part, its storage and its layout there.
_Key = tuple[torch.dtype, tuple[tuple[Any, ...], ...]]
_packs: dict[_Key, _Kept] = {}
_keys_by_storage: dict[int, set[_Key]] = defaultdict(set)

# Each program's packs for each instance of a model, so that a usual call checks all of them at once.
_bound: dict[tuple[Packs, int], _Kept] = {}

_packing = threading.Lock()
os.register_at_fork(after_in_child=_packing._at_fork_reinit)  # type: ignore[attr-defined]


class Packs:
    """The packs of one program."""

    def __init__(self, packs: Sequence[Pack]) -> None:
        self._packs = packs
        self.sources: list[Buffer] = list(dict.fromkeys(part.buffer for pack in packs for part in pack.parts))
        self._spans = [source.bytes for source in self.sources]

    def of(self, parameters: list[torch.Tensor]) -> tuple[_core.PackedWeights, ...]:
        """There is a parameter for each source."""
        if not parameters:
            return ()
        key = self, id(parameters[0])
        kept = _bound.get(key)
        if kept is None or kept.state != self._state(parameters):
            with _packing:
                for parameter in parameters:
                    _writes.watch(parameter, _forget)
                state = self._state(parameters)
                by_source = dict(zip(self.sources, parameters, strict=True))
                # The largest go first, while there is most room for the copies that joining and casting make.
                order = sorted(self._packs, key=lambda pack: -math.prod(pack.shape))
                current = {pack: _current(pack, [by_source[part.buffer] for part in pack.parts]) for pack in order}
                kept = _bound[key] = _Kept(state, tuple(current[pack] for pack in self._packs))
        packs: tuple[_core.PackedWeights, ...] = kept.value
        return packs

    def _state(self, parameters: list[torch.Tensor]) -> object:
        return _core.fingerprint(parameters, self._spans), _writes.all_versions()


def _current(pack: Pack, parameters: list[torch.Tensor]) -> _core.PackedWeights:
    views = [
        parameter.detach().as_strided(part.shape, part.strides, parameter.storage_offset() + part.offset)
        for parameter, part in zip(parameters, pack.parts, strict=True)
    ]
    key = (
        pack.dtype,
        tuple((_writes.storage_of(each), each.storage_offset(), each.shape, each.stride()) for each in views),
    )
    spans = [part.buffer.bytes for part in pack.parts]
    state = _core.fingerprint(parameters, spans), [_writes.version(parameter) for parameter in parameters]
    if key in _packs and _packs[key].state != state:
        _bound.clear()
        del _packs[key]
    if key not in _packs:
        weights = _gathered(views, pack)
        product = _core.Primitive(CPU, "matmul", {"src": ("f32", (None, None)), "weights": weights}, {}, [])
        _packs[key] = _Kept(state, product.pack_weights(None, {"weights": weights}))
        for each in views:
            _keys_by_storage[_writes.storage_of(each)].add(key)
    packed: _core.PackedWeights = _packs[key].value
    return packed


def _gathered(views: list[torch.Tensor], pack: Pack) -> torch.Tensor:
    """The weights as one aligned matrix. A copy has its own mapping, since the heap would keep its pages."""
    if len(views) == 1 and views[0].dtype == pack.dtype and views[0].data_ptr() % pack.dtype.itemsize == 0:
        return views[0]
    pages = mmap.mmap(-1, math.prod(pack.shape) * pack.dtype.itemsize, flags=mmap.MAP_PRIVATE)
    weights = torch.frombuffer(pages, dtype=pack.dtype).view(pack.shape[::-1]).t()
    for columns, view in zip(weights.split([each.shape[1] for each in views], 1), views, strict=True):
        columns.copy_(view)
    return weights


def _forget(storage: int) -> None:
    """The garbage collector may call this at any point, so it takes no lock."""
    _bound.clear()
    for key in _keys_by_storage.pop(storage, ()):
        _packs.pop(key, None)
    _core.release_idle_blocks()
