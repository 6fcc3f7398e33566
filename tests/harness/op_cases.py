"""How to call each general operator, for the comparison with TVM. A `reference` stands in where TVM has no kernel, or
one that docs/language.md lists as differing."""

import math

import numpy as np
from harness.op_draw import ANY, FLOATS, INTEGERS, NUMBERS, Code, case

DOMAINS = {"acos": (-1, 1), "asin": (-1, 1), "atanh": (-0.9, 0.9), "acosh": (1, 5), "tan": (-1.4, 1.4)}
DOMAINS |= dict.fromkeys(["log", "sqrt", "rsqrt"], (0.1, 9))
SIGNED = FLOATS + INTEGERS[:4]


@case("acos acosh asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sin sinh sqrt tan tanh")
@case("nn.gelu nn.gelu_tanh nn.silu nn.selu")
def float_function(d, op):
    return d.call(op, d.tensor(d.shape(), d.choice(FLOATS), *DOMAINS.get(op, (-4, 4))))


@case("abs negative sign square floor ceil round trunc nn.relu nn.relu6")
def number_function(d, op):
    x = d.tensor(d.shape(), d.choice(SIGNED), -8, 8)
    x.data = (np.round(x.data * 4) / 4).astype(x.data.dtype)
    return d.call(op, x)


@case("isfinite isinf isnan")
def classify(d, op):
    return d.call(op, d.given(d.values.choice([0, 1.5, np.inf, -np.inf, np.nan], d.shape()).astype(d.choice(FLOATS))))


@case("logical_not bitwise_not")
def complement(d, op):
    return d.call(op, d.tensor(d.shape(), d.choice(INTEGERS) if op == "bitwise_not" and d.chance(0.8) else "bool"))


@case("clip")
def clip(d, op):
    dtype = d.choice(NUMBERS)
    low, high = (d.uniform(-2, 0), d.uniform(0, 2)) if dtype in FLOATS and d.chance() else (1, 3)
    return d.call(op, d.tensor(d.shape(), dtype), low, high)


@case("nn.leakyrelu nn.softplus nn.dropout")
def with_options(d, op):
    options = {"nn.leakyrelu": {"alpha": 0.2}, "nn.softplus": {"beta": 2.0, "threshold": 3.0}}.get(op, {"rate": 0.25})
    return d.call(op, d.tensor(d.shape(), d.choice(FLOATS)), **d.some(**options))


@case("nn.prelu")
def prelu(d, op):
    shape, dtype = d.shape(2), d.choice(FLOATS)
    axis = d.randrange(len(shape))
    return d.call(op, d.tensor(shape, dtype), d.tensor([shape[axis]], dtype), axis=axis)


def pair(d, dtype, first=(-4, 4), second=(-4, 4)):
    shape = d.shape()
    shapes = d.sample([shape, d.broadcastable(shape)], 2)
    return d.tensor(shapes[0], dtype, *first), d.tensor(shapes[1], dtype, *second)


@case("add subtract multiply minimum maximum equal not_equal less less_equal greater greater_equal")
def arithmetic(d, op):
    return d.call(op, *pair(d, d.choice(NUMBERS), (-100, 100) if d.chance() else (-2, 2)))


@case("divide floor_divide mod floor_mod")
def division(d, op):
    dtype = d.choice(["float32", "float64", *INTEGERS])
    return d.call(op, *pair(d, dtype, (-20, 20), (-5, -1) if dtype in SIGNED and d.chance() else (1, 5)))


@case("power atan2 log_add_exp")
def transcendental(d, op):
    return d.call(op, *pair(d, d.choice(FLOATS), (0.2, 3), (-2, 2)))


@case("logical_and logical_or logical_xor")
def logic(d, op):
    return d.call(op, *pair(d, "bool"))


@case("bitwise_and bitwise_or bitwise_xor left_shift right_shift")
def bits(d, op):
    return d.call(op, *pair(d, d.choice(INTEGERS), (-100, 100), (0, 7)))


@case("where")
def where(d, op):
    shape, dtype = d.shape(), d.choice(ANY)
    shapes = d.sample([shape, d.broadcastable(shape), d.broadcastable(shape)], 3)
    return d.call(op, d.tensor(shapes[0], "bool"), d.tensor(shapes[1], dtype), d.tensor(shapes[2], dtype))


@case("ewise_fma")
def fma(d, op):
    shape, dtype = d.shape(), d.choice(NUMBERS)
    a, b, c = (d.tensor(shape, dtype) for _ in range(3))
    return d.call(op, a, b, c, reference=lambda: a.data * b.data + c.data)


