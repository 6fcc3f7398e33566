"""An activation after an operator on the CPU shares that operator's tensor only if TFLite really fuses the two."""

import pytest
from harness.compiled import compile_model

F = 'R.astype(R.reshape(R.arange({count}), {shape}) % 7 - 3, "float32")'
IMAGE_WEIGHTS = F.format(count=16, shape=(2, 2, 2, 2))
MATRICES = F.format(count=32, shape=(2, 4, 4))
BODIES = {
    "batch_matmul": "R.nn.relu(R.matmul(x, x))",
    "constant_batches": f"R.nn.relu(R.matmul(x, {MATRICES}) + R.const([1.0, 2.0, 3.0, 4.0]))",
    "channels_first": f"R.nn.relu6(R.nn.conv2d(x, {IMAGE_WEIGHTS}))",
    "cropped": f"R.nn.relu(R.nn.conv2d_transpose(x, {IMAGE_WEIGHTS}, strides=2, padding=(1, 0, 0, 1)))",
    "with_another_between": "[R.nn.relu(y) for y in (x + x, x * x)]",
}


@pytest.mark.parametrize("name", BODIES)
def test_the_compiled_file_runs(npus, name):
    npus.write(
        "model.npus", f'@R.function\ndef main(x: R.Tensor((1, 2, 4, 4), "float32")):\n    return {BODIES[name]}\n'
    )
    assert compile_model(npus, "model.npus", "ethos-u55-128", "--verify")["cpu_operators"]
