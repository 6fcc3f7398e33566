"""The language server, over its own protocol."""

import json
import os
import random
import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest
from harness import syntax
from harness.lsp import Client, covered, edited, position
from safetensors.numpy import save_file

MODEL = '''\
from blocks import dense
from nn.nhwc import conv

WIDTH = 4


@R.rewriter
class TwiceRelu:
    """One relu does the work of two."""

    @R.function
    def pattern(x: R.Tensor):
        return R.nn.relu(R.nn.relu(x))

    @R.function
    def replacement(x):
        return R.nn.relu(x)


@R.rewriter
class SwapExp:
    @R.function
    def pattern(x: R.Tensor(("rows", "columns"))):
        assert x.dtype == "float16", "only for halves"
        return R.exp(x)

    def replacement(x):
        return R.exp(R.reshape(x, (rows, columns)))


@I.ir_module
class Net:
    @R.function
    def main(x: R.Tensor((2, 8), "float32"), w: R.Tensor((8, WIDTH), "float32")):
        hidden = dense(x, w, scale=2.0)
        text = I.meta_var("é😀"); größe = R.nn.relu(R.nn.relu(hidden))
        hidden = R.exp(größe)
        return R.nn.softmax(hidden, axis=-1)
'''
BLOCKS = '''\
def dense(x, weight, scale=1.0):
    """A scaled product."""
    return R.matmul(x, weight) * scale
'''
WHOLE = {"start": {"line": 0, "character": 0}, "end": {"line": 10**6, "character": 0}}


class Editor(Client):
    """Has one file in view."""

    def view(self, text, name="net model.npus"):
        self.path, self.text = self.folder / name, text
        return self.open(self.path, text)

    def about(self, method, marker=None, offset=0, **params):
        if marker:
            params["position"] = position(self.text, marker, offset)
        reply = self.ask(f"textDocument/{method}", {"textDocument": {"uri": self.path.as_uri()}, **params})
        return reply.get("error") or reply["result"]

    def hover(self, marker, offset=0):
        return self.about("hover", marker, offset)["contents"]["value"]

    def lenses(self):
        """The title of each lens by the text under it, once nothing is left to check."""
        while any("checking" in lens["command"]["title"] for lens in self.about("codeLens")):
            self.receive()  # The server asks for a refresh after each task.
        return {covered(self.text, lens["range"]): lens["command"]["title"] for lens in self.about("codeLens")}

    def typing(self, method, line):
        """Asks at the `|` of a new line before the `return`."""
        self.view(
            MODEL.replace(
                "        return R.nn.softmax", f"        {line.replace('|', '')}\n        return R.nn.softmax"
            )
        )
        return self.about(
            method, f"größe)\n        {line.partition('|')[0]}", len("größe)\n        ") + line.index("|")
        )


@pytest.fixture
def editor(npus):
    npus.write("blocks.npus", BLOCKS)
    client = Editor(npus.program, os.environ | {"XDG_CACHE_HOME": str(npus.folder / "cache")})
    client.folder = npus.folder
    refreshes = {feature: {"refreshSupport": True} for feature in ("codeLens", "inlayHint")}
    client.initialise(rootUri=npus.folder.as_uri(), capabilities={"workspace": refreshes})
    assert client.view(MODEL) == []
    yield client
    assert client.finish() == 0


def test_a_near_name_is_in_the_message_and_is_a_quick_fix(editor):
    (diagnostic,) = editor.view(MODEL.replace("R.nn.relu(hidden)", "R.nn.relu(hiden)"))
    assert covered(editor.text, diagnostic["range"]) == "hiden"
    assert "did you mean `hidden`" in diagnostic["message"]
    (action,) = editor.about("codeAction", range=diagnostic["range"], context={"diagnostics": [diagnostic]})
    assert edited(editor.text, action["edit"]["changes"][editor.path.as_uri()]) == MODEL


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_edits_count_utf16_units(editor, line_end):
    editor.view(MODEL.replace("\n", line_end))
    start, end = position(MODEL, "relu(hidden"), position(MODEL, "relu(hidden", 4)
    (diagnostic,) = editor.change(editor.path, {"range": {"start": start, "end": end}, "text": "rleu"})
    assert diagnostic["range"] == {"start": start, "end": end}
    assert editor.change(editor.path, {"range": {"start": start, "end": end}, "text": "relu"}) == []


