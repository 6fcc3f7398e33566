// When each command of a stream runs: the command fetch, the kernel pipeline and the DMA engine, on shared ports.
// It is fed the commands in order and knows nothing else. It holds no pointer into itself, so a copy can try a future.
#pragma once

#include "codegen/ethosu/hardware/cost.h"

typedef struct EthosuInterval {
    double start, end;
} EthosuInterval;

// A DMA that has been issued. It shares its ports with the kernels and the commands.
typedef struct EthosuTransfer {
    EthosuInterval *record;          // the caller's, or NULL
    double share[ETHOSU_PORT_COUNT]; // of each port's time that it takes at full speed
    double ready;                    // when its data can begin to move
    double left;                     // cycles at full speed
} EthosuTransfer;

// The time in which a kernel takes a share of each port.
typedef struct EthosuLoad {
    EthosuInterval time;
    double share[ETHOSU_PORT_COUNT];
    double drain;
} EthosuLoad;

typedef struct EthosuTimeline {
    const EthosuSystem *system;
    double now;                                          // when the next command can run
    double unfetched;                                    // port cycles that would fill the buffer of commands
    double fetch_share;                                  // the most of its port that the fetch of commands can use
    EthosuLoad kernels[ETHOSU_KERNELS_IN_FLIGHT];        // the newest last
    EthosuTransfer transfers[ETHOSU_MAX_DMAS_IN_FLIGHT]; // unfinished, the oldest first
    int transfer_count;
    EthosuTraffic ports[ETHOSU_PORT_COUNT]; // totals
} EthosuTimeline;

EthosuTimeline ethosu_timeline_start(const EthosuSystem *system);
// Fetches and runs command words. Every word goes through here, those of the operations below included.
void ethosu_timeline_words(EthosuTimeline *timeline, int words);
// Returns when the kernel runs if no DMA slows it down.
EthosuInterval ethosu_timeline_kernel(EthosuTimeline *timeline, const EthosuCost *cost, int blockdep);
// A DMA's end depends on what follows it, so `record`, unless NULL, is filled in by a later call.
void ethosu_timeline_dma(EthosuTimeline *timeline, const EthosuCost *cost, EthosuInterval *record);
// KERNEL_WAIT and DMA_WAIT.
void ethosu_timeline_wait_kernels(EthosuTimeline *timeline, int unfinished);
void ethosu_timeline_wait_dmas(EthosuTimeline *timeline, int unfinished);
// STOP. Returns the cycles of the whole stream.
double ethosu_timeline_finish(EthosuTimeline *timeline);
