// Describes a board from Vela's configuration files, and records it in the same form.
#pragma once

#include "codegen/ethosu/config.h"
#include "support/context.h"

// The name of the metadata in which a compiled .tflite keeps `ethosu_record_system`'s text.
#define ETHOSU_BOARD_METADATA "npus_board"

// Vela's `--config`, `--system-config` and `--memory-mode`.
typedef struct EthosuBoard {
    const char *const *files; // "Arm/vela.ini", if there is no such file, stands for the built-in sections
    int file_count;
    const char *system_config, *memory_mode; // NULL if not given
    Bytes recorded;                          // the board that a compiled file records; empty if there is none
} EthosuBoard;

// A section that is named is looked for in the files, and then among the built-in ones, which have the names of Vela's
// own. For a name that is not given it takes the files' only section of that kind, or else the recorded one, or else
// that of the default system. A key that it does not know is an error, and one without effect gets a warning.
bool ethosu_read_system(Context *ctx, const EthosuConfig *config, const EthosuBoard *board, EthosuSystem *system);

// A configuration file from which `ethosu_read_system` gives this system again.
Bytes ethosu_record_system(Arena *arena, const EthosuSystem *system);
