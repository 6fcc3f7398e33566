// Reads and checks the description of a machine, constant by constant. A fault names the part that is wrong.
#include "codegen/tile/machine/machine.h"

#include <inttypes.h>
#include <math.h>

#include "codegen/tile/machine/encoding.h"

const char *const machine_constants[] = {"MEMORIES", "ROLES",    "PATHS", "MATRIX",        "VECTOR",
                                         "LAYOUTS",  "LIMITS",   "POWER", "DEFAULT_POWER", "ADVISED_TILES",
                                         "CORES",    "ENCODING", NULL};

static const char *const role_names[ROLE_COUNT + 1] = {"main", "stage", "left",   "right",       "sums",
                                                       "bias", "scale", "vector", "left_scales", "right_scales"};

// After the first fault, every read gives a harmless value.
typedef struct Reader {
    Context *ctx;
    Machine *machine;
    const char *constant; // the name of the constant that is being read
    MachineFault *fault;
} Reader;

// A part of the description, and how a message names it.
typedef struct DescriptionPart {
    json_t *json; // NULL if it is missing
    const char *name;
} DescriptionPart;

#define REQUIRED NAN
#define LARGEST_MEMORY ((int64_t)1 << 40)
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

PRINTF_LIKE(2, 3) static void refuse(Reader *reader, const char *message, ...) {
    if (reader->fault->message) return;
    va_list arguments;
    va_start(arguments, message);
    *reader->fault =
        (MachineFault){.constant = reader->constant, .message = vformat(reader->ctx->arena, message, arguments)};
    va_end(arguments);
}

static void refuse_part(Reader *reader, DescriptionPart part, const char *wanted) {
    refuse(reader, part.json ? "%s must be %s" : "%s is missing: it is %s", part.name, wanted);
}

static DescriptionPart constant(Reader *reader, const char *name) {
    reader->constant = name;
    return (DescriptionPart){.json = json_object_get(reader->machine->description, name), .name = name};
}

static DescriptionPart member(const Reader *reader, DescriptionPart part, const char *key) {
    return (DescriptionPart){.json = json_object_get(part.json, key),
                             .name = format(reader->ctx->arena, "%s[\"%s\"]", part.name, key)};
}

static DescriptionPart element(const Reader *reader, DescriptionPart part, size_t index) {
    return (DescriptionPart){.json = json_array_get(part.json, index),
                             .name = format(reader->ctx->arena, "%s[%zu]", part.name, index)};
}

static int index_in(const char *const *choices, const char *word) {
    for (int i = 0; choices[i]; i++)
        if (str_equal(choices[i], word)) return i;
    return -1;
}

static const char *quoted_list(const Reader *reader, const char *const *choices) {
    Text list = {.arena = reader->ctx->arena};
    for (int i = 0; choices[i]; i++) text_printf(&list, "%s\"%s\"", i ? ", " : "", choices[i]);
    return text_string(&list);
}

// Checks that a part is a dict. `keys` are all that it may have, or NULL for any.
static DescriptionPart as_dict(Reader *reader, DescriptionPart part, const char *const *keys) {
    if (!json_is_object(part.json) || (!keys && json_object_size(part.json) == 0))
        refuse_part(reader, part, keys ? "a dict" : "a dict with at least one entry");
    const char *key;
    json_t *value;
    json_object_foreach(part.json, key, value) {
        if (keys && index_in(keys, key) < 0)
            refuse(reader, "%s has an unknown key \"%s\": it takes %s", part.name, key, quoted_list(reader, keys));
    }
    return part;
}

static double as_real(Reader *reader, DescriptionPart part, double least, double fallback) {
    if (!part.json && !isnan(fallback)) return fallback;
    double value = json_number_value(part.json);
    if (json_is_number(part.json) && value >= least && value <= 1e6) return value;
    refuse_part(reader, part, format(reader->ctx->arena, "a number from %g to 1000000", least));
    return 1;
}

