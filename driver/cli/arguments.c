// Reads the command line, and reports wrong usage.
#include <getopt.h>
#include <stdarg.h>

#include "driver/cli/command.h"

// The tables of commands and of options are far shorter than this.
enum { MOST_NAMES = 128 };

bool misuse(Invocation *call, const char *suggestion, const char *format, ...) {
    fputs(wants_colour() ? "\033[1;31merror\033[0m: " : "error: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\n", stderr);
    if (suggestion) fprintf(stderr, "  = help: did you mean `%s%s`?\n", call->command ? "--" : "", suggestion);
    else if (call->command) fprintf(stderr, "  = help: for example: %s\n", call->command->example);
    else fputs("  = help: `npus --help` lists the commands\n", stderr);
    call->is_misused = true;
    return false;
}

const Subcommand *find_command(Invocation *call, const char *name) {
    const char *names[MOST_NAMES];
    int count = 0;
    for (const Subcommand *command = all_commands; command->name; command++) {
        if (is_word(name, command->name)) return command;
        names[count++] = command->name;
    }
    misuse(call, npus_nearest_word(name, names, count), "there is no command `%s`", name);
    return NULL;
}

static bool lists_word(const char *list, const char *word) {
    for (const char *end;; list = end + 1) {
        end = strchrnul(list, ' ');
        if ((size_t)(end - list) == strlen(word) && strncmp(list, word, strlen(word)) == 0) return true;
        if (!*end) return false;
    }
}

bool next_option(Npus *npus, const Subcommand *command, int *cursor, NpusOption *option) {
    while (npus_option(npus, (*cursor)++, option))
        if (lists_word(option->commands, command->name)) return true;
    return false;
}

// A command's options as `getopt_long` wants them.
typedef struct OptionTable {
    struct option rows[MOST_NAMES + 1];
    const char *names[MOST_NAMES];
    char letters[2 * MOST_NAMES + 3];
    int count;
} OptionTable;

static void add_row(OptionTable *table, const NpusOption *option) {
    enum { FIRST_LONG_CODE = 256 };
    table->rows[table->count] =
        (struct option){.name = option->name,
                        .has_arg = option->value ? required_argument : no_argument,
                        .val = option->letter ? option->letter : FIRST_LONG_CODE + table->count};
    table->names[table->count++] = option->name;
    char *end = strchr(table->letters, '\0');
    end[0] = option->letter;
    if (option->letter && option->value) end[1] = ':';
}

static bool take_option(Invocation *call, const OptionTable *table, int code) {
    const struct option *row = table->rows;
    while (row->val != code) row++;
    GivenOption option = {.name = row->name, .value = row->has_arg ? optarg : ""};
    call->options[call->option_count++] = option;
    call->is_misused = code != 'h' && !npus_set(call->npus, option.name, option.value);
    return !call->is_misused;
}

bool read_arguments(Invocation *call, int count, char **words) {
    // With this opening, operands come in their order as code 1, and a missing value as `:`.
    OptionTable table = {.letters = "-:"};
    add_row(&table, &(NpusOption){.name = "help", .letter = 'h'});
    NpusOption option;
    for (int cursor = 0; table.count < MOST_NAMES && next_option(call->npus, call->command, &cursor, &option);)
        add_row(&table, &option);

    for (int code; (code = getopt_long(count, words, table.letters, table.rows, NULL)) != -1;) {
        const char *word = words[optind - 1];
        if (code == ':') return misuse(call, NULL, "`%s` needs a value", word);
        if (code == '?')
            return misuse(call, npus_nearest_word(word + strspn(word, "-"), table.names, table.count),
                          "`npus %s` has no option `%s`", call->command->name, word);
        if (code == 1) call->operands[call->operand_count++] = optarg;
        else if (!take_option(call, &table, code)) return false;
    }
    while (optind < count) call->operands[call->operand_count++] = words[optind++];
    return true;
}

bool check_operands(Invocation *call) {
    const Subcommand *command = call->command;
    int wanted = command->operands[0] != '\0';
    for (const char *c = command->operands; *c; c++) wanted += *c == ' ';
    if (call->operand_count < wanted) return misuse(call, NULL, "`npus %s` needs %s", command->name, command->operands);
    if (call->operand_count == wanted || strstr(command->operands, "...")) return true;
    return misuse(call, NULL, "`npus %s` has no use for `%s`", command->name, call->operands[wanted]);
}

const char *given(const Invocation *call, const char *name) {
    for (int i = call->option_count - 1; i >= 0; i--)
        if (is_word(call->options[i].name, name)) return call->options[i].value;
    return NULL;
}

int times_given(const Invocation *call, const char *name) {
    int times = 0;
    for (int i = 0; i < call->option_count; i++) times += is_word(call->options[i].name, name);
    return times;
}
