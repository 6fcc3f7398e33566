#include "sim/ethosu/weight_stream.h"

enum {
    NO_RUNS = 6,
    END_OF_STREAM = 7,
    RAW_VALUES = 7,
    MAX_PALETTE = 32,
    VALUE_LIMIT = 512,
    MAX_QUOTIENT = 31,
    RING = 64, // values and runs never drift further apart than this
};

// One of the two interleaved sequences of a slice: the values, or the runs of zeros.
typedef struct Lane {
    int64_t numbers[RING]; // a quotient, until its remainder has been read
    int total, quotients, finished;
    int64_t carry; // of a quotient that has not ended
    int remainder_bits;
} Lane;

typedef struct Decoder {
    Bytes stream;
    size_t position; // in bits
    int16_t *weights;
    int64_t capacity, count;

    bool has_palette, has_runs;
    int palette[MAX_PALETTE], palette_size, entry_bits, direct_offset;
} Decoder;

// Past the end, the bits are zeros.
static inline uint32_t take(Decoder *d, int bits) {
    size_t byte = d->position / 8;
    uint32_t word = 0;
    if (byte + sizeof word <= d->stream.size) memcpy(&word, d->stream.data + byte, sizeof word);
    else if (byte < d->stream.size) memcpy(&word, d->stream.data + byte, d->stream.size - byte);
    word = (word >> d->position % 8) & ((1u << bits) - 1);
    d->position += (size_t)bits;
    return word;
}

static bool has_overrun(const Decoder *d) {
    return d->position > 8 * d->stream.size;
}

static void read_palette(Decoder *d) {
    d->has_palette = true;
    d->direct_offset = (int)take(d, 5);
    int size = (int)take(d, 5);
    d->palette_size = size ? size + 1 : 0;
    d->entry_bits = (int)take(d, 3) + 2;
    for (int i = 0; i < d->palette_size; i++) d->palette[i] = (int)take(d, d->entry_bits);
}

// Each position adds its bit of `first` and of `second` to the quotient, and ends it unless its bit of `more` is set.
static inline void add_quotients(Lane *lane, int positions, uint32_t first, uint32_t second, uint32_t more) {
    int64_t carry = lane->carry;
    int count = lane->quotients;
    for (int i = 0; i < positions; i++) {
        int goes_on = (int)(more >> i & 1);
        carry += (first >> i & 1) + (second >> i & 1);
        lane->numbers[(unsigned)count % RING] = carry;
        count += !goes_on;
        carry &= -(int64_t)goes_on;
    }
    lane->carry = carry;
    lane->quotients = MIN(count, lane->total);
}

static inline void read_remainders(Decoder *d, Lane *lane, int until) {
    for (int i = lane->finished; i < until; i++) {
        int64_t *number = &lane->numbers[(unsigned)i % RING];
        *number = *number << lane->remainder_bits | take(d, lane->remainder_bits);
    }
    lane->finished = until;
}

// The second unary bits, moved to the positions whose first bit is set.
static inline uint32_t read_second_bits(Decoder *d, uint32_t first) {
    uint32_t packed = take(d, __builtin_popcount(first)), spread = 0;
    for (; first; first &= first - 1, packed >>= 1) spread |= first & -first & -(packed & 1);
    return spread;
}

static void put_zeros(Decoder *d, int64_t run) {
    if (run && d->count < d->capacity)
        memset(d->weights + d->count, 0, (size_t)MIN(run, d->capacity - d->count) * sizeof *d->weights);
    d->count += run;
}

static inline bool put_value(Decoder *d, int64_t value, int remainder_bits) {
    if (value >= VALUE_LIMIT || value >> remainder_bits > MAX_QUOTIENT) return false;
    int code = value < d->palette_size ? d->palette[value] : (int)value - d->palette_size + d->direct_offset;
    if (d->count < d->capacity) d->weights[d->count] = (int16_t)(((code >> 1) ^ -(code & 1)) + (code & 1));
    d->count++;
    return code < VALUE_LIMIT;
}

typedef struct SliceHeader {
    int run_bits, count, value_bits;
    bool is_truncated, has_new_palette;
} SliceHeader;

static VECTORISED const char *read_slice_body(Decoder *d, SliceHeader slice) {
    bool is_raw = slice.value_bits == RAW_VALUES;
    int raw_bits = d->palette_size ? bit_length((uint64_t)d->palette_size - 1) : d->entry_bits;
    int leading = d->has_runs && slice.has_new_palette;
    Lane values = {.total = slice.count, .remainder_bits = is_raw ? raw_bits : slice.value_bits};
    Lane runs = {.total = d->has_runs ? slice.count + leading : 0, .remainder_bits = slice.run_bits};
    int value_positions = is_raw && raw_bits > 5 ? 8 : 12, run_positions = slice.run_bits == 3 ? 8 : 12;

    for (int done = -leading; done < slice.count;) {
        int old_values = values.quotients, old_runs = runs.quotients, lead = old_values - old_runs;
        bool reads_values = old_values < values.total && (!d->has_runs || lead < 8);
        uint32_t first = reads_values && !is_raw ? take(d, value_positions) : 0;
        if (old_runs < runs.total && lead >= 0) {
            uint32_t ones = take(d, run_positions);
            add_quotients(&runs, run_positions, ones, 0, ones);
        }
        if (reads_values) {
            uint32_t second = read_second_bits(d, first);
            add_quotients(&values, value_positions, first, second, slice.is_truncated ? 0 : second);
        }
        read_remainders(d, &values, old_values);
        read_remainders(d, &runs, old_runs);
        if (has_overrun(d)) return "it ends inside a slice";

        for (int ready = d->has_runs ? MIN(old_values, old_runs - leading) : old_values; done < ready; done++) {
            if (done >= 0 && !put_value(d, values.numbers[(unsigned)done % RING], values.remainder_bits))
                return "a weight is out of range";
            if (d->has_runs) put_zeros(d, runs.numbers[(unsigned)(done + leading) % RING]);
        }
    }
    return NULL;
}

static const char *read_slice(Decoder *d, int run_bits) {
    SliceHeader slice = {.run_bits = run_bits};
    slice.count = (int)take(d, 15) + 1;
    slice.value_bits = (int)take(d, 3);
    slice.is_truncated = take(d, 1);
    slice.has_new_palette = take(d, 1);
    if ((run_bits > 3 && run_bits != NO_RUNS) || slice.value_bits == 6) return "a slice has a reserved divisor";

    bool has_runs = run_bits != NO_RUNS;
    if (slice.has_new_palette) read_palette(d);
    else if (!d->has_palette) return "its first slice has no palette";
    else if (has_runs != d->has_runs) return "a slice turns zero runs on or off without a new palette";
    d->has_runs = has_runs;
    return read_slice_body(d, slice);
}

const char *weight_stream_decode(Bytes stream, int16_t *weights, int64_t capacity, int64_t *count) {
    Decoder d = {.stream = stream, .capacity = capacity};
    d.weights = weights;
    const char *fault = NULL;
    bool has_ended = true;
    while (!fault && d.position < 8 * stream.size) {
        int run_bits = (int)take(&d, 3);
        has_ended = run_bits == END_OF_STREAM;
        if (has_ended) {
            // The padding reads as more ends, and another stream may follow it.
            d.position = (size_t)round_up((int64_t)d.position, 8);
            d.has_palette = false;
        } else {
            fault = read_slice(&d, run_bits);
        }
    }
    *count = d.count;
    return fault || has_ended ? fault : "it has no end mark";
}
