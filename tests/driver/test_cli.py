"""The command line: usage, the inputs that people give, and outputs that are whole or absent."""

import json
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest
from conftest import ROOT

QUANTISED = """
@R.function
def main(x: R.Tensor((1, 4), R.Quant("int8", 0.5, 1))):
    twice = R.add(x, x, out_dtype=x.dtype)
    return R.nn.relu(twice)
"""
COUNTER = """
@R.function
def main(x: R.Tensor((1, 2), "int32"), total: R.Tensor((1, 2), "int32")):
    R.func_attr({"state": 1})
    doubled = x * 2
    updated = total + x
    return updated, updated
"""
COMPILE = ("compile", "net.npus", "--target", "ethos-u55-128")


def run(npus, model, *inputs, flags=(), status=0):
    for index, value in enumerate(inputs):
        np.save(npus.folder / f"in{index}.npy", value)
    process = npus("run", model, *(f"-iin{i}.npy" for i in range(len(inputs))), "-o", "out.npy", *flags, status=status)
    return process.stderr if status else np.load(npus.folder / "out.npy").tolist()


@pytest.fixture
def net(npus):
    return npus.write("net.npus", QUANTISED)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command is needed"),
        (["compiel"], "did you mean `compile`"),
        (["check"], "needs FILE"),
        (["diff", "a", "b", "c"], "no use for `c`"),
        (["compile", "net.npus"], "`--target`"),
        (["compile", "net.npus", "--target"], "needs a value"),
        ([*COMPILE, "--optimize", "size"], "did you mean `--optimise`"),
        ([*COMPILE, "--optimise", "both"], "speed|size"),
        ([*COMPILE, "--sram", "lots"], "whole number"),
        ([*COMPILE, "-o", "a", "-o", "b"], "one output"),
        (["import", "a.tflite"], "`-o`"),
        (["--completions", "csh"], "bash, zsh or fish"),
    ],
)
def test_wrong_usage_has_status_2(npus, words, message):
    assert message in npus(*words, status=2).stderr


def test_every_command_has_help_with_an_example(npus):
    commands = re.findall(r"^  (\w+) ", npus("--help").stdout, re.MULTILINE)
    assert {"check", "compile", "run", "lsp", "quantize"} <= set(commands)
    manual = npus("--manual").stdout
    for command in commands:
        assert f"Example: npus {command}" in npus(command, "--help").stdout
        assert f".SS npus {command}" in manual
    assert re.fullmatch(r"npus \d+\.\d+\.\d+\n", npus("--version").stdout)


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_completions_list_the_options(npus, shell):
    assert "dump-after" in npus("--completions", shell).stdout


def test_bash_completes_an_option(npus):
    script = (
        npus("--completions", "bash").stdout + 'COMP_WORDS=(npus compile --sr) COMP_CWORD=2; _npus; echo "$COMPREPLY"'
    )
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout == "--sram\n"


def test_diagnostics_as_json(npus):
    npus.write("bad.npus", QUANTISED.replace("relu(twice)", "relu(twise)"))
    [error] = json.loads(npus("check", "--format", "json", "bad.npus", status=1).stdout)
    assert (error["severity"], error["file"], error["line"], error["column"]) == ("error", "bad.npus", 5, 22)
    assert error["fix"]["message"] == "twice"


@pytest.mark.parametrize("compiled", [False, True])
def test_inputs_are_converted_where_their_meaning_is_plain(npus, net, compiled):
    npus(*COMPILE, "-o", "net.tflite")
    model = "net.tflite" if compiled else net
    stored, expected = np.int8([[1, 2, -9, 100]]), [[1, 3, 1, 127]]
    assert run(npus, model, stored) == expected
    assert run(npus, model, stored[0]) == expected
    assert run(npus, model, stored.astype(np.int64)) == expected
    assert run(npus, model, (stored - 1.0) / 2) == expected
    assert run(npus, model, np.concatenate([stored] * 3)) == expected * 3
    assert run(npus, model, np.stack([stored] * 2)) == [expected] * 2
    assert "holds uint8" in run(npus, model, stored.view(np.uint8), status=1)
    assert "holds int64" in run(npus, model, np.int64([[1, 2, 3, 400]]), status=1)
    assert "NaN" in run(npus, model, np.float32([[1, 2, 3, np.nan]]), status=1)
    assert "(1, 5)" in run(npus, model, np.zeros((1, 5), np.int8), status=1)
    assert "takes 1 input, not 2" in run(npus, model, stored, stored, status=1)


def test_state_is_kept_over_a_series(npus):
    npus.write("counter.npus", COUNTER)
    series = np.int32([[1, 2], [10, 20], [100, 200]])
    assert run(npus, "counter.npus", series) == [[1, 2], [11, 22], [111, 222]]
    assert run(npus, "counter.npus", series, flags=["--outputs", "doubled"]) == (series * 2).tolist()
    assert "did you mean `doubled`" in run(npus, "counter.npus", series, flags=["--outputs", "double"], status=1)


