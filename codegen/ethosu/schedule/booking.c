// Loads go one at a time, in the time that kernels leave on the ports. So the clock here counts only that time. A pass
// forwards starts each load as soon as there is room, and finds the waits that cannot be avoided. A pass backwards then
// starts each as late as adds none, which leaves the packer as much freedom as it can have.
#include "codegen/ethosu/schedule/booking.h"

#include "codegen/ethosu/schedule/estimate.h"

static const double CAUTION = 1.1; // how much longer than expected a load may take

struct Booking {
    Plan *plan;
    int64_t *use;     // at each launch, if every load comes at the last moment
    double *leisure;  // the time that each launch leaves to loads
    double busy;      // the rest of their time
    double *duration; // of each load
};

static bool has_room(const Plan *plan, const int64_t *use, int now, const Load *load, int64_t room) {
    return plan->launches.items[now].step->call && use[now] + (int64_t)load->bytes.size <= room;
}

static void add_use(int64_t *use, const Load *load, int first, int last) {
    for (int now = first; now <= last; now++) use[now] += (int64_t)load->bytes.size;
}

// Lets an earlier load of the same chunk serve this one's launches too, if there is room between the two.
static bool keep_for(Plan *plan, int64_t *use, Load *earlier, Load *load) {
    for (int now = earlier->last_use + 1; now < load->first_use; now++)
        if (!has_room(plan, use, now, load, plan->schedule.budget)) return false;
    add_use(use, load, earlier->last_use + 1, load->first_use - 1);
    for (int now = load->first_use; now <= load->last_use; now++) {
        Launch *launch = &plan->launches.items[now];
        if (launch->load == load - plan->loads.items) launch->load = (int)(earlier - plan->loads.items);
    }
    earlier->last_use = MAX(earlier->last_use, load->last_use);
    load->bytes.size = 0;
    return true;
}

static void keep_chunks(Plan *plan, int64_t *use) {
    Map newest = {0};
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        Load *earlier = map_get(&newest, load->bytes.data);
        if (!earlier || !keep_for(plan, use, earlier, load)) map_put(plan->arena, &newest, load->bytes.data, load);
    }
}

Booking *booking_create(Plan *plan) {
    const EthosuSystem *system = plan->program->system;
    int count = plan->launches.count;
    Booking *booking = NEW(plan->arena, Booking);
    *booking = (Booking){
        plan,
        .use = memory_use(plan->arena, plan->blocks, plan->block_count, count, ETHOSU_ALIGNMENT),
        .leisure = NEW_ARRAY(plan->arena, double, count),
        .duration = NEW_ARRAY(plan->arena, double, plan->loads.count),
    };
    vec_each(load, &plan->loads) {
        if (load_is_chunk(load)) add_use(booking->use, load, load->first_use, load->last_use);
    }
    keep_chunks(plan, booking->use);

    LoadRate rate = load_rate(system);
    for (int now = 0; now < count; now++) {
        const EthosuCost *cost = &plan->launches.items[now].cost;
        double port_busy = cost->ports[system->constants_port].busy + KERNEL_COMMAND_BYTES * rate.byte_cycles;
        booking->leisure[now] =
            load_leisure(&rate, cost->cycles, port_busy, cost->ports[system->fast_port].busy) * rate.byte_cycles;
        booking->busy += cost->cycles - booking->leisure[now];
    }
    for (int i = 0; i < plan->loads.count; i++) {
        double bytes = (double)plan->loads.items[i].bytes.size;
        booking->duration[i] = bytes > 0 ? rate.transfer_cycles + (bytes + DMA_COMMAND_BYTES) * rate.byte_cycles : 0;
    }
    return booking;
}

// For each load, the first launch at which it can start.
static int *earliest_starts(const Booking *booking, int64_t room, int horizon) {
    const Plan *plan = booking->plan;
    int64_t *use = COPY_ARRAY(plan->arena, int64_t, booking->use, plan->launches.count);
    int *starts = NEW_ARRAY(plan->arena, int, plan->loads.count), start = 0;
    for (int i = 0; i < plan->loads.count; i++) {
        const Load *load = &plan->loads.items[i];
        if (load_is_chunk(load)) {
            int bound = MAX(start, load->first_use - horizon);
            for (start = load->first_use; start > bound && has_room(plan, use, start - 1, load, room);) start--;
            add_use(use, load, start, load->first_use - 1);
        } else if (load->bytes.size) {
            start = MAX(start, load->start);
        }
        starts[i] = start;
    }
    return starts;
}

// When each launch begins.
static double *launch_times(const Booking *booking, const int *starts) {
    const Plan *plan = booking->plan;
    double *times = NEW_ARRAY(plan->arena, double, plan->launches.count), loaded = 0;
    for (int now = 1, next = 0; now < plan->launches.count; now++) {
        times[now] = times[now - 1] + booking->leisure[now - 1];
        for (; next < plan->loads.count && plan->loads.items[next].first_use == now; next++) {
            loaded = MAX(loaded, times[starts[next]]) + booking->duration[next];
            times[now] = MAX(times[now], loaded);
        }
    }
    return times;
}

double booking_blocks(const Booking *booking, int64_t room, int horizon, Allocation *blocks) {
    const Plan *plan = booking->plan;
    int *starts = earliest_starts(booking, room, horizon);
    const double *times = launch_times(booking, starts);
    int start = plan->launches.count - 1;
    double latest = times[start];
    for (int i = plan->loads.count - 1; i >= 0; i--) {
        const Load *load = &plan->loads.items[i];
        if (!load->bytes.size) continue;
        latest = MAX(MIN(latest, times[load->first_use]) - CAUTION * booking->duration[i], times[starts[i]]);
        while (start > starts[i] && (start >= load->first_use || times[start] > latest)) start--;
        starts[i] = start;
    }
    for (int i = 0; i < plan->loads.count; i++) {
        const Load *load = &plan->loads.items[i];
        if (load_is_chunk(load)) *blocks++ = (Allocation){(int64_t)load->bytes.size, starts[i], load->last_use};
    }
    return booking->busy + times[plan->launches.count - 1];
}
