// The list of back ends, and which of them a target or a file belongs to.
#include "codegen/backend.h"

#include "codegen/partition.h"

const Backend *const backends[BACKEND_COUNT] = {&ethosu_backend, &tile_backend};

void backends_add_vocabulary(Context *ctx) {
    for (int i = 0; i < BACKEND_COUNT; i++) {
        vocabulary_add_ops(ctx, backends[i]->operators);
        if (backends[i]->builtins) vocabulary_add_builtins(ctx, backends[i]->builtins);
    }
}

bool refused_operators(Context *ctx, const CompileJob *job, CpuOperators *operators) {
    *operators = partition_function(ctx, job->function, job->refusals).cpu_operators;
    return true;
}

static const void *report_no_hardware(Context *ctx, const CompileJob *job) {
    const Class *target = job->target->definition;
    error_at(ctx, target->span, "`%s` does not say what hardware it is", target->name);
    add_note(ctx, "the target of a file is the last class with `@R.target` that it defines or imports");
    add_help(ctx, "a tile NPU has `MEMORIES`, and an Ethos-U extends one of the built-in targets");
    add_note(ctx, "a table alone is enough for `--dump-after offload`, which shows what it takes");
    return NULL;
}

static const Backend TABLE_ALONE = {
    .needs_integers = true,
    .configure = report_no_hardware,
    .cpu_operators = refused_operators,
};

const Backend *backend_of_target(const Target *target) {
    for (int i = 0; i < BACKEND_COUNT; i++)
        if (backends[i]->describes(target)) return backends[i];
    return &TABLE_ALONE;
}

const Backend *backend_of_file(const ModelFile *file, FileKind kind) {
    for (int i = 0; i < BACKEND_COUNT; i++)
        if (backends[i]->recognise(file) == kind) return backends[i];
    return NULL;
}
