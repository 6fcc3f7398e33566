// What writers of C share: safe names, and bytes as the initialisers of arrays. The text of those is five times as
// large, so it is made a piece at a time.
#pragma once

#include "support/context.h"
#include "support/text.h"
#include "support/vec.h"

typedef struct CArray {
    const char *declaration; // all that stands before the `=`
    Bytes bytes;
} CArray;

// The definitions of some arrays and the text that follows them, and how far it has been handed out.
typedef struct CArrayStream {
    VEC(CArray) arrays;
    Bytes ending;
    Text piece;
    int next_array;
    size_t next_byte;
} CArrayStream;

// The next piece of a `CArrayStream`, which lasts until the next call. It is empty at the end.
Bytes c_array_stream_next(void *data);

// Makes a name from a model safe in a comment, which it can then neither end nor continue on the next line.
const char *c_comment_text(Arena *arena, const char *text);
// The identifier that starts all the names in a file, made from that file's name.
const char *c_prefix(Arena *arena, const char *path);
const char *c_capitals(Arena *arena, const char *name);
// Reports if the header beside that file could not be included.
bool c_check_path(Context *ctx, const char *path);
// This serves as `OutputFile.may_replace` for that header, which the user did not name.
bool c_is_generated_header(Context *ctx, Bytes existing, Bytes content);
