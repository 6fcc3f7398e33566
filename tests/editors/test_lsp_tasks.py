"""What the language server finds out in the background: the verdicts of rules, and a target's figures."""

import json
import re

from harness.lsp import covered, position
from test_lsp import MODEL, ON_DEVICE, WHOLE, Editor, editor  # noqa: F401

# ruff: noqa: F811, since each test names the fixture that is imported above.

TARGET = "# target: ethos-u55-128\n"
ONE_POOL = """
def pool(x, size):
    return R.nn.max_pool2d(x, size, layout="NHWC")


@R.rewriter
class OnePool:
    def pattern(x: R.Tensor):
        assert x.ndim == 4
        return pool(pool(x, (1, 2)), (2, 1))

    def replacement(x):
        return pool(x, 2)
"""
POOLS = """
@R.function
def main(x: R.Tensor((1, 32, 32, 16), R.Quant("int8", scale=0.05, zero_point=3))):
    return R.nn.max_pool2d(R.nn.max_pool2d(x, (1, 2), layout="NHWC"), (2, 1), layout="NHWC")
"""
LAYERS = """\
from nn.nhwc import conv, int8

Q = int8(0.05, 3)


def layer(x, depth):
    weights = R.bitcast(R.ones((depth, 3, 3, x.shape[-1]), "int8"), int8(0.002))
    return conv(x, weights, out_dtype=Q, padding="same")  # helper


@R.function
def main(x: R.Tensor((1, 16, 16, 8), Q)):
    narrow = layer(x, 8)  # first
    wide = layer(narrow, 64)  # second
    return R.mean(wide, axis=(1, 2))  # last
"""


def numbers(text):
    return [int(number.replace(",", "")) for number in re.findall(r"(?<![\w-])\d[\d,]*", text)]


def compiled(npus, *arguments):
    npus("compile", *arguments, "--target", "ethos-u55-128", "--no-verify", "--stats", "stats.json")
    return json.loads((npus.folder / "stats.json").read_text())


def test_each_rule_says_how_it_fares(editor):
    lenses = editor.lenses()
    assert re.fullmatch(r"1 match in this file \| verify: ok, \d+ cases", lenses["TwiceRelu"])
    assert lenses["SwapExp"].startswith("no match: only for halves")
    assert "32 bytes" in editor.hover("größe = "), "after the rules have run"


def test_a_wrong_rule_gets_its_counterexample_until_it_is_mended(editor):
    rules = MODEL[MODEL.index("@R.rewriter") : MODEL.index("@I.ir_module")]
    assert editor.view(rules.replace("R.exp(R.reshape(", "R.abs(R.reshape(")) == []
    (diagnostic,) = editor.await_diagnostics(editor.path.as_uri())
    assert covered(editor.text, diagnostic["range"]) == "SwapExp"
    assert "counterexample" in diagnostic["message"]
    assert editor.lenses()["SwapExp"] == "verify: WRONG"
    editor.text = rules
    assert editor.change(editor.path, {"text": rules}) == []
    assert editor.lenses()["SwapExp"].startswith("verify: ok")
    assert editor.diagnostics[editor.path.as_uri()] == []


def test_a_slow_rule_holds_up_no_edit(editor):
    """The pattern's guard takes millions of steps for each case, so its verdict is minutes away."""
    text = ONE_POOL.replace("x.ndim == 4", "sum([x.ndim for _ in range(500000)]) > 0")
    editor.view(text)
    editor.send("textDocument/codeLens", {"textDocument": {"uri": editor.path.as_uri()}}, id="lens")
    assert "R.nn.max_pool2d(" in editor.hover("max_pool2d")
    editor.send(
        "textDocument/didChange", {"textDocument": {"uri": editor.path.as_uri()}, "contentChanges": [{"text": "x = y"}]}
    )
    assert editor.reply()["result"][0]["command"]["title"] == "checking…"
    assert "not defined" in editor.await_diagnostics(editor.path.as_uri())[0]["message"]


