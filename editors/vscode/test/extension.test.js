// Runs the extension against stand-ins for VS Code and for its language client.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const vm = require("node:vm");

function load(settings) {
  const seen = { running: new Set(), errors: [] };
  class LanguageClient {
    constructor(id, name, server) {
      this.line = [server.command, ...server.args].join(" ");
    }
    async start() {
      if (this.line.startsWith("missing")) throw new Error("ENOENT");
      seen.running.add(this.line);
    }
    async stop() {
      seen.running.delete(this.line);
    }
  }
  const vscode = {
    window: { showErrorMessage: (message) => seen.errors.push(message) },
    workspace: {
      getConfiguration: () => ({ get: (name, fallback) => settings[name] ?? fallback }),
      onDidChangeConfiguration: (listener) => (seen.listener = listener),
    },
  };
  const globals = { module: {}, require: (name) => (name === "vscode" ? vscode : { LanguageClient }) };
  vm.runInNewContext(fs.readFileSync(path.join(__dirname, "../extension.js"), "utf8"), globals);
  return { extension: globals.module.exports, seen };
}

test("a missing program is explained, and setting another starts that one", async () => {
  const settings = { program: "missing" };
  const { extension, seen } = load(settings);
  await extension.activate({ subscriptions: [] });
  assert.match(seen.errors[0], /Set npus.program/);

  settings.program = "/opt/npus";
  await seen.listener({ affectsConfiguration: () => true });
  assert.deepEqual([...seen.running], ["/opt/npus lsp"]);
  await extension.deactivate();
  assert.equal(seen.running.size, 0);
});
