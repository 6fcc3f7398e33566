"""The language server's processor time for an edit, beside `npus check` on the same file.

If NPUS_BASELINE names another build of the program, such as an earlier release, that is measured in the same run.
"""

import os
import tempfile
from pathlib import Path

from harness.large import cpu_seconds, long_function
from harness.lsp import Client, position

ROOT = Path(__file__).parents[2]
NPUS = Path(os.environ.get("NPUS", ROOT / "build/npus"))
LONG = long_function(10_000 - 5)
NETWORK = "# target: ethos-u55-128\n" + (ROOT / "examples/ds_cnn.npus").read_text()
REPEATS = 30
# The text, the word in it that each edit replaces, what is put there in turn, and what is then asked for.
CASES = {
    "10,000 lines": (LONG, "relu(v9001)", ("gelu", "relu"), None),
    "the same, with a mistake": (LONG, "relu(v9001)", ("rleu", "rleu"), None),
    "the same, and then a hover": (LONG, "relu(v9001)", ("gelu", "relu"), "textDocument/hover"),
    "the same, and then completion": (LONG, "relu(v9001)", ("gelu", "relu"), "textDocument/completion"),
    "a small network, with a target": (NETWORK, "stem", ("head", "stem"), None),
}


def edit_seconds(client, path, case, number):
    def spent():
        return int(Path(f"/proc/{client.process.pid}/schedstat").read_text().split()[0]) / 1e9

    text, marker, spellings, request = case
    word = {"start": position(text, marker), "end": position(text, marker, len(spellings[0]))}
    before = spent()
    diagnostics = client.change(path, {"range": word, "text": spellings[number % 2]})
    assert sum(diagnostic["severity"] == 1 for diagnostic in diagnostics) == ("rleu" in spellings)
    if request:
        assert client.ask(request, {"textDocument": {"uri": path.as_uri()}, "position": word["end"]})["result"]
    client.ask("nothing")  # By its reply the server has tidied up.
    return spent() - before


def measure(programs, path, case):
    """One time for each program. They take turns, so that they meet the same load."""
    clients = [Client(program) for program in programs]
    for client in clients:
        client.initialise()
        client.open(path, case[0])
    rounds = [[edit_seconds(client, path, case, number) for client in clients] for number in range(REPEATS)]
    for client in clients:
        client.finish()
    return [sorted(times)[REPEATS // 10] for times in zip(*rounds, strict=True)]


def main():
    programs = [NPUS, *filter(None, [os.environ.get("NPUS_BASELINE")])]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "edited.npus"
        for name, case in CASES.items():
            path.write_text(case[0])
            check = cpu_seconds([NPUS, "check", path], REPEATS // 3)
            seconds, *baseline = measure(programs, path, case)
            ratios = "".join(f", {seconds / other:.2f} of the baseline" for other in baseline)
            print(f"{name:32} {seconds * 1e3:6.1f} ms, {seconds / check:.2f} of `npus check`{ratios}")


if __name__ == "__main__":
    main()
