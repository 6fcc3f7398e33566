"""`npus fmt`: its style, and that it keeps comments and meaning and changes nothing the second time."""

import ast
import io
import tokenize
import warnings

import pytest
from conftest import ROOT
from harness import syntax

WORDS = ", ".join(f"argument_{number}" for number in range(14))
STYLE = {
    "spaces": ("x=f( a,b = -1 ,*c,** d )[ 0 ] . y+2", "x = f(a, b=-1, *c, **d)[0].y + 2"),
    "annotations": ("def f[n:int](a:T=1,b = 2,*,c)->T:pass", "def f[n: int](a: T = 1, b=2, *, c) -> T: pass"),
    "slices": ("x[1 : 2,: , i+1:n, ::-1]", "x[1:2, :, i + 1 : n, ::-1]"),
    "powers": ("2 ** -n+(a+b)**2", "2**-n + (a + b) ** 2"),
    "lambdas and dicts": ("{ 'a':lambda i,j = 1 :i }", '{"a": lambda i, j=1: i}'),
    "imports": ("from . . a import(b)\nfrom.import*", "from ..a import (b)\nfrom . import *"),
    "quotes": ("""'a', 'b"', '''c''', 'd\\''""", '''"a", 'b"', """c""", "d\\'"'''),
    "blank lines": ("\n\na\n\n\n\nif a:\n\n b\n\n\n c\n\n", "a\n\n\nif a:\n    b\n\n    c"),
    "comments": (
        "if a: # one\n# two\n  b #three \n  # four\n # five\nc",
        "if a:  # one\n    # two\n    b  #three\n    # four\n# five\nc",
    ),
    "aligned": ("y = f(a, # one\n b, g(c,\n d))", "y = f(a,  # one\n      b, g(c,\n           d))"),
    "hanging": ("y = f(\na,\n# one\n  b,\n     )", "y = f(\n    a,\n    # one\n    b,\n)"),
    "hanging header": ("def f(\na):\n pass", "def f(\n        a):\n    pass"),
    "long": (f"y = f({WORDS})", "y = f(" + WORDS.replace(" argument_9", "\n      argument_9") + ")"),
}


@pytest.mark.parametrize(("before", "after"), STYLE.values(), ids=STYLE)
def test_style(npus, before, after):
    path = npus.write("a.npus", before)
    npus("fmt", path)
    assert path.read_text() == after + "\n"


def essence(text):
    comments = [
        t.string.rstrip() for t in tokenize.generate_tokens(io.StringIO(text).readline) if t.type == tokenize.COMMENT
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.dump(ast.parse(text)), comments


def test_meaning_and_comments_are_kept_and_a_second_run_changes_nothing(npus, full):
    texts = [syntax.program(seed) for seed in range(5000 if full else 200)]
    texts += [path.read_text() for path in sorted((ROOT / "stdlib").rglob("*.npus"))]
    paths = [npus.write(f"{number}.npus", text) for number, text in enumerate(texts)]
    npus("fmt", *paths)
    for text, path in zip(texts, paths, strict=True):
        assert essence(path.read_text()) == essence(text), path
    npus("fmt", "--check", *paths)


def test_check_names_the_file_and_leaves_it(npus):
    path = npus.write("a.npus", "x=1\n")
    process = npus("fmt", "--check", path, status=1)
    assert "a.npus" in process.stdout + process.stderr
    assert path.read_text() == "x=1\n"


def test_a_file_with_a_syntax_error_is_left_as_it_is(npus):
    path = npus.write("a.npus", "x=1\ny=(\n")
    assert "never closed" in npus("fmt", path, status=1).stderr
    assert path.read_text() == "x=1\ny=(\n"
