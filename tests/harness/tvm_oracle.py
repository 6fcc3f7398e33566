"""Compares npus with TVM on one drawn program."""

import re
from types import SimpleNamespace

import harness.op_cases
import harness.op_cases_nn  # noqa: F401
import numpy as np
import tvm
from harness.op_draw import CASES, Draw
from tvm import relax

# The errors for calls that TVM gives a type and cannot compute. docs/language.md lists each.
STRICTER = re.compile(
    r"equal element types, not (bool and|\w+ and bool)"
    r"|`R\.(cumsum|cumprod|sort|argsort|topk|scatter_elements)` has no axis"
    r"|`R\.(nn\.attention\w*|outer)` needs equal element types"
    r"|`R\.(tensor_to_shape|dequantize|image\.affine_grid)` needs (integers|floats)"
    r"|`R\.gather_nd` needs axis"
    r"|`R\.image\.grid_sample` needs"
    r"|has a window of"
)
# TVM refuses these unless it can prove that their operands' lengths fit.
NEED_LENGTHS = {"quantize", "dequantize", "ewise_fma"}


def draw_program(seed):
    """The operators take turns."""
    op = sorted(CASES)[seed % len(CASES)]
    return CASES[op](Draw(seed), op)


def tvm_parse(text):
    """The module or function, or None if TVM refuses the text."""
    without_imports = re.sub(r"^(import tvm|from (tvm|typing)\b).*", "", text, flags=re.MULTILINE)
    try:
        return tvm.script.from_source(without_imports)
    except Exception:
        return None


def flattened(value):
    if isinstance(value, tvm.runtime.Tensor):
        return [value.numpy()]
    if isinstance(value, np.ndarray | np.generic):
        return [np.asarray(value)]
    if all(isinstance(item, int) for item in value):
        return [np.array(list(value), "int64")]
    return [array for item in value for array in flattened(item)]


def tvm_run(parsed, program):
    """TVM's results, or None if it cannot build or run the program."""
    module = parsed if isinstance(parsed, tvm.IRModule) else tvm.IRModule({"main": parsed})
    try:
        executable = tvm.compile(module, target="llvm")
        inputs = [tvm.runtime.tensor(operand.data) for operand in program.operands]
        return flattened(relax.VirtualMachine(executable, tvm.cpu())["main"](*inputs))
    except Exception:
        return None


def tensor_type(shape=None, dtype=None, ndim=-1):
    return "tensor", dtype, ndim if shape is None else tuple(max(length, 0) for length in shape)


TYPE_NAMES = {
    "R": SimpleNamespace(
        Tensor=tensor_type,
        Tuple=lambda *fields: fields,
        Shape=lambda shape=None, ndim=-1: ("shape", ndim if shape is None else tuple(shape)),
        Any="any",
    ),
    "T": SimpleNamespace(min=min, max=max, if_then_else=lambda test, a, b: a if test else b, int64=int),
}


def result_type(printed, lengths):
    """The type that printed text gives `y`, with numbers for its symbolic dimensions."""
    stated = re.search(r"^ *y: (.*?) = ", printed, re.MULTILINE) or re.search(r"^ *y = .*out_ty=(.*)\)$", printed, re.M)
    found = eval(stated[1], TYPE_NAMES | lengths)
    return tuple(found) if isinstance(found, list) else found


def run(npus, program, count):
    arguments = []
    for operand in program.operands:
        np.save(npus.folder / f"{operand.name}.npy", operand.data)
        arguments += ["-i", f"{operand.name}.npy"]
    npus("run", "source.npus", *arguments, *(part for i in range(count) for part in ("-o", f"y{i}.npy")))
    return [np.load(npus.folder / f"y{i}.npy") for i in range(count)]


def assert_same_values(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected)
        return
    # TVM rounds after every step, and does parts of its float64 kernels in float32.
    tolerance = 2e-2 if expected.dtype == "float16" else 1e-4
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def compare(npus, program, with_values):
    """Raises AssertionError at a disagreement, and else returns a word for what was compared."""
    npus.write("source.npus", program.text)
    printing, parsed = npus("print", "source.npus", status=None), tvm_parse(program.text)
    is_unprovable = "ndim=" in program.text or (program.is_spoiled and program.lengths)
    if parsed is None and printing.returncode == 0 and program.op in NEED_LENGTHS and is_unprovable:
        return "only TVM refuses, for want of lengths"
    if parsed is None:
        assert printing.returncode == 1, "only TVM refuses it"
        return "both refuse"
    if program.is_spoiled and STRICTER.search(printing.stderr):
        return "only npus refuses, on purpose"
    assert printing.returncode == 0, f"only npus refuses it\n{printing.stderr}"

    theirs = parsed.script()
    for scale in (1, 12):
        lengths = {name: length * scale for name, length in program.lengths.items()}
        assert result_type(printing.stdout, lengths) == result_type(theirs, lengths), "the types differ"
    npus("diff", "source.npus", npus.write("ours.npus", printing.stdout))
    if re.search(r"y: R.Tensor\(\((\w+, )*-\d", theirs):
        return "types, but TVM gives an empty slice a negative length"
    npus("check", npus.write("theirs.npus", theirs))
    # A symbolic length that TVM spells in its own way would count as a stated type of its own.
    unstated = re.sub(r"(?<=\)) -> .*(?=:$)|(?<= y): .*?(?= = )", "", theirs, flags=re.MULTILINE)
    npus("diff", "source.npus", npus.write("theirs.npus", unstated if program.lengths else theirs))
    assert tvm_parse(printing.stdout) is not None, f"TVM refuses what npus prints\n{printing.stdout}"
    if program.is_spoiled or not with_values:
        return "types"

    expected = flattened(program.reference()) if program.reference else tvm_run(parsed, program)
    if expected is None:
        return "types, as TVM cannot run it"
    for found, wanted in zip(run(npus, program, len(expected)), expected, strict=True):
        assert_same_values(found, wanted.astype(found.dtype) if program.reference else wanted)
    return "values, against NumPy" if program.reference else "values"
