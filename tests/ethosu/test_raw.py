"""Vela's raw format, in and out, and Vela's spelling of the flags that ExecuTorch passes."""

import json

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model, simulate, stored

TARGET = "ethos-u55-128"
Q = 'R.Quant("int8", 0.5, 3)'


def model(npus, body, parameters=f"x: R.Tensor((2, 8), {Q})"):
    return npus.write("model.npus", f"@R.function\ndef main({parameters}):\n    {body}\n")


def arrays(path):
    with np.load(path, allow_pickle=False) as file:
        return {name: file[name] for name in file.files if not name.endswith("_quantization")}


@pytest.mark.parametrize("name", ["gru", "m5_int16", "assorted"])
def test_velas_own_files_run(npus, data, name):
    source, raw = data / f"tosa/{name}.tosa", data / f"tosa/{name}.vela.npz"
    expected = [y.reshape(shape) for y, shape in zip(stored(source, "out"), arrays(raw)["output_shape"], strict=True)]
    assert_gives(npus, stored(source, "in"), expected, compiled=raw)
    assert "STOP" in npus("dis", raw).stdout


@pytest.mark.parametrize("name", ["gru", "lraspp_part"])
def test_executorchs_command_line_gives_what_it_reads(npus, data, name):
    source = data / f"tosa/{name}.tosa"
    flags = "--config=Arm/vela.ini --output-format=raw --system-config=Ethos_U55_High_End_Embedded"
    flags += f" --accelerator-config={TARGET} --memory-mode=Shared_Sram --debug-force-regor --output-dir=new/output"
    npus("compile", *flags.split(), source, "--verbose-all")
    ours, velas = arrays(npus.folder / f"new/output/{name}_vela.npz"), arrays(data / f"tosa/{name}.vela.npz")
    assert ours["cmd_data"].tobytes().startswith(b"COP1")
    for key in velas.keys() - {"cmd_data", "weight_data"}:
        assert (ours[key].ndim, ours[key].dtype) == (velas[key].ndim, "int64"), key
    for side, wanted in (("input", stored(source, "in")), ("output", stored(source, "out"))):
        assert ours[f"{side}_shape"].tolist() == [[1] * (6 - x.ndim) + list(x.shape) for x in wanted]
        assert np.all(ours[f"{side}_offset"] + [x.nbytes for x in wanted] <= ours["scratch_shape"][0])
    assert_gives(npus, stored(source, "in"), stored(source, "out"), compiled=f"new/output/{name}_vela.npz")


@pytest.mark.parametrize(
    "body",
    [
        "return -x",
        "return R.reshape(x, (16,))",
        "return x",
        "return x, x",
        f"return -x, R.const([1, 2], {Q})",
        'return R.const([[70000, -2]], "int32"), R.const([True, False], "bool"), R.const(-300, "int16"), x',
        "y = -x; return y, x, y, R.reshape(y, (4, 4))",
    ],
)
@pytest.mark.parametrize("target", [TARGET, "ethos-u65-256", "ethos-u85-1024"])
def test_every_input_and_output_keeps_its_place(npus, target, body):
    path = model(npus, body, f"unused: R.Tensor((3,), {Q}), x: R.Tensor((2, 8), {Q})")
    statistics = compile_model(npus, path, target, output="out.npz")
    inputs = [np.int8([1, 2, 3]), np.arange(16, dtype="int8").reshape(2, 8)]
    count = len(arrays(npus.folder / "out.npz")["output_offset"])
    assert_gives(
        npus, inputs, simulate(npus, inputs, count, compiled=path), "--stats", "again.json", compiled="out.npz"
    )
    assert json.loads((npus.folder / "again.json").read_text())["cycles"] == statistics["cycles"]


def test_the_same_model_gives_the_same_bytes(npus, monkeypatch):
    for name, zone in (("a.npz", "UTC0"), ("b.npz", "JST-9")):
        monkeypatch.setenv("TZ", zone)
        compile_model(npus, model(npus, "return -x"), TARGET, output=name)
    assert (npus.folder / "a.npz").read_bytes() == (npus.folder / "b.npz").read_bytes()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = R.divide(x, -x); return -y", "y (R.divide) stays on the CPU"),
        ('return R.astype(-x, "float32")', "--io int8"),
        ('R.func_attr({"state": 1}); return -x, R.abs(x)', "nothing in its scratch outlasts a call"),
    ],
)
def test_what_the_format_cannot_hold_is_an_error(npus, body, words):
    assert words in npus("compile", model(npus, body), "--target", TARGET, "-o", "out.npz", status=1).stderr
    assert not (npus.folder / "out.npz").exists()


def test_damaged_files(npus):
    compile_model(npus, model(npus, "return -x"), TARGET, output="out.npz")
    whole, sound = (npus.folder / "out.npz").read_bytes(), arrays(npus.folder / "out.npz")
    for content, words in [(whole[:-30], "cut short"), (whole.replace(b"COP1", b"COP3"), "CRC error")]:
        (npus.folder / "bad.npz").write_bytes(content)
        assert words in npus("dis", "bad.npz", status=1).stderr
    for change, words in [
        ({"input_offset": np.int64([2**20])}, "`input_offset` does not fit"),
        ({"output_shape": np.int64([[2, 8]])}, "`output_shape` does not fit"),
        ({"input_elem_size": np.int64([3])}, "`input_elem_size` does not fit"),
        ({"scratch_shape": np.int64([-1])}, "`scratch_shape` does not fit"),
        ({"cmd_data": np.array([{}], object)}, "elements of type '|O'"),
    ]:
        np.savez_compressed(npus.folder / "bad.npz", **sound | change)
        assert words in npus("dis", "bad.npz", status=1).stderr
    np.savez(npus.folder / "samples.npz", x=np.zeros(3))
    assert "no compiled model" in npus("run", "samples.npz", status=1).stderr
