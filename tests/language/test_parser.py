"""The parser against Python's own, on random programs; files as people save them; and the limits."""

import ast
import json
import subprocess
import warnings

import pytest
from conftest import ROOT
from harness import syntax

OPERATORS = {
    "Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**", "MatMult": "@",
    "LShift": "<<", "RShift": ">>", "BitAnd": "&", "BitOr": "|", "BitXor": "^", "And": "and", "Or": "or",
    "USub": "-", "UAdd": "+", "Invert": "~", "Not": "not", "Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=",
    "Gt": ">", "GtE": ">=", "In": "in", "NotIn": "not in", "Is": "is", "IsNot": "is not",
}  # fmt: skip
STATEMENTS = "Expr Assign AnnAssign AugAssign Return Assert If For While With Break Continue Pass FunctionDef ClassDef"
STATEMENT_KINDS = [*STATEMENTS.split(), "Import", "ImportFrom"]


class OutsideTheSubset(Exception):
    pass


def spelling(operator):
    return OPERATORS[type(operator).__name__]


def parameters(node):
    plain = zip(node.args, [None] * (len(node.args) - len(node.defaults)) + node.defaults, strict=True)
    rows = [(0, *pair) for pair in plain] + [(2, node.vararg, None)]
    rows += [(1, *pair) for pair in zip(node.kwonlyargs, node.kw_defaults, strict=True)] + [(3, node.kwarg, None)]
    found = [[kind, arg.arg, expression(arg.annotation), expression(default)] for kind, arg, default in rows if arg]
    if node.posonlyargs or len({row[1] for row in found}) < len(found):
        raise OutsideTheSubset
    return found


def arguments(positional, keywords):
    names = [keyword.arg for keyword in keywords if keyword.arg]
    if len(set(names)) < len(names):
        raise OutsideTheSubset
    return expressions(sorted(positional + keywords, key=lambda node: (node.lineno, node.col_offset)))


def clauses(generators):
    found = []
    for clause in generators:
        found.append(["a `for` clause", "", *expressions([clause.target, clause.iter])])
        found += [["an `if` clause", "", expression(test)] for test in clause.ifs]
    return found


def entry(key, value):
    return ["a dict entry", "", *expressions([key, value])] if key else ["a `**` value", "", expression(value)]


def constant(value):
    match value:
        case bool():
            return ["a bool", int(value)]
        case int() if value < 2**63:
            return ["an integer", value]
        case float():
            return ["a float", f"{value:.17g}"]
        case str():
            return ["a string", value]
        case _ if value in (None, ...):
            return ["`None`" if value is None else "`...`", ""]
    raise OutsideTheSubset


def expressions(nodes):
    return [expression(node) for node in nodes]


def expression(node):
    """What tools/dump_syntax.c prints for the same text."""
    match node:
        case None:
            return None
        case ast.Constant():
            return constant(node.value)
        case ast.JoinedStr():
            return ["an f-string", "", *expressions(node.values)]
        case ast.FormattedValue(conversion=-1, format_spec=None):
            return expression(node.value)
        case ast.Name():
            return ["a name", node.id]
        case ast.Attribute():
            return ["an attribute", node.attr, expression(node.value)]
        case ast.Call():
            return ["a call", "", expression(node.func), *arguments(node.args, node.keywords)]
        case ast.keyword():
            return ["a named argument", node.arg, expression(node.value)] if node.arg else entry(None, node.value)
        case ast.Starred():
            return ["a starred value", "", expression(node.value)]
        case ast.Subscript():
            return ["a subscript", "", *expressions([node.value, node.slice])]
        case ast.Slice():
            bounds = [node.lower, node.upper, node.step]
            return ["a slice", [bool(bound) for bound in bounds], *expressions(filter(None, bounds))]
        case ast.UnaryOp():
            return ["an operation", spelling(node.op), expression(node.operand)]
        case ast.BinOp():
            return ["an operation", spelling(node.op), *expressions([node.left, node.right])]
        case ast.BoolOp(values=[*before, last]):
            left = before[0] if len(before) == 1 else ast.BoolOp(node.op, before)
            return ["an operation", spelling(node.op), *expressions([left, last])]
        case ast.Compare():
            links = zip(node.ops, node.comparators, strict=True)
            rest = [["a comparison", spelling(operator), expression(right)] for operator, right in links]
            return ["a comparison", "", expression(node.left), *rest]
        case ast.IfExp():
            return ["a conditional expression", "", *expressions([node.body, node.test, node.orelse])]
        case ast.Lambda():
            found = parameters(node.args)
            return ["a lambda", found, *(row[3] for row in found if row[3]), expression(node.body)]
        case ast.Tuple() | ast.List() | ast.Set():
            return [f"a {type(node).__name__.lower()}", "", *expressions(node.elts)]
        case ast.Dict():
            return ["a dict", "", *map(entry, node.keys, node.values)]
        case ast.ListComp() | ast.GeneratorExp():
            kind = "a list comprehension" if isinstance(node, ast.ListComp) else "a generator"
            return [kind, "", expression(node.elt), *clauses(node.generators)]
        case ast.DictComp():
            return ["a dict comprehension", "", entry(node.key, node.value), *clauses(node.generators)]
    raise OutsideTheSubset


