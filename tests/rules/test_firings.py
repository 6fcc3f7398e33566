"""Each firing of a user's rule is run before it is kept, and is judged on what can reach it."""

import re

import numpy as np
import pytest
from conftest import ROOT

RULE_FILES = ROOT / "tests/rules/rule_files"
VECTOR = 'R.Tensor((4, 16), "float32")'


def rule(pattern, replacement, options="", parameters='x: R.Tensor(dtype="float32")', name="Mine"):
    names = ", ".join(re.findall(r"(\w+): R\.", parameters))
    return (
        f"@R.rewriter({options})\nclass {name}:\n"
        f"    def pattern({parameters}):\n        return {pattern}\n"
        f"    def replacement({names}):\n        return {replacement}\n"
    )


def model(*lines, parameters=f"x: {VECTOR}"):
    *bindings, result = lines
    return f"@R.function\ndef main({parameters}):\n" + "".join(f"    {s}\n" for s in [*bindings, f"return {result}"])


def rewrite(npus, text, *options, status=0):
    return npus("rewrite", npus.write("model.npus", text), *options, status=status)


COMMANDS = {
    "rewrite": ["rewrite", "-o", "out.npus"],
    "compile": ["compile", "--target", "cube-npu", "-o", "out.npub"],
    "quantize": ["quantize", "-i", "x.npy", "-o", "out.npus"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("options", ["", "inexact=0.001", 'phase="quantise"', 'phase="simplify"', 'phase="lower"'])
def test_a_wrong_rule_stops_every_command(npus, command, options):
    npus.write("model.npus", model("y = R.nn.softplus(x)", "y + 1.0"))
    npus.write("rule.npus", rule("R.nn.softplus(x)", "-x", options))
    np.save(npus.folder / "x.npy", np.random.default_rng(0).normal(size=(4, 16)).astype(np.float32))
    name, *arguments = COMMANDS[command]
    if (command, options) == ("compile", 'phase="lower"'):
        npus.write("model.npus", model("y = R.atan2(x, x)", "y + 1.0"))
        npus.write("rule.npus", rule("R.atan2(x, x)", "-x", options))
    report = npus(name, "model.npus", "--rules", "rule.npus", *arguments, status=1).stderr
    assert "the rule `Mine` changes the result of `y`" in report
    assert "model.npus:3" in report
    assert "with x[" in report
    assert "changes_model=True" in report
    assert not list(npus.folder.glob("out.*"))
    npus(name, "model.npus", "--rules", "rule.npus", *arguments, "--no-verify")


@pytest.mark.parametrize("path", sorted((RULE_FILES / "with_models").glob("*.npus")), ids=lambda path: path.stem)
def test_a_subtly_wrong_rule_is_stopped_where_it_shows(npus, path):
    assert "changes the result" in npus("rewrite", path, status=1).stderr


def test_a_rule_may_say_that_it_changes_the_model(npus):
    npus.write("model.npus", rule("R.nn.gelu(x)", "R.nn.relu(x)", "changes_model=True") + model("R.nn.gelu(x)"))
    assert "R.nn.relu" in npus("rewrite", "model.npus").stdout
    assert "not compared" in npus("verify", "model.npus", "--cases", 8).stdout
    assert "had moved" in npus("compile", "model.npus", "--target", "cube-npu", "--verify").stdout


@pytest.mark.parametrize(("bound", "status"), [(0.001, 0), (0.00001, 1)])
def test_a_float_bound_is_enforced(npus, bound, status):
    text = rule("R.nn.gelu(x)", "R.nn.gelu_tanh(x)", f"inexact={bound}") + model("R.nn.gelu(x)")
    assert ("the rule allows a difference of" in rewrite(npus, text, status=status).stderr) == bool(status)


DIVISION = """
Q = R.Quant("int8", 0.05, -128)

@R.rewriter(phase="lower", inexact={bound})
class DivideByReciprocal:
    def pattern(a: R.Tensor(dtype=Q), b: R.Tensor(dtype=Q)):
        return R.divide(a, R.clip(b, 1, 12))

    def replacement(a, b):
        r = R.rsqrt(R.clip(b, 1, 12), out_dtype=R.Quant("int8", 1 / 255, -128))
        return R.multiply(a, R.square(r))

@R.function
def main(a: R.Tensor((1, 64), Q), b: R.Tensor((1, 64), Q)):
    return R.divide(a, R.clip(b, 1, 12))
"""


def test_a_lowering_passes_within_its_bound_and_not_beyond(npus):
    command = ["compile", "model.npus", "--target", "ethos-u55-128", "--verify"]
    npus.write("model.npus", DIVISION.format(bound=3))
    assert re.search(r"moved the source's outputs by at most [123] ", npus(*command).stdout)
    npus.write("model.npus", DIVISION.format(bound=0.5))
    assert "`DivideByReciprocal` changes the result" in npus(*command, status=1).stderr


def test_a_wrong_lowering_that_the_target_refuses_does_no_harm(npus):
    text = rule("R.atan2(x, x)", "R.sort(x)", 'phase="lower"') + model("R.atan2(x, x)")
    npus("compile", npus.write("model.npus", text), "--target", "cube-npu")


@pytest.mark.parametrize(
    ("before", "status"),
    [
        (["y = R.nn.relu(x)"], 0),
        (["y = R.sigmoid(x)", *["y = R.permute_dims(y) * 1.01"] * 40], 0),
        (["y = R.nn.relu(x) - 0.001"], 1),
        (["y = R.tanh(x)", *["y = R.permute_dims(y) * 1.01"] * 40], 1),
    ],
)
def test_only_what_can_reach_a_firing_counts(npus, before, status):
    report = rewrite(npus, rule("R.abs(x)", "x") + model(*before, "R.abs(y)"), status=status).stderr
    assert ("but not for all" if status == 0 else "changes the result") in report


def test_a_firing_that_was_safe_does_not_excuse_a_like_one(npus):
    text = rule("R.abs(x)", "x") + model("a = R.abs(R.exp(x))", "b = R.abs(R.sin(x))", "a, b")
    assert "changes the result of `b`" in rewrite(npus, text, status=1).stderr


def test_firings_that_differ_in_a_constant_are_each_checked(npus):
    scaled = rule("R.nn.relu(x * s)", "R.nn.relu(x) * s", parameters="x: R.Tensor, s: R.Constant")
    text = scaled + model("a = R.nn.relu(x * 2)", "b = R.nn.relu(x * -2)", "a, b")
    assert "changes the result of `b`" in rewrite(npus, text, status=1).stderr


@pytest.mark.parametrize(("value", "status"), [("x", 0), ("R.tanh(x)", 0), ("R.log(x)", 1)])
def test_nans_count_where_the_model_can_make_them(npus, value, status):
    parameters = "keep: R.Tensor, x: R.Tensor"
    masking = rule("R.where(keep, x, 0.0)", 'x * R.astype(keep, "float32")', parameters=parameters)
    rewrite(npus, masking + model(f"R.where(x > 0, {value}, 0.0)"), status=status)


def test_the_patterns_own_nans_leave_the_replacement_free(npus):
    assert rewrite(npus, rule("R.exp(R.log(x))", "x") + model("R.exp(R.log(x))")).stderr == ""


@pytest.mark.parametrize("shape", ['("n", 4)', '("n", "n * 2")', "ndim=2"])
def test_symbolic_shapes_are_given_lengths(npus, shape):
    main = model("R.sum(x, axis=0)", parameters=f'x: R.Tensor({shape}, dtype="float32")')
    assert "changes the result" in rewrite(npus, rule("R.sum(x, axis=0)", "R.mean(x, axis=0)") + main, status=1).stderr


def test_weights_without_data_are_drawn(npus):
    main = 'W = R.weights("absent.safetensors")\n' + model('R.matmul(x, W.tensor("w", (16, 16)))')
    wrong = rule("R.matmul(x, w)", "R.linear(x, w)", parameters="x: R.Tensor, w: R.Tensor")
    assert "changes the result" in rewrite(npus, wrong + main, status=1).stderr


def test_an_opaque_call_is_noted_once_and_goes_ahead(npus):
    opaque = rule("R.exp(x)", 'R.call_pure_packed("fast_exp", x, ty_args=R.Tensor)')
    process = rewrite(npus, opaque + model("R.exp(x), R.exp(x[0])"))
    assert process.stdout.count("fast_exp") == 2
    assert process.stderr.count("unchecked") == 1


def test_rounding_in_deep_products_stops_nothing(npus):
    shapes = {"a": (8, 2048), "b": (2048, 512), "c": (512, 8)}
    parameters = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
    regroup = rule("R.argmax((a @ b) @ c, axis=1)", "R.argmax(a @ (b @ c), axis=1)", parameters=parameters)
    distribute = rule("(a @ b) * 0.1", "(a * 0.1) @ b", parameters="a: R.Tensor, b: R.Tensor", name="Scale")
    main = model("R.argmax((a @ b) @ c, axis=1), (a @ b) * 0.1", parameters=parameters)
    process = rewrite(npus, regroup + distribute + main, "--explain")
    assert process.stderr.count("rewrote") == 2
    assert "not for all" not in process.stderr