def test_an_unsaved_import_is_seen_by_its_importer(editor):
    editor.open(editor.folder / "blocks.npus", BLOCKS.replace("dense", "densest"))
    assert "dense" in editor.await_diagnostics(editor.path.as_uri())[0]["message"]


def test_an_error_in_another_file_is_shown_on_its_import(editor):
    (editor.folder / "broken.npus").write_text("x = y\n")
    (diagnostic,) = editor.view("a = 1\nimport broken\n")
    assert covered(editor.text, diagnostic["range"]) == "broken"
    assert diagnostic["relatedInformation"][0]["location"]["uri"] == (editor.folder / "broken.npus").as_uri()


def test_hover(editor):
    assert editor.hover("größe = ") == '```npus\ngröße: R.Tensor((2, 4), dtype="float32")\n```\n\n8 elements, 32 bytes'
    assert "R.nn.softmax(data: Tensor, axis: int = -1" in editor.hover("softmax")
    assert "R.reshape(" in editor.hover("reshape"), "in code that has never run"
    assert editor.hover("axis=").startswith("```npus\naxis: int = -1")
    assert editor.hover("dense(x") == "```npus\ndense(x, weight, scale=1.0)\n```\n\nA scaled product."
    assert "WIDTH = 4" in editor.hover("WIDTH),")
    assert "One relu does the work of two.\n\n1 match in this file" in editor.hover("TwiceRelu")
    assert editor.about("hover", "halves") is None


def test_inlay_hints_and_hover_outlive_errors(editor):
    assert (
        len(editor.view(MODEL.replace("hidden = R.exp(größe)", "hidden = R.exp(größe,\n        other = -größe"))) == 1
    )
    hints = editor.about("inlayHint", range=WHOLE)
    assert [(hint["position"], hint["label"]) for hint in hints] == [
        (position(editor.text, marker), ": (2, 4) float32") for marker in (" = dense", " = R.nn.relu", " = -größe")
    ]
    assert "32 bytes" in editor.hover("other")


@pytest.mark.parametrize(
    ("line", "offered", "not_offered"),
    [
        ("y = R.|", {"add", "nn", "Tensor", "const"}, {"relu", "tuple_get", "hidden"}),
        ("y = R.nn.so|", {"softmax", "conv2d"}, {"add"}),
        ("y = R.nn.conv2d(x, w, groups=1, |", {"strides=", "padding=", "hidden"}, {"groups=", "data="}),
        ("y = dense(R.add(x, x), |)", {"weight=", "scale="}, {"x=", "x2="}),
        ("y = hi|", {"hidden", "größe", "WIDTH", "dense", "R", "len"}, {"rows", "weight"}),
        ("|", {"hidden", "return"}, set()),
        ("y = unknown(a=b=c, |", {"hidden"}, {"a="}),
        ("y = Net.|", {"main"}, {"x"}),
        ("y = x.|", {"shape", "astype"}, {"add"}),
        ("y = x.dtype.|", {"bits", "scale", "is_float"}, {"shape"}),
        ("y = x.mean(|", {"hidden"}, {'"int8"'}),
        ('y = R.astype(x, "|")', {"int8", "float32"}, {"hidden"}),
        ('y = x.astype("fl|', {"float16"}, {"hidden"}),
        ("y = R.zeros((2,), dtype=|", {'"int8"', "hidden"}, {"int8"}),
        ('y: R.Tensor((2,), "|")', {"int8"}, set()),
        ('y: R.Tensor(("|', set(), {"int8"}),
        ('assert x.dtype == "|"', {"int8"}, set()),
        ('y = R.nn.conv2d(x, w, padding="|")', {"same", "valid"}, {"int8"}),
        ('y = R.nn.conv2d(x, w, out_layout="|")', {"NCHW", "NHWC"}, {"NWC"}),
        ('y = R.ethosu.pool(x, kind="|")', {"max", "average"}, set()),
        ('y = R.take(x, w, mode="clip"|)', set(), {"clip", "hidden"}),
        ("# R.|", set(), {"add"}),
    ],
)
def test_completion(editor, line, offered, not_offered):
    labels = {item["label"] for item in editor.typing("completion", line)}
    assert labels >= offered
    assert not labels & not_offered


