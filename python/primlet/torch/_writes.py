"""Notices writes through a parameter's `.data`, which PyTorch leaves out of the parameter's version.

PyTorch gives each `.data` a new version counter. Those of a watched parameter share one here, which a witness keeps.
Autograd sees no more than before, since the parameter's own counter stays apart.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable

import torch

_watched: dict[int, weakref.finalize[..., torch.Tensor]] = {}

# A witness is an empty tensor. A parameter gets one when its `.data` is first taken, so most have none.
_witnesses: dict[int, torch.Tensor] = {}

_plain_data = torch.Tensor.data


def watch(parameter: torch.Tensor, when_gone: Callable[[int], None]) -> None:
    """`when_gone` gets the parameter's id once it has died, or has been given other data."""
    if not _watched:
        torch.nn.Parameter.data = property(_get_data, _set_data, doc=_plain_data.__doc__)
    if id(parameter) not in _watched:
        _watched[id(parameter)] = weakref.finalize(parameter, _end, id(parameter), when_gone)
        _watched[id(parameter)].atexit = False


def version(parameter: torch.Tensor) -> int:
    witness = _witnesses.get(id(parameter))
    return 0 if witness is None else int(witness._version)


def all_versions() -> list[int]:
    return [witness._version for witness in list(_witnesses.values())]


def _end(parameter_id: int, when_gone: Callable[[int], None]) -> None:
    del _watched[parameter_id]
    _witnesses.pop(parameter_id, None)
    when_gone(parameter_id)


def _get_data(parameter: torch.Tensor) -> torch.Tensor:
    data = _plain_data.__get__(parameter)
    if id(parameter) not in _watched or type(data) is not torch.Tensor:
        return data
    with torch.inference_mode(False), torch._C._DisableTorchDispatch():
        alias = _witnesses.setdefault(id(parameter), torch.empty(0, device="cpu")).detach()
        alias.data = data  # This keeps the witness's counter.
    return alias


def _set_data(parameter: torch.Tensor, data: torch.Tensor) -> None:
    _plain_data.__set__(parameter, data)
    if (end := _watched.get(id(parameter))) is not None:
        end()
