"""Small ONNX graphs, for what the node tests do not reach. ONNX Runtime says what is right."""

import itertools

import numpy as np
import onnx
import pytest
from harness.onnx_models import graph, model, node, run, runtime_outputs, save
from onnx import helper

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def assert_as_in_onnx_runtime(npus, proto, *inputs):
    wanted = runtime_outputs(proto, inputs)
    for found, right in zip(run(npus, save(npus, proto), inputs, len(wanted)), wanted, strict=True):
        assert (found.shape, found.dtype) == (right.shape, right.dtype)
        np.testing.assert_allclose(found, right, rtol=1e-4, atol=1e-5)


def text_of(npus, proto, *options):
    npus("import", save(npus, proto), "-o", "model.npus", *options)
    return (npus.folder / "model.npus").read_text()


def errors_of(npus, proto, *options):
    return npus("import", save(npus, proto), "-o", "model.npus", *options, status=1).stderr


def test_an_assignment_to_a_slice_is_a_concat(npus):
    """PyTorch exports `x[:, 1:3] = v` and `x[..., -1] = w` so. Places that fill no box stay a scatter."""
    places = {
        "rows": ints(*[[[i, j] for j in (1, 2)] for i in (0, 1)]),
        "last": np.full((2, 4, 1), -1),
        "apart": ints(*[[[i, j] for j in (0, 2)] for i in (0, 1)]),
        "corners": ints([0, 3], [-1, 0], [0, 3]),
    }
    nodes = [
        node("ScatterND", "x rows v", "a"),
        node("ScatterElements", "a last w", "b", axis=2),
        node("ScatterND", "b apart v", "c"),
        node("GatherND", "c corners", "d"),
    ]
    inputs = {"x": floats(2, 4, 3), "v": floats(2, 2, 3), "w": floats(2, 4, 1)}
    proto = model(nodes, inputs, "b d", places)
    assert_as_in_onnx_runtime(npus, proto, *inputs.values())
    text = text_of(npus, proto)
    assert [text.count(call) for call in ("R.concat", "R.scatter", "R.gather", "R.take")] == [2, 1, 0, 1]


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("is_ragged", [False, True])
def test_recurrent_layers(npus, op, gates, direction, is_ragged):
    count, is_lstm = 1 + (direction == "bidirectional"), op == "LSTM"
    weights = {"w": floats(count, gates * 4, 3), "r": floats(count, gates * 4, 4), "b": floats(count, gates * 8)}
    weights |= {"lengths": np.int32([5, 2]), "c": floats(count, 2, 4)}
    attributes = {"linear_before_reset": int(not is_ragged)} if op == "GRU" else {}
    outputs = "y last" + " cell" * is_lstm
    inputs = f"x w r b {'lengths' if is_ragged else '-'} h" + " c" * is_lstm
    layer = node(op, inputs, outputs, hidden_size=4, direction=direction, **attributes)
    proto = model([layer], {"x": [5, 2, 3], "h": [count, 2, 4]}, outputs, weights)
    assert_as_in_onnx_runtime(npus, proto, floats(5, 2, 3), floats(count, 2, 4))
    assert text_of(npus, proto).count("R.nn.lstm") == (count if is_lstm and not is_ragged else 0)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
def test_resizes(npus, mode, mapping):
    sizes = {"a": ints(1, 2, 10, 14), "b": ints(1, 2, 3, 11), "c": ints(1, 2, 1, 4)}
    roundings = ["floor", "round_prefer_floor"] if mode == "nearest" else ["floor"]
    nodes = [
        node("Resize", f"x - - {size}", f"{size}{rounding}", mode=mode, nearest_mode=rounding,
             coordinate_transformation_mode=mapping)
        for size, rounding in itertools.product(sizes, roundings)
    ]  # fmt: skip
    proto = model(nodes, {"x": [1, 2, 5, 7]}, " ".join(item.output[0] for item in nodes), sizes)
    assert_as_in_onnx_runtime(npus, proto, floats(1, 2, 5, 7))


