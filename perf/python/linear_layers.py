"""Times encoders in PyTorch, unchanged and with a packed Matmul for each nn.Linear, in alternating rounds."""

from __future__ import annotations

import argparse
import copy
import statistics
import time

import torch
from transformers import BertConfig, BertModel

import primlet

MODELS = {
    "BERT-base": BertConfig(),
    "MiniLM": BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
}


class PackedLinear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        weights, self.bias = linear.weight.detach().T, linear.bias.detach()
        rows = ("f32", (None, linear.in_features))
        self.product = primlet.Matmul(primlet.Engine(), src=rows, weights=weights, bias=self.bias)
        self.packed = self.product.pack_weights(None, weights)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.product.execute(src=x.reshape(-1, x.shape[-1]), weights=self.packed, bias=self.bias)
        return y.view(*x.shape[:-1], -1)


def with_packed_layers(model: torch.nn.Module) -> torch.nn.Module:
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, PackedLinear(child))
    return model


def median_seconds(model: torch.nn.Module, ids: torch.Tensor, calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        model(ids)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    print(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads of {primlet.Engine().model}")
    for name, config in MODELS.items():
        plain = BertModel(config).eval()
        models = plain, with_packed_layers(plain)
        ids = torch.randint(config.vocab_size, (options.batch, options.length))
        torch.testing.assert_close(*(model(ids).last_hidden_state for model in models), rtol=0, atol=1e-4)
        rounds = [[median_seconds(model, ids, 3) for model in models] for _ in range(options.rounds)]
        theirs, ours = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
        speedup = statistics.median(before / after for before, after in rounds)
        print(f"{name}: {theirs:.2f} ms unchanged, {ours:.2f} ms with primlet, {speedup:.2f}x")


if __name__ == "__main__":
    main()
