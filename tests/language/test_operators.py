"""What the comparison with TVM cannot show: quantised data movement, edge values, and failures at run time."""

import numpy as np
import pytest
from harness.networks import softmax


def evaluate(npus, body, status=0, outputs=1, **inputs):
    """Runs `return BODY` (or several lines) on the inputs. Gives the results, or after a failure the diagnostics."""
    params = ", ".join(f'{name}: R.Tensor({x.shape}, "{x.dtype}")' for name, x in inputs.items())
    *lines, result = body.split("; ")
    statements = "".join(f"    {line}\n" for line in [*lines, f"return {result}"])
    npus.write("test.npus", f"@R.function(pure=False)\ndef main({params}):\n{statements}")
    for name, x in inputs.items():
        np.save(npus.folder / f"{name}.npy", x)
    files = [f"-i {name}.npy" for name in inputs] + [f"-o out{i}.npy" for i in range(outputs)]
    process = npus("run", "test.npus", *" ".join(files).split(), status=status)
    if status:
        return process.stderr
    results = [np.load(npus.folder / f"out{i}.npy") for i in range(outputs)]
    return results if outputs > 1 else results[0]


MOVES = {
    "R.reshape(x, (6, 4))": lambda x: x.reshape(6, 4),
    "R.reshape(x, (2, 1, 3, 2, 2))": lambda x: x.reshape(2, 1, 3, 2, 2),
    "R.flatten(x)": np.ravel,
    "R.squeeze(R.expand_dims(x, [0, 2]), 0)": lambda x: x[:, None],
    "R.permute_dims(x, [1, 2, 0])": lambda x: x.transpose(1, 2, 0),
    "R.concat((x, x[:, 1:]), axis=1)": lambda x: np.concatenate([x, x[:, 1:]], 1),
    "R.concat((x, x), axis=2)": lambda x: np.concatenate([x, x], 2),
    "R.stack((x, x), axis=0)": lambda x: np.stack([x, x]),
    "R.split(x, [1], axis=1)[1]": lambda x: x[:, 1:],
    "x[:, ::-2, 1:3]": lambda x: x[:, ::-2, 1:3],
    "R.nn.pad(x, [0, 1, 1, 2, 1, 0])": lambda x: np.pad(x, [(0, 1), (1, 2), (1, 0)]),
    'R.nn.pad(x, [0, 0, 2, 4, 5, 0], "symmetric")': lambda x: np.pad(x, [(0, 0), (2, 4), (5, 0)], "symmetric"),
    'R.nn.pad(x, [3, 0, 2, 4, 0, 0], "reflect")': lambda x: np.pad(x, [(3, 0), (2, 4), (0, 0)], "reflect"),
    "R.tile(x, [2, 1, 2, 1])": lambda x: np.tile(x, [2, 1, 2, 1]),
    "R.repeat(x, 2, axis=1)": lambda x: np.repeat(x, 2, 1),
    "R.flip(x, 1)": lambda x: x[:, ::-1],
    "R.broadcast_to(x, (2, 2, 3, 4))": lambda x: np.broadcast_to(x, (2, 2, 3, 4)),
    "R.take(x, R.const([[1, 0]]), axis=0)": lambda x: x[[[1, 0]], ...].reshape(1, 2, 3, 4),
    "R.zeros_like(x)": np.zeros_like,
}


@pytest.mark.parametrize(
    ("scale", "zero_point", "axis"),
    [(0.5, -3, ""), ([0.5, 0.25, 2.0], [1, -7, 4], ", axis=1")],
    ids=["tensor", "channel"],
)
def test_data_movement_keeps_real_values(npus, scale, zero_point, axis):
    stored = np.arange(-12, 12, dtype="int8").reshape(2, 3, 4)
    real = (stored - np.reshape(zero_point, (-1, 1))) * np.reshape(scale, (-1, 1))
    quantised = f'x = R.bitcast(stored, R.Quant("int8", scale={scale}, zero_point={zero_point}{axis}))'
    results = ", ".join(f'R.astype({move}, "float32")' for move in MOVES)
    found = evaluate(npus, f"{quantised}; {results}", outputs=len(MOVES), stored=stored)
    for (move, reference), result in zip(MOVES.items(), found, strict=True):
        np.testing.assert_array_equal(result, reference(real).astype("float32"), err_msg=move, strict=True)


HUGE = np.array([2**64 - 1, 2**63, 2**53 + 1, 2**53], "uint64")
EXTREME = np.array([-(2**63), 2**63 - 1, -1], "int64")
WITH_NAN = np.array([1, np.nan, -np.inf, -0.0], "float32")
RAMP = np.linspace(-4, 4, 9, dtype="float32")
EMPTY = np.zeros((2, 0, 3), "float32")
SEQUENCE = np.linspace(-1, 1, 6, dtype="float32").reshape(1, 3, 1, 2)

