"""The language server, over its own protocol."""

import json
import os
import random
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from harness import syntax
from harness.lsp import Client, covered, edited, position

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
    client.initialise(rootUri=npus.folder.as_uri())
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
    assert editor.hover("TwiceRelu").endswith("One relu does the work of two.\n\n1 match in this file")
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
        ("# R.|", set(), {"add"}),
    ],
)
def test_completion(editor, line, offered, not_offered):
    labels = {item["label"] for item in editor.typing("completion", line)}
    assert labels >= offered
    assert not labels & not_offered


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


def test_each_rule_says_how_it_fares(editor):
    lenses = {covered(MODEL, lens["range"]): lens["command"]["title"] for lens in editor.about("codeLens")}
    assert lenses["TwiceRelu"].startswith("1 match in this file")
    assert lenses["SwapExp"].startswith("no match: only for halves")
    assert "32 bytes" in editor.hover("größe = "), "after the rules have run"


def test_rules_are_verified_when_typing_pauses(editor):
    rules = MODEL[MODEL.index("@R.rewriter") : MODEL.index("@I.ir_module")]
    assert editor.view(rules.replace("R.exp(R.reshape(", "R.abs(R.reshape(")) == []
    (diagnostic,) = editor.await_diagnostics(editor.path.as_uri())
    assert covered(editor.text, diagnostic["range"]) == "SwapExp"
    assert "counterexample" in diagnostic["message"]
    right, wrong = (lens["command"]["title"] for lens in editor.about("codeLens"))
    assert "verify: ok, " in right
    assert wrong.endswith("verify: WRONG")


ON_DEVICE = """\
@R.function
def main(x: R.Tensor((1, 8), R.Quant("int8", scale=0.5, zero_point=0))):
    doubled = R.add(x, x, out_dtype=x.dtype)
    real = R.astype(doubled, "float32")
    return R.exp(real)
"""


def test_operators_that_stay_on_the_cpu_are_marked_once_a_target_is_set(editor):
    assert editor.view(ON_DEVICE) == []
    editor.send("workspace/didChangeConfiguration", {"settings": {"npus": {"target": "ethos-u55-128"}}})
    notes = editor.await_diagnostics(editor.path.as_uri())
    assert [(note["range"]["start"]["line"], note["severity"]) for note in notes] == [(3, 3), (4, 3)]
    assert "stays on the CPU: " in notes[1]["message"]


def test_a_tile_npu_says_what_it_cannot_generate(editor):
    model = '@R.function\ndef main(x: R.Tensor((9,), "int32")):\n    return R.mean(x)\n'
    (note,) = editor.view("# target: cube-npu\n" + model)
    assert "its sum may overflow 32 bits" in note["message"]


def test_a_file_may_name_its_own_target(editor):
    assert len(editor.view("# target: ethos-u65-256\n" + ON_DEVICE)) == 2
    (warning,) = editor.view("# target: ethos-u56\n" + ON_DEVICE)
    assert "ethos-u56" in warning["message"]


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
