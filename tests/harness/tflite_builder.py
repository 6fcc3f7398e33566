"""Builds small .tflite files, and runs them in TFLite's reference kernels.

model = Model()
x = model.input((1, 8, 8, 3), "int8", 0.5, -3)
y = model.op("MAX_POOL_2D", [x], x.like((1, 4, 4, 3)), padding="VALID", stride_w=2, stride_h=2, ...)
content = model.finish([y])
outputs = reference(content, model.random_inputs(rng))
"""

import os
import pickle
import re
from dataclasses import dataclass, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime as micro

MICRO_ARENA_BYTES = 32 << 20

# Tables of options that are not named after their builtin.
OPTION_TABLES = {
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "L2_POOL_2D": "Pool2D",
    "L2_NORMALIZATION": "L2Norm",
    "MEAN": "Reducer",
    "SUM": "Reducer",
    "REDUCE_ALL": "Reducer",
    "REDUCE_ANY": "Reducer",
    "REDUCE_MAX": "Reducer",
    "REDUCE_MIN": "Reducer",
    "REDUCE_PROD": "Reducer",
}
ENUMERATIONS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
}


@dataclass(frozen=True)
class Tensor:
    """A tensor of a model, or the description of one that is yet to be added."""

    shape: tuple
    dtype: str
    scale: object = None  # a number, or one for each index of `axis`
    zero_point: int = 0
    axis: int = 0
    index: int | None = None

    def like(self, shape=None, **changes):
        return replace(self, shape=self.shape if shape is None else tuple(shape), index=None, **changes)


def make_options(builtin, fields):
    wanted = OPTION_TABLES.get(builtin, builtin.replace("_", "")).lower() + "options"
    name = next(name for name in vars(schema.BuiltinOptions) if name.lower() == wanted)
    options = getattr(schema, f"{name}T")()
    for field, value in fields.items():
        attribute = re.sub(r"_(.)", lambda match: match[1].upper(), field)
        assert hasattr(options, attribute), f"{name} has no {field}"
        if isinstance(value, str) and (field in ENUMERATIONS or field.endswith("_type")):
            value = getattr(ENUMERATIONS.get(field, schema.TensorType), value)
        setattr(options, attribute, value)
    return getattr(schema.BuiltinOptions, name), options


class Model:
    def __init__(self):
        self.file = schema.ModelT()
        self.file.version = 3
        self.file.buffers = [schema.BufferT()]
        self.file.operatorCodes = []
        self.file.subgraphs = []
        self.inputs = []
        self.graph = self.add_subgraph()

    def add_subgraph(self):
        """Tensors and operators go to whichever subgraph is in `self.graph`."""
        graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.file.subgraphs.append(graph)
        return graph

    def add(self, tensor, data=None, variable=False):
        entry = schema.TensorT()
        entry.name = f"t{len(self.graph.tensors)}"
        entry.shape = [int(length) for length in tensor.shape]
        entry.type = getattr(schema.TensorType, tensor.dtype.upper())
        entry.isVariable = variable
        if tensor.scale is not None:
            entry.quantization = schema.QuantizationParametersT()
            entry.quantization.scale = [float(scale) for scale in np.atleast_1d(tensor.scale)]
            entry.quantization.zeroPoint = [int(tensor.zero_point)] * len(entry.quantization.scale)
            entry.quantization.quantizedDimension = tensor.axis
        entry.buffer = len(self.file.buffers)
        self.file.buffers.append(schema.BufferT())
        if data is not None:
            self.file.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        self.graph.tensors.append(entry)
        return replace(tensor, shape=tuple(entry.shape), index=len(self.graph.tensors) - 1)

    def input(self, shape, dtype, scale=None, zero_point=0):
        tensor = self.add(Tensor(shape, dtype, scale, zero_point))
        self.graph.inputs.append(tensor.index)
        self.inputs.append(tensor)
        return tensor

    def constant(self, values, dtype="int32", scale=None, zero_point=0, axis=0):
        values = np.asarray(values, dtype)
        return self.add(Tensor(values.shape, dtype, scale, zero_point, axis), values)

    def code(self, builtin, custom_name):
        number = getattr(schema.BuiltinOperator, builtin)
        for index, code in enumerate(self.file.operatorCodes):
            if (code.builtinCode, code.customCode) == (number, custom_name):
                return index
        code = schema.OperatorCodeT()
        code.builtinCode, code.deprecatedBuiltinCode, code.customCode = number, min(number, 127), custom_name
        self.file.operatorCodes.append(code)
        return len(self.file.operatorCodes) - 1

    def op(self, builtin, inputs, results, intermediates=(), custom=(None, b""), **options):
        """Adds an operator. `results` describes one tensor or a list of them; an input that is None is left out."""
        outputs = [self.add(result) for result in (results if isinstance(results, list) else [results])]
        operator = schema.OperatorT()
        operator.opcodeIndex = self.code(builtin, custom[0])
        operator.customOptions = list(custom[1]) or None
        operator.inputs = [-1 if tensor is None else tensor.index for tensor in inputs]
        operator.outputs = [tensor.index for tensor in outputs]
        operator.intermediates = [self.add(tensor).index for tensor in intermediates] or None
        if options:
            operator.builtinOptionsType, operator.builtinOptions = make_options(builtin, options)
        self.graph.operators.append(operator)
        return outputs if isinstance(results, list) else outputs[0]

    def free(self, tensor, *axes):
        """Stores the tensor as a converter does if it does not know the lengths of these axes."""
        entry = self.graph.tensors[tensor.index]
        entry.shapeSignature = [-1 if axis in axes else length for axis, length in enumerate(entry.shape)]
        entry.shape = [abs(length) for length in entry.shapeSignature]
        return tensor

    def subgraph(self, inputs, fill):
        """Adds the subgraph whose outputs `fill` makes of tensors like `inputs`, and returns its index."""
        outer, self.graph = self.graph, self.add_subgraph()
        index, inner = len(self.file.subgraphs) - 1, [self.add(tensor.like()) for tensor in inputs]
        self.graph.inputs = [tensor.index for tensor in inner]
        self.graph.outputs = [tensor.index for tensor in fill(*inner)]
        self.graph = outer
        return index

    def finish(self, outputs):
        """Returns the bytes of the file."""
        self.file.subgraphs[0].outputs = [tensor.index for tensor in outputs]
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.file.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def random_inputs(self, rng):
        return [random_values(rng, tensor.shape, tensor.dtype) for tensor in self.inputs]


