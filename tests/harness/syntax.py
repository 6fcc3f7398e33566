"""Random programs that use all of the syntax and mean nothing, laid out untidily."""

import itertools
import random
import re

NAMES = ["x", "y", "R", "cls", "match", "print", "_t1", "größe", "名前", "iffy", "rf"]
NUMBERS = ["0", "7", "1_000", "0x1F", "0o17", "0b101", "00", "1.", ".5", "1e-05", "2.5E+3", "9223372036854775807"]
STRINGS = [
    '"n"', "'n * 2'", '""', "''", '"it\'s"', "'a \"b\"'", r"'\''", r'"\n\t\\\x41\u00e9\101\q"', r"r'\d\''", '"é😀 # ("',
    '"""a\n  "b" \n"""', "'''x\n'y'z'''", '"a\\\nb"', 'f"{x}.{y + 1}"', "f'{{{x[\"k\"]}}}'", 'U"u"',
]  # fmt: skip
BINARY = ["+", "-", "*", "/", "//", "%", "**", "@", "<<", ">>", "&", "|", "^"]
COMPARISONS = [["=="], ["!="], ["<"], ["<="], [">"], [">="], ["in"], ["not", "in"], ["is"], ["is", "not"]]
COMMENTS = ["# note", "#tight", "# ends in \\", "# it's (open", "# ü"]


