"""What a benchmark runs: each section is one call of primlet-perf, and one table."""

from __future__ import annotations

from dataclasses import dataclass

from problems import random_problems

ONEDNN, PYTORCH, BOTH = ("onednn",), ("pytorch",), ("onednn", "pytorch")
STRICT = ("strict",)


@dataclass(frozen=True)
class Section:
    name: str
    peers: tuple[str, ...]
    arguments: tuple[str, ...]
    on_gpu: bool = False
    environment: tuple[tuple[str, str], ...] = ()


CPU_SUITES = {
    "matmul-f32": ONEDNN,
    "matmul-f32-varied": ONEDNN,
    "matmul-low-precision": ONEDNN,
    "matmul-decode": (),
    "matmul-weight-only": ONEDNN,
    "matmul-compressed": (),
    "matmul-packing": (),
    "dequantize": (),
    "experts": (),
    "matmul-rotation": ONEDNN,
    "matmul-fresh-input": BOTH,
    "matmul-modes": STRICT,
    "masked-select": PYTORCH,
    "softmax": BOTH,
    "softmax-varied": BOTH,
    "reduction": BOTH,
    "reduction-varied": BOTH,
    "cast-transpose": PYTORCH,
    "reorder": BOTH,
    "scatter": PYTORCH,
    "top-k": PYTORCH,
    "attention": PYTORCH,
    "attention-varied": PYTORCH,
    "attention-modes": STRICT,
    "attention-decoding": PYTORCH,
    "attention-windows": PYTORCH,
    "attention-prompts": PYTORCH,
    "norm": ONEDNN,
    "eltwise": ONEDNN,
    "binary": ONEDNN,
    "conv-f32": ONEDNN,
    "conv-low-precision": ONEDNN,
    "conv-winograd": ONEDNN,
    "conv-varied": ONEDNN,
    "pooling": ONEDNN,
    "resampling": ONEDNN,
    "group-norm": ONEDNN,
}
GPU_SUITES = (
    "attention-gpu-decoding",
    "attention-gpu-prompts",
    "matmul-few-rows",
    "softmax-f16",
    "maps-gpu",
    "quantize",
    "norm-gpu",
    "gather",
    "scatter",
    "top-k",
    "reduction",
    "cast-transpose",
    "masked-select",
    "reorder",
)
TILES = Section("gpu-matmul-tiles", PYTORCH, ("--batch=suites/matmul-tiles",), True, (("PRIMLET_VENDOR_GEMM", "0"),))

# The peers of random problems. Every other primitive has only PyTorch's.
CPU_PEERS = {"matmul": ONEDNN} | dict.fromkeys(("softmax", "reduction", "reorder", "eltwise", "binary", "lnorm"), BOTH)


def suites(on_gpu: bool) -> list[Section]:
    if on_gpu:
        return [Section(f"gpu-{name}", PYTORCH, (f"--batch=suites/{name}",), True) for name in GPU_SUITES] + [TILES]
    return [Section(name, peers, (f"--batch=suites/{name}",)) for name, peers in CPU_SUITES.items()]


def random_sections(on_gpu: bool, seed: int, count: int) -> list[Section]:
    """On a GPU, the limit is the only yardstick."""
    return [
        Section(
            f"gpu-random-{driver}" if on_gpu else f"random-{driver}",
            () if on_gpu else CPU_PEERS.get(driver, PYTORCH),
            (f"--max-ms-per-prb={20 if on_gpu else 120}", *" ".join(problems).split()),
            on_gpu,
        )
        for driver, problems in random_problems(on_gpu, seed, count).items()
        if problems
    ]