EDGES = [
    ("R.sort(x)", HUGE, np.sort(HUGE)),
    ("x // x[3:]", HUGE, HUGE // HUGE[3:]),
    ("x > x[3:]", HUGE, HUGE[3:] < HUGE),
    ("R.max(x)", HUGE, HUGE.max()),
    ("x * x", HUGE, HUGE * HUGE),
    ("R.clip(x, 1, 2**53)", HUGE, np.full(4, 2**53, "uint64")),
    ("x / x[2:]", EXTREME, np.array([-(2**63), 1 - 2**63, 1])),
    ("R.right_shift(x, 70)", EXTREME, np.array([-1, 0, -1])),
    ("x**3", EXTREME, EXTREME**3),
    ("R.nn.relu(x)", EXTREME, np.maximum(EXTREME, 0)),
    ("R.maximum(x, 0)", WITH_NAN, np.maximum(WITH_NAN, 0)),
    ("R.nn.relu(x)", WITH_NAN, np.maximum(WITH_NAN, 0)),
    ("R.min(x)", WITH_NAN, np.float32("nan")),
    ("R.sort(x)", WITH_NAN, np.sort(WITH_NAN)),
    ("R.not_equal(x, x)", WITH_NAN, np.isnan(WITH_NAN)),
    ("x >= 0", WITH_NAN, np.array([True, False, False, True])),
    ("R.log_add_exp(x * 1e30, x * 1e30)", RAMP, np.logaddexp(RAMP * np.float32(1e30), RAMP * np.float32(1e30))),
    ("R.nn.hard_swish(x)", RAMP, RAMP * np.clip(RAMP + 3, 0, 6) / 6),
    ("R.nn.elu(x)", RAMP, np.where(RAMP > 0, RAMP, np.expm1(RAMP))),
    ("R.squared_difference(x, 1.5)", RAMP, (RAMP - 1.5) ** 2),
    ("R.arange(5, 1, -2)", RAMP, np.array([5, 3])),
    ("R.arange(5, 1)", RAMP, np.arange(0)),
    ("R.unique(x)[-1] - R.unique(x)[2]", RAMP, RAMP[-1] - RAMP[2]),
    ("R.take(x, -1)", RAMP, RAMP[-1]),
    ('R.meshgrid((x[:2], x[:3]), "xy")[0]', RAMP, np.meshgrid(RAMP[:2], RAMP[:3])[0]),
    ("R.nn.layer_norm(x, x, x, 0, epsilon=0, center=False, scale=False)", RAMP, RAMP / RAMP.std()),
    ('R.astype(R.astype(x, "bfloat16") * 1.001, "float32")', RAMP, RAMP),
    ("R.median(R.reshape(x[:8], (2, 2, 2)), axis=[0, 2])", RAMP, np.array([-3, -1], "float32")),
    ("R.sum(x, axis=1)", EMPTY, np.zeros((2, 3), "float32")),
    ("R.nn.pad(R.concat((x, x)), [0, 0, 1, 0, 0, 0], pad_value=7)", EMPTY, np.full((4, 1, 3), 7, "float32")),
    ("R.reshape(R.sort(R.permute_dims(x)), (0, 5))", EMPTY, np.zeros((0, 5), "float32")),
    (
        "R.nn.attention(x * 1000, x, x)[0, :, 0]",
        SEQUENCE,
        softmax(SEQUENCE[0, :, 0] @ SEQUENCE[0, :, 0].T * 1000) @ SEQUENCE[0, :, 0],
    ),
]


@pytest.mark.parametrize(("body", "x", "expected"), EDGES, ids=[f"{body} on {x.dtype}" for body, x, _ in EDGES])
def test_edge_values(npus, body, x, expected):
    found = evaluate(npus, body, x=x)
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("R.take(x, x)", "index 5, which is out of range for an axis of length 3"),
        ("R.gather_nd(x, R.reshape(x, (3, 1)))", "index 5, which is out of range"),
        ("R.scatter_elements(x, x, x)", "index 5, which is out of range"),
        ("R.unique(x)[3]", "assumes that 3:4 is within an axis of length 3"),
        ("R.unique(x)[-4]", "assumes that -4:-3 is within an axis of length 3"),
        ("R.squeeze(R.unique(x), 0)", 'must be R.Tensor((), dtype="int64")'),
        ("x / x", "divides an integer by zero"),
        ("R.max(x[:0])", "no elements to choose from"),
        ("R.dynamic_strided_slice(x, x[:1], x[:1], x[:1])", "stride of 0"),
        ("R.layout_transform(x, lambda i: (i // 2,))", "two elements to one place"),
        ('R.match_cast(R.unique(x), R.Tensor((2,), "int64"))', 'must be R.Tensor((2,), dtype="int64")'),
        ("R.reshape(x, R.tensor_to_shape(x[1:]))", "cannot turn shape (3,)"),
        ('R.assert_op(R.sum(x) < 3, [x], "{} is too much"); x', "failed: [0, 1, 5] is too much"),
        ('R.call_pure_packed("f", x, ty_args=R.Tensor((3,), "int64"))', "is opaque, and cannot be run"),
        ("R.tile(x, [2**20, 2**20])", "too large"),
    ],
)
def test_failure_at_run_time_points_at_its_line(npus, body, words):
    errors = evaluate(npus, body, status=1, x=np.array([0, 1, 5]))
    assert words in errors
    assert "--> test.npus:3:" in errors


