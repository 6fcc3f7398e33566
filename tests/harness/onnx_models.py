"""Builds ONNX models, and runs them in npus and in ONNX Runtime."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def port(name, like):
    """An input or output with the type of an array, or a float32 one of a shape."""
    if isinstance(like, np.ndarray):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, like)


def node(op, inputs, outputs, **attributes):
    """Names are separated by spaces, and `-` is one that is left out."""
    names = [["" if name == "-" else name for name in text.split()] for text in (inputs, outputs)]
    return helper.make_node(op, *names, **attributes)


def graph(nodes, inputs, outputs, weights=None):
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return helper.make_graph(nodes, "test", [port(*item) for item in inputs.items()], results, initializers)


def model(nodes, inputs, outputs, weights=None, opset=21, functions=()):
    domains = {item.domain for item in nodes} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in sorted(domains))]
    body = graph(nodes, inputs, outputs, weights)
    return helper.make_model(body, opset_imports=opsets, ir_version=10, functions=functions)


def save(npus, proto, name="model.onnx"):
    onnx.save(proto, npus.folder / name)
    return name


def run(npus, path, inputs, count, *options, status=0):
    """Gives `count` outputs, or the finished process if npus refuses the model."""
    arguments = []
    for index, value in enumerate(inputs):
        np.save(npus.folder / f"in{index}.npy", value)
        arguments += ["-i", f"in{index}.npy"]
    arguments += [word for index in range(count) for word in ("-o", f"out{index}.npy")]
    process = npus("run", path, *arguments, *options, status=status)
    return process if process.returncode else [np.load(npus.folder / f"out{index}.npy") for index in range(count)]


def runtime_outputs(proto, inputs):
    """What ONNX Runtime computes with its optimisations off, which is each node as ONNX defines it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, {item.name: value for item, value in zip(session.get_inputs(), inputs, strict=True)})


def decibels(found, wanted):
    assert found.shape == wanted.shape
    noise = np.sum((found.astype(np.float64) - wanted) ** 2)
    return np.inf if noise == 0 else 10 * np.log10(np.sum(wanted.astype(np.float64) ** 2) / noise)
