"""The tree-sitter grammar: up to date, in agreement with lemon's, and calm about a half-typed line."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT
from harness import syntax

GRAMMAR = ROOT / "grammar/tree-sitter-npus"


@pytest.fixture(scope="module")
def tree_sitter(need, tmp_path_factory):
    program = need("tree-sitter")
    home = tmp_path_factory.mktemp("tree-sitter")
    environment = os.environ | {"XDG_CACHE_HOME": str(home), "XDG_CONFIG_HOME": str(home), "NO_COLOR": "1"}

    def run(*arguments, cwd=GRAMMAR, check=True):
        process = subprocess.run([program, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
        assert not check or process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run


def write_all(folder, texts):
    paths = [folder / f"{number}.npus" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


def test_the_generated_parser_is_not_stale(tree_sitter, tmp_path):
    for name in ("grammar.js", "tree-sitter.json", "package.json"):
        shutil.copy(GRAMMAR / name, tmp_path)
    tree_sitter("generate", "--abi", "14", "--js-runtime", "native", cwd=tmp_path)
    for name in ("parser.c", "grammar.json", "node-types.json"):
        is_current = (tmp_path / "src" / name).read_bytes() == (GRAMMAR / "src" / name).read_bytes()
        assert is_current, f"src/{name} is stale: run `tree-sitter generate --abi 14`"


def test_corpus_and_highlights(tree_sitter):
    assert "rule.npus" in tree_sitter("test")


@pytest.mark.parametrize("query", ["highlights", "locals", "folds", "indents", "tags"])
def test_queries_find_something(tree_sitter, query):
    assert "capture" in tree_sitter("query", f"queries/{query}.scm", "test/highlight/rule.npus")


@pytest.mark.slow
def test_no_error_node_where_lemon_accepts(tree_sitter, build, tmp_path):
    texts = [syntax.program(seed) for seed in range(2000)] + [syntax.damaged(seed) for seed in range(300)]
    texts += [text.replace("\n", "\r\n") for text in texts[:50]] + [text.rstrip() for text in texts[:50]]
    project = [path for path in ROOT.rglob("*.npus") if "build" not in path.relative_to(ROOT).parts]
    paths = write_all(tmp_path, texts) + project
    names = "".join(f"{path}\n" for path in paths).encode()
    trees = subprocess.run([build / "tests/dump_syntax"], input=names, capture_output=True, check=True).stdout
    accepted = [path for path, tree in zip(paths, trees.splitlines(), strict=True) if tree != b"null"]
    assert set(accepted) >= set(paths[:2000])
    (tmp_path / "paths").write_text("".join(f"{path}\n" for path in accepted))
    tree_sitter("parse", "--quiet", "--paths", tmp_path / "paths")


def captures(tree_sitter, paths):
    """For each file, its highlights as (row, column, name)."""
    output = tree_sitter("query", "--captures", "queries/highlights.scm", *paths)
    pattern = r"capture: (?:\d+ - )?([a-z.]+), start: \((\d+), (\d+)\)"
    files = re.split(r"^/.*\.npus$", output, flags=re.MULTILINE)[1:]
    return [{(int(row), int(column), name) for name, row, column in re.findall(pattern, file)} for file in files]


def test_a_half_typed_line_leaves_the_highlights_of_the_others(tree_sitter, tmp_path):
    lines = [line for line in (GRAMMAR / "test/highlight/rule.npus").read_text().splitlines() if "#" not in line] * 2
    cuts = [(row, end.end()) for row in range(len(lines) // 2) for end in re.finditer(r"\w+|\S", lines[row])]
    texts = ["\n".join([*lines[:row], lines[row][:column], *lines[row + 1 :]]) for row, column in cuts]
    whole, *found = captures(tree_sitter, write_all(tmp_path, ["\n".join(lines), *texts]))
    spoilt = {}
    for (row, column), highlights in zip(cuts, found, strict=True):
        # A class is a rule only by its decorator.
        lost = {capture for capture in whole - highlights if capture[0] != row and (row, capture[0]) != (0, 1)}
        if lost:
            spoilt[lines[row][:column]] = lost
    assert spoilt == {}