@case("sum prod min max mean variance std")
def reduction(d, op):
    shape = d.shape(1, 2 if op == "prod" else 4)
    dtype = d.choice(["float32", "float64"] + (INTEGERS if op in ("sum", "prod", "min", "max") else []))
    axis = d.choice([None, d.axis(len(shape)), d.axes(len(shape))])
    return d.call(op, d.tensor(shape, dtype, -2, 2), **d.some(axis=axis, keepdims=d.chance()))


@case("argmin argmax median")
def choosing(d, op):
    shape = d.shape(1)
    x, options = d.tensor(shape, d.choice(NUMBERS)), d.some(axis=d.axis(len(shape)), keepdims=d.chance())
    if op == "median" and "axis" not in options:
        return d.call(op, x, **options, reference=lambda: np.quantile(x.data, 0.5, method="lower", **options))
    return d.call(op, x, **options)


@case("cumsum cumprod")
def scan(d, op):
    shape = d.shape(1, 2)
    x = d.tensor(shape, d.choice(["float32", "float64", "int32", "int64"]), -2, 2)
    return d.call(op, x, **d.some(axis=d.axis(len(shape)), dtype="float64", exclusive=d.chance()))


@case("collapse_sum_to collapse_sum_like")
def collapse(d, op):
    shape = d.shape(1)
    x, target = d.tensor(shape, "float32"), d.broadcastable(shape)
    return d.call(op, x, d.dims(target) if op == "collapse_sum_to" else d.tensor(target, "float32"))


@case("reshape")
def reshape(d, op):
    shape = d.shape()
    x, target = d.tensor(shape, d.choice(ANY)), d.dims(d.sample(shape, len(shape)))
    if len(target) > 1 and d.chance():
        target[:2] = [Code(f"{target[0]} * {target[1]}")]
    elif shape and d.chance(0.3):
        target = [0, *d.dims(shape[:0:-1])]
    if target and d.chance():
        target[-1] = -1
    return d.call(op, x, target)


@case("flatten shape_of size stop_lift_params zeros_like ones_like nonzero")
def any_tensor(d, op):
    x = d.tensor(d.shape(), d.choice(ANY), -1, 1)
    if op == "stop_lift_params":
        return d.call(op, x, reference=lambda: x.data)
    return d.call(op, x, **(d.some(dtype=d.choice(ANY)) if op.endswith("_like") else {}))


@case("nn.batch_flatten")
def batch_flatten(d, op):
    return d.call(op, d.tensor(d.shape(2), d.choice(ANY)))


@case("squeeze")
def squeeze(d, op):
    shape = [1 if d.chance() else length for length in d.shape(1)]
    ones = [d.signed(axis, len(shape)) for axis, length in enumerate(shape) if length == 1 and d.chance(0.7)]
    return d.call(op, d.tensor(shape, d.choice(ANY)), **d.some(axis=ones))


@case("expand_dims")
def expand_dims(d, op):
    shape, added = d.shape(), d.randint(1, 2)
    axes = [d.signed(axis, len(shape) + added) for axis in d.sample(range(len(shape) + added), added)]
    return d.call(op, d.tensor(shape, d.choice(ANY)), axes if added > 1 else axes[0])


@case("permute_dims")
def permute_dims(d, op):
    shape = d.shape(1, 5)
    return d.call(op, d.tensor(shape, d.choice(ANY)), **d.some(axes=d.axes(len(shape), len(shape))))


@case("nn.pixel_shuffle")
def pixel_shuffle(d, op):
    factor = d.randint(1, 3)
    d.symbolic -= {2, 8}  # symbolic channels crash TVM
    x = d.tensor([*d.shape(1, 2), 2 * factor**2, *d.shape(2, 2)], d.choice(FLOATS))
    *batch, _, height, width = x.data.shape
    cells = np.einsum("...cijhw->...chiwj", x.data.reshape(*batch, 2, factor, factor, height, width))
    return d.call(op, x, factor, reference=lambda: cells.reshape(*batch, 2, height * factor, width * factor))


@case("concat stack")
def join(d, op):
    shape, dtype = d.shape(1), d.choice(ANY)
    axis, parts = d.randrange(len(shape)), []
    for _ in range(d.randint(1, 3)):
        shape[axis] = d.randint(1, 5) if op == "concat" else shape[axis]
        parts.append(d.tensor(shape, dtype))
    return d.call(op, parts, axis=d.signed(axis, len(shape) + (op == "stack")))


