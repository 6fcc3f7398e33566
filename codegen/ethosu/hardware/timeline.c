// The timeline of a command stream, as a flow: between two events the kernel, the fetch of commands and the DMA each
// go at a steady share of their full speed. The fetch takes what the kernel leaves of its port, and comes before the
// DMA. The DMA takes what the kernel leaves too, but half of a port in any case, and the kernel then slows down.
#include "codegen/ethosu/hardware/timeline.h"

#include <math.h>

enum { PREFETCH_BYTES = 256, WORD_BYTES = 4 };

// Less work than this, in cycles, is what rounding has left over.
static const double NEGLIGIBLE = 1e-4;
// Likewise for a share of a port.
static const double ROUNDING = 1e-9;

// Two users that both want all of a port take turns.
static const double FAIR_SHARE = 0.5;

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

// The kernel that runs now, or NULL. It lowers `*until` to the start of one that is yet to run.
static EthosuLoad *running_kernel(EthosuTimeline *timeline, double *until) {
    for (int i = 0; i < ETHOSU_KERNELS_IN_FLIGHT; i++) {
        EthosuLoad *load = &timeline->kernels[i];
        if (load->time.end <= timeline->now) continue;
        if (load->time.start <= timeline->now) return load;
        *until = MIN(*until, load->time.start);
        break;
    }
    return NULL;
}

// The share of its full speed that a user of the ports reaches, if it may take so much of each.
static double speed_within(const double wanted[ETHOSU_PORT_COUNT], const double allowed[ETHOSU_PORT_COUNT]) {
    double speed = 1;
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        if (wanted[port] > allowed[port] + ROUNDING) speed = MIN(speed, allowed[port] / wanted[port]);
    return speed;
}

// Puts off the end of the running kernel, and the kernel that follows it.
static void delay_kernels(EthosuTimeline *timeline, EthosuLoad *running, double cycles) {
    running->time.end += cycles;
    for (EthosuLoad *next = running + 1; next < timeline->kernels + ETHOSU_KERNELS_IN_FLIGHT; next++) {
        double overrun = MAX(running->time.end - next->time.start, 0);
        next->time.start += overrun;
        next->time.end += overrun;
    }
}

static void retire_transfer(EthosuTimeline *timeline) {
    if (timeline->transfers[0].record) timeline->transfers[0].record->end = timeline->now;
    timeline->transfer_count--;
    memmove(timeline->transfers, timeline->transfers + 1, (size_t)timeline->transfer_count * sizeof(EthosuTransfer));
}

// The share of its full speed at which each user of the ports goes.
typedef struct Speeds {
    double kernel, fetch, dma;
} Speeds;

// `kernel` and `transfer` are NULL if none is under way.
static Speeds share_ports(const EthosuTimeline *timeline, const EthosuLoad *kernel, const EthosuTransfer *transfer) {
    static const double IDLE[ETHOSU_PORT_COUNT] = {0};
    const double *kernel_share = kernel ? kernel->share : IDLE, *dma_share = transfer ? transfer->share : IDLE;
    EthosuPortId constants_port = timeline->system->constants_port;
    Speeds speeds = {0};
    if (timeline->unfetched > NEGLIGIBLE)
        speeds.fetch = MIN(MAX(1 - kernel_share[constants_port], 0), timeline->fetch_share);

    double allowed[ETHOSU_PORT_COUNT];
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++) allowed[port] = MAX(1 - kernel_share[port], FAIR_SHARE);
    allowed[constants_port] = MAX(allowed[constants_port] - speeds.fetch, 0);
    if (transfer) speeds.dma = speed_within(dma_share, allowed);

    for (int port = 0; port < ETHOSU_PORT_COUNT; port++) allowed[port] = 1 - speeds.dma * dma_share[port];
    allowed[constants_port] -= speeds.fetch;
    speeds.kernel = speed_within(kernel_share, allowed);
    return speeds;
}

// Lets time pass until `limit`, or until no more than `backlog` of the commands is unfetched, or until some speed
// changes.
static void step(EthosuTimeline *timeline, double limit, double backlog) {
    double until = limit;
    EthosuLoad *kernel = running_kernel(timeline, &until);
    EthosuTransfer *transfer = timeline->transfer_count ? &timeline->transfers[0] : NULL;
    if (transfer && transfer->ready > timeline->now) {
        until = MIN(until, transfer->ready);
        transfer = NULL;
    }
    Speeds speeds = share_ports(timeline, kernel, transfer);
    double kernel_done = kernel ? timeline->now + (kernel->time.end - timeline->now) / speeds.kernel : INFINITY;
    until = MIN(until, kernel_done);
    if (speeds.fetch > 0) until = MIN(until, timeline->now + (timeline->unfetched - backlog) / speeds.fetch);
    if (transfer && speeds.dma > 0) until = MIN(until, timeline->now + transfer->left / speeds.dma);

    // Late in an absurdly long stream, what is left may be too little to move the clock. It must still get done.
    if (until <= timeline->now) until = nextafter(timeline->now, INFINITY);
    double elapsed = until - timeline->now;
    timeline->now = until;
    if (kernel && speeds.kernel < 1) delay_kernels(timeline, kernel, elapsed * (1 - speeds.kernel));
    if (kernel && until >= kernel_done) kernel->time.end = until; // whatever rounding has made of it
    timeline->unfetched = MAX(timeline->unfetched - elapsed * speeds.fetch, 0);
    if (transfer && speeds.dma > 0) {
        transfer->left -= elapsed * speeds.dma;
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
        .fetch_share = fetch_cycles(system, 1) / ethosu_command_byte_cycles(system),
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
    if (unfinished >= ETHOSU_KERNELS_IN_FLIGHT) return;
    const EthosuLoad *awaited = &timeline->kernels[ETHOSU_KERNELS_IN_FLIGHT - 1 - unfinished];
    while (timeline->now < awaited->time.end) step(timeline, INFINITY, 0);
}

void ethosu_timeline_wait_dmas(EthosuTimeline *timeline, int unfinished) {
    while (timeline->transfer_count > unfinished) step(timeline, INFINITY, 0);
}

double ethosu_timeline_finish(EthosuTimeline *timeline) {
    ethosu_timeline_wait_dmas(timeline, 0);
    ethosu_timeline_wait_kernels(timeline, 0);
    return timeline->now;
}
