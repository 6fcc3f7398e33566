"""Many cores: their shares of a layer, the barriers between layers, and the main memory that they compete for."""

import copy
import json

import numpy as np
import pytest
from harness.npub import BARRIER, STORE, Npub
from harness.tile import Model, statistics
from harness.tile_layers import ENGINES, Stack


def with_cores(npus, **cores):
    head = "from targets.cube_npu import *\n\n@R.target\nclass many(cube_npu):\n"
    npus.write("many.npus", f"{head}    CORES = {cores}\n")
    return "many.npus"


def barriers_by_layer(stream):
    found = ([command for command in layer["code"] if command.opcode == BARRIER] for layer in stream.layers)
    return [barriers for barriers in found if barriers]


def refusal(npus, model, stream):
    stream.write(npus.folder / "damaged.npub")
    return model.run(npus, "damaged.npub", status=1).stderr


def test_every_barrier_is_needed(npus, full):
    removed = 0
    for seed in range(150 if full else 6):
        model = Stack(seed, ENGINES["cube-npu"])
        target = with_cores(npus, count=2 + seed % 5, main_bytes_per_cycle=200)
        good = model.check(npus, model.result, target, model.expected, model.bound)
        for index in range(len(barriers_by_layer(good))):
            stream = copy.deepcopy(good)
            first, *others = barriers_by_layer(stream)[index]
            stream.remove(first)
            assert any(fault in refusal(npus, model, stream) for fault in (": race: ", ": deadlock: "))
            stream.remove(*others)
            assert ": race: " in refusal(npus, model, stream)
            removed += 1
    assert removed > 5


def int8_product(m, k, n):
    model = Model()
    (a, x), (b, w) = model.tensor((m, k), "int8"), model.tensor((k, n), "int8", constant=True)
    return model, f'R.matmul({a}, {b}, out_dtype="int32")', x.astype("int32") @ w


def test_two_cores_that_write_one_byte_race(npus):
    model, text, sums = int8_product(32, 32, 16)
    stream = model.check(npus, text, with_cores(npus, count=2, main_bytes_per_cycle=200), sums)
    first, second = stream.commands(STORE)
    second.operands[0].address = first.operands[0].address + 64
    message = refusal(npus, model, stream)
    assert f"race: two cores use byte {second.operands[0].address} of GM, and no barrier orders them" in message
    assert "on core 0" in message
    assert "on core 1" in message


def test_a_barrier_that_one_core_lacks_is_a_deadlock(npus):
    model, text, sums = int8_product(256, 32, 32)
    stream = model.check(npus, f"R.sum({text}, 0)", with_cores(npus, count=2, main_bytes_per_cycle=200), sums.sum(0))
    stream.remove(stream.commands(BARRIER)[-1])
    stream.write(npus.folder / "damaged.npub")
    assert (
        "a core waits at a barrier that another lacks" in npus("run", "damaged.npub", "--stats", "s", status=1).stderr
    )


def test_a_core_that_reads_only_its_own_results_waits_for_no_other(npus):
    model, text, sums = int8_product(256, 32, 16)
    stream = model.check(npus, f"R.abs({text})", with_cores(npus, count=2, main_bytes_per_cycle=200), abs(sums))
    assert len(stream.layers) == 2
    assert not stream.commands(BARRIER)


def test_cores_share_the_bandwidth_and_the_cache(npus):
    model, text, _ = int8_product(512, 512, 512)
    figures = []
    for count, rate, cache in [(1, 10000, 0), (8, 10000, 0), (8, 20, 0), (8, 400, 0), (8, 400, 2**20)]:
        target = with_cores(npus, count=count, main_bytes_per_cycle=rate, cache_bytes=cache)
        model.compile(npus, text, target, "--no-verify")
        figures.append(statistics(npus))
        assert figures[-1]["cycles"] >= max(figures[-1]["dram_bytes"] / rate, figures[-1]["roofline_cycles"])
    one, many, starved, uncached, cached = figures
    assert many["cycles"] < one["cycles"] / 6
    assert starved["cycles"] < 1.1 * starved["dram_bytes"] / 20
    assert cached["dram_bytes"] == cached["compulsory_dram_bytes"] < uncached["dram_bytes"]
    assert cached["cached_bytes"] > 0


def test_each_core_is_listed_and_traced(npus):
    model, text, sums = int8_product(384, 64, 64)
    stream = model.check(npus, text, "cube-npu-24", sums, options=("--trace", "trace.json"))
    assert stream.layers[0]["schedule"].startswith("on 24 cores; ")
    assert "\ncore 23\n" in npus("dis", "model.npub").stdout
    events = json.loads((npus.folder / "trace.json").read_text())["traceEvents"]
    threads = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert {f"core {core} M" for core in range(24)} <= threads
    np.testing.assert_array_equal(model.run(npus)[0], sums)


def test_the_sram_limit_counts_every_core(npus):
    model, text, _ = int8_product(1024, 512, 512)
    model.compile(npus, text, "cube-npu-24", "--sram", "1M", "--no-verify")
    assert 2**18 < statistics(npus)["sram_bytes"] <= 2**20


@pytest.mark.parametrize(
    ("cores", "words"),
    [
        ({"count": 0}, 'CORES["count"] must be an integer from 1 to 128'),
        ({"count": 2}, 'CORES["main_bytes_per_cycle"] is missing'),
    ],
)
def test_a_wrong_description_of_cores_is_named(npus, cores, words):
    assert words in npus("check", with_cores(npus, **cores), status=1).stderr


def test_a_layer_has_a_stream_for_each_core(npus):
    model, text, _ = int8_product(32, 32, 16)
    model.compile(npus, text, with_cores(npus, count=2, main_bytes_per_cycle=200))
    stream = Npub(npus.folder / "model.npub")
    stream.layers[0]["cores"].pop()
    assert "must have commands for each of 2 cores" in refusal(npus, model, stream)
