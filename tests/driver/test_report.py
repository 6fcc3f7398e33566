"""The HTML report, in headless Chromium, and the graph for Graphviz."""

import html
import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import ROOT
from harness import tflite_builder

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- &lt; \\N \\" é'

# Runs before the report's own script.
WATCH = "<script>window.errors = []; window.onerror = (message) => errors.push(message);</script>"
# Runs after it, uses the page as a person would, and leaves what it saw in place of the page.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const cells = (selector) => all(selector).map((row) => [...row.children].map((cell) => cell.textContent));
const click = (element) => element.dispatchEvent(new MouseEvent("click", {bubbles: true}));
const lineOf = (element) => (click(element), document.querySelector("#source .selected").textContent);
const seen = {
  text: document.querySelector("main").textContent,
  layers: cells("#layers tbody tr"),
  graph: cells("#graph tr"),
  edges: all("#graph path").length,
  lanes: all("#timeline .lanes span").map((lane) => lane.textContent),
  activities: all("#timeline rect").length,
  lines: Object.fromEntries(
    ["#layers tbody tr", "#graph tr", "#timeline rect", "#memory rect", "#cpu tbody tr", "#rules summary", "#rules li"]
      .map((selector) => [selector, all(`${selector}.linked`).slice(0, 4).map(lineOf)])),
};
click(all("#layers th").find((heading) => heading.textContent === "Cycles"));
seen.sorted = cells("#layers tbody tr");
const press = (element, key) => element.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
const marked = () => ["#layers tr", "#timeline rect", "#source div"].map((part) => all(`${part}.selected`).length);
seen.kinds = cells("#kinds tbody tr");
seen.peak = cells("#memory tbody tr");
seen.chip = cells("#chip tbody tr");
seen.ticks = all("#timeline .scale span").length;
seen.highlighted = all("#source .operator").length;
if (seen.kinds.length) {
  press(all("#layers tbody tr").at(-1), "Enter");
  seen.byRow = [...marked(), Number(document.querySelector("#timeline input").value)];
  press(all("#source .linked")[0], "Enter");
  seen.byLine = marked();
  press(all("#kinds tbody tr")[0], "Enter");
  seen.filtered = cells("#layers tbody tr");
}
Object.assign(seen, {errors, hacked: "hacked" in window, images: all("img").length});
document.body.textContent = JSON.stringify(seen);
</script>"""
CYCLES = 3  # the column


def explore(npus, need, model, target, *flags):
    """Compiles with a report. Returns what the browser saw, and the statistics."""
    output = "out.tflite" if target.startswith("ethos") else "out.npub"
    npus("compile", model, "--target", target, "-o", output, "--report", "r.html", "--stats", "s.json", *flags)
    page = (npus.folder / "r.html").read_text()
    probed = npus.write("probed.html", page.replace("<body>", f"<body>{WATCH}").replace("</body>", f"{PROBE}</body>"))
    browser = [need("chromium"), "--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    command = [*browser, f"--user-data-dir={npus.folder / 'profile'}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    seen = json.JSONDecoder().raw_decode(html.unescape(re.search(r"<body>(.*)", dom, re.DOTALL)[1]))[0]
    assert (seen["errors"], seen["hacked"], seen["images"]) == ([], False, 0)
    return seen, json.loads((npus.folder / "s.json").read_text())


def cycles_of(rows):
    return [int(row[CYCLES].replace(",", "") or 0) for row in rows]


@pytest.fixture
def hostile_model(tmp_path):
    """Two layers for the NPU, and a custom operator for the CPU. Every name in it is hostile, the file's too."""
    rng = np.random.default_rng(1)
    model = tflite_builder.Model()
    x = model.input((1, 64), "int8", 0.5)
    for width in (48, 400):
        weights = model.constant(rng.integers(-127, 128, (width, x.shape[1])), "int8", 0.01)
        x = model.op("FULLY_CONNECTED", [x, weights, None], x.like((1, width)), keep_num_dims=False)
    y = model.op("CUSTOM", [x], x.like(), custom=(HOSTILE, b""))
    for tensor in model.graph.tensors:
        tensor.name += HOSTILE
    path = tmp_path / "<img src=x>.tflite"
    path.write_bytes(model.finish([y]))
    return path


@pytest.mark.slow
def test_an_ethos_u_report_with_hostile_names(npus, need, hostile_model):
    seen, statistics = explore(npus, need, hostile_model, "ethos-u55-128")
    assert "<img src=x>.tflite" in seen["text"]
    assert HOSTILE in seen["text"]
    assert statistics["cpu_operators"][0]["reason"] in seen["text"]
    assert [row[0] for row in seen["graph"]] == ["", "NPU", "NPU", "CPU", ""]
    assert seen["edges"] == 4
    assert seen["activities"] == statistics["kernels"] + statistics["dmas"]
    assert sum(cycles_of(seen["layers"])) == statistics["cycles"]
    assert cycles_of(seen["sorted"]) == sorted(cycles_of(seen["layers"]), reverse=True) != cycles_of(seen["layers"])

    lines = seen["lines"]
    assert all(lines.values())
    assert "R.linear" in lines["#graph tr"][1]
    assert lines["#layers tbody tr"][:2] == lines["#graph tr"][1:3]
    assert lines["#cpu tbody tr"] == [lines["#graph tr"][3]]
    assert all(re.search("class |@R.rewriter", line) for line in lines["#rules summary"])


