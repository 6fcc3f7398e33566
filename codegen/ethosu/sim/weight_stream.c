// A slice is a run of chunks. Each holds the unary quotients of some values and of some runs of zeros, and then the
// remainders that belong to the quotients of the chunk before. A first pass takes these apart, and a second puts the
// weights together. Neither has a branch that depends on a value, which is what makes them fast.
#include "codegen/ethosu/sim/weight_stream.h"

enum {
    NO_RUNS = 6,
    END_OF_STREAM = 7,
    RAW_VALUES = 7,
    VALUE_LIMIT = 512,
    MAX_QUOTIENT = 31,
    MAX_SLICE = 1 << 15, // values
    MAX_REMAINDER_BITS = 9,
    CHUNK_POSITIONS = 12,
    CHUNK_BYTES = 40, // more than a chunk takes, with what a load reaches beyond it
    SLACK = 16,       // for what is written past the end of an array
    BATCH = 512,      // values that the second pass takes at once
};

// What four positions of a chunk's unary bits say.
typedef struct Quotients {
    uint32_t ended; // a byte for each
    uint8_t count;
    uint8_t carry;       // to the next positions
    uint8_t second_bits; // that they use up
} Quotients;

// One of the two interleaved sequences of a slice: the values, or the runs of zeros.
typedef struct Lane {
    int total, quotients, finished;
    int positions;  // in a chunk
    uint32_t carry; // of a quotient that has not ended
} Lane;

typedef struct DecodedSlice {
    uint8_t quotients[MAX_SLICE + SLACK];
    uint8_t remainders[MAX_SLICE * MAX_REMAINDER_BITS / 8 + SLACK]; // packed
    uint32_t runs[MAX_SLICE + SLACK];
} DecodedSlice;

typedef struct WeightDecoder {
    Bytes stream;
    size_t position; // in bits
    int16_t *weights;
    int64_t capacity, count;

    bool has_palette, has_runs;
    int palette_size, entry_bits, value_limit;
    int16_t weight_of[VALUE_LIMIT]; // by value
    Quotients unary[2][16][16];     // by truncation, four first bits, and the next four second bits
    DecodedSlice *slice;
} WeightDecoder;

// A view of the next CHUNK_BYTES, which can be read without asking where the stream ends.
typedef struct BitWindow {
    const uint8_t *bytes;
    unsigned position;
} BitWindow;

// Past the end, the bits are zeros.
static inline BitWindow open_window(Bytes stream, size_t position, uint8_t spare[CHUNK_BYTES]) {
    size_t byte = position / 8;
    if (byte + CHUNK_BYTES <= stream.size) return (BitWindow){stream.data + byte, position % 8};
    memset(spare, 0, CHUNK_BYTES);
    if (byte < stream.size) memcpy(spare, stream.data + byte, stream.size - byte);
    return (BitWindow){spare, position % 8};
}

// At most 57 bits.
static inline uint64_t take_from(BitWindow *window, int bits) {
    uint64_t word;
    memcpy(&word, window->bytes + window->position / 8, sizeof word);
    word = (word >> window->position % 8) & (((uint64_t)1 << bits) - 1);
    window->position += (unsigned)bits;
    return word;
}

static uint32_t take(WeightDecoder *d, int bits) {
    uint8_t spare[CHUNK_BYTES];
    BitWindow window = open_window(d->stream, d->position, spare);
    d->position += (size_t)bits;
    return (uint32_t)take_from(&window, bits);
}

static void read_palette(WeightDecoder *d) {
    d->has_palette = true;
    int direct_offset = (int)take(d, 5), size = (int)take(d, 5);
    d->palette_size = size ? size + 1 : 0;
    d->entry_bits = (int)take(d, 3) + 2;
    d->value_limit = MIN(VALUE_LIMIT, VALUE_LIMIT + d->palette_size - direct_offset);
    for (int value = 0; value < d->value_limit; value++) {
        int code = value < d->palette_size ? (int)take(d, d->entry_bits) : value - d->palette_size + direct_offset;
        d->weight_of[value] = (int16_t)(code & 1 ? -(code >> 1) : code >> 1);
    }
}