class Generator:
    """Each method returns a list of tokens."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *makers):
        return self.random.choice(makers)()

    def maybe(self, maker, chance=0.4):
        return maker() if self.random.random() < chance else []

    def name(self):
        return [self.random.choice(NAMES)]

    def commas(self, parts, trailing=True):
        tokens = [token for part in parts for token in [*part, ","]]
        return tokens if trailing and self.random.random() < 0.3 else tokens[:-1]

    def some(self, maker, least=0, most=3):
        return [maker() for _ in range(self.random.randint(least, most))]

    def atom(self):
        return self.pick(
            self.name,
            self.name,
            lambda: [self.random.choice(NUMBERS)],
            lambda: self.some(lambda: self.random.choice(STRINGS), 1, 2),
            lambda: [self.random.choice(["None", "True", "False", "..."])],
        )

    def item(self, depth):
        return ["*", *self.arithmetic(depth)] if self.random.random() < 0.1 else self.expression(depth)

    def clauses(self, depth):
        loop = ["for", *self.targets(), "in", *self.logic(depth)]
        return loop + self.maybe(lambda: self.pick(lambda: ["if", *self.logic(depth)], lambda: self.clauses(depth)))

    def arguments(self, depth):
        keywords = [
            [name, "=", *self.expression(depth)] for name in self.random.sample(NAMES, self.random.randint(0, 2))
        ]
        rest = self.some(lambda: ["**", *self.expression(depth)], 0, 1)
        return ["(", *self.commas(self.some(lambda: self.item(depth)) + keywords + rest), ")"]

    def index(self, depth):
        def bound():
            return self.maybe(lambda: self.expression(depth), 0.6)

        return self.pick(
            lambda: self.expression(depth), lambda: [*bound(), ":", *bound(), *self.maybe(lambda: [":", *bound()])]
        )

    def primary(self, depth):
        if depth <= 0 or self.random.random() < 0.4:
            return self.atom()
        depth -= 1

        def pair():
            return [*self.expression(depth), ":", *self.expression(depth)]

        def items(least=0):
            return self.some(lambda: self.item(depth), least)

        return self.pick(
            lambda: [*self.primary(depth), ".", *self.name()],
            lambda: [*self.primary(depth), *self.arguments(depth)],
            lambda: [*self.name(), "(", *self.expression(depth), *self.clauses(depth), ")"],
            lambda: [*self.primary(depth), "[", *self.commas(self.some(lambda: self.index(depth), 1, 2)), "]"],
            lambda: ["(", *self.expression(depth), *self.maybe(lambda: self.clauses(depth), 0.2), ")"],
            lambda: ["(", *self.maybe(lambda: [*self.item(depth), ",", *self.commas(items())], 0.9), ")"],
            lambda: ["[", *self.commas(items()), "]"],
            lambda: ["[", *self.expression(depth), *self.clauses(depth), "]"],
            lambda: ["{", *self.commas(items(1)), "}"],
            lambda: ["{", *self.commas(self.some(pair) + self.some(lambda: ["**", *self.name()], 0, 1)), "}"],
            lambda: ["{", *pair(), *self.clauses(depth), "}"],
        )

    def arithmetic(self, depth):
        operand = self.maybe(lambda: [self.random.choice("+-~")], 0.15) + self.primary(depth)
        return operand + self.maybe(lambda: [self.random.choice(BINARY), *self.arithmetic(depth - 1)], 0.25)

    def logic(self, depth):
        tokens = self.maybe(lambda: ["not"], 0.05) + self.arithmetic(depth)
        while self.random.random() < 0.1:
            tokens += self.random.choice(COMPARISONS) + self.arithmetic(depth - 1)
        return tokens + self.maybe(lambda: [self.random.choice(["and", "or"]), *self.logic(depth - 1)], 0.1)

    def expression(self, depth=2):
        if depth > 0 and self.random.random() < 0.05:
            return ["lambda", *self.parameters(depth - 1, annotated=False), ":", *self.expression(depth - 1)]
        return self.logic(depth) + self.maybe(
            lambda: ["if", *self.logic(depth - 1), "else", *self.expression(depth - 1)], 0.05
        )

    def parameters(self, depth, annotated):
        names = iter(self.random.sample(NAMES, len(NAMES)))

        def parameter(*stars, default=False):
            annotation = self.maybe(lambda: [":", *self.expression(depth)], 0.5 * annotated)
            return [*stars, next(names), *annotation, *(["=", *self.expression(depth)] if default else [])]

        parts = self.some(parameter, 0, 2) + self.some(lambda: parameter(default=True), 0, 1)
        parts += self.maybe(lambda: [self.pick(lambda: ["*"], lambda: parameter("*")), parameter()], 0.2)
        return self.commas(parts + self.some(lambda: parameter("**"), 0, 1))

    def target(self):
        return self.name() + self.maybe(lambda: self.pick(lambda: [".", "a"], lambda: ["[", *self.index(0), "]"]), 0.2)

    def targets(self):
        several = [*self.target(), ",", *self.maybe(lambda: ["*"], 0.2), *self.target()]
        return self.random.choice([self.target(), self.target(), several, ["(", *several, ")"], ["[", *several, "]"]])

    def expressions(self):
        return self.expression() + self.maybe(lambda: [",", *self.commas(self.some(lambda: self.item(1), 0, 2))], 0.2)

    def simple_statement(self):
        def alias():
            return self.maybe(lambda: ["as", *self.name()])

        module = self.random.choice([["a"], ["a", ".", "b"], ["."], [".", ".", "a"], ["...", "a", ".", "b"]])
        members = self.some(lambda: self.name() + alias(), 1)
        return self.pick(
            self.expressions,
            lambda: [*self.targets(), "=", *self.maybe(lambda: [*self.targets(), "="], 0.2), *self.expressions()],
            lambda: [*self.target(), ":", *self.expression(), *self.maybe(lambda: ["=", *self.expression()], 0.8)],
            lambda: [*self.target(), self.random.choice(BINARY) + "=", *self.expressions()],
            lambda: ["return", *self.maybe(self.expressions, 0.8)],
            lambda: ["assert", *self.expression(), *self.maybe(lambda: [",", *self.expression()])],
            lambda: [self.random.choice(["pass", "break", "continue"])],
            lambda: ["import", "a", ".", "b", *alias(), *self.maybe(lambda: [",", "c"])],
            lambda: (
                [
                    "from",
                    *module,
                    "import",
                    *self.random.choice(
                        [["*"], self.commas(members, trailing=False), ["(", *self.commas(members), ")"]]
                    ),
                ]
            ),
        )

    def headers(self):
        """The lines that one compound statement has at its own level, each with whether a block follows."""

        def decorated(header):
            return [*self.some(lambda: (["@", *self.expression(1)], False), 0, 2), (header, True)]

        def context():
            return [*self.name(), *self.arguments(1), *self.maybe(lambda: ["as", *self.target()])]

        def function():
            returns = self.maybe(lambda: ["->", *self.expression(1)])
            return ["def", *self.name(), "(", *self.parameters(1, annotated=True), ")", *returns]

        return self.pick(
            lambda: (
                [
                    (["if", *self.expression()], True),
                    *self.some(lambda: (["elif", *self.expression(1)], True), 0, 2),
                    *self.some(lambda: (["else"], True), 0, 1),
                ]
            ),
            lambda: [(["for", *self.targets(), "in", *self.expressions()], True)],
            lambda: [(["while", *self.expression()], True)],
            lambda: [(["with", *self.commas(self.some(context, 1, 2), trailing=False)], True)],
            lambda: decorated(function()),
            lambda: decorated(["class", *self.name(), *self.maybe(lambda: self.arguments(1))]),
        )

    def simple_line(self):
        return self.simple_statement() + self.maybe(lambda: [";", *self.maybe(self.simple_statement, 0.8)], 0.1)

    def filler(self):
        """The end of a row, and any blank or comment rows after it."""
        rows = self.maybe(lambda: self.some(lambda: " " * self.random.randint(0, 9), 1), 0.2)
        return "".join(
            row + "".join(self.maybe(lambda: [self.random.choice(COMMENTS)], 0.2)) + "\n" for row in ["", *rows]
        )

    def lay_out(self, indent, tokens):
        text, depth = indent + tokens[0], 0
        for before, token in itertools.pairwise(tokens):
            depth += (before in "([{") - (before in ")]}")
            chance = self.random.random()
            if chance < 0.05 and depth:
                text += self.filler() + " " * self.random.randint(0, 12)
            elif chance < 0.005:
                text += " \\\n" + " " * self.random.randint(0, 12)
            elif chance < 0.5 or not (before in "([{)]}," or token in "([{)]},"):
                text += self.random.choice([" ", " ", "  ", "\t"])
            text += token
        return text + self.filler()

    def block(self, indent, depth):
        text = ""
        for _ in range(self.random.randint(1, 3)):
            if depth == 0 or self.random.random() < 0.6:
                text += self.lay_out(indent, self.simple_line())
                continue
            for header, has_block in self.headers():
                is_inline = has_block and self.random.random() < 0.15
                text += self.lay_out(indent, header + [":"] * has_block + (self.simple_line() if is_inline else []))
                if has_block and not is_inline:
                    text += self.block(indent + " " * self.random.choice([1, 2, 4, 4, 8]), depth - 1)
        return text


def program(seed):
    generator = Generator(seed)
    return generator.filler().lstrip("\n") + generator.block("", 3)


def damaged(seed):
    """A program with one piece of it dropped, doubled or replaced. Some are still valid."""
    chooser = random.Random(seed)
    pieces = re.findall(r"\w+|\s+|.", program(seed))
    index = chooser.randrange(len(pieces))
    pieces[index] = chooser.choice(["", pieces[index] * 2, chooser.choice(pieces), chooser.choice("()[]{}:,=*\"'\n")])
    return "".join(pieces)
