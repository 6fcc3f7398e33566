// The decoder reads each weight as a *value*: an index into a palette of up to 32 common weights, or an offset past
// that palette. Values are written in a Golomb-Rice code, whose divisor may change at the start of any *slice*. Zeros
// may be left out, and the lengths of their runs written in a second Rice code. A *section* is the slices that share a
// palette and that choice about zeros.
//
// The search works from the outside in. It costs each step of 32 weights with runs and without, and finds the cheapest
// path through those two choices by Viterbi's algorithm, where changing costs a header. That gives the sections. Each
// section takes the palette size that suits its histogram. A second pass of Viterbi's algorithm, over all 13 ways to
// write a value at once in the lanes of a vector, then cuts it into slices.
#include "codegen/ethosu/weights/plan.h"

#include <stdlib.h>

enum {
    // The ways to write a value, costed side by side: Rice with 0 to 5 remainder bits, the same truncated, and raw.
    LANES = 16,
    DIVISORS = 6,
    RAW_LANE = 2 * DIVISORS,
    RUN_DIVISORS = 4,
    IMPOSSIBLE = 1000, // the cost of a value that a lane cannot write

    MAX_DIRECT_OFFSET = 31,
    SLICE_BITS = 29,   // a header, and the half chunk that the end of a slice wastes
    PALETTE_BITS = 13, // before the entries
    SLICE_STEP = 32,   // slices start at multiples of this many values
    SECTION_STEP = 32, // and sections at multiples of this many weights
};

typedef int16_t Costs __attribute__((vector_size(LANES * sizeof(int16_t)), aligned(sizeof(int16_t))));

// ---- Palettes

typedef struct Frequency {
    uint32_t count;
    uint16_t code;
} Frequency;

// The codes that occur, with the `ranked` commonest in order at the front.
typedef struct Ranking {
    Frequency items[WEIGHT_CODE_COUNT];
    int count, ranked;
} Ranking;

static int raw_bits(const Palette *palette) {
    return palette->size ? bit_length((uint64_t)palette->size - 1) : palette->entry_bits;
}

// A quotient is at most 31, or 2 if truncated.
static inline void cost_value(int value, int raw_width, Costs *costs) {
    const Costs remainders = {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5};
    const Costs limits = {32, 64, 128, 256, 512, 1024, 3, 6, 12, 24, 48, 96};
    const Costs longest = {32, 32, 32, 32, 32, 32, 2, 2, 2, 2, 2, 2};
    Costs values = (Costs){0} + (int16_t)value, unary = 1 + (values * (32 >> remainders) >> 5);
    Costs is_cut = unary > longest, fits = values < limits;
    *costs = (fits & (remainders + ((is_cut & longest) | (~is_cut & unary)))) | (~fits & IMPOSSIBLE);
    if (value >> raw_width == 0) (*costs)[RAW_LANE] = (int16_t)raw_width;
}

// The value of the code that is `rank`-th in frequency.
static inline int palette_value(const Palette *palette, int rank, int code) {
    return rank < palette->size ? rank : code - palette->direct_offset + palette->size;
}

// A palette of the `size` commonest codes. Returns the bits that it and all the values take.
static VECTORISED int64_t try_palette(const Frequency *ranked, int distinct, int size, Palette *palette) {
    *palette = (Palette){.size = size, .direct_offset = MAX_DIRECT_OFFSET};
    int widest = 0, greatest = 0;
    for (int i = 0; i < size; i++) {
        palette->entries[i] = ranked[i].code;
        widest = MAX(widest, ranked[i].code);
    }
    for (int i = size; i < distinct; i++) palette->direct_offset = MIN(palette->direct_offset, ranked[i].code);

    int32_t values[WEIGHT_CODE_COUNT], counts[WEIGHT_CODE_COUNT], total = 0;
    for (int i = 0; i < distinct; i++) {
        values[i] = palette_value(palette, i, ranked[i].code);
        greatest = MAX(greatest, values[i]);
        total += counts[i] = (int32_t)ranked[i].count;
    }
    if (greatest >= WEIGHT_CODE_COUNT) return INT64_MAX;
    palette->entry_bits = MAX(bit_length((uint64_t)(size ? widest : greatest)), 2);

    // Rare large values do not rule a divisor out: they get slices of their own.
    int64_t best = greatest >> raw_bits(palette) ? INT64_MAX : total * raw_bits(palette);
    for (int bits = 0; bits < DIVISORS; bits++) {
        int32_t quotients = 0, longest = greatest >> bits <= 2 ? 1 : WEIGHT_CODE_COUNT;
        for (int i = 0; i < distinct; i++) quotients += counts[i] * MIN(values[i] >> bits, longest);
        best = MIN(best, quotients + total * (1 + bits));
    }
    return best + PALETTE_BITS + (int64_t)size * palette->entry_bits;
}

