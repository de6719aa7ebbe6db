"""ONNX's own node tests, with their own expected values and tolerances."""

import collections
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from onnx_adapter import OPERATORS, Missing

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Some of ONNX's cases overflow on purpose.
    # An expanded case is another operator, spelled out in simpler ones.
    CASES = [
        case
        for case in collect_testcases(None)
        if case.model.graph.node[0].op_type in OPERATORS and len(case.model.graph.node) == 1
        if "_expanded" not in case.name
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case):
    """Returns the feature that is missing, if any."""
    node = case.model.graph.node[0]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    [(inputs, expected)] = case.data_sets
    given = map(as_array, inputs)
    if node.op_type.startswith("Reduce") and inputs[0].dtype.kind in "biu":
        return "reductions of booleans and integers"
    try:
        outputs = OPERATORS[node.op_type](*(next(given) if name else None for name in node.input), **attributes)
    except Missing as feature:
        return str(feature)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    wanted = [output for output, name in zip(outputs, node.output, strict=False) if name]
    for output, reference in zip(wanted, expected, strict=True):
        if isinstance(output, Missing):
            return str(output)
        Runner.assert_similar_outputs([as_array(reference)], [output], case.rtol, case.atol)
    return None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    if missing := check(case):
        pytest.skip(f"primlet lacks {missing}")


def test_the_published_counts_are_true():
    passed, skipped = collections.Counter(), collections.Counter()
    for case in CASES:
        operator = re.sub("^(Reduce|Arg|Global).*", r"\1*", case.model.graph.node[0].op_type)
        (skipped if check(case) else passed)[operator] += 1
    counts = {name: (passed[name], skipped[name]) for name in passed | skipped}
    counts["All"] = (passed.total(), skipped.total())
    page = (Path(__file__).parents[2] / "docs/testing.md").read_text()
    rows = re.findall(r"^\| `?([A-Za-z*]+)`? \| (\d+) \| (\d+) \|", page, re.M)
    assert {name: (int(good), int(lacking)) for name, good, lacking in rows} == counts
