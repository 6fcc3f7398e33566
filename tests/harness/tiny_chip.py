"""A model of the guide's small NPU, which runs an image. It follows docs/tile-npus.md, tile-encodings.md and npub.md,
and shares nothing with npus: its bit positions are written out here, and it never reads the image's manifest."""

import struct
from dataclasses import dataclass

import numpy as np

SIZE, DEPTH_BYTES = 8, 16
ABSENT, IMMEDIATE, PSRAM, BUFFER, LOCAL = range(5)
TYPES = [np.dtype(name) for name in ("bool", "int8", "uint8", "int16", "int32", "float16", "float32")]
SET, WAIT, COPY, STORE, EXTRACT, IMG2COL, MATMUL = range(1, 8)
UNARY = [
    "convert",
    "abs",
    "exp",
    "sqrt",
    "round",
    "round_away",
    "leading_zeros",
    "reduce_sum",
    "reduce_max",
    "reduce_min",
]
BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "high_multiply",
    "shift_left",
    "shift_right",
    "lookup",
    "less",
    "equal",
    "mask",
]
VECTOR = {16 + i: name for i, name in enumerate(UNARY)} | {32 + i: name for i, name in enumerate(BINARY)}
WORDS = {SET: 1, WAIT: 1, COPY: 5, STORE: 9, EXTRACT: 4, IMG2COL: 7, MATMUL: 4}
WORDS |= {opcode: 5 if name in UNARY else 7 for opcode, name in VECTOR.items()}


def bits(word, first, width):
    return word >> first & (1 << width) - 1


def number(word, dtype):
    """An immediate or a limit has the bits of an int32 or a float32."""
    return np.uint32(word).view("float32" if dtype.kind == "f" else "int32")