@pytest.mark.parametrize(("shape", "scales"), [([1, 2, 6], [1, 1, 2.5]), ([1, 3, 4, 2], [1, 2, 2, 1])])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_of_a_signal_or_of_nhwc_is_that_of_an_image(npus, shape, scales, mode):
    resize = node(
        "Resize", "x - scales", "y", mode=mode, nearest_mode="floor", coordinate_transformation_mode="asymmetric"
    )
    proto = model([resize], {"x": shape}, "y", {"scales": np.float32(scales)})
    assert_as_in_onnx_runtime(npus, proto, floats(*shape))
    assert "resize" in text_of(npus, proto)


@pytest.mark.parametrize("equation", ["bhid,bhjd->bhij", "bij,jk->kbi", "abc,cb->a", "ab,cd->dbca", "bnc, bnd -> bdc"])
def test_an_einsum_of_two_tensors_is_a_matrix_product(npus, equation):
    lengths = dict(zip("abcdhijkn", [2, 3, 4, 5, 2, 3, 4, 5, 6], strict=True))
    a, b = (floats(*(lengths[letter] for letter in term.strip())) for term in equation.split("->")[0].split(","))
    proto = model([node("Einsum", "a b", "y", equation=equation)], {"a": a, "b": b}, "y")
    assert_as_in_onnx_runtime(npus, proto, a, b)
    assert "einsum(" not in text_of(npus, proto)


def test_old_opsets_have_attributes_for_inputs_and_a_softmax_over_many_axes(npus):
    nodes = [
        node("Pad", "x", "padded", pads=[0, 0, 1, 0, 0, 0, 2, 1], value=0.5),
        node("Slice", "padded", "part", starts=[1], ends=[1000], axes=[2]),
        node("Clip", "part", "clipped", min=-0.5),
        node("Upsample", "clipped", "large", scales=[1.0, 1.0, 2.0, 3.0], mode="linear"),
        node("Softmax", "large", "shares", axis=2),
        node("Split", "shares", "a b", axis=1, split=[1, 2]),
        node("Squeeze", "a", "y", axes=[1]),
    ]
    assert_as_in_onnx_runtime(npus, model(nodes, {"x": [1, 3, 2, 2]}, "y b", opset=8), floats(1, 3, 2, 2))


def test_slices_that_run_backwards_and_gathers_that_are_slices(npus):
    weights = {
        "far": ints(-100),
        "least": ints(-(2**63)),
        "last": ints(-1),
        "even": ints(0, 2, 4),
        "mixed": ints(3, -1, 0),
    }
    nodes = [
        node("Slice", "x last least last last", "a"),
        node("Slice", "x far least last last", "b"),
        node("Gather", "x even", "c", axis=1),
        node("Gather", "x mixed", "d", axis=1),
    ]
    proto = model(nodes, {"x": [2, 5]}, "a b c d", weights)
    assert_as_in_onnx_runtime(npus, proto, floats(2, 5))
    assert "c = x[:, 0:5:2]" in text_of(npus, proto)


def test_sequences_of_a_known_length(npus):
    nodes = [
        node("SplitToSequence", "x", "rows", axis=1, keepdims=0),
        node("SequenceAt", "rows last", "a"),
        node("SplitToSequence", "x two", "pairs", axis=1),
        node("SequenceAt", "pairs last", "b"),
        node("SequenceConstruct", "a a", "twice"),
        node("ConcatFromSequence", "twice", "c", axis=-1, new_axis=1),
    ]
    proto = model(nodes, {"x": [2, 3, 4]}, "b c", {"last": np.int64(-1), "two": np.int64(2)})
    assert_as_in_onnx_runtime(npus, proto, floats(2, 3, 4))


def branch(condition, output, then_nodes, else_nodes):
    bodies = [graph(nodes, {}, nodes[-1].output[0]) for nodes in (then_nodes, else_nodes)]
    return node("If", condition, output, then_branch=bodies[0], else_branch=bodies[1])


