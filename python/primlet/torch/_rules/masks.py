"""The masks of attention, in the forms that the primitive reads fastest."""

from __future__ import annotations

import math

import torch
from torch.fx import Node

from primlet.torch._nodes import insert, is_tensor, name_of, shape_of, value
from primlet.torch._operands import Operands
from primlet.torch._rules.patterns import number_in

aten = torch.ops.aten

# Adding this much absorbs a score, and so does the same as putting it in the score's place.
ABSORBS_SCORES = -1e9


def boolean_form(mask: Node) -> Node:
    """PyTorch turns a boolean mask into zeros and -inf, which are four times as much to read."""
    if name_of(mask) == "where" and [number_in(each) for each in mask.args[1:]] == [0, -math.inf]:
        return mask.args[0]
    return mask


def additive_form(condition: Node, choices: tuple[float, float], operands: Operands) -> Node:
    """where(condition, *choices). All the layers that have this condition share the result."""
    made = condition.meta.setdefault("additive forms", {})
    if choices not in made:
        made[choices] = insert(min(condition.users), aten.where.self, condition, *map(operands.number, choices))
        made[choices].meta["fills if"] = choices[0] != 0
    return made[choices]


def filled_form(earlier: Node, later: Node) -> Node | None:
    """One mask for both, if `later` stands for a fill and `earlier` may hide keys too. A fill replaces what came
    before it. A sum would hide some keys twice, which a query that sees no key would notice."""
    if "fills if" not in later.meta or name_of(earlier) != "where":
        return None
    made = later.meta.setdefault("filled forms", {})
    if earlier not in made:
        choices = (later, earlier) if later.meta["fills if"] else (earlier, later)
        made[earlier] = insert(max(earlier, later).next, aten.where.self, later.args[0], *choices)
    return made[earlier]


def absorbing_form(mask: Node) -> Node:
    """In f16, adding the lowest number absorbs a score. The primitive adds in f32, where that takes a lower one."""
    if "absorbing" not in mask.meta:
        first = min(mask.users)
        wide = insert(first, aten._to_copy.default, mask, dtype=torch.float32)
        is_lowest = insert(first, aten.eq.Scalar, mask, torch.finfo(torch.float16).min)
        mask.meta["absorbing"] = insert(first, aten.masked_fill.Scalar, wide, is_lowest, ABSORBS_SCORES)
    return mask.meta["absorbing"]


def skippable_form(mask: Node, operands: Operands) -> Node:
    """The primitive skips the keys that -inf hides, but models hide them with the lowest finite number. The two differ
    only for a query that sees no key, so such a query keeps its numbers. Nothing else may hide keys."""
    if name_of(mask) != "where" or not is_tensor(mask.args[0]) or value(mask.args[0]).dim() < 2:
        return mask
    condition, choices = mask.args[0], [number_in(each) for each in mask.args[1:]]
    bias = next((each for each in choices if each), 0)
    # Where all queries share one row, there is next to nothing to skip.
    if 0 not in choices or not -math.inf < bias <= ABSORBS_SCORES or shape_of(condition)[-2] == 1:
        return mask
    if "skippable" not in mask.meta:
        seen = condition if choices[0] == 0 else insert(mask, aten.logical_not.default, condition)
        sees_any = insert(mask, aten.any.dim, seen, -1, True)
        hidden = insert(mask, aten.where.self, sees_any, operands.number(-math.inf), operands.number(bias))
        mask.meta["skippable"] = insert(mask, aten.where.self, seen, operands.number(0.0), hidden)
    return mask.meta["skippable"]
