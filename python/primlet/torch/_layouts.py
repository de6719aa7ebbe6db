"""Lays images out channels-last, wherever PyTorch does not see them.

A convolution's result has its channels innermost, and the steps after it keep that axis innermost in theirs. A buffer
stays as the graph has it if PyTorch reads it, or if strides could not express one of its views otherwise.
"""

from __future__ import annotations

from collections import defaultdict

from primlet.torch._steps import CONVOLUTIONS, Plan, Step
from primlet.torch._views import Buffer, View, dense_strides, through

_FOLLOW_THEIR_INPUTS = ("eltwise", "binary", "gated_activation", "reorder", "pooling", "resampling", "group_norm")
_NEED_DENSE_ROWS = ("attention", "layer_norm", "rms_norm", "rope", "gather")


def choose_layouts(plan: Plan) -> None:
    if not any(step.op in CONVOLUTIONS for step in plan.steps):
        return
    uses: dict[Buffer, list[tuple[Step, View]]] = defaultdict(list)
    for step in plan.steps:
        for view in step.tensors.values():
            uses[view.buffer].append((step, view))

    # What becomes of each view of the buffers whose layouts have been chosen.
    chosen: dict[View, View] = {}
    for step in plan.steps:
        dst = step["dst"]
        if dst not in chosen and (axis := _wanted_inner_axis(step, chosen)) is not None:
            if dst.inner_axis == axis:
                chosen |= {view: view for _, view in uses[dst.buffer]}
            elif dst.buffer not in plan.visible:
                chosen |= _moved(dst, axis, uses[dst.buffer])
    plan.substitute(
        {
            step: [step.having(**{name: chosen.get(view, view) for name, view in step.tensors.items()})]
            for step in plan.steps
            if any(chosen.get(view, view) != view for view in step.tensors.values())
        }
    )


def _wanted_inner_axis(step: Step, chosen: dict[View, View]) -> int | None:
    if step.op in CONVOLUTIONS:
        return 1 if step["dst"].shape[1] != 1 else None
    if step.op not in _FOLLOW_THEIR_INPUTS:
        return None
    is_per_element = step.op not in ("pooling", "resampling")
    inputs = (chosen[view] for view in step.inputs.values() if view in chosen)
    axes = (view.inner_axis for view in inputs if not is_per_element or view.shape == step["dst"].shape)
    return next((axis for axis in axes if axis is not None and step["dst"].shape[axis] != 1), None)


def _moved(dst: View, axis: int, uses: list[tuple[Step, View]]) -> dict[View, View]:
    """The views of dst's buffer once that axis is innermost. There are none if it must stay as it is."""
    old = dst.buffer.whole
    axis -= dst.rank - old.rank  # An image without a batch has been given one.
    if axis < 0 or dst.strides[dst.rank - old.rank :] != old.strides or dst.rank < old.rank:
        return {}
    order = [*(each for each in range(old.rank) if each != axis), axis]
    strides = dense_strides(old.axes(order).shape)
    new = Buffer(old.dtype, old.shape, tuple(strides[order.index(each)] for each in range(old.rank))).whole
    views = {}
    for step, view in uses:
        twin = new if view == old else through(view, old, new)
        if twin is None or (step.op in _NEED_DENSE_ROWS and view.has_dense_rows and not twin.has_dense_rows):
            return {}
        views[view] = twin
    return views
