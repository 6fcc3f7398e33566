// The commands that run `npus compile` on a file, in a terminal.
const fs = require("node:fs/promises");
const os = require("node:os");
const path = require("node:path");
const vscode = require("vscode");

/** @typedef {import("vscode-languageclient/node").LanguageClient} LanguageClient */
/** @typedef {{model: string | null, target: string | null, targets: string[]}} Subject */

/** @type {Map<string, vscode.WebviewPanel>} The report that is open for each file. */
const reports = new Map();

/**
 * The server knows the file's `# target:` and `# model:` comments. Gives nothing if the user picks no target.
 * @param {LanguageClient} client
 * @param {vscode.TextDocument} document
 * @returns {Promise<string[] | undefined>}
 */
async function compileArguments(client, document) {
  const uri = client.code2ProtocolConverter.asUri(document.uri);
  /** @type {Subject} */
  const subject = await client.sendRequest("npus/subject", { textDocument: { uri } });
  const placeHolder = "Compile for which target? A `# target:` comment or the setting npus.target saves this question.";
  const target = subject.target ?? (await vscode.window.showQuickPick(subject.targets, { placeHolder }));
  if (!target) return undefined;
  const file = `./${path.basename(document.fileName)}`;
  /** @type {string[]} */
  const options = vscode.workspace.getConfiguration("npus", document).get("compileOptions", []);
  return ["compile", ...(subject.model ? [subject.model, "--rules", file] : [file]), "--target", target, ...options];
}

/**
 * Gives whether the task has succeeded, once it has ended.
 * @param {vscode.Task} task
 * @returns {Promise<boolean>}
 */
function runTask(task) {
  return new Promise((resolve, reject) => {
    const listener = vscode.tasks.onDidEndTaskProcess(({ execution, exitCode }) => {
      if (execution.task.name !== task.name) return;
      listener.dispose();
      resolve(exitCode === 0);
    });
    vscode.tasks.executeTask(task).then(undefined, reject);
  });
}

/**
 * @param {LanguageClient} client
 * @param {string} program
 * @param {vscode.TextDocument} document
 * @param {string[]} moreArguments
 * @returns {Promise<boolean>}
 */
async function compile(client, program, document, moreArguments = []) {
  const words = (await document.save()) || !document.isDirty ? await compileArguments(client, document) : undefined;
  if (!words) return false;
  const process = new vscode.ProcessExecution(program, [...words, ...moreArguments], {
    cwd: path.dirname(document.fileName),
  });
  const name = `compile ${path.basename(document.fileName)}`;
  const task = new vscode.Task({ type: "process" }, vscode.TaskScope.Workspace, name, "npus", process, []);
  task.presentationOptions = { clear: true, showReuseMessage: false };
  return runTask(task);
}

/**
 * @param {vscode.TextDocument} document
 * @param {string} page
 * @returns {void}
 */
function showReport(document, page) {
  let panel = reports.get(document.fileName);
  if (!panel) {
    const title = `Report on ${path.basename(document.fileName)}`;
    const options = { enableScripts: true, localResourceRoots: [], retainContextWhenHidden: true };
    panel = vscode.window.createWebviewPanel("npus.report", title, vscode.ViewColumn.Active, options);
    panel.onDidDispose(() => reports.delete(document.fileName));
    reports.set(document.fileName, panel);
  }
  panel.webview.html = page;
  panel.reveal();
}

/**
 * @param {LanguageClient} client
 * @param {string} program
 * @param {vscode.TextDocument} document
 * @returns {Promise<void>}
 */
async function openReport(client, program, document) {
  const folder = await fs.mkdtemp(path.join(os.tmpdir(), "npus-"));
  try {
    const page = path.join(folder, "report.html");
    if (await compile(client, program, document, ["--report", page]))
      showReport(document, await fs.readFile(page, "utf8"));
  } finally {
    await fs.rm(folder, { recursive: true });
  }
}

module.exports = { compile, openReport };
