"""`npus print` writes what parses back to an equal graph, and `npus diff` tells graphs apart."""

import os
import pty
import textwrap

import numpy as np
import pytest
from safetensors.numpy import save_file

X = 'x: R.Tensor((2, 4), "float32")'


def function(body, parameters=X, decorator="@R.function"):
    return f"{decorator}\ndef main({parameters}):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"


# These use nothing that TVM lacks.
PLAIN = {
    "nested calls": function("return R.nn.relu(R.add(x, x)), R.sum(x, axis=[1])"),
    "rebinding": function("x = R.exp(x)\nx = R.exp(x)\nx_1 = R.exp(x)\ny = x\nreturn x_1, y"),
    "constants": function("""
        a = R.add(x, R.const([0.1, -0.0, 1e-40, 3e38], "float32"))
        b = R.maximum(a, R.const(float("-inf"), "float32"))
        c = R.const([[True], [False]])
        return b, c, R.const(-9223372036854775807, "int64"), R.const(float("nan"), "float16")"""),
    "literals": function("""
        s = R.shape([4, 2])
        return R.reshape(x, s), R.prim_value(3), R.prim_value(T.float32(2.5)), R.str("a\\n"), R.dtype("int8")"""),
    "tuples": function("""
        t = (x, (R.exp(x), x))
        parts = R.split(x, 2, axis=1)
        return R.concat([t[1][0], t[0]]), R.concat(parts), (t[0],), R.tuple()"""),
    "dataflow": function("""
        with R.dataflow():
            a = R.exp(x)
            unused = R.exp(a)
            b = R.concat((a, a))
            R.output(b)
        with R.dataflow():
            c = R.exp(b)
            d = R.exp(c)
            R.output(c, d)
        return c, d"""),
    "dimensions": function(
        """
        n = T.int64()
        m = T.int64()
        a = R.match_cast(R.unique(x), R.Tensor((m,), "float32"))
        return R.reshape(x, (n * 4,)), R.zeros((m + 1, n // 2), "int8"), a""",
        'x: R.Tensor(("n", 4), "float32"), s: R.Shape(["k"]), y: R.Tensor(("k * 2",))',
    ),
    "dimensions named like namespaces": function("return R.exp(x)", 'x: R.Tensor(("B", "T", "I"), "float32")'),
    "vaguer annotation": function('y: R.Tensor(ndim=2, dtype="float32") = R.exp(x)\nreturn R.exp(y)'),
    "branches": function(
        """
        if c:
            y = x
        else:
            z = R.exp(x)
            if c:
                y = R.add(z, z)
            else:
                y = R.const(1.0)
        return y""",
        X + ', c: R.Tensor((), "bool")',
    ),
    "closure": function(
        """
        n = T.int64()
        a = R.exp(x)
        @R.function
        def inner(y: R.Tensor((n, 4), "float32")):
            return R.add(y, a)
        return inner(inner(x))""",
        'x: R.Tensor(("n", 4), "float32")',
    ),
    "opaque calls": function(
        """
        R.print(x, format="x is {}")
        a = R.call_packed("f", x, 1, "s", ty_args=R.Tensor((2,), "int8"))
        b = R.call_dps_packed("g", (x, a), out_ty=[R.Tensor((3,), "int8"), R.Tensor((), "bool")])
        return R.call_pure_packed("h", b[0], ty_args=R.Any)""",
        decorator="@R.function(pure=False)",
    ),
    "attributes": function("""
        a = R.clip(x, 0, 6.5)
        b = R.strided_slice(a, [1], [0], [9223372036854775807], [2])
        c = R.layout_transform(b, lambda i, j: (j, i))
        return R.nn.pad(R.astype(c, "float16"), [0, 1, 1, 0], pad_value=-1.0)"""),
    "module": f"""
@I.ir_module
class Net:
    I.module_attrs({{"a": 1, "b": [1.5, "x"]}})
    I.module_global_infos({{"vdevice": [I.vdevice("llvm")]}})
    outside = R.ExternFunc("symbol")

    @R.function
    def main({X}):
        R.func_attr({{"num_input": 1}})
        return Net.helper(x)

    @R.function(private=True)
    def helper(cls: R.Tensor(("n", 4), "float32")) -> R.Tensor(("n", 4), "float32"):
        return R.exp(cls)
""",
}
EXTENDED = {
    "quantised": function(
        """
        w = R.const([[1, -2, 3, 4], [5, 6, 7, -128]], R.Quant("int8", scale=[0.1, 0.25], zero_point=0, axis=0))
        return R.linear(x, w, out_dtype=R.Quant("int8", scale=1 / 3, zero_point=-7))""",
        'x: R.Tensor((2, 4), R.Quant("int8", scale=0.08, zero_point=-128))',
    ),
    "weights": 'W = R.weights("w.safetensors")\nV = R.weights("v.npy")\nD = R.weights("missing.safetensors")\n'
    + function('return x + W["a b"], x + V, x + D.tensor("d", (4,), "float32")'),
    "metadata": function('return R.add(x, metadata["relax.expr.Constant"][3])'),
    "unusual constants": function(
        'return R.const([], "int8", shape=(0, 3)), R.const("18446744073709551615", "uint64")'
    ),
    "bare functions": function("return R.exp(x)").replace("main", "helper") + function("return helper(x)"),
}


