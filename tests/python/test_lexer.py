"""The Pygments lexer. It is loaded by itself, since it needs nothing of the library."""

import runpy
import tomllib

import pytest
from conftest import ROOT
from pygments.token import Comment, Error, Keyword, Name, Number, String

RULE = """\
@R.rewriter(optional=True)
class Fold:
    def pattern(x: R.Tensor((..., "n", 64), "float32")):  # why
        assert x.ndim == 2
        return R.nn.softmax(x.T @ x, axis=-1) * R.near(0.5)

    def example_wide(k: T.int64):
        return helper(f"{k}")
"""


@pytest.fixture(scope="module")
def lexer():
    """The class that the package registers with Pygments."""
    (entry,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
        "pygments.lexers"
    ].values()
    module, name = entry.split(":")
    return runpy.run_path(ROOT / "driver/python" / f"{module.replace('.', '/')}.py")[name]()


def test_each_kind_of_thing_has_a_token_of_its_own(lexer):
    expected = {
        "@R.rewriter": Name.Decorator,
        "optional": Name.Attribute,
        "Fold": Name.Class,
        "pattern": Name.Function.Magic,
        "example_wide": Name.Function.Magic,
        "R.Tensor": Keyword.Type,
        "T.int64": Keyword.Type,
        '"n"': Name.Variable,
        "64": Number.Integer,
        "float32": String.Double,
        "R.nn.softmax": Name.Builtin,
        "R.near": Name.Builtin,
        "assert": Keyword,
        "ndim": Name,
        "# why": Comment.Single,
    }
    kinds = {text: kind for kind, text in lexer.get_tokens(RULE)}
    assert {text: kinds.get(text) for text in expected} == expected


def test_the_examples_come_out_whole_and_with_no_error(lexer):
    for path in [*ROOT.glob("examples/**/*.npus"), *ROOT.glob("stdlib/rules/**/*.npus")]:
        kinds, texts = zip(*lexer.get_tokens(path.read_text()), strict=True)
        assert "".join(texts) == path.read_text(), path
        assert Error not in kinds, path
