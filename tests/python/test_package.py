"""The Python package: its steps, its arrays, and its errors."""

import gc
import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import ROOT
from harness.python_package import link_package

# Python cannot load a library that was built with the sanitizers.
pytestmark = pytest.mark.slow

DIGITS = ROOT / "examples/digits"
TARGET = "ethos-u55-128"
DOUBLE = '@R.function\ndef main(x: R.Tensor(("n",), "int32")):\n    return x + x\n'
TIMES = """
@R.rewriter(changes_model=True)
class Times:
    def pattern(x: R.Tensor):
        return x + x

    def replacement(x):
        return x * FACTOR
"""


@pytest.fixture(scope="session")
def package_folder(build, tmp_path_factory):
    return link_package(build, tmp_path_factory.mktemp("package"))


@pytest.fixture
def package(package_folder, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(package_folder)
    monkeypatch.chdir(tmp_path)
    return importlib.import_module("npus")


def test_importing_needs_only_numpy(package_folder):
    script = "import sys, numpy; before = set(sys.modules); import npus; print(*set(sys.modules) - before)"
    found = subprocess.run(
        [sys.executable, "-c", script], cwd=package_folder, capture_output=True, text=True, check=True
    )
    assert {name.split(".")[0] for name in found.stdout.split()} - sys.stdlib_module_names - {"numpy"} == {"npus"}


def test_from_floats_to_a_stream_as_the_program_does_it(package, npus):
    samples, image = np.load(DIGITS / "calibration.npy"), np.load(DIGITS / "held_out.npy")[0]
    model = package.load(DIGITS / "digits.npus")
    quantised = model.quantize(samples, io="int8")
    compiled = quantised.compile(target=TARGET, optimise="size")
    compiled.save("python.tflite")
    npus("quantize", DIGITS / "digits.npus", "-i", DIGITS / "calibration.npy", "--io", "int8", "-o", "q.npus")
    npus("compile", "q.npus", "--target", TARGET, "--optimise", "size", "-o", "program.tflite")

    [expected] = package.load("program.tflite").run(image)
    for each in (quantised, compiled, package.load("python.tflite")):
        np.testing.assert_array_equal(each.run(image)[0], expected, strict=True)
    assert compiled.statistics["cycles"] == package.load("program.tflite").statistics["cycles"]
    assert [(each.dtype, each.scale > 0) for each in compiled.inputs] == [("int8", True)]
    assert "cycles" in repr(compiled) and "CONV" in compiled.text and "R.ethosu." in quantised.lower(TARGET).text
    assert min(quantised.sweep(TARGET))[0] <= compiled.statistics["sram_bytes"]
    for report in (compiled.report, quantised.report):
        assert (
            report._repr_html_().startswith("<iframe")
            and "<html" not in report._repr_html_()
            and "<html" in report.html
        )


def test_any_array_is_read_by_its_values(package, npus):
    model, x = package.load(npus.write("model.npus", DOUBLE)), np.arange(12, dtype="int32")
    assert model.inputs == [package.TensorType("int32", (-1,), None, 0)]
    for given in (x[::-3], x.astype(">i4"), x.tolist(), x[:0], x.astype("uint8")):
        np.testing.assert_array_equal(model.run(given)[0], 2 * np.asarray(given, "int32"), strict=True)
    first = model.run(x)[0]
    model.run(-x)
    np.testing.assert_array_equal(first, 2 * x)


def test_options_hold_for_one_step_or_from_loading_on(package, npus):
    model = package.load(npus.write("model.npus", DOUBLE), dim={"n": 3})
    rules = npus.write("rules.npus", TIMES.replace("FACTOR", "5"))
    changed, plain = model.compile(TARGET, rules=[rules], explain=True), model.compile(TARGET)
    assert [each.run([1, 2, 3])[0].tolist() for each in (changed, plain)] == [[5, 10, 15], [2, 4, 6]]
    assert any("`Times` rewrote" in note.message for note in changed.diagnostics) and not plain.diagnostics
    assert model.rewrite(rules=rules).run([1, 2, 3])[0].tolist() == [5, 10, 15]
    for wrong in ({"stats": "s.json"}, {"cases": 3}):
        with pytest.raises(TypeError, match="does not take the option"):
            model.compile(TARGET, **wrong)
    with pytest.raises(package.Error, match="did you mean `optimise`"):
        model.compile(TARGET, optimize="size")


def test_a_rule_that_is_edited_between_compilations_is_read_again(package, npus):
    model = package.load(npus.write("model.npus", DOUBLE), dim={"n": 1})
    npus.write("rules.npus", f"from factor import FACTOR\n{TIMES}")
    for factor in (3, 7, 10):
        npus.write("factor.npus", f"FACTOR = {factor}\n")
        assert model.compile(TARGET, rules="rules.npus").run([1])[0] == factor
    npus.write("factor.npus", "FACTOR = nothing\n")
    for _ in range(2):
        with pytest.raises(package.Error, match="nothing"):
            model.compile(TARGET, rules="rules.npus")


def test_errors_are_exceptions_with_their_places(package, npus):
    with pytest.raises(package.Error, match=r"return x \+ y") as caught:
        package.load(npus.write("wrong.npus", DOUBLE.replace("x + x", "x + y")))
    assert [(each.severity, each.line, each.column) for each in caught.value.diagnostics] == [("error", 3, 16)]
    model = package.load(npus.write("model.npus", DOUBLE))
    for attempt, words in [
        (lambda: package.load("missing.onnx"), "missing.onnx"),
        (lambda: model.run(), "takes 1 input, not 0"),
        (lambda: model.run([0.5]), "cannot hold"),
        (lambda: model.run(["text"]), "element type"),
        (lambda: model.statistics, "compile"),
        (lambda: package.verify_rules(ROOT / "tests/rules/rule_files/wrong.npus", cases=20), "is wrong"),
    ]:
        with pytest.raises(package.Error, match=words):
            attempt()
    with pytest.raises(TypeError, match="no array of numbers"):
        model.quantize(iter([np.zeros(3)]))
    with pytest.raises(package.Error, match=r"^array\.npy: "):
        package.load(DIGITS / "digits.npus").quantize(np.zeros((40, 3)))
    with pytest.raises(TypeError, match="a path or a torch"):
        package.load(np.zeros(3))
    assert model.run([4])[0] == 8


def test_outputs_are_stored_values_unless_real_ones_are_asked_for(package, npus):
    text = '@R.function\ndef main(x: R.Tensor((2,), R.Quant("int8", 0.5, 3))):\n    return -x\n'
    compiled, x = package.load(npus.write("model.npus", text)).compile(TARGET), np.int8([5, -1])
    np.testing.assert_array_equal(compiled.run(x)[0], np.int8([1, 7]), strict=True)
    np.testing.assert_array_equal(compiled.run(x, dequantize=True)[0], np.float32([-1, 2]), strict=True)


def test_warnings_point_at_the_caller(package, npus):
    text = '@R.function\ndef main(x: R.Tensor((2,), R.Quant("int8", 0.01, 0))):\n    return -x\n'
    with pytest.warns(package.NpusWarning, match="saturate") as caught:
        package.load(npus.write("model.npus", text)).run([200.0, 255.0])
    assert caught[0].filename == __file__


def test_a_model_outlives_its_source_and_serves_threads(package, npus):
    compiled = package.load(npus.write("model.npus", DOUBLE)).compile("cube-npu", dim={"n": 500})
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda i: compiled.run(np.full(500, i))[0].sum(), range(40))
    assert list(found) == [1000 * i for i in range(40)]