def random_values(rng, shape, dtype):
    """Integers span their type; floats are normal."""
    if dtype == "bool":
        return rng.integers(0, 2, shape).astype(bool)
    if np.issubdtype(dtype, np.floating):
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def run_litert(content, *inferences):
    """The outputs of the last inference. Each is a list of inputs."""
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for inputs in inferences:
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def run_micro(content, *inferences):
    interpreter = micro.Interpreter.from_bytes(content, arena_size=MICRO_ARENA_BYTES)
    for inputs in inferences:
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
    count = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    return [interpreter.get_output(index) for index in range(count)]


def with_unsigned_sums(content):
    """The same model, with each int8 SUM done in uint8: this release's int8 kernel takes its input for unsigned."""
    model = Model()
    model.file = schema.ModelT.InitFromPackedBuf(content)
    graph = model.graph = model.file.subgraphs[0]

    def unsigned(index):
        tensor = graph.tensors[index]
        return Tensor(tensor.shape, "uint8", tensor.quantization.scale, tensor.quantization.zeroPoint[0] + 128)

    operators, graph.operators = graph.operators, []
    for operator in operators:
        is_sum = model.file.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.SUM
        if not is_sum or graph.tensors[operator.inputs[0]].type != schema.TensorType.INT8:
            graph.operators.append(operator)
            continue
        (source, axes), (result,) = operator.inputs, operator.outputs
        x = model.op("QUANTIZE", [Tensor((), "int8", index=source)], unsigned(source))
        keep_dims = operator.builtinOptions.keepDims
        y = model.op("SUM", [x, Tensor((), "int32", index=axes)], unsigned(result), keep_dims=keep_dims)
        model.op("QUANTIZE", [y], y.like())
        graph.operators[-1].outputs = [result]
    return model.finish([Tensor((), "int8", index=index) for index in graph.outputs])


def reference(content, inputs):
    """What TensorFlow 2.19's reference kernels give. The pinned LiteRT has those; later ones round otherwise."""
    file = schema.Model.GetRootAs(content)
    builtins = [file.OperatorCodes(index).BuiltinCode() for index in range(file.OperatorCodesLength())]
    return run_litert(with_unsigned_sums(content) if schema.BuiltinOperator.SUM in builtins else content, inputs)


def reference_if_any(content, inputs):
    """Likewise, or None where the kernels refuse the model. They may do so by ending the process, so this forks."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(reference(content, inputs), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        pickled = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(pickled) if pickled else None
