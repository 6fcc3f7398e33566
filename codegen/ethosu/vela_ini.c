// Reads Vela's .ini files with inih. As in Python's ConfigParser, keys ignore case and the last setting wins.
#include "codegen/ethosu/vela_ini.h"

#include <ini.h>
#include <stdlib.h>
#include <strings.h>

#include "support/embedded.h"
#include "support/file.h"

enum { MAX_INHERITANCE = 64 };

static const char BUILT_IN[] = "codegen/ethosu/systems.ini.template";
static const char *const MEMORIES[] = {"Sram", "Dram", "OnChipFlash", "OffChipFlash", NULL};
static const char *const PORTS[] = {[ETHOSU_AXI0] = "Axi0", [ETHOSU_AXI1] = "Axi1", NULL};
enum { SRAM, DRAM, ON_CHIP_FLASH };

typedef struct Setting {
    const char *key, *value;
    Span span;
} Setting;

typedef struct Section {
    const char *name;
    bool is_built_in;
    VEC(Setting) settings;
    const struct Section *parent;
} Section;

typedef struct Ini {
    Context *ctx;
    VEC(Section *) sections;

    // While a file is read:
    const Source *source;
    bool is_built_in;
    const char *next_line;
    Span line;
    Section *section;
} Ini;

// Reading

static Section *find_section(const Ini *ini, const char *name, bool is_built_in) {
    vec_each(section, &ini->sections) {
        if ((*section)->is_built_in == is_built_in && str_equal((*section)->name, name)) return *section;
    }
    return NULL;
}

static void enter_section(Ini *ini, const char *name) {
    ini->section = find_section(ini, name, ini->is_built_in);
    if (ini->section) return;
    ini->section = NEW(ini->ctx->arena, Section);
    *ini->section = (Section){name, ini->is_built_in};
    vec_push(ini->ctx->arena, &ini->sections, ini->section);
}

// Hands inih the next line. Headings are noted here, since inih cuts long ones short and hides those of empty sections.
static char *feed_line(char *buffer, int size, void *data) {
    Ini *ini = data;
    if (!*ini->next_line) return NULL;
    const char *line = ini->next_line + strspn(ini->next_line, " \t");
    int length = (int)strcspn(line, "\r\n");
    uint32_t start = ini->source->base + (uint32_t)(line - ini->source->text);
    ini->line = (Span){start, start + (uint32_t)length};
    ini->next_line = line + strcspn(line, "\n");
    ini->next_line += *ini->next_line == '\n';
    if (*line == '[') enter_section(ini, format(ini->ctx->arena, "%.*s", (int)strcspn(line + 1, "]\r\n"), line + 1));
    snprintf(buffer, (size_t)size, "%.*s\n", MIN(length, size - 3), line);
    return buffer;
}

static int add_setting(void *data, const char *section, const char *key, const char *value) {
    (void)section;
    Ini *ini = data;
    Arena *arena = ini->ctx->arena;
    if (!ini->section) return false;
    vec_push(arena, &ini->section->settings,
             (Setting){format(arena, "%s", key), format(arena, "%s", value), ini->line});
    return true;
}

static bool read_source(Ini *ini, const Source *source, bool is_built_in) {
    if (!source) return false;
    ini->source = source;
    ini->is_built_in = is_built_in;
    ini->next_line = source->text;
    ini->section = NULL;
    int bad_line = ini_parse_stream(feed_line, ini, add_setting, ini);
    if (!bad_line) return true;
    ini->next_line = source->text;
    for (char ignored[4]; bad_line-- > 0;) feed_line(ignored, sizeof ignored, ini);
    error_at(ini->ctx, ini->line, "expected a `[section]`, or `key=value` inside one");
    return false;
}

// Sections

static const Setting *own_setting(const Section *section, const char *key) {
    for (int i = section->settings.count; i-- > 0;)
        if (strcasecmp(section->settings.items[i].key, key) == 0) return &section->settings.items[i];
    return NULL;
}

static const Setting *find_setting(const Section *section, const char *key) {
    const Setting *setting = NULL;
    for (; section && !setting; section = section->parent) setting = own_setting(section, key);
    return setting;
}

static void report_missing(const Ini *ini, const char *name, Span blame) {
    error_at(ini->ctx, blame, "there is no section [%s]", name);
    size_t kind_length = strcspn(name, ".") + 1;
    Text others = {ini->ctx->arena};
    vec_each(section, &ini->sections) {
        const char *other = (*section)->name;
        if (strncmp(other, name, kind_length) != 0 || ((*section)->is_built_in && find_section(ini, other, false)))
            continue;
        text_printf(&others, "%s%s", others.length ? ", " : "", other + MIN(kind_length, strlen(other)));
    }
    if (others.length) add_note(ini->ctx, "of its kind there are %s", text_string(&others));
}

// Finds a section and links it to those that it inherits from.
static const Section *resolve(const Ini *ini, const char *name) {
    Section *first = NULL, *child = NULL;
    Span blame = NO_SPAN;
    for (int depth = 0; depth < MAX_INHERITANCE; depth++) {
        Section *section = child && child->is_built_in ? NULL : find_section(ini, name, false);
        if (!section) section = find_section(ini, name, true);
        if (!section) {
            report_missing(ini, name, blame);
            return NULL;
        }
        if (child) child->parent = section;
        else first = section;
        const Setting *inherit = own_setting(section, "inherit");
        if (!inherit) return first;
        child = section;
        name = inherit->value;
        blame = inherit->span;
    }
    error_at(ini->ctx, blame, "[%s] inherits from itself", name);
    return NULL;
}

