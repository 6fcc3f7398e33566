// Walks a file in the order in which it would run. The body of a function waits until its surroundings are done.
#include "driver/lsp/index.h"

#include "parser/parser.h"
#include "parser/token.h"

typedef struct PendingBody {
    Suite body;
    SymbolTable *table;
} PendingBody;

typedef struct Indexer {
    Document *document;
    Context *ctx;
    FileIndex *index;
    SymbolTable *table;
    // In a rule's class: where its functions keep the dimensions that they share, and with several patterns
    // their parameters too.
    SymbolTable *rule;
    bool shares_parameters;
    VEC(PendingBody) pending;
} Indexer;

Symbol *symbol_find(const SymbolTable *table, Name name) {
    Symbol *symbol = NULL;
    for (; table && !symbol; table = table->parent) symbol = map_get(&table->by_name, name);
    return symbol;
}

Symbol *symbol_origin(const Symbol *symbol) {
    while (symbol && symbol->original) symbol = symbol->original;
    return (Symbol *)symbol;
}

static bool is_function(const Symbol *symbol) {
    return symbol->definition && symbol->definition->kind == STMT_DEF;
}

Symbol *symbol_member(const Symbol *owner, Name name) {
    owner = symbol_origin(owner);
    return owner && owner->inner && !is_function(owner) ? map_get(&owner->inner->by_name, name) : NULL;
}

static SymbolTable *new_table(Indexer *x, SymbolTable *parent, Span span) {
    SymbolTable *table = NEW(x->ctx->arena, SymbolTable);
    *table = (SymbolTable){parent, span};
    vec_push(x->ctx->arena, &x->index->tables, table);
    return table;
}

static void enter(Indexer *x, SymbolTable *table, Name name, Symbol *symbol) {
    map_put(x->ctx->arena, &table->by_name, name, symbol);
    vec_push(x->ctx->arena, &table->symbols, symbol);
}

static Symbol *new_symbol(Indexer *x, Identifier name) {
    return COPY_ARRAY(x->ctx->arena, Symbol, (&(Symbol){name.name, name.span}), 1);
}

static Symbol *record(Indexer *x, Identifier name, Symbol *symbol, SymbolTable *table, bool binds) {
    vec_push(x->ctx->arena, &x->index->occurrences, (Occurrence){name.span, name.name, symbol, table, binds});
    return symbol;
}

static Symbol *bind_in(Indexer *x, SymbolTable *table, Identifier name) {
    Symbol *symbol = map_get(&table->by_name, name.name);
    if (!symbol) enter(x, table, name.name, symbol = new_symbol(x, name));
    return record(x, name, symbol, table, true);
}

static Symbol *use(Indexer *x, Identifier name) {
    return record(x, name, symbol_find(x->table, name.name), x->table, false);
}

// Binds a name in the current function, as one symbol with its namesakes in the rule's other functions.
static Symbol *bind_shared(Indexer *x, Identifier name) {
    Symbol *symbol = bind_in(x, x->rule, name);
    if (!map_get(&x->table->by_name, name.name)) enter(x, x->table, name.name, symbol);
    return symbol;
}

// ---- Expressions: each returns the symbol that it names, if it is that simple ----

static Symbol *index_expr(Indexer *x, const Expr *expr);

static void index_child(const Expr *child, void *x) {
    index_expr(x, child);
}

static void index_target(Indexer *x, const Expr *target, bool is_unannotated) {
    if (target->kind == EXPR_NAME) {
        bind_in(x, x->table, (Identifier){target->name, target->span});
        vec_last(&x->index->occurrences).is_unannotated = is_unannotated;
    } else if (target->kind == EXPR_STARRED) {
        index_target(x, target->value, is_unannotated);
    } else if (target->kind == EXPR_TUPLE || target->kind == EXPR_LIST) {
        vec_each(item, target) index_target(x, *item, is_unannotated);
    } else {
        index_expr(x, target);
    }
}

static void index_call(Indexer *x, const Expr *call) {
    const Symbol *callee = symbol_origin(index_expr(x, call->value));
    SymbolTable *parameters = callee && is_function(callee) ? callee->inner : NULL;
    vec_each(item, call) {
        Symbol *parameter =
            parameters && (*item)->kind == EXPR_KEYWORD ? map_get(&parameters->by_name, (*item)->name) : NULL;
        if (parameter && parameter->is_parameter)
            record(x, (Identifier){parameter->name, expr_name_span(*item)}, parameter, parameters, false);
        index_expr(x, *item);
    }
}

