"""Answers the requests of primlet-perf."""

import io
import json

import torch

from .calls import Message
from .timing import GpuProblem, Problem


class Server:
    """Each message is a line of JSON, and tensors follow theirs as raw bytes."""

    def __init__(self, channel: io.BufferedRWPair) -> None:
        self.channel = channel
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

    def serve(self) -> None:
        torch.set_grad_enabled(False)
        self.reply({"version": torch.__version__})
        while line := self.channel.readline():
            try:
                self.answer(json.loads(line))
            except (KeyError, RuntimeError, TypeError, ValueError) as error:
                self.reply({"error": f"{type(error).__name__}: {error}".splitlines()[0]})