def completed(editor, text):
    """What each item would make of the text, whose `|` is the cursor."""
    before, after = text.split("|")
    editor.view(before + after)
    items = editor.about("completion", position=position(text, "|"))
    return {item["label"]: edited(editor.text, [item["textEdit"]]) if "textEdit" in item else None for item in items}


@pytest.mark.parametrize(
    ("text", "offered", "not_offered"),
    [
        ("from |", {"blocks", "nn", "rules"}, {"R", "vision", "net model"}),
        ("import nn.|", {"vision", "nhwc"}, {"nn"}),
        ("from nn.vision import conv_block, |", {"separable"}, {"R"}),
        ("from blocks import |", {"dense"}, {"nn"}),
        ("@R.rewriter(|)", {"phase=", "inexact=", "optional=", "changes_model="}, set()),
        ('@R.rewriter(phase="|")', {"lower", "fuse"}, {"any"}),
        ("# target: ethos-|", {"ethos-u55-128", "cube-npu"}, {"R"}),
        ("@R.offload(|", {"priority="}, {"phase="}),
        ("def helper(x):\n    return x.dtype.|", {"zero_point"}, set()),
    ],
)
def test_completion_outside_a_model(editor, text, offered, not_offered):
    labels = set(completed(editor, text))
    assert labels >= offered
    assert not labels & not_offered


def test_completion_of_weight_keys(editor):
    save_file({"stem.conv.weight": np.zeros(2), "head.bias": np.zeros(3)}, editor.folder / "w.safetensors")
    start = 'W = R.weights("w.safetensors")\nstem = W.scope("stem")\n'
    assert completed(editor, start + 'W["stem.co|"]')["stem.conv.weight"] == start + 'W["stem.conv.weight"]'
    assert set(completed(editor, start + 'stem.tensor("|')) == {"conv.weight"}
    assert set(completed(editor, start + 'W.scope("|")')) == {"stem", "stem.conv", "head"}


MODE_CALLS = [
    "R.take(x, i, 0, mode=%)",
    "R.scatter_nd(x, R.reshape(i, (1, 1)), x, reduction=%)",
    "R.nn.nll_loss(x[0, 0, :1], i, reduction=%)",
    "R.nn.pad(x, [0] * 8, pad_mode=%)",
    "R.meshgrid((i, i), indexing=%)",
    "R.topk(x, ret_type=%)",
    "R.nn.attention(x, x, x, causal_mask=%)",
    "R.image.grid_sample(x, x, method=%)",
    "R.image.grid_sample(x, x, padding_mode=%)",
    "R.image.resize2d(x, (4, 4), method=%)",
    "R.image.resize2d(x, (4, 4), rounding_method=%)",
    "R.image.resize2d(x, (4, 4), coordinate_transformation_mode=%)",
    'R.rescale(i, (1, 0), "int8", rounding=%)',
]


def test_the_modes_that_are_offered_are_those_that_the_compiler_takes(editor):
    start = '@R.function\ndef main(x: R.Tensor((1, 2, 2, 2), "float32"), i: R.Tensor((1,), "int32")):\n    return '
    for call in MODE_CALLS:
        (refusal,) = editor.view(start + call.replace("%", '"?"'))
        taken = set(re.findall(r'"(\w+)"', refusal["message"]))
        assert set(completed(editor, start + call.replace("%", '"|"'))) == taken, call


def test_the_phases_that_are_offered_are_those_that_there_are(editor):
    rule = '@R.rewriter(phase="|")\nclass Rule:\n    pass\n'
    (refusal,) = editor.view(rule.replace("|", "?"))
    assert set(completed(editor, rule)) == set(re.findall(r'"(\w+)"', refusal["message"]))


def test_pattern_variables_have_hovers(editor):
    editor.view(
        MODEL.replace(
            "replacement(x):\n        return R.exp(R.reshape(x", "replacement(y):\n        return R.exp(R.reshape(y"
        )
    )
    assert editor.hover("y, (rows").startswith(
        '```npus\ny: R.Tensor(("rows", "columns"))\n```\n\nA pattern variable, called `x`'
    )
    assert "provably of this type" in editor.hover("x.dtype")
    assert "from each match" in editor.hover("rows, columns")
    editor.view(
        MODEL.replace("return R.nn.relu(R.nn.relu(x))", "inner = R.nn.relu(x)\n        return R.nn.relu(inner)")
    )
    assert "inner = R.nn.relu(x)" in editor.hover("inner)")


