#include "driver/lsp/cursor.h"

#include "parser/lexer.h"
#include "sema/eval/frame.h"

// Reads the tokens before a position, keeping a cursor for each open bracket.
typedef struct Reader {
    Context *ctx;
    Arena *scratch;
    Cursor calls[MAX_BRACKET_DEPTH + 1];
    int depth;
    Names path;    // the dotted name that the tokens end in
    int last;      // the kind of the last token
    Names operand; // the dotted name before that
    bool is_import;
    Names imported_from;
} Reader;

static void read_token(Reader *reader, Token token) {
    Cursor *call = &reader->calls[reader->depth];
    call->starts_argument = false;
    reader->operand = reader->path;
    reader->is_import |= token.kind == TOKEN_FROM || token.kind == TOKEN_IMPORT;
    if (token.kind == TOKEN_IMPORT) reader->imported_from = reader->path;
    if (token.kind == TOKEN_NAME) {
        if (reader->last != TOKEN_DOT) reader->path = (Names){0};
        if (reader->last != TOKEN_DOT || reader->path.count)
            vec_push(reader->scratch, &reader->path, intern_range(reader->ctx, token.text, token.length));
    } else if (token_opens(token.kind)) {
        bool is_call = token.kind == TOKEN_LPAREN && reader->last == TOKEN_NAME;
        reader->calls[++reader->depth] = is_call ? (Cursor){.callee = reader->path, .starts_argument = true} : *call;
    } else if (token_closes(token.kind)) {
        reader->depth--;
    } else if (token.kind == TOKEN_ASSIGN && reader->depth && reader->path.count == 1) {
        call->keyword = reader->path.items[0];
        vec_push(reader->scratch, &call->keywords, call->keyword);
    } else if (token.kind == TOKEN_COMMA && call->callee.items && call->callee.items != call[-1].callee.items) {
        call->argument++;
        call->keyword = NULL;
        call->starts_argument = true;
    }
    if (token.kind != TOKEN_NAME && token.kind != TOKEN_DOT) reader->path = (Names){0};
    reader->last = token.kind;
}

