"""A small client for `npus lsp`."""

import json
import subprocess
from pathlib import Path


def position(text, marker, offset=0):
    """Where `marker` first stands in `text`, in UTF-16 code units as the protocol counts."""
    before = text[: text.index(marker) + offset]
    return {"line": before.count("\n"), "character": len(before.rpartition("\n")[2].encode("utf-16-le")) // 2}


def offset(text, place):
    lines = text.split("\n")
    start = lines[place["line"]].encode("utf-16-le")[: 2 * place["character"]].decode("utf-16-le")
    return sum(len(line) + 1 for line in lines[: place["line"]]) + len(start)


def covered(text, span):
    return text[offset(text, span["start"]) : offset(text, span["end"])]


def edited(text, edits):
    for edit in sorted(edits, key=lambda edit: -offset(text, edit["range"]["start"])):
        text = (
            text[: offset(text, edit["range"]["start"])] + edit["newText"] + text[offset(text, edit["range"]["end"]) :]
        )
    return text


class Client:
    def __init__(self, program, environment=None):
        self.process = subprocess.Popen(
            [program, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        self.diagnostics = {}
        self.version = 0

    def send_bytes(self, body, header=None):
        self.process.stdin.write((header or b"Content-Length: %d\r\n\r\n" % len(body)) + body)
        self.process.stdin.flush()

    def send(self, method, params=None, **fields):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode())

    def receive(self):
        length = int(self.process.stdout.readline().split(b":")[1])
        assert self.process.stdout.readline() == b"\r\n"
        message = json.loads(self.process.stdout.read(length))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.diagnostics[message["params"]["uri"]] = message["params"]["diagnostics"]
        return message

    def reply(self):
        while "method" in (message := self.receive()):
            pass
        return message

    def ask(self, method, params=None):
        """The whole reply, with its `result` or its `error`."""
        self.send(method, params, id=method)
        reply = self.reply()
        assert reply["id"] == method
        return reply

    def initialise(self, **params):
        result = self.ask("initialize", {"capabilities": {}, **params})["result"]
        self.send("initialized", {})
        return result

    def await_diagnostics(self, uri):
        while self.receive().get("params", {}).get("uri") != uri:
            pass
        return self.diagnostics[uri]

    def open(self, path, text):
        uri = Path(path).as_uri()
        self.send(
            "textDocument/didOpen", {"textDocument": {"uri": uri, "languageId": "npus", "version": 0, "text": text}}
        )
        return self.await_diagnostics(uri)

    def change(self, path, *changes):
        self.version += 1
        document = {"uri": Path(path).as_uri(), "version": self.version}
        self.send("textDocument/didChange", {"textDocument": document, "contentChanges": changes})
        return self.await_diagnostics(document["uri"])

    def resident_kib(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmRSS:")[1].split()[0])

    def finish(self):
        """Ends the session as an editor does, and returns the exit status."""
        self.ask("shutdown")
        self.send("exit")
        self.process.communicate(timeout=60)
        return self.process.returncode
