"""TFLite models through `import`, the interpreter and `export`, against stored outputs and TFLite's own kernels."""

import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness.compiled import compile_model, simulate, stored
from harness.random_graphs import DTYPES, MAKERS, random_graph
from harness.tflite_builder import Model, Tensor, reference, run_litert, run_micro
from harness.tflite_cases import CASES, build, float_layers
from safetensors.numpy import load_file


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def imported(npus, content):
    """Writes model.tflite and model.npus, and returns the text."""
    (npus.folder / "model.tflite").write_bytes(content)
    npus("import", "model.tflite", "-o", "model.npus")
    return (npus.folder / "model.npus").read_text()


def exported(npus, model="model.npus"):
    npus("export", model, "-o", "again.tflite")
    return (npus.folder / "again.tflite").read_bytes()


def builtins(content):
    file = schema.ModelT.InitFromPackedBuf(content)
    names = {number: name for name, number in vars(schema.BuiltinOperator).items()}
    return [names[file.operatorCodes[op.opcodeIndex].builtinCode] for op in file.subgraphs[0].operators]


@pytest.mark.parametrize(("folder", "count"), [("models", 15), ("cases/tflite", 6)])
def test_real_models_give_their_stored_outputs(npus, data, folder, count):
    models = sorted((data / folder).glob("*.tflite"))
    assert len(models) >= count
    for model in models:
        text = imported(npus, model.read_bytes())
        assert "R.tflite.operator" not in text
        assert len(text.splitlines()) < 2 * len(builtins(model.read_bytes())) + 20
        npus("fmt", "--check", "model.npus")
        npus("diff", model, "model.npus")
        inputs, expected = stored(model, "in"), stored(model, "out")
        for found, wanted in zip(simulate(npus, inputs, len(expected), compiled="model.npus"), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, model.name, strict=True)
        if (logits := model.with_suffix(".logits.npy")).exists():
            name = re.findall(r"R\.(?:nn\.softmax|sigmoid)\((\w+)", text)[-1]
            assert_same(simulate(npus, inputs, 1, "--outputs", name, compiled="model.npus"), [np.load(logits)])


@pytest.mark.slow
@pytest.mark.parametrize("builtin", MAKERS)
def test_each_operator_is_exact_and_exports(npus, builtin, full):
    graphs = [random_graph(seed, dtype, [builtin], 2) for dtype in DTYPES for seed in range(30 if full else 2)]
    assert any(graphs)
    for content, inputs in filter(None, graphs):
        expected = reference(content, inputs)
        assert "R.tflite.operator" not in imported(npus, content)
        assert_same(simulate(npus, inputs, len(expected), compiled="model.npus"), expected)
        assert_same(reference(exported(npus), inputs), expected)


def test_random_graphs_are_exact(npus, full):
    for seed in range(300 if full else 60):
        content, inputs = random_graph(seed)
        (npus.folder / "model.tflite").write_bytes(content)
        expected = reference(content, inputs)
        assert_same(simulate(npus, inputs, len(expected), compiled="model.tflite"), expected)


