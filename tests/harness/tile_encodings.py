"""Random encodings for any tile target, with fields narrow enough that the compiler must cut its commands."""

import random

UNARY = [
    "convert",
    "abs",
    "exp",
    "log",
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
MATMUL_OPERANDS = ["sums", "left", "right", "bias", "left_scales", "right_scales"]
WINDOW = ["taps_y", "taps_x", "stride_y", "stride_x", "dilation_y", "dilation_x"]


def field(width, **more):
    return width, "".join(f", {key}={value}" for key, value in more.items())


def operand(name):
    return {f"{name}.memory": field(5), f"{name}.type": field(5), f"{name}.address": field(32)}


def walk(draw, names):
    fields = {key: value for name in names for key, value in operand(name).items()}
    rank = draw.choice([2, 2, 3, 5])
    for loop in range(rank):
        most = draw.choice([7, 16, 100, 255, 4000])
        fields[f"extent{loop}"] = field(12, offset=draw.choice([0, 1]), most=most)
        for name in names:
            # The outermost loop has wide strides, or a stream would be a command for each element.
            widths = [20] if loop == rank - 1 else [4, 8, 12, 24]
            fields[f"{name}.stride{loop}"] = field(draw.choice(widths), signed=draw.random() < 0.2)
    return fields


def command_fields(draw, size_bits, is_tight):
    def sizes(names):
        return {name: field(draw.choice(size_bits)) for name in names.split()}

    feed = operand("destination") | operand("source") | sizes("rows depth")
    feed |= sizes("first_row first_depth") if is_tight else {"first_row": field(12), "first_depth": field(12)}
    flag = {"from": field(4), "to": field(4), "id": field(draw.choice([1, 3]))}
    limits = {"accumulates": field(1), "zero_point": field(17, signed=True), "low": field(32), "high": field(32)}
    image = {name: field(12) for name in ("channels", "height", "width", "out_width", "top", "left", *WINDOW)}
    if is_tight:
        image = sizes("channels height width out_width") | {name: field(3) for name in ("top", "left", *WINDOW)}
        feed["source.address"] = field(draw.choice([10, 13]), unit=8)
    matmul = {key: value for name in MATMUL_OPERANDS for key, value in operand(name).items()}
    panel = sizes("panel_rows") if is_tight else {"panel_rows": field(16)}
    transposed = draw.choice([field(1), 0])
    return {
        "set": flag,
        "wait": flag,
        "barrier": {},
        "copy": walk(draw, ["destination", "source"]),
        "store": walk(draw, ["destination", "source", "scale"]) | limits,
        "extract": feed | {"right": field(1), "transposed": transposed} | panel,
        "img2col": feed | image | {"pad_value": field(32, signed=True)},
        "matmul": matmul | sizes("m k n") | {"accumulates": field(1), "tf32": field(2)},
        **dict.fromkeys(UNARY, walk(draw, ["destination", "source"])),
        **dict.fromkeys(BINARY, walk(draw, ["destination", "source", "second"])),
    }


def instruction(draw, opcode, fields, word_bits):
    """The fields lie in any order, with gaps, and across words."""
    parts, end = [], 7
    for name, value in draw.sample(list(fields.items()), len(fields)):
        if isinstance(value, tuple):
            first = end + draw.choice([0, 0, 3])
            value, end = f"R.bits({first // word_bits}, {first % word_bits}, {value[0]}{value[1]})", first + value[0]
        parts.append(f'"{name}": {value}')
    return f"R.instruction({opcode}, {-(-end // word_bits)}, {{{', '.join(parts)}}})"


def random_encoding(seed, size_bits=(7, 8, 12), is_tight=False):
    """The text of a line for a target's class. `size_bits` are the widths to choose from for the sizes of tiles.

    A tight encoding has narrow fields for places, images and windows too, so that some layers cannot be said in it.
    """
    draw = random.Random(f"encoding {seed}")
    word_bits, commands = draw.choice([8, 16, 24, 32, 64, 128]), command_fields(draw, size_bits, is_tight)
    opcodes = draw.sample(range(64), len(commands))
    lines = [
        f'        "{name}": {instruction(draw, opcode, fields, word_bits)},\n'
        for opcode, (name, fields) in zip(opcodes, commands.items(), strict=True)
    ]
    head = f'"word_bits": {word_bits}, "byte_order": "{draw.choice(["little", "big"])}", "opcode": R.bits(0, 1, 6)'
    return f'    ENCODING = {{{head}, "commands": {{\n{"".join(lines)}    }}}}\n'
