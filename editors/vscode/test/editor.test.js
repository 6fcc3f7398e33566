// Uses the packed extension in VS Code itself, which code-server serves to a headless Chromium.
// tests/editors/test_editors.py runs this, and gives the programs and a folder in the environment. A screenshot of each
// step is left in that folder.
const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const { after, afterEach, before, test } = require("node:test");
const { chromium } = require("playwright-core");

const { CODE_SERVER, CHROMIUM, NPUS_PROGRAM, NPUS_FOLDER } = process.env;
const ROOT = path.join(__dirname, "../../..");
const WORKSPACE = path.join(NPUS_FOLDER, "workspace");
const PATIENCE_MS = 90_000; // Nothing waits this long unless it has failed.
const SETTINGS = {
  "chat.disableAIFeatures": true,
  "editor.cursorBlinking": "solid",
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "extensions.autoCheckUpdates": false,
  "files.autoSave": "off",
  "git.enabled": false,
  "terminal.integrated.gpuAcceleration": "off",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.reduceMotion": "on",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};
const SMALL = `# target: ethos-u55-128
@R.rewriter
class OnePool:
    def pattern(x: R.Tensor):
        rows = R.nn.max_pool2d(x, (1, 2), layout="NHWC")
        return R.nn.max_pool2d(rows, (2, 1), layout="NHWC")

    def replacement(x):
        return R.nn.max_pool2d(x, (2, 2), layout="NHWC")


@R.rewriter
class Halve:
    def pattern(x: R.Tensor(dtype="int32")):
        return x / 2

    def replacement(x):
        return R.right_shift(x, 1)


@R.function
def main(x: R.Tensor((1, 32, 32, 16), R.Quant("int8", scale=0.05, zero_point=3))):
    wide = R.nn.max_pool2d(x, (1, 2), layout="NHWC")
    square = R.nn.max_pool2d(wide, (2, 1), layout="NHWC")
    return square.mean(axis=(1, 2))
`;

let server, browser, page;

function writeFile(file, text) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
}

function configure(settings) {
  writeFile(path.join(WORKSPACE, ".vscode/settings.json"), JSON.stringify(settings));
}