@case("split")
def split(d, op):
    shape, sections = d.shape(1), d.randint(2, 3)
    axis = d.randrange(len(shape))
    shape[axis] = d.choice([5, 6, 8])
    cuts = sections if d.chance() else sorted(d.sample(range(1, 5), sections - 1))
    return d.call(op, d.tensor(shape, d.choice(ANY)), cuts, d.signed(axis, len(shape)))


def draw_slice(d, length):
    """Bounds that take at least one element."""
    while True:
        bounds = d.randint(-length - 2, length + 2), d.randint(-length - 2, length + 2), d.choice([1, 1, 2, 3, -1, -2])
        if range(length)[slice(*bounds)]:
            return bounds


@case("strided_slice")
def strided_slice(d, op):
    shape = d.shape(1)
    x, axes = d.tensor(shape, d.choice(ANY)), d.axes(len(shape))
    begin, end, strides = map(list, zip(*(draw_slice(d, shape[axis % len(shape)]) for axis in axes), strict=True))
    if strides[0] > 0 and d.chance(0.3):
        end[0] = d.choice([2**63 - 1, d.dim(shape[axes[0] % len(shape)])])
    return d.call(op, x, axes, begin, end, **({} if set(strides) == {1} else {"strides": strides}))


@case("dynamic_strided_slice")
def dynamic_strided_slice(d, op):
    shape = d.shape(1)
    d.symbolic, d.is_vague = set(), False  # TVM takes only bounds whose number is static
    x, bounds = d.tensor(shape, d.choice(NUMBERS)), [draw_slice(d, length) for length in shape]
    columns = (d.given(np.array(column, "int64")) for column in zip(*bounds, strict=True))
    return d.call(op, x, *columns, reference=lambda: x.data[tuple(slice(*each) for each in bounds)])


@case("slice_scatter")
def slice_scatter(d, op):
    shape, dtype, step = d.shape(1), d.choice(NUMBERS), d.randint(1, 2)
    axis = d.randrange(len(shape))
    start, end = sorted(d.sample(range(shape[axis] + 1), 2))
    part = [len(range(start, end, step)) if i == axis else length for i, length in enumerate(shape)]
    return d.call(op, d.tensor(shape, dtype), d.tensor(part, dtype), start, end, step, axis=d.signed(axis, len(shape)))


@case("nn.pad")
def pad(d, op):
    shape = d.shape(1)
    widths = [d.randint(0, min(length - 1, 2)) for length in shape for _ in range(2)]
    mode = d.choice(["constant", "constant", "reflect", "replicate", "circular"])
    return d.call(op, d.tensor(shape, d.choice(NUMBERS)), widths, **d.some(pad_mode=mode, pad_value=2.0))


@case("broadcast_to")
def broadcast_to(d, op):
    shape = d.shape(1)
    return d.call(op, d.tensor(d.broadcastable(shape), d.choice(ANY)), d.dims(shape))


@case("tile")
def tile(d, op):
    return d.call(op, d.tensor(d.shape(1, 3), d.choice(ANY)), d.choice([2, d.ints(d.randint(1, 4), 1, 3)]))


@case("repeat flip")
def along_axis(d, op):
    shape = d.shape(1)
    options = {"repeats": d.randint(1, 3), **d.some(axis=d.axis(len(shape)))}
    return d.call(op, d.tensor(shape, d.choice(ANY)), **(options if op == "repeat" else {"axis": d.axis(len(shape))}))


@case("reverse_sequence")
def reverse_sequence(d, op):
    shape = d.shape(2)
    steps, batch = d.sample(range(len(shape)), 2)
    x, lengths = d.tensor(shape, d.choice(NUMBERS)), d.tensor([shape[batch]], d.choice(INTEGERS[:2]), 1, shape[steps])
    return d.call(op, x, lengths, d.signed(steps, len(shape)), d.signed(batch, len(shape)))


@case("layout_transform")
def layout_transform(d, op):
    results = d.choice(["j, i", "i, j // 2, j % 2", "j // 4, i, j % 4", "i * 4 + j,", "i // 2, j // 2, i % 2, j % 2"])
    x = d.tensor([d.choice([2, 4, 6]), 4], d.choice(FLOATS))
    return d.call(op, x, Code(f"lambda i, j: ({results})"), **d.some(pad_value=d.choice([0, 1.5])))