@pytest.mark.parametrize("text", (PLAIN | EXTENDED).values(), ids=PLAIN | EXTENDED)
def test_what_is_printed_parses_back_and_prints_the_same(npus, text):
    save_file({"a b": np.arange(4, dtype=np.float32)}, npus.folder / "w.safetensors")
    np.save(npus.folder / "v.npy", np.ones(4, np.float32))
    source = npus.write("a.npus", text)
    (npus.folder / "elsewhere").mkdir()
    printed = npus.write("elsewhere/b.npus", npus("print", "a.npus").stdout)
    npus("diff", source, printed)
    assert npus("print", printed).stdout == printed.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("text", PLAIN.values(), ids=PLAIN)
def test_tvm_accepts_what_is_printed(npus, text):
    import tvm

    tvm.script.from_source(npus("print", npus.write("a.npus", text)).stdout)


def test_a_terminal_is_spared_large_constants(npus):
    path = npus.write("a.npus", function("return R.const(list(range(9)))"))
    assert "[0, 1, 2, 3, 4, 5, 6, 7, 8]" in npus("print", path).stdout
    terminal, its_end = pty.openpty()
    with open(terminal, "rb") as screen, open(its_end, "wb") as output:
        npus("print", path, capture_output=False, stdout=output)
        assert b'R.const(..., "int32", shape=(9,))' in os.read(screen.fileno(), 4096)


def test_constants_in_attributes_come_back(npus):
    source = """
@R.function
def main(h: R.Tensor((20,), "int32")):
    R.func_attr({"state": 1, "initial_state": (R.const(list(range(20))),)})
    return (h + h,)
"""
    npus.write("a.npus", source)
    npus("diff", "a.npus", npus.write("b.npus", npus("print", "a.npus").stdout))
    npus("rewrite", "a.npus", "-o", "c.npus")
    npus("diff", "a.npus", "c.npus")
    other = npus.write("d.npus", source.replace("range(20)", "range(1, 21)"))
    assert "differ in a constant" in npus("diff", "a.npus", other, status=1).stderr


def test_non_finite_numbers_come_back(npus, data):
    (source,) = (data / "cases/npus/nonfinite_round_trip").glob("*.npus")
    printed = npus.write("b.npus", npus("print", source).stdout)
    npus("diff", source, printed)
    assert npus("print", printed).stdout == printed.read_text()
    np.save(npus.folder / "v.npy", np.array([-7, 1.5, 9], np.float32))
    npus("run", printed, "-i", "v.npy", "-o", "0.npy", "-o", "1.npy", "-o", "2.npy")
    found = [np.load(npus.folder / f"{number}.npy") for number in range(3)]
    np.testing.assert_array_equal(found, [[-7, 1.5, 2], [np.nan] * 3, [np.inf] * 3])


