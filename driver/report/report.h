// One HTML page that shows where a compiled model's cycles and bytes go. It needs no other file and no network.
#pragma once

#include "codegen/compiled.h"
#include "sema/rewrite/explain.h"

typedef struct Report {
    const char *title;
    const Function *function; // as the back end had it
    const Compiled *compiled;
    const RewriteLog *log;
} Report;

void report_html(Context *ctx, const Report *report, Text *out);
