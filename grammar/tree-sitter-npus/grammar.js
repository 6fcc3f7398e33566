// The syntax of .npus for editors. grammar/grammar.y is the authority: whatever that accepts, this must accept.
/// <reference types="tree-sitter-cli/dsl" />
// @ts-check

// From loosest to tightest.
const PRECEDENCE = { lambda: 1, conditional: 2, or: 3, and: 4, not: 5, compare: 6, unary: 13, power: 14, postfix: 15 };
const LEFT_ASSOCIATIVE = [["|"], ["^"], ["&"], ["<<", ">>"], ["+", "-"], ["*", "/", "//", "%", "@"]];

const LETTER =
  "a-zA-Z_\\u00AA\\u00B5\\u00BA\\u00C0-\\u00D6\\u00D8-\\u00F6\\u00F8-\\u1FFF\\u2100-\\u214F\\u3040-\\uD7FF";
const DIGITS = /[0-9](_?[0-9])*/;

/** @type {(item: RuleOrLiteral, separator?: string) => SeqRule} */
const separated = (item, separator = ",") => seq(item, repeat(seq(separator, item)));

/** @type {(item: RuleOrLiteral) => SeqRule} */
const commaList = (item) => seq(separated(item), optional(","));

/** At least one comma, as in a tuple. @type {(item: RuleOrLiteral) => SeqRule} */
const withComma = (item) => seq(item, ",", optional(commaList(item)));

/** @type {(quote: string) => ChoiceRule} */
function quoted(quote) {
  const escape = "\\\\(\\r\\n|[^\\x00])";
  const long = new RegExp(`(${quote}{0,2}([^${quote}\\\\]|${escape}))*`);
  const short = new RegExp(`([^${quote}\\\\\\r\\n]|${escape})*`);
  return choice(seq(quote.repeat(3), long, quote.repeat(3)), seq(quote, short, quote));
}

/** @type {(operand: Rule, operator: RuleOrLiteral) => SeqRule} */
const infix = (operand, operator) =>
  seq(field("left", operand), field("operator", operator), field("right", operand));

/** @type {($: GrammarSymbols<string>) => SeqRule} */
const body = ($) => seq(":", choice(field("body", alias($._simple_line, $.block)), $._indented));

