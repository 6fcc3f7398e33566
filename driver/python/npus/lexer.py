"""A Pygments lexer for .npus. Installing the package registers it, so Sphinx, MkDocs and `pygmentize` find it."""

from typing import Any, ClassVar

from pygments.lexer import bygroups, include, inherit
from pygments.lexers.python import PythonLexer
from pygments.token import Keyword, Name, Operator, Punctuation, Whitespace

# These are the methods by which a class is a rule, and those that hold its tests.
RULE_METHOD = r"(?:replacement|(?:pattern|example|result|unchanged)(?:_\w*)?)\b"


class NpusLexer(PythonLexer):  # type: ignore[misc]
    """Python's syntax, with operators, types, attributes, symbolic dimensions and the parts of rules told apart."""

    name = "npus"
    url = ""
    aliases: ClassVar[list[str]] = ["npus"]
    filenames: ClassVar[list[str]] = ["*.npus"]
    mimetypes: ClassVar[list[str]] = ["text/x-npus"]

    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"@[RTI]\.\w+", Name.Decorator),
            (rf"(def)([ \t]+)({RULE_METHOD})", bygroups(Keyword, Whitespace, Name.Function.Magic)),
            inherit,
        ],
        "expr": [
            (r"(R\.(?:Tensor|Constant|Shape))(\()([(\[])", bygroups(Keyword.Type, Punctuation, Punctuation), "shape"),
            (r"(?<![\w.])(?:R\.[A-Z]\w*|T\.(?:bool|u?int\d+|b?float\d+\w*))", Keyword.Type),
            (r"(?<![\w.])[RTI](?:\.[a-z_]\w*)+", Name.Builtin),
            (r"(?<![\w.])([A-Za-z_]\w*)(=)(?!=)", bygroups(Name.Attribute, Operator)),
            inherit,
        ],
        # A string among the lengths of a type is a dimension. A shape that is more than a plain list is just code.
        "shape": [
            (r"\"[^\"\n]*\"|'[^'\n]*'", Name.Variable),
            (r"(?=[()\[\]\n#])", bygroups(), "#pop"),
            include("expr"),
        ],
    }

    def analyse_text(text: str) -> float:
        """Other uses of TVMScript are Python, and only a rule shows that a text is not."""
        return float("@R.rewriter" in text)