@case("take")
def take(d, op):
    shape, mode = d.shape(1), d.choice(["fast", "fast", "clip", "wrap", "nan"])
    axis = d.randrange(len(shape))
    x, reach = d.tensor(shape, d.choice(FLOATS if mode == "nan" else ANY)), 0 if mode == "fast" else 3
    indices = d.tensor(d.shape(0, 2), d.choice(INTEGERS[:2]), -reach, shape[axis] - 1 + reach) if d.chance(0.8) else 0
    return d.call(op, x, indices, axis=d.signed(axis, len(shape)), mode=mode)


@case("one_hot")
def one_hot(d, op):
    shape, values = d.shape(0, 3), d.choice([("T.float32(1.5)", "T.float32(-1)"), (7, 0)])
    on, off = (Code(f"R.prim_value({value})") for value in values)
    return d.call(op, d.tensor(shape, d.choice(INTEGERS[:2]), -1, 4), on, off, 4, d.axis(len(shape) + 1))


@case("gather_elements scatter_elements")
def by_element(d, op):
    shape, dtype = d.shape(1, 3), d.choice(NUMBERS)
    axis, part = d.randrange(len(shape)), [d.randint(1, length) for length in shape]
    operands = [d.tensor(shape, dtype), d.tensor(part, d.choice(INTEGERS[:2]), 0, shape[axis] - 1)]
    if op == "gather_elements":
        return d.call(op, *operands, axis=d.signed(axis, len(shape)))
    reduction = d.choice(["update", "add", "mul", "min", "max"])
    updates = d.tensor(part, dtype)

    def reference():
        result, places = operands[0].data.copy(), list(np.indices(part))
        places[axis] = operands[1].data
        if reduction == "update":
            result[tuple(places)] = updates.data
        else:
            merges = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
            merges[reduction].at(result, tuple(places), updates.data)
        return result

    return d.call(op, *operands, updates, axis=d.signed(axis, len(shape)), reduction=reduction, reference=reference)


def coordinates(d, lengths, shape):
    return [d.values.integers(0, length, shape) for length in lengths]


@case("gather_nd scatter_nd")
def by_block(d, op):
    shape, dtype = d.shape(2), d.choice(NUMBERS)
    batch = d.randint(0, 1) if op == "gather_nd" else 0
    depth, outer = d.randint(1, len(shape) - batch), shape[:batch] + d.shape(1, 2)
    operands = [d.tensor(shape, dtype), d.given(np.stack(coordinates(d, shape[batch : batch + depth], outer), -1))]
    if op == "gather_nd":
        return d.call(op, *operands, batch_dims=batch)
    return d.call(op, *operands, d.tensor(outer + shape[depth:], dtype), d.choice(["update", "add", "mul", "max"]))


@case("index_tensor index_put")
def by_index(d, op):
    shape, dtype, count = d.shape(1, 3), d.choice(NUMBERS), d.randint(1, 4)
    x = d.tensor(shape, dtype)
    if op == "index_tensor":
        return d.call(op, x, [d.given(each) for each in coordinates(d, shape[: d.randint(1, 3)], d.shape(1, 2))])
    indices = tuple(d.given(each) for each in coordinates(d, shape, [count]))
    return d.call(op, x, indices, d.tensor([count], dtype), accumulate=d.chance())


@case("zeros ones full full_like")
def filled(d, op):
    shape, dtype = d.shape(), d.choice(NUMBERS)
    like = d.tensor(shape, dtype)
    if op in ("zeros", "ones"):
        return d.call(op, d.dims(shape), dtype)
    fill = d.tensor([], d.choice(FLOATS), 0, 9)
    return d.call(op, d.dims(shape) if op == "full" else like, fill, **d.some(dtype=d.choice(NUMBERS)))


@case("arange")
def arange(d, op):
    d.tensor([6], "float32")
    bounds = d.choice([(d.dim(6),), (1, d.dim(6)), (d.randint(-3, 3), d.dim(6), d.randint(1, 3)), (0.5, 3.25, 0.25)])
    return d.call(op, *bounds, **d.some(dtype=d.choice(["float32", "float64"])))


@case("hamming_window")
def hamming_window(d, op):
    return d.call(op, d.randint(2, 9), d.chance(), 0.54, 0.46, d.choice(["float32", "float64"]))


@case("eye eye_like tril triu")
def diagonal(d, op):
    shape, dtype = d.shape(2, 2 if op.startswith("eye") else 4), d.choice(NUMBERS)
    x = d.tensor(shape, dtype)
    if op == "eye":
        return d.call(op, d.dim(shape[0]), **d.some(m=d.dim(shape[1]), k=d.randint(-2, 2), dtype=dtype))
    return d.call(op, x, **d.some(k=d.randint(-2, 2)))