def padded(count, unit):
    return -(-count // unit) * unit


def in_nz(rows, columns, height, lanes):
    return (columns // lanes * height + rows) * lanes + columns % lanes


def wide(x):
    return x.astype("float64" if x.dtype.kind == "f" else "int64")


def converted(x, dtype):
    if x.dtype.kind == "f" and dtype.kind in "iu":
        x = np.trunc(np.nan_to_num(x)).astype("int64")
    return x.astype(dtype)


def divide(a, b):
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // np.maximum(abs(b), 1))


FUNCTIONS = {
    "convert": lambda a: a,
    "abs": np.abs,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "round": np.rint,
    "round_away": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "leading_zeros": lambda a: 32 - np.frexp(a & 0xFFFFFFFF)[1],
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "high_multiply": lambda a, b: (a * b + 2**30) >> 31,
    "shift_left": np.left_shift,
    "shift_right": lambda a, b: np.sign(a) * ((abs(a) + (1 << b >> 1)) >> b),
    "less": np.less,
    "equal": np.equal,
    "mask": lambda a, b: np.where(b != 0, a, -a.dtype.type(0)),
}
REDUCTIONS = {"reduce_sum": np.add, "reduce_max": np.maximum, "reduce_min": np.minimum}


@dataclass
class Operand:
    place: int
    dtype: np.dtype
    address: int
    offsets: np.ndarray  # in elements


class Chip:
    def __init__(self, main_bytes):
        sizes = {PSRAM: main_bytes, BUFFER: 64 * 1024, LOCAL: 32 * 1024}
        self.memories = {place: np.full(padded(size, 4), 0xA5, "uint8") for place, size in sizes.items()}

    def elements(self, operand):
        return self.memories[operand.place].view(operand.dtype)[operand.address // operand.dtype.itemsize :]

    def read(self, operand):
        if operand.place == IMMEDIATE:
            return np.full(operand.offsets.shape, number(operand.address, operand.dtype)).astype(operand.dtype)
        return self.elements(operand)[operand.offsets]

    def write(self, operand, values):
        self.elements(operand)[operand.offsets] = converted(values, operand.dtype)

    def run(self, stream):
        words, at = struct.unpack(f"<{len(stream) // 4}I", stream), 0
        moves = {COPY: self.copy, STORE: self.store, EXTRACT: self.extract, IMG2COL: self.img2col, MATMUL: self.matmul}
        while at < len(words):
            opcode = bits(words[at], 0, 6)
            if opcode not in (SET, WAIT):
                moves.get(opcode, self.vector)(words[at : at + WORDS[opcode]])
            at += WORDS[opcode]

    @staticmethod
    def walked(words, count):
        outer, inner = np.indices((bits(words[0], 20, 12) + 1, bits(words[0], 8, 12) + 1))
        pairs = [words[2 * i + 1 : 2 * i + 3] for i in range(count)]
        return [
            Operand(bits(w, 0, 3), TYPES[bits(w, 3, 3)], address, inner * bits(w, 6, 10) + outer * bits(w, 16, 16))
            for w, address in pairs
        ]

    def copy(self, words):
        destination, source = self.walked(words, 2)
        self.write(destination, self.read(source))

    def store(self, words):
        destination, source, scale = self.walked(words, 3)
        sums = self.read(source)
        if scale.place != ABSENT:
            sums = sums.astype("float32") * self.read(scale)
        sums = np.clip(sums, number(words[7], sums.dtype), number(words[8], sums.dtype))
        self.write(destination, sums + self.read(destination) if bits(words[0], 6, 1) else sums)

    def vector(self, words):
        name = VECTOR[bits(words[0], 0, 6)]
        destination, *sources = self.walked(words, len(words) // 2)
        if name in REDUCTIONS:
            values = self.read(sources[0]).astype(destination.dtype)
            REDUCTIONS[name].at(self.elements(destination), destination.offsets, values)
        elif name == "lookup":
            self.write(destination, self.elements(sources[1])[self.read(sources[0]).view("uint8")])
        else:
            self.write(destination, FUNCTIONS[name](*(wide(self.read(source)) for source in sources)))

    def feed(self, words, gather):
        """Fills a tile, which this chip has in NZ on both sides, with what `gather` finds for each row and column."""
        dtype, rows, depth = TYPES[bits(words[0], 8, 3)], bits(words[0], 12, 8), bits(words[0], 20, 12)
        lanes = DEPTH_BYTES // dtype.itemsize
        row, column = np.indices((padded(rows, SIZE), padded(depth, lanes)))
        panel = self.elements(Operand(BUFFER, dtype, bits(words[1], 16, 16), None))
        tile = np.zeros(row.shape, dtype)
        window = row[:rows, :depth] + bits(words[2], 0, 16), column[:rows, :depth] + bits(words[2], 16, 16)
        tile[:rows, :depth] = gather(panel, *window, lanes)
        self.write(Operand(LOCAL, dtype, bits(words[1], 0, 16), in_nz(row, column, len(row), lanes)), tile)

    def extract(self, words):
        def gather(panel, row, column, lanes):
            index = (column, row) if bits(words[0], 7, 1) else (row, column)
            return panel[in_nz(*index, bits(words[3], 0, 16), lanes)]

        self.feed(words, gather)

    def img2col(self, words):
        channels, out_width, height, width = (bits(words[3 + i // 2], 16 * (i % 2), 16) for i in range(4))
        taps_y, taps_x, stride_y, stride_x, gap_y, gap_x, top, left = (bits(words[5], 4 * i, 4) for i in range(8))
        pad_value = np.uint16(bits(words[6], 0, 16)).view("int16")

        def gather(image, row, column, lanes):
            tap, lane = np.divmod(column, lanes)
            block = tap // (taps_x * taps_y)
            y = row // out_width * stride_y + tap // taps_x % taps_y * gap_y - top
            x = row % out_width * stride_x + tap % taps_x * gap_x - left
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            found = image[np.where(inside, ((block * height + y) * width + x) * lanes + lane, 0)]
            return np.where(block * lanes + lane < channels, np.where(inside, found, pad_value), 0)

        self.feed(words, gather)

    def matmul(self, words):
        def matrix(dtype, address, rows, columns, lanes):
            return Operand(LOCAL, dtype, address, in_nz(*np.indices((rows, columns)), padded(rows, SIZE), lanes))

        dtype, k, m, n = TYPES[bits(words[0], 8, 3)], bits(words[0], 20, 12), bits(words[1], 0, 8), bits(words[1], 8, 8)
        lanes, total = DEPTH_BYTES // dtype.itemsize, np.dtype("float32" if dtype.kind == "f" else "int32")
        left = wide(self.read(matrix(dtype, bits(words[2], 0, 16), m, k, lanes)))
        right = wide(self.read(matrix(dtype, bits(words[2], 16, 16), n, k, lanes)))
        sums, start = matrix(total, bits(words[1], 16, 16), m, n, SIZE), 0
        if bits(words[0], 6, 1):
            start = self.read(sums)
        elif bits(words[3], 0, 3) != ABSENT:
            start = self.read(Operand(bits(words[3], 0, 3), total, bits(words[3], 16, 16), np.arange(n)))
        self.write(sums, start + left @ right.T)


@dataclass
class Image:
    work_bytes: int
    constants: bytes
    inputs: list  # of (address, length)
    outputs: list
    streams: list  # of (offset, length)


def read_image(file):
    assert file[:8] == b"NPUI\1\0\0\0"
    work_bytes, _, _, offset, length, _, _, inputs, outputs, _, segments, cores = struct.unpack_from("<12I", file, 12)
    pairs = [struct.unpack_from("<2I", file, 60 + 8 * i) for i in range(inputs + outputs + segments * cores)]
    ports = inputs + outputs
    return Image(work_bytes, file[offset : offset + length], pairs[:inputs], pairs[inputs:ports], pairs[ports:])


def infer(file, inputs):
    """The bytes of each output."""
    image = read_image(file)
    chip = Chip(image.work_bytes + len(image.constants))
    main = chip.memories[PSRAM]
    main[image.work_bytes :][: len(image.constants)] = np.frombuffer(image.constants, "uint8")
    for (address, length), value in zip(image.inputs, inputs, strict=True):
        main[address : address + length] = np.frombuffer(value.tobytes(), "uint8")
    for offset, length in image.streams:
        assert length > 0, "the host has work to do"
        chip.run(file[offset : offset + length])
    return [main[address : address + length].tobytes() for address, length in image.outputs]