// A position adds its first bit, and if that is set its second. Unless quotients are truncated, a set second bit also
// means that the quotient goes on.
static void tabulate_unary(WeightDecoder *d) {
    for (int index = 0; index < 2 * 16 * 16; index++) {
        int is_truncated = index >> 8, first = index >> 4 & 15, second = index & 15;
        Quotients *entry = &d->unary[is_truncated][first][second];
        for (int i = 0; i < 4; i++) {
            int one = first >> i & 1, two = one & second >> entry->second_bits;
            entry->second_bits += one;
            entry->carry += one + two;
            if (two && !is_truncated) continue;
            entry->ended |= (uint32_t)entry->carry << 8 * entry->count++;
            entry->carry = 0;
        }
    }
}

// The first pass

typedef struct SliceHeader {
    int run_bits, count, value_bits;
    bool is_truncated, has_new_palette;
} SliceHeader;

static inline void read_quotients(const WeightDecoder *d, bool is_truncated, uint32_t first, BitWindow *window,
                                  Lane *values) {
    uint64_t second = take_from(window, __builtin_popcount(first));
    int count = values->quotients;
#pragma GCC unroll 3
    for (int i = 0; i < CHUNK_POSITIONS; i += 4) {
        Quotients entry = d->unary[is_truncated][first >> i & 15][second & 15];
        uint32_t ended = entry.ended + values->carry;
        memcpy(d->slice->quotients + count, &ended, sizeof ended);
        count += entry.count;
        second >>= entry.second_bits;
        values->carry = (entry.count ? 0 : values->carry) + entry.carry;
    }
    // Any more is as far out of range, and would not fit a byte.
    values->carry = MIN(values->carry, MAX_QUOTIENT + 1);
    values->quotients = MIN(count, values->quotients + values->positions);
    values->quotients = MIN(values->quotients, values->total);
}

static inline void read_run_quotients(uint32_t *quotients, BitWindow *window, Lane *runs) {
    uint64_t ones = take_from(window, runs->positions);
    int count = runs->quotients;
    for (int i = 0; i < runs->positions; i++, ones >>= 1) {
        quotients[count] = runs->carry;
        count += !(ones & 1);
        runs->carry = ones & 1 ? runs->carry + 1 : 0;
    }
    runs->quotients = MIN(count, runs->total);
}

// Bits on their way into an array.
typedef struct Packer {
    uint8_t *next;
    uint64_t word;
    unsigned bits; // in `word`: fewer than 8
} Packer;

static inline void copy_bits(BitWindow *window, int bits, Packer *packer) {
    do {
        int part = MIN(bits, 56);
        packer->word |= take_from(window, part) << packer->bits;
        memcpy(packer->next, &packer->word, sizeof packer->word);
        packer->bits += (unsigned)part;
        packer->next += packer->bits / 8;
        packer->word >>= packer->bits / 8 * 8;
        packer->bits %= 8;
        bits -= part;
    } while (bits);
}

static inline __attribute__((always_inline)) bool read_chunks(WeightDecoder *d, SliceHeader header, int remainder_bits,
                                                              bool is_raw, bool has_runs) {
    Lane values = {header.count, .positions = is_raw && remainder_bits > 5 ? 8 : CHUNK_POSITIONS};
    Lane runs = {has_runs ? header.count + header.has_new_palette : 0,
                 .positions = header.run_bits == 3 ? 8 : CHUNK_POSITIONS};
    DecodedSlice *slice = d->slice;
    Packer remainders = {slice->remainders};
    Bytes stream = d->stream;
    size_t position = d->position;
    while (values.finished < values.total || runs.finished < runs.total) {
        uint8_t spare[CHUNK_BYTES];
        BitWindow window = open_window(stream, position, spare);
        int old_values = values.quotients, old_runs = runs.quotients, lead = old_values - old_runs;
        bool reads_values = old_values < values.total && (!has_runs || lead < 8);
        uint32_t first = reads_values && !is_raw ? (uint32_t)take_from(&window, CHUNK_POSITIONS) : 0;
        if (old_runs < runs.total && lead >= 0) read_run_quotients(slice->runs, &window, &runs);
        if (reads_values) read_quotients(d, header.is_truncated, first, &window, &values);

        copy_bits(&window, (old_values - values.finished) * remainder_bits, &remainders);
        values.finished = old_values;
        for (uint32_t *run = slice->runs + runs.finished; runs.finished < old_runs; runs.finished++, run++)
            *run = (uint32_t)MIN((uint64_t)*run << header.run_bits, UINT32_MAX - 7) |
                   (uint32_t)take_from(&window, header.run_bits);
        position = position / 8 * 8 + window.position;
        if (position > 8 * stream.size) return false;
    }
    d->position = position;
    return true;
}

