// The tokens of .npus, for re2c. They are Python's; parser/lexer.c adds INDENT and DEDENT.
#include "parser/token.h"

/*!re2c
    re2c:api:style = free-form;
    re2c:define:YYCTYPE = "unsigned char";
    re2c:define:YYCURSOR = scanner->cursor;
    re2c:define:YYMARKER = marker;
    re2c:yyfill:enable = 0;
    re2c:encoding:utf8 = 1;

    newline = "\r\n" | "\n" | "\r";

    // The letters of every script. Left out are the spaces, quotes, dashes and signs that pasted text brings along.
    letter = [a-zA-Z_\u00AA\u00B5\u00BA\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u1FFF\u2100-\u214F\u3040-\uD7FF];
    name = letter (letter | [0-9])*;

    digits = [0-9] ("_"? [0-9])*;
    integer = [1-9] ("_"? [0-9])* | "0" ("_"? "0")*
            | '0x' ("_"? [0-9a-fA-F])+ | '0o' ("_"? [0-7])+ | '0b' ("_"? [01])+;
    exponent = 'e' [+-]? digits;
    float = (digits "." digits? | "." digits) exponent? | digits exponent;

    prefix = 'r' | 'u' | 'f' | 'fr' | 'rf';
    quote = ["'] | ["]{3} | [']{3};
*/

static int invalid(Scanner *scanner, const char *problem) {
    scanner->problem = problem;
    return TOKEN_INVALID;
}

// Scans the rest of a string, whose opening quotes end at the cursor.
static int scan_string(Scanner *scanner, const char *start) {
    const char *quotes = start + strcspn(start, "\"'"), *marker;
    size_t width = (size_t)(scanner->cursor - quotes);
    int kind = TOKEN_STRING;
    const char *at;
    for (;;) {
        at = scanner->cursor;
        /*!re2c
            ["'] {
                if (strncmp(at, quotes, width) != 0) continue;
                scanner->cursor = at + width;
                return kind;
            }
            newline {
                if (width > 1) continue;
                goto unclosed;
            }
            [\x00] { goto unclosed; }
            [^"'\\\r\n\x00]+ | "\\" (newline | ["'\\])? { continue; }
            * { kind = invalid(scanner, "this string is not valid UTF-8"); continue; }
        */
    }
unclosed:
    scanner->cursor = at;
    return invalid(scanner, "this string is never closed");
}

static int operator(Token *token, int kind, Operator op) {
    token->op = (uint16_t)op;
    return kind;
}

