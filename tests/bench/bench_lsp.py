"""The language server's processor time for an edit to a 10,000-line file, beside `npus check` on that file."""

import tempfile
from pathlib import Path

from harness.large import cpu_seconds, long_function
from harness.lsp import Client, position

NPUS = Path(__file__).parents[2] / "build/npus"
TEXT = long_function(10_000 - 5)
REPEATS = 30


def cheapest(client, action):
    def spent():
        return int(Path(f"/proc/{client.process.pid}/schedstat").read_text().split()[0]) / 1e9

    def once(number):
        before = spent()
        action(number)
        client.ask("nothing")  # by its reply the server has tidied up
        return spent() - before

    return sorted(once(number) for number in range(REPEATS))[REPEATS // 10]


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.npus"
        path.write_text(TEXT)
        check = cpu_seconds([NPUS, "check", path], REPEATS)
        client = Client(NPUS)
        client.initialise()
        client.open(path, TEXT)
        word = {"start": position(TEXT, "relu(v9001)"), "end": position(TEXT, "relu(v9001)", 4)}

        def edit(number, spellings=("gelu", "relu")):
            assert len(client.change(path, {"range": word, "text": spellings[number % 2]})) == ("rleu" in spellings)

        def edit_then(method):
            def action(number):
                edit(number)
                assert client.ask(method, {"textDocument": {"uri": path.as_uri()}, "position": word["end"]})["result"]

            return action

        print(f"{'npus check':36} {check * 1e3:6.1f} ms")
        for name, action in {
            "diagnostics after an edit": edit,
            "the same, after a mistake": lambda number: edit(number, ("rleu", "rleu")),
            "the same, and then a hover": edit_then("textDocument/hover"),
            "the same, and then completion": edit_then("textDocument/completion"),
        }.items():
            seconds = cheapest(client, action)
            print(f"{name:36} {seconds * 1e3:6.1f} ms {seconds / check:5.2f} of check")
        client.finish()


if __name__ == "__main__":
    main()
