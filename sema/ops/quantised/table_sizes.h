// The sizes of the lookup tables that stand for a function of one quantised number.
#pragma once

enum {
    BYTE_TABLE_ENTRIES = 256,   // An 8-bit table has an entry for each value.
    INT16_TABLE_SEGMENTS = 512, // A 16-bit table is a chain of straight segments,
    INT16_SEGMENT_BITS = 7,     // and the low bits of a value say how far along its segment it lies.
};