@pytest.mark.parametrize("rows", [1, 2])
def test_a_branch_on_a_shape_is_decided(npus, rows):
    nodes = [
        node("Shape", "x", "rows", end=1),
        node("Equal", "rows one", "is_one"),
        branch("is_one", "y", [node("Neg", "x", "negated")], [node("Abs", "x", "size")]),
    ]
    assert_as_in_onnx_runtime(npus, model(nodes, {"x": [rows, 3]}, "y", {"one": ints(1)}), floats(rows, 3))


def function(name, inputs, nodes, **more):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, inputs.split(), ["result"], nodes, opsets, **more)


def test_functions_are_written_out_with_their_attributes_and_absent_inputs(npus):
    leaky = node("LeakyRelu", "limited", "result")
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    leaky.attribute[0].ref_attr_name = "slope"
    unit = function("Unit", "v top", [node("Clip", "v - top", "limited"), leaky], attributes=["slope"])
    nodes = [node("Unit", "x one", "a", domain="own", slope=0.5), node("Unit", "x", "b", domain="own")]
    proto = model(nodes, {"x": [20]}, "a b", {"one": np.float32(0.25)}, functions=[unit])
    x = floats(20)
    a, b = run(npus, save(npus, proto), [x], 2)
    np.testing.assert_allclose(a, np.where(x < 0, x / 2, np.minimum(x, 0.25)))
    np.testing.assert_allclose(b, np.where(x < 0, x / 100, x), rtol=1e-6)


def test_nodes_may_come_in_any_order_but_not_in_a_circle(npus):
    nodes = [node("Add", "a b", "y"), node("Neg", "a", "b"), node("Exp", "x", "a")]
    assert_as_in_onnx_runtime(npus, model(nodes, {"x": [3]}, "y"), floats(3))
    nodes[2].input[0] = "y"
    errors = errors_of(npus, model(nodes, {"x": [3]}, "y"))
    assert errors.count("error:") == 1
    assert "it needs `a`, which no earlier node makes" in errors


def test_all_that_is_unsupported_is_listed_in_one_run(npus):
    nodes = [node("Det", f"v{index}", f"v{index + 1}", name=f"det{index}") for index in range(12)]
    nodes += [
        node("Relu", "v12", "fine"),
        node("Mystery", "fine", "z", name="custom\x1b[2J", domain="own"),
        node("Relu", "v0", "odd", name="relu", leak=1),
        node("Reshape", "v0 shape", "moved", name="reshape"),
    ]
    errors = errors_of(npus, model(nodes, {"v0": [2, 2], "shape": ints(4)}, "z odd moved"))
    assert [line.split("cannot import ")[1] for line in errors.splitlines() if line.startswith("error")] == [
        "node `det0` (Det): npus has no operator `Det`",
        "node `custom?[2J` (Mystery): npus has no operator `own.Mystery`",
        "node `relu` (Relu): npus does not take its attribute `leak`",
        "node `reshape` (Reshape): its input `shape` depends on the data, and npus needs it to be fixed",
    ]
    assert "node `det7` (Det)" in errors
    assert "and for 4 more" in errors
    assert not (npus.folder / "model.npus").exists()


def test_a_batch_is_one_and_other_symbolic_axes_need_a_length(npus):
    proto = model([node("Relu", "image", "y")], {"image": ["batch", 3, "height", None]}, "y")
    assert "give its lengths with `--dim height=... --dim image_3=...`" in errors_of(npus, proto)
    lengths = ["--dim", "height=5", "--dim", "image_3=7"]
    assert "image: R.Tensor((1, 3, 5, 7)" in text_of(npus, proto, *lengths)
    assert run(npus, "model.onnx", [floats(2, 3, 5, 7)], 1, *lengths, "--dim", "batch=2")[0].shape == (2, 3, 5, 7)
    assert "the inputs have no dimension `width`" in errors_of(npus, proto, *lengths, "--dim", "width=1")


def test_any_name_gives_a_text_that_reads_back(npus):
    names = ["lambda", "R", "W", "0", "слой", 'a"b\n', "float", "x", "conv", "a" * 300, "/", "//a/a.0/", ".weight"]
    nodes = [node("Mul", f"v{index} w", f"v{index + 1}", name=name) for index, name in enumerate(names)]
    proto = model(nodes, {"v0": [6]}, f"v{len(names)}", {"w": floats(6)})
    assert_as_in_onnx_runtime(npus, proto, floats(6))
    text_of(npus, proto)
    npus("diff", "model.onnx", "model.npus")


