"""Hand-made .tflite models for what the random graphs lack. Each function fills a model and returns its outputs."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from harness.tflite_builder import Model, Tensor, random_values

CASES = {}
RNG = np.random.default_rng


def case(*variants, **options):
    """Registers a model once for each tuple of arguments."""

    def register(function):
        for arguments in variants or [()]:
            name = "-".join([function.__name__, *(str(argument).replace(" ", "") for argument in arguments)])
            CASES[name] = (function, arguments, options)
        return function

    return register


def build(name):
    """The model, its bytes, and how to test it: `oracle` ("micro" or by default LiteRT), and `inferences`."""
    function, arguments, options = CASES[name]
    model = Model()
    return model, model.finish(function(model, *arguments)), options


def real(model, *shape):
    return model.constant(RNG(shape).standard_normal(shape) / 2, "float32")


def image(model, shape=(2, 6, 8, 4)):
    return model.input(shape, "int8", 0.05, -9)


@case(
    ([0, 1], [0, -1], [1, 1], (2, 4, 8, 4), "begin_mask=1,end_mask=1"),
    ([0, 2], [0, 3], [1, 1], (2, 6, 8), "ellipsis_mask=1,shrink_axis_mask=2"),
    ([1, 0, -2], [2, 0, -1], [1, 1, 1], (1, 8, 4), "new_axis_mask=2,shrink_axis_mask=5"),
    ([0, 0, 0], [0, 0, 0], [1, -1, -3], (2, 6, 3, 4), "begin_mask=7,end_mask=7"),
    ([0, 2, -4, 0], [2, 3, 4, 4], [1, 1, 2, 1], (2, 3, 2, 4), "offset=1"),
)
def strided_slice(model, begin, end, strides, shape, masks):
    x = image(model)
    options = {name: int(value) for name, value in (mask.split("=") for mask in masks.split(","))}
    return [model.op("STRIDED_SLICE", [x, *map(model.constant, (begin, end, strides))], x.like(shape), **options)]


@case()
def space_to_batch_and_back(model):
    x, block = image(model), model.constant([2, 3])
    y = model.op("SPACE_TO_BATCH_ND", [x, block, model.constant([[1, 1], [0, 1]])], x.like((12, 4, 3, 4)))
    return [y, model.op("BATCH_TO_SPACE_ND", [y, block, model.constant([[0, 2], [1, 1]])], x.like((2, 6, 7, 4)))]


@case()
def computed_shape(model):
    x, scalar = image(model), Tensor((), "int32")
    shape = model.op("SHAPE", [x], Tensor((4,), "int32"), out_type="INT32")
    batch = model.op("STRIDED_SLICE", [shape, *map(model.constant, ([0], [1], [1]))], scalar, shrink_axis_mask=1)
    rows = model.op("MUL", [batch, model.constant(3)], scalar, fused_activation_function="NONE")
    packed = model.op("PACK", [rows, model.constant(-1)], Tensor((2,), "int32"), values_count=2, axis=0)
    return [model.op("RESHAPE", [x, packed], x.like((6, 64)))]


@case(("ADD",), ("SUB",))
def powers_of_two(model, builtin):
    a, b = model.input((500,), "int16", 2**-10), model.input((500,), "int16", 2**-13)
    return [model.op(builtin, [a, b], a.like(), pot_scale_int16=True)]


@case(("LOG_SOFTMAX", "int8", 1 / 16, 127), ("SOFTMAX", "int16", 2**-16, -32768))
def softmax_kinds(model, builtin, dtype, scale, zero_point):
    x = image(model, (40, 19))
    options = {"beta": 1.0} if builtin == "SOFTMAX" else {}
    return [model.op(builtin, [x], Tensor(x.shape, dtype, scale, zero_point), **options)]


@case(("LOG",), ("RSQRT",))
def int16_table(model, builtin):
    x = model.op("ABS", [model.input((999,), "int16", 3e-4)], Tensor((999,), "int16", 3e-4))
    return [model.op(builtin, [x], x.like(scale=2e-4))]


@case(oracle="micro")
def widening(model):
    x = image(model)
    return [model.op("QUANTIZE", [x], Tensor(x.shape, "int16", 3e-4))]


@case()
def division(model):
    """With larger divisors the reference shifts the smallest quotients by more than 31 bits, which is undefined."""
    a, b = model.input((999,), "uint8", 0.03, 120), model.constant(RNG(0).integers(1, 60, 999), "uint8", 0.02)
    return [model.op("DIV", [a, b], a.like(scale=0.04), fused_activation_function="NONE")]


@case()
def int16_with_narrow_bias(model):
    x = model.input((1, 5, 5, 3), "int16", 1e-3)
    w = model.constant(random_values(RNG(0), (4, 2, 2, 3), "int8"), "int8", [0.01, 0.02, 0.01, 0.005])
    b = model.constant([1000, -20000, 0, 7], "int32", np.float32(x.scale) * np.float32(w.scale))
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "quantized_bias_type": "INT32"}
    return [model.op("CONV_2D", [x, w, b], x.like((1, 5, 5, 4), scale=8e-3), **options)]


@case()
def int16_matmul(model):
    a, b = model.input((2, 5, 300), "int16", 1e-3), model.input((300, 7), "int16", 1e-4)
    return [model.op("BATCH_MATMUL", [a, b], a.like((2, 5, 7), scale=0.1), adj_x=False)]


@case()
def int32_arithmetic(model):
    x = image(model)
    index = model.op("ARG_MAX", [x, model.constant(-1)], Tensor((2, 6, 8), "int32"), output_type="INT32")
    doubled = model.op("ADD", [index, index], index.like(), fused_activation_function="NONE")
    large = model.op("GREATER", [doubled, model.constant(3)], Tensor(index.shape, "bool"))
    chosen = model.op("SELECT_V2", [large, doubled, model.constant(-5)], index.like())
    return [model.op("CAST", [chosen], Tensor(index.shape, "float32"))]


@case(("int8", 0.05, 0), ("uint8", 0.05, 128), ("float32", None, 0))
def l2_normalization(model, dtype, scale, zero_point):
    x = model.input((40, 9), dtype, scale, zero_point and 100)
    result = x.like(scale=scale and 1 / 128, zero_point=zero_point)
    return [model.op("L2_NORMALIZATION", [x], result, fused_activation_function="NONE")]


@case(oracle="micro")
def cumulative_sum(model):
    x = model.input((3, 5), "float32")
    return [model.op("CUMSUM", [x, model.constant(-1)], x.like(), exclusive=True)]


@case(oracle="micro")
def elu(model):
    x = image(model)
    return [model.op("ELU", [x], x.like(scale=0.02))]


@case(("REDUCE_ANY",), ("REDUCE_ALL",))
def bools(model, builtin):
    return [
        model.op(builtin, [model.input((30, 2), "bool"), model.constant([1])], Tensor((30,), "bool"), keep_dims=False)
    ]


@case(("GREATER", 0.05, 0.013), ("EQUAL", 0.001, 0.001), ("LESS_EQUAL", 0.002, 0.003))
def comparison(model, builtin, first, second):
    a, b = model.input((300, 1), "int8", first, 7), model.input((90,), "int8", second, -20)
    return [model.op(builtin, [a, b], Tensor((300, 90), "bool"))]


@case()
def top_k(model):
    x = image(model, (3, 400))
    return model.op("TOPK_V2", [x, model.constant(9)], [x.like((3, 9)), Tensor((3, 9), "int32")])


@case()
def embedding(model):
    indices = model.op("ARG_MAX", [image(model, (7, 5)), model.constant(1)], Tensor((7,), "int32"), output_type="INT32")
    return [model.op("EMBEDDING_LOOKUP", [indices, real(model, 5, 3)], Tensor((7, 3), "float32"))]


@case()
def dilated_by_batches(model):
    x, block = image(model), model.constant([2, 3])
    y = model.op("SPACE_TO_BATCH_ND", [x, block, model.constant([[2, 2], [3, 4]])], x.like((12, 5, 5, 4)))
    w = model.constant(random_values(RNG(0), (2, 3, 3, 4), "int8"), "int8", 0.01)
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU6"}
    y = model.op("CONV_2D", [y, w, model.constant([70, -70], "int32", 0.0005)], x.like((12, 3, 3, 2)), **options)
    return [model.op("BATCH_TO_SPACE_ND", [y, block, model.constant([[0, 0], [0, 1]])], x.like((2, 6, 8, 2)))]


@case(oracle="micro")
def weights_with_a_zero_point(model):
    x = image(model)
    w = model.constant(random_values(RNG(0), (2, 1, 1, 4), "int8"), "int8", 0.01, 30)
    inputs = [x, w, model.constant([70, -70], "int32", 0.0005)]
    return [model.op("CONV_2D", inputs, x.like((2, 6, 8, 2), scale=0.1), padding="SAME", stride_h=1, stride_w=1)]


def float_layers(model):
    """A small float network with one of each kind of layer."""
    x, window = model.input((1, 8, 8, 3), "float32"), {"padding": "SAME", "stride_h": 2, "stride_w": 2}
    relu6 = {"fused_activation_function": "RELU6"}
    y = model.op("CONV_2D", [x, real(model, 6, 3, 3, 3), real(model, 6)], x.like((1, 4, 4, 6)), **window, **relu6)
    inputs = [y, real(model, 1, 3, 3, 12), real(model, 12)]
    y = model.op("DEPTHWISE_CONV_2D", inputs, x.like((1, 2, 2, 12)), depth_multiplier=2, **window)
    inputs = [model.constant([1, 4, 4, 5]), real(model, 5, 3, 3, 12), y, real(model, 5)]
    y = model.op("TRANSPOSE_CONV", inputs, x.like((1, 4, 4, 5)), **window)
    y = model.op("RESIZE_BILINEAR", [y, model.constant([8, 8])], x.like((1, 8, 8, 5)), half_pixel_centers=True)
    y = model.op("HARD_SWISH", [y], y.like())
    y = model.op("AVERAGE_POOL_2D", [y], x.like((1, 4, 4, 5)), filter_height=3, filter_width=3, **window)
    y = model.op("FULLY_CONNECTED", [y, real(model, 7, 80), real(model, 7)], x.like((1, 7)), keep_num_dims=False)
    return [y, model.op("SOFTMAX", [y], y.like(), beta=0.1)]


case()(float_layers)


@case(("int8", False), ("int8", True), ("int16", False), ("float32", False), oracle="micro", inferences=3)
def lstm(model, dtype, time_major):
    rng, units = RNG(1), 5
    is_float = dtype == "float32"
    scale = {"int8": 1 / 100, "int16": 1 / 25000, "float32": None}[dtype]
    x = model.input((2, 4, 3), dtype, scale, 4 * (dtype == "int8"))

    def weights(columns):
        values = rng.integers(-127, 128, (units, columns))
        return model.constant(values / 99, dtype) if is_float else model.constant(values, "int8", 1 / 99)

    def bias():
        values = rng.standard_normal(units)
        kind = {"int8": "int32", "int16": "int64"}.get(dtype, dtype)
        return model.constant(values, kind) if is_float else model.constant(values * 99 / scale, kind, scale / 99)

    state_shape = (x.shape[int(time_major)], units)
    hidden = model.add(x.like(state_shape), variable=True)
    cell = model.add(x.like(state_shape) if is_float else Tensor(state_shape, "int16", 2**-11), variable=True)
    inputs = [x, *(weights(3) for _ in range(4)), *(weights(units) for _ in range(4)), None, None, None]
    inputs += [*(bias() for _ in range(4)), None, None, hidden, cell, None, None, None, None]
    options = {"fused_activation_function": "TANH", "cell_clip": 1.5, "time_major": time_major}
    return [model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, x.like((2, 4, units)), **options)]


@case(inferences=3)
def resource_variable(model):
    """A streaming window: the newest input joins the last three, which start as constants."""
    x, resource = model.input((1, 4), "int8", 0.1, 5), Tensor((), "resource")
    model.op("CALL_ONCE", [], [], init_subgraph_index=1)
    handle = model.op("VAR_HANDLE", [], resource, shared_name="history", container="")
    history = model.op("READ_VARIABLE", [handle], x.like((3, 4)))
    window = model.op("CONCATENATION", [history, x], x.like((4, 4)), axis=0)
    newest = model.op("SLICE", [window, model.constant([1, 0]), model.constant([3, 4])], history.like())
    model.op("ASSIGN_VARIABLE", [handle, newest], [])
    y = model.op("ADD", [window, window], window.like(scale=0.15), fused_activation_function="NONE")

    model.graph = model.add_subgraph()
    initial = model.constant(np.arange(12).reshape(3, 4), "int8", 0.1, 5)
    model.op(
        "ASSIGN_VARIABLE", [model.op("VAR_HANDLE", [], resource, shared_name="history", container=""), initial], []
    )
    return [y]


@case(opaque=True)
def unknown_builtin(model):
    x = model.input((1, 2, 3, 16), "float32")
    y = model.op("LOCAL_RESPONSE_NORMALIZATION", [x], x.like(), radius=2, bias=1.0, alpha=0.3, beta=0.5)
    return [model.op("ADD", [x, y], x.like(), fused_activation_function="RELU")]


@case(opaque=True)
def float_layer_with_int8_weights(model):
    x = model.input((2, 16), "float32")
    w = model.constant(random_values(RNG(0), (4, 16), "int8"), "int8", 0.01)
    return [model.op("FULLY_CONNECTED", [x, w, None], x.like((2, 4)), asymmetric_quantize_inputs=True)]


@case(opaque=True, inferences=3)
def unknown_builtin_with_state(model):
    x = model.input((2, 3), "float32")
    inputs = [x, real(model, 4, 3), real(model, 4, 5), None, model.add(x.like((2, 20)), variable=True)]
    return [model.op("SVDF", inputs, x.like((2, 4)), rank=1, fused_activation_function="NONE")]


@case(opaque=True)
def control_flow(model):
    x = model.input((3,), "float32")
    positive = model.op("GREATER", [model.input((1,), "float32"), model.constant(0, "float32")], Tensor((1,), "bool"))
    return [branch(model, positive, x)]


def branch(model, condition, x):
    sine = model.subgraph([x], lambda inner: [model.op("SIN", [inner], x.like())])
    cosine = model.subgraph([x], lambda inner: [model.op("COS", [inner], x.like())])
    return model.op("IF", [condition, x], x.like(), then_subgraph_index=sine, else_subgraph_index=cosine)


@case((True,), (False,))
def constant_branch(model, truth):
    return [branch(model, model.constant([truth], "bool"), model.input((3,), "float32"))]


def recurrence(model, trips):
    """As converters write a recurrent layer: each trip adds a row of the input to the sum."""
    x, plain = image(model, (5, 4)), {"fused_activation_function": "NONE"}
    values = [model.constant(0), trips, x, model.constant([0, 9, -9, 50], "int8", 0.1)]

    def body(i, end, rows, total):
        row = model.op("GATHER", [rows, model.op("FLOOR_MOD", [i, model.constant(5)], i.like())], x.like((4,)), axis=0)
        total = model.op("ADD", [total, row], total.like(), **plain)
        return [model.op("ADD", [i, model.constant(1)], i.like(), **plain), end, rows, total]

    test = model.subgraph(values, lambda i, end, *_: [model.op("LESS", [i, end], Tensor((), "bool"))])
    options = {"cond_subgraph_index": test, "body_subgraph_index": model.subgraph(values, body)}
    return model.op("WHILE", values, [value.like() for value in values], **options)[3:]


@case((0,), (7,))
def counted_loop(model, trips):
    return recurrence(model, model.constant(trips))


@case(opaque=True)
def long_loop(model):
    return recurrence(model, model.constant(3000))


@case(opaque=True)
def data_dependent_loop(model):
    inputs = [image(model, (9,)), model.constant(0)]
    return recurrence(model, model.op("ARG_MAX", inputs, Tensor((), "int32"), output_type="INT32"))


@case()
def placeholder_shapes(model):
    """With a dynamic batch, converters lose track of other lengths too, and store 1 for each."""

    def op(builtin, inputs, shape, **options):
        return model.free(model.op(builtin, inputs, x.like(shape), **options), *range(len(shape)))

    x = model.free(image(model, (1, 6, 8)), 0)
    y = op("RESHAPE", [x, model.op("SHAPE", [x], Tensor((3,), "int32"), out_type="INT32")], (1, 6, 8))
    y = op("SPACE_TO_BATCH_ND", [y, model.constant([2]), model.constant([[0, 0]])], (2, 3, 8))
    y = op("EXPAND_DIMS", [y, model.constant(-2)], (2, 3, 1, 8))
    bounds = map(model.constant, ([1, 0, 0], [2, 0, 0], [1, 1, 1]))
    y = op("STRIDED_SLICE", [y, *bounds], (3, 1, 8, 1), shrink_axis_mask=1, ellipsis_mask=2, new_axis_mask=4)
    y = op("SQUEEZE", [y], (3, 8, 1), squeeze_dims=[1])
    y = op("RESHAPE", [y], (2, 3, 4), new_shape=[2, -1, 4])
    parts = [model.free(part, 0, 1) for part in model.op("UNPACK", [y], [x.like((3, 4))] * 2, num=2, axis=0)]
    return [op("PACK", parts[::-1], (3, 2, 4), values_count=2, axis=1)]


@case(opaque=True)
def data_dependent_shape(model):
    """What follows the WHERE would fit the NPU, if the one row that the file declares were all."""
    x = image(model, (9,))
    rows = model.free(model.op("WHERE", [model.input((9,), "bool")], Tensor((1, 1), "int64")), 0)
    chosen = model.free(model.op("GATHER_ND", [x, rows], x.like((1,))), 0)
    return [model.free(model.op("ADD", [chosen, chosen], chosen.like(), fused_activation_function="NONE"), 0)]


@case(opaque=True)
def options_with_defaults(model):
    numbers = model.op("CAST", [model.input((9,), "bool")], Tensor((9,), "int32"))
    values, places = model.op("UNIQUE", [numbers], [Tensor((1,), "int32"), Tensor((9,), "int64")], idx_out_type="INT64")
    return [model.free(values, 0), places]


@case(("Uint8",), ("Int32",))
def sparse_weights(model, width):
    """Of the blocks of 1 by 4, each row stores those that are not all zero."""
    rng, x = RNG(0), image(model, (2, 16))
    kept = rng.random((6, 4)) < 0.4
    stored = model.add(Tensor((6, 16), "int8", 0.01), random_values(rng, (kept.sum(), 4), "int8"))
    sparsity = model.graph.tensors[stored.index].sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap = [0, 1, 2], [1]
    rows, blocks, within = sparsity.dimMetadata = [schema.DimensionMetadataT() for _ in range(3)]
    rows.denseSize, within.denseSize, blocks.format = 6, 4, schema.DimensionType.SPARSE_CSR
    blocks.arraySegmentsType = blocks.arrayIndicesType = getattr(schema.SparseIndexVector, f"{width}Vector")
    blocks.arraySegments, blocks.arrayIndices = (getattr(schema, f"{width}VectorT")() for _ in range(2))
    blocks.arraySegments.values = [0, *np.cumsum(kept.sum(axis=1)).tolist()]
    blocks.arrayIndices.values = np.nonzero(kept)[1].tolist()
    weights = model.op("DENSIFY", [stored], stored.like())
    return [model.op("FULLY_CONNECTED", [x, weights, None], x.like((2, 6), scale=0.1), keep_num_dims=False)]


@case()
def half_weights(model):
    x = model.input((2, 16), "float32")
    weights = model.op("DEQUANTIZE", [model.constant(RNG(0).normal(size=(4, 16)), "float16")], x.like((4, 16)))
    return [model.op("FULLY_CONNECTED", [x, weights, None], x.like((2, 4)), keep_num_dims=False)]
