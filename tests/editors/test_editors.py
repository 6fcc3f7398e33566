"""The shipped set-ups, in the editors themselves. editors/setup.sh fetches those."""

import json
import os
import pty
import re
import select
import subprocess
import zipfile

import pytest
from conftest import ROOT, skip_outside_ci
from test_lsp import BLOCKS, MODEL, ON_DEVICE

pytestmark = pytest.mark.slow
EXTENSION = ROOT / "editors/vscode"


@pytest.fixture
def home(npus):
    """The environment of a new user who has npus on the PATH."""
    npus.write("blocks.npus", BLOCKS)
    kept = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    return kept | {"HOME": str(npus.folder), "PATH": f"{npus.build}{os.pathsep}{os.environ['PATH']}", "TERM": "xterm"}


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_neovim(npus, need, home):
    model = npus.write("net.npus", MODEL.replace("relu(hidden)", "relu(hiden)").replace("WIDTH = 4", "WIDTH=4"))
    setup = npus.write("init.lua", f'vim.opt.runtimepath:append("{ROOT}/editors/neovim")')
    script = ROOT / "tests/editors/neovim.lua"
    seen = json.loads(run(need("nvim"), "-u", setup, "-l", script, model, npus.write("on.npus", ON_DEVICE), env=home))

    assert seen["highlights"] == {
        "softmax": "function.builtin",
        "Tensor": "type",
        '"rows"': "constant",
        "axis": "property",
        "TwiceRelu": "function.macro",
        "assert": "keyword.exception",
    }
    assert seen["fold_level"] == 2
    assert "did you mean `hidden`" in seen["diagnostic"]
    assert "32 bytes" in seen["hover"]
    assert "R.nn.softmax(" in seen["signature"]
    assert seen["hint"] == ": (2, 4) float32"
    assert "log_softmax" in seen["completions"]
    assert seen["lens"].startswith("1 match in this file")
    assert seen["definition"] == str(npus.folder / "blocks.npus")
    assert (seen["references"], seen["symbols"]) == (4, 9)
    assert seen["text"] == MODEL.replace("größe", "size"), "after the quick fix, the rename and formatting"
    assert "stays on the CPU" in seen["cpu"]


def screen_until(command, pattern, environment):
    """What a terminal program has drawn by the time that `pattern` appears, or that it falls silent."""
    terminal, its_end = pty.openpty()
    run("stty", "rows", "60", "cols", "160", stdin=its_end)
    process = subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=its_end, stdout=its_end, stderr=its_end, env=environment
    )
    screen = b""
    while not re.search(pattern, screen) and select.select([terminal], [], [], 60)[0]:
        screen += os.read(terminal, 1 << 16)
    process.kill()
    process.wait()
    os.close(terminal)
    os.close(its_end)
    return screen


def test_helix(npus, need, home):
    helix = need("hx")
    for _ in range(2):
        run(ROOT / "editors/helix/install.sh", env=home)
    health = re.sub(r"\x1b\[[0-9;]*m", "", run(helix, "--health", "npus", env=home))
    assert f"✓ npus: {npus.program}" in health
    for part in ("Tree-sitter parser", "Highlight queries", "Textobject queries", "Indent queries"):
        assert f"{part}: ✓" in health

    config = npus.folder / ".config/helix"
    (config / "themes").mkdir()
    (config / "themes/probe.toml").write_text('"function.macro" = "#010203"\n"ui.selection" = "#ffffff"\n')
    (config / "config.toml").write_text(
        'theme = "probe"\n[editor]\ntrue-color = true\nend-of-line-diagnostics = "hint"\n'
    )
    model = npus.write("net.npus", MODEL.replace("R.exp(größe)", "R.exp(missing)"))
    screen = screen_until([helix, model], rb"defined", home)
    assert b"defined" in screen, "from the server"
    assert re.search(rb"38[;:]2[;:]+1[;:]2[;:]3[^m]*mTwiceRelu", screen), "from the highlight queries"


@pytest.fixture
def npm(need):
    program = need("npm")
    if not (EXTENSION / "node_modules").is_dir():
        skip_outside_ci("editors/setup.sh has not been run")
    return lambda *arguments: run(program, *arguments, cwd=EXTENSION)


def test_the_textmate_grammar(npm):
    npm("test")


def test_vs_code(npus, need, npm, home):
    """The steps are in editors/vscode/test/editor.test.js, which leaves screenshots in the test's folder."""
    npm("run", "package")
    with zipfile.ZipFile(ROOT / "build/npus.vsix") as package:
        parts = json.loads(package.read("extension/package.json"))["contributes"]
        for path in (parts["languages"][0]["configuration"], parts["snippets"][0]["path"]):
            assert json.loads(package.read("extension/" + path.removeprefix("./")))
    server = need("code-server")
    programs = {"CODE_SERVER": server, "CHROMIUM": need("chromium"), "NPUS_PROGRAM": str(npus.program)}
    # code-server needs the Node.js that came with it.
    path = os.pathsep.join([os.path.dirname(server), home["PATH"]])
    run(
        need("node"),
        EXTENSION / "test/editor.test.js",
        env=home | programs | {"NPUS_FOLDER": str(npus.folder), "PATH": path},
    )


@pytest.mark.parametrize("name", ["Function", "Module", "Rule"])
def test_snippets_check(npus, name):
    text = "\n".join(json.loads((EXTENSION / "snippets.json").read_text())[name]["body"])
    text = re.sub(r"\$\{\d:([^}]*)\}", r"\1", text.replace("$2", "x"))
    npus("check", npus.write("snippet.npus", text))
