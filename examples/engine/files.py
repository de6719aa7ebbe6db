"""Reads a model's small files, within the limits that docs/engine.md states."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

MOST_MIB = 16
MOST_VOCABULARY_MIB = 64
MOST_DEPTH = 64
VALUES_PER_MIB = 1 << 17


def read_text(file: Path, most_mib: int = MOST_MIB) -> str:
    if not file.is_file():  # A pipe or a device may never end.
        raise ValueError(f"cannot open {file}: it is missing, or not a regular file")
    if file.stat().st_size > most_mib << 20:
        raise ValueError(f"{file}: it is longer than the limit of {most_mib} MiB")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file}: {error}") from error


def parse_json(text: str, file: Path, most_mib: int = MOST_MIB) -> Any:
    if sum(map(text.count, "[{,:")) > most_mib * VALUES_PER_MIB:  # One of these comes before each value.
        raise ValueError(f"{file}: it has more than the limit of {most_mib * VALUES_PER_MIB} values")
    too_deep = ValueError(f"{file}: it is nested deeper than the limit of {MOST_DEPTH}")
    try:
        parsed = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    level: list[Any] = [[parsed]]
    for _ in range(MOST_DEPTH + 1):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return parsed


def read_object(file: Path) -> dict[str, Any]:
    parsed = parse_json(read_text(file), file)
    if not isinstance(parsed, dict):
        raise ValueError(f"{file} is not a JSON object")
    return parsed


def transformer_folder(folder: Path) -> Path:
    """The folder of config.json, the weights and the tokenizer, which modules.json may put below the model's own."""
    file = folder / "modules.json"
    if not file.exists():
        return folder
    match parse_json(read_text(file), file):
        case [{"path": str(path)}, *_] if (
            len(path) <= 4096 and not path.startswith("/") and ".." not in Path(path).parts
        ):
            return folder / path
    raise ValueError(f"{file}: expected a list of modules, each with a path within the model's folder")
