// What quantising lost, and where: as the summary, and as one HTML page that needs no other file.
#pragma once

#include "sema/quantise/quantise.h"

// "net.npus with int8 activations, on 64 samples"
const char *quantise_subject(Context *ctx, const char *path, const QuantiseReport *report);
const char *quantise_summary(Context *ctx, const char *path, const QuantiseReport *report);
void quantise_report_html(Context *ctx, const char *path, const QuantiseReport *report, Text *out);