static void rank_codes(const uint32_t *histogram, int64_t total, Ranking *codes) {
    Frequency *items = codes->items;
    int distinct = 0;
    for (int code = 0; code < WEIGHT_CODE_COUNT; code++) {
        items[distinct] = (Frequency){histogram[code], (uint16_t)code};
        distinct += histogram[code] != 0;
    }
    // Few values among many codes cannot pay for a large palette.
    codes->count = distinct;
    codes->ranked = distinct > 2 * MAX_PALETTE_SIZE && total < 16 * distinct ? 2 : MAX_PALETTE_SIZE;
    for (int i = 1; i < distinct; i++) {
        Frequency entry = items[i];
        int place = MIN(i, codes->ranked);
        items[i] = items[place];
        for (; place > 0 && items[place - 1].count < entry.count; place--) items[place] = items[place - 1];
        items[place] = entry;
    }
    if (distinct == 1) items[1] = items[0]; // a palette has at least two entries
}

static int64_t choose_palette(const Ranking *codes, Palette *best) {
    int64_t least = try_palette(codes->items, codes->count, 0, best);
    for (int size = 2; size <= codes->ranked; size *= 2) {
        Palette palette;
        int64_t bits = try_palette(codes->items, codes->count, MAX(MIN(size, codes->count), 2), &palette);
        if (bits < least) least = bits, *best = palette;
        if (size >= codes->count) break;
    }
    return least;
}

int64_t weight_histogram_bits(const uint32_t histogram[WEIGHT_CODE_COUNT], int64_t total) {
    Ranking codes;
    Palette palette;
    rank_codes(histogram, total, &codes);
    return choose_palette(&codes, &palette);
}

// ---- Slices

// The cheapest lane for each of `count` steps, where a change of lane costs `change` (Viterbi's algorithm).
// Overwrites `steps`, and returns the total.
static VECTORISED int64_t cheapest_path(Costs *steps, int count, int16_t change, uint8_t *path) {
    Costs behind = {0}; // how far each lane is behind the best, up to the cost of joining that
    int64_t total = 0;
    for (int step = 0; step < count; step++) {
        behind += steps[step];
        int16_t lanes[LANES], least = INT16_MAX;
        memcpy(lanes, &behind, sizeof lanes);
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) least = MIN(least, lanes[lane]);
        Costs excess = behind - (int16_t)(least + change);
        steps[step] = behind = (excess & (excess >> 15)) + change;
        total += least;
    }
    for (int step = count - 1, lane = -1; step >= 0; step--) {
        if (lane < 0 || steps[step][lane] == change)
            for (lane = 0; steps[step][lane]; lane++) {
            }
        path[step] = (uint8_t)lane;
    }
    return total;
}

// What a section's palette makes of each code that occurs.
typedef struct Codebook {
    uint16_t values[WEIGHT_CODE_COUNT];
    Costs costs[WEIGHT_CODE_COUNT];
} Codebook;

// Also turns the codes into values.
static VECTORISED void cost_values(uint16_t *restrict codes, int count, const Codebook *book, Costs *steps) {
    for (int start = 0; start < count; start += SLICE_STEP) {
        Costs sum = {0};
        int end = MIN(start + SLICE_STEP, count);
#pragma GCC unroll 4
        for (int i = start; i < end; i++) {
            sum += book->costs[codes[i]];
            codes[i] = book->values[codes[i]];
        }
        *steps++ = sum;
    }
}

