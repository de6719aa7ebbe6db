"""Hands a plain function's call to its operator while PyTorch traces it. This module never imports PyTorch first."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class TracedError(RuntimeError):
    """A tensor is being traced, so its elements must not be read."""


# The plain functions by name, without their wrappers.
functions: dict[str, Callable[..., Any]] = {}

# The module primlet._operators puts itself here, once PyTorch has been imported.
operators: Any = None


# Dynamo reads this code instead of running it. Other tracers run it, and the extension module notices their tensors.
_WRAPPER = """
def wrap(function):
    def {name}({parameters}):
        if operators is None or not operators.is_dynamo_compiling():
            try:
                return function({arguments})
            except TracedError:
                if operators is None:
                    raise
        result = operators.record("{name}", dict({keywords}))
        return function({arguments}) if result is None else result
    return {name}
"""


def traceable(function: Function) -> Function:
    """The wrapper is generated with the function's own parameters, since *args would add a tenth to a small call."""
    name, code = function.__name__, function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional, named = names[: code.co_argcount], names[code.co_argcount :]
    keywords = [f"{each}={each}" for each in names]
    source = _WRAPPER.format(
        name=name,
        parameters=", ".join([*positional, "*", *named] if named else positional),
        arguments=", ".join([*positional, *keywords[len(positional) :]]),
        keywords=", ".join(keywords),
    )
    made: dict[str, Any] = {}
    exec(compile(source, f"<primlet.{name}>", "exec"), globals(), made)
    wrapper = made["wrap"](function)
    wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    functions[name] = function
    return cast(Function, functools.wraps(function)(wrapper))


def _register_operators(torch: ModuleType | None) -> None:
    # A program may use primlet on NumPy's arrays beside a PyTorch that is too old for the operators.
    if hasattr(getattr(torch, "library", None), "register_fake"):
        importlib.import_module("primlet._operators")


class _PyTorchFinder:
    """Finds PyTorch as the finders after it would, and registers the operators once it has loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "torch":
            return None
        later = (each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        loader: Any = spec and spec.loader
        if load := getattr(loader, "exec_module", None):

            def load_and_register(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:  # An archive has one loader for all of its modules.
                    _register_operators(module)

            loader.exec_module = load_and_register
        return spec


def register_operators_with_pytorch() -> None:
    """Registers them now or when PyTorch is imported, since a saved graph names them before any function is called."""
    if "torch" in sys.modules:
        _register_operators(sys.modules["torch"] and importlib.import_module("torch"))
    else:
        sys.meta_path.insert(0, _PyTorchFinder())
