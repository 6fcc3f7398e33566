"""The node tests of the installed `onnx` package. Each gives the right values or is refused."""

import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx
import pytest
from conftest import ROOT
from harness import onnx_models
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

pytestmark = pytest.mark.slow

# The inputs, by position, that decide a shape or a mode. A test has them as inputs, where a real model has constants.
FIXED_INPUTS = {
    "ConstantOfShape": [0], "CumProd": [1], "CumSum": [1], "Dropout": [2], "Expand": [1], "If": [0], "Pad": [1, 3],
    "Range": [0, 1, 2], "Reshape": [1], "Resize": [1, 2, 3], "Slice": [1, 2, 3, 4], "Split": [1], "Squeeze": [1],
    "OneHot": [1], "Tile": [1], "TopK": [1], "Trilu": [1], "Unsqueeze": [1], "Upsample": [1],
}  # fmt: skip
NUMBERS = {TensorProto.BOOL, TensorProto.BFLOAT16, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
NUMBERS |= {getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)}
PAGE = (ROOT / "docs/onnx.md").read_text()


def section(title):
    return PAGE.split(f"## {title}\n")[1].split("\n## ")[0]


OPERATORS = set(re.findall(r"`([A-Z]\w+)`", "".join(re.findall(r"^\| (.*?) \|", section("Operators"), re.MULTILINE))))
SEQUENCES = {name for name in OPERATORS if "Sequence" in name}
REFUSED = set(re.findall(r"`(test_\w+)`", section("What is refused")))


def is_in_scope(case):
    graph = case.model.graph
    has_numbers = all(item.type.tensor_type.elem_type in NUMBERS for item in [*graph.input, *graph.output])
    is_known = all(node.op_type in OPERATORS and not node.domain for node in graph.node)
    return has_numbers and is_known and "_expanded" not in case.name and "training" not in case.name


def collect(full):
    """Making every case takes 20 seconds, so only the modules for our operators are run unless all are wanted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if full:
            return node_cases.collect_testcases(None)
        spellings = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm", "rangeop"}
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "") in spellings:
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
        return node_cases._NodeTestCases


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def runnable(case):
    """The model with constants for its fixed inputs, and float32 edges for bfloat16, which a .npy file cannot hold."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, (given, expected) = model.graph, case.data_sets[0]
    fixed = set()
    for node in graph.node:
        places = [1] if node.op_type.startswith("Reduce") else FIXED_INPUTS.get(node.op_type, [])
        fixed |= {node.input[place] for place in places if place < len(node.input)}
    inputs = []
    for port, value in zip(graph.input, map(as_array, given), strict=True):
        if port.name in fixed:
            graph.initializer.append(numpy_helper.from_array(value, port.name))
        elif value.dtype == onnx_models.BFLOAT16:
            graph.node.insert(0, helper.make_node("Cast", [f"{port.name}/32"], [port.name], to=TensorProto.BFLOAT16))
            port.CopyFrom(onnx_models.port(f"{port.name}/32", value.shape))
            inputs.append(value.astype(np.float32))
        else:
            inputs.append(value)
    for port in graph.output:
        if port.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            graph.node.append(helper.make_node("Cast", [port.name], [f"{port.name}/32"], to=TensorProto.FLOAT))
            port.name += "/32"
    return model, inputs, [as_array(value) for value in expected]


def is_right(found, wanted, case):
    rtol = case.rtol
    if wanted.dtype == onnx_models.BFLOAT16:
        wanted, rtol = wanted.astype(np.float32), 2**-6  # as ONNX's own runner allows
    if found.dtype != wanted.dtype or found.shape != wanted.shape:
        return False
    if wanted.dtype.kind != "f":
        return np.array_equal(found, wanted)
    return np.allclose(found, wanted, rtol=rtol, atol=case.atol, equal_nan=True)


def outcome(npus, case):
    model, inputs, expected = runnable(case)
    found = onnx_models.run(npus, onnx_models.save(npus, model), inputs, len(expected), status=None)
    if not isinstance(found, list):
        return "refused: " + found.stderr
    return "passed" if all(is_right(*pair, case) for pair in zip(found, expected, strict=True)) else "wrong"


def test_each_passes_or_is_refused_as_the_docs_say(npus, full):
    cases = [case for case in collect(full) if is_in_scope(case)]
    assert {node.op_type for case in cases for node in case.model.graph.node} >= OPERATORS - {
        "Scatter",
        "If",
    } - SEQUENCES
    outcomes = {case.name: outcome(npus, case) for case in cases}
    assert [name for name, result in outcomes.items() if result == "wrong"] == []
    assert {name for name, result in outcomes.items() if result != "passed"} == REFUSED
    assert len(REFUSED) < 0.03 * len(cases)
