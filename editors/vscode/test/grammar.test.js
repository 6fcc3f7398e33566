// Tokenises with the engine that VS Code uses.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

const grammarFile = path.join(__dirname, "../syntaxes/npus.tmLanguage.json");
const engine = oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
const registry = new textmate.Registry({
  onigLib: engine.then(() => oniguruma),
  loadGrammar: async () => textmate.parseRawGrammar(fs.readFileSync(grammarFile, "utf8"), grammarFile),
});

/** Each token's text with its innermost scope, and whether all that was opened is closed at the end. */
async function tokenise(text) {
  const grammar = await registry.loadGrammar("source.npus");
  const scopes = new Map();
  let state = textmate.INITIAL;
  for (const line of text.split("\n")) {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    for (const token of tokens) scopes.set(line.slice(token.startIndex, token.endIndex), token.scopes.at(-1));
    state = ruleStack;
  }
  return { scopes, isClosed: state.depth === 1 };
}

const RULE = `# target: ethos-u55-128
@R.rewriter(phase="simplify", optional=True)
class Fold:
    @R.function
    def pattern(x: R.Tensor((..., "n", 64), dtype="float32")):  # why
        m = T.int64()
        y = R.nn.softmax(x, axis=-1) * 0.5
        assert R.uses(y) == 1, 'needed'
        return helper(y.T) or y * R.near(0.25)
    def example_wide(x: T.float8_e5m2):
        pass`;

test("each kind of thing has a scope of its own", async () => {
  const { scopes } = await tokenise(RULE);
  const expected = {
    "@R.rewriter": "entity.name.function.decorator.npus",
    Fold: "entity.name.tag.rule.npus",
    pattern: "entity.name.tag.rule.npus",
    "R.Tensor": "support.type.npus",
    '"n"': "variable.other.constant.dimension.npus",
    64: "variable.other.constant.dimension.npus",
    m: "variable.other.constant.dimension.npus",
    float32: "string.quoted.npus",
    "R.nn.softmax": "support.function.operator.npus",
    axis: "entity.other.attribute-name.npus",
    dtype: "entity.other.attribute-name.npus",
    0.5: "constant.numeric.npus",
    assert: "keyword.control.exception.guard.npus",
    helper: "entity.name.function.call.npus",
    "target:": "keyword.other.directive.npus",
    optional: "entity.other.attribute-name.npus",
    "...": "variable.other.constant.dimension.npus",
    "R.near": "support.function.operator.npus",
    example_wide: "entity.name.tag.rule.npus",
    "T.float8_e5m2": "support.type.npus",
    "# why": "comment.line.number-sign.npus",
  };
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((text) => [text, scopes.get(text)])), expected);
});

test("a half-typed line does not spoil the rest", async () => {
  const { scopes, isClosed } = await tokenise(`y = R.add(x, "open\n${RULE}`);
  assert.equal(scopes.get("Fold"), "entity.name.tag.rule.npus");
  assert.ok(isClosed);
});

test("no file of the standard library leaves a string or bracket open", async () => {
  const folder = path.join(__dirname, "../../../stdlib");
  const files = fs.readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".npus"));
  assert.ok(files.length > 0);
  for (const name of files) {
    const { isClosed } = await tokenise(fs.readFileSync(path.join(folder, name), "utf8"));
    assert.ok(isClosed, name);
  }
});
