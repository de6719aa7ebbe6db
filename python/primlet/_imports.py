"""Acts on another library's module without being the first to import it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    """Finds one module as the finders after it would, and calls `action` once that has loaded."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = (each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        loader: Any = spec and spec.loader
        if load := getattr(loader, "exec_module", None):

            def load_and_act(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:  # An archive has one loader for all of its modules.
                    self._action(module)

            loader.exec_module = load_and_act
        return spec


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls action(module) now if the module is there, and otherwise when it is imported."""
    if name not in sys.modules:
        sys.meta_path.insert(0, _Finder(name, action))
    elif sys.modules[name]:  # None there forbids the import.
        action(importlib.import_module(name))
