#!/usr/bin/env python3
"""Times PyTorch beside primlet, in alternating rounds on the same data.

Run it with a Python that has PyTorch. It takes primlet-perf's arguments:

    python3 perf/peers/pytorch.py --batch=suites/masked-select

It starts primlet-perf, which reads the problems and runs this file again, with --serve, as its peer.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import os
import shutil
import socket
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

Message = dict[str, Any]
Tensors = dict[str, "torch.Tensor"]
# A call writes its outputs in place, or returns them by name.
Call = Callable[[], object]

TYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "s64": "int64",
    "s32": "int32",
    "s16": "int16",
    "s8": "int8",
    "u8": "uint8",
    "boolean": "bool",
    "f8_e4m3": "float8_e4m3fn",
    "f8_e5m2": "float8_e5m2",
    "f8_e4m3_fnuz": "float8_e4m3fnuz",
    "f8_e5m2_fnuz": "float8_e5m2fnuz",
}

# The caps of ATen, oneDNN and MKL, which PyTorch reads when it is imported.
ISA_VARIABLES = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
ISA_CAPS = {
    "baseline": ("default", "SSE41", "SSE4_2"),
    "avx2": ("avx2", "AVX2", "AVX2"),
    "avx2_vnni": ("avx2", "AVX2_VNNI", "AVX2_E1"),
    "avx512_core": ("avx512", "AVX512_CORE", "AVX512"),
    "avx512": ("avx512", "AVX512_CORE_FP16", "AVX512_E3"),
}


def masked_select_call(_op: Message, tensors: Tensors) -> Call:
    src, mask = tensors["src"], tensors["mask"]
    count = torch.masked_select(src, mask).numel()
    if count > tensors["dst"].numel():
        raise ValueError("it cannot truncate the output")
    tensors["count"].fill_(count)
    out = tensors["dst"][:count]
    return lambda: torch.masked_select(src, mask, out=out)


def function_call(step: Message, x: torch.Tensor, y: torch.Tensor | None, out: torch.Tensor) -> Call:
    name: str = step["name"]
    alpha, beta, aten = step["alpha"], step["beta"], torch._C._nn
    if name in ("add", "sub", "mul", "div", "min", "max"):
        return functools.partial(getattr(torch, {"min": "minimum", "max": "maximum"}.get(name, name)), x, y, out=out)
    if name in ("tanh", "logistic", "exp", "log", "sqrt", "abs", "square"):
        return functools.partial(getattr(torch, "sigmoid" if name == "logistic" else name), x, out=out)
    calls: dict[str, Call] = {
        "relu": lambda: aten.leaky_relu(x, alpha, out=out) if alpha else torch.clamp_min(x, 0, out=out),
        "gelu_erf": lambda: aten.gelu(x, out=out),
        "gelu_tanh": lambda: aten.gelu(x, approximate="tanh", out=out),
        "swish": lambda: aten.silu(x, out=out) if alpha == 1 else torch.mul(x, torch.sigmoid(x * alpha), out=out),
        "clip": lambda: torch.clamp(x, alpha, beta, out=out),
        "linear": lambda: torch.mul(x, alpha, out=out).add_(beta),
        "mish": lambda: torch.ops.aten.mish.out(x, out=out),
        "elu": lambda: aten.elu(x, alpha, out=out),
        "softplus": lambda: aten.softplus(x, alpha, out=out),
        "prelu": lambda: out.copy_(torch.ops.aten._prelu_kernel(x, y)),
    }
    if math.isclose(alpha, 1 / 6, rel_tol=1e-4) and beta == 0.5:  # Its own take no parameters.
        calls["hardsigmoid"] = lambda: aten.hardsigmoid(x, out=out)
        calls["hardswish"] = lambda: aten.hardswish(x, out=out)
    if name not in calls:
        raise ValueError(f"it has no function {name}")
    return calls[name]


def eltwise_call(op: Message, tensors: Tensors) -> Call:
    out, operand = tensors[op["output"]], tensors.get("operand")
    call = function_call(op, tensors["src"], operand, out)
    return (lambda: (call(), out.mul_(operand))) if op["op"] == "gated_activation" else call


def norm_call(op: Message, tensors: Tensors) -> Call:
    src, scale, shift = tensors["src"], tensors.get("scale"), tensors.get("shift")
    if shift is not None and not op["centres"]:
        raise ValueError("its rms_norm has no shift")

    def call() -> Tensors:
        x = torch.add(src, tensors["residual"], out=tensors.get("sum")) if "residual" in tensors else src
        if op["centres"]:
            return {op["output"]: torch.layer_norm(x, x.shape[-1:], scale, shift, op["epsilon"])}
        return {op["output"]: torch.rms_norm(x, x.shape[-1:], scale, op["epsilon"])}

    return call


def gather_call(_op: Message, tensors: Tensors) -> Call:
    table, indices = tensors["table"], tensors["src"].view(-1)
    out = tensors["dst"].view(-1, *table.shape[1:])
    return lambda: torch.index_select(table, 0, indices, out=out)


def top_k_call(op: Message, tensors: Tensors) -> Call:
    src, out = tensors["src"], (tensors["dst"], tensors["indices"])
    if out[1].dtype != torch.int64:
        raise ValueError("its indices are s64")
    return lambda: torch.topk(src, op["k"], op["axis"], op["largest"], out=out)


def rope_call(op: Message, tensors: Tensors) -> Call:
    src, positions, out = tensors["src"], tensors["positions"].long(), tensors[op["output"]]
    if op["rotated"] not in (0, src.shape[-1]) or out is src:
        raise ValueError("this peer turns whole rows, and not in place")
    pairs = src.shape[-1] // 2
    if "cos" in tensors:
        tables = tensors["cos"], tensors["sin"]
    else:  # Engines make these once.
        frequencies = op["base"] ** (-torch.arange(pairs, dtype=torch.float64) / pairs)
        angles = torch.arange(int(positions.max()) + 1)[:, None] * frequencies
        tables = angles.cos(), angles.sin()
    cos_table, sin_table = (table.to(src.dtype) for table in tables)
    (a, b), (out_a, out_b) = ((x[..., ::2], x[..., 1::2]) if op["interleaved"] else x.chunk(2, -1) for x in (src, out))

    def call() -> None:
        cos, sin = torch.embedding(cos_table, positions), torch.embedding(sin_table, positions)
        torch.mul(a, cos, out=out_a).addcmul_(b, sin, value=-1)
        torch.mul(b, cos, out=out_b).addcmul_(a, sin)

    return call


def quantize_call(op: Message, tensors: Tensors) -> Call:
    if op["searches"]:
        raise ValueError("this peer does not search for scales")
    src, dst, scales = tensors["src"], tensors["dst"], tensors["dst_scales"]
    if "dst_zero_points" in tensors or src.dim() != 2 or scales.shape[-1] != src.shape[-1]:
        raise ValueError("this peer takes one matrix, with scales along its columns and no zero points")
    scales = scales.view(-1, 1, src.shape[-1])
    grouped, codes = (x.unflatten(0, (len(scales), -1)) for x in (src, dst))
    wide = torch.empty_like(grouped, dtype=torch.float32)

    def call() -> None:
        largest = wide.copy_(grouped).abs_().amax(1, keepdim=True)
        scales.copy_(largest.div_(127.5))
        codes.copy_(torch.div(grouped, scales, out=wide).round_().clamp_(-128, 127))

    return call


def attention_call(op: Message, tensors: Tensors) -> Call:
    query, key, value, mask = tensors["src"], tensors["weights_key"], tensors["weights_value"], tensors.get("mask")
    causal = op["causal"] != "none"
    if "query_lengths" in tensors or "key_lengths" in tensors:
        raise ValueError("it takes no lengths")
    if op["causal"] == "bottom_right" and query.shape[2] != key.shape[2]:
        raise ValueError("its causal mask starts at the top left")
    options = {"is_causal": causal, "scale": op["scale"], "enable_gqa": query.shape[1] != key.shape[1]}
    return lambda: {"dst": torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, **options)}


def matmul_call(op: Message, tensors: Tensors) -> Call:
    src, weights, dst, bias = tensors["src"], tensors["weights"], tensors["dst"], tensors.get("bias")
    steps = [function_call(step, dst, tensors.get(step["operand"]), dst) for step in op["post_ops"]]
    if op["quantizes_src"] or any(name.endswith(("_scales", "_zero_points")) for name in tensors):
        raise ValueError("this peer takes no scales or zero points")
    if op["packed"] and weights.is_cuda:
        weights = weights.mT.contiguous().mT  # As a linear layer keeps them.

    def call() -> None:
        if bias is None:
            torch.matmul(src, weights, out=dst)
        elif dst.dim() == 2:
            torch.addmm(bias, src, weights, out=dst)
        else:
            torch.matmul(src, weights, out=dst).add_(bias)
        for step in steps:
            step()

    return call


def with_post_ops(op: Message, tensors: Tensors, first: Callable[[], torch.Tensor]) -> Call:
    """For an operator that returns a new tensor, on which the post-ops then work in place."""
    output = op.get("output", "dst")

    def call() -> Tensors:
        result = first()
        for step in op["post_ops"]:
            function_call(step, result, tensors.get(step["operand"]), result)()
        return {output: result}

    return call


def has_even_padding(op: Message, tensors: Tensors) -> bool:
    """Whether padding both ends alike gives the same windows."""
    sizes = (
        tensors["src"].shape[2:],
        tensors["dst"].shape[2:],
        op["window"],
        op["stride"],
        op["dilation"],
        op["padding"],
    )
    return all(
        (size + 2 * padding - (taps - 1) * dilation - 1) // stride + 1 == wanted
        for size, wanted, taps, stride, dilation, padding in zip(*sizes, strict=True)
    )


def convolution_call(op: Message, tensors: Tensors) -> Call:
    src, weights, padding, extra = tensors["src"], tensors["weights"], op["padding"], [0] * len(op["padding"])
    if any(name.endswith(("_scales", "_zero_points")) for name in tensors):
        raise ValueError("this peer takes no scales or zero points")
    if op["packed"] and src.stride(1) == 1:
        weights = weights.movedim(1, -1).contiguous().movedim(-1, 1)  # As a channels-last model keeps them.
    bias = tensors["bias"].to(src.dtype) if "bias" in tensors else None
    sides: list[int] = []
    if op["transposed"]:
        extra = [
            before - after + more
            for before, after, more in zip(padding, op["padding_end"], op["output_padding"], strict=True)
        ]
    elif not has_even_padding(op, tensors):
        sides = [side for pair in zip(padding[::-1], op["padding_end"][::-1], strict=True) for side in pair]
        padding = extra
    options = (op["stride"], padding, op["dilation"], op["transposed"], extra, op["groups"])
    return with_post_ops(
        op,
        tensors,
        lambda: torch.convolution(torch.nn.functional.pad(src, sides) if sides else src, weights, bias, *options),
    )


def pooling_call(op: Message, tensors: Tensors) -> Call:
    src, sizes, is_max = tensors["src"], tensors["dst"].shape[2:], op["algorithm"] == "max"
    name = f"{'max' if is_max else 'avg'}_pool{len(sizes)}d"
    if "window" not in op:
        adaptive = getattr(torch.nn.functional, f"adaptive_{name}")
        return lambda: {"dst": adaptive(src, sizes)}
    if not has_even_padding(op, tensors) or (not is_max and max(op["dilation"]) > 1):
        raise ValueError("it pads both ends alike, and only its max has a dilation")
    last = {"dilation": op["dilation"]} if is_max else {"count_include_pad": op["algorithm"] != "average"}
    pool = functools.partial(getattr(torch.nn.functional, name), src, op["window"], op["stride"], op["padding"], **last)
    return lambda: {"dst": pool()}


def resampling_call(op: Message, tensors: Tensors) -> Call:
    src, sizes, coordinates = tensors["src"], tensors["dst"].shape[2:], op["coordinates"]
    linear = ("linear", "bilinear", "trilinear")[len(sizes) - 1]
    modes = {
        ("nearest", "asymmetric"): ("nearest", None),
        ("nearest", "half_pixel"): ("nearest-exact", None),
        ("linear", "half_pixel"): (linear, False),
        ("linear", "align_corners"): (linear, True),
    }
    if (op["algorithm"], coordinates) not in modes:
        raise ValueError(f"its {op['algorithm']} has no {coordinates}")
    mode, aligned = modes[op["algorithm"], coordinates]
    return lambda: {"dst": torch.nn.functional.interpolate(src, sizes, mode=mode, align_corners=aligned)}


def group_norm_call(op: Message, tensors: Tensors) -> Call:
    src, scale, shift = tensors["src"], tensors.get("scale"), tensors.get("shift")
    return with_post_ops(op, tensors, lambda: torch.group_norm(src, op["groups"], scale, shift, op["epsilon"]))


def reduction_call(op: Message, tensors: Tensors) -> Call:
    src, dst, axes = tensors["src"], tensors["dst"], op["axes"]
    common = {"dim": axes, "keepdim": True, "out": dst}
    one_axis = {**common, "dim": axes[0]} if len(axes) == 1 else {"out": dst.view(())} if dst.numel() == 1 else {}
    calls: dict[str, Call] = {
        "sum": lambda: torch.sum(src, dtype=dst.dtype, **common),
        "mean": lambda: torch.mean(src, dtype=dst.dtype, **common),
        "max": lambda: torch.amax(src, **common),
        "min": lambda: torch.amin(src, **common),
        "l1": lambda: torch.linalg.vector_norm(src, 1, dtype=dst.dtype, **common),
        "l2": lambda: torch.linalg.vector_norm(src, 2, dtype=dst.dtype, **common),
        "sum_of_squares": lambda: torch.linalg.vector_norm(src, 2, dtype=dst.dtype, **common).square_(),
        "mul": lambda: torch.prod(src, dtype=dst.dtype, **one_axis),
        "argmax": lambda: torch.argmax(src, **one_axis),
        "argmin": lambda: torch.argmin(src, **one_axis),
    }
    return calls[op["algorithm"]]


def softmax_call(op: Message, tensors: Tensors) -> Call:
    src, out, axis = tensors["src"], tensors[op["output"]], op["axis"]
    if "gradient" not in tensors:
        forward = torch._log_softmax if op["log"] else torch._softmax
        return lambda: forward(src, axis, False, out=out)
    if op["log"]:
        return lambda: torch._log_softmax_backward_data(tensors["gradient"], src, axis, out.dtype, out=out)
    return lambda: torch._softmax_backward_data(tensors["gradient"], src, axis, out.dtype, grad_input=out)


@functools.cache
def compiled_cast(fp8: torch.dtype) -> Callable[..., Tensors]:
    largest = torch.finfo(fp8).max

    def cast(src: torch.Tensor, scale: torch.Tensor, amax: torch.Tensor) -> Tensors:
        wide = src.float()
        codes = (wide * scale).clamp(-largest, largest).to(fp8)
        most = torch.maximum(amax, wide.abs().max())
        return {"dst": codes, "dst_transposed": codes.t().contiguous(), "amax": most, "scale_inverse": 1 / scale}

    compiled: Callable[..., Tensors] = torch.compile(cast, dynamic=False, fullgraph=True)
    torch._dynamo.config.recompile_limit = 1000  # Once for each shape, and never back to eager.
    return compiled


def cast_transpose_call(_op: Message, tensors: Tensors) -> Call:
    if tensors["src"].is_cuda:
        cast = compiled_cast(tensors["dst"].dtype)
        return lambda: cast(tensors["src"], tensors["scale"], tensors["amax"])
    src, dst, scale, amax = tensors["src"], tensors["dst"], tensors["scale"], tensors["amax"]
    crossed = tensors["dst_transposed"].view(torch.uint8)
    largest = torch.finfo(dst.dtype).max
    wide = torch.empty(src.shape, dtype=torch.float32)

    def call() -> None:
        low, high = torch.aminmax(wide.copy_(src))
        torch.maximum(amax, torch.maximum(-low, high), out=amax)
        dst.copy_(wide.mul_(scale).clamp_(-largest, largest))
        crossed.copy_(dst.view(torch.uint8).t())
        torch.reciprocal(scale, out=tensors["scale_inverse"])

    return call


def reorder_call(_op: Message, tensors: Tensors) -> Call:
    if len(tensors) > 2:
        raise ValueError("this peer takes no scales or zero points")
    return lambda: tensors["dst"].copy_(tensors["src"])


OPERATIONS = {
    "masked_select": masked_select_call,
    "matmul": matmul_call,
    "reduction": reduction_call,
    "softmax": softmax_call,
    "cast_transpose": cast_transpose_call,
    "reorder": reorder_call,
    "eltwise": eltwise_call,
    "binary": eltwise_call,
    "gated_activation": eltwise_call,
    "norm": norm_call,
    "gather": gather_call,
    "top_k": top_k_call,
    "rope": rope_call,
    "quantize": quantize_call,
    "attention": attention_call,
    "convolution": convolution_call,
    "pooling": pooling_call,
    "resampling": resampling_call,
    "group_norm": group_norm_call,
}


def wait_until_pool_sleeps() -> None:
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.0005:
            return


def precision_for(math_mode: str | None, on_gpu: bool) -> str:
    """On the CPU, primlet's tf32 keeps more bits than any of PyTorch's faster modes."""
    return "medium" if math_mode == "bf16" else "high" if math_mode == "tf32" and on_gpu else "highest"


class Problem:
    """One problem, bound to each of its sets of tensors."""

    def __init__(self, request: Message, spans: Tensors) -> None:
        torch.set_num_threads(request["threads"])
        torch.set_float32_matmul_precision(precision_for(request["op"].get("math"), spans["src"].is_cuda))
        self.outputs = [spans[spec["name"]] for spec in request["tensors"] if spec["output"]]
        self.bound: list[tuple[Call, torch.Tensor]] = []
        for index in range(request["sets"]):
            own, tensors = {}, {}
            for spec in request["tensors"]:
                name = spec["name"]
                own[name] = spans[name].clone() if index > 0 and spec["rotates"] else spans[name]
                elements = own[name].view(getattr(torch, TYPES[spec["type"]]))
                tensors[name] = elements.as_strided(spec["shape"], spec["strides"])
            if index == 0:
                self.first = tensors
            self.bound.append((OPERATIONS[request["op"]["op"]](request["op"], tensors), own["src"]))
        self.turns = itertools.cycle(self.bound)

    def run_once(self) -> None:
        if isinstance(results := self.bound[0][0](), dict):
            for name, result in results.items():
                self.first[name].copy_(result)

    def time_calls(self, seconds: float, fresh: bool) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            call, src = next(self.turns)
            if fresh:
                src.bitwise_or_(0)
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return times

    def time_round(self, request: Message) -> float:
        if request["warm"] > 0:
            self.time_calls(request["warm"], request["fresh"])
        seconds = statistics.median(self.time_calls(request["timed"], request["fresh"]))
        wait_until_pool_sleeps()
        return seconds


class GpuProblem(Problem):
    """Timed with events, as replays of a graph that holds a call for each set."""

    def __init__(self, request: Message, spans: Tensors) -> None:
        torch.cuda.set_device(request["device"])
        super().__init__(request, {name: span.cuda() for name, span in spans.items()})
        self.calls = [call for call, _ in self.bound] * math.ceil(8 / len(self.bound))
        self.waits_for_gpu = request["op"]["op"] == "masked_select"  # For its count, which no graph can do.
        self.graph: torch.cuda.CUDAGraph | None = None
        self.results: list[object] = []

    def replay(self) -> None:
        if self.waits_for_gpu:
            self.results = [call() for call in self.calls]
            return
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.results = [call() for call in self.calls]  # Kept, so that returned outputs rotate too.
        self.graph.replay()

    def time_calls(self, seconds: float, fresh: bool) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            self.replay()  # Keeps the GPU busy while the timed one is on its way.
            start.record()
            self.replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) / 1000 / len(self.calls))
        return times


class Server:
    """Answers primlet-perf on the socket that is this process's standard input."""

    def __init__(self) -> None:
        self.channel = socket.socket(fileno=0).makefile("rwb")
        self.problem: Problem | None = None

    def reply(self, message: Message, tensors: tuple[torch.Tensor, ...] = ()) -> None:
        self.channel.write(json.dumps(message).encode() + b"\n")
        for tensor in tensors:
            self.channel.write(tensor.cpu().numpy().data)
        self.channel.flush()

    def read_span(self, size: int) -> torch.Tensor:
        span = torch.empty(size, dtype=torch.uint8)
        self.channel.readinto(span.numpy().data)
        return span

    def answer(self, request: Message) -> None:
        if request["do"] == "bind" or self.problem is None:
            self.problem = None  # Frees the last one's tensors first.
            spans = {spec["name"]: self.read_span(spec["bytes"]) for spec in request["tensors"]}
            self.problem = (Problem if request["device"] == "cpu" else GpuProblem)(request, spans)
            self.reply({})
        elif request["do"] == "run":
            self.problem.run_once()
            self.reply({}, tuple(self.problem.outputs))
        else:
            self.reply({"seconds": self.problem.time_round(request)})

    def serve(self, isa: str) -> None:
        global torch
        os.environ.update(zip(ISA_VARIABLES, ISA_CAPS.get(isa, ()), strict=False))
        # LLVM's OpenMP would spin for 200 ms after each turn. Within one, its threads never wait this long.
        os.environ.setdefault("KMP_BLOCKTIME", "20")
        try:
            import torch
        except ImportError as error:
            self.reply({"error": str(error)})
            return
        torch.set_grad_enabled(False)
        self.reply({"version": torch.__version__})
        while line := self.channel.readline():
            try:
                self.answer(json.loads(line))
            except (KeyError, RuntimeError, TypeError, ValueError) as error:
                self.reply({"error": f"{type(error).__name__}: {error}".splitlines()[0]})


def launch(arguments: list[str]) -> None:
    here = Path(__file__).resolve().parent
    built, installed = here / "../../build/bin", here / "../../../bin"
    tool = shutil.which("primlet-perf", path=os.pathsep.join([str(built), str(installed), *os.get_exec_path()]))
    if tool is None:
        sys.exit("primlet-perf is not built or not on PATH; run scripts/run first")
    os.environ["PRIMLET_PERF_PYTHON"] = sys.executable
    os.execv(tool, [tool, "--mode=P", "--peer=pytorch", *arguments])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        Server().serve(sys.argv[2])
    else:
        launch(sys.argv[1:])
