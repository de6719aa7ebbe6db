"""Starts the peer, on the socket that is this process's standard input.

primlet-perf passes this file to `python -c`. Its arguments are the instruction set, and then the name and the source of
each module of the package, so that the tool needs no file beside it.
"""

import importlib.abc
import importlib.util
import json
import os
import socket
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# The caps of ATen, oneDNN and MKL, which PyTorch reads when it is imported.
ISA_VARIABLES = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
ISA_CAPS = {
    "baseline": ("default", "SSE41", "SSE4_2"),
    "avx2": ("avx2", "AVX2", "AVX2"),
    "avx2_vnni": ("avx2", "AVX2_VNNI", "AVX2_E1"),
    "avx512_core": ("avx512", "AVX512_CORE", "AVX512"),
    "avx512": ("avx512", "AVX512_CORE_FP16", "AVX512_E3"),
}


class SourceImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports a package from its sources, which are given by the names of their files."""

    def __init__(self, package: str, sources: dict[str, str]) -> None:
        self.sources = {f"{package}.{name}".removesuffix(".__init__"): source for name, source in sources.items()}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self, is_package="." not in name) if name in self.sources else None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def main(isa: str, *modules: str) -> None:
    os.environ.update(zip(ISA_VARIABLES, ISA_CAPS.get(isa, ()), strict=False))
    # LLVM's OpenMP would spin for 200 ms after each turn. Within one, its threads never wait this long.
    os.environ.setdefault("KMP_BLOCKTIME", "20")
    sys.meta_path.insert(0, SourceImporter("pytorch_peer", dict(zip(modules[::2], modules[1::2], strict=True))))
    with socket.socket(fileno=0).makefile("rwb") as channel:
        try:
            from pytorch_peer.server import Server
        except ImportError as error:
            channel.write(json.dumps({"error": str(error)}).encode() + b"\n")
        else:
            Server(channel).serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