def statement(node):
    value, parts = getattr(node, "value", None) or getattr(node, "test", None), []
    body, otherwise = suite(getattr(node, "body", [])), suite(getattr(node, "orelse", []))
    match node:
        case ast.Assign():
            parts = expressions(node.targets)
        case ast.AnnAssign():
            parts = expressions([node.target, node.annotation])
        case ast.AugAssign():
            parts = [expression(node.target), spelling(node.op)]
        case ast.Assert():
            parts = [expression(node.msg)]
        case ast.For():
            value, parts = node.iter, [expression(node.target)]
        case ast.With(items=[first, *others]):
            value, parts = first.context_expr, expressions(filter(None, [first.optional_vars]))
            body = [statement(ast.With(others, node.body))] if others else body
        case ast.FunctionDef():
            signature = [parameters(node.args), expression(node.returns), []]
            parts, body = [node.name, expressions(node.decorator_list), [], *signature, body], []
        case ast.ClassDef():
            bases = arguments(node.bases, node.keywords)
            parts, body = [node.name, expressions(node.decorator_list), [], [], None, bases, body], []
        case ast.Import() | ast.ImportFrom():
            names = [[alias.name, alias.asname] for alias in node.names if alias.name != "*"]
            parts = [getattr(node, "level", 0), getattr(node, "module", None), *names]
    if type(node).__name__ not in STATEMENT_KINDS or (otherwise and not isinstance(node, ast.If)):
        raise OutsideTheSubset
    return [STATEMENT_KINDS.index(type(node).__name__), expression(value), parts, body, otherwise]


def suite(nodes):
    return [statement(node) for node in nodes]


def with_joined_pieces(tree):
    """Neither parser promises how the plain text of an f-string is cut into pieces."""
    if not isinstance(tree, list):
        return tree
    if tree[:1] != ["an f-string"]:
        return [with_joined_pieces(item) for item in tree]
    pieces = [""]
    for piece in tree[2:]:
        if piece[0] == "a string":
            pieces[-1] += piece[1]
        else:
            pieces += [with_joined_pieces(piece), ""]
    return ["a string", pieces[0]] if len(pieces) == 1 else pieces


