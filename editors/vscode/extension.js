// Starts `npus lsp`, and starts it again when the setting that names the program changes.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/** @returns {Promise<void>} */
async function start() {
  const settings = vscode.workspace.getConfiguration("npus");
  const command = settings.get("program", "npus");
  const options = {
    documentSelector: [{ language: "npus" }],
    initializationOptions: { target: settings.get("target", "") },
    synchronize: { configurationSection: "npus" },
  };
  client = new LanguageClient("npus", "npus", { command, args: ["lsp"] }, options);
  try {
    await client.start();
  } catch {
    client = undefined;
    vscode.window.showErrorMessage(`Cannot run "${command} lsp". Set npus.program to the path of npus.`);
  }
}

/**
 * @param {vscode.ExtensionContext} context
 * @returns {Promise<void>}
 */
async function activate(context) {
  const listener = vscode.workspace.onDidChangeConfiguration(async (change) => {
    if (!change.affectsConfiguration("npus.program")) return;
    await deactivate();
    await start();
  });
  context.subscriptions.push(listener);
  await start();
}

/** @returns {Promise<void>} */
async function deactivate() {
  await client?.stop();
}

module.exports = { activate, deactivate };