@case("meshgrid")
def meshgrid(d, op):
    dtype = d.choice(NUMBERS)
    return d.call(op, [d.tensor([length], dtype) for length in d.shape(2, 3)], **d.some(indexing="ij"))


@case("sort argsort topk")
def ordering(d, op):
    shape = d.shape(1, 3)
    x = d.given(d.values.permutation(math.prod(shape)).reshape(shape).astype(d.choice(["float32", "float64", "int32"])))
    options = {"descending": d.chance()}
    if op == "topk":
        options = {"k": d.randint(1, min(shape)), "ret_type": d.choice(["both", "values", "indices"]), "largest": False}
    return d.call(op, x, **d.some(axis=d.axis(len(shape)), **options, **({} if op == "sort" else {"dtype": "int64"})))


@case("unique")
def unique(d, op):
    shape = d.shape(1, 1)
    flags = {flag: d.chance() for flag in ("sorted", "return_index", "return_inverse", "return_counts")}
    along = {"axis": d.axis(2)} if d.chance() else {}
    return d.call(op, d.tensor(shape + [2] * len(along), d.choice(INTEGERS[:2]), 0, 2), **d.some(**flags), **along)


@case("bucketize")
def bucketize(d, op):
    dtype = d.choice(["float32", "int32"])
    x, boundaries = d.tensor(d.shape(1), dtype), d.given(np.array([-2, 0, 1, 3], dtype))
    return d.call(op, x, boundaries, **d.some(out_int32=d.chance(), right=d.chance()))


@case("multinomial_from_uniform")
def multinomial(d, op):
    chances = d.given(d.values.dirichlet(np.ones(5), 3).astype("float32"))
    draws, rows = d.tensor([4, 1], "float32", 0, 0.99), d.tensor([4, 1], "int64", 0, 2)

    def reference():
        return (np.cumsum(chances.data, 1)[rows.data[:, 0]] <= draws.data).sum(1, keepdims=True)

    return d.call(op, chances, draws, rows, reference=reference)


@case("einsum outer")
def einsum(d, op):
    subscripts = d.choice(["ij,jk->ik", "ij,jk", "ii", "ii->i", "ijk->ki", "bij,bjk->bik", "...j,j", "i,i,i->", "...i"])
    lengths, dtype = dict(zip("bijk.", d.shape(5, 5), strict=True)), d.choice(["float32", "float64", "int32"])
    terms = ("i,j" if op == "outer" else subscripts).split("->")[0].replace("...", ".b").split(",")
    operands = [d.tensor([lengths[label] for label in term], dtype) for term in terms]
    return d.call(op, *operands) if op == "outer" else d.call(op, tuple(operands), subscripts)


@case("shape_to_tensor tensor_to_shape")
def shape_value(d, op):
    shape = d.shape(1)
    lengths = d.given(np.array(shape, "int64"))
    argument = lengths if op == "tensor_to_shape" else Code(f"R.shape({shape})")
    return d.call(op, argument, reference=lambda: lengths.data)


@case("wrap_param hint_on_device")
def marker(d, op):
    x = d.tensor(d.shape(), "float32")
    return d.call(op, x, Code("R.cpu()") if op == "hint_on_device" else "float32", reference=lambda: x.data)


def stated_type(d, shape):
    return Code(f'R.Tensor({tuple(d.dims(shape))}, "{d.choice(ANY)}")')


@case("call_packed call_pure_packed call_inplace_packed call_dps_packed call_builtin_with_ctx")
def packed(d, op):
    shape = d.shape()
    x = d.tensor(shape, "float32")
    operands = [x, *d.sample([3, 2.5, Code('R.str("s")'), Code("R.shape([2, 3])"), Code('R.dtype("int8")')], 2)]
    types = d.choice([stated_type(d, shape), [stated_type(d, shape), stated_type(d, [2])]])
    if op == "call_inplace_packed":
        same = Code(f'R.Tensor({tuple(d.dims(shape))}, "float32")')
        return d.call(op, "f", x, inplace_indices=0, ty_args=same)
    if op == "call_dps_packed":
        return d.call(op, "f", tuple(operands), out_ty=types)
    if op == "call_builtin_with_ctx":
        operands, types = [tuple(operands)], stated_type(d, shape)
    return d.call(op, "f", *operands, ty_args=types, is_pure=op == "call_pure_packed")