/** Starts code-server on a free port of this machine, with no marketplace, and gives its address. */
async function serve() {
  const env = { ...process.env, EXTENSIONS_GALLERY: "{}" };
  const data = path.join(NPUS_FOLDER, "data");
  const folders = ["--user-data-dir", data, "--config", path.join(NPUS_FOLDER, "config.yaml")];
  writeFile(path.join(data, "User/settings.json"), JSON.stringify(SETTINGS));
  execFileSync(CODE_SERVER, [...folders, "--install-extension", path.join(ROOT, "build/npus.vsix")], { env });
  const quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust", "--disable-proxy"];
  const words = [...folders, ...quiet, "--auth", "none", "--bind-addr", "127.0.0.1:0"];
  server = spawn(CODE_SERVER, words, { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
  for await (const line of readline.createInterface(server.stdout)) {
    const address = line.match(/http:\/\/127\.0\.0\.1:\d+/);
    if (address) return address[0];
  }
  throw new Error("code-server did not start");
}

/** Waits for an element that holds the text. The editor draws spaces as no-break spaces, which `\s` matches. */
async function see(selector, text) {
  const element = page.locator(selector, { hasText: text }).first();
  await element.waitFor();
  return element;
}

async function openFile(name) {
  await (await see(".explorer-item", name)).dblclick();
  await see(".tab.active", name);
}

async function runCommand(title) {
  await page.keyboard.press("F1");
  await page.locator(".quick-input-box input").fill(`>${title}`);
  await (await see(".quick-input-list .label-name", new RegExp(`^${title}$`))).click();
}

const word = (text) => page.locator(".view-line span span").getByText(text, { exact: true }).first();

before(async () => {
  writeFile(path.join(WORKSPACE, "small.npus"), SMALL);
  fs.copyFileSync(path.join(ROOT, "examples/mobilenet_v2.npus"), path.join(WORKSPACE, "large.npus"));
  configure({ "npus.program": "/nowhere/npus" });
  const address = await serve();
  server.stdout.resume();
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"];
  browser = await chromium.launch({ executablePath: CHROMIUM, args, timeout: PATIENCE_MS });
  page = await browser.newPage({ viewport: { width: 1500, height: 900 }, colorScheme: "dark" });
  page.setDefaultTimeout(PATIENCE_MS);
  await page.goto(`${address}/?folder=${encodeURIComponent(WORKSPACE)}`);
});

afterEach((context) => page.screenshot({ path: path.join(NPUS_FOLDER, `${context.name.replaceAll(" ", "-")}.png`) }));

after(async () => {
  await browser?.close();
  if (!server) return;
  process.kill(-server.pid, "SIGKILL"); // Its group holds the extension host and the language server too.
  await once(server, "exit");
});

test("a missing program is explained", async () => {
  await openFile("small.npus");
  const toast = await see(".notification-toast", /Cannot run "\/nowhere\/npus".*set npus\.program/);
  await toast.getByRole("button", { name: "Open the setting" }).waitFor();
  assert.equal(await page.locator(".notification-toast", { hasText: "connection" }).count(), 0);
});

test("files have an icon and highlighting", async () => {
  const label = await see(".explorer-item", "small.npus");
  const icon = await label.evaluate((element) => getComputedStyle(element, "::before").backgroundImage);
  assert.match(decodeURIComponent(icon), /npus-dark\.svg/);
  const colours = new Set();
  for (const text of ["OnePool", "R.Tensor", "R.nn.max_pool2d", "layout", '"NHWC"', "return"])
    colours.add(await word(text).evaluate((element) => getComputedStyle(element).color));
  assert.ok(colours.size >= 5, [...colours].join());
});

test("lenses and hints give verdicts and cycles", async () => {
  await runCommand("Notifications: Clear All Notifications");
  configure({ "npus.program": NPUS_PROGRAM });
  await see(".codelens-decoration", /1\smatch.*verify:\sok.*saves\s[\d,]+\scycles/);
  await see(".codelens-decoration", /verify:\sWRONG/);
  await see(".codelens-decoration", /modelled\scycles/);
  await see(".view-line", /square:\s\(1,\s31,\s31,\s16\)/);
  await see(".view-line", /\d\scycles.*SRAM\speak/);
});

test("a wrong rule has its counterexample", async () => {
  await word("Halve").hover();
  await see(".monaco-hover", /counterexample/);
});

test("a variable is renamed", async () => {
  await page.mouse.move(0, 0);
  await page.keyboard.press("Control+Home");
  for (let line = 1; line < 5; line++) await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Home");
  await page.keyboard.press("F2");
  await page.locator(".rename-box input:focus").fill("pairs");
  await page.keyboard.press("Enter");
  await see(".view-line", /max_pool2d\(pairs,/);
});

test("completion offers element types", async () => {
  await page.keyboard.press("Control+End");
  await page.keyboard.type('y = R.zeros(4, "');
  await see(".suggest-widget .monaco-list-row", "bfloat16");
});

test("the file is compiled in a terminal", async () => {
  await page.keyboard.press("Escape");
  await runCommand("File: Revert File");
  await runCommand("npus: Compile");
  await see(".xterm-rows", /nothing\sis\sleft\son\sthe\sCPU/);
});

test("a large model shows its cycles", async () => {
  await runCommand("View: Toggle Panel Visibility");
  configure({ "npus.program": NPUS_PROGRAM, "npus.target": "ethos-u55-128", "npus.compileOptions": ["--random-weights"] });
  await openFile("large.npus");
  await page.keyboard.press("Control+End");
  await see(".view-line", /=\sstage.*cycles.*in\s\d+\slayers/);
});

test("its report opens", async () => {
  await runCommand("npus: Compile and Open Report");
  await page.frameLocator("iframe.webview").frameLocator("#active-frame").locator("#layers tbody tr").first().waitFor();
});