def python_tree(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return with_joined_pieces(suite(ast.parse(text).body))
        except (SyntaxError, OutsideTheSubset):
            return None


@pytest.fixture
def trees(build, tmp_path):
    def parse(texts):
        paths = [tmp_path / f"{number}.npus" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        names = "".join(f"{path}\n" for path in paths)
        dump = subprocess.run([build / "tests/dump_syntax"], input=names.encode(), capture_output=True, check=True)
        return [with_joined_pieces(json.loads(line)) for line in dump.stdout.splitlines()]

    return parse


def test_the_standard_library_reads_the_same_with_its_bodies_put_off(build):
    paths = sorted((ROOT / "stdlib").rglob("*.npus"))
    names = "".join(f"{path}\n" for path in paths).encode()
    eager, lazy = (
        subprocess.run([build / "tests/dump_syntax", *flags], input=names, capture_output=True, check=True).stdout
        for flags in ([], ["lazily"])
    )
    for path, first, second in zip(paths, eager.splitlines(), lazy.splitlines(), strict=True):
        assert first == second != b"null", path


def test_trees_equal_pythons(trees, full):
    texts = [syntax.program(seed) for seed in range(5000 if full else 300)]
    for text, tree in zip(texts, trees(texts), strict=True):
        assert tree is not None, text
        assert tree == python_tree(text), text


def test_damaged_programs_are_refused_or_read_as_python_reads_them(trees, full):
    texts = [syntax.damaged(seed) for seed in range(10000 if full else 500)]
    found = trees(texts)
    assert len(texts) / 3 < found.count(None) < len(texts)
    for text, tree in zip(texts, found, strict=True):
        # Python refuses a margin, unless the text is a block.
        block = python_tree("if 1:\n" + text)
        assert tree in (None, python_tree(text), block and block[0][3]), text


def test_no_token_at_the_start_of_a_line_ends_the_file_in_silence(trees):
    strays = [*syntax.BINARY[2:], "==", "=", "+=", ",", ":", ";", ".", "->", ")", "$", "in", "as", "else", "try"]
    texts = [f"{before}{stray} 1 1\nb = 2\n" for stray in strays for before in ("", "a = 1\n", "if a:\n    a = 1\n")]
    assert trees(texts) == [None] * len(texts)


CLEAN = """\
@R.function
def main(x: R.Tensor((2,), "float32"),
         y: R.Tensor((2,), "float32")):
    with R.dataflow():
        # A comment.
        z = x + \\
            y

        R.output(z)
    return z
"""
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order-mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace("    ", "\t"),
    "tab-for-eight": CLEAN.replace(" " * 8, "\t"),
    "no-last-newline": CLEAN.rstrip(),
    "trailing-spaces": CLEAN + "      ",
    "indented": "".join("\t  " + line for line in CLEAN.splitlines(keepends=True)),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(npus, trees, text):
    assert trees([text]) == [python_tree(CLEAN)]
    path = npus.folder / "saved.npus"
    path.write_bytes(text.encode())
    npus("diff", path, npus.write("clean.npus", CLEAN))
    npus("fmt", path)
    assert path.read_bytes() == CLEAN.encode()


HUGE = 100_000
REFUSED = {
    "brackets": ("x = " + "(" * HUGE + "1" + ")" * HUGE, "brackets are nested too deeply: the limit is 200"),
    "signs": ("x = " + "-" * HUGE + "1", "nested too deeply"),
    "powers": ("x = " + "1 ** " * HUGE + "1", "nested too deeply"),
    "lambdas": ("x = " + "lambda: " * HUGE + "1", "nested too deeply"),
    "sum": ("x = 1" + " + 1" * HUGE, "the limit is 400 levels"),
    "attributes": ("x = R" + ".a" * HUGE, "the limit is 400 levels"),
    "blocks": ("".join(" " * depth + "if True:\n" for depth in range(500)), "the limit is 100"),
    "branches": ("if False: pass\n" + "elif False: pass\n" * HUGE, "the limit is 100"),
    "contexts": ("with " + "a, " * HUGE + "a: pass", "the limit is 100"),
    "errors": ("x = (\n" * HUGE, "too many errors"),
    "utf-16": (CLEAN.encode("utf-16").decode("latin-1"), "save it as UTF-8"),
    "latin-1": ('x = "\xe9"', "not valid UTF-8"),
}


@pytest.mark.parametrize(("text", "words"), REFUSED.values(), ids=REFUSED)
def test_limits(npus, text, words):
    (npus.folder / "a.npus").write_bytes(text.encode("latin-1"))
    message = npus("check", "a.npus", status=1, errors="replace").stderr
    assert words in message
    assert len(message) < 20_000


def test_nesting_up_to_the_limits_is_read(trees):
    blocks = "".join(" " * depth + "if x:\n" for depth in range(100)) + " " * 100 + "pass"
    assert None not in trees(["x = " + "(" * 200 + "1" + ")" * 200, "x = 1" + " + 1" * 399, blocks])


def test_the_most_negative_integer_is_one_literal(trees):
    accepted, *refused = trees(["-9223372036854775808", "9223372036854775808", "1 - 9223372036854775808"])
    assert accepted[0][1] == ["an integer", -(2**63)]
    assert refused == [None, None]
