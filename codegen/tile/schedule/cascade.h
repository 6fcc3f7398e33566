// Cascades: kernels that take turns, a stripe each, so that each feeds the next while its result is still on the chip,
// and the two engines work at the same time.
#pragma once

#include "codegen/tile/schedule/link.h"

// Each further kernel has the tiles of all chosen again, so this judgement bounds the time that compiling takes.
enum { LONGEST_CASCADE = 4 };

// The kernel, link, axis and range at index i belong together. The last kernel has no link.
typedef struct TileCascade {
    const Machine *machine;
    int count;
    KernelSchedule kernels[LONGEST_CASCADE];
    Link links[LONGEST_CASCADE];
    int axes[LONGEST_CASCADE]; // the axis of each kernel's result that is cut, or NO_AXIS

    // Filled by `cascade_plan`.
    int64_t stripes, stripes_per_core;
    IndexRange (*ranges)[LONGEST_CASCADE]; // by stripe: what each kernel computes, which may be nothing
    Area *buffers;                         // for each link on the chip, the first of its copies
} TileCascade;

// Whether all that a kernel but the last writes is its link, and is on the chip. Only then can cores share the stripes.
bool cascade_is_closed(const TileCascade *cascade);
// Makes the stripes run along that axis of the last kernel. False if another kernel cannot follow. The kernels must
// have the schedules with which they would run alone.
bool cascade_follow_axis(TileCascade *cascade, int axis);
// Cuts the last kernel into stripes of `length`, shares out the memories, and chooses each kernel's tiles. False if
// they do not fit.
bool cascade_plan(Arena *arena, TileCascade *cascade, int64_t length);
// False if a link cannot be laid out for some stripe, which leaves the commands incomplete.
bool emit_cascade(Emitter *emitter, TileCascade *cascade);
void report_cascade(const TileCascade *cascade, KernelReport *report);
