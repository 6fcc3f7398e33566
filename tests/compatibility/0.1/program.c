// A program as a user of 0.1 writes it. Its output is program.out.
#include <npus.h>
#include <stdio.h>

static void show(NpusModel *model) {
    int8_t pixels[6 * 6 * 4];
    for (int i = 0; i < 6 * 6 * 4; i++) pixels[i] = (int8_t)(i * 37 % 60 - 34);
    NpusTensor input, output;
    if (!npus_input(model, 0, &input)) return;
    input.data = pixels;
    if (!npus_run(model, &input, 1) || !npus_output(model, 0, &output)) return;
    printf("%s, rank %d, scale %.5f, zero point %d:", output.dtype, output.rank, output.scale, (int)output.zero_point);
    for (int i = 0; i < output.shape[1]; i++) printf(" %d", ((const int8_t *)output.data)[i]);
    printf("\n");
}

int main(void) {
    Npus *npus = npus_create();
    NpusModel *model = npus_load(npus, "int8.npus");
    bool succeeded = npus_version() && npus_set(npus, "rules", "rules.npus") && npus_rewrite(model) && npus_text(model);
    npus_set(npus, "target", "ethos-u65-256");
    NpusModel *compiled = npus_compile(model);
    succeeded = succeeded && npus_statistics(compiled) && npus_save(compiled, "/dev/null");
    show(model);
    show(compiled);
    show(npus_load(npus, "int8.npub"));

    NpusDiagnostic diagnostic;
    if (!npus_load(npus, "absent.npus") && npus_diagnostic(npus, 0, &diagnostic)) printf("%s\n", diagnostic.severity);
    npus_destroy(npus);
    return !succeeded;
}
