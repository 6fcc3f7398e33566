// Help, the manual page and shell completions, all from the tables of commands and options.
#include "driver/cli/command.h"

#define SUMMARY "compiles tensor graphs for NPUs, with rewrite rules of your own"

#define each_command(command) for (const Subcommand *command = all_commands; command->name; command++)
#define each_option_of(option, command)                                                                                \
    for (OptionCursor option##_cursor = {0}, *option = &option##_cursor;                                               \
         next_option(npus, (command), &option->position, &option->row);)

typedef struct OptionCursor {
    int position;
    NpusOption row;
} OptionCursor;

typedef struct Synopsis {
    char text[128];
} Synopsis;

// Gives "-i, --input IN.npy".
static Synopsis option_synopsis(const NpusOption *option) {
    Synopsis synopsis;
    const char short_form[] = {'-', option->letter, ',', ' ', '\0'};
    snprintf(synopsis.text, sizeof synopsis.text, "%s--%s%s%s", option->letter ? short_form : "", option->name,
             option->value ? " " : "", option->value ? option->value : "");
    return synopsis;
}

static bool has_options(Npus *npus, const Subcommand *command) {
    return next_option(npus, command, &(int){0}, &(NpusOption){0});
}

void print_overview(FILE *out) {
    fputs("npus " SUMMARY ".\n\nUsage: npus COMMAND [OPTION]...\n\n", out);
    each_command(command) fprintf(out, "  %-10s %s\n", command->name, command->summary);
    fputs("\n`npus COMMAND --help` gives its options and an example, and `npus --version` the version.\n"
          "A MODEL is a .npus or a .tflite file. The status is 0 for success, 1 for wrong input or a failed\n"
          "check, and 2 for wrong usage.\n",
          out);
}

void print_command_help(Npus *npus, const Subcommand *command, FILE *out) {
    enum { COLUMN = 26 };
    fprintf(out, "Usage: npus %s %s%s\n\nIt %s.\n\n", command->name, command->operands,
            has_options(npus, command) ? " [OPTION]..." : "", command->summary);
    each_option_of(option, command) {
        Synopsis synopsis = option_synopsis(&option->row);
        fprintf(out, "  %-*s", COLUMN, synopsis.text);
        if (strlen(synopsis.text) > COLUMN) fprintf(out, "\n  %*s", COLUMN, "");
        fprintf(out, " %s\n", option->row.help);
    }
    fprintf(out, "%sExample: %s\n", has_options(npus, command) ? "\n" : "", command->example);
}

static void add_roff(FILE *out, const char *request, const char *text) {
    fputs(request, out);
    for (const char *c = text; *c; c++) fprintf(out, "%s%c", *c == '-' ? "\\" : "", *c);
    fputs("\n", out);
}

void print_manual(Npus *npus, FILE *out) {
    fprintf(out,
            ".TH NPUS 1 \"\" \"npus %s\"\n.SH NAME\nnpus \\- " SUMMARY "\n.SH SYNOPSIS\n.B npus\n"
            "COMMAND [OPTION]...\n.SH DESCRIPTION\nA MODEL is a .npus or a .tflite file.\n"
            "Cycles are modelled: nothing that npus makes has run on a board.\n.SH COMMANDS\n",
            npus_version());
    each_command(command) {
        fprintf(out, ".SS npus %s %s\nIt %s.\n", command->name, command->operands, command->summary);
        each_option_of(option, command) {
            add_roff(out, ".TP\n.B ", option_synopsis(&option->row).text);
            add_roff(out, "\\&", option->row.help);
        }
        add_roff(out, ".PP\nExample: ", command->example);
    }
    fputs(".SH EXIT STATUS\n0 for success, 1 for wrong input or a failed check, and 2 for wrong usage.\n", out);
}

static void print_bash(Npus *npus, FILE *out) {
    fputs("_npus() {\n    local words=\n    if [ \"$COMP_CWORD\" = 1 ]; then\n        words=\"--help --version", out);
    each_command(command) fprintf(out, " %s", command->name);
    fputs("\"\n    elif [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then\n        case ${COMP_WORDS[1]} in\n", out);
    each_command(command) {
        fprintf(out, "        %s) words=\"--help", command->name);
        each_option_of(option, command) fprintf(out, " --%s", option->row.name);
        fputs("\" ;;\n", out);
    }
    fputs("        esac\n    fi\n    COMPREPLY=($(compgen -W \"$words\" -- \"${COMP_WORDS[COMP_CWORD]}\"))\n}\n"
          "complete -o default -F _npus npus\n",
          out);
}

static void print_zsh(Npus *npus, FILE *out) {
    fputs("#compdef npus\nif (( CURRENT == 2 )); then\n    compadd --", out);
    each_command(command) fprintf(out, " %s", command->name);
    fputs("\nelif [[ $PREFIX == -* ]]; then\n    case $words[2] in\n", out);
    each_command(command) {
        fprintf(out, "    %s) compadd -- --help", command->name);
        each_option_of(option, command) fprintf(out, " --%s", option->row.name);
        fputs(" ;;\n", out);
    }
    fputs("    esac\nelse\n    _files\nfi\n", out);
}

static void print_fish(Npus *npus, FILE *out) {
    each_command(command) {
        fprintf(out, "complete -c npus -f -n __fish_use_subcommand -a %s -d \"%s\"\n", command->name, command->summary);
        each_option_of(option, command)
            fprintf(out, "complete -c npus -n '__fish_seen_subcommand_from %s' -l %s%s -d \"%s\"\n", command->name,
                    option->row.name, option->row.value ? " -r" : "", option->row.help);
    }
}

bool print_completions(Npus *npus, const char *shell, FILE *out) {
    if (is_word(shell, "bash")) print_bash(npus, out);
    else if (is_word(shell, "zsh")) print_zsh(npus, out);
    else if (is_word(shell, "fish")) print_fish(npus, out);
    else return false;
    return true;
}
