// The work on a document that is too slow to do between two keystrokes: running and verifying its rules, and compiling.
//
// Each task runs in a child process, which starts with the server's analysis of the document and sends back only what
// it has found. So a task may change the graph as it likes, its memory goes with it, and an edit stops it at once.
#pragma once

#include "driver/lsp/server.h"

// What a task has found, in the protocol's own forms.
typedef struct Findings {
    Document *document;
    json_t *diagnostics, *hints;
    json_t *remarks; // Each is a part of a lens: {"at": where its span starts, "text": ...}.
} Findings;

typedef struct Task {
    void (*run)(Findings *findings, Class *rule);
    Class *rule; // This is NULL for a task about the whole document.
} Task;

// ---- tasks.c ----

// Lists the tasks of a document that has no errors, in the order in which their results are wanted.
void plan_tasks(Document *document);
bool has_tasks_left(const Document *document);
// Whether a task is still to come that is about this rule, or about them all.
bool is_rule_pending(const Document *document, const Class *rule);
// The items of one of the lists in `Findings`, by its name, from all the tasks that have finished.
json_t *found_so_far(const Document *document, const char *list);
// Joins the remarks that have been made for one lens.
const char *remarks_at(const Document *document, Arena *arena, Span span);
// Keeps what the next task has found, and tells the client. NULL stands for a task that died.
void finish_task(Document *document, json_t *found);
void add_remark(Findings *findings, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
// Adds the errors and warnings that have been reported since the analysis, and with `has_notes` the notes too.
void add_new_diagnostics(Findings *findings, bool has_notes);

// ---- worker.c ----

// Runs tasks until none is left or a message has come.
void work_until_message(Server *server);
// Stops the task that is running, which will start again if its document stays as it is.
void stop_worker(Server *server);
// Stops it, and waits until its process has gone.
void end_worker(Server *server);

// ---- subject.c: what the rules are tried on, and for which chip ----

// The value of a comment such as `# target: NAME` among those that open the file, or no place.
Span find_directive(const Source *source, const char *name);
// The document's target, or NULL.
const char *chosen_target(Document *document);
// Where the model stands: the path in a `# model:` comment, or else the name of the entry function. No place if none.
Span subject_span(Document *document);
// That model, with the document's rules. It reports and gives NULL if it cannot be read.
NpusModel *subject_model(Document *document);
// Our own request, `npus/subject`, by which a client learns how to run `npus compile` on the document.
json_t *on_subject(Request *request);

// ---- The tasks themselves ----

// verdicts.c
void count_matches(Findings *findings, Class *none);
void verify_rule(Findings *findings, Class *rule);

// estimates.c
// Reports, as notes, the operators that would stay on the target's CPU.
void note_cpu_operators(Document *document);
void find_cpu_operators(Findings *findings, Class *none);
void estimate_model(Findings *findings, Class *none);
void estimate_example(Findings *findings, Class *rule);

// layer_hints.c
// An operator in a helper, as one statement of the entry function has called it.
typedef struct CallSite {
    Span own, statement;
} CallSite;

// A node's span is all that every step of a compilation keeps. So each call site is given a span of its own, which is
// one character of a source that serves for nothing else.
typedef struct CallSites {
    const Source *tags;
    VEC(CallSite) by_offset;
} CallSites;

// Gives those spans to the nodes that helpers have made. It comes before the function is compiled.
CallSites tag_call_sites(Document *document, Function *entry);
// Adds each line's cycles, and marks the lines at which the memories are fullest.
void add_layer_hints(Findings *findings, const Compiled *compiled, const CallSites *sites);
