"""Draws one-operator programs, with inputs, from a seed. `op_cases` says how to call each operator."""

import random
from dataclasses import dataclass, field

import numpy as np

FLOATS = ["float32"] * 4 + ["float64", "float16"]
INTEGERS = ["int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS * 2 + INTEGERS
ANY = [*NUMBERS, "bool"]


class Code(str):
    """An argument that is written as it is, not as a Python literal."""

    def __repr__(self):
        return str(self)


@dataclass
class Operand:
    name: str
    data: np.ndarray
    annotation: str

    def __repr__(self):
        return self.name


@dataclass
class Program:
    op: str
    call: str
    operands: list
    lengths: dict  # the value of each symbolic dimension
    is_spoiled: bool  # so probably ill-typed, and not meant to run
    reference: object = None  # gives the right values, where TVM cannot
    is_pure: bool = True
    style: dict = field(default_factory=dict)

    @property
    def text(self):
        params = ", ".join(f"{operand.name}: {operand.annotation}" for operand in self.operands)
        body = [f"y = {self.call}"]
        if self.is_pure and self.style["dataflow"]:
            body = ["with R.dataflow():", f"    {body[0]}", "    R.output(y)"]
        body = [f"{name} = T.int64()" for name in self.lengths] + body + ["return y"]
        lines = ["@R.function" + ("" if self.is_pure else "(pure=False)"), f"def main({params}):"]
        lines += [f"    {line}" for line in body]
        if self.style["module"]:
            lines = ["@I.ir_module", "class Module:", *(f"    {line}" for line in lines)]
        return "\n".join(lines) + "\n"


class Draw(random.Random):
    """What a case draws its arguments with. Some programs get symbolic or unknown lengths, and some a mistake."""

    def __init__(self, seed):
        super().__init__(seed)
        self.values = np.random.default_rng(seed)
        self.operands, self.lengths = [], {}
        self.symbolic = set(self.sample(range(2, 9), 3)) if self.chance(0.35) else set()
        self.is_vague = self.chance(0.08)
        self.mistake = self.choice(["length", "rank", "dtype", "axis"]) if self.chance(0.3) else None
        self.is_spoiled = False

    def chance(self, probability=0.5):
        return self.random() < probability

    def spoils(self, mistake):
        if self.mistake != mistake or self.is_spoiled or self.chance(0.4):
            return False
        self.is_spoiled = True
        return True

    def shape(self, least=0, most=4):
        return [self.choice([1, 2, 3, 3, 4, 4, 5, 6]) for _ in range(self.randint(least, most))]

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def broadcastable(self, shape):
        return [1 if self.chance(0.3) else length for length in shape[self.randint(0, len(shape)) :]]

    def signed(self, axis, rank):
        """The axis, counted from either end."""
        if self.spoils("axis"):
            return self.choice([rank, -rank - 1])
        return axis - rank if self.chance(0.3) else axis

    def axis(self, rank):
        return self.signed(self.randrange(rank), rank)

    def axes(self, rank, least=1):
        return [self.signed(axis, rank) for axis in self.sample(range(rank), self.randint(min(least, rank), rank))]

    def dim(self, length):
        """A length, or the symbol for it if a parameter has defined one."""
        return Code(f"n{length}") if f"n{length}" in self.lengths else length

    def dims(self, shape):
        return [self.dim(length) for length in shape]

    def tensor(self, shape, dtype, low=-4, high=4):
        """A parameter with values from `low` to `high`."""
        if np.dtype(dtype).kind == "f":
            return self.given(self.values.uniform(low, high, shape).astype(dtype))
        if np.dtype(dtype).kind != "i":
            low, high = max(low, 0), (1 if dtype == "bool" else high)
        return self.given(self.values.integers(np.ceil(min(low, high)), high, shape, endpoint=True).astype(dtype))

    def given(self, data):
        """A parameter that gets this data."""
        data = np.asarray(data)
        shape, dtype = list(data.shape), data.dtype.name
        if shape and self.spoils("length"):
            shape[self.randrange(len(shape))] += 7
        if self.spoils("rank"):
            shape = shape[1:] if shape and self.chance() else [*shape, 2]
        if self.spoils("dtype"):
            dtype = "int32" if data.dtype.kind == "f" else "float32"
        if self.is_vague and shape and self.chance():
            annotation = f'R.Tensor(dtype="{dtype}", ndim={len(shape)})'
        else:
            self.lengths |= {f"n{length}": length for length in shape if length in self.symbolic}
            annotation = f'R.Tensor({tuple(f"n{n}" if n in self.symbolic else n for n in shape)}, "{dtype}")'
        self.operands.append(Operand(f"x{len(self.operands)}", data, annotation))
        return self.operands[-1]

    def some(self, **options):
        """Each keyword, or not."""
        return {name: value for name, value in options.items() if self.chance(0.7)}

    def call(self, op, *arguments, reference=None, is_pure=True, **keywords):
        written = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in keywords.items())]
        style = {"module": self.chance(), "dataflow": self.chance()}
        call = f"R.{op}({', '.join(written)})"
        return Program(op, call, self.operands, self.lengths, self.is_spoiled, reference, is_pure, style)


CASES = {}


def case(names):
    """Registers a function `(draw, op) -> Program` for each of the operators."""

    def register(function):
        CASES.update(dict.fromkeys(names.split(), function))
        return function

    return register