@pytest.mark.parametrize(
    ("line", "active"),
    [
        ("y = R.add(|", "x1: Tensor"),
        ("y = R.add(R.exp(x), |", "x2: Tensor"),
        ("y = R.nn.conv2d(x, w, strides=(1, |))", "strides"),
        ("y = dense(x, w, |)", "scale=1.0"),
    ],
)
def test_signature_help(editor, line, active):
    answer = editor.typing("signatureHelp", line)
    (signature,) = answer["signatures"]
    assert signature["parameters"][answer["activeParameter"]]["label"].startswith(active)


def test_definition(editor):
    def definition(marker, offset=0):
        location = editor.about("definition", marker, offset)
        return Path(unquote(urlparse(location["uri"]).path)), location["range"]["start"]

    assert definition("hidden))") == (editor.path, position(MODEL, "hidden = dense"))
    assert definition("hidden, axis") == (editor.path, position(MODEL, "hidden = R.exp"))
    assert definition("rows, columns") == (editor.path, position(MODEL, 'rows"'))
    assert definition("dense(x") == (editor.folder / "blocks.npus", position(BLOCKS, "dense"))
    assert definition("scale=2") == (editor.folder / "blocks.npus", position(BLOCKS, "scale"))
    library, start = definition("conv\n")
    assert start == position(library.read_text(), "def conv(", 4)


def test_references(editor):
    found = editor.about("references", "hidden", context={"includeDeclaration": True})
    assert [covered(MODEL, location["range"]) for location in found] == ["hidden"] * 4
    assert len(editor.about("references", "hidden", context={"includeDeclaration": False})) == 3


@pytest.mark.parametrize(
    ("marker", "name"), [("größe", "größe"), ("rows", "rows"), ("dense(x", "dense"), ("scale=2", "scale")]
)
def test_rename(editor, marker, name):
    other = "from blocks import dense\nsame = dense(1, 2, scale=3)  # uses it too\n"
    (editor.folder / "other.npus").write_text(other)
    changes = editor.about("rename", marker, newName="fresh")["changes"]
    for path, text in {
        editor.path: MODEL,
        editor.folder / "blocks.npus": BLOCKS,
        editor.folder / "other.npus": other,
    }.items():
        assert edited(text, changes.get(path.as_uri(), [])) == text.replace(name, "fresh").replace("freshd", "scaled")


def test_rename_keeps_to_one_scope(editor):
    (edits,) = editor.about("rename", "x: R.Tensor((2", newName="image")["changes"].values()
    assert edited(MODEL, edits) == MODEL.replace("main(x", "main(image").replace("dense(x", "dense(image")


@pytest.mark.parametrize(
    ("marker", "name", "words"),
    [
        ("hidden", "w", "already defined"),
        ("hidden", "WIDTH", "already defined"),
        ("hidden", "R", "built in"),
        ("hidden", "for", "not an identifier"),
        ("conv\n", "c", "standard library"),
        ("softmax", "s", "only a name that a file defines"),
    ],
)
def test_renames_that_are_refused(editor, marker, name, words):
    assert words in editor.about("rename", marker, newName=name)["message"]


def test_symbols(editor):
    outline = {s["name"]: [child["name"] for child in s.get("children", [])] for s in editor.about("documentSymbol")}
    rule = ["pattern", "replacement"]
    assert outline == {"WIDTH": [], "TwiceRelu": rule, "SwapExp": rule, "Net": ["main"]}


def test_formatting(editor):
    assert editor.about("formatting") == []
    editor.view(MODEL.replace(", ", " ,  "))
    assert edited(editor.text, editor.about("formatting")) == MODEL


def test_a_lone_surrogate_does_not_drop_its_edit(editor):
    def edit(start, end, text):
        span = {"start": {"line": 0, "character": start}, "end": {"line": 0, "character": end}}
        (diagnostic,) = editor.change(editor.path, {"range": span, "text": text})
        return diagnostic["range"]["start"]["character"]

    editor.view('a = "😀"; b = missing\n')
    assert edit(5, 5, "\ud83d") == 15
    assert edit(5, 5, "\ude00😀\\\\ud83d") == 25
    assert edit(17, 18, "") == 24, "half of the last pair goes"


