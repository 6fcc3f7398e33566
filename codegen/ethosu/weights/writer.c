// Writes planned weight streams. Every weight of a model passes here, so a chunk is put together without a branch
// that depends on its values.
#include "codegen/ethosu/weights/encoder.h"

enum {
    NO_RUNS = 6,
    RAW_VALUES = 7,
    MAX_BYTES_PER_WEIGHT = 4, // a value takes at most 21 bits, and its share of runs and headers is less than 8
    MAX_FIELD_BITS = 56,
    VALUE_POSITIONS = 12, // in a chunk
    MAX_VALUE_LEAD = 8,   // how far the values may get ahead of the runs
    SLACK_BYTES = 32,     // words are stored and loaded whole, and a last chunk reads past the end
};

typedef struct BitWriter {
    uint8_t *next;
    uint64_t pending;
    unsigned count; // of pending bits
} BitWriter;

typedef struct BitReader {
    const uint8_t *data;
    size_t position;
} BitReader;

// At most MAX_FIELD_BITS may be added between two flushes.
static inline void add_bits(BitWriter *writer, uint64_t bits, unsigned count) {
    writer->pending |= bits << writer->count;
    writer->count += count;
}

static inline void flush_bits(BitWriter *writer) {
    memcpy(writer->next, &writer->pending, sizeof writer->pending);
    writer->next += writer->count / 8;
    writer->pending >>= writer->count & ~7u;
    writer->count %= 8;
}

static inline void put_bits(BitWriter *writer, uint64_t bits, unsigned count) {
    add_bits(writer, bits, count);
    flush_bits(writer);
}

static inline uint64_t ones(unsigned count) {
    return ((uint64_t)1 << count) - 1;
}

static inline void put_ones(BitWriter *writer, uint64_t count) {
    for (; count > MAX_FIELD_BITS; count -= MAX_FIELD_BITS) put_bits(writer, ones(MAX_FIELD_BITS), MAX_FIELD_BITS);
    put_bits(writer, ones((unsigned)count), (unsigned)count);
}

// Returns the bits that it copied.
static inline uint64_t copy_field(BitWriter *writer, BitReader *reader, unsigned count) {
    uint64_t word;
    memcpy(&word, reader->data + reader->position / 8, sizeof word);
    word = word >> reader->position % 8 & ones(count);
    reader->position += count;
    put_bits(writer, word, count);
    return word;
}

// Each position of a chunk adds 0, 1 or 2 to a quotient. Its first bit says whether it adds anything, and if so, a
// second bit says whether it adds 2. These are the bits of four positions.
typedef struct Marks {
    uint8_t first, second, second_count, twos;
} Marks;

typedef struct Fields {
    uint8_t *positions; // of the values, a byte each
    uint8_t *run_quotients, *run_remainders;
    Marks marks[256]; // by two bits for each position
} Fields;

static void tabulate_marks(Marks marks[256]) {
    marks[0] = (Marks){0};
    for (int index = 1; index < 256; index++) {
        Marks rest = marks[index >> 2];
        int adds = index & 3, is_two = adds > 1;
        marks[index] = (Marks){(uint8_t)(rest.first << 1 | !!adds), (uint8_t)(rest.second << !!adds | is_two),
                               (uint8_t)(rest.second_count + !!adds), (uint8_t)(rest.twos + is_two)};
    }
}

static inline Marks marks_at(const Fields *fields, const uint8_t *positions) {
    uint32_t bytes;
    memcpy(&bytes, positions, sizeof bytes);
    return fields->marks[bytes * 0x01041040u >> 24];
}

// The spare positions of the last chunk add nothing.
static VECTORISED void spell_quotients(uint8_t *restrict positions, WeightSlice slice, const uint16_t *values) {
    size_t count = 0;
    if (slice.coding == CODING_TRUNCATED) {
        for (; count < (size_t)slice.count; count++) positions[count] = (uint8_t)(values[count] >> slice.value_bits);
    } else {
        uint32_t total = (uint32_t)slice.count;
        for (int i = 0; i < slice.count; i++) total += (uint32_t)values[i] >> slice.value_bits >> 1;
        memset(positions, 2, total);
#pragma GCC unroll 4
        for (int i = 0; i < slice.count; i++) {
            unsigned quotient = (unsigned)values[i] >> slice.value_bits;
            count += quotient / 2;
            positions[count++] = quotient % 2;
        }
    }
    memset(positions + count, 0, VALUE_POSITIONS);
}

