"""The summary says what would help, with the figures that following it gives, and sums up what stays on the CPU."""

import json
import re

import pytest

TARGET = ("--target", "ethos-u55-128")
FLOAT_EDGES = """
@R.function
def main(x: R.Tensor((1, 32, 32, 8), "float32")):
    q = R.astype(x, R.Quant("int8", 0.5, 0))
    return R.astype(R.add(q, q, out_dtype=q.dtype), "float32")
"""


def figures(npus, model, *flags):
    process = npus("compile", model, *TARGET, "--stats", "-", *flags)
    return json.loads(process.stdout), process.stderr


def follow_all(npus, model, *flags):
    """Returns the options that were advised."""
    before, summary = figures(npus, model, "--advise", "--no-verify", *flags)
    for advice in before["advice"]:
        after, _ = figures(npus, model, "--no-verify", *flags, *advice["flags"].split())
        assert (after["cycles"], after["sram_bytes"]) == (advice["cycles"], advice["sram_bytes"])
        assert after["cycles"] < before["cycles"] or after["sram_bytes"] < before["sram_bytes"]
        assert f"`{advice['flags']}` gives {after['cycles']:,} cycles" in summary
    return {re.sub(r" \d+", "", advice["flags"]) for advice in before["advice"]}


def test_float_edges_are_advised_against_with_no_flag(npus):
    npus.write("net.npus", FLOAT_EDGES)
    assert "`--io int8` gives" in figures(npus, "net.npus")[1]
    assert follow_all(npus, "net.npus") == {"--io int8"}
    assert follow_all(npus, "net.npus", "--io", "int8") == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "flags", "wanted"),
    [
        ("models/selfie_segmenter.tflite", (), "--io int8"),
        ("models/mlperf_vww.tflite", (), "--optimise size"),
        ("models/mlperf_kws.tflite", ("--optimise", "size"), "--optimise speed --sram"),
        ("onnx/mobilenet_v2_qdq.onnx", ("--io", "int8"), "--nhwc all"),
    ],
)
def test_following_advice_gives_its_figures(npus, data, model, flags, wanted):
    assert wanted in follow_all(npus, data / model, *flags)


def test_operators_on_the_cpu_are_grouped_by_cause(npus):
    layers = "".join("    x = R.exp(x * x)\n" for _ in range(20))
    npus.write("net.npus", f'@R.function\ndef main(x: R.Tensor((4,), "float32")):\n{layers}    return x\n')
    summary = npus("compile", "net.npus", *TARGET).stdout
    assert "20 R.multiply, 20 R.exp\n      the NPU computes only on quantised" in summary
    assert "the CPU's work comes on top" in summary
    assert "declined" not in summary
    assert len(summary.splitlines()) < 15
    assert npus("compile", "net.npus", *TARGET, "--explain").stdout.count("declined") == 40


@pytest.mark.parametrize("target", ["ethos-u55-128", "cube-npu"])
def test_a_trace_holds_the_timeline(npus, target):
    npus.write("net.npus", FLOAT_EDGES.replace("    return", "    q = R.multiply(q, q, out_dtype=q.dtype)\n    return"))
    compile_to = ("compile", "net.npus", "--target", target, "-o", "compiled")
    npus(*compile_to, "--trace", "compiled.json", "--stats", "stats.json")
    npus("run", "compiled", "--trace", "loaded.json")
    statistics = json.loads((npus.folder / "stats.json").read_text())
    spans = []
    for name in ("compiled.json", "loaded.json"):
        events = json.loads((npus.folder / name).read_text())["traceEvents"]
        threads = {event["tid"] for event in events if event["name"] == "thread_name"}
        work = [event for event in events if event["ph"] == "X"]
        assert {event["tid"] for event in work} == threads
        end = max(event["ts"] + event["dur"] for event in work) * statistics["clock_hz"] / 1e6
        assert 0.8 * statistics["cycles"] < end < statistics["cycles"] + 1
        spans.append([(event["tid"], event["ts"], event["dur"]) for event in work])
    assert spans[0] == spans[1]
    assert re.search(r'"name": "q', (npus.folder / "compiled.json").read_text())
