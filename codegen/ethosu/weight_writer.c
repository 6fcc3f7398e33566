// Writes a planned weight stream. The fields of a slice are first packed each into a bit string of its own, without
// a branch, and these are then dealt out in the chunks that the NPU reads.
#include "codegen/ethosu/weight_plan.h"
#include "codegen/ethosu/weights.h"

enum {
    NO_RUNS = 6,
    END_OF_STREAM = 7,
    RAW_VALUES = 7,
    MAX_FIELD_BITS = 56,
    MAX_VALUE_LEAD = 8, // how far the values may get ahead of the runs
    SLACK_BYTES = 32,   // words are stored and loaded whole, and a last chunk reads past the end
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

// For up to twice MAX_FIELD_BITS.
static inline void copy_long_field(BitWriter *writer, BitReader *reader, unsigned count) {
    if (count > MAX_FIELD_BITS) copy_field(writer, reader, MAX_FIELD_BITS), count -= MAX_FIELD_BITS;
    copy_field(writer, reader, count);
}

// A value's quotient takes a position for every two that it counts. Each has a first bit, and a second if that is set.
typedef struct Unary {
    uint16_t first, second;
    uint8_t first_count, second_count;
} Unary;

typedef struct Fields {
    uint8_t *first, *second, *value_remainders, *run_quotients, *run_remainders;
    Unary rice[32], truncated[3];
} Fields;

static void tabulate_quotients(Fields *fields) {
    for (unsigned quotient = 0; quotient < COUNT_OF(fields->rice); quotient++) {
        unsigned pairs = quotient / 2, odd = quotient % 2;
        fields->rice[quotient] =
            (Unary){(uint16_t)ones(pairs + odd), (uint16_t)ones(pairs), (uint8_t)(pairs + 1), (uint8_t)(pairs + odd)};
    }
    memcpy(fields->truncated, fields->rice, sizeof fields->truncated);
    fields->truncated[2].first_count = 1;
}

// The spare positions of the last chunk are zeros.
static inline void end_field(BitWriter *writer) {
    flush_bits(writer);
    put_bits(writer, 0, 16);
}

static VECTORISED void pack_values(const Fields *fields, WeightSlice slice, const uint16_t *values) {
    BitWriter first = {fields->first}, second = {fields->second}, remainders = {fields->value_remainders};
    const Unary *quotients = slice.coding == CODING_TRUNCATED ? fields->truncated : fields->rice;
    unsigned bits = (unsigned)slice.value_bits, mask = (unsigned)ones(bits);
    for (int i = 0; i < slice.count; i += 3) {
#pragma GCC unroll 3
        for (int j = i; j < i + 3; j++) {
            unsigned value = j < slice.count ? values[j] : 0;
            const Unary *unary = &quotients[value >> bits];
            add_bits(&first, unary->first, unary->first_count);
            add_bits(&second, unary->second, unary->second_count);
            add_bits(&remainders, value & mask, bits);
        }
        flush_bits(&first), flush_bits(&second), flush_bits(&remainders);
    }
    end_field(&first);
}

static void pack_runs(const Fields *fields, unsigned bits, const uint32_t *runs, int count) {
    BitWriter quotients = {fields->run_quotients}, remainders = {fields->run_remainders};
    for (int i = 0; i < count; i++) {
        put_ones(&quotients, runs[i] >> bits);
        put_bits(&quotients, 0, 1);
        put_bits(&remainders, runs[i] & ones(bits), bits);
    }
    end_field(&quotients);
}

// A chunk holds some quotients, and the remainders for those that the chunk before it ended.
static VECTORISED void write_chunks(BitWriter *stream, const Fields *fields, WeightSlice slice, int run_count) {
    BitWriter out = *stream;
    BitReader first = {fields->first}, second = {fields->second}, value_remainders = {fields->value_remainders};
    BitReader run_quotients = {fields->run_quotients}, run_remainders = {fields->run_remainders};
    bool is_raw = slice.coding == CODING_RAW;
    int value_positions = is_raw && slice.value_bits > 5 ? 8 : 12, run_positions = slice.run_bits == 3 ? 8 : 12;

    for (int values = 0, runs = 0, due_values = 0, due_runs = 0;;) {
        bool has_values = values < slice.count && (!run_count || values - runs < MAX_VALUE_LEAD);
        bool has_runs = runs < run_count && values >= runs;
        int new_values = has_values ? value_positions : 0, new_runs = 0;
        uint64_t marks = has_values && !is_raw ? copy_field(&out, &first, (unsigned)value_positions) : 0;
        if (has_runs)
            new_runs = run_positions - __builtin_popcountll(copy_field(&out, &run_quotients, (unsigned)run_positions));
        marks = copy_field(&out, &second, (unsigned)__builtin_popcountll(marks));
        if (slice.coding == CODING_RICE) new_values -= __builtin_popcountll(marks);
        copy_long_field(&out, &value_remainders, (unsigned)(due_values * slice.value_bits));
        if (due_runs) copy_field(&out, &run_remainders, (unsigned)(due_runs * slice.run_bits));
        if (!has_values && !has_runs) break;
        values += due_values = MIN(new_values, slice.count - values);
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

static void write_section(BitWriter *out, const Fields *fields, const WeightSection *section) {
    int start = 0;
    vec_each(slice, &section->slices) {
        bool is_first = start == 0;
        put_bits(out, section->runs ? (uint64_t)slice->run_bits : NO_RUNS, 3);
        put_bits(out, (uint64_t)slice->count - 1, 15);
        put_bits(out, slice->coding == CODING_RAW ? RAW_VALUES : (uint64_t)slice->value_bits, 3);
        put_bits(out, slice->coding == CODING_TRUNCATED, 1);
        put_bits(out, is_first, 1);
        if (is_first) write_palette(out, &section->palette);

        int run_count = section->runs ? slice->count + is_first : 0;
        pack_values(fields, *slice, section->values + start);
        if (run_count) pack_runs(fields, (unsigned)slice->run_bits, section->runs + start + !is_first, run_count);
        write_chunks(out, fields, *slice, run_count);
        start += slice->count;
    }
}

Bytes weight_plan_write(Arena *arena, Arena *scratch, const WeightPlan *plan) {
    // The plan counts every bit but those around a slice, which are fewer than a palette's worth.
    int64_t bound = plan->bits / 8 + SLACK_BYTES, longest = 0;
    vec_each(section, &plan->sections) {
        bound += (int64_t)section->slices.count * SLACK_BYTES;
        vec_each(slice, &section->slices) longest = MAX(longest, slice->count);
    }
    Fields fields = {.run_quotients = NEW_ARRAY(scratch, uint8_t, bound)};
    uint8_t **small_fields[] = {&fields.first, &fields.second, &fields.value_remainders, &fields.run_remainders};
    for (size_t i = 0; i < COUNT_OF(small_fields); i++)
        *small_fields[i] = NEW_ARRAY(scratch, uint8_t, 2 * longest + SLACK_BYTES);
    tabulate_quotients(&fields);

    uint8_t *data = NEW_ARRAY(arena, uint8_t, bound);
    BitWriter out = {data};
    vec_each(section, &plan->sections) write_section(&out, &fields, section);
    put_bits(&out, END_OF_STREAM, 3);
    int64_t bits = 8 * (out.next - data) + out.count;
    put_ones(&out, (uint64_t)(round_up(bits, 8 * WEIGHT_STREAM_ALIGNMENT) - bits));
    return (Bytes){data, (size_t)(out.next - data)};
}