def test_the_entry_function_and_its_dimensions(npus):
    generic = QUANTISED.replace("(1, 4)", '("n", 4)')
    npus.write("net.npus", generic.replace("main", "first") + generic.replace("main", "second"))
    assert "`first`, `second`" in npus(*COMPILE, status=1).stderr
    assert "--dim n=" in npus(*COMPILE, "--entry", "second", status=1).stderr
    assert "no dimension `m`" in npus(*COMPILE, "--entry", "second", "--dim", "m=2", status=1).stderr
    npus(*COMPILE, "--entry", "second", "--dim", "n=2", "-o", "net.tflite")
    assert run(npus, "net.tflite", np.full((2, 4), 3, np.int8)) == [[5] * 4] * 2


@pytest.mark.parametrize("step", ["model", "quantise", "simplify", "lower", "fuse", "offload"])
def test_a_dumped_graph_reads_back_and_runs(npus, net, step):
    npus.write("dumped.npus", npus(*COMPILE, "--dump-after", step).stdout)
    assert ("R.ethosu." in (npus.folder / "dumped.npus").read_text()) == (step in ("lower", "fuse", "offload"))
    assert run(npus, "dumped.npus", np.int8([[1, 2, -9, 100]])) == [[1, 3, 1, 127]]


def test_a_float_model_is_told_that_it_is_not_quantised(npus):
    npus.write("net.npus", '@R.function\ndef main(x: R.Tensor((1, 4), "float32")):\n    return x * x\n')
    assert "not quantised" in npus(*COMPILE, status=None).stderr


def test_a_failure_leaves_the_outputs_as_they_were(npus, net):
    old = npus.write("net.tflite", "old")
    assert "no target `ethos-u55-100`" in npus(*COMPILE[:3], "ethos-u55-100", "-o", old, status=1).stderr
    assert "cannot write" in npus(*COMPILE, "-o", old, "--stats", "missing/stats.json", status=1).stderr
    assert "one of the inputs" in npus(*COMPILE, "-o", old, "--stats", net, status=1).stderr

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert "cannot write" in npus(*COMPILE, "-o", old, status=1, preexec_fn=fill_disk).stderr
    assert (old.read_text(), net.read_text()) == ("old", QUANTISED)
    assert sorted(path.name for path in npus.folder.iterdir()) == ["net.npus", "net.tflite"]


def test_a_depfile_names_all_that_was_read_whatever_the_path(npus):
    folder = npus.folder / "mein Größeres $Modell #1"
    shutil.copytree(ROOT / "examples/digits", folder)
    npus(
        "rewrite", folder / "digits.npus", "--rules", folder / "rules.npus", "-o", "out put.npus", "--depfile", "out.d"
    )
    target, *inputs = (npus.folder / "out.d").read_text().strip().split(" \\\n  ")
    escaped = f"{npus.folder}/mein\\ Größeres\\ $$Modell\\ \\#1"
    assert target == "out\\ put.npus:"
    assert inputs == [f"{escaped}/{name}" for name in ("digits.npus", "digits.safetensors", "rules.npus")]
    npus("check", "out put.npus")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while True:\n        pass", "too long"),
        ("y = [0] * 10**12", "too long"),
        ("while True:\n        x = x + x", "too long"),
        ("y = ''\n    while True:\n        y = y + y + 'a'", "too long"),
        ("y = []\n    y.append(y)\n    z = y == y", "nested more than"),
        ("def f(n):\n        return f(n + 1)\n    y = f(0)", "nested too deeply"),
        ("for _ in range(100):\n        x = (x, x)", "a tuple holds at most"),
        ("x = R.zeros((1 << 20, 1 << 20), 'int8')", "too large"),
    ],
)
def test_endless_work_is_refused_within_2_gib(npus, body, message):
    npus.write("net.npus", f"@R.function\ndef main():\n    x = R.const(1.0)\n    {body}\n    return x\n")

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    assert message in npus("run", "net.npus", status=1, preexec_fn=cap_memory).stderr


def test_the_demo(npus):
    process = subprocess.run(
        [ROOT / "examples/digits/demo.sh", npus.program, npus.folder], capture_output=True, text=True, check=True
    )
    before, after = map(float, re.findall(r"^Accuracy.* ([\d.]+)%", process.stdout, re.MULTILINE))
    labels = np.load(npus.folder / "labels.npy")
    assert after == pytest.approx(100 * np.mean(np.load(npus.folder / "after.npy") == labels), abs=0.06)
    assert before > 95
    assert before - after <= 1
    plain, with_rule = (int(text.replace(",", "")) for text in re.findall(r"cycles +([\d,]+)", process.stdout))
    assert with_rule < plain
    assert "bit for bit" in process.stdout
