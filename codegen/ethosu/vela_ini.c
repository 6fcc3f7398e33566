// What the sections and keys of Vela's .ini files mean. ini_sections.c reads the files.
#include "codegen/ethosu/vela_ini.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "codegen/ethosu/ini_sections.h"
#include "support/embedded.h"
#include "support/file.h"

static const char BUILT_IN_PATH[] = "codegen/ethosu/systems.ini.template";

// Each list of words ends in NULL.
enum { SRAM, DRAM, ON_CHIP_FLASH, OFF_CHIP_FLASH };
static const char *const MEMORIES[] = {"Sram", "Dram", "OnChipFlash", "OffChipFlash", NULL};
static const char *const PORTS[] = {[ETHOSU_AXI0] = "Axi0", [ETHOSU_AXI1] = "Axi1", NULL};
// These follow the name of a memory, as in `Dram_clock_scale`.
static const char *const MEMORY_KEYS[] = {
    "clock_scale", "burst_length", "read_latency", "write_latency", "max_reads", "max_writes", "ports_used", NULL,
};

typedef struct SectionKind {
    const char *prefix; // of the names of its sections
    const char *option; // which chooses one of them
    const char *const *keys;
    bool has_memory_keys;
} SectionKind;

static const SectionKind SYSTEM_CONFIG = {
    .prefix = "System_Config.",
    .option = "--system-config",
    .keys = (const char *const[]){"core_clock", "axi0_port", "axi1_port", NULL},
    .has_memory_keys = true,
};

static const SectionKind MEMORY_MODE = {
    .prefix = "Memory_Mode.",
    .option = "--memory-mode",
    .keys = (const char *const[]){"const_mem_area", "arena_mem_area", "cache_mem_area", "arena_cache_size", NULL},
};

static bool is_of_kind(const IniSection *section, const SectionKind *kind) {
    return str_starts_with(section->name, kind->prefix);
}

// Choosing sections

static bool is_inherited(const IniSections *sections, const IniSection *parent) {
    vec_each(section, sections) {
        const IniSetting *inherit = ini_own_setting(*section, "inherit");
        if (*section != parent && (*section)->origin == INI_USER && inherit && str_equal(inherit->value, parent->name))
            return true;
    }
    return false;
}

// The section for a name that was not given. One that serves only as the parent of another is no candidate.
static const IniSection *choose_unnamed(Context *ctx, const IniSections *sections, const SectionKind *kind,
                                        const char *default_name) {
    const IniSection *candidate = NULL, *recorded = NULL;
    Text names = {.arena = ctx->arena};
    int count = 0;
    vec_each(item, sections) {
        const IniSection *section = *item;
        if (!is_of_kind(section, kind)) continue;
        if (section->origin == INI_RECORDED) recorded = section;
        if (section->origin != INI_USER || is_inherited(sections, section)) continue;
        candidate = section;
        text_printf(&names, "%s%s", count++ ? ", " : "", section->name + strlen(kind->prefix));
    }
    if (count == 1) return candidate;
    const char *name = recorded ? recorded->name : format(ctx->arena, "%s%s", kind->prefix, default_name);
    if (count == 0) return recorded ? recorded : ini_require_section(ctx, sections, name, NO_SPAN);

    // A copy of Arm's own file has many sections, and the default one is among them.
    const IniSection *usual = ini_section(sections, name, INI_USER);
    if (usual) warning_at(ctx, usual->heading, "no `%s` was given, so [%s] is used", kind->option, name);
    else error_at(ctx, candidate->heading, "`%s` must say which section to use", kind->option);
    add_note(ctx, "the configuration has %s", text_string(&names));
    return usual;
}

// The lookup order of the chosen section of a kind. It is empty if there is none.
static IniSections choose(Context *ctx, const IniSections *sections, const SectionKind *kind, const char *name,
                          const char *default_name, const char **chosen_name) {
    const IniSection *section =
        name ? ini_require_section(ctx, sections, format(ctx->arena, "%s%s", kind->prefix, name), NO_SPAN)
             : choose_unnamed(ctx, sections, kind, default_name);
    if (!section) return (IniSections){0};
    *chosen_name = section->name + strlen(kind->prefix);
    return ini_lookup_order(ctx, sections, section);
}

