// Starts `npus lsp`, starts it again when the setting that names the program changes, and adds the commands.
const { execFile } = require("node:child_process");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { compile, openReport } = require("./commands");

/** @type {LanguageClient | undefined} */
let client;

/** @returns {string} */
function program() {
  return vscode.workspace.getConfiguration("npus").get("program") || "npus";
}

/** @returns {Promise<void>} */
async function explainMissingProgram() {
  const open = "Open the setting";
  const message = `Cannot run "${program()}". Install npus, or set npus.program to its path, such as build/npus.`;
  if ((await vscode.window.showErrorMessage(message, open)) === open)
    await vscode.commands.executeCommand("workbench.action.openSettings", "npus.program");
}

/**
 * A relative path in the setting starts at the workspace's folder.
 * @returns {string}
 */
function programPath() {
  const folder = vscode.workspace.workspaceFolders?.[0];
  const isRelative = program().includes("/") && !program().startsWith("/");
  return folder && isRelative ? vscode.Uri.joinPath(folder.uri, program()).fsPath : program();
}

/** @returns {Promise<void>} */
async function start() {
  // The client would show an error of its own, which does not say what to do.
  try {
    await promisify(execFile)(programPath(), ["--version"]);
  } catch {
    explainMissingProgram();
    return;
  }
  const options = {
    documentSelector: [{ language: "npus" }],
    initializationOptions: { target: vscode.workspace.getConfiguration("npus").get("target", "") },
    synchronize: { configurationSection: "npus" },
  };
  client = new LanguageClient("npus", "npus", { command: programPath(), args: ["lsp"] }, options);
  await client.start();
}

/**
 * Makes a command that works on the file in the active editor.
 * @param {(client: LanguageClient, program: string, document: vscode.TextDocument) => Promise<unknown>} action
 * @returns {() => Promise<void>}
 */
function onActiveFile(action) {
  return async () => {
    const document = vscode.window.activeTextEditor?.document;
    if (!client) await explainMissingProgram();
    else if (document?.languageId !== "npus" || document.isUntitled)
      vscode.window.showErrorMessage("Open a .npus file that has been saved, and try again.");
    else await action(client, programPath(), document);
  };
}

/**
 * @param {vscode.ExtensionContext} context
 * @returns {Promise<void>}
 */
async function activate(context) {
  context.subscriptions.push(
    vscode.commands.registerCommand("npus.compile", onActiveFile(compile)),
    vscode.commands.registerCommand("npus.openReport", onActiveFile(openReport)),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (!change.affectsConfiguration("npus.program")) return;
      await deactivate();
      await start();
    }),
  );
  await start();
}

/** @returns {Promise<void>} */
async function deactivate() {
  const running = client;
  client = undefined;
  await running?.stop();
}

module.exports = { activate, deactivate };
