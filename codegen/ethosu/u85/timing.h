// The timing model of the Ethos-U85.
#pragma once

#include "codegen/ethosu/hardware/cost.h"

EthosuCost u85_kernel_cost(const EthosuSystem *system, const EthosuWork *work);
EthosuCost u85_dma_cost(const EthosuSystem *system, int source_region, int target_region, int64_t bytes);