// Mistakes that would otherwise drop a setting

// Offers each key of the kind to `near`, and returns whether its word is one of them.
static bool has_key(Arena *arena, const SectionKind *kind, NearName *near) {
    bool is_known = false;
    for (const char *const *key = kind->keys; *key; key++) {
        is_known |= strcasecmp(*key, near->word) == 0;
        near_name_consider(near, *key);
    }
    for (const char *const *memory = MEMORIES; kind->has_memory_keys && *memory; memory++) {
        for (const char *const *suffix = MEMORY_KEYS; *suffix; suffix++) {
            const char *key = format(arena, "%s_%s", *memory, *suffix);
            is_known |= strcasecmp(key, near->word) == 0;
            near_name_consider(near, key);
        }
    }
    return is_known;
}

static void check_key(Context *ctx, const IniSection *section, const IniSetting *setting, const SectionKind *kind) {
    const SectionKind *other_kind = kind == &SYSTEM_CONFIG ? &MEMORY_MODE : &SYSTEM_CONFIG;
    bool is_default = str_equal(section->name, "DEFAULT");
    if (!is_default && strcasecmp(setting->key, "inherit") == 0) return;
    NearName near = {.word = setting->key};
    if (has_key(ctx->arena, kind, &near)) return;
    bool is_of_other_kind = has_key(ctx->arena, other_kind, &near);
    if (is_default && is_of_other_kind) return;
    if (!is_default) near_name_consider(&near, "inherit");

    Span key = {.start = setting->span.start, .end = setting->span.start + (uint32_t)strlen(setting->key)};
    error_at(ctx, key, "[%s] cannot have the key `%s`", section->name, setting->key);
    if (is_of_other_kind) add_help(ctx, "it belongs in a section [%sNAME]", other_kind->prefix);
    else add_suggestion(ctx, key, near.best);
}

static void check_keys(Context *ctx, const IniSections *lookup_order, const SectionKind *kind) {
    vec_each(item, lookup_order) {
        const IniSection *section = *item;
        // [DEFAULT] is in the order of both kinds, and is checked with the first.
        if (section->origin != INI_USER || (kind == &MEMORY_MODE && str_equal(section->name, "DEFAULT"))) continue;
        vec_each(setting, &section->settings) check_key(ctx, section, setting, kind);
    }
}

static void check_headings(Context *ctx, const IniSections *sections) {
    vec_each(item, sections) {
        const IniSection *section = *item;
        if (is_of_kind(section, &SYSTEM_CONFIG) || is_of_kind(section, &MEMORY_MODE) ||
            str_equal(section->name, "DEFAULT"))
            continue;
        error_at(ctx, section->heading, "[%s] is no kind of section that describes a board", section->name);
        add_help(ctx, "a heading is [System_Config.NAME], [Memory_Mode.NAME] or [DEFAULT]");
    }
}

static bool draws_on(Context *ctx, const IniSections *lookup_order, const Source *file) {
    vec_each(section, lookup_order) {
        if (span_source(ctx, (*section)->heading) == file) return true;
        vec_each(setting, &(*section)->settings) {
            if (span_source(ctx, setting->span) == file) return true;
        }
    }
    return false;
}

// A section that describes a memory and puts it on no port has most likely forgotten `axi1_port`.
static void warn_of_absent_memories(Context *ctx, const IniSections *lookup_order, const EthosuSystem *system) {
    const IniSection *section = lookup_order->items[0];
    for (const char *const *memory = MEMORIES; section->origin == INI_USER && *memory; memory++) {
        bool is_on_a_port = false;
        for (int port = 0; port < ETHOSU_PORT_COUNT; port++) is_on_a_port |= system->ports[port].memory == *memory;
        vec_each(setting, &section->settings) {
            if (is_on_a_port || strncasecmp(setting->key, *memory, strlen(*memory)) != 0) continue;
            warning_at(ctx, setting->span, "the settings of %s have no effect: no port leads to it", *memory);
            add_help(ctx, "`axi1_port=%s` puts it on the second port", *memory);
            break;
        }
    }
}