static void index_comprehension(Indexer *x, const Expr *expr) {
    x->table = new_table(x, x->table, expr->span);
    vec_each(clause, expr) {
        index_expr(x, (*clause)->kind == EXPR_FOR ? (*clause)->right : (*clause)->value);
        if ((*clause)->kind == EXPR_FOR) index_target(x, (*clause)->left, false);
    }
    index_expr(x, expr->value);
    x->table = x->table->parent;
}

// Moves into a new table that holds the parameters.
static void index_parameters(Indexer *x, const Parameters *parameters, SymbolTable *parent, Span span,
                             bool are_shared) {
    vec_each(parameter, parameters) index_expr(x, parameter->default_value);
    x->table = new_table(x, parent, span);
    vec_each(parameter, parameters) {
        Identifier name = {parameter->name, parameter->span};
        (are_shared ? bind_shared(x, name) : bind_in(x, x->table, name))->is_parameter = true;
    }
}

static Symbol *index_expr(Indexer *x, const Expr *expr) {
    if (!expr) return NULL;
    switch (expr->kind) {
    case EXPR_NAME: return use(x, (Identifier){expr->name, expr->span});
    case EXPR_ATTRIBUTE: {
        const Symbol *owner = symbol_origin(index_expr(x, expr->value));
        Symbol *member = symbol_member(owner, expr->name);
        return member ? record(x, (Identifier){expr->name, expr_name_span(expr)}, member, owner->inner, false) : NULL;
    }
    case EXPR_CALL: index_call(x, expr); break;
    case EXPR_LIST_COMP:
    case EXPR_GENERATOR:
    case EXPR_DICT_COMP: index_comprehension(x, expr); break;
    case EXPR_LAMBDA:
        index_parameters(x, expr->parameters, x->table, expr->span, false);
        index_expr(x, expr->value);
        x->table = x->table->parent;
        break;
    default: expr_each_child(expr, index_child, x); break;
    }
    return NULL;
}

static void bind_dimension(Indexer *x, Identifier name) {
    if (x->rule) bind_shared(x, name);
    else bind_in(x, x->table, name);
}

static void index_dimension(const Expr *expr, void *x) {
    if (expr->kind == EXPR_NAME) bind_dimension(x, (Identifier){expr->name, expr->span});
    else if (expr->kind != EXPR_ATTRIBUTE) expr_each_child(expr, index_dimension, x);
}

// In a signature, a string in a tuple or list is a dimension.
static void index_string_dimensions(const Expr *expr, void *data) {
    Indexer *x = data;
    for (int i = 0; (expr->kind == EXPR_TUPLE || expr->kind == EXPR_LIST) && i < expr->count; i++) {
        const Expr *item = expr->items[i];
        const Expr *dimension = item->kind == EXPR_STRING ? parse_expression(x->ctx, item->string, item->span) : NULL;
        if (dimension && dimension->span.start != item->span.start) index_dimension(dimension, x);
    }
    expr_each_child(expr, index_string_dimensions, x);
}

static void index_annotation(Indexer *x, const Expr *annotation) {
    if (annotation) index_string_dimensions(annotation, x);
    index_expr(x, annotation);
}

// ---- Statements ----

static void index_suite(Indexer *x, Suite suite);

static void index_function(Indexer *x, const Stmt *stmt, Symbol *symbol) {
    const Definition *definition = stmt->definition;
    SymbolTable *outer = x->table, *rule = x->rule;
    if (!str_starts_with(definition->name, "pattern") && !str_equal(definition->name, "replacement")) x->rule = NULL;
    index_parameters(x, &definition->parameters, x->rule ? x->rule : outer, stmt->span,
                     x->rule && x->shares_parameters);
    vec_each(parameter, &definition->type_parameters) bind_dimension(x, (Identifier){parameter->name, parameter->span});
    vec_each(parameter, &definition->parameters) index_annotation(x, parameter->annotation);
    index_annotation(x, definition->returns);
    vec_push(x->ctx->arena, &x->pending, (PendingBody){definition_body(definition), x->table});
    x->table->is_function = true;
    symbol->inner = x->table;
    x->table = outer;
    x->rule = rule;
}

