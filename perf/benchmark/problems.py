"""Seeded random problems for primlet-perf: the sizes and layouts on which a plan or a kernel may stumble."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence

FLOATS = {"f32": 6, "bf16": 3, "f16": 1}


def next_prime(size: int) -> int:
    return next(n for n in range(max(size, 2), 2 * size + 3) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def joined(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


class Draw:
    """Each method that returns a string draws one problem."""

    def __init__(self, seed: str, on_gpu: bool) -> None:
        self.random = random.Random(seed)
        self.on_gpu = on_gpu

    def choose(self, **weights: int) -> str:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def between(self, low: float, high: float) -> float:
        """Every order of magnitude is as likely."""
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def size_near(self, wanted: float) -> int:
        power: int = 2 ** max(round(math.log2(wanted)), 0)
        size = max(round(wanted), 1)
        kinds = {
            "prime": next_prime(size),
            "power": power,
            "neighbour": max(power + self.random.choice((-1, 1)), 1),
            "round": size if size < 64 else size // 64 * 64,
            "any": size,
        }
        return kinds[self.choose(prime=2, power=3, neighbour=2, round=2, any=1)]

    def shape(self, rank: int = 0) -> list[int]:
        """From 4 KB to 64 MB in f32, or from 4 MB to 256 MB on a GPU; tall, flat or square."""
        elements = self.between(2**20, 2**26) if self.on_gpu else self.between(2**10, 2**24)
        shares = [self.random.uniform(0.1, 1) for _ in range(rank or self.random.choice((2, 2, 2, 3)))]
        return [self.size_near(elements ** (share / sum(shares))) for share in shares]

    def layout(self, shape: Sequence[int], tag: str = "stag", other_tensors: int = 1) -> str:
        """Of the first tensor: dense, with its last two axes swapped, or with gaps between its rows."""
        kind = self.choose(dense=7, transposed=2 if tag else 0, strided=1)
        if kind == "transposed":
            axes = "abcd"[: len(shape)]
            return f"--{tag}={axes[:-2]}{axes[-1]}{axes[-2]}"
        if kind == "strided":
            padded = [*shape[:-1], shape[-1] + self.random.choice((1, 16, shape[-1]))]
            strides = [math.prod(padded[axis + 1 :]) for axis in range(len(shape))]
            return f"--strides={joined(strides)}{':' * other_tensors}"
        return ""

    def matmul(self) -> str:
        types = self.choose(**{"f32": 5, "bf16": 3, "f16" if self.on_gpu else "u8:s8:f32": 2})
        batch = [self.size_near(self.between(2, 256))] if self.choose(single=4, batched=1) == "batched" else []
        while True:
            m, k, n = (self.size_near(self.between(low, 8192)) for low in (1, 4, 4))
            products = math.prod(batch) * m * k * n
            if 2**14 <= products <= 2**32 and products // min(m, k, n) <= 2**25:
                break
        plain, swapped = ("abc", "acb") if batch else ("ab", "ba")
        weights = self.choose(**{"any": 6, plain: 2, swapped: 2})
        extras = self.choose(**{"": 2, "--bia-dt=f32": 0 if batch else 1})
        shapes = f"{joined([*batch, m, k])}:{joined([*batch, k, n])}"
        return f"--dt={types} --wtag={weights} {self.layout([*batch, m, k], other_tensors=2)} {extras} {shapes}"

    def masked_select(self) -> str:
        shape = self.shape(2)
        mask = self.random.choices((shape, [shape[0], 1], [1, shape[1]]), (8, 1, 1))[0]
        density = self.random.choice((0.01, 0.1, 0.5, 0.9))
        options = f"--dt={self.choose(f32=6, bf16=2, u8=1, f64=1)} --density={density} {self.layout(shape, '', 2)}"
        return f"{options} {joined(shape)}:{joined(mask)}"

    def reduction(self) -> str:
        shape = self.shape()
        algorithm = self.choose(sum=5, mean=1, max=2, norm_lp_sum=1, argmax=1)
        count = 1 if algorithm == "argmax" else self.random.choice((1, 1, 1, 2))
        axes = self.random.sample(range(len(shape)), count)
        kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
        kind = self.choose(**FLOATS)
        return f"--alg={algorithm} --sdt={kind} --ddt={kind} {self.layout(shape)} {joined(shape)}:{joined(kept)}"

    def softmax(self) -> str:
        shape, kind = self.shape(), self.choose(**FLOATS)
        axis = len(shape) - int(self.choose(**{"1": 3, "2": 1}))
        options = f"--dir={self.choose(FWD_I=3, BWD_D=1)} --alg={self.choose(SOFTMAX=3, LOGSOFTMAX=1)} --axis={axis}"
        return f"{options} --sdt={kind} --ddt={kind} {self.layout(shape)} {joined(shape)}"

    def cast_transpose(self) -> str:
        shape = self.shape(2)
        types = f"--sdt={self.choose(f32=1, bf16=1, f16=1)} --ddt={self.choose(f8_e4m3=3, f8_e5m2=1)}"
        return f"{types} {self.layout(shape, '', 2)} {joined(shape)}"

    def reorder(self) -> str:
        shape = self.shape(self.random.choice((2, 2, 3, 4)))
        pairs = {"f32 f32": 4, "bf16 bf16": 1, "u8 u8": 1, "f32 bf16": 2, "bf16 f32": 1, "f32 f16": 1, "u8 f32": 1}
        source, target = self.choose(**pairs).split()
        order = "".join(self.random.sample("abcd"[: len(shape)], len(shape)))
        return f"--sdt={source} --ddt={target} {self.layout(shape, '')} --dtag={order} {joined(shape)}"

    def quantize(self) -> str:
        k, n = self.shape(2)
        group = self.random.choice((0, 32, 128))
        scales = f"--attr-scales=dst:per_ocic:f32:{group}x1" if group else ""
        k = -(-k // group) * group if group else k
        return f"--sdt={self.choose(**FLOATS)} {scales} {self.layout([k, n])} {k}x{n}"

    def eltwise(self) -> str:
        shape = self.shape()
        names = ("relu", "gelu_erf", "gelu_tanh", "swish --alpha=1", "tanh", "logistic", "exp", "log", "sqrt")
        options = f"--alg={self.random.choice(names)} --dt={self.choose(**FLOATS)} {self.layout(shape, 'tag')}"
        return f"{options} {joined(shape)}"

    def binary(self) -> str:
        shape, kind = self.shape(), self.choose(**FLOATS)
        operand = [self.random.choice((size, size, 1)) for size in shape]
        options = f"--alg={self.choose(add=3, mul=2, div=1, max=1)} --sdt={kind} --ddt={kind}"
        return f"{options} {self.layout(shape, 'stag', 2)} {joined(shape)}:{joined(operand)}"

    def gated_activation(self) -> str:
        shape, kind = self.shape(2), self.choose(**FLOATS)
        options = f"--alg={self.choose(swish=3, gelu_tanh=1)} --sdt={kind} --ddt={kind} {self.layout(shape, '', 2)}"
        return f"{options} {joined(shape)}:{joined(shape)}"

    def lnorm(self) -> str:
        shape, kind = self.shape(), self.choose(**FLOATS)
        options = f"--flags={self.choose(CH=3, CM=2)} --dt={kind} --ss_dt={kind} {self.layout(shape, 'tag')}"
        return f"{options} {joined(shape)}"

    def gather(self) -> str:
        count, width = self.shape(2)
        table = [self.size_near(self.between(2, max(2**24 / width, 2))), width]
        return f"--dt={self.choose(**FLOATS)} {self.layout(table, 'tag', 0)} {joined(table)}:{count}"

    def scatter(self) -> str:
        tokens, heads = self.size_near(self.between(1, 2048)), self.size_near(self.between(1, 32))
        row, page = f"{heads}x{self.random.choice((64, 80, 128))}", self.random.choice((1, 16, 32))
        options = f"--dt={self.choose(**FLOATS)}:{self.choose(**FLOATS)} --dtag={self.choose(abcd=1, acbd=1)}"
        return f"{options} --run={page} {tokens}x{row}:{4096 // page}x{page}x{row}"

    def top_k(self) -> str:
        shape = self.shape(2)
        k = min(self.size_near(self.between(1, 200)), shape[-1])
        return f"--dt={self.choose(**FLOATS)} --k={k} {self.layout(shape, 'tag', 0)} {joined(shape)}"

    def rope(self) -> str:
        size = self.random.choice((32, 64, 64, 80, 96, 128, 128, 256))
        heads, length = self.size_near(self.between(1, 64)), self.size_near(self.between(1, 1024))
        options = f"--alg={self.choose(half_split=2, interleaved=1)} --table-rows={self.random.choice((0, 4096))}"
        layout = self.choose(abcd=1, acbd=1)
        return f"{options} --dt={self.choose(**FLOATS)} --tag={layout} 1x{heads}x{length}x{size}:{length}"

    def attention(self) -> str:
        while True:
            batch, key_heads, keys = (self.size_near(self.between(1, high)) for high in (8, 16, 8192))
            heads, size = key_heads * self.random.choice((1, 1, 3, 4)), self.size_near(self.between(16, 200))
            queries = self.random.choice((1, keys, keys, self.size_near(self.between(1, keys + 1))))
            if 2**14 <= batch * heads * queries * keys * size <= 2**31 and batch * key_heads * keys * size <= 2**24:
                break
        mask = self.choose(**{"": 3, "--causal=top_left": 2 if queries == keys else 0, "--mask-dt=boolean": 1})
        shapes = f"{batch}x{heads}x{queries}x{size}:{batch}x{key_heads}x{keys}x{size}"
        return f"--dt={self.choose(**FLOATS)} --tag={self.choose(abcd=2, acbd=1)} {mask} {shapes}"


ON_GPU = (Draw.matmul, Draw.masked_select, Draw.reduction, Draw.softmax, Draw.cast_transpose, Draw.reorder)
ONLY_ON_CPU = (
    Draw.quantize,
    Draw.eltwise,
    Draw.binary,
    Draw.gated_activation,
    Draw.lnorm,
    Draw.gather,
    Draw.scatter,
    Draw.top_k,
    Draw.rope,
    Draw.attention,
)


def random_problems(on_gpu: bool, seed: int, count: int) -> dict[str, list[str]]:
    """By driver. More problems start with the same ones."""
    methods: tuple[Callable[[Draw], str], ...] = ON_GPU if on_gpu else ON_GPU + ONLY_ON_CPU
    problems = {}
    for method in methods:
        driver = method.__name__.replace("_", "-")
        draw = Draw(f"{driver} {seed}", on_gpu)
        problems[driver] = [" ".join(f"--{driver} --reset {method(draw)}".split()) for _ in range(count)]
    return problems
