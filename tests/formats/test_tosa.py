"""The TOSA graphs that ExecuTorch wrote give the reference model's outputs, bit for bit."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model, simulate, stored

FOR_U55 = [
    "assorted",
    "ds_cnn",
    "encoder",
    "gru",
    "lraspp_part",
    "m5_int16",
    "mobilenet_v2",
    "mobilenet_v3",
    "resnet8",
    "unet",
]
FOR_U85 = ["u85_lraspp", "u85_tagger"]


def assert_exact(npus, model, file):
    assert_gives(npus, stored(model, "in"), stored(model, "out"), compiled=file)


@pytest.mark.parametrize("name", FOR_U55 + FOR_U85)
def test_the_graph_and_its_text_are_exact(npus, data, name):
    model = data / f"tosa/{name}.tosa"
    assert_exact(npus, model, model)
    npus("import", model, "-o", "model.npus")
    assert "ethosu" not in (npus.folder / "model.npus").read_text()
    assert_exact(npus, model, "model.npus")


@pytest.mark.parametrize("name", [*FOR_U55, "u85_lraspp"])
def test_the_stream_is_exact_and_leaves_nothing_to_the_cpu(npus, data, name):
    model = data / f"tosa/{name}.tosa"
    assert compile_model(npus, model, "ethos-u55-128", "--no-verify")["cpu_operators"] == []
    assert_exact(npus, model, "out.tflite")


@pytest.mark.parametrize("name", FOR_U85)
def test_a_u85_runs_the_graphs_that_were_made_for_it(npus, data, name):
    model = data / f"tosa/{name}.tosa"
    compile_model(npus, model, "ethos-u85-256", "--no-verify", output="out.npz")
    assert_gives(npus, stored(model, "in"), stored(model, "out"), compiled="out.npz")


@pytest.mark.parametrize(("name", "target"), [("encoder", "cube-npu"), ("assorted", "example-npu")])
def test_a_tile_npu_is_exact_too(npus, data, name, target):
    model = data / f"tosa/{name}.tosa"
    assert compile_model(npus, model, target, "--no-verify", output="out.npub")["cpu_operators"] == []
    assert_exact(npus, model, "out.npub")


@pytest.mark.parametrize(
    ("points", "kernels"),
    [("steps * 60", 1), ("R.where(steps < 0, -32768, 32767 - steps)", 3), ("R.where(steps < 0, 32767, -32768)", 21)],
)
def test_an_int16_table_is_one_kernel_unless_it_jumps(npus, points, kernels):
    """ExecuTorch's table of a reciprocal jumps from one end of int16 to the other."""
    npus.write("model.npus", f"""from nn.nhwc import int16
@R.function
def main(x: R.Tensor((1, 256), int16(1.0))):
    steps = R.arange(-256, 257, dtype="int32")
    return R.rescale(R.lookup(x, R.astype({points}, "int16")), (2**30, 37), int16(1.0))
""")  # fmt: skip
    lowered = npus("compile", "model.npus", "--target", "ethos-u55-128", "--dump-after", "fuse").stdout
    assert lowered.count("R.ethosu.") <= kernels
    compile_model(npus, "model.npus", "ethos-u55-128", output="out.npz")
    inputs = [np.arange(-128, 128, dtype="int16")[None]]
    assert_gives(npus, inputs, simulate(npus, inputs, 1, compiled="model.npus"), compiled="out.npz")


def test_a_rule_for_portable_operators_meets_an_imported_graph(npus, data):
    rule = """
@R.rewriter
class WithoutBias:
    def pattern(x: R.Tensor, w: R.Constant, b: R.Constant, **attrs):
        assert R.max(R.abs(b)).value > 0, "it has none"
        return R.nn.conv2d(x, w, bias=b, **attrs)

    def replacement(x, w, b, **attrs):
        return R.nn.conv2d(x, w, **attrs) + b
"""
    model = data / "tosa/resnet8.tosa"
    options = ["--target", "ethos-u55-128", "--rules", npus.write("rule.npus", rule), "--explain"]
    assert "`WithoutBias` rewrote" in npus("compile", model, *options, "-o", "out.tflite").stderr
    assert_exact(npus, model, "out.tflite")


def test_a_file_that_is_cut_short_says_so(npus, data):
    whole = (data / "tosa/gru.tosa").read_bytes()
    for size, cause in [(0, "not a TOSA graph"), (7, "not a TOSA graph"), (30, "cut short"), (-400, "cut short")]:
        (npus.folder / "cut.tosa").write_bytes(whole[:size])
        assert cause in npus("check", "cut.tosa", status=1).stderr


@pytest.mark.slow
def test_damaged_files_are_read_or_refused(npus, data, full):
    whole, random = np.fromfile(data / "tosa/assorted.tosa", "uint8"), np.random.default_rng(0)
    for _ in range(2000 if full else 60):
        damaged = whole.copy()
        damaged[random.integers(8, len(whole), 3)] = random.integers(0, 256, 3)
        damaged.tofile(npus.folder / "damaged.tosa")
        process = npus("check", "damaged.tosa", status=None, errors="replace")
        assert process.returncode == 0 or "error: " in process.stderr