static int64_t as_int(Reader *reader, DescriptionPart part, int least, int64_t most, double fallback) {
    if (!part.json && !isnan(fallback)) return (int64_t)fallback;
    int64_t value = json_integer_value(part.json);
    if (json_is_integer(part.json) && value >= least && value <= most) return value;
    refuse_part(reader, part, format(reader->ctx->arena, "an integer from %d to %" PRId64, least, most));
    return least;
}

static int64_t as_power_of_two(Reader *reader, DescriptionPart part, int least, int most, double fallback) {
    int64_t value = as_int(reader, part, least, most, fallback);
    if (value & (value - 1)) refuse_part(reader, part, "a power of two");
    return value;
}

static bool as_flag(Reader *reader, DescriptionPart part) {
    if (part.json && !json_is_boolean(part.json)) refuse_part(reader, part, "True or False");
    return json_is_true(part.json);
}

static int as_choice(Reader *reader, DescriptionPart part, const char *const *choices) {
    int index = json_is_string(part.json) ? index_in(choices, json_string_value(part.json)) : -1;
    if (index < 0) refuse_part(reader, part, format(reader->ctx->arena, "one of %s", quoted_list(reader, choices)));
    return MAX(index, 0);
}

static int as_memory(Reader *reader, DescriptionPart part) {
    const char *names[MAX_MEMORIES + 1] = {0};
    for (int i = 0; i < reader->machine->memories.count; i++) names[i] = reader->machine->memories.items[i].name;
    return as_choice(reader, part, names);
}

// A pipe is declared by naming it.
static int as_pipe(Reader *reader, DescriptionPart part) {
    Machine *machine = reader->machine;
    const char *name = json_string_value(part.json);
    for (int i = 0; name && i < machine->pipes.count; i++)
        if (str_equal(machine->pipes.items[i], name)) return i;
    if (!name) refuse_part(reader, part, "the name of a pipe");
    else if (machine->pipes.count == MAX_PIPES) refuse(reader, "a target has at most %d pipes", MAX_PIPES);
    else vec_push(reader->ctx->arena, &machine->pipes, name);
    return MAX(machine->pipes.count - 1, 0);
}

static void read_memories(Reader *reader) {
    DescriptionPart all = as_dict(reader, constant(reader, "MEMORIES"), NULL);
    if (json_object_size(all.json) > MAX_MEMORIES) {
        refuse(reader, "a target has at most %d memories", MAX_MEMORIES);
        return;
    }
    const char *name;
    json_t *value;
    json_object_foreach(all.json, name, value) {
        DescriptionPart part = as_dict(reader, member(reader, all, name), KEYS("bytes", "pj_per_byte"));
        int64_t bytes = as_int(reader, member(reader, part, "bytes"), 1, LARGEST_MEMORY, REQUIRED);
        TileMemory memory = {.name = name, .bytes = MIN(bytes, INT32_MAX)}; // no address reaches further
        memory.picojoules_per_byte = as_real(reader, member(reader, part, "pj_per_byte"), 0, 0);
        vec_push(reader->ctx->arena, &reader->machine->memories, memory);
    }
}

static void read_matrix(Reader *reader) {
    MatrixEngine *matrix = &reader->machine->matrix;
    DescriptionPart part = as_dict(reader, constant(reader, "MATRIX"),
                                   KEYS("pipe", "size", "rows", "columns", "depth_bytes", "fixed_cycles", "step_cycles",
                                        "tf32", "mx", "scale_bits", "fixed_scale", "pj_per_mac"));
    matrix->pipe = as_pipe(reader, member(reader, part, "pipe"));
    DescriptionPart rows = member(reader, part, "rows"), columns = member(reader, part, "columns");
    int64_t size = as_int(reader, member(reader, part, "size"), 1, 256, rows.json && columns.json ? 0 : REQUIRED);
    matrix->rows = as_int(reader, rows, 1, 256, (double)size);
    matrix->columns = as_int(reader, columns, 1, 256, (double)size);
    DescriptionPart depth = member(reader, part, "depth_bytes");
    matrix->depth_bytes = as_int(reader, depth, 4, 1024, REQUIRED);
    if (matrix->depth_bytes % 4 != 0) refuse_part(reader, depth, "a multiple of 4, so that it holds whole elements");
    matrix->fixed_cycles = as_int(reader, member(reader, part, "fixed_cycles"), 0, 10000, 0);
    matrix->has_tf32 = as_flag(reader, member(reader, part, "tf32"));
    matrix->has_mx = as_flag(reader, member(reader, part, "mx"));
    matrix->scale_bits = as_int(reader, member(reader, part, "scale_bits"), 0, 23, 23);
    matrix->has_fixed_scale = as_flag(reader, member(reader, part, "fixed_scale"));
    matrix->picojoules_per_mac = as_real(reader, member(reader, part, "pj_per_mac"), 0, 0);

    const char *const *types = KEYS("int8", "uint8", "int16", "float16", "bfloat16", "float32", "float8_e4m3fn",
                                    "float8_e5m2", "float4_e2m1fn");
    DescriptionPart steps = as_dict(reader, member(reader, part, "step_cycles"), types);
    for (int i = 0; types[i]; i++)
        matrix->step_cycles[scalar_named(types[i])] = as_int(reader, member(reader, steps, types[i]), 1, 1024, 0);
}

