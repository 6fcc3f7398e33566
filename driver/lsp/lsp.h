// The language server.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// Answers messages from `in` until it is told to exit or the input ends. Returns whether the client asked for a
// `shutdown` first, which the protocol wants the exit status to tell.
bool lsp_serve(FILE *in, FILE *out);
