"""The classes of an attention layer."""

from __future__ import annotations

from typing import Any

from primlet._core import Engine, Stream
from primlet._primitive import Primitive
from primlet._types import Array, Causal, Description, MathMode, Pairing


class Rope(Primitive):
    """Rotary position embedding."""

    def __init__(
        self,
        engine: Engine,
        *,
        src: Description,
        positions: Description,
        dst: Description = None,
        cos: Description = None,
        sin: Description = None,
        pairing: Pairing = "half_split",
        base: float = 10000.0,
        rotated: int = 0,
    ) -> None:
        tensors = {"src": src, "positions": positions, "dst": dst, "cos": cos, "sin": sin}
        super().__init__(engine, "rope", tensors, {"pairing": pairing, "base": base, "rotated": rotated})

    def execute(
        self,
        stream: Stream | None = None,
        *,
        src: Array,
        positions: Array,
        cos: Array | None = None,
        sin: Array | None = None,
        dst: Array | None = None,
    ) -> Any:
        inputs = {"src": src, "positions": positions, "cos": cos, "sin": sin}
        return self._handle.execute(stream, inputs, {"dst": dst})


class Attention(Primitive):
    """dst = softmax(scale * query @ key.mT + mask) @ value, on [batch, heads, length, size]. `math` says how much
    precision the two products may give up for speed. The other keywords are those of the function `attention`."""

    def __init__(
        self,
        engine: Engine,
        *,
        query: Description,
        key: Description,
        value: Description,
        dst: Description = None,
        mask: Description = None,
        query_lengths: Description = None,
        key_lengths: Description = None,
        query_offsets: Description = None,
        key_offsets: Description = None,
        page_table: Description = None,
        key_scales: Description = None,
        value_scales: Description = None,
        alibi_slopes: Description = None,
        sinks: Description = None,
        log_sum_exp: Description = None,
        causal: Causal = None,
        window: int | None = None,
        lookahead: int | None = None,
        scale: float | None = None,
        soft_cap: float | None = None,
        math: MathMode = "strict",
        invariant: bool = False,
    ) -> None:
        tensors = {
            "query": query,
            "key": key,
            "value": value,
            "dst": dst,
            "mask": mask,
            "query_lengths": query_lengths,
            "key_lengths": key_lengths,
            "query_offsets": query_offsets,
            "key_offsets": key_offsets,
            "page_table": page_table,
            "key_scales": key_scales,
            "value_scales": value_scales,
            "alibi_slopes": alibi_slopes,
            "sinks": sinks,
            "log_sum_exp": log_sum_exp,
        }
        options = {
            "causal": causal,
            "window": window,
            "lookahead": lookahead,
            "scale": scale,
            "soft_cap": soft_cap,
            "math": math,
            "invariant": bool(invariant),
        }
        super().__init__(engine, "attention", tensors, options)

    def execute(
        self,
        stream: Stream | None = None,
        *,
        query: Array,
        key: Array,
        value: Array,
        mask: Array | None = None,
        query_lengths: Array | None = None,
        key_lengths: Array | None = None,
        query_offsets: Array | None = None,
        key_offsets: Array | None = None,
        page_table: Array | None = None,
        key_scales: Array | float | None = None,
        value_scales: Array | float | None = None,
        alibi_slopes: Array | None = None,
        sinks: Array | None = None,
        dst: Array | None = None,
        log_sum_exp: Array | None = None,
    ) -> Any:
        """Returns dst, or (dst, log_sum_exp) if it was created with log_sum_exp="f32"."""
        inputs = {
            "query": query,
            "key": key,
            "value": value,
            "mask": mask,
            "query_lengths": query_lengths,
            "key_lengths": key_lengths,
            "query_offsets": query_offsets,
            "key_offsets": key_offsets,
            "page_table": page_table,
            "key_scales": key_scales,
            "value_scales": value_scales,
            "alibi_slopes": alibi_slopes,
            "sinks": sinks,
        }
        outputs = {"dst": dst}
        if log_sum_exp is not None or "log_sum_exp" in self._recipe.tensors:
            outputs["log_sum_exp"] = log_sum_exp
        return self._handle.execute(stream, inputs, outputs)