SYMBOLIC = 'x: R.Tensor(("n", "m"), "float32")'
IMPURE = "@R.function(pure=False)"
EQUAL = {
    "names": (
        function("a = R.exp(x)\nreturn a"),
        function("return R.exp(y)", X.replace("x", "y")).replace("main", "f"),
    ),
    "aliases": (function("a = x\nb = R.exp(a)\nc = b\nspare = (b, c)\nreturn c"), function("return R.exp(x)")),
    "order": (
        function("a = R.exp(x)\nb = R.abs(x)\nc = R.sin(x)\nd = R.cos(x)\nreturn a + b"),
        function("d = R.cos(x)\nb = R.abs(x)\nc = R.sin(x)\na = R.exp(x)\nreturn a + b"),
    ),
    "dataflow": (
        function("with R.dataflow():\n    a = R.exp(x)\n    R.output(a)\nreturn a"),
        function("return R.exp(x)"),
    ),
    "dimensions": (function("return x", SYMBOLIC), function("return x", 'x: R.Tensor(("m", "n"), "float32")')),
    "defaults": (function("return R.nn.softmax(x)"), function("return R.nn.softmax(x, axis=1)")),
    "shared constants": (function("k = R.const(1.0)\nreturn x * k + k"), function("return x * 1.0 + 1.0")),
}
DIFFERENT = {
    "an operation": (function("return R.exp(x)"), function("return R.abs(x)")),
    "`axis`": (function("return R.nn.softmax(x)"), function("return R.nn.softmax(x, axis=0)")),
    "at element 2": (function("return R.const([1, 2, 3])"), function("return R.const([1, 2, 4])")),
    "-0.0": (function("return R.const(0.0)"), function("return R.const(-0.0)")),
    "a type": (function('return R.const(1, "int8")'), function('return R.const(1, "uint8")')),
    "a literal": (function("return R.prim_value(1)"), function("return R.prim_value(2)")),
    "which value": (function("return x - y", f"{X}, y{X[1:]}"), function("return y - x", f"{X}, y{X[1:]}")),
    "value is used": (function("a = R.exp(x)\nreturn a + a"), function("return R.exp(x) + R.exp(x)")),
    "not used": (function("a = R.exp(x)\nreturn x"), function("return x")),
    "of a parameter": (function("return x", SYMBOLIC), function("return x", SYMBOLIC.replace('"m"', '"n"'))),
    "number of parameters": (function("return x"), function("return x", f"{X}, y{X[1:]}")),
    "R.func_attr": (function('R.func_attr({"a": 1})\nreturn x'), function("return x")),
    "`pure`": (function("return x", decorator=IMPURE), function("return x")),
    "`format`": (
        function('R.print(x, format="a {}")\nR.print(x, format="b {}")\nreturn x', decorator=IMPURE),
        function('R.print(x, format="b {}")\nR.print(x, format="a {}")\nreturn x', decorator=IMPURE),
    ),
    "has a function `helper`": (PLAIN["module"], PLAIN["module"].replace("helper", "other")),
}


@pytest.mark.parametrize("texts", EQUAL.values(), ids=EQUAL)
def test_graphs_that_are_equal(npus, texts):
    paths = [npus.write(name, text) for name, text in zip(["a.npus", "b.npus"], texts, strict=True)]
    npus("diff", *paths)
    npus("diff", *reversed(paths))


@pytest.mark.parametrize("words", DIFFERENT)
def test_graphs_that_differ(npus, words):
    paths = [npus.write(name, text) for name, text in zip(["a.npus", "b.npus"], DIFFERENT[words], strict=True)]
    process = npus("diff", *paths, status=1)
    assert words in process.stdout + process.stderr
    assert "the graphs differ" in npus("diff", *reversed(paths), status=1).stderr