def test_what_a_rule_saves_is_what_compile_says(editor, npus):
    (effect,) = compiled(npus, npus.write("net.npus", POOLS), "--rules", npus.write("rules.npus", ONE_POOL))["rules"]
    assert effect["cycles"] < 0
    saving = f"ethos-u55-128: saves {-effect['cycles']:,} cycles"

    editor.view(TARGET + ONE_POOL + POOLS)
    assert saving in editor.lenses()["OnePool"]
    editor.view(TARGET + ONE_POOL + POOLS.replace("main", "example").replace("\n", "\n    "))
    assert re.match(f"verify: ok, 1 example, .* `example` on {saving}", editor.lenses()["OnePool"])
    editor.view(TARGET + "# model: net.npus\n" + ONE_POOL)
    assert re.match(f"1 match in net.npus .* {saving}", editor.lenses()["OnePool"])
    editor.view(TARGET + "# model: absent.tflite\n" + ONE_POOL)
    (warning,) = editor.await_diagnostics(editor.path.as_uri())
    assert covered(editor.text, warning["range"]) == "absent.tflite"


def test_each_layer_shows_its_cycles_and_the_peak_is_marked(npus):
    """This client takes no refresh, so its one answer waits for the figures."""
    statistics = compiled(npus, npus.write("net.npus", LAYERS))
    client = Editor(npus.program)
    client.folder = npus.folder
    client.initialise(initializationOptions={"target": "ethos-u55-128"})
    client.view(LAYERS)
    hints = {
        hint["position"]["line"]: hint["label"] for hint in client.about("inlayHint", range=WHOLE) if "kind" not in hint
    }
    helper, first, second, last = (
        hints[position(LAYERS, f"# {name}")["line"]] for name in ("helper", "first", "second", "last")
    )
    assert numbers(helper)[0] == numbers(first)[0] + numbers(second)[0]
    assert numbers(helper)[0] + numbers(last)[0] == statistics["cycles"]
    assert "in 2 layers" in helper
    assert [label for label in hints.values() if "SRAM peak" in label] == [second]
    assert numbers(client.lenses()["main"])[:2] == [statistics["cycles"], statistics["sram_bytes"]]
    assert client.finish() == 0


def test_operators_that_stay_on_the_cpu_are_marked_once_a_target_is_set(editor):
    assert editor.view(ON_DEVICE) == []
    editor.send("workspace/didChangeConfiguration", {"settings": {"npus": {"target": "ethos-u55-128"}}})
    notes = editor.await_diagnostics(editor.path.as_uri())
    assert [(note["range"]["start"]["line"], note["severity"]) for note in notes] == [(3, 3), (4, 3)]
    assert "stays on the CPU: " in notes[1]["message"]
    assert editor.change(editor.path, {"text": ON_DEVICE}) == [], "an edit does not wait for them"
    assert editor.await_diagnostics(editor.path.as_uri()) == notes


def test_a_tile_npu_says_what_it_cannot_generate(editor):
    model = '@R.function\ndef main(x: R.Tensor((9,), "int32")):\n    return R.mean(x)\n'
    (note,) = editor.view("# target: cube-npu\n" + model)
    assert "its sum may overflow 32 bits" in note["message"]


def test_a_file_may_name_its_own_target(editor):
    assert len(editor.view("# target: ethos-u65-256\n" + ON_DEVICE)) == 2
    (warning,) = editor.view("# target: ethos-u56\n" + ON_DEVICE)
    assert "ethos-u56" in warning["message"]
    assert editor.lenses()["main"].startswith("does not compile for ethos-u56")


def test_a_float_model_shows_its_cycles_where_it_calls_another_file(editor):
    text = (
        TARGET
        + """from blocks import dense
W = R.weights("untrained.safetensors")
@R.function
def main(x: R.Tensor((64, 32), "float32")):
    small = dense(x, W.tensor("small", (32, 16)))
    return dense(small, W.tensor("large", (16, 256)))
"""
    )
    editor.view(text)
    assert editor.lenses()["main"].endswith("(as with --random-weights)")
    hints = {
        hint["position"]["line"]: hint["label"] for hint in editor.about("inlayHint", range=WHOLE) if "kind" not in hint
    }
    assert 0 < numbers(hints[5])[0] < numbers(hints[6])[0]