static void index_class(Indexer *x, const Stmt *stmt, Symbol *symbol) {
    Indexer outer = *x;
    int patterns = 0;
    vec_each(base, &stmt->definition->bases) index_expr(x, *base);
    Suite body = definition_body(stmt->definition);
    vec_each(member, &body)
        patterns += (*member)->kind == STMT_DEF && str_starts_with((*member)->definition->name, "pattern");
    x->table = symbol->inner = new_table(x, x->table, stmt->span);
    x->rule = patterns ? new_table(x, x->table, NO_SPAN) : NULL;
    x->shares_parameters = patterns > 1;
    index_suite(x, definition_body(stmt->definition));
    outer.pending = x->pending;
    *x = outer;
}

static void index_definition(Indexer *x, const Stmt *stmt) {
    vec_each(decorator, &stmt->definition->decorators) index_expr(x, *decorator);
    Symbol *symbol = bind_in(x, x->table, (Identifier){stmt->definition->name, stmt->definition->span});
    symbol->definition = stmt;
    if (stmt->kind == STMT_DEF) index_function(x, stmt, symbol);
    else index_class(x, stmt, symbol);
}

static void index_assignment(Indexer *x, const Stmt *stmt) {
    Symbol *value = index_expr(x, stmt->value);
    vec_each(target, &stmt->targets) {
        index_target(x, *target, true);
        const Occurrence *bound = (*target)->kind == EXPR_NAME ? &vec_last(&x->index->occurrences) : NULL;
        if (bound && value && symbol_origin(value)->inner && bound->symbol->span.start == bound->span.start &&
            symbol_origin(value) != bound->symbol)
            bound->symbol->original = value;
    }
}

// A symbol that stands for a file, or NULL if the import finds none.
static Symbol *find_module(Indexer *x, const char *name, int level) {
    FileName importer = {x->index->source->path, is_stdlib_source(x->index->source)};
    FileName found = find_import(&x->document->session.loader, importer, name, level);
    const FileIndex *file = found.path ? index_file(x->document, found) : NULL;
    if (!file) return NULL;
    Symbol *module = new_symbol(x, (Identifier){NULL, {file->source->base, file->source->base}});
    module->inner = file->globals;
    return module;
}

static void index_imported(Indexer *x, const ImportItem *item, Symbol *imported, SymbolTable *home) {
    if (imported && !imported->name && !item->alias.name && !strchr(item->path.name, '.'))
        enter(x, x->table, imported->name = item->path.name, imported);
    else if (imported && imported->name && !item->alias.name) enter(x, x->table, item->path.name, imported);
    record(x, item->path, imported, home, false);
    if (item->alias.name) {
        Symbol *alias = bind_in(x, x->table, item->alias);
        if (symbol_origin(imported) != alias) alias->original = imported;
    }
}

static void index_import(Indexer *x, const Stmt *stmt) {
    const Import *import = stmt->import;
    Name from = import->module.name;
    Symbol *module = from ? record(x, import->module, find_module(x, from, import->level), NULL, false) : NULL;
    for (int i = 0, count = module && import->count == 0 ? module->inner->symbols.count : 0; i < count; i++)
        enter(x, x->table, module->inner->symbols.items[i]->name, module->inner->symbols.items[i]);
    vec_each(item, import) {
        Symbol *member = symbol_member(module, item->path.name);
        const char *path = from ? format(x->ctx->arena, "%s.%s", from, item->path.name) : item->path.name;
        index_imported(x, item, member ? member : find_module(x, path, import->level), x->table);
    }
}

// Of a statement that could not be read, each name that is no attribute and no keyword counts as a use.
static void index_error(Indexer *x, const Stmt *stmt) {
    const Source *source = x->index->source;
    const char *end = source_at(source, stmt->body.count ? stmt->body.items[0]->span.start : stmt->span.end);
    Map bound = {0};
    vec_each(name, &stmt->bound) map_put(x->ctx->arena, &bound, source_at(source, name->span.start), name);
    Scanner scanner = {.cursor = source_at(source, stmt->span.start)};
    for (Token before = {0}, token = scan_token(&scanner), next; token.text < end; before = token, token = next) {
        next = scan_token(&scanner);
        const Identifier *name = map_get(&bound, token.text);
        uint32_t start = source->base + (uint32_t)(token.text - source->text);
        if (name) bind_in(x, x->table, *name);
        else if (token.kind == TOKEN_NAME && before.kind != TOKEN_DOT && next.kind != TOKEN_ASSIGN)
            use(x, (Identifier){intern_range(x->ctx, token.text, token.length), {start, start + token.length}});
    }
}