// Values. A bad one is reported, and the fallback stands in for it.

typedef struct NumberRange {
    double low, high;
} NumberRange;

static double read_number(Context *ctx, const IniSections *lookup_order, const char *key, NumberRange range,
                          double fallback) {
    const IniSetting *setting = ini_setting(lookup_order, key);
    if (!setting) return fallback;
    char *end;
    double value = strtod(setting->value, &end);
    if (end != setting->value && !*end && value >= range.low && value <= range.high) return value;
    error_at(ctx, setting->span, "`%s` must be a number from %g to %g", key, range.low, range.high);
    return fallback;
}

// The index of the value among `choices`. The first is the default.
static int read_choice(Context *ctx, const IniSections *lookup_order, const char *key, const char *const *choices) {
    const IniSetting *setting = ini_setting(lookup_order, key);
    if (!setting) return 0;
    Text all = {.arena = ctx->arena};
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(setting->value, choices[i]) == 0) return i;
        text_printf(&all, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    error_at(ctx, setting->span, "`%s` must be %s", key, text_string(&all));
    return 0;
}

static int read_count(Context *ctx, const IniSections *lookup_order, const char *memory, const char *suffix,
                      int fallback) {
    const char *key = format(ctx->arena, "%s_%s", memory, suffix);
    return (int)read_number(ctx, lookup_order, key, (NumberRange){.low = 0, .high = 1e6}, fallback);
}

// The port of a default system that leads to this kind of memory, which supplies what a section leaves out.
static EthosuPort reference_port(const EthosuConfig *config, int memory) {
    if (memory == SRAM || memory == ON_CHIP_FLASH) return ethosu_default_system(config).ports[ETHOSU_AXI0];
    if (str_equal(config->default_system->ports[ETHOSU_AXI1].memory, MEMORIES[memory]))
        return config->default_system->ports[ETHOSU_AXI1];
    const EthosuConfig *has_memory = ethosu_config_named(memory == DRAM ? "ethos-u65-256" : "ethos-u55-128");
    return ethosu_default_system(has_memory).ports[ETHOSU_AXI1];
}

// The logs of Arm's virtual platform show two things that its settings do not say. A U55 or U65 asks for at most eight
// beats in a burst. And the platform allows flash so many beats in each window of cycles, but lets a burst that has
// begun finish, so a nominal byte a cycle comes to 1.12.
static void follow_virtual_platform(const EthosuConfig *config, EthosuPort *port) {
    enum { MAX_BURST_BEATS = 8, FLASH_WINDOW_CYCLES = 400 };
    const double tolerance = 1e-6; // A rate that is whole already must stay as it is.
    port->burst_bytes = MIN(port->burst_bytes, MAX_BURST_BEATS * config->beat_bytes);
    if (port->memory != MEMORIES[OFF_CHIP_FLASH]) return;
    double bursts = port->bytes_per_cycle * FLASH_WINDOW_CYCLES / port->burst_bytes;
    if (bursts < 1) return;
    double whole_bursts_rate = ceil(bursts - tolerance) * port->burst_bytes / FLASH_WINDOW_CYCLES;
    port->bytes_per_cycle = MIN(whole_bursts_rate, config->beat_bytes);
}

