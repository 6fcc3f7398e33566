// Works out the pace of each step of a cascade from the rows that later steps need.
//
// It goes backwards from the last step, which computes one stripe in each round. A step that feeds a later one must
// compute rows as fast as that one's stride uses them, which gives its ratio. It must also be ahead by the rows that
// the later one's window reaches beyond its stripe, which gives its lead. The same test keeps a step from overwriting
// rows that an earlier one has still to read. The cascade ends at the first step for which no one pace satisfies all
// its readers.
#include "codegen/ethosu/schedule/cascade.h"

#include <limits.h>

#include "codegen/ethosu/generation.h"

enum { MAX_RATIO = 1 << 10 };

// Row r of a step's result goes with `span` rows of a buffer from `first + r * stride`. In an upward cascade, rows
// are counted from the other end.
typedef struct RowMapping {
    int64_t first;
    int stride, span;
} RowMapping;

static const Step *step_at(const Cascade *cascade, int index) {
    return &cascade->program->steps.items[index];
}

static int height_of(const Step *step) {
    return step->maps[ETHOSU_OFM].size.height;
}

static bool can_be_striped(const Step *step) {
    if (!step->call || height_of(step) == 1 || step->call->kind == NATIVE_GATHER) return false;
    // The stripe of a resize must begin within its input.
    if (step->call->kind == NATIVE_RESIZE)
        return sampled_input(&step->call->sampling_y, height_of(step) - 1) < step->maps[ETHOSU_IFM].size.height;
    // A stripe must not lie wholly in the padding, nor begin between two copies of a row.
    if (MAX(step->y.pad_before, step->y.pad_after) >= window_span(&step->y)) return false;
    return !step->call->upscale ||
           (step->call->upscale == NATIVE_UPSCALE_NEAREST && !step->y.pad_before && height_of(step) % 2 == 0);
}

static bool is_row_by_row(const Step *step, const FeatureMap *map) {
    return map->size.height > 1 && map_has_rows(map) && !step_uses_whole(step, (EthosuMapRole)(map - step->maps)) &&
           !(step->call->upscale && map == &step->maps[ETHOSU_IFM]);
}

static RowMapping row_mapping(const Cascade *cascade, const Step *step, const FeatureMap *map) {
    RowMapping rows = {.first = map->offset / map->stride_y, .stride = 1, .span = 1};
    if (map == &step->maps[ETHOSU_IFM])
        rows = (RowMapping){
            .first = rows.first - step->y.pad_before, .stride = step->y.stride, .span = window_span(&step->y)};
    if (cascade->is_upward) rows.first = -(rows.first + (int64_t)(height_of(step) - 1) * rows.stride + rows.span);
    return rows;
}

// These two give the rows that a step uses in round 0, less those that depend on the stripe.
static int64_t first_row(RowMapping rows, Pace pace) {
    return rows.first + (int64_t)pace.lead * rows.stride;
}

static int64_t end_row(RowMapping rows, Pace pace) {
    return first_row(rows, pace) - rows.stride + rows.span;
}

// Makes `pace` such that a step is done with the rows of `map` before a later step's `other` comes to them.
static bool keep_ahead(const Cascade *cascade, int index, const FeatureMap *map, int later, const FeatureMap *other,
                       Pace *pace) {
    const Step *step = step_at(cascade, index), *later_step = step_at(cascade, later);
    if (!is_row_by_row(step, map) || !is_row_by_row(later_step, other) || map->stride_y != other->stride_y)
        return false;
    RowMapping own = row_mapping(cascade, step, map), theirs = row_mapping(cascade, later_step, other);
    Pace their_pace = cascade->paces[cascade->last - later];
    int ratio = their_pace.ratio * theirs.stride / own.stride;
    if (ratio * own.stride != their_pace.ratio * theirs.stride || (pace->ratio && pace->ratio != ratio)) return false;
    int64_t lead = -floor_div(own.first - end_row(theirs, their_pace), own.stride);
    *pace = (Pace){.ratio = ratio, .lead = (int)MAX(lead, pace->lead)};
    return ratio <= MAX_RATIO && lead <= ETHOSU_MAX_LENGTH && lead >= -ETHOSU_MAX_LENGTH;
}

// Returns false if the step has nothing to do with the later ones, or cannot keep pace with them.
static bool find_pace(const Cascade *cascade, int index, Pace *pace) {
    const Step *step = step_at(cascade, index);
    *pace = (Pace){.lead = INT_MIN};
    step_each_map(map, step) {
        for (int later = index + 1; later <= MIN(cascade->last, map->buffer->last); later++) {
            const Step *later_step = step_at(cascade, later);
            step_each_map(other, later_step) {
                bool is_written = map == &step->maps[ETHOSU_OFM] || other == &later_step->maps[ETHOSU_OFM];
                if (other->buffer == map->buffer && is_written && !keep_ahead(cascade, index, map, later, other, pace))
                    return false;
            }
        }
    }
    return pace->ratio > 0;
}