// Values. A bad one is reported, and the fallback stands in for it.

static double read_number(Context *ctx, const Section *section, const char *key, double low, double high,
                          double fallback) {
    const Setting *setting = find_setting(section, key);
    if (!setting) return fallback;
    char *end;
    double value = strtod(setting->value, &end);
    if (end != setting->value && !*end && value >= low && value <= high) return value;
    error_at(ctx, setting->span, "`%s` must be a number from %g to %g", key, low, high);
    return fallback;
}

// The index of the value among `choices`. The first is the default.
static int read_choice(Context *ctx, const Section *section, const char *key, const char *const *choices) {
    const Setting *setting = find_setting(section, key);
    if (!setting) return 0;
    Text all = {ctx->arena};
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(setting->value, choices[i]) == 0) return i;
        text_printf(&all, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    error_at(ctx, setting->span, "`%s` must be %s", key, text_string(&all));
    return 0;
}

static int read_count(Context *ctx, const Section *section, const char *memory, const char *what, int fallback) {
    return (int)read_number(ctx, section, format(ctx->arena, "%s_%s", memory, what), 0, 1e6, fallback);
}

// Vela's estimates for these NPUs ignore `max_reads` and `max_writes`, and the figures in Arm's own file are too low
// for the cycles that were measured. So each kind of memory takes as many bursts at once as in the default systems.
static EthosuPort reference_port(const EthosuConfig *config, int memory) {
    if (memory == SRAM || memory == ON_CHIP_FLASH) return ethosu_default_system(config).ports[ETHOSU_AXI0];
    return ethosu_default_system(ethosu_config_named(memory == DRAM ? "ethos-u65-256" : "ethos-u55-128"))
        .ports[ETHOSU_AXI1];
}

static EthosuPort read_port(Context *ctx, const Section *section, const EthosuConfig *config, const char *key) {
    int kind = read_choice(ctx, section, key, MEMORIES);
    EthosuPort port = reference_port(config, kind);
    const char *memory = port.memory = MEMORIES[kind];
    double clock_scale = read_number(ctx, section, format(ctx->arena, "%s_clock_scale", memory), 1e-4, 1e3, 1);
    port.bytes_per_cycle = config->beat_bytes * MIN(clock_scale, 1);
    int burst_bytes = read_count(ctx, section, memory, "burst_length", port.burst_bytes);
    port.burst_bytes = MAX(burst_bytes, config->beat_bytes);
    port.latency[ETHOSU_READ] = read_count(ctx, section, memory, "read_latency", 0);
    port.latency[ETHOSU_WRITE] = read_count(ctx, section, memory, "write_latency", 0);
    return port;
}

static bool check_areas(Context *ctx, const EthosuSystem *system) {
    const char *arena = system->ports[system->arena_port].memory, *cache = system->ports[system->fast_port].memory;
    bool is_writable = arena == MEMORIES[SRAM] || arena == MEMORIES[DRAM];
    if (is_writable && cache == MEMORIES[SRAM]) return true;
    error_at(ctx, NO_SPAN, "the memory mode %s puts the %s in the %s of %s", system->memory_mode,
             is_writable ? "cache" : "arena", is_writable ? cache : arena, system->name);
    add_note(ctx, "the arena needs Sram or Dram, and the cache needs Sram");
    return false;
}

bool ethosu_read_system(Context *ctx, const EthosuConfig *config, const EthosuBoard *board, EthosuSystem *system) {
    *system = ethosu_default_system(config);
    if (!board->file_count && !board->system_config && !board->memory_mode) return true;
    if (board->system_config) system->name = board->system_config;
    if (board->memory_mode) system->memory_mode = board->memory_mode;

    Ini ini = {ctx};
    for (const char *const *file = board->files; file && file < board->files + board->file_count; file++)
        if ((file_exists(*file) || !str_equal(*file, "Arm/vela.ini")) &&
            !read_source(&ini, source_load(ctx, *file), false))
            return false;
    const char *built_in = embedded_text(BUILT_IN);
    if (!read_source(&ini, source_add(ctx, BUILT_IN, (Bytes){(const uint8_t *)built_in, strlen(built_in)}), true))
        return false;
    const Section *parts = resolve(&ini, format(ctx->arena, "System_Config.%s", system->name));
    const Section *mode = resolve(&ini, format(ctx->arena, "Memory_Mode.%s", system->memory_mode));
    if (!parts || !mode) return false;

    int mark = diagnostics_mark(ctx);
    system->clock_hz = read_number(ctx, parts, "core_clock", 1, 1e12, system->clock_hz);
    system->ports[ETHOSU_AXI0] = read_port(ctx, parts, config, "axi0_port");
    system->ports[ETHOSU_AXI1] = read_port(ctx, parts, config, "axi1_port");
    system->constants_port = read_choice(ctx, mode, "const_mem_area", PORTS);
    system->arena_port = read_choice(ctx, mode, "arena_mem_area", PORTS);
    system->fast_port = read_choice(ctx, mode, "cache_mem_area", PORTS);
    // To us a size of 0 means no limit. One byte is as useless as none.
    double cache_bytes = read_number(ctx, mode, "arena_cache_size", 0, 0x1p40, -1);
    system->sram_bytes = cache_bytes < 0 ? 0 : MAX((int64_t)cache_bytes, 1);
    return !errors_since(ctx, mark) && check_areas(ctx, system);
}
