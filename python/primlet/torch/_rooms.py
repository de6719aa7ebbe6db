"""Lets intermediate results take turns in the same memory, which keeps it small and in the caches."""

from __future__ import annotations

from collections.abc import Sequence

from primlet.torch._steps import Step
from primlet.torch._views import Buffer, View

_MAY_WORK_IN_PLACE = (
    *("eltwise", "binary", "gated_activation", "rope", "softmax"),
    *("layer_norm", "rms_norm", "group_norm"),
)


def share_rooms(steps: Sequence[Step], buffers: set[Buffer]) -> list[list[Buffer]]:
    """Groups of the buffers, such that no two in a group are needed at once."""
    last_use = {view.buffer: step for step in steps for view in step.tensors.values()}
    rooms: list[list[Buffer]] = []
    room_of: dict[Buffer, list[Buffer]] = {}
    free: list[list[Buffer]] = []
    for step in steps:
        used = dict.fromkeys(view.buffer for view in step.tensors.values())
        ending = [buffer for buffer in used if buffer in buffers and last_use[buffer] is step]
        for dst in step.outputs:
            if dst.buffer not in buffers or dst.buffer in room_of:
                continue
            if (source := next((each for each in ending if _may_overwrite(step, dst, each)), None)) is not None:
                ending.remove(source)
                room = room_of[source]
            elif free:
                # The room that was freed last is the warmest, and one of the same size does not grow.
                alike = [place for place, room in enumerate(free) if room[-1].bytes == dst.buffer.bytes]
                room = free.pop(alike[-1] if alike else -1)
            else:
                rooms.append(room := [])
            room.append(dst.buffer)
            room_of[dst.buffer] = room
        free += (room_of[buffer] for buffer in ending)
    return rooms


def _may_overwrite(step: Step, dst: View, source: Buffer) -> bool:
    """The library lets dst be exactly one of these inputs."""
    reads = {name: view for name, view in step.inputs.items() if view.buffer is source}
    layouts = {(view.dtype, view.shape, view.strides, view.offset) for view in reads.values()}
    is_same = dst.is_whole and layouts == {(dst.dtype, dst.shape, dst.strides, dst.offset)}
    return step.op in _MAY_WORK_IN_PLACE and is_same and reads.keys() <= {"src", "operand", "gate", "residual"}
