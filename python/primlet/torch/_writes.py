"""Notices the writes that PyTorch leaves out of a parameter's version: through `.data`, and by fused optimisers.

PyTorch gives each `.data` a new version counter. Here, those of a watched storage share one, which a witness keeps.
Autograd sees no more than before, since the parameter's own counter stays apart.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

_watched: set[int] = set()

# A witness is an empty tensor. A storage gets one when it is first needed, so most have none.
_witnesses: dict[int, torch.Tensor] = {}

_plain_data = torch.Tensor.data


def storage_of(tensor: torch.Tensor) -> int:
    """The identity of its memory."""
    return int(tensor.untyped_storage()._cdata)


def watch(parameter: torch.Tensor, when_freed: Callable[[int], None]) -> None:
    """It watches the storage, since torch.utils.swap_tensors refuses a parameter that has a weak reference."""
    _install()
    if (storage := storage_of(parameter)) not in _watched:
        _watched.add(storage)
        weakref.finalize(parameter.untyped_storage(), _end, storage, when_freed)


def version(parameter: torch.Tensor) -> int:
    witness = _witnesses.get(storage_of(parameter))
    return 0 if witness is None else int(witness._version)


def all_versions() -> list[int]:
    return [witness._version for witness in list(_witnesses.values())]


@functools.cache
def _install() -> None:
    torch.nn.Parameter.data = property(_data, _plain_data.__set__, doc=_plain_data.__doc__)
    register_optimizer_step_post_hook(_after_step)


def _end(storage: int, when_freed: Callable[[int], None]) -> None:
    _watched.discard(storage)
    _witnesses.pop(storage, None)
    when_freed(storage)


def _witness_of(tensor: torch.Tensor) -> torch.Tensor | None:
    is_plain = torch._C._has_storage(tensor) and not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    if not is_plain or (storage := storage_of(tensor)) not in _watched:
        return None
    with torch.inference_mode(False):
        return _witnesses.setdefault(storage, torch.empty(0, device="cpu"))


def _data(parameter: torch.Tensor) -> torch.Tensor:
    data = _plain_data.__get__(parameter)
    with torch._C._DisableTorchDispatch():
        if (witness := _witness_of(data)) is None:
            return data
        alias = witness.detach()
        alias.data = data  # This keeps the witness's counter.
    return alias


def _after_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    if not torch.compiler.is_compiling():  # A compiled step advances the versions itself.
        stepped = (each for group in optimizer.param_groups for each in group["params"] if each.grad is not None)
        torch.autograd.graph.increment_version([each for each in map(_witness_of, stepped) if each is not None])
