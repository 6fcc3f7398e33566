// Says which roundings add most noise at the outputs, and what to try when there is too much.
#pragma once

#include "sema/quantise/quantiser.h"

// Fills in the sources and the counts of a report that has its quality already.
void list_noise_sources(Quantiser *quantiser, QuantiseReport *report);
// Reports that the quality is not met: as an error, or as a warning if the options accept that.
void report_poor_quality(Quantiser *quantiser, const QuantiseReport *report);
