"""What a pattern can say beyond plain calls: sets of types, `...`, choices, near numbers and any grouping."""

import re
import textwrap

import numpy as np
import pytest

F32 = 'R.Tensor((2, 4), "float32")'


def rule(parameters, body, replacement, options="changes_model=True"):
    names = ", ".join(re.findall(r"(\w+): R\.", parameters))
    body = textwrap.indent(textwrap.dedent(body).strip(), " " * 8)
    return (
        f"@R.rewriter({options})\nclass Rule:\n    def pattern({parameters}):\n{body}\n\n"
        f"    def replacement({names}):\n        return {replacement}\n\n\n"
    )


def functions(cases):
    """A function for each case, which is an expression in x, y and z, or a pair of the type of x and that."""
    text = ""
    for index, case in enumerate(cases):
        x, expression = case if isinstance(case, tuple) else (F32, case)
        text += f"@R.function\ndef f{index}(x: {x}, y: {F32}, z: {F32}):\n"
        text += f"    r{index} = {expression}\n    return r{index}\n\n\n"
    return text


def assert_matches(npus, rule_text, taken, refused):
    """The rule fires at the result of each of `taken`, and at that of none of `refused`. Returns the new model."""
    cases = [*taken, *refused]
    process = npus("rewrite", npus.write("m.npus", rule_text + functions(cases)), "--explain")
    fired = [cases[int(index)] for index in re.findall(r"`Rule` rewrote `r(\d+)`", process.stderr)]
    assert fired == list(taken)
    return process.stdout


def test_a_set_of_element_types(npus):
    parameters = 'x: R.Tensor(dtype=("float16", "float32", R.Quant("int8")))'
    cases = {
        name: (f"R.Tensor((3,), {name})", "R.abs(x)")
        for name in ('"float16"', '"float32"', 'R.Quant("int8", 0.5)', '"float64"', '"int8"', 'R.Quant("int16", 0.5)')
    }
    cases = list(cases.values())
    assert_matches(
        npus, rule(parameters, "return R.abs(x)", "x"), cases[:3], [*cases[3:], ("R.Tensor((3,))", "R.abs(x)")]
    )


@pytest.mark.parametrize(
    ("shape", "taken", "refused"),
    [
        ('(..., "k", "k")', ["(3, 3)", "(5, 2, 2)", '("n", "m", "m")'], ["(3,)", "(2, 3)", '("n", "m")', "None"]),
        ('("k", ..., 4)', ["(3, 4)", "(3, 1, 2, 4)"], ["(4,)", "(4, 3)"]),
        ('(2, "k", ...)', ["(2, 5)", "(2, 5, 7)"], ["(3, 5)", "(2,)"]),
    ],
)
def test_leading_and_trailing_dimensions(npus, shape, taken, refused):
    text = rule(f"x: R.Tensor({shape})", "return R.abs(x)", "x * R.full((), k, x.dtype)")
    cases = [[(f'R.Tensor({each}, "float32")', "R.abs(x)") for each in shapes] for shapes in (taken, refused)]
    assert_matches(npus, text, *cases)


def test_a_product_in_any_grouping(npus):
    taken = [
        "R.exp(x) * 2 * y",
        "R.exp(x) * (2 * y)",
        "(y * R.exp(x)) * 2",
        "2 * (y * R.exp(x))",
        "y * z * R.exp(x) * 2",
    ]
    quantised = 'R.astype(R.exp(x), R.Quant("int8", 0.1)) * R.astype(y, R.Quant("int8", 0.1))'
    refused = ["R.exp(x) * y", "R.exp(x) * 3 * y", "(R.exp(x) + 2) * y", f'R.astype({quantised}, "float32") * 2']
    text = rule("a: R.Tensor, b: R.Tensor", "return math.prod([R.exp(a), 2, b])", "R.exp(a + math.log(2)) * b", "")
    assert_matches(npus, text, taken, refused)


def test_quantised_sums_are_not_regrouped(npus):
    quantised = 'R.Tensor((2, 4), R.Quant("int8", 0.1))'
    text = rule("x: R.Tensor", "return sum([R.abs(x), x, R.negative(x)])", "x")
    taken = [(quantised, "R.abs(x) + x + -x"), "R.abs(x) + (x + -x)"]
    assert_matches(npus, text, taken, [(quantised, "R.abs(x) + (x + -x)")])


def test_a_guard_chooses_among_the_orders_of_a_sum(npus):
    body = """
        total = sum([x, small, large])
        assert small.value < large.value and total.shape == x.shape
        return total
    """
    text = rule("x: R.Tensor, small: R.Constant, large: R.Constant", body, "x * small / large")
    after = assert_matches(npus, text, ["7 + (x + 2)", "(2 + x) + 7"], ["x + 2 + 2"])
    assert re.findall(r"R.const\((\d)", after)[:4] == ["2", "7", "2", "7"]