static VECTORISED void pack_runs(const Fields *fields, unsigned bits, const uint32_t *runs, int count) {
    BitWriter quotients = {fields->run_quotients}, remainders = {fields->run_remainders};
    for (int i = 0; i < count; i++) {
        unsigned quotient = runs[i] >> bits;
        if (quotient >= MAX_FIELD_BITS) put_ones(&quotients, quotient), quotient = 0;
        put_bits(&quotients, ones(quotient), quotient + 1);
        put_bits(&remainders, runs[i] & ones(bits), bits);
    }
    put_bits(&quotients, 0, VALUE_POSITIONS);
}

// The low `bits` of four values, side by side.
static inline uint64_t four_remainders(const uint16_t *values, unsigned bits) {
    uint64_t word;
    memcpy(&word, values, sizeof word);
    uint64_t mask = ones(bits) * 0x100000001u, pairs = (word & mask) | (word >> 16 & mask) << bits;
    return (uint32_t)pairs | pairs >> 32 << 2 * bits;
}

static inline void put_remainders(BitWriter *out, const uint16_t *values, unsigned count, unsigned bits) {
    unsigned head = MIN(count, 4) * bits, tail = count * bits - head;
    put_bits(out, four_remainders(values, bits) & ones(head), head);
    uint64_t rest = four_remainders(values + 4, bits) | four_remainders(values + 8, bits) << 4 * bits;
    put_bits(out, rest & ones(tail), tail);
}

// A chunk holds some quotients, and the remainders for those that the chunk before it ended.
static VECTORISED void write_chunks(BitWriter *stream, const Fields *fields, WeightSlice slice, const uint16_t *values,
                                    int run_count) {
    BitWriter out = *stream;
    BitReader run_quotients = {fields->run_quotients}, run_remainders = {fields->run_remainders};
    const uint8_t *positions = fields->positions;
    bool is_raw = slice.coding == CODING_RAW;
    int at_once = is_raw && slice.value_bits > 5 ? 8 : VALUE_POSITIONS, run_positions = slice.run_bits == 3 ? 8 : 12;

    for (int ended = 0, runs = 0, due_values = 0, due_runs = 0;;) {
        bool has_values = ended < slice.count && (!run_count || ended - runs < MAX_VALUE_LEAD);
        bool has_runs = runs < run_count && ended >= runs;
        int new_values = has_values ? at_once : 0, new_runs = 0;
        unsigned second = 0, second_count = 0;
        if (has_values && !is_raw) {
            Marks a = marks_at(fields, positions), b = marks_at(fields, positions + 4);
            Marks c = marks_at(fields, positions + 8);
            positions += VALUE_POSITIONS;
            add_bits(&out, a.first | (unsigned)b.first << 4 | (unsigned)c.first << 8, VALUE_POSITIONS);
            second = a.second | (b.second | (unsigned)c.second << b.second_count) << a.second_count;
            second_count = (unsigned)a.second_count + b.second_count + c.second_count;
            if (slice.coding == CODING_RICE) new_values -= a.twos + b.twos + c.twos;
        }
        if (has_runs)
            new_runs = run_positions - __builtin_popcountll(copy_field(&out, &run_quotients, (unsigned)run_positions));
        add_bits(&out, second, second_count);
        put_remainders(&out, values + ended - due_values, (unsigned)due_values, (unsigned)slice.value_bits);
        if (due_runs) copy_field(&out, &run_remainders, (unsigned)(due_runs * slice.run_bits));
        if (!has_values && !has_runs) break;
        ended += due_values = MIN(new_values, slice.count - ended);
        runs += due_runs = MIN(new_runs, run_count - runs);
    }
    *stream = out;
}

static void write_palette(BitWriter *out, const Palette *palette) {
    put_bits(out, (uint64_t)palette->direct_offset, 5);
    put_bits(out, (uint64_t)MAX(palette->size - 1, 0), 5);
    put_bits(out, (uint64_t)palette->entry_bits - 2, 3);
    for (int i = 0; i < palette->size; i++) put_bits(out, palette->entries[i], (unsigned)palette->entry_bits);
}