static VectorCost as_cost(Reader *reader, DescriptionPart part) {
    if (json_array_size(part.json) != 2) refuse_part(reader, part, "a pair: cycles per repeat, and fixed cycles");
    int64_t per_repeat = as_int(reader, element(reader, part, 0), 1, 10000, REQUIRED);
    return (VectorCost){.per_repeat = per_repeat,
                        .fixed = as_int(reader, element(reader, part, 1), 0, 10000, REQUIRED)};
}

static void read_vector(Reader *reader) {
    VectorEngine *vector = &reader->machine->vector;
    *vector = (VectorEngine){.exists = constant(reader, "VECTOR").json != NULL, .pipe = -1};
    if (!vector->exists) return;
    DescriptionPart part =
        as_dict(reader, constant(reader, "VECTOR"), KEYS("pipe", "repeat_bytes", "cycles", "pj_per_byte"));
    vector->pipe = as_pipe(reader, member(reader, part, "pipe"));
    vector->repeat_bytes = as_int(reader, member(reader, part, "repeat_bytes"), 4, 65536, REQUIRED);
    vector->picojoules_per_byte = as_real(reader, member(reader, part, "pj_per_byte"), 0, 0);

    const char *keys[TILE_OPCODE_COUNT + 2] = {"default"};
    for (Opcode opcode = TILE_CONVERT; opcode_is_vector(opcode); opcode++)
        keys[opcode - TILE_CONVERT + 1] = opcode_info(opcode)->name;
    DescriptionPart costs = as_dict(reader, member(reader, part, "cycles"), keys);
    VectorCost usual = as_cost(reader, member(reader, costs, "default"));
    for (Opcode opcode = TILE_CONVERT; opcode_is_vector(opcode); opcode++) {
        DescriptionPart cost = member(reader, costs, opcode_info(opcode)->name);
        vector->costs[opcode] = cost.json ? as_cost(reader, cost) : usual;
    }
}

static void read_roles(Reader *reader) {
    Machine *machine = reader->machine;
    DescriptionPart roles = as_dict(reader, constant(reader, "ROLES"), role_names);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        DescriptionPart part = member(reader, roles, role_names[role]);
        bool is_needed =
            role == ROLE_VECTOR ? machine->vector.exists : role < ROLE_LEFT_SCALES || machine->matrix.has_mx;
        bool is_unused = !is_needed && !part.json;
        machine->roles[role] = is_unused ? MEMORY_ABSENT : as_memory(reader, part);
        if (role != ROLE_MAIN && machine->roles[role] == machine->roles[ROLE_MAIN])
            refuse(reader, "%s must be a memory on the chip, and not the main one", part.name);
    }
}

static void require_path(Reader *reader, Role from, Role to) {
    const Machine *machine = reader->machine;
    if (machine->roles[from] == MEMORY_ABSENT || machine->roles[to] == MEMORY_ABSENT) return;
    if (machine_path(machine, from, to)->bytes_per_cycle > 0) return;
    refuse(reader, "PATHS lacks one from \"%s\" to \"%s\", which the roles \"%s\" and \"%s\" need",
           machine_memory(machine, from)->name, machine_memory(machine, to)->name, role_names[from], role_names[to]);
}