@pytest.mark.parametrize(
    "condition",
    ["n > 1 and m > 2", "n > 1 or m > 2", "1 < n < m", "not (n == 1 or m == 2)", "abs(n - m) == 1"]
    + [f"{quantifier}([n > 1, m > 2])" for quantifier in ("all", "any")],
)
def test_symbolic_condition_agrees_with_python(npus, condition):
    npus.write(
        "test.npus",
        f"""
@R.function
def main(x: R.Tensor(("n", "m"), "bool")):
    if {condition}:
        y = R.const(True)
    else:
        y = R.const(False)
    return y
""",
    )
    npus("diff", "test.npus", npus.write("printed.npus", npus("print", "test.npus").stdout))
    for n, m in [(1, 2), (1, 3), (2, 2), (2, 3), (4, 3)]:
        np.save(npus.folder / "x.npy", np.zeros((n, m), bool))
        npus("run", "test.npus", "-i", "x.npy", "-o", "y.npy")
        assert np.load(npus.folder / "y.npy") == eval(condition, {"n": n, "m": m})


def test_pool_drops_a_window_that_lies_in_the_padding(npus, data):
    source = data / "cases/npus/pool_ceil_mode/input.npus"
    np.save(npus.folder / "x.npy", np.arange(25, dtype="float32").reshape(1, 1, 5, 5))
    npus("run", source, "-i", "x.npy", "-o", "y.npy")
    assert np.load(npus.folder / "y.npy").tolist() == [[[[3, 5.5], [15.5, 18]]]]
    annotated = source.read_text().replace("pooled =", 'pooled: R.Tensor((1, 1, 3, 3), "float32") =')
    assert "(1, 1, 2, 2)" in npus("check", npus.write("annotated.npus", annotated), status=1).stderr


def test_closure_binds_the_last_arguments(npus):
    function = "@R.function; def minus(a: R.Tensor, b: R.Tensor): return a - b"
    call = "R.invoke_pure_closure(R.make_closure(minus, (x,)), (x * 3,), ty_args=R.Tensor)"
    np.testing.assert_array_equal(evaluate(npus, f"{function}; {call}", x=RAMP), RAMP * 2)


def test_declared_result_is_checked_at_run_time(npus):
    function = "@R.function; def pair(a: R.Tensor) -> R.Tensor((2,)): return a"
    errors = evaluate(npus, f"{function}; pair(x)", status=1, x=RAMP)
    assert "must be R.Tensor((2,)), but is R.Tensor((9,)" in errors
    assert "--> test.npus:4:" in errors


def test_print_shows_values(npus):
    evaluate(npus, 'R.print(x, R.shape_of(x), format="x = {}, of shape"); x', x=np.array([[1.5], [2]]))
    assert "x = [[1.5], [2]], of shape (2, 1)" in npus("run", "test.npus", "-i", "x.npy", "-o", "y.npy").stderr


def test_reference_is_fresh(npus, request):
    """To write it again: build/npus operators > docs/operators.md"""
    assert npus("operators").stdout == (request.config.rootpath / "docs/operators.md").read_text()


AS_IN_NUMPY = [
    "x.T", "x.mT", "x[0].transpose(1, 0)", "x.transpose()", "x.transpose(1, 2, 0)", "x.transpose((2, 0, 1))",
    "x.swapaxes(0, -1)", "x.reshape(6, -1)", "x.reshape((len(x), 12))", "x.reshape(-1)", "x.flatten()",
    "x[:1].squeeze(0)", "x.sum()", "x.sum(1)", "x.mean(axis=(0, 2), keepdims=True)", "x.max(axis=1)", "x.min()",
    "x.argmax(-1)", "x[i]", "x[:, i]", "x[..., i]", "x[1, i]", "x[None, :, i, 1:]", "x[..., i, 0]", "x[:, [2, 0]]",
]  # fmt: skip
AS_IN_PYTORCH = {
    "x.view(-1, 4)": "x.reshape(-1, 4)",
    "x.permute(2, 0, 1).contiguous()": "x.transpose(2, 0, 1)",
    "x.transpose(-2, -1)": "x.mT",
    "x.flatten(1)": "x.reshape(2, 12)",
    "x.flatten(0, 1)": "x.reshape(6, 4)",
    "x.unsqueeze(1)": "x[:, None]",
    "x.sum(dim=1, keepdim=True)": "x.sum(1)[:, None]",
}


def test_habits_from_numpy_and_pytorch(npus):
    inputs = {"x": np.arange(24, dtype="float32").reshape(2, 3, 4), "i": np.int32([[1, 0], [-1, 1]])}
    habits = {text: text for text in AS_IN_NUMPY} | AS_IN_PYTORCH
    results = evaluate(npus, ", ".join(habits), outputs=len(habits), **inputs)
    for (habit, in_numpy), result in zip(habits.items(), results, strict=True):
        assert np.array_equal(result, eval(in_numpy, inputs)), habit
