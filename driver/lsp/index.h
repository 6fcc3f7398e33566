// Which name in a file means which variable. It is worked out from the syntax alone, so it covers code that has
// errors and code that has never run.
#pragma once

#include "driver/lsp/server.h"

typedef struct Symbol {
    Name name;
    Span span;                 // where it is first bound
    const Stmt *definition;    // of a function or class
    struct SymbolTable *inner; // the members of a class or file, or the variables of a function
    struct Symbol *original;   // what it stands for, after `cls = Net` or `import f as g`
    bool is_parameter;
} Symbol;

typedef struct SymbolTable {
    struct SymbolTable *parent;
    Span span; // of the text that it holds for
    bool is_function;
    Map by_name;
    VEC(Symbol *) symbols;
} SymbolTable;

typedef struct Occurrence {
    Span span;
    Name name;
    Symbol *symbol;     // NULL for what is built in or undefined
    SymbolTable *table; // in which the name was looked up
    bool binds;
    bool is_unannotated; // the target of a plain assignment
} Occurrence;

typedef struct FileIndex {
    Source *source;
    Suite body;
    SymbolTable *globals;
    VEC(SymbolTable *) tables;
    VEC(Occurrence) occurrences;
} FileIndex;

// These last until the document changes. A name that is imported is one symbol in both files.
FileIndex *index_source(Document *document, Source *source);
// NULL if the file cannot be read.
FileIndex *index_file(Document *document, FileName file);

// These return NULL if there is none.
const Occurrence *occurrence_at(const FileIndex *index, uint32_t position);
Symbol *symbol_find(const SymbolTable *table, Name name);
Symbol *symbol_member(const Symbol *owner, Name name);
// The symbol behind any aliases.
Symbol *symbol_origin(const Symbol *symbol);
// The innermost table around a position.
SymbolTable *table_at(const FileIndex *index, uint32_t position);
// The binding of a symbol that a use at `position` sees: the last one before it, or else the first.
Span binding_before(const FileIndex *index, const Symbol *symbol, uint32_t position);