// `palette` is NULL for a slice that keeps the last one.
static void write_header(BitWriter *out, WeightSlice slice, bool has_runs, const Palette *palette) {
    put_bits(out, has_runs ? (uint64_t)slice.run_bits : NO_RUNS, 3);
    put_bits(out, (uint64_t)slice.count - 1, 15);
    put_bits(out, slice.coding == CODING_RAW ? RAW_VALUES : (uint64_t)slice.value_bits, 3);
    put_bits(out, slice.coding == CODING_TRUNCATED, 1);
    put_bits(out, palette != NULL, 1);
    if (palette) write_palette(out, palette);
}

static void write_section(BitWriter *out, const Fields *fields, const WeightSection *section) {
    int start = 0;
    vec_each(slice, &section->slices) {
        bool is_first = start == 0;
        write_header(out, *slice, section->runs != NULL, is_first ? &section->palette : NULL);
        int run_count = section->runs ? slice->count + is_first : 0;
        if (slice->coding != CODING_RAW) spell_quotients(fields->positions, *slice, section->values + start);
        if (run_count) pack_runs(fields, (unsigned)slice->run_bits, section->runs + start + !is_first, run_count);
        write_chunks(out, fields, *slice, section->values + start, run_count);
        start += slice->count;
    }
}

WeightStream weight_stream_new(Arena *arena, int64_t count) {
    return (WeightStream){NEW_ARRAY(arena, uint8_t, MAX_BYTES_PER_WEIGHT * count + 2 * SLACK_BYTES)};
}

static BitWriter resume(const WeightStream *stream) {
    uint8_t *next = stream->data + stream->bits / 8;
    return (BitWriter){next, *next, stream->bits % 8};
}

void weight_stream_append(WeightStream *stream, Arena *scratch, const WeightPlan *plan) {
    int64_t longest = 0;
    vec_each(section, &plan->sections)
        vec_each(slice, &section->slices) longest = MAX(longest, slice->count);
    // No field takes more than the whole plan, and each position takes at least a bit.
    Fields fields = {
        .positions = NEW_ARRAY(scratch, uint8_t, MIN(plan->bits, 16 * longest) + SLACK_BYTES),
        .run_quotients = NEW_ARRAY(scratch, uint8_t, plan->bits / 8 + SLACK_BYTES),
        .run_remainders = NEW_ARRAY(scratch, uint8_t, longest / 2 + SLACK_BYTES),
    };
    tabulate_marks(fields.marks);

    BitWriter out = resume(stream);
    vec_each(section, &plan->sections) write_section(&out, &fields, section);
    stream->bits = 8 * (out.next - stream->data) + out.count;
}

Bytes weight_stream_finish(WeightStream *stream) {
    // The end mark is three ones, and so is the padding.
    int64_t bits = round_up(stream->bits + 3, 8 * WEIGHT_STREAM_ALIGNMENT);
    BitWriter out = resume(stream);
    put_ones(&out, (uint64_t)(bits - stream->bits));
    return (Bytes){stream->data, (size_t)(bits / 8)};
}

// One header is not a whole number of bytes, but two are, with a first slice of one weight between them.
RawFrame weights_raw_frame(Arena *arena, int64_t count) {
    const Palette bytes = {.entry_bits = 8};
    uint8_t *head = NEW_ARRAY(arena, uint8_t, SLACK_BYTES), *tail = NEW_ARRAY(arena, uint8_t, WEIGHT_STREAM_ALIGNMENT);
    BitWriter out = {head};
    write_header(&out, (WeightSlice){1, CODING_RAW}, false, &bytes);
    put_bits(&out, 0, 8);
    write_header(&out, (WeightSlice){(int)count - 1, CODING_RAW}, false, &bytes);

    int64_t head_bytes = out.next - head, used = head_bytes + count - 1;
    memset(tail, 0xFF, WEIGHT_STREAM_ALIGNMENT);
    return (RawFrame){{head, (size_t)head_bytes}, {tail, (size_t)(round_up(used + 1, WEIGHT_STREAM_ALIGNMENT) - used)}};
}
