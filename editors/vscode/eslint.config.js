// For all of the project's JavaScript. `npm run lint` gives the project's root as the base of these paths.
const js = require("@eslint/js");
const globals = require("globals");

const TREE_SITTER = "alias blank choice field grammar optional prec repeat repeat1 seq token".split(" ");

module.exports = [
  { ignores: ["build/", "editors/vscode/dist/"] },
  js.configs.recommended,
  {
    languageOptions: { sourceType: "commonjs" },
    rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["editors/vscode/**/*.js"], languageOptions: { globals: globals.node } },
  // Some of its functions run in the page.
  { files: ["editors/vscode/test/editor.test.js"], languageOptions: { globals: { getComputedStyle: false } } },
  {
    files: ["grammar/**/*.js"],
    languageOptions: { sourceType: "module", globals: Object.fromEntries(TREE_SITTER.map((name) => [name, false])) },
  },
  { files: ["driver/report/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
