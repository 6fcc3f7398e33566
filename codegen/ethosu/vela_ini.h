// Describes a board from Vela's configuration files.
#pragma once

#include "codegen/ethosu/config.h"
#include "support/context.h"

// Vela's `--config`, `--system-config` and `--memory-mode`. A name that is NULL is that of the default system.
typedef struct EthosuBoard {
    const char *const *files; // "Arm/vela.ini", if there is no such file, stands for the built-in sections
    int file_count;
    const char *system_config, *memory_mode;
} EthosuBoard;

// Sections are looked for in the files, and then among the built-in ones, which have the names of Vela's own.
bool ethosu_read_system(Context *ctx, const EthosuConfig *config, const EthosuBoard *board, EthosuSystem *system);
