"""Binds a problem to its tensors, and times its calls."""

import itertools
import math
import statistics
import time

import torch

from .calls import Call, Message, Tensors
from .operations import call_for, tensor_in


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
                tensors[name] = tensor_in(own[name], spec)
            if index == 0:
                self.first = tensors
            self.bound.append((call_for(request["op"], tensors), own["src"]))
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
