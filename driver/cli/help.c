// Help, the manual page and shell completions, all from the tables of commands and options.
#include "driver/cli/command.h"

#define SUMMARY "compiles tensor graphs for NPUs, with rewrite rules of your own"

#define each_command(command) for (const Subcommand *command = all_commands; command->name; command++)
#define each_option_of(option, command)                                                                                \
    for (const Option *option = all_options; option->name; option++)                                                   \
        if (list_has_word((command)->options, ' ', option->name))

static const char *option_synopsis(Arena *arena, const Option *option) {
    const char *letter = option->letter ? format(arena, "-%c, ", option->letter) : "";
    return format(arena, "%s--%s%s%s", letter, option->name, option->value ? " " : "",
                  option->value ? option->value : "");
}

void print_overview(Text *out) {
    text_append(out, "npus " SUMMARY ".\n\nUsage: npus COMMAND [OPTION]...\n\n");
    each_command(command) text_printf(out, "  %-10s %s\n", command->name, command->summary);
    text_append(out,
                "\n`npus COMMAND --help` gives its options and an example, and `npus --version` the version.\n"
                "A MODEL is a .npus or a .tflite file. The status is 0 for success, 1 for wrong input or a failed\n"
                "check, and 2 for wrong usage.\n");
}

void print_command_help(const Subcommand *command, Text *out) {
    enum { COLUMN = 26 };
    text_printf(out, "Usage: npus %s %s%s\n\nIt %s.\n\n", command->name, command->operands,
                command->options[0] ? " [OPTION]..." : "", command->summary);
    each_option_of(option, command) {
        const char *synopsis = option_synopsis(out->arena, option);
        text_printf(out, "  %-*s", COLUMN, synopsis);
        if (strlen(synopsis) > COLUMN) text_printf(out, "\n  %*s", COLUMN, "");
        text_printf(out, " %s\n", option->help);
    }
    text_printf(out, "%sExample: %s\n", command->options[0] ? "\n" : "", command->example);
}

static void add_roff(Text *out, const char *request, const char *text) {
    text_append(out, request);
    for (const char *c = text; *c; c++) text_printf(out, "%s%c", *c == '-' ? "\\" : "", *c);
    text_append(out, "\n");
}

void print_manual(Text *out) {
    text_printf(out,
                ".TH NPUS 1 \"\" \"npus %s\"\n.SH NAME\nnpus \\- " SUMMARY "\n.SH SYNOPSIS\n.B npus\n"
                "COMMAND [OPTION]...\n.SH DESCRIPTION\nA MODEL is a .npus or a .tflite file.\n"
                "Cycles are modelled: nothing that npus makes has run on a board.\n.SH COMMANDS\n",
                npus_version());
    each_command(command) {
        add_roff(out, ".SS npus ", format(out->arena, "%s %s", command->name, command->operands));
        add_roff(out, "It ", format(out->arena, "%s.", command->summary));
        each_option_of(option, command) {
            add_roff(out, ".TP\n.B ", option_synopsis(out->arena, option));
            add_roff(out, "\\&", option->help);
        }
        add_roff(out, ".PP\nExample: ", command->example);
    }
    text_append(out, ".SH EXIT STATUS\n0 for success, 1 for wrong input or a failed check, and 2 for wrong usage.\n");
}

static void print_bash(Text *out) {
    text_append(out,
                "_npus() {\n    local words=\n    if [ \"$COMP_CWORD\" = 1 ]; then\n        words=\"--help --version");
    each_command(command) text_printf(out, " %s", command->name);
    text_append(out, "\"\n    elif [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then\n        case ${COMP_WORDS[1]} in\n");
    each_command(command) {
        text_printf(out, "        %s) words=\"--help", command->name);
        each_option_of(option, command) text_printf(out, " --%s", option->name);
        text_append(out, "\" ;;\n");
    }
    text_append(out,
                "        esac\n    fi\n    COMPREPLY=($(compgen -W \"$words\" -- \"${COMP_WORDS[COMP_CWORD]}\"))\n}\n"
                "complete -o default -F _npus npus\n");
}

static void print_zsh(Text *out) {
    text_append(out, "#compdef npus\nif (( CURRENT == 2 )); then\n    compadd --");
    each_command(command) text_printf(out, " %s", command->name);
    text_append(out, "\nelif [[ $PREFIX == -* ]]; then\n    case $words[2] in\n");
    each_command(command) {
        text_printf(out, "    %s) compadd -- --help", command->name);
        each_option_of(option, command) text_printf(out, " --%s", option->name);
        text_append(out, " ;;\n");
    }
    text_append(out, "    esac\nelse\n    _files\nfi\n");
}

static void print_fish(Text *out) {
    each_command(command) {
        text_printf(out, "complete -c npus -f -n __fish_use_subcommand -a %s -d \"%s\"\n", command->name,
                    command->summary);
        each_option_of(option, command)
            text_printf(out, "complete -c npus -n '__fish_seen_subcommand_from %s' -l %s%s -d \"%s\"\n", command->name,
                        option->name, option->value ? " -r" : "", option->help);
    }
}

bool print_completions(const char *shell, Text *out) {
    if (str_equal(shell, "bash")) print_bash(out);
    else if (str_equal(shell, "zsh")) print_zsh(out);
    else if (str_equal(shell, "fish")) print_fish(out);
    else return false;
    return true;
}
