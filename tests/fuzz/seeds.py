"""Small valid inputs for each reader, made from the project's own files and generators."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import random_graphs
from harness.tile import GUIDE_CHIP, write_guide_target
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
READERS = ["source", "rules", "tflite", "onnx", "tosa", "stream", "npub", "npy", "npz", "safetensors", "server"]
LARGEST = 12000
TARGETS = {"stream": ["ethos-u55-32", "ethos-u55-128", "ethos-u65-512"], "npub": ["example-npu", "cube-npu"]}
MODEL = """
@R.function
def main(x: R.Tensor((2, 2), "float32"), y: R.Tensor((2, 2), "float32")):
    a = R.permute_dims(R.permute_dims(x)) + R.reshape(y, (2, 2)) * 1
    return R.argmax(R.nn.softmax(R.nn.relu(R.matmul(a + a, y))), axis=1)
"""


def sources():
    for pattern in ("tests/*/text/**/*.npus", "examples/**/*.npus", "stdlib/rules/*.npus", "stdlib/nn/*.npus"):
        yield from (path.read_text() for path in sorted(ROOT.glob(pattern)))
    for page in sorted(ROOT.glob("docs/*.md")):
        yield from re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def short_sources():
    """Each definition of a long file makes a seed of its own, after the file's imports and constants."""
    for text in sources():
        head, *definitions = text.split("\n\n\n")
        preamble = "\n".join(re.findall(r"^(?:from .* import [^(]*?|\w+ = .*\))$", head, re.MULTILINE))
        is_cut = len(text) > 1000 and definitions
        yield from (f"{preamble}\n{definition}\n" for definition in definitions) if is_cut else [text]


def conversation(text):
    """One message to a line."""
    document = {"uri": "file:///input.npus"}
    line = next((i for i, words in enumerate(text.splitlines()) if "return " in words), 0)
    place = {"textDocument": document, "position": {"line": line, "character": 15}}
    whole = {"start": {"line": 0, "character": 0}, "end": {"line": line, "character": 4}}
    asks = ["hover", "completion", "signatureHelp", "definition", "references", "rename", "documentSymbol"]
    asks += ["formatting", "inlayHint", "codeLens", "codeAction"]
    edit = {"range": {"start": whole["end"], "end": whole["end"]}, "text": "é = R."}
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document | {"version": 1, "text": text}}},
        *(
            {"id": 1, "method": f"textDocument/{ask}", "params": place | {"range": whole, "newName": "z"}}
            for ask in asks
        ),
        {"method": "textDocument/didChange", "params": {"textDocument": document, "contentChanges": [edit]}},
        {"id": 2, "method": "shutdown"},
    ]
    return "\n".join(json.dumps({"jsonrpc": "2.0"} | message) for message in messages)


def write_tensors(corpus):
    values = np.arange(12).reshape(3, 4)
    for index, dtype in enumerate(["?", "i1", ">u2", "<i8", "<f2", ">f8"]):
        with (corpus / f"npy/seed{index}").open("wb") as file:
            np.lib.format.write_array(file, values.astype(dtype, order="CF"[index % 2]), (1 + index % 3, 0))
    for index, save in enumerate([np.savez, np.savez_compressed]):
        with (corpus / f"npz/seed_samples{index}").open("wb") as file:
            save(file, values, named=values.astype(">f4", order="F"))
    parts = {"w:scale": np.float32([1, 2, 3]), "w:zero_point": np.int32([0]), "w:axis": np.int32([0])}
    save_file({"w": values.astype("i1"), "b": np.float16([1]), **parts}, corpus / "safetensors/seed0", {"note": "é"})


def write_models(program, corpus, count):
    for seed in range(count):
        model = corpus / f"tflite/seed{seed}"
        model.write_bytes(random_graphs.random_graph(seed, length=1 + seed % 3)[0])
        for reader, targets in TARGETS.items():
            command = [program, "compile", model, "--target", targets[seed % len(targets)]]
            subprocess.run([*command, "-o", corpus / f"{reader}/seed{seed}"], capture_output=True, check=False)
        if seed % 4 == 0:
            command = [program, "compile", model, "--target", "ethos-u65-256", "-o", corpus / f"npz/seed{seed}.npz"]
            subprocess.run(command, capture_output=True, check=False)


def write_images(program, corpus):
    """Images and .npub files of the guide's chip. Without its vector commands, its description is short enough."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_guide_target(folder)
        chip = (folder / GUIDE_CHIP).read_text()
        (folder / "bare.npus").write_text(re.sub(r"enumerate\(\w+NARY\)", "()", chip) + "    VECTOR = None\n")
        (folder / "model.npus").write_text(MODEL.replace("float32", "float16"))
        for extension in ("bin", "npub"):
            output = corpus.resolve() / f"npub/encoded.{extension}"
            command = [Path(program).resolve(), "compile", "model.npus", "--target", "bare.npus", "-o", output]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)


def write_onnx_seeds(corpus):
    """The small node tests of the `onnx` package, with all inputs but the first as constants."""
    from onnx import numpy_helper
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases(None):
        graph = case.model.graph
        for port, value in list(zip(graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
        if case.model.ByteSize() < 1500:
            (corpus / "onnx" / case.name).write_bytes(case.model.SerializeToString())
    for path in ROOT.glob("tests/fuzz/inputs/onnx/*"):
        (corpus / "onnx" / path.name).write_bytes(path.read_bytes())


def write_tosa_seeds(corpus, count):
    from harness.tosa_graphs import RandomGraph

    for seed in range(count):
        (corpus / f"tosa/seed{seed}").write_bytes(RandomGraph(seed, for_npu=False).file)


def write_seeds(program, corpus, models=150):
    for reader in READERS:
        (corpus / reader).mkdir(parents=True, exist_ok=True)
    # Rules that never end are stopped only after seconds, where the tests replay the seeds.
    for index, text in enumerate(text for text in short_sources() if not re.search("keeps? rewriting|never end", text)):
        (corpus / f"source/seed{index}").write_text(text)
        if "@R.rewriter" in text:
            (corpus / f"rules/seed{index}").write_text(text if "def main" in text else text + MODEL)
        if len(text) < 500:
            (corpus / f"server/seed{index}").write_text(conversation(text))
    write_tensors(corpus)
    write_models(program, corpus, models)
    write_images(program, corpus)
    write_tosa_seeds(corpus, models)
    for path in corpus.glob("*/seed*"):
        if path.stat().st_size > LARGEST:
            path.unlink()
