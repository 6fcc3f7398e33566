"""`dis --format json` has the commands of the text listing, as data."""

import json
import re

from harness.compiled import compile_model

MODEL = """
Q = R.Quant("int8", 0.1, 3)

@R.function
def main(x: R.Tensor((1, 6, 4, 8), Q)):
    return R.nn.max_pool2d(x, (3, 2), (1, 2), layout="NHWC")
"""


def listings(npus, target, output):
    npus.write("model.npus", MODEL)
    compile_model(npus, "model.npus", target, output=output)
    data = json.loads(npus("dis", output, "--format", "json").stdout)
    assert data["target"] == target
    assert [tensor["shape"] for tensor in data["inputs"] + data["outputs"]] == [[1, 6, 4, 8], [1, 4, 2, 8]]
    return npus("dis", output).stdout, data["commands"]


def test_ethos_u(npus):
    for target in ("ethos-u55-128", "ethos-u85-256"):
        text, commands = listings(npus, target, "out.tflite")
        assert [(f"{c['offset']:04x}", c["name"]) for c in commands] == re.findall(r"^  0x(\w+)  (\w+)", text, re.M)
        assert {c["value"] for c in commands if c["name"] == "IFM_DEPTH_M1"} <= {7}
        (kernel,) = [command for command in commands if "block" in command]
        assert (kernel["window"], kernel["stride"]) == ([3, 2], [1, 2])
        assert [(x["shape"], x["is_result"]) for x in kernel["operands"]] == [([6, 4, 8], False), ([4, 2, 8], True)]


def test_tile_npu(npus):
    text, commands = listings(npus, "cube-npu", "out.npub")
    assert [(c["pipe"], c["name"]) for c in commands] == re.findall(r"^ +\d+  (\S+) +(\w+)", text, re.M)
    load, fill = [next(c for c in commands if c["name"] == name) for name in ("copy", "convert")]
    assert (load["extents"], load["operands"]["source"]["memory"]) == ([192], "GM")
    assert fill["operands"]["source"] == {"type": "int8", "value": -128}
    assert next(c for c in commands if c["name"] == "set")["fields"] == {"from": "V.MTE2", "to": "V", "id": 0}


def test_a_fault_is_text_on_standard_error(npus):
    process = npus("dis", npus.write("model.npus", MODEL), "--format", "json", status=1)
    assert (process.stdout, "compile it first" in process.stderr) == ("", True)