// A run may be of any length, so each step is costed above its cheapest lane. Returns the sum of those.
static int64_t cost_runs(const uint32_t *runs, int count, Costs *steps) {
    int64_t total = 0;
    for (int start = 0; start < count; start += SLICE_STEP, steps++) {
        int64_t sums[RUN_DIVISORS] = {0}, least = INT64_MAX;
        for (int i = start ? start + 1 : 0; i <= MIN(start + SLICE_STEP, count); i++)
            for (int bits = 0; bits < RUN_DIVISORS; bits++) sums[bits] += (runs[i] >> bits) + 1 + bits;
        for (int bits = 0; bits < RUN_DIVISORS; bits++) least = MIN(least, sums[bits]);
        for (int lane = 0; lane < LANES; lane++)
            (*steps)[lane] = (int16_t)(lane < RUN_DIVISORS ? MIN(sums[lane] - least, IMPOSSIBLE) : IMPOSSIBLE);
        total += least;
    }
    return total;
}

static int64_t choose_slices(Arena *arena, WeightSection *section, const Codebook *book) {
    int count = (int)ceil_div(section->count, SLICE_STEP);
    Costs *steps = NEW_ARRAY(arena, Costs, count);
    uint8_t *value_lanes = NEW_ARRAY(arena, uint8_t, count), *run_lanes = NEW_ARRAY(arena, uint8_t, count);
    cost_values(section->values, section->count, book, steps);
    int64_t bits = SLICE_BITS + cheapest_path(steps, count, section->runs ? SLICE_BITS + 5 : SLICE_BITS, value_lanes);
    if (section->runs) {
        bits += cost_runs(section->runs, section->count, steps);
        bits += cheapest_path(steps, count, SLICE_BITS + 5, run_lanes);
    }

    for (int step = 0; step < count; step++) {
        int lane = value_lanes[step];
        if (step == 0 || lane != value_lanes[step - 1] || run_lanes[step] != run_lanes[step - 1] ||
            vec_last(&section->slices).count + SLICE_STEP > MAX_SLICE_VALUES) {
            int value_bits = lane == RAW_LANE ? raw_bits(&section->palette) : lane % DIVISORS;
            vec_push(arena, &section->slices, (WeightSlice){0, lane / DIVISORS, value_bits, run_lanes[step]});
        }
        vec_last(&section->slices).count += MIN(SLICE_STEP, section->count - step * SLICE_STEP);
    }
    return bits;
}

// ---- Sections

static VECTORISED void copy_codes(const int16_t *weights, int count, uint16_t *codes) {
    for (int i = 0; i < count; i++) codes[i] = weight_code(weights[i]);
}

static inline void split_runs(const int16_t *weights, int count, WeightSection *section) {
    int found = 0;
    uint32_t zeros = 0;
    for (int i = 0; i < count; i++) {
        section->values[found] = weight_code(weights[i]);
        section->runs[found] = zeros;
        found += weights[i] != 0;
        zeros = weights[i] ? 0 : zeros + 1;
    }
    section->runs[found] = zeros;
    // A slice holds at least one value, which may be a zero.
    if (found == 0) section->runs[found++]--;
    section->count = found;
}

static VECTORISED void add_section(Arena *arena, WeightPlan *plan, const int16_t *weights, int count, bool with_runs) {
    WeightSection section = {.count = count, .values = NEW_ARRAY(arena, uint16_t, count + SPARE_VALUES)};
    if (with_runs) {
        section.runs = NEW_ARRAY(arena, uint32_t, count + 1);
        split_runs(weights, count, &section);
    } else {
        copy_codes(weights, count, section.values);
    }

    uint32_t histogram[WEIGHT_CODE_COUNT] = {0};
    Codebook book;
#pragma GCC unroll 4
    for (int i = 0; i < section.count; i++) histogram[section.values[i]]++;
    Ranking codes;
    rank_codes(histogram, section.count, &codes);
    choose_palette(&codes, &section.palette);
    for (int i = 0; i < codes.count; i++) {
        int code = codes.items[i].code, value = palette_value(&section.palette, i, code);
        book.values[code] = (uint16_t)value;
        cost_value(value, raw_bits(&section.palette), &book.costs[code]);
    }
    section.has_few_codes = codes.count > 1 && codes.count <= MIN(MAX_PALETTE_SIZE, section.count / 4);

    plan->bits += PALETTE_BITS + section.palette.size * section.palette.entry_bits;
    plan->bits += choose_slices(arena, &section, &book);
    vec_push(arena, &plan->sections, section);
}

