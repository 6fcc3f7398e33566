"""Every operator gives the same on constants, when the file is read, as on inputs when the graph runs."""

import numpy as np
import pytest
from harness import op_cases, op_cases_nn  # noqa: F401 - they fill CASES
from harness.op_draw import CASES, Draw

# Three would grow, so they stay as views of their constant. A shape is folded where it is that of a tensor.
NOT_FOLDED = ("broadcast_to", "tile", "repeat", "shape_to_tensor")


def draw_static(op, seed):
    draw = Draw(seed)
    draw.symbolic, draw.is_vague, draw.mistake = set(), False, None
    return CASES[op](draw, op)


def literal(data):
    if data.size == 0:
        return f'R.const([], "{data.dtype}", shape={data.shape})'
    return f'R.const({data.tolist()}, "{data.dtype}")'.replace("nan", "math.nan").replace("inf", "math.inf")


def folds(program):
    return program.is_pure and not program.op.startswith("call_")


@pytest.mark.slow
@pytest.mark.parametrize("op", sorted(CASES))
def test_drawn_call(npus, full, op):
    for seed in range(10 if full else 1):
        program = draw_static(op, seed)
        inputs = []
        for operand in program.operands:
            np.save(npus.folder / f"{operand.name}.npy", operand.data)
            inputs += ["-i", f"{operand.name}.npy"]
        expected = npus("run", npus.write("inputs.npus", program.text), *inputs, status=None)
        if expected.returncode or not folds(program):
            continue
        constants = "".join(f"{operand.name} = {literal(operand.data)}\n" for operand in program.operands)
        folded = f"{constants}Y = {program.call}\n@R.function\ndef main():\n    return Y\n"
        assert npus("run", npus.write("folded.npus", folded)).stdout == expected.stdout, folded

        late = npus.write("late.npus", f"{constants}@R.function\ndef main():\n    return {program.call}\n")
        simplified = npus("compile", late, "--target", "ethos-u55-128", "--dump-after", "simplify", status=None).stdout
        assert op in NOT_FOLDED or f"R.{op}(" not in simplified, "it is not computed when compiling"


@pytest.mark.parametrize("op", ["conv1d", "conv2d", "conv3d", "conv1d_transpose", "conv2d_transpose"])
def test_a_convolution_of_constants_adds_its_bias(npus, op):
    ones = f'R.ones({(1,) * (2 + int(op[4]))}, "float32")'
    source = f"Y = R.nn.{op}({ones}, {ones}, bias=R.const([2.5]))\nassert Y.value == 3.5\n"
    npus("check", npus.write("test.npus", source))


def test_the_lower_of_crossed_limits_wins_in_every_type(npus):
    source = """
from nn.nhwc import int8

X = R.const([0.0, 3.0, 9.0])
assert R.clip(X, 5, 1).tolist() == R.astype(R.clip(R.astype(X, int8(0.125)), 5, 1), "float32").tolist() == [5, 5, 5]


@R.function
def main(x: R.Tensor((8,), "float32"), y: R.Tensor((8,), int8(0.125))):
    return R.clip(x, 5, 1), R.clip(y, 5, 1)
"""
    npus("compile", npus.write("test.npus", source), "--target", "ethos-u55-128", "--verify", "-o", "out.tflite")
