// Links: the values through which each kernel of a cascade feeds the next.
#pragma once

#include "codegen/tile/schedule/kernel.h"

// In place of an axis, for a cascade that runs as one stripe.
enum { NO_AXIS = -1 };

typedef struct Link {
    TileStep *written, *read;       // the value as each kernel sees it; only reshapes and permutations lie between
    Region written_home, read_home; // where the plan has put those in the main memory
    bool is_private;                // nothing else reads it, so it may lie anywhere and in any layout
    const TileStep *product;        // the reader, if that is a product
    int memory;                     // where it lies in the cascade

    // How the cascade's stripes cut it.
    int axis;       // of `read`
    Sweep1d window; // the indices of that axis that each index of the reader's stripe needs
} Link;

// Finds the one value that `reader` takes from the kernels before it, which the last of them must write. The link lies
// in the main memory. False if there is no such value.
bool find_link(const KernelSchedule *before, int count, const KernelSchedule *reader, Link *link);
// The memory on the chip in which the reader could take it from the writer, or MEMORY_ABSENT.
int link_chip_memory(const Machine *machine, const Link *link, const KernelSchedule *writer);

// The length of a kernel's work along an axis of its result, or 0 if that axis cannot be cut into stripes.
int64_t stripe_axis_length(const KernelSchedule *kernel, int axis);
// Follows stripes along the reader's `*axis` back through the link, and makes that the writer's axis. False if the
// stripes of the two do not match.
bool link_follow_axis(Link *link, const KernelSchedule *writer, const KernelSchedule *reader, int *axis);

// The bytes that a link takes on the chip, with so many indices of its axis.
int64_t link_bytes(const Machine *machine, const Link *link, int64_t count);
// Gives the link's steps their homes for one stripe. On the chip, `buffer` holds that `range` of the link's axis, and
// only that part of the homes may be used. False if the writer cannot write the layout that the reader needs.
bool link_set_homes(const Machine *machine, const Link *link, Area *buffer, IndexRange range);
// Gives them back the homes that the plan has for them.
void link_restore_homes(const Link *link);
// Gemm.resident_rows, for a product that reads that range of the link in the stage.
IndexRange link_resident_rows(const Link *link, IndexRange range);