// Returns false if the stream ends first. The commonest kind of slice gets a loop of its own.
static VECTORISED bool separate_slice(WeightDecoder *d, SliceHeader header, int remainder_bits) {
    bool is_raw = header.value_bits == RAW_VALUES;
    if (!is_raw && !d->has_runs) return read_chunks(d, header, remainder_bits, false, false);
    return read_chunks(d, header, remainder_bits, is_raw, d->has_runs);
}

// The second pass

// Spreads four numbers of `bits` each over four 16-bit lanes.
static inline uint64_t unpack_four(uint64_t packed, int bits) {
    uint64_t pair = ((uint64_t)1 << 2 * bits) - 1, singles = (((uint64_t)1 << bits) - 1) * 0x100000001;
    uint64_t halves = (packed & pair) | (packed >> 2 * bits) << 32;
    return (halves & singles) | (halves >> bits & singles) << 16;
}

// Gives the weights of up to BATCH values from `first` on. Returns false if any is out of range.
static VECTORISED bool join_values(const WeightDecoder *d, int first, int count, int remainder_bits,
                                   int16_t *restrict weights) {
    uint16_t values[BATCH];
    BitWindow window = {d->slice->remainders, (unsigned)(first * remainder_bits)};
    for (int i = 0; i < count; i += 4) {
        uint64_t four = unpack_four(take_from(&window, 4 * remainder_bits), remainder_bits);
        memcpy(values + i, &four, sizeof four);
    }
    uint16_t all_quotients = 0, greatest = 0, unit = (uint16_t)(1 << remainder_bits);
    const uint8_t *quotients = d->slice->quotients + first;
    for (int i = 0; i < count; i++) {
        values[i] |= (uint16_t)(quotients[i] * unit);
        all_quotients |= quotients[i];
        greatest = MAX(greatest, values[i]);
    }
    if (all_quotients > MAX_QUOTIENT || greatest >= d->value_limit) return false;
#pragma GCC unroll 4
    for (int i = 0; i < count; i++) weights[i] = d->weight_of[values[i]];
    return true;
}

static void put_zeros(WeightDecoder *d, int64_t run) {
    if (run && d->count < d->capacity)
        memset(d->weights + d->count, 0, (size_t)MIN(run, d->capacity - d->count) * sizeof *d->weights);
    d->count += run;
}

static bool join_slice(WeightDecoder *d, SliceHeader header, int remainder_bits) {
    bool is_direct = !d->has_runs && d->count + header.count <= d->capacity;
    const uint32_t *run = d->slice->runs;
    if (d->has_runs && header.has_new_palette) put_zeros(d, *run++);
    int16_t batch[BATCH];
    for (int first = 0; first < header.count; first += BATCH) {
        int count = MIN(header.count - first, BATCH);
        if (!join_values(d, first, count, remainder_bits, is_direct ? d->weights + d->count : batch)) return false;
        if (is_direct) d->count += count;
        for (int i = 0; !is_direct && i < count; i++) {
            if (d->count < d->capacity) d->weights[d->count] = batch[i];
            d->count++;
            if (d->has_runs) put_zeros(d, *run++);
        }
    }
    return true;
}

static const char *read_slice_body(WeightDecoder *d, SliceHeader header) {
    int raw_bits = d->palette_size ? bit_length((uint64_t)d->palette_size - 1) : d->entry_bits;
    int remainder_bits = header.value_bits == RAW_VALUES ? raw_bits : header.value_bits;
    if (!separate_slice(d, header, remainder_bits)) return "it ends inside a slice";
    return join_slice(d, header, remainder_bits) ? NULL : "a weight is out of range";
}

static const char *read_slice(WeightDecoder *d, int run_bits) {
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
    WeightDecoder d = {.stream = stream, .capacity = capacity};
    d.weights = weights;
    DecodedSlice slice;
    d.slice = &slice;
    tabulate_unary(&d);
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
