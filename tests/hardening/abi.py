#!/usr/bin/env python3
"""Compares the C ABI with abi.txt: abi.py CLANG LIBRARY [--update]. A released line may never change or go.

It also checks that names.hpp has every operation, slot, option and function, under the name of its constant.
"""

import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HEADER = Path(__file__).parents[2] / "include/primlet/primlet.h"
LIST = Path(__file__).with_name("abi.txt")


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def spelled(node):
    return re.sub(r" \(unnamed.*\)", "", node["type"]["qualType"])


def constant(name):
    return f'printf("constant {name} = %lld\\n", (long long)({name}));'


def statements(declaration):
    """C that prints what the compiler makes of one declaration."""
    kind, name, parts = declaration["kind"], declaration.get("name", ""), declaration.get("inner", [])
    if kind == "EnumDecl":
        yield from (constant(part["name"]) for part in parts if part.get("name", "").startswith("PRIMLET_"))
    elif not name.startswith("primlet_"):
        return
    elif kind == "FunctionDecl":
        yield f'puts("function {name}: {spelled(declaration)}");'
    elif kind == "TypedefDecl" and not spelled(declaration).startswith("struct"):
        yield f'puts("type {name}: {spelled(declaration)}");'
    elif kind == "RecordDecl" and parts:
        yield f'printf("struct {name}: %zu bytes, aligned to %zu\\n", sizeof({name}), _Alignof({name}));'
        union = []
        for part in parts:
            if part["kind"] == "RecordDecl":
                union = [each for each in part["inner"] if each["kind"] == "FieldDecl"]
            elif part["kind"] == "FieldDecl":
                fields = [(f"{part['name']}.{each['name']}", each) for each in union] or [(part["name"], part)]
                for path, field in fields:
                    yield f'printf("field {name}.{path}: {spelled(field)} at %zu\\n", offsetof({name}, {path}));'
                union = []


def current_abi(clang, library):
    tree = json.loads(output(clang, "-x", "c", "-fsyntax-only", "-Xclang", "-ast-dump=json", HEADER))
    macros = re.findall(
        r"^#define (PRIMLET_(?!API|VERSION)\w+) \S", output(clang, "-x", "c", "-dM", "-E", HEADER), re.M
    )
    body = [*map(constant, sorted(macros)), *(line for each in tree["inner"] for line in statements(each))]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "abi.c")
        source.write_text("\n".join([f'#include "{HEADER}"', "#include <stdio.h>", "int main(void) {", *body, "}"]))
        output(clang, source, "-o", source.with_suffix(""))
        lines = output(source.with_suffix("")).splitlines()
    symbols = output("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    return [*lines, *(f"export {name}" for name in sorted(symbols))]


def unnamed(abi: list[str]) -> list[str]:
    """The constants that names.hpp lacks or misspells. A name is its constant less the enumeration's prefix."""
    listed = dict(re.findall(r'(PRIMLET_\w+), (?:\.name = )?"?_?(\w+)', HEADER.with_name("names.hpp").read_text()))
    listed["PRIMLET_ARG_POST_OP"] = "post_op"  # It has a number after it, and so is in no list.
    if listed.get("PRIMLET_OPTION_CHANNEL_GROUPS") == "groups":  # PRIMLET_OPTION_GROUPS is quantisation's.
        listed["PRIMLET_OPTION_CHANNEL_GROUPS"] = "channel_groups"
    described = "\n".join(abi[abi.index("type primlet_op: int32_t") :])  # What comes before describes no operation.
    missing = []
    for enumeration in re.findall(r"(?:^constant .*\n)+", described, re.M):
        constants = re.findall(r"PRIMLET_\w+", enumeration)
        prefix = os.path.commonprefix(constants).rpartition("_")[0] + "_"
        missing += [each for each in constants if listed.get(each) != each.removeprefix(prefix).lower()]
    return missing


def main(clang, library, *flags):
    found = current_abi(clang, library)
    if "--update" in flags:
        LIST.write_text("\n".join([*found, ""]))
    difference = list(difflib.unified_diff(LIST.read_text().splitlines(), found, "abi.txt", "now", lineterm=""))
    if difference:
        sys.exit("\n".join([*difference, "If these only add to the ABI, run this again with --update."]))
    if missing := unnamed(found):
        sys.exit(f"names.hpp lacks or misspells {', '.join(missing)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
