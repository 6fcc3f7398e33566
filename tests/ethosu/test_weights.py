"""The weight codec against Arm's: each reads the other's streams, in the same order, and ours are no longer."""

import re
import subprocess

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ethosu import mlw_codec
from harness.vela import U85_TARGETS

DEPTH_FIRST, PART_KERNEL_FIRST, DEPTHWISE = range(3)


def bell(rng, count, width):
    return np.clip(np.rint(rng.laplace(0, width, count)), -255, 255)


DISTRIBUTIONS = {
    "wide": lambda rng, n: np.clip(np.rint(rng.normal(0, 40, n)), -127, 127),
    "narrow": lambda rng, n: bell(rng, n, 1.5),
    "uniform": lambda rng, n: rng.integers(-255, 256, n),
    "pruned": lambda rng, n: bell(rng, n, 30) * (rng.random(n) < 0.4),
    "almost_empty": lambda rng, n: bell(rng, n, 60) * (rng.random(n) < 0.002),
    "zeros": lambda rng, n: np.zeros(n),
    "ones": lambda rng, n: np.ones(n),
    "one_large_value": lambda rng, n: np.full(n, 127),
    "clustered": lambda rng, n: rng.choice(rng.integers(-255, 256, 16), n),
    "pruned_and_clustered": lambda rng, n: rng.choice(rng.integers(-127, 128, 7), n) * (rng.random(n) < 0.3),
    "changing": lambda rng, n: bell(rng, n, np.repeat(rng.choice([0, 0.3, 4, 70], n), 150)[:n]),
    "outliers": lambda rng, n: np.where(rng.random(n) < 0.003, -255, bell(rng, n, 0.7)),
}


class Codec:
    def __init__(self, build, folder):
        self.program = build / "tests/weight_codec"
        self.folder = folder

    def run(self, *arguments):
        return subprocess.run([self.program, *map(str, arguments)], capture_output=True, check=False)

    def encode(self, weights, zero_point=0, traversal=DEPTH_FIRST, block=16, micro=8, bits=8, dilation=(1, 1), core=()):
        """The stream and its estimated size."""
        np.save(self.folder / "w.npy", weights)
        layout = (traversal, block, micro, bits, *dilation, *(core or (0, 1)))
        process = self.run("encode", self.folder / "w.npy", zero_point, *layout)
        assert process.returncode == 0, process.stderr
        return process.stdout, int(process.stderr)

    def decode(self, stream):
        """The weights, or what is wrong with the stream."""
        (self.folder / "stream").write_bytes(stream)
        process = self.run("decode", self.folder / "stream")
        assert process.returncode in (0, 1), process.stderr
        return process.stderr.decode() or np.frombuffer(process.stdout, np.int16).tolist()


@pytest.fixture
def codec(build, tmp_path):
    return Codec(build, tmp_path)


