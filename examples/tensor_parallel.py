#!/usr/bin/env python3
"""Shards a transformer block over two processes with PyTorch's tensor parallelism, and compiles it for primlet.

Each rank multiplies its own shards on primlet, and PyTorch's collectives add up the results. The script starts both
ranks itself, on this machine. Across machines, launch `run` with torchrun instead.
"""

from __future__ import annotations

import os
import tempfile

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional

import primlet.torch

RANKS, WIDTH, HEAD_SIZE = 2, 256, 32


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.feed_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, 4 * WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # A rank holds only some of the heads, so their number is left open.
        y = self.attention_norm(x)
        q, k, v = (each(y).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2) for each in (self.query, self.key, self.value))
        x = x + self.output(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        y = self.feed_norm(x)
        return x + self.down(functional.silu(self.gate(y)) * self.up(y))


@torch.no_grad()
def run() -> None:
    torch.manual_seed(0)  # Every rank makes the same model and input.
    model, x = Block().eval(), torch.randn(2, 24, WIDTH)
    expected = model(x)

    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "gate", "up")}
    plan |= {name: RowwiseParallel() for name in ("output", "down")}
    parallelize_module(model, init_device_mesh("cpu", (dist.get_world_size(),)), plan)
    compiled = torch.compile(model, backend="primlet")

    with primlet.torch.profile() as report:
        result = compiled(x)
    torch.testing.assert_close(result, expected)
    if dist.get_rank() == 0:
        print(report)
        print("The sharded model matches the whole one.")


def start_rank(rank: int, folder: str) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // RANKS))
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    run()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as meeting_place:
        torch.multiprocessing.spawn(start_rank, (meeting_place,), nprocs=RANKS)