@pytest.mark.slow
def test_a_u85_report_counts_a_chain_and_a_gather_once(npus, need, data):
    seen, statistics = explore(npus, need, data / "tosa/u85_tagger.tosa", "ethos-u85-256")
    assert seen["activities"] == statistics["kernels"] + statistics["dmas"]
    assert sum(cycles_of(seen["layers"])) == statistics["cycles"]
    assert "CPU" not in [row[0] for row in seen["graph"]]


def test_a_tile_report(npus, need):
    model = npus.write(
        "net.npus",
        '@R.function\ndef main(a: R.Tensor((64, 64), "float16"), b: R.Tensor((64, 64), "float16")):\n'
        f"    product = R.matmul(a, b)  # {HOSTILE}\n    return R.nn.relu(product)\n",
    )
    seen, statistics = explore(npus, need, model, "example-npu")
    assert f"{statistics['cycles']:,}" in seen["text"]
    assert len(seen["lanes"]) > 1
    assert seen["lines"]["#memory rect"]
    parts = {row[0]: row for row in seen["chip"]}
    assert set(seen["lanes"]) < set(parts)
    assert parts["SRAM"][1] == "256.0 KiB"
    assert any(row[3] == "multiplies matrices" and row[2].endswith("%") for row in parts.values())
    assert set(seen["lines"]["#timeline rect"]) <= set(model.read_text().splitlines())


@pytest.mark.slow
def test_a_tile_report_with_hostile_names(npus, need, hostile_model):
    seen, statistics = explore(npus, need, hostile_model, "example-npu")
    assert HOSTILE in seen["text"]
    assert statistics["cpu_operators"][-1]["reason"] in seen["text"]


@pytest.mark.slow
def test_a_report_of_a_transformer(npus, need, data):
    seen, statistics = explore(npus, need, data / "models/vit_flowers.tflite", "ethos-u55-128")
    assert 100 < len(seen["graph"]) < 700
    assert sum(int(row[4].replace(",", "") or 0) for row in seen["graph"]) == statistics["cycles"]
    assert len(seen["layers"]) <= 400
    assert cycles_of(seen["sorted"])[0] >= max(cycles_of(seen["layers"]))


@pytest.mark.slow
def test_the_report_answers_where_time_and_memory_go(npus, need, data):
    seen, statistics = explore(npus, need, data / "models/selfie_segmenter.tflite", "ethos-u55-128")
    assert "in use at `q` (R.astype), on the CPU" in seen["text"]
    assert sum(int(row[1].replace(",", "")) for row in seen["peak"]) == statistics["sram_bytes"]
    assert "--io int8 gives" in seen["text"]
    assert sum(int(row[2].replace(",", "") or 0) for row in seen["kinds"]) == statistics["cycles"]
    assert sum(cycles_of(seen["filtered"])) == int(seen["kinds"][0][2].replace(",", ""))
    assert all(seen["byRow"]), "a row marks itself, its kernels and its line, and zooms the timeline"
    assert all(seen["byLine"])
    assert seen["ticks"] > 2
    assert seen["highlighted"] > 10


@pytest.mark.slow
def test_the_layers_of_a_helper_are_told_apart(npus, need):
    seen, _ = explore(
        npus, need, ROOT / "examples/mobilenet_v2.npus", "ethos-u55-128", "--random-weights", "--no-verify"
    )
    names = [row[1] for row in seen["layers"]]
    assert len(set(names)) > 0.9 * len(names)
    assert any(name.startswith("stages_2_1_") for name in names)


def drawn(npus, need, model):
    """The labels that Graphviz draws, and how many edges."""
    source = npus("print", model, "--format", "dot").stdout
    picture = subprocess.run([need("dot"), "-Tsvg"], input=source, capture_output=True, text=True, check=True)
    assert not picture.stderr
    svg = ElementTree.fromstring(picture.stdout)
    return [text.text for text in svg.findall(".//{*}text")], len(svg.findall(".//{*}g[@class='edge']"))


def test_dot_draws_functions_and_branches(npus, need):
    model = npus.write(
        "net.npus",
        '@R.function\ndef main(c: R.Tensor((), "bool"), x: R.Tensor(("n", 4), "float32")):\n'
        "    if c:\n        y = R.add(x, x)\n    else:\n        y = R.exp(x)\n    return y\n",
    )
    labels, edges = drawn(npus, need, model)
    assert {"main", "then", "else", "x = input", "float32 (n, 4)", "y = if"} <= set(labels)
    assert edges == 9


def test_dot_keeps_names_as_text(npus, need, hostile_model):
    assert f"op = tflite.operator {HOSTILE}" in drawn(npus, need, hostile_model)[0]
