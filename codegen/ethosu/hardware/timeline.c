// The timeline of a command stream. Kernels come first on a port, then the fetch of commands, then DMA.
#include "codegen/ethosu/hardware/timeline.h"

#include <math.h>

enum { PREFETCH_BYTES = 256, WORD_BYTES = 4 };

// Less work than this, in cycles, is what rounding has left over.
static const double NEGLIGIBLE = 1e-4;

static double fetch_cycles(const EthosuSystem *system, double bytes) {
    return bytes / system->ports[system->constants_port].bytes_per_cycle;
}

static void add_traffic(EthosuTimeline *timeline, const EthosuCost *cost) {
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++) {
        timeline->ports[port].busy += cost->ports[port].busy;
        timeline->ports[port].beats[ETHOSU_READ] += cost->ports[port].beats[ETHOSU_READ];
        timeline->ports[port].beats[ETHOSU_WRITE] += cost->ports[port].beats[ETHOSU_WRITE];
    }
}

// Finds the share of each port that the kernels leave now. Returns when that next changes.
static double spare_shares(const EthosuTimeline *timeline, double spare[ETHOSU_PORT_COUNT]) {
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++) spare[port] = 1;
    for (int i = 0; i < ETHOSU_KERNELS_IN_FLIGHT; i++) {
        const EthosuLoad *load = &timeline->kernels[i];
        if (load->time.end <= timeline->now) continue;
        if (load->time.start > timeline->now) return load->time.start;
        for (int port = 0; port < ETHOSU_PORT_COUNT; port++) spare[port] = MAX(1 - load->share[port], 0);
        return load->time.end;
    }
    return INFINITY;
}

static double transfer_speed(const EthosuTransfer *transfer, const double spare[ETHOSU_PORT_COUNT]) {
    double speed = 1;
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        if (transfer->share[port] > 0) speed = MIN(speed, spare[port] / transfer->share[port]);
    return speed;
}

static void retire_transfer(EthosuTimeline *timeline) {
    if (timeline->transfers[0].record) timeline->transfers[0].record->end = timeline->now;
    timeline->transfer_count--;
    memmove(timeline->transfers, timeline->transfers + 1, (size_t)timeline->transfer_count * sizeof(EthosuTransfer));
}

// Lets time pass until `limit`, or until no more than `backlog` of the commands is unfetched, or until some rate
// changes.
static void step(EthosuTimeline *timeline, double limit, double backlog) {
    double spare[ETHOSU_PORT_COUNT];
    double until = spare_shares(timeline, spare);
    until = MIN(until, limit);

    double fetch_speed = 0, dma_speed = 0;
    if (timeline->unfetched > NEGLIGIBLE) {
        fetch_speed = spare[timeline->system->constants_port];
        spare[timeline->system->constants_port] = 0;
        if (fetch_speed > 0) until = MIN(until, timeline->now + (timeline->unfetched - backlog) / fetch_speed);
    }
    EthosuTransfer *transfer = timeline->transfer_count ? &timeline->transfers[0] : NULL;
    if (transfer && transfer->ready > timeline->now) {
        until = MIN(until, transfer->ready);
    } else if (transfer) {
        dma_speed = transfer_speed(transfer, spare);
        if (dma_speed > 0) until = MIN(until, timeline->now + transfer->left / dma_speed);
    }

    // Late in an absurdly long stream, what is left may be too little to move the clock. It must still get done.
    if (until <= timeline->now) until = nextafter(timeline->now, INFINITY);
    double elapsed = until - timeline->now;
    timeline->now = until;
    timeline->unfetched = MAX(timeline->unfetched - elapsed * fetch_speed, 0);
    if (dma_speed > 0) {
        transfer->left -= elapsed * dma_speed;
        if (transfer->left <= NEGLIGIBLE) retire_transfer(timeline);
    }
}

static void advance_to(EthosuTimeline *timeline, double time) {
    while (timeline->now < time) step(timeline, time, 0);
}

EthosuTimeline ethosu_timeline_start(const EthosuSystem *system) {
    return (EthosuTimeline){
        .system = system,
        .now = system->ports[system->constants_port].latency[ETHOSU_READ],
        .unfetched = fetch_cycles(system, PREFETCH_BYTES),
    };
}

void ethosu_timeline_words(EthosuTimeline *timeline, int words) {
    const EthosuSystem *system = timeline->system;
    double bytes = (double)words * WORD_BYTES, cycles = fetch_cycles(system, bytes);
    timeline->ports[system->constants_port].beats[ETHOSU_READ] += bytes / system->config->beat_bytes;
    timeline->ports[system->constants_port].busy += cycles;

    // The words have arrived once what is still to fetch lies wholly beyond them.
    double earliest = timeline->now + words, whole_buffer = fetch_cycles(system, PREFETCH_BYTES);
    timeline->unfetched += cycles;
    while (timeline->unfetched > whole_buffer + NEGLIGIBLE) step(timeline, INFINITY, whole_buffer);
    advance_to(timeline, earliest);
}

EthosuInterval ethosu_timeline_kernel(EthosuTimeline *timeline, const EthosuCost *cost, int blockdep) {
    ethosu_timeline_wait_kernels(timeline, ETHOSU_KERNELS_IN_FLIGHT - 1);
    EthosuLoad previous = timeline->kernels[1];
    double overlap = blockdep ? MIN(previous.drain, cost->fill) : 0;
    double start = MAX(timeline->now, previous.time.end - overlap);

    // Overlap hides waiting, but gives no port more time.
    EthosuLoad load = {.time = {MAX(start, previous.time.end), start + cost->cycles}, .drain = cost->drain};
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        load.time.end = MAX(load.time.end, load.time.start + cost->ports[port].busy);
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        load.share[port] = cost->ports[port].busy / (load.time.end - load.time.start);

    timeline->kernels[0] = previous;
    timeline->kernels[1] = load;
    add_traffic(timeline, cost);
    return load.time;
}

void ethosu_timeline_dma(EthosuTimeline *timeline, const EthosuCost *cost, EthosuInterval *record) {
    ethosu_timeline_wait_dmas(timeline, timeline->system->config->dmas_in_flight - 1);
    EthosuTransfer transfer = {
        .record = record, .ready = timeline->now + cost->fill, .left = cost->cycles - cost->fill};
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        transfer.share[port] = transfer.left > 0 ? cost->ports[port].busy / transfer.left : 0;
    if (record) record->start = timeline->now;
    ASSERT(timeline->transfer_count < ETHOSU_MAX_DMAS_IN_FLIGHT);
    timeline->transfers[timeline->transfer_count++] = transfer;
    add_traffic(timeline, cost);
}

void ethosu_timeline_wait_kernels(EthosuTimeline *timeline, int unfinished) {
    if (unfinished < ETHOSU_KERNELS_IN_FLIGHT)
        advance_to(timeline, timeline->kernels[ETHOSU_KERNELS_IN_FLIGHT - 1 - unfinished].time.end);
}

void ethosu_timeline_wait_dmas(EthosuTimeline *timeline, int unfinished) {
    while (timeline->transfer_count > unfinished) step(timeline, INFINITY, 0);
}

double ethosu_timeline_finish(EthosuTimeline *timeline) {
    ethosu_timeline_wait_dmas(timeline, 0);
    ethosu_timeline_wait_kernels(timeline, 0);
    return timeline->now;
}
