"""Merges steps with the steps that feed them, and drops copies that nothing needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from primlet.torch._nodes import is_written
from primlet.torch._steps import CONVOLUTIONS, Plan, Step
from primlet.torch._views import View, through

_NORMS = ("layer_norm", "rms_norm")
_WITH_POST_OPS = ("matmul", *CONVOLUTIONS, "group_norm")
_OF_IMAGES = (*CONVOLUTIONS, "pooling", "resampling", "group_norm")
_COMMUTATIVE = ("add", "mul", "min", "max")


def fuse(plan: Plan) -> None:
    read_through_copies(plan)
    _merge_into_producers(plan)
    _add_within_norms(plan)


def read_through_copies(plan: Plan) -> None:
    """Drops a copy, or a conversion to f32, if all its readers can read its source instead."""
    readers, writers = plan.readers(), plan.writers()
    current = {step: step for step in plan.steps}
    dropped = []
    for original in list(current):
        copy = current[original]
        if copy.op != "reorder" or copy["dst"].buffer in plan.visible or len(writers[copy["dst"].buffer]) > 1:
            continue
        source = copy["src"].buffer.node
        if copy["dst"].dtype not in (copy["src"].dtype, torch.float32) or (source and is_written(source)):
            continue
        changed = {reader: _reading_through(current[reader], copy) for reader in readers[copy["dst"].buffer]}
        if all(step is not None and step.objection is None for step in changed.values()):
            current |= {reader: step for reader, step in changed.items() if step is not None}
            dropped.append(original)
    plan.substitute({original: [step] for original, step in current.items()} | {step: [] for step in dropped})


def _reading_through(reader: Step, copy: Step) -> Step | None:
    for name, view in reader.inputs.items():
        if view.buffer is copy["dst"].buffer:
            direct = through(view, copy["dst"], copy["src"])
            # A copy that makes rows dense is cheaper than reading them with gaps. Products pack either way.
            if direct is None or (reader.op != "matmul" and _is_harder(reader, direct, view)):
                return None
            reader = reader.having(**{name: direct})
    return reader


def _is_harder(step: Step, view: View, than: View) -> bool:
    if step.op in _OF_IMAGES and view.rank > 2:
        return view.inner_axis != 1 and not view.has_dense_rows
    return than.has_dense_rows and not view.has_dense_rows


def _merge_into_producers(plan: Plan) -> None:
    """The merged step takes the later place, where all the operands are ready."""
    readers, writers = plan.readers(), plan.writers()
    changes: dict[Step, list[Step]] = {}
    for consumer in plan.steps:
        for name, view in consumer.inputs.items():
            buffer = view.buffer
            if buffer in plan.visible or len(readers[buffer]) != 1 or len(writers[buffer]) != 1 or not view.is_whole:
                continue
            original = writers[buffer][0]
            [producer] = changes.get(original, [original])
            # Another output may be read before the later place.
            is_only_output = len(producer.outputs) == 1 and producer["dst"].buffer is buffer
            fits = is_only_output and view.shape == consumer["dst"].shape
            merged = _merged(producer, consumer, name) if fits else None
            if merged is not None:
                changes |= {original: [], consumer: [merged]}
                break
    plan.substitute(changes)


def _merged(producer: Step, consumer: Step, name: str) -> Step | None:
    def aligned(view: View) -> View | None:
        """One of the consumer's tensors, indexed as the producer's dst is."""
        return through(producer["dst"], consumer[name], view.expanded(consumer["dst"].shape))

    dst = aligned(consumer["dst"]) if producer["dst"].is_whole else None
    if dst is None or _is_harder(producer, dst, producer["dst"]):
        return None
    for merge in (_with_copy, _with_post_op, _with_scale_or_shift, _with_shift_of_channels):
        for merged in merge(producer.having(dst=dst), consumer, name, aligned):
            if merged.objection is None:
                return merged
    return None


_Align = Callable[[View], View | None]


def _with_copy(producer: Step, consumer: Step, name: str, aligned: _Align) -> Iterator[Step]:
    """A result that was rounded to 16 bits must stay so."""
    if consumer.op == "reorder" and consumer["src"].dtype in (consumer["dst"].dtype, torch.float32):
        yield producer


def _with_post_op(producer: Step, consumer: Step, name: str, aligned: _Align) -> Iterator[Step]:
    if producer.op not in _WITH_POST_OPS or consumer.op not in ("eltwise", "binary"):
        return
    extended = replace(producer, post_ops=(*producer.post_ops, consumer.options["function"]))
    if consumer.op == "eltwise":
        yield extended
    elif (operand := _other_operand(consumer, name, aligned)) is not None:
        yield extended.having(**{f"post_op{len(producer.post_ops)}": operand})


def _with_scale_or_shift(producer: Step, consumer: Step, name: str, aligned: _Align) -> Iterator[Step]:
    if producer.op not in _NORMS or consumer.op != "binary" or "shift" in producer.tensors:
        return
    role = {"mul": "scale", "add": "shift"}.get(consumer.options["function"])
    operand = _other_operand(consumer, name, aligned)
    if role and role not in producer.tensors and operand and operand.shape == producer["dst"].shape[-1:]:
        yield producer.having(**{role: operand})


def _with_shift_of_channels(producer: Step, consumer: Step, name: str, aligned: _Align) -> Iterator[Step]:
    """A scale and a shift of each channel are a depthwise convolution of one tap, which is one pass with post-ops."""
    if [step.options["function"] for step in (producer, consumer) if step.op == "binary"] != ["mul", "add"]:
        return
    src, dst, scale = producer["src"], producer["dst"], producer["operand"].unexpanded()
    shift = _other_operand(consumer, name, aligned)
    if shift is None or src.shape != dst.shape or src.rank < 3 or not src.inner_axis == dst.inner_axis == 1:
        return
    if scale.shape == shift.shape == (channels := src.shape[1], *[1] * (src.rank - 2)) and isinstance(channels, int):
        tensors = {"src": src, "weights": scale.unsqueezed(1), "bias": shift.axes([0]), "dst": dst}
        yield Step("convolution", tensors, {"groups": channels, "math": "strict"})


def _other_operand(binary: Step, name: str, aligned: _Align) -> View | None:
    if name != "src" and binary.options["function"] not in _COMMUTATIVE:
        return None
    operand = aligned(binary["operand" if name == "src" else "src"])
    return operand and operand.unexpanded()


def _add_within_norms(plan: Plan) -> None:
    """A sum that no product took as a post-op becomes the residual of the norm that first reads it."""
    readers, writers = plan.readers(), plan.writers()
    changes: dict[Step, list[Step]] = {}
    for norm in plan.steps:
        total = norm["src"].buffer if norm.op in _NORMS else None
        if total is None or total in plan.visible or len(writers[total]) != 1 or readers[total][0] is not norm:
            continue
        [add] = writers[total]
        if add.op != "binary" or add.options["function"] != "add" or not norm["src"].is_whole:
            continue
        src, residual = (through(norm["src"], add["dst"], add[each].expanded(add["dst"].shape)) for each in add.inputs)
        if src and residual and readers[total].count(norm) == 1:
            kept = {"sum": norm["src"]} if len(readers[total]) > 1 else {}
            merged = norm.having(src=src, residual=residual, **kept)
            if merged.objection is None:
                changes |= {add: [], norm: [merged]}
    plan.substitute(changes)