def test_numbers_within_a_tolerance(npus):
    text = rule("x: R.Tensor", "return x * R.near(math.pi, 1e-3)", "x")
    taken = ["x * 3.1415927", "3.14 * x", "x * R.const([[3.142]])", ('R.Tensor((3,), "bfloat16")', "x * 3.1415927")]
    assert_matches(npus, text, taken, ["x * 3.13", "x * -3.1415927", ('R.Tensor((3,), "int32")', "x * 3"), "x * y"])
    text = rule("x: R.Tensor", "return R.nn.leakyrelu(x, alpha=R.near(0.1))", "x")
    assert_matches(npus, text, ["R.nn.leakyrelu(x, 0.10000000149)"], ["R.nn.leakyrelu(x, 0.11)"])


def test_a_constant_of_one_element_is_a_number_only_where_it_acts_as_one(npus):
    taken = ["x * R.const([0.5])", "R.const([[0.5]]) * x"]
    refused = ["x * R.const([[[0.5]]])", "x * R.const([0.5] * 4)", "x * R.const([0.25])"]
    assert_matches(npus, rule("x: R.Tensor", "return x * 0.5", "x / 2", ""), taken, refused)
    text = rule("x: R.Tensor", "return R.take(x, 0, axis=0)", "x[0]", "")
    assert_matches(npus, text, ["R.take(x, 0, axis=0)"], ['R.take(x, R.const([0], "int64"), axis=0)'])


def test_a_choice_and_a_computed_argument_within_it(npus):
    body = 'return x * (R.sigmoid(x) or R.astype(R.sigmoid(R.astype(x, "float32")), x.dtype))'
    half = 'R.Tensor((4,), "float16")'
    taken = ["x * R.sigmoid(x)", (half, 'x * R.astype(R.sigmoid(R.astype(x, "float32")), "float16")')]
    refused = ["x * R.sigmoid(y)", (half, 'x * R.astype(R.sigmoid(R.astype(x, "float64")), "float16")')]
    text = rule('x: R.Tensor(dtype=("float16", "float32"))', body, "R.nn.silu(x)", "")
    assert_matches(npus, text, taken, refused)
    assert "Rule: ok" in npus("verify", npus.write("rule.npus", text)).stdout


def test_what_an_untaken_alternative_binds_is_none_and_its_guards_are_passed_over(npus):
    body = """
        product = x * 2
        biased = product + b
        assert b.value > 0 and x.ndim == 2
        assert R.uses(biased) == 1 and x.dtype == "float32"
        return R.exp(biased or product)
    """
    text = rule("x: R.Tensor, b: R.Constant", body, "R.sin(x) if b is None else R.cos(x) + b")
    refused = [
        "R.exp(x * 2 + -1)",
        ('R.Tensor((4,), "float32")', "R.exp(x * 2)"),
        ('R.Tensor((1, 4), "float16")', "R.exp(x * 2)"),
    ]
    after = assert_matches(npus, text, ["R.exp(x * 2)", "R.exp(x * 2 + 1)"], refused)
    assert re.findall(r"R\.(sin|cos)\(", after) == ["sin", "cos"]


def test_one_helper_in_several_alternatives(npus):
    helper = "def total(x, axis):\n    return R.sum(x, axis=x.ndim - axis, keepdims=True)\n\n\n"
    text = helper + rule("x: R.Tensor", "return x / (total(x, 1) or total(x, 2))", "x")
    cases = [('R.Tensor((2, 3, 4), "float32")', f"x / R.sum(x, {axis}, keepdims=True)") for axis in (2, 1, 0)]
    assert_matches(npus, text, cases[:2], cases[2:])


@pytest.mark.parametrize(
    ("parameters", "body", "replacement"),
    [
        ('x: R.Tensor(dtype=("float32", "int32"))', "return x / 2", "x * 0.5 if x.dtype.is_float else x >> 1"),
        ('x: R.Tensor((..., "k"), "float32")', "return R.nn.softmax(x)", "R.nn.softmax(x, min(x.ndim - 1, 1))"),
        ('x: R.Tensor(dtype="float32")', "return R.abs(R.nn.relu(x) or R.negative(x))", "R.nn.relu(x)"),
    ],
    ids=["second type", "third axis", "second alternative"],
)
def test_verify_draws_every_case_that_a_pattern_stands_for(npus, parameters, body, replacement):
    process = npus("verify", npus.write("rule.npus", rule(parameters, body, replacement, "")), status=1)
    assert "Rule: WRONG" in process.stdout


def test_a_tuple_can_be_unpacked_before_a_guard(npus):
    body = """
        a, b, unused = R.split(x, 3, axis=-1)
        assert d % 3 == 0 and a.shape == b.shape
        return R.nn.silu(a) * b
    """
    text = rule('x: R.Tensor(("n", "d"), "float32")', body, "R.nn.silu(x[:, : d // 3]) * x[:, d // 3 : 2 * d // 3]", "")
    main = '@R.function\ndef main(x: R.Tensor((2, 9), "float32")):\n'
    main += "    a, b, c = R.split(x, 3, axis=-1)\n    return R.nn.silu(a) * b\n"
    assert "R.split" not in npus("rewrite", npus.write("m.npus", text + main)).stdout
    assert "Rule: ok" in npus("verify", "m.npus").stdout