static void index_statement(Indexer *x, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_DEF:
    case STMT_CLASS: index_definition(x, stmt); return;
    case STMT_ASSIGN: index_assignment(x, stmt); return;
    case STMT_IMPORT:
    case STMT_FROM_IMPORT: index_import(x, stmt); return;
    case STMT_ERROR: index_error(x, stmt); break;
    case STMT_ASSERT:
        index_expr(x, stmt->value);
        index_expr(x, stmt->message);
        return;
    default:
        index_expr(x, stmt->value);
        index_expr(x, stmt->annotation);
        if (stmt->target) index_target(x, stmt->target, false);
        break;
    }
    index_suite(x, stmt->body);
    index_suite(x, stmt->otherwise);
}

static void index_suite(Indexer *x, Suite suite) {
    vec_each(stmt, &suite) index_statement(x, *stmt);
}

FileIndex *index_source(Document *document, Source *source) {
    Context *ctx = document->ctx;
    FileIndex *index = map_get(&document->indexes, source);
    if (index) return index;
    index = NEW(ctx->arena, FileIndex);
    map_put(ctx->arena, &document->indexes, source, index);
    *index = (FileIndex){source, parse_file(ctx, source)->body};
    Indexer x = {document, ctx, index};
    x.table = index->globals = new_table(&x, NULL, (Span){source->base, source->base + source->size});
    index_suite(&x, index->body);
    for (int i = 0; i < x.pending.count; i++) {
        x.table = x.pending.items[i].table;
        index_suite(&x, x.pending.items[i].body);
    }
    // A loop may use a name above the line that binds it.
    vec_each(occurrence, &index->occurrences)
        if (!occurrence->symbol) occurrence->symbol = symbol_find(occurrence->table, occurrence->name);
    return index;
}

FileIndex *index_file(Document *document, FileName file) {
    vec_each(source, &document->ctx->sources)
        if (is_same_file((*source)->path, file.path)) return index_source(document, *source);
    Source *source = loader_read(&document->session.loader, file);
    return source ? index_source(document, source) : NULL;
}

const Occurrence *occurrence_at(const FileIndex *index, uint32_t position) {
    vec_each(occurrence, &index->occurrences)
        if (span_contains(occurrence->span, position)) return occurrence;
    return NULL;
}

// Whether a table goes on to a position: within it, or on lines after it that are blank or indented further.
static bool reaches(const Source *source, const SymbolTable *table, uint32_t position) {
    if (!table->span.start || position <= table->span.end) return span_contains(table->span, position);
    const char *start = source_at(source, table->span.start), *line = start, *at = source_at(source, position);
    while (line > source->text && line[-1] != '\n' && line[-1] != '\r') line--;
    const char *end = source_at(source, table->span.end), *first = end + strspn(end, " \t\r\n");
    bool is_block = line + strspn(line, " \t") == start &&
                    (*start == '@' || str_starts_with(start, "def") || str_starts_with(start, "class"));
    const char *own_line = at;
    while (own_line > end && own_line[-1] != '\n' && own_line[-1] != '\r') own_line--;
    return is_block && at <= first && (own_line == end || at - own_line > start - line);
}

SymbolTable *table_at(const FileIndex *index, uint32_t position) {
    SymbolTable *innermost = index->globals;
    vec_each(table, &index->tables)
        if ((*table)->span.start >= innermost->span.start && reaches(index->source, *table, position))
            innermost = *table;
    return innermost;
}

Span binding_before(const FileIndex *index, const Symbol *symbol, uint32_t position) {
    // Occurrences come in the order of evaluation, in which `x = f(x)` uses before it binds.
    const Occurrence *here = occurrence_at(index, position);
    Span binding = symbol->span;
    vec_each(occurrence, &index->occurrences) {
        if (occurrence->symbol == symbol && occurrence->binds && occurrence->span.start <= position)
            binding = occurrence->span;
        if (occurrence == here) break;
    }
    return binding;
}