def test_arithmetic_is_written_with_the_brackets_that_it_needs(npus):
    weights = {"w": floats(1, 6, 2), "r": floats(1, 6, 2), "b": floats(1, 12)}
    nodes = [node("GRU", "x w r b", "y", hidden_size=2, linear_before_reset=1), node("Softsign", "y", "z")]
    proto = model(nodes, {"x": [3, 1, 2]}, "z", weights)
    assert_as_in_onnx_runtime(npus, proto, floats(3, 1, 2))
    assert " / (R.abs(" in text_of(npus, proto)


def with_external_weights(location, **entries):
    proto = model([node("Add", "x w", "y")], {"x": [2]}, "y", {"w": floats(2)})
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return proto.SerializeToString()


def test_external_data_is_read_only_from_the_folder_of_the_model(npus):
    for folder in ("model/sub", "model2"):
        (npus.folder / folder).mkdir(parents=True)
    weights = b"?" + np.float32([1, 2]).tobytes()
    for path in ("model/sub/w.bin", "model2/w.bin", "w.bin"):
        (npus.folder / path).write_bytes(weights)
    (npus.folder / "model/link.bin").symlink_to("../model2/w.bin")
    path = npus.folder / "model/m.onnx"
    path.write_bytes(with_external_weights("sub/w.bin", offset=1, length=8))
    assert run(npus, path, [np.float32([10, 20])], 1)[0].tolist() == [11, 22]
    for location in ("../w.bin", "sub/../../w.bin", npus.folder / "w.bin", "link.bin"):
        path.write_bytes(with_external_weights(location, offset=1))
        assert "is outside the model's folder" in npus("check", path, status=1).stderr
    for entries in ({"offset": -1}, {"offset": 2**70}, {"offset": 2}, {"length": 4}, {"length": "many"}):
        path.write_bytes(with_external_weights("sub/w.bin", **entries))
        npus("check", path, status=1)


def test_a_download_cache_may_link_both_files_into_another_folder(npus):
    for folder in ("blobs", "snapshot"):
        (npus.folder / folder).mkdir()
    (npus.folder / "blobs/1").write_bytes(with_external_weights("m.data"))
    (npus.folder / "blobs/2").write_bytes(np.float32([1, 2]).tobytes())
    (npus.folder / "snapshot/m.onnx").symlink_to("../blobs/1")
    (npus.folder / "snapshot/m.data").symlink_to("../blobs/2")
    assert run(npus, "snapshot/m.onnx", [np.float32([0, 0])], 1)[0].tolist() == [1, 2]


def test_functions_that_never_end_or_that_double_are_refused(npus):
    call = [node("F0", "x", "y", domain="own")]
    endless = function("F0", "v", [node("F0", "v", "result", domain="own")])
    assert "nested more than 32 deep" in errors_of(npus, model(call, {"x": [1]}, "y", functions=[endless]))
    twice = [
        [node(f"F{level + 1}", *ends, domain="own") for ends in (("v", "w"), ("w", "result"))] for level in range(30)
    ]
    functions = [
        function(f"F{level}", "v", nodes) for level, nodes in enumerate([*twice, [node("Identity", "v", "result")]])
    ]
    assert "more than 250000 nodes" in errors_of(npus, model(call, {"x": [1]}, "y", functions=functions))


def test_a_tensor_whose_data_does_not_fit_its_shape_is_refused(npus):
    proto = model([node("Add", "x w", "y")], {"x": [2]}, "y", {"w": floats(2)})
    proto.graph.initializer[0].dims[0] = 3
    assert "the tensor `w` has 8 bytes, where its shape (3,) needs 12" in errors_of(npus, proto)
    proto.graph.initializer[0].dims[0] = 2**40
    assert "larger than 2 GiB" in errors_of(npus, proto)
