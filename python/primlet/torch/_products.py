"""Finds the weights that can be packed once, and joins the products that share their input."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from torch.fx import Node

from primlet.torch._compression import Compression
from primlet.torch._fusion import read_through_copies
from primlet.torch._nodes import is_written
from primlet.torch._sizes import symbols_in
from primlet.torch._steps import Pack, Plan, Step
from primlet.torch._views import Buffer, View, through

# That serves Q, K and V. All the layers of a decoder may share one input, and their results should not live at once.
_MOST_JOINED = 3


def pack_and_join(plan: Plan, parameters: set[Node], compression: Compression | None) -> None:
    origins = _Origins(plan, parameters)
    plan.substitute({step: [_packed(step, origins, compression)] for step in plan.steps if step.op == "matmul"})
    plan.substitute(
        {step: [_packed_experts(step, origins, compression)] for step in plan.steps if step.op == "experts"}
    )
    _join(plan, origins)
    _drop_unread(plan)
    read_through_copies(plan)


class _Origins:
    def __init__(self, plan: Plan, parameters: set[Node]) -> None:
        self._parameters = {node for node in parameters if not is_written(node)}
        self._writers = plan.writers()

    def of(self, view: View) -> View | None:
        """The part of a parameter that the view shows, perhaps after a copy or a cast, as autocast makes."""
        writers = self._writers[view.buffer]
        is_copy = len(writers) == 1 and writers[0].op == "reorder"
        origin = through(view, writers[0]["dst"], writers[0]["src"]) if is_copy else view
        if origin is None or origin.buffer.node not in self._parameters:
            return None
        return None if symbols_in([*origin.shape, *origin.strides, origin.offset, origin.buffer.bytes]) else origin


def _packed(product: Step, origins: _Origins, compression: Compression | None) -> Step:
    weights = product["weights"]
    batch = weights.axes(range(weights.rank - 2))
    origin = origins.of(weights.axes([-2, -1])) if batch.unexpanded().rank == 0 else None
    if origin is None or 0 in origin.shape:
        return product
    tensors = {name: view for name, view in product.tensors.items() if name != "weights"}
    return replace(product, tensors=tensors, pack=Pack((origin,), weights.dtype, compression))


def _packed_experts(experts: Step, origins: _Origins, compression: Compression | None) -> Step:
    packs = {
        name: Pack((origin,), experts[name].dtype, compression, "experts", name)
        for name in ("weights", "down_weights")
        if (origin := origins.of(experts[name])) and 0 not in origin.shape
    }
    tensors = {name: view for name, view in experts.tensors.items() if name not in packs}
    return replace(experts, tensors=tensors, pack=packs.get("weights"), down_pack=packs.get("down_weights"))


def _join(plan: Plan, origins: _Origins) -> None:
    groups: dict[object, list[Step]] = defaultdict(list)
    for step in plan.steps:
        bias = step.tensors.get("bias")
        pack = step.pack if step.op == "matmul" and isinstance(step.pack, Pack) else None
        if pack and not step.post_ops and (bias is None or bias.shape == pack.shape[1:] and origins.of(bias)):
            groups[step["src"], pack.dtype, step["dst"].dtype, bias and bias.dtype].append(step)
    changes: dict[Step, list[Step]] = {}
    for group in groups.values():
        for start in range(0, len(group) - 1, _MOST_JOINED):
            members = group[start : start + _MOST_JOINED]
            product, copies = _joined(members, origins)
            changes |= {member: [copy] for member, copy in zip(members, copies, strict=True)}
            changes[members[0]] = [*product, copies[0]]
    plan.substitute(changes)


def _joined(members: list[Step], origins: _Origins) -> tuple[list[Step], list[Step]]:
    """The steps of one wide product, and a copy to each member's dst. Readers skip those copies where they can."""
    first, packs = members[0], [member.pack for member in members if isinstance(member.pack, Pack)]
    pack = replace(packs[0], parts=tuple(each.parts[0] for each in packs))
    columns = pack.shape[1]
    tensors = {"src": first["src"], "dst": Buffer.dense(first["dst"].dtype, (*first["dst"].shape[:-1], columns)).whole}
    if "bias" in first.tensors:
        # A bias is small enough to join at each call, and then its changes need no watching.
        tensors["bias"] = Buffer.dense(first["bias"].dtype, (columns,)).whole
    steps, copies = [], []
    start = 0
    for member in members:
        width = member["dst"].shape[-1]
        if "bias" in tensors and (bias := origins.of(member["bias"])):
            steps.append(Step("reorder", {"src": bias, "dst": tensors["bias"].narrowed(0, start, width)}))
        copies.append(Step("reorder", {"src": tensors["dst"].narrowed(-1, start, width), "dst": member["dst"]}))
        start += width
    return [*steps, Step("matmul", tensors, pack=pack)], copies


def _drop_unread(plan: Plan) -> None:
    """Those are the casts of weights that are now packed."""
    read = plan.readers().keys() | plan.visible
    plan.substitute({step: [] for step in plan.steps if step.op == "reorder" and step["dst"].buffer not in read})
