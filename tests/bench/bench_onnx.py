"""How the time to import an ONNX model grows with its nodes and with its bytes, beside ONNX Runtime's to load it."""

import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness.large import cpu_seconds
from harness.onnx_models import model, node

NPUS = Path(__file__).parents[2] / "build/npus"
REPEATS = 3


def chain(blocks, channels, is_quantised):
    """Residual blocks of a convolution and a ReLU, each with a reshape that is computed from a shape."""
    generator = np.random.default_rng(0)
    weights, nodes = {"scale": np.float32(0.05), "zero": np.int8(0)}, []

    def add(op, inputs, output, **attributes):
        if not is_quantised:
            nodes.append(node(op, inputs, output, **attributes))
            return
        nodes.append(node(op, inputs, f"{output}/real", **attributes))
        nodes.append(node("QuantizeLinear", f"{output}/real scale zero", f"{output}/stored"))
        nodes.append(node("DequantizeLinear", f"{output}/stored scale zero", output))

    add("Identity", "x", "v0")
    for i in range(blocks):
        kernel = generator.integers(-100, 100, (channels, channels, 3, 3), np.int8)
        weights[f"k{i}"] = kernel if is_quantised else kernel.astype(np.float32)
        if is_quantised:
            nodes.append(node("DequantizeLinear", f"k{i} scale zero", f"w{i}"))
        add("Conv", f"v{i} {'w' if is_quantised else 'k'}{i}", f"c{i}", pads=[1, 1, 1, 1])
        nodes += [
            node("Relu", f"c{i}", f"r{i}"),
            node("Shape", f"v{i}", f"s{i}"),
            node("Reshape", f"r{i} s{i}", f"t{i}"),
        ]
        add("Add", f"v{i} t{i}", f"v{i + 1}")
    return model(nodes, {"x": [1, channels, 8, 8]}, f"v{blocks}", weights)


def runtime_seconds(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    start = time.process_time()
    onnxruntime.InferenceSession(path, options)
    return time.process_time() - start


def measure(folder, proto):
    path = folder / "model.onnx"
    onnx.save(proto, path)
    seconds = cpu_seconds([NPUS, "import", path, "-o", folder / "model.npus"], REPEATS)
    print(
        f"  {len(proto.graph.node):6} nodes, {path.stat().st_size / 1e6:6.1f} MB: {seconds:.3f} s, "
        f"{seconds / runtime_seconds(path):.2f} of ONNX Runtime's time to load it"
    )
    return seconds


def main():
    pairs = {
        "float nodes": [(200, 2, False), (2000, 2, False)],
        "quantised nodes": [(200, 2, True), (2000, 2, True)],
        "bytes": [(10, 160, False), (10, 506, False)],
    }
    with tempfile.TemporaryDirectory() as folder:
        for what, sizes in pairs.items():
            small, large = (measure(Path(folder), chain(*size)) for size in sizes)
            print(f"ten times the {what} take {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