static void read_paths(Reader *reader) {
    Machine *machine = reader->machine;
    DescriptionPart all = constant(reader, "PATHS");
    if (!json_is_array(all.json)) refuse_part(reader, all, "a list of dicts");
    for (size_t i = 0; i < json_array_size(all.json) && !reader->fault->message; i++) {
        DescriptionPart part =
            as_dict(reader, element(reader, all, i), KEYS("from", "to", "pipe", "bytes_per_cycle", "latency"));
        int from = as_memory(reader, member(reader, part, "from"));
        Path *path = &machine->paths[from][as_memory(reader, member(reader, part, "to"))];
        if (path->bytes_per_cycle > 0) refuse(reader, "%s joins the same memories as an earlier path", part.name);
        path->pipe = as_pipe(reader, member(reader, part, "pipe"));
        path->bytes_per_cycle = as_real(reader, member(reader, part, "bytes_per_cycle"), 0.01, REQUIRED);
        path->latency = as_int(reader, member(reader, part, "latency"), 0, 100000, 0);
    }
    if (reader->fault->message) return;
    require_path(reader, ROLE_MAIN, ROLE_STAGE);
    require_path(reader, ROLE_MAIN, ROLE_VECTOR);
    require_path(reader, ROLE_VECTOR, ROLE_MAIN);
    require_path(reader, ROLE_SUMS, ROLE_MAIN);
    for (Role role = ROLE_LEFT; role < ROLE_COUNT; role++)
        if (role != ROLE_SUMS && role != ROLE_VECTOR) require_path(reader, ROLE_STAGE, role);
}

static int64_t alignment_for(const Machine *machine, Role role) {
    int64_t fractal = 1;
    if (role == ROLE_LEFT || role == ROLE_RIGHT)
        fractal = fractal_rows(machine, role == ROLE_RIGHT) * machine->matrix.depth_bytes;
    if (role == ROLE_SUMS) fractal = sums_bytes(machine, 1, 1);
    return common_multiple(fractal, machine->alignment);
}

static void read_layouts_and_limits(Reader *reader) {
    Machine *machine = reader->machine;
    DescriptionPart layouts = constant(reader, "LAYOUTS");
    if (layouts.json) as_dict(reader, layouts, KEYS("left", "image"));
    DescriptionPart left = member(reader, layouts, "left"), image = member(reader, layouts, "image");
    machine->left_is_nz = left.json && as_choice(reader, left, KEYS("ZZ", "NZ")) == 1;
    machine->blocks_images = !image.json || as_choice(reader, image, KEYS("NC1HWC0", "ND")) == 0;

    DescriptionPart limits = constant(reader, "LIMITS");
    if (limits.json) as_dict(reader, limits, KEYS("alignment", "burst_bytes", "flag_ids"));
    machine->alignment = as_power_of_two(reader, member(reader, limits, "alignment"), 8, 4096, 32);
    machine->burst_bytes = as_power_of_two(reader, member(reader, limits, "burst_bytes"), 1, 4096, 32);
    machine->flag_ids = as_int(reader, member(reader, limits, "flag_ids"), 1, MAX_FLAG_IDS, 8);
    for (Role role = 0; role < ROLE_COUNT; role++) machine->role_alignments[role] = alignment_for(machine, role);
}

static void read_cores(Reader *reader) {
    Cores *cores = &reader->machine->cores;
    DescriptionPart part = constant(reader, "CORES");
    if (part.json) as_dict(reader, part, KEYS("count", "main_bytes_per_cycle", "cache_bytes", "barrier_cycles"));
    cores->count = (int)as_int(reader, member(reader, part, "count"), 1, MAX_CORES, part.json ? REQUIRED : 1);
    cores->main_bytes_per_cycle =
        as_real(reader, member(reader, part, "main_bytes_per_cycle"), 0.01, cores->count > 1 ? REQUIRED : 0);
    cores->cache_bytes = as_int(reader, member(reader, part, "cache_bytes"), 0, LARGEST_MEMORY, 0);
    cores->barrier_cycles = as_int(reader, member(reader, part, "barrier_cycles"), 0, 100000, 0);
}