static bool is_word_byte(char c) {
    return c & 0x80 || c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static Span word_around(const Source *source, uint32_t position) {
    Span word = {position, position};
    while (word.start > source->base && is_word_byte(*source_at(source, word.start - 1))) word.start--;
    while (is_word_byte(*source_at(source, word.end))) word.end++;
    return word;
}

// Finds where the logical line that holds the end of `text` begins.
static const char *last_line(const char *text) {
    Lexer lexer;
    lexer_start(&lexer, text, 0, false);
    while (lexer_next(&lexer).kind != TOKEN_END) continue;
    return text + lexer.line.start;
}

Cursor cursor_at(Request *request, uint32_t position) {
    const Source *source = request->document->source;
    Span word = word_around(source, position);
    // A stand-in for the word makes sure that its line is not blank, and shows whether it lies in a string or comment.
    const char *text = format(request->scratch, "%.*s_", (int)(word.start - source->base), source->text);
    const char *stand_in = text + strlen(text) - 1;
    Reader *reader = NEW(request->scratch, Reader);
    reader->ctx = request->ctx;
    reader->scratch = request->scratch;
    Scanner scanner = {.cursor = last_line(text)};
    Token token = scan_token(&scanner);
    const char *string = NULL;
    for (; token.text < stand_in && reader->depth < MAX_BRACKET_DEPTH; token = scan_token(&scanner)) {
        if (strchr("\"'", *token.text) && token.text + token.length > stand_in) {
            string = token.text + 1;
            break;
        }
        if (token.kind != TOKEN_NEWLINE && (reader->depth || !token_closes(token.kind))) read_token(reader, token);
    }

    Cursor cursor = reader->calls[reader->depth];
    cursor.word = word;
    cursor.is_in_text = token.text != stand_in;
    cursor.string_start = string ? source->base + (uint32_t)(string - text) : 0;
    cursor.last_token = reader->last;
    cursor.operand = reader->operand;
    cursor.is_in_import = reader->is_import;
    cursor.imported_from = reader->imported_from;
    cursor.follows_dot = reader->last == TOKEN_DOT;
    cursor.path = cursor.follows_dot ? reader->path : (Names){0};
    return cursor;
}

static bool look_alike(Value a, Value b) {
    return a.kind == VALUE_NODE && b.kind == VALUE_NODE ? type_equal(a.node->type, b.node->type)
                                                        : a.kind == b.kind && a.integer == b.integer;
}

Value value_at(Document *document, uint32_t position) {
    static const Value varies = {VALUE_UNKNOWN};
    const Source *source = document->source;
    for (; document->mapped_references < document->references.count; document->mapped_references++) {
        const Reference *reference = &document->references.items[document->mapped_references];
        if (is_void(reference->value) || span_source(document->ctx, reference->span) != source) continue;
        const char *key = source_at(source, reference->span.start);
        const Value *known = map_get(&document->values, key);
        if (!known) known = COPY_ARRAY(document->ctx->arena, Value, &reference->value, 1);
        map_put(document->ctx->arena, &document->values, key, look_alike(*known, reference->value) ? known : &varies);
    }
    bool is_here = position >= source->base && position <= source->base + source->size;
    const Value *value = is_here ? map_get(&document->values, source_at(source, position)) : NULL;
    return value ? *value : varies;
}

static Value bound_value(const Binding *binding) {
    return binding ? binding->value : UNKNOWN_VALUE;
}

Value method_of(Eval *eval, Value owner, Name name) {
    bool are_weights = value_as(owner, OBJECT_WEIGHTS);
    if (!are_weights && owner.kind != VALUE_NODE && !is_void(owner)) return UNKNOWN_VALUE;
    const Builtin *method =
        builtin_find(eval->ctx, format(eval->arena, "%s.%s", are_weights ? "weights" : "tensor", name));
    return method ? bind_builtin(eval->arena, method, owner) : UNKNOWN_VALUE;
}

static Value member_of(Eval *eval, Value owner, Name name) {
    const Class *class = value_as(owner, OBJECT_CLASS);
    const Unit *unit = value_as(owner, OBJECT_UNIT);
    Namespace *space = value_as(owner, OBJECT_NAMESPACE);
    if (class || unit) return bound_value(scope_find_own(class ? class->members : unit->globals, name));
    if (!space && str_equal(name, "dtype"))
        return value_dtype(eval->arena, owner.kind == VALUE_NODE ? owner.node->type->dtype : PLAIN(SCALAR_UNKNOWN));
    Value member = space ? namespace_find(eval, space, name, NO_SPAN) : method_of(eval, owner, name);
    return member.kind == VALUE_NONE ? UNKNOWN_VALUE : member;
}

Meaning meaning_of(Request *request, Names path, uint32_t position) {
    if (path.count == 0) return (Meaning){UNKNOWN_VALUE};
    Document *document = request->document;
    const FileIndex *index = index_source(document, document->source);
    Eval eval = eval_new(&document->session.loader);
    Name root = path.items[0];
    Meaning meaning = {UNKNOWN_VALUE, symbol_find(table_at(index, position), root)};
    if (meaning.symbol) meaning.value = value_at(document, binding_before(index, meaning.symbol, position).start);
    if (is_void(meaning.value) && meaning.symbol == symbol_find(index->globals, root)) {
        const Binding *global = scope_find_own(document->unit->globals, root);
        meaning.value = global ? global->value : member_of(&eval, namespace_named(request->ctx, ""), root);
    }
    for (int i = 1; i < path.count; i++)
        meaning =
            (Meaning){member_of(&eval, meaning.value, path.items[i]), symbol_member(meaning.symbol, path.items[i])};
    return meaning;
}

// Splits a parameter list, which ends at an unmatched bracket or with the text. White space shrinks to one space.
static void split_parameters(Arena *arena, Scanner scanner, Callable *callable) {
    Text piece = {.arena = arena};
    const char *end_of_last = NULL;
    for (int depth = 0;;) {
        Token token = scan_token(&scanner);
        depth += token_opens(token.kind) - token_closes(token.kind);
        bool is_last = token.kind == TOKEN_END || depth < 0;
        if (is_last || (token.kind == TOKEN_COMMA && depth == 0)) {
            if (piece.length) vec_push(arena, &callable->parameters, piece.data);
            if (is_last) return;
            piece = (Text){.arena = arena};
        } else if (token.kind != TOKEN_NEWLINE) {
            if (piece.length && token.text != end_of_last) text_append(&piece, " ");
            text_append_bytes(&piece, token.text, token.length);
            end_of_last = scanner.cursor;
        }
    }
}

// The function behind a value, if it is written in C. `R.Tensor` is a type too, which says nothing until it is called.
static const Builtin *builtin_of(Context *ctx, Value value) {
    const BoundBuiltin *bound = value_as(value, OBJECT_BUILTIN);
    if (bound) return bound->builtin;
    const Type *type = value.kind == VALUE_TYPE ? value.type : NULL;
    bool is_bare = type && type->kind == TYPE_TENSOR && type->rank == UNKNOWN_RANK && !type->dtype.storage;
    return is_bare ? builtin_find(ctx, type->is_constant ? "R.Constant" : "R.Tensor") : NULL;
}

Callable callable_of(Request *request, Meaning meaning) {
    const Builtin *builtin = builtin_of(request->ctx, meaning.value);
    const Closure *closure = value_as(meaning.value, OBJECT_CLOSURE);
    const Symbol *symbol = symbol_origin(meaning.symbol);
    const Stmt *stmt = closure ? closure->definition : symbol ? symbol->definition : NULL;
    Callable callable = {0};
    Scanner scanner = {.cursor = ""};
    if (meaning.value.kind == VALUE_OP) {
        callable = (Callable){format(request->scratch, "R.%s", meaning.value.op->name), .doc = meaning.value.op->doc};
        scanner.cursor = meaning.value.op->signature;
    } else if (builtin) {
        callable = (Callable){.name = builtin->name, .doc = builtin->doc};
        scanner.cursor = builtin->signature;
    } else if (stmt && stmt->kind == STMT_DEF) {
        callable = (Callable){stmt->definition->name, .doc = suite_docstring(definition_body(stmt->definition))};
        scanner.cursor = source_at(span_source(request->ctx, stmt->span), stmt->definition->span.end);
        while (scan_token(&scanner).kind != TOKEN_LPAREN) continue;
    }
    split_parameters(request->scratch, scanner, &callable);
    return callable;
}

const char *callable_label(Arena *arena, const Callable *callable) {
    Text label = {.arena = arena};
    text_printf(&label, "%s(", callable->name);
    for (int i = 0; i < callable->parameters.count; i++)
        text_printf(&label, "%s%s", i ? ", " : "", callable->parameters.items[i]);
    text_append(&label, ")");
    return label.data;
}

Name parameter_name(Context *ctx, const char *parameter) {
    return intern_range(ctx, parameter, strcspn(parameter, ":= "));
}
