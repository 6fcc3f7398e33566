// Bytes as the initialisers of C arrays. The text is five times as large, so it is made a piece at a time.
#pragma once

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
Bytes c_array_stream_next(void *stream);
