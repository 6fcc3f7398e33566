// Reads the command line, runs the command, and shows what it left.
#include <getopt.h>
#include <signal.h>
#include <stdio.h>

#include "driver/cli/command.h"
#include "support/json.h"

typedef struct CommandLine {
    Invocation call;
    int argc;
    char **argv;
    const Subcommand *command;
    bool wants_help;
} CommandLine;

bool misuse(Invocation *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vreport(call->ctx, SEVERITY_ERROR, NO_SPAN, format, arguments);
    va_end(arguments);
    call->is_misused = true;
    return false;
}

static const Subcommand *find_command(Invocation *call, const char *name) {
    NearName near = {.word = name};
    for (const Subcommand *command = all_commands; command->name; command++) {
        if (str_equal(command->name, name)) return command;
        near_name_consider(&near, command->name);
    }
    misuse(call, "there is no command `%s`", name);
    if (near.best) add_help(call->ctx, "did you mean `%s`?", near.best);
    else add_help(call->ctx, "`npus --help` lists the commands");
    return NULL;
}

static bool report_option(CommandLine *program, const char *given, bool lacks_value) {
    const Subcommand *command = program->command;
    if (lacks_value) return misuse(&program->call, "`%s` needs a value", given);
    misuse(&program->call, "`npus %s` has no option `%s`", command->name, given);
    NearName near = {.word = given + strspn(given, "-")};
    for (const Option *option = all_options; option->name; option++)
        if (list_has_word(command->options, ' ', option->name)) near_name_consider(&near, option->name);
    if (near.best) add_help(program->call.ctx, "did you mean `--%s`?", near.best);
    return false;
}

static bool read_options(CommandLine *program) {
    enum { FIRST_OPTION = 256 };
    Invocation *call = &program->call;
    Arena *arena = call->ctx->arena;
    VEC(struct option) known = {0};
    Text letters = {.arena = arena};
    text_append(&letters, "-:h");
    for (const Option *option = all_options; option->name; option++) {
        if (!list_has_word(program->command->options, ' ', option->name)) continue;
        int code = option->letter ? option->letter : FIRST_OPTION + known.count;
        vec_push(arena, &known, (struct option){option->name, option->kind != OPTION_FLAG, NULL, code});
        if (option->letter) text_printf(&letters, "%c:", option->letter);
    }
    vec_push(arena, &known, (struct option){"help", no_argument, NULL, 'h'});
    vec_push(arena, &known, (struct option){0});

    int count = program->argc - 1;
    char **words = program->argv + 1;
    for (int code; (code = getopt_long(count, words, text_string(&letters), known.items, NULL)) != -1;) {
        if (code == '?' || code == ':') return report_option(program, words[optind - 1], code == ':');
        if (code == 1) vec_push(arena, &call->operands, optarg);
        program->wants_help |= code == 'h';
        vec_each(option, &known) {
            if (option->val != code || code == 'h' || npus_set(call->npus, option->name, option->has_arg ? optarg : ""))
                continue;
            call->is_misused = true;
            return false;
        }
    }
    while (optind < count) vec_push(arena, &call->operands, words[optind++]);
    return true;
}

static bool check_operands(Invocation *call, const Subcommand *command) {
    int wanted = command->operands[0] != '\0', given = call->operands.count;
    for (const char *c = command->operands; *c; c++) wanted += *c == ' ';
    if (given == wanted || (given > wanted && str_ends_with(command->operands, "..."))) return true;
    if (given < wanted) return misuse(call, "`npus %s` needs %s", command->name, command->operands);
    return misuse(call, "`npus %s` has no use for `%s`", command->name, call->operands.items[wanted]);
}

// `npus --version` and the other things that are not commands. Returns whether it was one.
static bool answer_question(CommandLine *program) {
    Invocation *call = &program->call;
    const char *word = program->argc > 1 ? program->argv[1] : "--help";
    const char *topic = program->argc > 2 ? program->argv[2] : NULL;
    if (list_has_word("--help -h help", ' ', word)) {
        const Subcommand *command = topic ? find_command(call, topic) : NULL;
        if (command) print_command_help(command, &call->out);
        else if (!topic) print_overview(&call->out);
        if (program->argc < 2) misuse(call, "a command is needed");
    } else if (str_equal(word, "--version")) {
        text_printf(&call->out, "npus %s\n", npus_version());
    } else if (str_equal(word, "--manual")) {
        print_manual(&call->out);
    } else if (str_equal(word, "--completions")) {
        if (!topic || !print_completions(topic, &call->out)) misuse(call, "`--completions` takes bash, zsh or fish");
    } else {
        return false;
    }
    return true;
}

static bool run_command(CommandLine *program) {
    Invocation *call = &program->call;
    program->command = find_command(call, program->argv[1]);
    if (!program->command) return false;
    bool is_understood = read_options(program);
    if (is_understood && program->wants_help) {
        print_command_help(program->command, &call->out);
        return true;
    }
    watch_progress(call->ctx);
    if (is_understood && check_operands(call, program->command) && program->command->run(call)) {
        if (call->options->depfile && call->files.count) add_depfile(call->ctx, call->options->depfile, &call->files);
        if (files_write(call->ctx, call->files.items, call->files.count)) return true;
        call->out = (Text){.arena = call->ctx->arena};
    }
    if (call->is_misused && !vec_last(&call->ctx->diagnostics)->help)
        add_help(call->ctx, "for example: %s", program->command->example);
    return false;
}

static bool run_program(Context *ctx, void *data) {
    CommandLine *program = data;
    Invocation *call = &program->call;
    bool succeeded = answer_question(program) ? !call->is_misused : run_command(program);
    bool wants_json = call->options->format && str_equal(call->options->format, "json") && !call->is_misused;
    if (wants_json) text_append(&call->out, diagnostics_json(ctx));
    else show_diagnostics(ctx);
    if (fwrite(text_string(&call->out), 1, call->out.length, stdout) == call->out.length && fflush(stdout) == 0)
        return succeeded;
    perror("error: cannot write to standard output");
    return false;
}

int main(int argc, char **argv) {
    // Past a limit on file size, a write should fail like any other, so that nothing is left half written.
    signal(SIGXFSZ, SIG_IGN);
    Npus *npus = npus_create();
    CommandLine program = {.argc = argc, .argv = argv};
    if (npus) program.call = (Invocation){npus, npus->ctx, &npus->options, .out = {.arena = npus->ctx->arena}};
    bool succeeded = npus && context_guard(npus->ctx, run_program, &program);
    if (!npus || npus->ctx->out_of_memory) fputs("error: out of memory\n", stderr);
    npus_destroy(npus);
    return succeeded ? STATUS_SUCCESS : program.call.is_misused ? STATUS_USAGE : STATUS_FAILURE;
}
