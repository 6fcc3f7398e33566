"""Reads and writes .npub files as docs/npub.md describes them, so that tests can inspect and damage a stream."""

import json
import struct
import zlib
from dataclasses import dataclass, field

SET, WAIT, COPY, STORE, EXTRACT, IMG2COL, MATMUL, CONVERT, ADD = range(9)
BARRIER = 31
# By opcode: whether it is a walk, and how many operands and fields it has.
FORMS = [(False, 0, 3), (False, 0, 3), (True, 2, 0), (True, 3, 4), (False, 2, 7), (False, 2, 17), (False, 6, 5)]
FORMS += [(True, operands, 0) for operands in [2] + [3] * 6 + [2] * 6 + [3] * 3 + [2, 3, 2, 2, 2] + [3] * 3]
FORMS += [(False, 0, 0)]
ABSENT, IMMEDIATE = 0, 1


@dataclass
class Operand:
    place: int
    type: int = 0
    address: int = 0
    strides: list = field(default_factory=list)

    def numbers(self):
        return [self.place] + ([] if self.place == ABSENT else [self.type, self.address, *self.strides])


@dataclass
class Command:
    opcode: int
    extents: list
    operands: list
    fields: list
    core: int = 0

    def numbers(self):
        walk = [len(self.extents), *self.extents] if FORMS[self.opcode][0] else []
        return [self.opcode, *walk, *(n for operand in self.operands for n in operand.numbers()), *self.fields]


def read_numbers(code):
    value = shift = 0
    for byte in code:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def decode(code, core=0):
    numbers = read_numbers(code)

    def take(count):
        return [next(numbers) for _ in range(count)]

    def operand(rank):
        place = next(numbers)
        return Operand(place) if place == ABSENT else Operand(place, *take(2), take(0 if place == IMMEDIATE else rank))

    for opcode in numbers:
        is_walk, operands, fields = FORMS[opcode]
        extents = take(next(numbers)) if is_walk else []
        yield Command(opcode, extents, [operand(len(extents)) for _ in range(operands)], take(fields), core)


def encode(commands):
    code = bytearray()
    for number in (number for command in commands for number in command.numbers()):
        while number >= 0x80:
            code.append(number & 0x7F | 0x80)
            number >>= 7
        code.append(number)
    return code


class Npub:
    """`layers` are those of the manifest, each with the commands of all its cores in one list, under "code"."""

    def __init__(self, path):
        content = path.read_bytes()
        magic, self.version, length, checksum = struct.unpack_from("<4sIII", content)
        assert (magic, checksum) == (b"NPUB", zlib.crc32(content[16:]))
        self.manifest = json.loads(content[16 : 16 + length])
        self.data = content[16 + length :]
        self.layers = [layer for segment in self.manifest["segments"] for layer in segment.get("layers", [])]
        if "ENCODING" in self.manifest["description"]:
            return  # The commands are in the chip's own words.
        for layer in self.layers:
            layer["code"] = []
            for core, (start, size) in enumerate(layer.get("cores") or [layer["commands"]]):
                layer["code"] += decode(self.data[start : start + size], core)

    def commands(self, opcode):
        return [command for layer in self.layers for command in layer["code"] if command.opcode == opcode]

    def remove(self, *commands):
        for layer in self.layers:
            layer["code"] = [kept for kept in layer["code"] if all(kept is not command for command in commands)]

    def write(self, path):
        data = bytearray(self.data)
        code = [layer.pop("code") for layer in self.layers]
        for layer, commands in zip(self.layers, code, strict=True):
            for core, place in enumerate(layer.get("cores") or [layer["commands"]]):
                encoded = encode(command for command in commands if command.core == core)
                place[:] = len(data), len(encoded)
                data += encoded
        manifest = json.dumps(self.manifest).encode()
        manifest += b" " * (-len(manifest) % 16)
        body = manifest + data
        path.write_bytes(struct.pack("<4sIII", b"NPUB", self.version, len(manifest), zlib.crc32(body)) + body)
        for layer, commands in zip(self.layers, code, strict=True):
            layer["code"] = commands