static inline int scan(Scanner *scanner, Token *token) {
    for (;;) {
        const char *marker;
        token->text = scanner->cursor;
        /*!re2c
            [ \t\f]+ | "\\" newline { continue; }
            "#"     { scanner->cursor += strcspn(scanner->cursor, "\r\n"); continue; }
            newline { return TOKEN_NEWLINE; }

            "False"    { return TOKEN_FALSE; }
            "None"     { return TOKEN_NONE; }
            "True"     { return TOKEN_TRUE; }
            "and"      { return operator(token, TOKEN_AND, OPERATOR_AND); }
            "as"       { return TOKEN_AS; }
            "assert"   { return TOKEN_ASSERT; }
            "break"    { return TOKEN_BREAK; }
            "class"    { return TOKEN_CLASS; }
            "continue" { return TOKEN_CONTINUE; }
            "def"      { return TOKEN_DEF; }
            "elif"     { return TOKEN_ELIF; }
            "else"     { return TOKEN_ELSE; }
            "for"      { return TOKEN_FOR; }
            "from"     { return TOKEN_FROM; }
            "if"       { return TOKEN_IF; }
            "import"   { return TOKEN_IMPORT; }
            "in"       { return operator(token, TOKEN_IN, OPERATOR_IN); }
            "is"       { return operator(token, TOKEN_IS, OPERATOR_IS); }
            "lambda"   { return TOKEN_LAMBDA; }
            "not"      { return operator(token, TOKEN_NOT, OPERATOR_NOT); }
            "or"       { return operator(token, TOKEN_OR, OPERATOR_OR); }
            "pass"     { return TOKEN_PASS; }
            "return"   { return TOKEN_RETURN; }
            "while"    { return TOKEN_WHILE; }
            "with"     { return TOKEN_WITH; }
            "async" | "await" | "del" | "except" | "finally" | "global" | "nonlocal" | "raise" | "try" | "yield"
                       { return TOKEN_RESERVED; }
            name       { return TOKEN_NAME; }

            integer                  { return TOKEN_INTEGER; }
            float                    { return TOKEN_FLOAT; }
            digits                   { return invalid(scanner, "a decimal integer cannot begin with a zero"); }
            (integer | float) name   { return invalid(scanner, "this is not a valid number"); }
            prefix? quote            { return scan_string(scanner, token->text); }
            ('b' | 'br' | 'rb') quote {
                scan_string(scanner, token->text);
                return invalid(scanner, "bytes literals are not part of the language");
            }

            "("   { return TOKEN_LPAREN; }
            ")"   { return TOKEN_RPAREN; }
            "["   { return TOKEN_LBRACKET; }
            "]"   { return TOKEN_RBRACKET; }
            "{"   { return TOKEN_LBRACE; }
            "}"   { return TOKEN_RBRACE; }
            ","   { return TOKEN_COMMA; }
            ":"   { return TOKEN_COLON; }
            ";"   { return TOKEN_SEMICOLON; }
            "."   { return TOKEN_DOT; }
            "..." { return TOKEN_ELLIPSIS; }
            "->"  { return TOKEN_ARROW; }
            "="   { return TOKEN_ASSIGN; }

            "+"  { return operator(token, TOKEN_PLUS, OPERATOR_ADD); }
            "-"  { return operator(token, TOKEN_MINUS, OPERATOR_SUBTRACT); }
            "*"  { return operator(token, TOKEN_STAR, OPERATOR_MULTIPLY); }
            "/"  { return operator(token, TOKEN_DIVIDE, OPERATOR_DIVIDE); }
            "//" { return operator(token, TOKEN_DIVIDE, OPERATOR_FLOOR_DIVIDE); }
            "%"  { return operator(token, TOKEN_DIVIDE, OPERATOR_MODULO); }
            "**" { return operator(token, TOKEN_POWER, OPERATOR_POWER); }
            "@"  { return operator(token, TOKEN_AT, OPERATOR_MATMUL); }
            "<<" { return operator(token, TOKEN_SHIFT, OPERATOR_SHIFT_LEFT); }
            ">>" { return operator(token, TOKEN_SHIFT, OPERATOR_SHIFT_RIGHT); }
            "&"  { return operator(token, TOKEN_AMPERSAND, OPERATOR_BIT_AND); }
            "|"  { return operator(token, TOKEN_BAR, OPERATOR_BIT_OR); }
            "^"  { return operator(token, TOKEN_CARET, OPERATOR_BIT_XOR); }
            "~"  { return operator(token, TOKEN_TILDE, OPERATOR_INVERT); }
            "==" { return operator(token, TOKEN_COMPARE, OPERATOR_EQUAL); }
            "!=" { return operator(token, TOKEN_COMPARE, OPERATOR_NOT_EQUAL); }
            "<"  { return operator(token, TOKEN_COMPARE, OPERATOR_LESS); }
            "<=" { return operator(token, TOKEN_COMPARE, OPERATOR_LESS_EQUAL); }
            ">"  { return operator(token, TOKEN_COMPARE, OPERATOR_GREATER); }
            ">=" { return operator(token, TOKEN_COMPARE, OPERATOR_GREATER_EQUAL); }

            "+="  { return operator(token, TOKEN_AUGMENT, OPERATOR_ADD); }
            "-="  { return operator(token, TOKEN_AUGMENT, OPERATOR_SUBTRACT); }
            "*="  { return operator(token, TOKEN_AUGMENT, OPERATOR_MULTIPLY); }
            "/="  { return operator(token, TOKEN_AUGMENT, OPERATOR_DIVIDE); }
            "//=" { return operator(token, TOKEN_AUGMENT, OPERATOR_FLOOR_DIVIDE); }
            "%="  { return operator(token, TOKEN_AUGMENT, OPERATOR_MODULO); }
            "**=" { return operator(token, TOKEN_AUGMENT, OPERATOR_POWER); }
            "@="  { return operator(token, TOKEN_AUGMENT, OPERATOR_MATMUL); }
            "<<=" { return operator(token, TOKEN_AUGMENT, OPERATOR_SHIFT_LEFT); }
            ">>=" { return operator(token, TOKEN_AUGMENT, OPERATOR_SHIFT_RIGHT); }
            "&="  { return operator(token, TOKEN_AUGMENT, OPERATOR_BIT_AND); }
            "|="  { return operator(token, TOKEN_AUGMENT, OPERATOR_BIT_OR); }
            "^="  { return operator(token, TOKEN_AUGMENT, OPERATOR_BIT_XOR); }

            ":="  { return invalid(scanner, "`:=` is not part of the language"); }
            "&&"  { return invalid(scanner, "`&&` is written `and`"); }
            "||"  { return invalid(scanner, "`||` is written `or`"); }
            "!"   { return invalid(scanner, "`!` is written `not`"); }
            "\\"  { return invalid(scanner, "a backslash must be the last character of its line"); }
            [\x00] { scanner->cursor--; return TOKEN_END; }
            [^]   { return TOKEN_STRAY; }
            *     { return invalid(scanner, "the text is not valid UTF-8"); }
        */
    }
}

Token scan_token(Scanner *scanner) {
    Token token = {0};
    token.kind = (uint16_t)scan(scanner, &token);
    token.length = (uint32_t)(scanner->cursor - token.text);
    return token;
}

bool is_identifier(const char *text) {
    Scanner scanner = {.cursor = text};
    Token token = scan_token(&scanner);
    return token.kind == TOKEN_NAME && token.text == text && !*scanner.cursor;
}
