// Decides how long before its use each chunk of weights gets its room in SRAM.
//
// A load that starts early hides its time behind earlier kernels, but holds SRAM all that while. Loads run one at a
// time and in order, in the cycles that kernels leave idle on the ports, so the clock here counts only those cycles. A
// pass forwards starts each load as soon as there is room, and so finds the waits that cannot be avoided. A pass
// backwards then starts each load as late as adds no wait, which leaves the packer as much freedom as it can have.
#include "codegen/ethosu/schedule/prefetch_plan.h"

#include "codegen/ethosu/schedule/estimate.h"

// A load is given this many times its expected cycles, since this clock is coarser than the timing model's.
static const double LOAD_TIME_MARGIN = 1.1;

struct PrefetchPlan {
    Plan *plan;
    int64_t *used_bytes;     // at each launch, if every load comes at the last moment
    double *idle_dma_cycles; // that each launch leaves to loads
    double busy_cycles;      // the rest of the launches' time
    double *load_cycles;     // of each load
};

static bool has_room(const Plan *plan, const int64_t *used_bytes, int now, const Load *load, int64_t room) {
    return plan->launches.items[now].step->call && used_bytes[now] + (int64_t)load->bytes.size <= room;
}

static void add_use(int64_t *used_bytes, const Load *load, int first, int last) {
    for (int now = first; now <= last; now++) used_bytes[now] += (int64_t)load->bytes.size;
}

// Lets an earlier load of the same chunk serve this one's launches too, if there is room between the two.
static bool keep_for(Plan *plan, int64_t *used_bytes, Load *earlier, Load *load) {
    for (int now = earlier->last_use + 1; now < load->first_use; now++)
        if (!has_room(plan, used_bytes, now, load, plan->schedule.budget)) return false;
    add_use(used_bytes, load, earlier->last_use + 1, load->first_use - 1);
    for (int now = load->first_use; now <= load->last_use; now++) {
        Launch *launch = &plan->launches.items[now];
        int dropped = (int)(load - plan->loads.items), kept = (int)(earlier - plan->loads.items);
        if (launch->load == dropped) launch->load = kept;
        if (launch->scales_load == dropped) launch->scales_load = kept;
    }
    earlier->last_use = MAX(earlier->last_use, load->last_use);
    load->bytes.size = 0;
    return true;
}

static void keep_chunks(Plan *plan, int64_t *used_bytes) {
    Map newest = {0};
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        Load *earlier = map_get(&newest, load->bytes.data);
        if (!earlier || !keep_for(plan, used_bytes, earlier, load))
            map_put(plan->arena, &newest, load->bytes.data, load);
    }
}

PrefetchPlan *prefetch_plan_create(Plan *plan) {
    const EthosuSystem *system = plan->program->system;
    int count = plan->launches.count;
    PrefetchPlan *prefetch = NEW(plan->arena, PrefetchPlan);
    *prefetch = (PrefetchPlan){
        .plan = plan,
        .used_bytes = memory_use(plan->arena, plan->blocks, plan->block_count, count, ETHOSU_ALIGNMENT),
        .idle_dma_cycles = NEW_ARRAY(plan->arena, double, count),
        .load_cycles = NEW_ARRAY(plan->arena, double, plan->loads.count),
    };
    vec_each(load, &plan->loads) {
        if (load_is_chunk(load)) add_use(prefetch->used_bytes, load, load->first_use, load->last_use);
    }
    keep_chunks(plan, prefetch->used_bytes);

    LoadRate rate = load_rate(system);
    for (int now = 0; now < count; now++) {
        const EthosuCost *cost = &plan->launches.items[now].cost;
        double port_busy = cost->ports[system->constants_port].busy + KERNEL_COMMAND_BYTES * rate.port_byte_cycles;
        prefetch->idle_dma_cycles[now] =
            bytes_loadable(&rate, cost->cycles, port_busy, cost->ports[system->fast_port].busy) * rate.byte_cycles;
        prefetch->busy_cycles += cost->cycles - prefetch->idle_dma_cycles[now];
    }
    for (int i = 0; i < plan->loads.count; i++) {
        double bytes = (double)plan->loads.items[i].bytes.size;
        prefetch->load_cycles[i] =
            bytes > 0 ? rate.transfer_cycles + (bytes + DMA_COMMAND_BYTES) * rate.byte_cycles : 0;
    }
    return prefetch;
}

// Returns for each load the first launch at which it can start.
static int *earliest_starts(const PrefetchPlan *prefetch, int64_t room, int horizon) {
    const Plan *plan = prefetch->plan;
    int64_t *used_bytes = COPY_ARRAY(plan->arena, int64_t, prefetch->used_bytes, plan->launches.count);
    int *starts = NEW_ARRAY(plan->arena, int, plan->loads.count), start = 0;
    for (int i = 0; i < plan->loads.count; i++) {
        const Load *load = &plan->loads.items[i];
        if (load_is_chunk(load)) {
            int bound = MAX(start, load->first_use - horizon);
            for (start = load->first_use; start > bound && has_room(plan, used_bytes, start - 1, load, room);) start--;
            add_use(used_bytes, load, start, load->first_use - 1);
        } else if (load->bytes.size) {
            start = MAX(start, load->start);
        }
        starts[i] = start;
    }
    return starts;
}

// Returns when each launch begins, on the clock of idle cycles.
static double *launch_times(const PrefetchPlan *prefetch, const int *starts) {
    const Plan *plan = prefetch->plan;
    double *times = NEW_ARRAY(plan->arena, double, plan->launches.count), loaded = 0;
    for (int now = 1, next = 0; now < plan->launches.count; now++) {
        times[now] = times[now - 1] + prefetch->idle_dma_cycles[now - 1];
        for (; next < plan->loads.count && plan->loads.items[next].first_use == now; next++) {
            loaded = MAX(loaded, times[starts[next]]) + prefetch->load_cycles[next];
            times[now] = MAX(times[now], loaded);
        }
    }
    return times;
}

double prefetch_plan_blocks(const PrefetchPlan *prefetch, int64_t room, int horizon, Allocation *blocks) {
    const Plan *plan = prefetch->plan;
    int *starts = earliest_starts(prefetch, room, horizon);
    const double *times = launch_times(prefetch, starts);
    int start = plan->launches.count - 1;
    double latest = times[start];
    for (int i = plan->loads.count - 1; i >= 0; i--) {
        const Load *load = &plan->loads.items[i];
        if (!load->bytes.size) continue;
        latest =
            MAX(MIN(latest, times[load->first_use]) - LOAD_TIME_MARGIN * prefetch->load_cycles[i], times[starts[i]]);
        while (start > starts[i] && (start >= load->first_use || times[start] > latest)) start--;
        starts[i] = start;
        ASSERT(start <= load->first_use);
    }
    for (int i = 0; i < plan->loads.count; i++) {
        const Load *load = &plan->loads.items[i];
        if (load_is_chunk(load))
            *blocks++ = (Allocation){.size = (int64_t)load->bytes.size, .first = starts[i], .last = load->last_use};
    }
    return prefetch->busy_cycles + times[plan->launches.count - 1];
}
