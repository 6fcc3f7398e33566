// The sections of Vela's .ini files, with the place of every setting and the inheritance between sections.
#pragma once

#include "support/context.h"

// Where a section was written. When two have one name, the earlier origin in this list is the one that counts.
typedef enum IniOrigin {
    INI_USER,     // a file given with `--config`
    INI_BUILT_IN, // systems.ini.template
    INI_RECORDED, // the compiled file that is being run
} IniOrigin;

typedef struct IniSetting {
    const char *key, *value;
    Span span; // the whole line
} IniSetting;

typedef struct IniSection {
    const char *name; // "System_Config.My_Board"
    IniOrigin origin;
    Span heading;
    VEC(IniSetting) settings;
} IniSection;

typedef VEC(IniSection *) IniSections;

// Adds the sections of a file. As in Python's ConfigParser, which Vela uses, a later file adds to the sections of an
// earlier one and overrides their keys, and one file may not set a key twice.
bool ini_read(Context *ctx, const Source *source, IniOrigin origin, IniSections *sections);

// NULL if no section of that origin has the name.
const IniSection *ini_section(const IniSections *sections, const char *name, IniOrigin origin);
// The section of any origin that has the name. Otherwise it reports at `blame`, and lists those of the same kind.
const IniSection *ini_require_section(Context *ctx, const IniSections *sections, const char *name, Span blame);

// The sections in which a key of `section` is looked for, in order: itself, the user's [DEFAULT], and its ancestors.
// [DEFAULT] comes first if the section is not the user's own. Empty if `inherit` leads nowhere or in a circle.
IniSections ini_lookup_order(Context *ctx, const IniSections *sections, const IniSection *section);

// Keys ignore case. These return NULL for a key that is not set.
const IniSetting *ini_own_setting(const IniSection *section, const char *key);
const IniSetting *ini_setting(const IniSections *lookup_order, const char *key);