// About what `count` numbers with this sum take in the best Rice code that has fewer than `divisors` remainder bits.
static inline int64_t rice_bits(int64_t count, int64_t sum, int divisors) {
    int64_t best = count + sum;
    for (int bits = 1; bits < divisors; bits++) {
        int64_t remainders = count * ((1 << bits) - 1) / 2;
        best = MIN(best, count * (1 + bits) + (MAX(sum - remainders, 0) >> bits));
    }
    return best;
}

int64_t weight_run_bits(int64_t zeros, int64_t others) {
    return rice_bits(others, zeros, RUN_DIVISORS);
}

// Lane 0 is the cost of each step without runs, and lane 1 with them.
static VECTORISED void cost_sections(const int16_t *weights, int64_t count, Costs *steps) {
    for (int64_t start = 0; start < count; start += SECTION_STEP, steps++) {
        int length = (int)MIN(SECTION_STEP, count - start);
        int16_t zeros = 0, sum = 0;
        for (int i = 0; i < length; i++) {
            zeros += weights[start + i] == 0;
            sum += (int16_t)(2 * abs(weights[start + i]));
        }
        int others = length - zeros;
        for (int lane = 0; lane < LANES; lane++) (*steps)[lane] = IMPOSSIBLE;
        // Among so few zeros, runs only add their own bit to each weight.
        if (zeros <= 2) (*steps)[0] = 0, (*steps)[1] = (int16_t)(others - 2 * zeros);
        else {
            (*steps)[0] = (int16_t)rice_bits(length, sum, DIVISORS);
            (*steps)[1] = (int16_t)(rice_bits(others, sum - others, DIVISORS) + weight_run_bits(zeros, others));
        }
    }
}

WeightPlan weight_plan(Arena *arena, const int16_t *weights, int64_t count) {
    int step_count = (int)ceil_div(count, SECTION_STEP);
    Costs *steps = NEW_ARRAY(arena, Costs, step_count);
    uint8_t *with_runs = NEW_ARRAY(arena, uint8_t, step_count);
    cost_sections(weights, count, steps);
    int64_t undivided[2] = {0};
    for (int step = 0; step < step_count; step++) undivided[0] += steps[step][0], undivided[1] += steps[step][1];
    int64_t expected = cheapest_path(steps, step_count, SLICE_BITS + 2 * PALETTE_BITS, with_runs);

    WeightPlan best = {0};
    for (int first = 0, end = 1; first < step_count; end++) {
        if (end < step_count && with_runs[end] == with_runs[first]) continue;
        int64_t start = (int64_t)first * SECTION_STEP, length = MIN((int64_t)end * SECTION_STEP, count) - start;
        add_section(arena, &best, weights + start, (int)length, with_runs[first]);
        first = end;
    }

    // That search knows nothing of palettes, so where the choice is in doubt, one section of either kind is tried too.
    bool is_divided = best.sections.count > 1;
    int64_t doubt = count / 16;
    vec_each(section, &best.sections) {
        doubt +=
            section->palette.size * section->palette.entry_bits + (section->has_few_codes ? 2 * section->count : 0);
    }
    for (int runs = 0; runs < 2; runs++) {
        if (undivided[runs] > expected + doubt || (!is_divided && runs == with_runs[0])) continue;
        WeightPlan whole = {0};
        add_section(arena, &whole, weights, (int)count, runs);
        if (whole.bits < best.bits) best = whole;
    }
    return best;
}
