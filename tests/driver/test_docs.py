"""Runs the examples of the README and of every page in docs/, each page in a folder of its own.

A ```python block is checked, and is first written to NAME if its first line is `# NAME.npus`. One that holds
`# error: WORDS` must be refused with those words. In a ```console block each `$` line is run by the shell, and what it
prints, on both streams, must equal the lines below it; `...` there matches anything. A ```py block is real
Python, of which each paragraph must stand in a script under examples/. `python` is that of the PyTorch environment.
"""

import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT
from harness.python_package import pytorch_variables

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|py|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def check_source(npus, text):
    named = re.match(r"# (\S+\.npus)\n", text)
    path = npus.write(named[1] if named else "example.npus", text)
    errors = re.findall(r"# error: (.*)", text)
    process = npus("check", path.name, status=int(bool(errors)))
    for words in errors:
        assert words in process.stderr


def check_excerpt(text):
    scripts = [path.read_text() for path in ROOT.glob("examples/**/*.py")]
    for paragraph in re.split(r"\n\n+", text):
        assert any(paragraph in script for script in scripts), paragraph


def check_commands(npus, text, environment):
    environment = environment | {"PATH": f"{npus.build}:{environment['PATH']}"}
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        process = subprocess.run(
            ["bash", "-c", command],
            cwd=npus.folder,
            env=environment,
            check=False,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        pattern = re.sub(r"(\\\n)?\\\.\\\.\\\.(\\\n)?", ".*", re.escape(expected.strip()))
        assert re.fullmatch(pattern, process.stdout.strip(), re.DOTALL), f"$ {command}\n{process.stdout}"
        assert process.returncode == 0 or "error" in expected, f"$ {command}\n{process.stdout}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_examples(npus, page):
    environment = pytorch_variables(npus) if "\n$ python " in page.read_text() else os.environ
    shutil.copytree(ROOT / "examples", npus.folder / "examples")
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            check_source(npus, text)
        elif language == "py":
            check_excerpt(text)
        else:
            check_commands(npus, text, environment)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
