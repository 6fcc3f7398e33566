// Runs one task at a time in a child process, while the server goes on answering the client.
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver/lsp/tasks.h"

enum {
    QUIET_MILLISECONDS = 300, // This is a pause in typing, and not the gap between two keys.
    EXIT_MILLISECONDS = 2,    // A process that has been stopped is looked for this often.
    WORKER_NICENESS = 10,
};

static bool has_message(const Server *server, int milliseconds) {
    struct pollfd input = {.fd = fileno(server->in), .events = POLLIN};
    return poll(&input, 1, milliseconds) != 0;
}

static bool run_task(Context *ctx, void *data) {
    (void)ctx;
    Findings *findings = data;
    const Task *task = &findings->document->tasks.items[findings->document->finished_tasks];
    task->run(findings, task->rule);
    return true;
}

// The child leaves by `_exit`, since the streams and the exit handlers are the server's.
static _Noreturn void be_worker(Document *document, int pipe_end) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpriority(PRIO_PROCESS, 0, WORKER_NICENESS);
    Findings findings = {
        .document = document, .diagnostics = json_array(), .hints = json_array(), .remarks = json_array()};
    if (!context_guard(document->ctx, run_task, &findings)) _exit(1);
    json_t *found = json_pack("{so so so}", "diagnostics", findings.diagnostics, "hints", findings.hints, "remarks",
                              findings.remarks);
    FILE *out = fdopen(pipe_end, "w");
    _exit(!out || json_dumpf(found, out, JSON_COMPACT) || fflush(out));
}

static bool start_worker(Worker *worker, Document *document) {
    int ends[2];
    if (pipe(ends)) return false;
    FILE *results = fdopen(ends[0], "r");
    pid_t process = results ? fork() : -1;
    if (process == 0) be_worker(document, ends[1]);
    close(ends[1]);
    if (process > 0) *worker = (Worker){.process = process, .results = results, .document = document};
    else if (results) fclose(results);
    else close(ends[0]);
    return process > 0;
}

// Waiting here for the process to go would hold up an edit, so that is left until the next one is wanted.
void stop_worker(Server *server) {
    Worker *worker = &server->worker;
    if (!worker->document) return;
    kill(worker->process, SIGKILL);
    fclose(worker->results);
    *worker = (Worker){.process = worker->process};
}

static bool has_process_gone(Worker *worker, int options) {
    if (worker->process && waitpid(worker->process, NULL, options) != 0) worker->process = 0;
    return !worker->process;
}

void end_worker(Server *server) {
    stop_worker(server);
    has_process_gone(&server->worker, 0);
}

// The documents are listed with the one that was last edited first, but one that the client waits for goes before it.
static Document *most_urgent(const Server *server) {
    Document *first = NULL;
    for (Document *document = server->documents; document; document = document->next) {
        if (!has_tasks_left(document)) continue;
        if (json_array_size(document->waiting)) return document;
        if (!first) first = document;
    }
    return first;
}

// Returns false if a message has come first.
static bool wait_for_turn(Server *server, const Document *document) {
    stop_worker(server);
    bool may_be_typing = document->finished_tasks == 0 && json_array_size(document->waiting) == 0;
    if (has_message(server, may_be_typing ? QUIET_MILLISECONDS : 0)) return false;
    while (!has_process_gone(&server->worker, WNOHANG))
        if (has_message(server, EXIT_MILLISECONDS)) return false;
    return true;
}

// Returns false if a message has come first.
static bool wait_for_results(const Server *server) {
    struct pollfd both[] = {{.fd = fileno(server->worker.results), .events = POLLIN},
                            {.fd = fileno(server->in), .events = POLLIN}};
    return poll(both, COUNT_OF(both), -1) > 0 && both[0].revents;
}

void work_until_message(Server *server) {
    Worker *worker = &server->worker;
    if (fileno(server->in) < 0) return; // The messages of a stream in memory are all there already.
    for (Document *document; (document = most_urgent(server));) {
        if (worker->document != document && !wait_for_turn(server, document)) return;
        json_t *found = NULL;
        if (worker->document || start_worker(worker, document)) {
            if (!wait_for_results(server)) return;
            found = json_loadf(worker->results, 0, NULL);
            stop_worker(server);
        }
        finish_task(document, found);
    }
}