static Ring find_ring(const Cascade *cascade, int index) {
    const FeatureMap *made = &step_at(cascade, index)->maps[ETHOSU_OFM];
    const Buffer *buffer = made->buffer;
    if (buffer->first != index || buffer->last > cascade->last || buffer->last == index) return (Ring){0};
    int64_t begin = INT64_MAX, end = INT64_MIN;
    for (int user = index; user <= buffer->last; user++) {
        const Step *step = step_at(cascade, user);
        step_each_map(map, step) {
            if (map->buffer != buffer) continue;
            if (step->is_sideways && ethosu_generation(cascade->program->system->config)->has_no_column_tiles)
                return (Ring){0};
            begin = MIN(begin, first_row(row_mapping(cascade, step, map), cascade->paces[cascade->last - user]));
            end = MAX(end, end_row(row_mapping(cascade, step, map), cascade->paces[cascade->last - user]));
        }
    }
    return (Ring){.buffer = buffer,
                  .row_bytes = made->stride_y,
                  .ratio = cascade->paces[cascade->last - index].ratio,
                  .overlap = (int)(end - begin)};
}

Cascade cascade_ending_at(const Program *program, int last, int most, bool is_upward) {
    Cascade cascade = {.program = program, .last = last, .is_upward = is_upward, .first_even = -1};
    for (; cascade.count < MIN(most, MAX_CASCADE); cascade.count++) {
        int index = last - cascade.count;
        const Step *step = step_at(&cascade, index);
        Pace pace = {.ratio = 1};
        if (!can_be_striped(step) || (index < last && !find_pace(&cascade, index, &pace))) break;
        if (step->call->upscale) {
            pace.lead += pace.lead & 1;
            if (pace.ratio % 2) cascade.first_even = MAX(cascade.first_even, index);
        }
        cascade.paces[cascade.count] = pace;
        cascade.rings[cascade.count] = find_ring(&cascade, index);
    }
    return cascade;
}

static void step_rounds(const Cascade *cascade, int step, int stripe, int *begin, int *end) {
    Pace pace = cascade->paces[cascade->last - step];
    int64_t rate = (int64_t)pace.ratio * stripe;
    *begin = (int)floor_div(-pace.lead, rate) + 1;
    *end = 1 - (int)floor_div(pace.lead - height_of(step_at(cascade, step)), rate);
}

void cascade_rounds(const Cascade *cascade, int first, int stripe, int *begin, int *end) {
    step_rounds(cascade, cascade->last, stripe, begin, end);
    for (int step = first; step < cascade->last; step++) {
        int own_begin, own_end;
        step_rounds(cascade, step, stripe, &own_begin, &own_end);
        *begin = MIN(*begin, own_begin);
        *end = MAX(*end, own_end);
    }
}

static int rows_done(const Cascade *cascade, int step, int stripe, int round) {
    Pace pace = cascade->paces[cascade->last - step];
    return (int)clamp((int64_t)pace.ratio * stripe * round + pace.lead, 0, height_of(step_at(cascade, step)));
}

Part cascade_part(const Cascade *cascade, int step, int stripe, int round) {
    Part part = step_whole(step_at(cascade, step));
    int before = rows_done(cascade, step, stripe, round - 1), after = rows_done(cascade, step, stripe, round);
    return (Part){
        .row = cascade->is_upward ? part.rows - after : before, .rows = after - before, .channels = part.channels};
}

Consumed cascade_consumed_input(const Cascade *cascade, int first) {
    Consumed consumed = {.step = -1};
    const FeatureMap *result = &step_at(cascade, cascade->last)->maps[ETHOSU_OFM];
    if (result->buffer->first < first || !map_has_rows(result)) return consumed;
    int64_t most = 0;
    for (int index = first; index <= cascade->last; index++) {
        const Step *step = step_at(cascade, index);
        step_each_map(map, step) {
            const Buffer *buffer = map->buffer;
            if (buffer->region != result->buffer->region || buffer->first >= first || buffer->last != index ||
                buffer->bytes <= most || map->size.height == 1 || !map_has_rows(map) ||
                step_uses_whole(step, (EthosuMapRole)(map - step->maps)))
                continue;
            most = buffer->bytes;
            consumed = (Consumed){.step = index, .role = (EthosuMapRole)(map - step->maps)};
        }
    }
    return consumed;
}

// Both change at a steady rate, so together they are largest when the result is begun or finished.
int64_t cascade_shared_bytes(const Cascade *cascade, Consumed input, int stripe) {
    if (input.step < 0) return 0;
    const Buffer *result = step_at(cascade, cascade->last)->maps[ETHOSU_OFM].buffer;
    const Step *reader = step_at(cascade, input.step), *writer = step_at(cascade, result->first);
    const FeatureMap *source = &reader->maps[input.role];
    int begin, end;
    step_rounds(cascade, result->first, stripe, &begin, &end);
    const int rounds[] = {begin, begin + 1, end - 2, end - 1};
    int64_t shared = MIN(source->buffer->bytes, result->bytes);
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        int round = (int)clamp(rounds[i], begin, end - 1);
        int done = rows_done(cascade, input.step, stripe, round - (reader >= writer));
        int64_t freed = source->buffer->bytes;
        if (done < height_of(reader))
            freed = step_part_used(reader, input.role, (Part){.row = done, .rows = 1}).row * source->stride_y;
        int unwritten = height_of(writer) - rows_done(cascade, result->first, stripe, round);
        shared = MIN(shared, freed + unwritten * writer->maps[ETHOSU_OFM].stride_y);
    }
    return shared;
}