def arm_encode(ohwi, traversal=DEPTH_FIRST, block=16, micro=8, bits=8, dilation=(1, 1)):
    kinds = (traversal == DEPTHWISE, traversal == PART_KERNEL_FIRST)
    sub_kernel = (8 // dilation[0], 8 // dilation[1])
    return mlw_codec.reorder_encode(8, micro, np.ascontiguousarray(ohwi, np.int16), block, *kinds, bits, *sub_kernel)[0]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_decoder_reads_both_encoders(codec, name):
    rng = np.random.default_rng(1)
    our_bytes = their_bytes = 0
    for channels, depth in ((1, 1), (8, 32), (24, 100), (48, 1504)):
        weights = DISTRIBUTIONS[name](rng, channels * depth).astype(np.int16).reshape(channels, 1, 1, depth)
        ours, theirs = codec.encode(weights)[0], arm_encode(weights)
        expected = mlw_codec.decode(theirs)
        assert len(ours) % 16 == 0
        assert mlw_codec.decode(bytearray(ours)) == expected
        assert codec.decode(ours) == expected
        assert codec.decode(theirs) == expected
        our_bytes, their_bytes = our_bytes + len(ours), their_bytes + len(theirs)
    assert our_bytes <= 1.02 * their_bytes


def test_order_is_arms(codec):
    rng = np.random.default_rng(2)
    for _ in range(120):
        traversal, cores = int(rng.integers(3)), int(rng.integers(1, 3))
        layout = {"micro": 8 if cores == 2 else int(rng.choice([4, 8])), "bits": int(rng.choice([8, 16]))}
        layout |= {"dilation": rng.integers(1, 3, 2).tolist(), "traversal": traversal}
        channels, height, width, depth = rng.integers((2, 1, 1, 1), (70, 11, 11, 40))
        block = int(rng.choice([16, 32, 48, -(-channels // 8) * 8]))
        stored = rng.integers(0, 256, (channels, height, width, 1 if traversal == DEPTHWISE else depth), np.uint8)
        given = np.ascontiguousarray(stored.transpose(3, 1, 2, 0)) if traversal == DEPTHWISE else stored
        core = int(rng.integers(cores))

        ours, _ = codec.encode(given, 131, block=block, core=(core, cores), **layout)
        theirs = arm_encode(stored[core::cores].astype(int) - 131, block=block // cores, **layout)
        assert mlw_codec.decode(bytearray(ours)) == mlw_codec.decode(theirs), (stored.shape, block, layout)


@pytest.mark.parametrize("count", [128, 256, 32_512])
def test_arms_decoder_reads_a_stream_of_computed_weights(codec, count):
    weights = np.random.default_rng(count).integers(-127, 128, count)
    (codec.folder / "codes").write_bytes((2 * abs(weights) + (weights < 0)).astype(np.uint8).tobytes())
    stream = codec.run("frame", codec.folder / "codes").stdout
    assert len(stream) % 16 == 0
    assert mlw_codec.decode(bytearray(stream)) == [0, *weights[1:]]


def standard_streams(npus, compiled):
    """The streams that a U85's standard decoders read, in a file whose kernels read them from the constants."""
    model = schema.ModelT.InitFromPackedBuf((npus.folder / compiled).read_bytes())
    tensor = next(tensor for tensor in model.subgraphs[0].tensors if tensor.name == b"npus_constants")
    constants, registers, streams = model.buffers[tensor.buffer].data.tobytes(), {}, set()
    for name, value in re.findall(r"^ +0x\w+ +(\w+) +(\w+)", npus("dis", compiled).stdout, re.MULTILINE):
        registers[name] = value
        has_weights = name == "DEPTHWISE" or (name, value) == ("CONV", "WEIGHTS")
        if has_weights and int(registers["WEIGHT_FORMAT"], 0) % 2 == 0:
            for stream in [key.removesuffix("_BASE") for key in registers if re.fullmatch(r"WEIGHT\d?_BASE", key)]:
                streams.add(constants[int(registers[f"{stream}_BASE"], 0) :][: int(registers[f"{stream}_LENGTH"])])
    return streams


@pytest.mark.parametrize("target", U85_TARGETS)
def test_arms_decoder_reads_the_streams_of_a_u85_as_the_simulator_does(npus, codec, data, full, target):
    models = sorted(data.glob("*models/*.tflite")) if full else [data / "models/mlperf_kws.tflite"]
    for model in models:
        npus("compile", model, "--target", target, "--memory-mode", "Sram_Only", "--no-verify", "-o", "out.tflite")
        streams = standard_streams(npus, "out.tflite")
        assert streams or full
        for stream in streams:
            assert mlw_codec.decode(bytearray(stream)) == codec.decode(stream)


def test_a_core_without_channels_has_no_stream(codec):
    assert codec.encode(np.ones((1, 3, 3, 8), np.int8), core=(1, 2)) == (b"", 0)


@pytest.mark.parametrize("name", ["wide", "narrow", "pruned", "clustered"])
def test_estimate_is_close(codec, name):
    weights = DISTRIBUTIONS[name](np.random.default_rng(3), 64 * 9 * 64).astype(np.int16).reshape(64, 3, 3, 64)
    stream, estimate = codec.encode(weights)
    assert estimate == pytest.approx(len(stream), rel=0.1)


def test_damaged_streams_are_refused_or_read_without_a_crash(codec):
    rng = np.random.default_rng(4)
    stream, _ = codec.encode(DISTRIBUTIONS["changing"](rng, 2048).astype(np.int16).reshape(16, 1, 1, 128))
    assert "ends inside a slice" in codec.decode(stream[:48])
    assert "no palette" in codec.decode(bytes(16))
    assert "reserved" in codec.decode(b"\x04" + stream[1:])
    for _ in range(40):
        damaged = bytearray(stream)
        damaged[rng.integers(len(damaged))] ^= 1 << rng.integers(8)
        codec.decode(damaged)
