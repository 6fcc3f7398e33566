// inih parses each line. This file adds what it lacks: the place of a setting, long headings, and inheritance.
#include "codegen/ethosu/ini_sections.h"

#include <ini.h>
#include <strings.h>

// Reading

typedef struct IniReader {
    Context *ctx;
    IniSections *sections;
    const Source *source;
    IniOrigin origin;
    const char *next_line;
    Span line;           // the line that inih is looking at
    IniSection *section; // NULL before the first heading
} IniReader;

static void enter_section(IniReader *reader, const char *name) {
    reader->section = (IniSection *)ini_section(reader->sections, name, reader->origin);
    if (reader->section) return;
    reader->section = NEW(reader->ctx->arena, IniSection);
    *reader->section = (IniSection){.name = name, .origin = reader->origin, .heading = reader->line};
    vec_push(reader->ctx->arena, reader->sections, reader->section);
}

// Hands inih the next line. Headings are noted here, since inih cuts long ones short and hides those of empty sections.
static char *feed_line(char *buffer, int size, void *data) {
    IniReader *reader = data;
    if (!*reader->next_line) return NULL;
    const char *line = reader->next_line + strspn(reader->next_line, " \t");
    int length = (int)strcspn(line, "\r\n");
    uint32_t start = reader->source->base + (uint32_t)(line - reader->source->text);
    reader->line = (Span){.start = start, .end = start + (uint32_t)length};
    reader->next_line = line + length;
    reader->next_line += *reader->next_line == '\r';
    reader->next_line += *reader->next_line == '\n';
    if (*line == '[')
        enter_section(reader, format(reader->ctx->arena, "%.*s", (int)strcspn(line + 1, "]\r\n"), line + 1));
    snprintf(buffer, (size_t)size, "%.*s\n", MIN(length, size - 3), line);
    return buffer;
}

static int add_setting(void *data, const char *shortened_section, const char *key, const char *value) {
    (void)shortened_section;
    IniReader *reader = data;
    Context *ctx = reader->ctx;
    if (!reader->section) return false;
    const IniSetting *earlier = ini_own_setting(reader->section, key);
    if (earlier && span_source(ctx, earlier->span) == reader->source) {
        error_at(ctx, reader->line, "[%s] sets `%s` twice", reader->section->name, key);
        add_label(ctx, earlier->span, "it is first set here");
    }
    IniSetting setting = {
        .key = format(ctx->arena, "%s", key),
        .value = format(ctx->arena, "%s", value),
        .span = reader->line,
    };
    vec_push(ctx->arena, &reader->section->settings, setting);
    return true;
}

bool ini_read(Context *ctx, const Source *source, IniOrigin origin, IniSections *sections) {
    if (!source) return false;
    if (strlen(source->text) != source->size) {
        error_in(ctx, source->path, "this is not text in UTF-8");
        add_help(ctx, "if an editor saved it as UTF-16 or \"Unicode\", save it as UTF-8");
        return false;
    }
    IniReader reader = {
        .ctx = ctx, .sections = sections, .source = source, .origin = origin, .next_line = source->text};
    int mark = diagnostics_mark(ctx);
    int bad_line = ini_parse_stream(feed_line, &reader, add_setting, &reader);
    if (!bad_line) return !errors_since(ctx, mark);

    // inih gives only the number of the line, so its place is found by reading that far again.
    reader.next_line = source->text;
    char ignored[4];
    for (int line = 0; line < bad_line; line++) feed_line(ignored, sizeof ignored, &reader);
    error_at(ctx, reader.line, "expected a `[section]`, or `key=value` inside one");
    return false;
}

// Sections

const IniSection *ini_section(const IniSections *sections, const char *name, IniOrigin origin) {
    vec_each(section, sections) {
        if ((*section)->origin == origin && str_equal((*section)->name, name)) return *section;
    }
    return NULL;
}

static const IniSection *find_section(const IniSections *sections, const char *name) {
    const IniSection *section = NULL;
    for (IniOrigin origin = INI_USER; origin <= INI_RECORDED && !section; origin++)
        section = ini_section(sections, name, origin);
    return section;
}

const IniSection *ini_require_section(Context *ctx, const IniSections *sections, const char *name, Span blame) {
    const IniSection *found = find_section(sections, name);
    if (found) return found;
    error_at(ctx, blame, "there is no section [%s]", name);
    size_t kind_length = strcspn(name, ".") + 1;
    Text others = {.arena = ctx->arena};
    vec_each(section, sections) {
        const char *other = (*section)->name;
        if (strncmp(other, name, kind_length) != 0 || find_section(sections, other) != *section) continue;
        text_printf(&others, "%s%s", others.length ? ", " : "", other + MIN(kind_length, strlen(other)));
    }
    if (others.length) add_note(ctx, "of its kind there are %s", text_string(&others));
    return NULL;
}

// A built-in section inherits only from built-in ones, and so does a section of the user's that names itself.
static const IniSection *find_parent(Context *ctx, const IniSections *sections, const IniSection *child,
                                     const IniSetting *inherit) {
    const IniSection *built_in = ini_section(sections, inherit->value, INI_BUILT_IN);
    if (built_in && (child->origin == INI_BUILT_IN || str_equal(child->name, inherit->value))) return built_in;
    return ini_require_section(ctx, sections, inherit->value, inherit->span);
}

IniSections ini_lookup_order(Context *ctx, const IniSections *sections, const IniSection *section) {
    IniSections order = {0};
    const IniSection *defaults = ini_section(sections, "DEFAULT", INI_USER);
    bool is_the_users = section->origin == INI_USER;
    if (defaults && !is_the_users) vec_push(ctx->arena, &order, (IniSection *)defaults);
    vec_push(ctx->arena, &order, (IniSection *)section);
    if (defaults && is_the_users) vec_push(ctx->arena, &order, (IniSection *)defaults);

    for (const IniSetting *inherit; (inherit = ini_own_setting(section, "inherit"));) {
        section = find_parent(ctx, sections, section, inherit);
        if (!section) return (IniSections){0};
        vec_each(earlier, &order) {
            if (*earlier != section) continue;
            error_at(ctx, inherit->span, "[%s] inherits from itself", section->name);
            return (IniSections){0};
        }
        vec_push(ctx->arena, &order, (IniSection *)section);
    }
    return order;
}

// Settings

const IniSetting *ini_own_setting(const IniSection *section, const char *key) {
    for (int i = section->settings.count - 1; i >= 0; i--)
        if (strcasecmp(section->settings.items[i].key, key) == 0) return &section->settings.items[i];
    return NULL;
}

const IniSetting *ini_setting(const IniSections *lookup_order, const char *key) {
    vec_each(section, lookup_order) {
        const IniSetting *setting = ini_own_setting(*section, key);
        if (setting) return setting;
    }
    return NULL;
}