static void read_power(Reader *reader) {
    Machine *machine = reader->machine;
    DescriptionPart all = as_dict(reader, constant(reader, "POWER"), NULL);
    const char **names = NEW_ARRAY(reader->ctx->arena, const char *, json_object_size(all.json) + 1);
    const char *name;
    json_t *value;
    json_object_foreach(all.json, name, value) {
        DescriptionPart part = as_dict(reader, member(reader, all, name), KEYS("mhz", "energy_factor", "idle_mw"));
        PowerMode mode = {.name = name, .megahertz = as_real(reader, member(reader, part, "mhz"), 0.001, REQUIRED)};
        mode.energy_factor = as_real(reader, member(reader, part, "energy_factor"), 0, 1);
        mode.idle_milliwatts = as_real(reader, member(reader, part, "idle_mw"), 0, 0);
        names[machine->power_modes.count] = name;
        vec_push(reader->ctx->arena, &machine->power_modes, mode);
    }
    DescriptionPart usual = constant(reader, "DEFAULT_POWER");
    if (names[0])
        machine->default_power = &machine->power_modes.items[usual.json ? as_choice(reader, usual, names) : 0];
}

static void read_advice(Reader *reader) {
    DescriptionPart all = constant(reader, "ADVISED_TILES");
    if (all.json && !json_is_array(all.json)) refuse_part(reader, all, "a list");
    for (size_t i = 0; i < json_array_size(all.json); i++) {
        DescriptionPart part = element(reader, all, i);
        int64_t sizes[4];
        if (json_array_size(part.json) != COUNT_OF(sizes)) refuse_part(reader, part, "a tuple (m, k, panel k, n)");
        for (size_t j = 0; j < COUNT_OF(sizes); j++)
            sizes[j] = as_int(reader, element(reader, part, j), 1, 1 << 20, REQUIRED);
        vec_push(reader->ctx->arena, &reader->machine->advised, (AdvisedTile){sizes[0], sizes[1], sizes[2], sizes[3]});
    }
}

Machine *machine_read(Context *ctx, const char *name, json_t *description, MachineFault *fault) {
    Machine *machine = NEW(ctx->arena, Machine);
    *machine = (Machine){.name = name, .description = description};
    *fault = (MachineFault){0};
    Reader reader = {.ctx = ctx, .machine = machine, .fault = fault};
    void (*const parts[])(Reader *) = {
        read_memories,           read_matrix, read_vector, read_roles, read_paths, read_power,
        read_layouts_and_limits, read_cores,  read_advice};
    for (size_t i = 0; i < COUNT_OF(parts) && !fault->message; i++) parts[i](&reader);
    return fault->message || !encoding_read(ctx, machine, fault) ? NULL : machine;
}

const PowerMode *machine_power_mode(Context *ctx, const Machine *machine, const char *name) {
    if (!name) return machine->default_power;
    Text names = {.arena = ctx->arena};
    vec_each(mode, &machine->power_modes) {
        if (str_equal(mode->name, name)) return mode;
        text_printf(&names, "%s%s", names.length ? ", " : "", mode->name);
    }
    error_at(ctx, NO_SPAN, "`%s` has no power mode `%s`", machine->name, name);
    add_note(ctx, "its modes are %s", text_string(&names));
    return NULL;
}

static void release_json(void *json) {
    json_decref(json);
}

json_t *json_owned(Context *ctx, json_t *json) {
    if (!json) context_out_of_memory(ctx);
    context_own(ctx, json, release_json);
    return json;
}

bool machine_keeps_scale(const Machine *machine, float scale) {
    uint32_t dropped = (1u << (23 - machine->matrix.scale_bits)) - 1;
    return ((uint32_t)immediate_bits(SCALAR_FLOAT32, scale) & dropped) == 0;
}