@pytest.mark.parametrize("name", CASES)
def test_case_runs_and_survives_import(npus, name):
    model, content, options = build(name)
    rng = np.random.default_rng(0)
    inferences = [model.random_inputs(rng) for _ in range(options.get("inferences", 1))]
    oracle = run_micro if options.get("oracle") == "micro" else run_litert
    assert ("R.tflite.operator" in imported(npus, content)) == options.get("opaque", False)
    assert_same(oracle(exported(npus), *inferences), oracle(content, *inferences))
    if not options.get("opaque"):
        expected = oracle(content, inferences[0])
        assert_same(simulate(npus, inferences[0], len(expected), compiled="model.npus"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_case_compiles_and_keeps_its_state(npus, name):
    model, content, options = build(name)
    (npus.folder / "model.tflite").write_bytes(content)
    statistics = compile_model(npus, "model.tflite", "ethos-u55-128", "--verify")
    if options.get("opaque"):
        assert any(re.search(r'R.tflite.operator "\w+"', operator["name"]) for operator in statistics["cpu_operators"])
        return
    rng = np.random.default_rng(0)
    inferences = [model.random_inputs(rng) for _ in range(3)]
    expected = (run_micro if options.get("oracle") == "micro" else run_litert)(content, *inferences)
    series = simulate(npus, [np.stack(values) for values in zip(*inferences, strict=True)], len(expected))
    assert_same([outputs[-1] for outputs in series], expected)


def test_shape_arithmetic_is_folded(npus):
    body = imported(npus, build("computed_shape")[1]).split("):\n")[1]
    assert body == "    reshape = R.reshape(x, (6, 64))\n    return reshape\n"


def test_a_convolution_between_batch_shuffles_is_a_dilated_one(npus):
    imported(npus, build("dilated_by_batches")[1])
    assert builtins(exported(npus)) == ["CONV_2D"]


def test_float_layers_go_back_as_they_came(npus):
    model = Model()
    content = model.finish(float_layers(model))
    imported(npus, content)
    assert [name for name in builtins(exported(npus)) if name != "RESHAPE"] == builtins(content)


def test_custom_operator_keeps_its_options(npus):
    model = Model()
    x = model.input((4,), "int8", 0.5)
    results = model.op("CUSTOM", [x, None, x], [x.like(), Tensor((2,), "int32")], custom=("Mine", b"\0\xffab"))
    imported(npus, model.finish(results))
    file = schema.ModelT.InitFromPackedBuf(exported(npus))
    (operator,) = file.subgraphs[0].operators
    assert (file.operatorCodes[0].customCode, bytes(operator.customOptions)) == (b"Mine", b"\0\xffab")
    assert (list(operator.inputs), list(operator.outputs)) == ([0, -1, 0], list(file.subgraphs[0].outputs))

    np.save(npus.folder / "x.npy", np.zeros(4, "int8"))
    assert "cannot be run" in npus("run", "model.npus", "-i", "x.npy", status=1).stderr


WRONG_RULE = """
@R.rewriter
class Wrong:
    def pattern(x: R.Tensor, q: R.Attr):
        return R.{operator}(x, out_dtype=q)

    def replacement(x, q):
        return R.nn.relu(x, out_dtype=q)
"""


def test_verify_sees_both_sides_of_a_custom_operator(npus):
    model = Model()
    x = model.input((1, 40), "int8", 0.02)
    y = model.op("CUSTOM", [model.op("ABS", [x], x.like())], x.like((1, 7)), custom=("Mine", b""))
    imported(npus, model.finish([model.op("TANH", [y], y.like(scale=1 / 128))]))
    verify = ["compile", "model.npus", "--target", "ethos-u55-128", "--verify"]
    assert '`op` (R.tflite.operator "Mine") cannot be run, and gave made-up results' in npus(*verify).stdout
    for operator in ("abs", "tanh"):
        npus.write("wrong.npus", WRONG_RULE.format(operator=operator))
        assert f"changes the result of `{operator}`" in npus(*verify, "--rules", "wrong.npus", status=1).stderr


def test_data_past_the_flatbuffer_is_read(npus):
    model, offset = Model(), 4096
    x, table = model.input((4,), "int8", 0.5), model.constant([9, 8, 7, 6, 5], "int8")
    y = model.op("CUSTOM", [x, table], x.like(), custom=("Mine", b""))
    buffer, operator = model.file.buffers[model.graph.tensors[table.index].buffer], model.graph.operators[0]
    buffer.data, buffer.offset, buffer.size = None, offset, 5
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = offset + 5, 3
    content = model.finish([y]).ljust(offset, b"\0") + b"\1\2\3\4\5abc"
    assert 'custom="616263"' in imported(npus, content)
    assert [array.tolist() for array in load_file(npus.folder / "model.safetensors").values()] == [[1, 2, 3, 4, 5]]
    (npus.folder / "model.tflite").write_bytes(content[:-1])
    assert "cut short" in npus("import", "model.tflite", "-o", "model.npus", status=1).stderr


def signature(key, subgraph, inputs, outputs):
    def ports(tensors):
        for name, tensor in tensors.items():
            port = schema.TensorMapT()
            port.name, port.tensorIndex = name, tensor.index
            yield port

    entry = schema.SignatureDefT()
    entry.signatureKey, entry.subgraphIndex = key, subgraph
    entry.inputs, entry.outputs = list(ports(inputs)), list(ports(outputs))
    return entry


ODD_NAMES = [
    b"class",
    b"R",
    b"conv",
    b"1st",
    b"x",
    b"x",
    b"",
    b'a"\\\n',
    "größe".encode(),
    b"\xff\xfe",
    b"add:0",
    b"None",
]


def test_names_signatures_and_metadata_are_kept(npus):
    model = Model()
    inputs = [model.input((4,), "int8", 0.5) for _ in ODD_NAMES]
    for tensor, name in zip(inputs, ODD_NAMES, strict=True):
        model.graph.tensors[tensor.index].name = name
    y = model.op("CONCATENATION", inputs, inputs[0].like((4 * len(inputs),)), axis=0)
    z = model.op("CUSTOM", [y], y.like(), custom=(b'odd"\\\n\xc3\xb6', b""))
    model.file.signatureDefs = [signature("serve", 0, {"last": inputs[-1]}, {"joined": y})]
    model.file.metadata = [schema.MetadataT()]
    model.file.metadata[0].name = "labels"
    model.constant(list(b"cat dog"), "uint8")
    model.file.metadata[0].buffer = len(model.file.buffers) - 1
    imported(npus, model.finish([z, y, inputs[0], y]))
    npus("diff", "model.tflite", "model.npus")
    compile_model(npus, "model.tflite", "ethos-u55-128")
    file = schema.ModelT.InitFromPackedBuf((npus.folder / "out.tflite").read_bytes())
    (graph,), (kept,) = file.subgraphs, file.signatureDefs
    assert [graph.tensors[index].name or b"" for index in graph.inputs] == ODD_NAMES
    assert b'odd"\\\n\xc3\xb6' in [code.customCode for code in file.operatorCodes] and len(graph.outputs) == 4
    assert [(port.name, port.tensorIndex) for port in kept.inputs + kept.outputs] == [
        (b"last", graph.inputs[-1]),
        (b"joined", graph.outputs[1]),
    ]
    assert {entry.name: bytes(file.buffers[entry.buffer].data) for entry in file.metadata}[b"labels"] == b"cat dog"


def test_what_import_cannot_keep_gets_a_warning(npus):
    model = Model()
    x = model.free(model.input((1, 1, 1, 3), "float32"), 0, 1, 2)
    model.file.signatureDefs = [signature("train", model.subgraph([x], lambda inner: [inner]), {}, {})]
    (npus.folder / "model.tflite").write_bytes(model.finish([model.op("ABS", [x], x.like())]))
    stderr = npus("import", "model.tflite", "-o", "model.npus").stderr
    assert "the signature `train` is left out" in stderr and "no fixed size, and is taken as (1, 1, 1, 3)" in stderr


@pytest.mark.parametrize(
    ("builtin", "dtype", "words"),
    [
        ("RANDOM_UNIFORM", "float32", "builtin operator RANDOM_UNIFORM"),
        ("STABLEHLO_ABS", "float32", "builtin operator with code 175"),
        ("RFFT2D", "complex128", "element type COMPLEX128"),
    ],
)
def test_what_cannot_pass_through_is_named(npus, builtin, dtype, words):
    model = Model()
    y = model.op(builtin, [model.input((4,), "float32")], Tensor((4,), dtype))
    (npus.folder / "model.tflite").write_bytes(model.finish([y]))
    assert words in npus("import", "model.tflite", "-o", "model.npus", status=1).stderr


def test_io_drops_the_float_edges(npus):
    model = Model()
    x = model.input((9,), "float32")
    codes = model.op("QUANTIZE", [x], Tensor((9,), "int8", 0.5, 3))
    y = model.op("ABS", [codes], codes.like())
    imported(npus, model.finish([model.op("DEQUANTIZE", [y], x.like())]))
    npus("export", "model.npus", "--io", "int8", "-o", "again.tflite")
    content = (npus.folder / "again.tflite").read_bytes()
    assert builtins(content) == ["ABS"]
    assert_same(run_litert(content, [np.arange(9, dtype="int8")]), [np.int8([6, 5, 4, 3, 4, 5, 6, 7, 8])])


POOL = {"padding": "VALID", "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}
FAULTS = {
    "it gives the shape (1, 2, 2, 3) where the file says (1, 3, 2, 3)": lambda m, x: m.op(
        "MAX_POOL_2D", [x], x.like((1, 3, 2, 3)), **POOL
    ),
    "`strides`": lambda m, x: m.op("MAX_POOL_2D", [x], x.like(), **POOL | {"stride_h": 0}),
    "it lacks input 1": lambda m, x: m.op("ADD", [x], x.like()),
    "is read before anything writes it": lambda m, x: m.op("ADD", [x, m.add(x.like())], x.like()),
    "it has no axis 4": lambda m, x: m.op("MEAN", [x, m.constant([4])], x.like()),
    "it reaches outside axis 1": lambda m, x: m.op("SLICE", [x, m.constant([0, 3, 0, 0]), m.constant([1, 2, 2, 2])], x),
    "not the handle of a variable": lambda m, x: m.op("READ_VARIABLE", [x], x.like()),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_wrong_model_is_refused_at_its_operator(npus, words):
    model = Model()
    y = FAULTS[words](model, model.input((1, 4, 4, 3), "int8", 0.5))
    (npus.folder / "model.tflite").write_bytes(model.finish([y]))
    stderr = npus("import", "model.tflite", "-o", "model.npus", status=1).stderr
    assert "operator 0" in stderr and words in stderr and "model.tflite" in stderr
    assert not (npus.folder / "model.npus").exists()


def test_damaged_files_are_refused_or_give_valid_text(npus, full):
    rng, refused = np.random.default_rng(0), 0
    originals = [build(name)[1] for name in CASES] + [random_graph(seed, length=6)[0] for seed in range(20)]
    originals = [content for content in originals if len(content) < 5000]
    rounds = 20000 if full else 300
    for index in range(rounds):
        words = np.frombuffer(originals[index % len(originals)], "int32").copy()
        small = np.flatnonzero(np.abs(words.astype("int64")) < 40)
        words[rng.choice(small, rng.integers(1, 3))] = rng.choice(
            [-2, -1, 0, 1, 2, 3, 5, 17, 1000, 2**31 - 1, -(2**31)]
        )
        (npus.folder / "model.tflite").write_bytes(words.tobytes())
        if npus("import", "model.tflite", "-o", "model.npus", status=None, errors="replace").returncode:
            refused += 1
        else:
            npus("check", "model.npus")
    assert rounds / 10 < refused < rounds


# What only a person would write. Each is a call on `x`, and on `w(*shape)`, which makes up weights.
HAND_WRITTEN = [
    "R.nn.relu(R.nn.conv2d(x, w(4, 3, 3, 2), strides=2, padding=(2, 0, 1, 1), bias=w(4)))",
    "R.nn.conv2d(x, w(6, 1, 3, 3), groups=3, dilation=2, padding=2)",
    "R.nn.conv2d_transpose(x, w(3, 2, 3, 3), strides=2, padding=1, output_padding=(0, 1))",
    "R.nn.max_pool2d(x, 3, strides=2, padding=1, ceil_mode=True)",
    "R.nn.avg_pool2d(x, 3, padding=1, count_include_pad=True)",
    "R.nn.adaptive_avg_pool2d(x, (1, 3))",
    "R.nn.softmax(x, axis=1) + R.nn.log_softmax(x, axis=2)",
    "R.clip(R.nn.silu(x), -0.1, 0.7)",
    "R.nn.prelu(x, w(3))",
    "R.stack(R.split(x, 3, axis=3), axis=1)",
    "R.concat([x * i for i in range(23)], axis=2)",
    "R.permute_dims(R.reshape(x, (2, 3, 7, 1, 2, 3)), (5, 3, 2, 0, 1, 4))",
    "R.tile(R.flatten(x)[200:3:-7], (2, 2))",
    "x + R.astype(R.argmin(x), 'float32')",
    "R.image.resize2d(x, (9, 4), coordinate_transformation_mode='align_corners')",
    "R.linear(x, w(5, 6), w(5)) @ R.permute_dims(x[:, :, :, :5], (0, 1, 3, 2))",
]


def write_call(npus, call):
    weights = "def w(*shape):\n    return R.reshape(R.sin(R.arange(math.prod(shape), dtype='float32')), shape)\n"
    function = f'@R.function\ndef main(x: R.Tensor((2, 3, 7, 6), "float32")):\n    return {call}\n'
    npus.write("model.npus", f"import math\n{weights}{function}")


@pytest.mark.parametrize("call", HAND_WRITTEN)
def test_hand_written_operator_is_exported_in_an_equal_form(npus, call):
    write_call(npus, call)
    x = np.random.default_rng(0).standard_normal((2, 3, 7, 6), "float32")
    assert_same(run_litert(exported(npus), [x]), simulate(npus, [x], 1, compiled="model.npus"))


@pytest.mark.parametrize(
    ("call", "words"),
    [("R.atan(x)", "TFLite has no such operator"), ("R.nn.max_pool2d(x, 2, dilation=2)", "pools have no dilation")],
)
def test_what_tflite_lacks_is_refused_at_its_line(npus, call, words):
    write_call(npus, call)
    stderr = npus("export", "model.npus", "-o", "out.tflite", status=1).stderr
    assert words in stderr and "model.npus:6" in stderr
