// Brings a graph to the operators and element types that TFLite's kernels run and that Vela reads.
#pragma once

#include "sema/eval/loader.h"

// Changes a flat, static function in place. A quantised result may move by a step. What has no form in TFLite stays,
// for the exporter to report.
bool legalise_for_tflite(Loader *loader, Function *function);