static EthosuPort read_port(Context *ctx, const IniSections *lookup_order, const EthosuConfig *config,
                            EthosuPortId id) {
    int kind = read_choice(ctx, lookup_order, format(ctx->arena, "axi%d_port", id), MEMORIES);
    const char *memory = MEMORIES[kind];
    EthosuPort port = reference_port(config, kind);
    port.memory = memory;
    for (int direction = 0; direction < ETHOSU_DIRECTION_COUNT; direction++)
        port.bursts_in_flight[direction] /= port.count;
    if (kind == OFF_CHIP_FLASH) port.burst_bytes = 128; // as in Arm's file, before the NPU's own limit
    double clock_scale = read_number(ctx, lookup_order, format(ctx->arena, "%s_clock_scale", memory),
                                     (NumberRange){.low = 1e-4, .high = 1e3}, 1);
    port.bytes_per_cycle = config->beat_bytes * MIN(clock_scale, 1); // the bus moves at most one beat in a cycle
    int burst_bytes = read_count(ctx, lookup_order, memory, "burst_length", port.burst_bytes);
    port.burst_bytes = MAX(burst_bytes, config->beat_bytes);
    if (config->architecture->id == ETHOSU_GENERATION_U55) follow_virtual_platform(config, &port);

    static const char *const latency_keys[] = {[ETHOSU_READ] = "read_latency", [ETHOSU_WRITE] = "write_latency"};
    static const char *const burst_keys[] = {[ETHOSU_READ] = "max_reads", [ETHOSU_WRITE] = "max_writes"};
    for (int direction = 0; direction < ETHOSU_DIRECTION_COUNT; direction++) {
        port.latency[direction] = read_count(ctx, lookup_order, memory, latency_keys[direction], 0);
        // Arm's file writes 0 where a memory sets no limit of its own.
        int bursts = read_count(ctx, lookup_order, memory, burst_keys[direction], 0);
        if (bursts) port.bursts_in_flight[direction] = bursts;
    }
    // A system may have more ports than this NPU, which then uses all of its own.
    int ports = read_count(ctx, lookup_order, memory, "ports_used", 1);
    if (ports != 1 && config->port_counts[ETHOSU_AXI0] == 1)
        warning_at(ctx, ini_setting(lookup_order, format(ctx->arena, "%s_ports_used", memory))->span,
                   "this has no effect: the %s has one port for each memory", config->name);
    port.count = (int)clamp(ports, 1, config->port_counts[id]);
    port.bytes_per_cycle *= port.count;
    for (int direction = 0; direction < ETHOSU_DIRECTION_COUNT; direction++)
        port.bursts_in_flight[direction] *= port.count;
    return port;
}

static void read_system_config(Context *ctx, const IniSections *lookup_order, EthosuSystem *system) {
    system->clock_hz =
        read_number(ctx, lookup_order, "core_clock", (NumberRange){.low = 1, .high = 1e12}, system->clock_hz);
    system->ports[ETHOSU_AXI0] = read_port(ctx, lookup_order, system->config, ETHOSU_AXI0);
    system->ports[ETHOSU_AXI1] = read_port(ctx, lookup_order, system->config, ETHOSU_AXI1);
}

static void read_memory_mode(Context *ctx, const IniSections *lookup_order, EthosuSystem *system) {
    system->constants_port = read_choice(ctx, lookup_order, "const_mem_area", PORTS);
    system->arena_port = read_choice(ctx, lookup_order, "arena_mem_area", PORTS);
    system->fast_port = read_choice(ctx, lookup_order, "cache_mem_area", PORTS);
    // In `sram_bytes` 0 means no limit, so a size of 0 becomes one byte, which is as useless.
    double cache_bytes =
        read_number(ctx, lookup_order, "arena_cache_size", (NumberRange){.low = 0, .high = 0x1p40}, -1);
    system->sram_bytes = cache_bytes < 0 ? 0 : MAX((int64_t)cache_bytes, 1);
}

static bool check_areas(Context *ctx, const EthosuSystem *system) {
    const char *arena = system->ports[system->arena_port].memory, *cache = system->ports[system->fast_port].memory;
    bool is_writable = arena == MEMORIES[SRAM] || arena == MEMORIES[DRAM];
    if (is_writable && cache == MEMORIES[SRAM]) return true;
    error_at(ctx, NO_SPAN, "the memory mode %s puts the %s in the %s of %s", system->memory_mode,
             is_writable ? "cache" : "arena", is_writable ? cache : arena, system->name);
    add_note(ctx, "the arena needs Sram or Dram, and the cache needs Sram");
    add_help(ctx, "`--memory-mode` chooses another, such as Shared_Sram");
    return false;
}

// The whole

typedef VEC(const Source *) ConfigFiles;

