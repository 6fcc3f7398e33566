// Compiles a model through the C API, and simulates it on an input of zeros.
// Build: cc main.c $(pkg-config --cflags --libs npus)
#include <npus.h>
#include <stdio.h>
#include <stdlib.h>

static bool run_on_zeros(NpusModel *model) {
    NpusTensor input, output;
    if (!npus_input(model, 0, &input)) return false;
    size_t count = 1;
    for (int axis = 0; axis < input.rank; axis++) count *= (size_t)input.shape[axis];
    void *zeros = calloc(count, sizeof(int64_t)); // no element type is wider
    input.data = zeros;
    bool succeeded = npus_run(model, &input, 1);
    free(zeros);
    for (int i = 0; npus_output(model, i, &output); i++)
        printf("output %d: %s of rank %d\n", i, output.dtype, output.rank);
    return succeeded;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL TARGET OUTPUT\n", argv[0]);
        return 2;
    }
    // Each call fails if the one that gave it its argument did, so one test at the end is enough.
    Npus *npus = npus_create();
    npus_set(npus, "target", argv[2]);
    npus_set(npus, "verify", "");
    NpusModel *compiled = npus_compile(npus_load(npus, argv[1]));
    bool succeeded = npus_save(compiled, argv[3]) && run_on_zeros(compiled);
    if (succeeded) fputs(npus_statistics(compiled), stdout);

    NpusDiagnostic diagnostic;
    for (int i = 0; npus_diagnostic(npus, i, &diagnostic); i++) fputs(diagnostic.text, stderr);
    npus_destroy(npus);
    return !succeeded;
}
