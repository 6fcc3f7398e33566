// Runs the command, writes its files, and shows what it left.
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/cli/command.h"

// Answers `npus --version` and the other things that are not commands. Returns whether it was one.
static bool answer_question(Invocation *call, const char *word, const char *topic) {
    if (!word || is_word(word, "--help") || is_word(word, "-h") || is_word(word, "help")) {
        const Subcommand *command = topic ? find_command(call, topic) : NULL;
        if (command) print_command_help(call->npus, command, call->results);
        else if (!topic) print_overview(call->results);
        if (!word) misuse(call, NULL, "a command is needed");
    } else if (is_word(word, "--version")) {
        fprintf(call->results, "npus %s\n", npus_version());
    } else if (is_word(word, "--manual")) {
        print_manual(call->npus, call->results);
    } else if (is_word(word, "--completions")) {
        if (!print_completions(call->npus, topic, call->results))
            misuse(call, NULL, "`--completions` takes bash, zsh or fish");
    } else {
        return false;
    }
    return true;
}

static bool run_command(Invocation *call, int count, char **words) {
    call->command = find_command(call, words[0]);
    if (!call->command || !read_arguments(call, count, words)) return false;
    if (given(call, "help")) {
        print_command_help(call->npus, call->command, call->results);
        return true;
    }
    watch_progress(call->npus);
    npus_hold_files(call->npus);
    if (!check_operands(call) || !call->command->run(call) ||
        !npus_write_held_files(call->npus, given(call, "depfile")))
        return false;
    if (call->summary) fputs(call->summary, call->results);
    return true;
}

// Under another name than `-`, a terminal or /dev/null does not count: no program reads what goes there.
static bool is_standard_output(const char *path) {
    struct stat named, standard;
    if (is_word(path, "-")) return true;
    return stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 && !S_ISCHR(named.st_mode) &&
           named.st_dev == standard.st_dev && named.st_ino == standard.st_ino;
}

// A file that goes to standard output has it to itself.
static FILE *stream_for_results(const Invocation *call) {
    for (int i = 0; i < call->option_count; i++) {
        const char *name = call->options[i].name;
        bool is_output = is_word(name, "output") || is_word(name, "stats") || is_word(name, "report") ||
                         is_word(name, "trace") || is_word(name, "depfile");
        if (is_output && is_standard_output(call->options[i].value)) return stderr;
    }
    return stdout;
}

static int run_program(Invocation *call, int argc, char **argv) {
    char *results = NULL;
    size_t size = 0;
    call->results = open_memstream(&results, &size);
    if (!call->npus || !call->operands || !call->options || !call->results) {
        fputs("error: out of memory\n", stderr);
        return STATUS_FAILURE;
    }
    bool succeeded = answer_question(call, argv[1], argc > 2 ? argv[2] : NULL) ? !call->is_misused
                                                                               : run_command(call, argc - 1, argv + 1);
    if (is_word(given(call, "format"), "json") && !call->is_misused && is_word(argv[1], "check"))
        print_diagnostics_as_json(call->npus, call->results);
    else show_diagnostics(call->npus);

    FILE *stream = stream_for_results(call);
    if (fclose(call->results) != 0 || fwrite(results, 1, size, stream) != size || fflush(stream) != 0) {
        perror("error: cannot write to standard output");
        succeeded = false;
    }
    free(results);
    if (succeeded) return STATUS_SUCCESS;
    return call->is_misused ? STATUS_USAGE : STATUS_FAILURE;
}

int main(int argc, char **argv) {
    // Past a limit on file size, a write should fail like any other, so that nothing is left half written.
    signal(SIGXFSZ, SIG_IGN);
    // One word can hold several short options, as `-hh` does, but never more than it has letters.
    size_t most_options = 1;
    for (int i = 1; i < argc; i++) most_options += strlen(argv[i]);
    Invocation call = {.npus = npus_create(),
                       .operands = calloc((size_t)argc, sizeof *call.operands),
                       .options = calloc(most_options, sizeof *call.options)};
    int status = run_program(&call, argc, argv);
    free(call.operands);
    free(call.options);
    npus_destroy(call.npus);
    return status;
}