static bool read_sections(Context *ctx, const EthosuBoard *board, ConfigFiles *files, IniSections *sections) {
    for (int i = 0; i < board->file_count; i++) {
        const char *path = board->files[i];
        if (str_equal(path, "Arm/vela.ini") && !file_exists(path)) continue;
        vec_push(ctx->arena, files, source_load(ctx, path));
        if (!ini_read(ctx, vec_last(files), INI_USER, sections)) return false;
    }
    const char *text = embedded_text(BUILT_IN_PATH);
    Bytes built_in = {.data = (const uint8_t *)text, .size = strlen(text)};
    return ini_read(ctx, source_add(ctx, BUILT_IN_PATH, built_in), INI_BUILT_IN, sections) &&
           ini_read(ctx, source_add(ctx, "the compiled file's board", board->recorded), INI_RECORDED, sections);
}

bool ethosu_read_system(Context *ctx, const EthosuConfig *config, const EthosuBoard *board, EthosuSystem *system) {
    *system = ethosu_default_system(config);
    if (!board->file_count && !board->system_config && !board->memory_mode && !board->recorded.size) return true;

    int mark = diagnostics_mark(ctx);
    ConfigFiles files = {0};
    IniSections sections = {0};
    if (!read_sections(ctx, board, &files, &sections)) return false;
    check_headings(ctx, &sections);
    IniSections parts = choose(ctx, &sections, &SYSTEM_CONFIG, board->system_config, system->name, &system->name);
    IniSections mode =
        choose(ctx, &sections, &MEMORY_MODE, board->memory_mode, system->memory_mode, &system->memory_mode);
    check_keys(ctx, &parts, &SYSTEM_CONFIG);
    check_keys(ctx, &mode, &MEMORY_MODE);
    if (errors_since(ctx, mark)) return false;

    read_system_config(ctx, &parts, system);
    read_memory_mode(ctx, &mode, system);
    if (errors_since(ctx, mark) || !check_areas(ctx, system)) return false;
    warn_of_absent_memories(ctx, &parts, system);
    vec_each(file, &files) {
        if (!draws_on(ctx, &parts, *file) && !draws_on(ctx, &mode, *file))
            warning_at(ctx, NO_SPAN, "nothing in %s is used: the board is %s with %s", (*file)->path, system->name,
                       system->memory_mode);
    }
    return true;
}

static void record_port(Text *out, const EthosuConfig *config, const EthosuPort *port) {
    const char *memory = port->memory;
    text_printf(out, "%s_clock_scale=%.17g\n", memory, port->bytes_per_cycle / port->count / config->beat_bytes);
    if (port->count > 1) text_printf(out, "%s_ports_used=%d\n", memory, port->count);
    text_printf(out, "%s_burst_length=%d\n", memory, port->burst_bytes);
    text_printf(out, "%s_read_latency=%d\n", memory, port->latency[ETHOSU_READ]);
    text_printf(out, "%s_write_latency=%d\n", memory, port->latency[ETHOSU_WRITE]);
    text_printf(out, "%s_max_reads=%d\n", memory, port->bursts_in_flight[ETHOSU_READ] / port->count);
    text_printf(out, "%s_max_writes=%d\n", memory, port->bursts_in_flight[ETHOSU_WRITE] / port->count);
}

Bytes ethosu_record_system(Arena *arena, const EthosuSystem *system) {
    const EthosuPort *first = &system->ports[ETHOSU_AXI0], *second = &system->ports[ETHOSU_AXI1];
    Text out = {.arena = arena};
    text_printf(&out, "[%s%s]\ncore_clock=%.17g\n", SYSTEM_CONFIG.prefix, system->name, system->clock_hz);
    text_printf(&out, "axi0_port=%s\naxi1_port=%s\n", first->memory, second->memory);
    record_port(&out, system->config, first);
    if (!str_equal(first->memory, second->memory)) record_port(&out, system->config, second);

    text_printf(&out, "[%s%s]\n", MEMORY_MODE.prefix, system->memory_mode);
    text_printf(&out, "const_mem_area=%s\narena_mem_area=%s\ncache_mem_area=%s\n", PORTS[system->constants_port],
                PORTS[system->arena_port], PORTS[system->fast_port]);
    if (system->sram_bytes) text_printf(&out, "arena_cache_size=%lld\n", (long long)system->sram_bytes);
    return text_bytes(&out);
}