def test_a_guard_reads_the_result_of_a_shorthand(npus):
    body = """
        y = R.linear(x, w)
        assert y.shape == (2, 2)
        return R.exp(y)
    """
    text = rule("x: R.Tensor, w: R.Tensor", body, "R.linear(x, w)")
    assert_matches(npus, text, ["R.exp(R.linear(x, y))"], [('R.Tensor((3, 4), "float32")', "R.exp(R.linear(x, y))")])


GELUS = [
    "x * 0.5 * (1.0 + R.erf(x / 1.4142135))",
    "x * (0.5 * (1.0 + R.erf(x / 1.4142135)))",
    "x * (1.0 + R.erf(x / 1.4142135)) * 0.5",
    "x * 0.5 * (1.0 + R.erf(x / 1.41421))",
    ('R.Tensor((4,), "float16")', "x * 0.5 * (1.0 + R.erf(x / 1.4142135))"),
    "x * R.const([0.5]) * (1.0 + R.erf(x / 1.4142135))",
]


def test_one_rule_takes_six_spellings_of_gelu(npus):
    body = "return math.prod([x, 0.5, 1 + R.erf(x / R.near(math.sqrt(2)))])"
    assert_matches(npus, rule("x: R.Tensor", body, "R.nn.gelu(x)", ""), GELUS, ["x * 0.5 * (1.0 + R.erf(x / 1.5))"])


def test_explain_shows_the_near_misses_of_a_rule_that_fired_elsewhere(npus):
    text = rule("x: R.Tensor", "return x * 0.5 * (1.0 + R.erf(x / math.sqrt(2)))", "R.nn.gelu(x)", "")
    model = npus.write("m.npus", text + functions([*GELUS, "x * y * R.exp(z)"]))
    notes = npus("rewrite", model, "--explain").stderr.split("\n\n")
    lines = model.read_text().splitlines()
    misses = {
        lines[int(match[1]) - 1].split()[0]: note
        for note in notes
        if (match := re.match(r"note: \S+:(\d+): `Rule` did not fire here", note))
    }
    assert sorted(misses) == ["r1", "r2", "r3"]
    assert len(notes) == 6
    assert all("another arrangement" in misses[name] and "math.prod" in misses[name] for name in ("r1", "r2"))
    assert "where the model has the float32 constant 1.41421" in misses["r3"]
    assert "R.near" in misses["r3"]


def test_explain_shows_each_place_where_a_guard_or_the_replacement_declined(npus):
    text = rule("x: R.Tensor, c: R.Constant", 'assert c.value > 0, "not positive"\nreturn x * c', "x + c")
    text = text.replace("        return x + c", '        assert c.value < 5, "too large"\n        return x + c')
    notes = npus("rewrite", npus.write("m.npus", text + functions(["x * 9", "x * 2", "x * -1", "x * 7"])), "--explain")
    reasons = re.findall(r"did not fire here: (.*)", notes.stderr)
    assert sorted(reasons) == [
        "not positive (c.value = -1.0)",
        "too large (c.value = 7.0)",
        "too large (c.value = 9.0)",
    ]


def test_explain_lists_the_standard_rules_only_on_request(npus):
    text = "from rules.algebra import *\n\n\n" + rule("x: R.Tensor", "return R.abs(x)", "x")
    model = npus.write("m.npus", text + functions(["R.abs(x * 1)"]))
    plain, everything = (npus("rewrite", model, flag).stderr for flag in ("--explain", "--explain-all"))
    assert re.findall(r"`(\w+)` rewrote", plain) == ["Rule"]
    assert "the standard rules fired 1 time, which `--explain-all` lists" in plain
    assert re.findall(r"`(\w+)` rewrote", everything) == ["Rule", "DropNeutralOperand"]


@pytest.mark.parametrize(
    ("shape", "rank", "dtype"),
    [
        ((40, 24), 24, "float32"),
        ((7, 30), 3, "float32"),
        ((12, 12), 5, "float64"),
        ((3, 5), 0, "float32"),
        ((1, 1), 1, "float64"),
    ],
)
def test_svd_agrees_with_numpy(npus, shape, rank, dtype):
    rng = np.random.default_rng(1)
    matrix = (rng.integers(-9, 9, (shape[0], rank)) @ rng.integers(-9, 9, (rank, shape[1]))).astype(dtype)
    np.save(npus.folder / "w.npy", matrix)
    text = '@R.function\ndef main():\n    u, s, vh = R.linalg.svd(R.weights("w.npy"))\n    return u, s, vh\n'
    npus("run", npus.write("m.npus", text), "-ou.npy", "-os.npy", "-ovh.npy")
    u, s, vh = (np.load(npus.folder / f"{name}.npy") for name in ("u", "s", "vh"))
    wanted, unit = np.linalg.svd(matrix.astype("float64"), compute_uv=False), 20 * np.finfo(dtype).eps
    np.testing.assert_allclose(s, wanted, rtol=0, atol=unit * wanted[0])
    np.testing.assert_allclose(u * s @ vh, matrix, rtol=0, atol=unit * wanted[0])
    for gram in (u.T @ u, vh @ vh.T):
        np.testing.assert_allclose(gram, np.eye(min(shape)), rtol=0, atol=unit)