ON_DEVICE = """\
@R.function
def main(x: R.Tensor((1, 8), R.Quant("int8", scale=0.5, zero_point=0))):
    doubled = R.add(x, x, out_dtype=x.dtype)
    real = R.astype(doubled, "float32")
    return R.exp(real)
"""


@pytest.mark.parametrize(
    ("body", "header", "code"),
    [
        (b"{not json", None, -32700),
        (b'"\xff"', None, -32700),
        (b"", b"Content-Length: many\r\n\r\n", -32700),
        (b"{}", b"Content-Length: 99999999999999\r\n\r\n", -32700),
        (b"{}", b"Content-Type: x\r\n\r\n", -32700),
        (b"[1]", None, -32600),
        (b'{"id": 1}', None, -32600),
        (b'{"id": [], "method": "shutdown"}', None, -32600),
        (b'{"id": 1, "method": "initialize"}', None, -32600),
        (b'{"id": 1, "method": "nothing"}', None, -32601),
        (b'{"id": 1, "method": "textDocument/hover", "params": 3}', None, -32602),
    ],
)
def test_a_malformed_message_gets_an_error_and_the_server_goes_on(editor, body, header, code):
    editor.send_bytes(body, header)
    assert editor.reply()["error"]["code"] == code
    assert editor.about("hover", position={"line": -1, "character": "x"})["code"] == -32602
    assert "32 bytes" in editor.hover("hidden")


def test_the_server_suits_itself_to_the_client(npus):
    plain, rich = Client(npus.program), Client(npus.program)
    offered = plain.initialise()["capabilities"]
    assert (offered["renameProvider"], offered["codeActionProvider"]) == (True, True)
    capabilities = {
        "textDocument": {"rename": {"prepareSupport": True}},
        "workspace": {"didChangeWatchedFiles": {"dynamicRegistration": True}},
    }
    assert rich.initialise(capabilities=capabilities)["capabilities"]["renameProvider"] == {"prepareProvider": True}
    request = rich.receive()
    assert request["params"]["registrations"][0]["method"] == "workspace/didChangeWatchedFiles"
    rich.send_bytes(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": None}).encode())

    assert rich.open(npus.folder / "model.npus", "import blocks\n")
    changes = [{"uri": npus.write("blocks.npus", BLOCKS).as_uri(), "type": 1}]
    rich.send("workspace/didChangeWatchedFiles", {"changes": changes})
    assert rich.await_diagnostics((npus.folder / "model.npus").as_uri()) == []
    assert (plain.finish(), rich.finish()) == (0, 0)


def test_the_order_of_a_session(npus):
    client = Client(npus.program)
    assert client.ask("shutdown")["error"]["code"] == -32002
    client.send("exit")
    client.process.communicate()
    assert client.process.returncode == 1


def test_every_request_is_answered_in_damaged_files(editor, full):
    chooser = random.Random(0)
    for seed in range(2000 if full else 60):
        cut = chooser.randrange(len(MODEL))
        text = syntax.damaged(seed) if seed % 2 else MODEL[:cut] + MODEL[cut + chooser.randrange(30) :]
        editor.view(text)
        place = {"line": chooser.randrange(text.count("\n") + 2), "character": chooser.randrange(40)}
        for method in ("hover", "completion", "signatureHelp", "definition", "references", "inlayHint", "codeAction",
                       "codeLens", "documentSymbol", "formatting"):  # fmt: skip
            answer = editor.about(method, position=place, range=WHOLE)
            assert not isinstance(answer, dict) or "code" not in answer, text


@pytest.mark.slow
def test_memory_stays_flat_over_ten_thousand_edits(editor):
    text = "from blocks import dense\n" + ON_DEVICE
    editor.view(text)

    def edit(count):
        for number in range(count):
            editor.change(
                editor.path, {"text": text.replace("R.exp(real)", f"R.exp(name{number}" + ")" * (number % 2))}
            )
            if number % 50 == 0:
                editor.about("completion", "doubled, ")
        return editor.resident_kib()

    warm = edit(500)
    assert edit(10_000) - warm < 512
