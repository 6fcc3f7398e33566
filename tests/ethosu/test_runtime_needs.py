"""What a compiled file asks of the runtime on the board: it is said, and a runtime that lacks it refuses the file."""

import json
import re
import zipfile
from importlib import metadata

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import ROOT
from harness.compiled import board, compile_model
from harness.tflite_builder import Model, run_litert, run_micro

U55, U65 = "ethos-u55-128", "ethos-u65-256"
ACCUMULATOR = """
from nn.nhwc import int8


@R.function
def main(x: R.Tensor((1, 16), int8(0.5)), total: R.Tensor((1, 16), int8(0.5))):
    R.func_attr({"state": 1})
    following = R.add(x, total)
    return R.add(following, x), following
"""


def write_model(npus, builtin, *constants, shape=(1, 8), **options):
    model = Model()
    x = model.input((1, 8), "float32")
    y = model.op(builtin, [x, *map(model.constant, constants)], x.like(shape), **options)
    (npus.folder / "model.tflite").write_bytes(model.finish([y]))


def compile_and_tell(npus, model, *flags, target=U55, output="out.tflite"):
    return npus("compile", model, "--target", target, "-o", output, *flags).stderr


def tensor_types(npus):
    graph = schema.ModelT.InitFromPackedBuf((npus.folder / "out.tflite").read_bytes()).subgraphs[0]
    return {tensor.type for tensor in graph.tensors}


def test_a_builtin_without_a_kernel_is_named(npus):
    write_model(npus, "TILE", [2, 1], shape=(2, 8))
    assert "TFLite Micro has no kernel for TILE" in compile_and_tell(npus, "model.tflite")
    assert "no kernel for TILE" in compile_and_tell(npus, "model.tflite", "--emit", "tflite-array", output="net.c")
    assert "no kernel for TILE" in (npus.folder / "net.h").read_text()
    with pytest.raises(RuntimeError):
        run_micro((npus.folder / "out.tflite").read_bytes())
    write_model(npus, "SIN")
    assert "no kernel" not in compile_and_tell(npus, "model.tflite")


def test_the_list_of_kernels_is_that_of_the_pinned_tflite_micro():
    (library,) = (file for file in metadata.files("tflite-micro") if file.name == "_runtime.so")
    registered = {name.decode() for name in re.findall(rb"\dRegister_([A-Z0-9_]+)E", library.read_binary())}
    listed = re.findall(r'"([A-Z0-9_]+)"', (ROOT / "formats/tflite/micro_kernels.c").read_text())
    assert set(listed) == registered & set(vars(schema.BuiltinOperator))


def test_litert_takes_the_version_of_a_broadcast(npus):
    npus.write(
        "net.npus", '@R.function\ndef main(x: R.Tensor((1, 3), "float32")):\n    return R.broadcast_to(x, (2, 3))\n'
    )
    compile_and_tell(npus, "net.npus")
    assert "BROADCAST_TO" in npus("dis", "out.tflite").stdout
    (found,) = run_litert((npus.folder / "out.tflite").read_bytes(), [np.float32([[1, 2, 3]])])
    assert found.tolist() == [[1, 2, 3]] * 2


def test_state_in_place_is_guarded_from_runtimes_that_would_lose_it(npus):
    npus.write("net.npus", ACCUMULATOR)
    assert "needs TFLite Micro of April 2024" in compile_and_tell(npus, "net.npus", target=U65)
    assert schema.TensorType.BFLOAT16 in tensor_types(npus)
    with pytest.raises(ValueError, match="variable tensor with buffer"):
        Interpreter(str(npus.folder / "out.tflite"))
    assert "TFLite Micro" not in compile_and_tell(npus, "net.npus", output="net.c")


def test_resource_variables_are_counted_and_need_no_guard(npus):
    npus.write("net.npus", ACCUMULATOR)
    assert "in 1 resource variable" in compile_and_tell(npus, "net.npus", "--state", "resource", target=U65)
    assert schema.TensorType.BFLOAT16 not in tensor_types(npus)
    Interpreter(str(npus.folder / "out.tflite"))
    compile_and_tell(npus, "net.npus", "--state", "resource", "--emit", "tflite-array", output="net.c")
    assert "#define NET_RESOURCE_VARIABLES 1\n" in (npus.folder / "net.h").read_text()


def test_a_file_is_timed_on_the_board_that_it_was_compiled_for(npus):
    def timed(*flags):
        npus("run", "out.tflite", "--stats", "run.json", *flags)
        return json.loads((npus.folder / "run.json").read_text())

    npus.write("net.npus", ACCUMULATOR)
    npus.write("mine.ini", "[System_Config.Mine]\ninherit=System_Config.Ethos_U65_High_End\nDram_read_latency=900\n")
    compiled = compile_model(npus, "net.npus", U55, "--config", "mine.ini", "--memory-mode", "Dedicated_Sram")
    assert all(timed()[key] == compiled[key] for key in ("cycles", "clock_hz", "sram_bytes", "axi1_write_beats"))
    assert timed(*board(U55, "Dedicated_Sram"))["cycles"] < compiled["cycles"]


def test_files_zipped_onto_a_model_are_not_dropped_in_silence(npus):
    write_model(npus, "SIN")
    with zipfile.ZipFile(npus.folder / "model.tflite", "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert "zipped onto the model, such as labels, are left out" in compile_and_tell(npus, "model.tflite")


def test_where_tflite_micro_differs_from_the_reference_it_is_wrong_or_at_a_tie():
    """docs/importing.md says why npus follows the reference in these two."""
    model = Model()
    x = model.input((1, 2, 2, 1), "int8", 0.5, -20)
    y = model.op("SPACE_TO_BATCH_ND", [x, model.constant([2, 2]), model.constant([[1, 1]] * 2)], x.like((4, 2, 2, 1)))
    content, real_zeros = model.finish([y]), [np.full(x.shape, -20, np.int8)]
    assert (run_litert(content, real_zeros)[0] == -20).all()
    assert (run_micro(content, real_zeros)[0] != -20).any()

    model = Model()
    a, b = model.input((256,), "int16", 2**-12), model.input((256,), "int16", 2**-10)
    content = model.finish([model.op("ADD", [a, b], b.like(), pot_scale_int16=True)])
    inputs = [values // 4 for values in model.random_inputs(np.random.default_rng(0))]
    differs = run_litert(content, inputs)[0] != run_micro(content, inputs)[0]
    assert set((inputs[0] / 4 + inputs[1])[differs] % 1) == {0.5}