export default grammar({
  name: "npus",

  // The scanner also takes the brackets, to know which line ends count, and the comments, so that it always runs.
  externals: ($) => [$._newline, $._indent, $._dedent, $._joined_line, $.comment, "(", "[", "{", ")", "]", "}"],
  extras: ($) => [/[ \t\f]/, /\\(\r\n|\r|\n)/, $._joined_line, $.comment],
  word: ($) => $.identifier,
  supertypes: ($) => [$.expression],
  inline: ($) => [$._indented],

  rules: {
    file: ($) => repeat($._statement),

    // ---- Statements ----

    _line_end: ($) => prec.right(repeat1($._newline)),
    _indented: ($) => seq($._line_end, $._indent, field("body", $.block), $._dedent),
    block: ($) => repeat1($._statement),

    _statement: ($) =>
      choice(
        $._newline, // lets the parser resume after a line that it could not read
        $._simple_line,
        $.if_statement,
        $.for_statement,
        $.while_statement,
        $.with_statement,
        $.function_definition,
        $.class_definition,
      ),

    _simple_line: ($) => seq(separated($._simple_statement, ";"), optional(";"), $._line_end),
    _simple_statement: ($) =>
      choice(
        $.expression_statement,
        $.assignment,
        $.augmented_assignment,
        $.return_statement,
        $.assert_statement,
        $.import_statement,
        $.import_from_statement,
        $.pass_statement,
        $.break_statement,
        $.continue_statement,
      ),

    expression_statement: ($) => $._expressions,
    assignment: ($) =>
      seq(
        field("left", $._expressions),
        choice(
          seq(":", field("type", $.expression), optional(seq("=", field("right", $._expressions)))),
          seq("=", field("right", choice($._expressions, $.assignment))),
        ),
      ),
    augmented_assignment: ($) =>
      infix($._expressions, choice(...[...LEFT_ASSOCIATIVE.flat(), "**"].map((operator) => `${operator}=`))),
    return_statement: ($) => seq("return", optional($._expressions)),
    assert_statement: ($) =>
      seq("assert", field("condition", $.expression), optional(seq(",", field("message", $.expression)))),
    pass_statement: () => "pass",
    break_statement: () => "break",
    continue_statement: () => "continue",

    import_statement: ($) => seq("import", separated($.import_item)),
    import_from_statement: ($) =>
      seq(
        "from",
        choice(seq(repeat("."), field("module", $.dotted_name)), repeat1(".")),
        "import",
        choice("*", separated($.import_item), seq("(", commaList($.import_item), ")")),
      ),
    import_item: ($) => seq(field("name", $.dotted_name), optional(seq("as", field("alias", $.identifier)))),
    dotted_name: ($) => separated($.identifier, "."),

    if_statement: ($) =>
      seq("if", field("condition", $.expression), body($), repeat($.elif_clause), optional($.else_clause)),
    elif_clause: ($) => seq("elif", field("condition", $.expression), body($)),
    else_clause: ($) => seq("else", body($)),
    for_statement: ($) => seq("for", field("left", $._targets), "in", field("right", $._expressions), body($)),
    while_statement: ($) => seq("while", field("condition", $.expression), body($)),
    with_statement: ($) => seq("with", separated($.with_item), body($)),
    with_item: ($) => seq(field("value", $.expression), optional(seq("as", field("alias", $._arithmetic)))),

    decorator: ($) => seq("@", $.expression, $._line_end),
    function_definition: ($) =>
      seq(
        repeat($.decorator),
        "def",
        field("name", $.identifier),
        optional($.type_parameters),
        field("parameters", $.parameters),
        optional(seq("->", field("return_type", $.expression))),
        body($),
      ),
    class_definition: ($) =>
      seq(repeat($.decorator), "class", field("name", $.identifier), optional($.arguments), body($)),

    type_parameters: ($) => seq("[", commaList($.parameter), "]"),
    parameters: ($) => seq("(", optional(commaList($.parameter)), ")"),
    parameter: ($) => seq($._parameter_name, optional(seq(":", field("type", $.expression))), optional($._default)),
    lambda_parameter: ($) => seq($._parameter_name, optional($._default)),
    _parameter_name: ($) => choice("*", seq(optional(choice("*", "**")), field("name", $.identifier))),
    _default: ($) => seq("=", field("default", $.expression)),

    // ---- Expressions ----

    _expressions: ($) => choice($.expression, alias($._bare_tuple, $.tuple)),
    _bare_tuple: ($) => withComma($._item),
    _item: ($) => choice($.expression, $.starred),
    starred: ($) => seq("*", $.expression),
    double_starred: ($) => seq("**", $.expression),

    _targets: ($) => choice($._arithmetic, alias($._target_tuple, $.tuple)),
    _target_tuple: ($) => withComma(seq(optional("*"), $._arithmetic)),

    expression: ($) => choice($._logic, $.conditional, $.lambda),
    conditional: ($) => prec.right(PRECEDENCE.conditional, seq($._logic, "if", $._logic, "else", $.expression)),
    lambda: ($) =>
      prec(PRECEDENCE.lambda, seq("lambda", optional(commaList($.lambda_parameter)), ":", field("body", $.expression))),

    _logic: ($) => choice($._arithmetic, $.comparison, $.not_operation, $.logical_operation),
    not_operation: ($) => prec(PRECEDENCE.not, seq("not", $._logic)),
    logical_operation: ($) =>
      choice(prec.left(PRECEDENCE.or, infix($._logic, "or")), prec.left(PRECEDENCE.and, infix($._logic, "and"))),
    comparison: ($) => {
      const operator = choice("==", "!=", "<", "<=", ">", ">=", "in", seq("not", "in"), seq("is", optional("not")));
      return prec.left(PRECEDENCE.compare, seq($._arithmetic, repeat1(seq(operator, $._arithmetic))));
    },

    _arithmetic: ($) =>
      choice(
        $.binary_operation,
        $.unary_operation,
        $.attribute,
        $.call,
        $.subscript,
        $.identifier,
        $.integer,
        $.float,
        $.string,
        $.joined_string,
        $.true,
        $.false,
        $.none,
        $.ellipsis,
        $.parenthesised,
        $.tuple,
        $.list,
        $.set,
        $.dictionary,
        $.generator,
        $.comprehension,
      ),
    binary_operation: ($) =>
      choice(
        ...LEFT_ASSOCIATIVE.map((operators, level) => {
          const operator = operators.length > 1 ? choice(...operators) : operators[0];
          return prec.left(PRECEDENCE.compare + 1 + level, infix($._arithmetic, operator));
        }),
        prec.right(PRECEDENCE.power, infix($._arithmetic, "**")),
      ),
    unary_operation: ($) => prec(PRECEDENCE.unary, seq(field("operator", choice("+", "-", "~")), $._arithmetic)),

    attribute: ($) => prec(PRECEDENCE.postfix, seq(field("object", $._arithmetic), ".", field("name", $.identifier))),
    call: ($) =>
      prec(
        PRECEDENCE.postfix,
        seq(field("function", $._arithmetic), field("arguments", choice($.arguments, $.generator))),
      ),
    arguments: ($) => seq("(", optional(commaList(choice($._item, $.double_starred, $.keyword_argument))), ")"),
    keyword_argument: ($) => seq(field("name", $.identifier), "=", field("value", $.expression)),
    subscript: ($) =>
      prec(PRECEDENCE.postfix, seq(field("value", $._arithmetic), "[", commaList(choice($.expression, $.slice)), "]")),
    slice: ($) => seq(optional($.expression), ":", optional($.expression), optional(seq(":", optional($.expression)))),

    parenthesised: ($) => seq("(", $.expression, ")"),
    tuple: ($) => seq("(", optional(withComma($._item)), ")"),
    list: ($) => seq("[", optional(commaList($._item)), "]"),
    set: ($) => seq("{", commaList($._item), "}"),
    dictionary: ($) => seq("{", optional(commaList(choice($.pair, $.double_starred))), "}"),
    pair: ($) => seq(field("key", $.expression), ":", field("value", $.expression)),

    generator: ($) => seq("(", $.expression, $._clauses, ")"),
    comprehension: ($) => choice(seq("[", $.expression, $._clauses, "]"), seq("{", $.pair, $._clauses, "}")),
    _clauses: ($) => seq($.for_clause, repeat(choice($.for_clause, $.if_clause))),
    for_clause: ($) => seq("for", field("left", $._targets), "in", field("right", $._logic)),
    if_clause: ($) => seq("if", $._logic),

    // ---- Tokens ----

    identifier: () => new RegExp(`[${LETTER}][${LETTER}0-9]*`),
    integer: () => token(choice(DIGITS, /0[xX](_?[0-9a-fA-F])+/, /0[oO](_?[0-7])+/, /0[bB](_?[01])+/)),
    float: () => {
      const exponent = seq(/[eE][+-]?/, DIGITS);
      const decimal = choice(seq(DIGITS, ".", optional(DIGITS)), seq(".", DIGITS));
      return token(choice(seq(decimal, optional(exponent)), seq(DIGITS, exponent)));
    },
    string: () => token(seq(optional(/[rRuUfF]|[fF][rR]|[rR][fF]/), choice(quoted('"'), quoted("'")))),
    joined_string: ($) => seq($.string, repeat1($.string)),
    true: () => "True",
    false: () => "False",
    none: () => "None",
    ellipsis: () => "...",
  },
});
