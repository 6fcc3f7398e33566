// The timing model of the Ethos-U55 and U65.
#pragma once

#include "codegen/ethosu/hardware/cost.h"

EthosuCost u55_kernel_cost(const EthosuSystem *system, const EthosuWork *work);
EthosuCost u55_dma_cost(const EthosuSystem *system, int source_region, int target_region, int64_t bytes);
