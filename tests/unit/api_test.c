// The C API: the way through, two sessions at once, and running out of memory.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "driver/npus.h"
#include "tests/unit/unit.h"

// The allocation of this number fails, counting from 1; 0 for none.
static _Thread_local long failing_allocation, allocations;

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size) {
    return ++allocations == failing_allocation ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return ++allocations == failing_allocation ? NULL : __real_calloc(count, size);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
}

static int write_models(void **state) {
    (void)state;
    write_file("twice.npus", "@R.function\n"
                             "def main(x: R.Tensor((1, 4), R.Quant(\"int8\", 0.5, 1))):\n"
                             "    return R.add(x, x, out_dtype=x.dtype)\n");
    write_file("wrong.npus", "@R.function\n"
                             "def main(x: R.Tensor):\n"
                             "    return R.nn.rellu(x)\n");
    return 0;
}

static bool compiles_and_doubles(Npus *npus) {
    static const int8_t given[] = {1, 2, -9, 100}, doubled[] = {1, 3, -19, 127};
    NpusTensor input = {"int8", 2, (int64_t[]){1, 4}, given}, output;
    NpusModel *compiled =
        npus_set(npus, "target", "ethos-u55-128") ? npus_compile(npus_load(npus, "twice.npus")) : NULL;
    return npus_run(compiled, &input, 1) && npus_statistics(compiled) && npus_output(compiled, 0, &output) &&
           output.scale == 0.5 && output.zero_point == 1 && memcmp(output.data, doubled, sizeof doubled) == 0;
}

static void describes_inputs_and_saves(void **state) {
    (void)state;
    Npus *npus = npus_create();
    NpusModel *model = npus_load(npus, "twice.npus");
    NpusTensor input;
    assert_true(npus_input(model, 0, &input));
    assert_string_equal(input.dtype, "int8");
    assert_int_equal(input.shape[1], 4);
    assert_false(npus_input(model, 1, &input));
    assert_true(npus_rewrite(model) && npus_save(model, "saved.npus"));
    assert_string_equal(npus_text(npus_load(npus, "saved.npus")), npus_text(model));
    assert_false(npus_save(model, "twice.npus"));
    assert_false(npus_run(model, &(NpusTensor){"int9", 0, NULL, ""}, 1));
    npus_destroy(npus);
}

static void reports_as_data(void **state) {
    (void)state;
    Npus *npus = npus_create();
    NpusDiagnostic diagnostic;
    assert_null(npus_compile(npus_load(npus, "wrong.npus")));
    assert_false(npus_set(npus, "optimise", "comfort"));
    assert_false(npus_set(npus, "colour", ""));
    assert_true(npus_diagnostic(npus, 0, &diagnostic));
    assert_string_equal(diagnostic.file, "wrong.npus");
    assert_int_equal(diagnostic.line, 3);
    assert_int_equal(diagnostic.column, 17);
    assert_non_null(strstr(diagnostic.text, "did you mean `relu`?"));
    assert_true(npus_diagnostic(npus, 2, &diagnostic));
    assert_false(npus_diagnostic(npus, 3, &diagnostic));
    npus_destroy(npus);
}

static const char FLOAT_MODEL[] = "@R.function\n"
                                  "def main(x: R.Tensor((1,4), 'float32')):\n"
                                  "    return x + x\n";

static void works_from_bytes(void **state) {
    (void)state;
    Npus *npus = npus_create();
    const char *formatted = npus_format(npus, "given.npus", FLOAT_MODEL);
    assert_non_null(strstr(formatted, "(1, 4), \"float32\""));
    assert_true(npus_set(npus, "target", "ethos-u55-128"));
    NpusModel *model = npus_load_bytes(npus, "given.npus", formatted, strlen(formatted));
    assert_true(npus_export(model, "exported.tflite"));
    NpusModel *compiled = npus_compile(npus_load(npus, "twice.npus"));
    assert_non_null(strstr(npus_summary(compiled), "bit for bit"));
    assert_non_null(strstr(npus_report(compiled), "<html"));
    assert_null(npus_report(model));
    int count;
    const NpusTrade *trades = npus_sweep(npus_load(npus, "twice.npus"), &count);
    assert_true(count > 0 && trades[0].cycles > 0);
    npus_destroy(npus);
}

static void held_files_are_written_all_or_none(void **state) {
    (void)state;
    Npus *npus = npus_create();
    for (int has_folder = 0; has_folder < 2; has_folder++) {
        NpusModel *model = npus_load(npus, "twice.npus");
        npus_hold_files(npus);
        assert_true(npus_save(model, "held.npus") &&
                    npus_save_text(npus, has_folder ? "note" : "missing/note", "text"));
        npus_free(model);
        assert_int_not_equal(access("held.npus", F_OK), 0);
        assert_int_equal(npus_write_held_files(npus, NULL), has_folder);
        assert_int_equal(access("held.npus", F_OK) == 0, has_folder);
    }
    assert_true(npus_diff(npus, "held.npus", "twice.npus"));
    npus_destroy(npus);
}

// The sanitizers have an allocator of their own, whose bytes `mallinfo2` does not count.
static void freeing_gives_memory_back(void **state) {
    (void)state;
    enum { ROUNDS = 8 };
    Npus *npus = npus_create();
    assert_true(npus_set(npus, "target", "ethos-u55-128"));
    assert_null(npus_load(npus, "wrong.npus"));
    size_t at_start = mallinfo2().uordblks, while_held = 0;
    for (int round = 0; round < ROUNDS; round++) {
        NpusModel *model = npus_load(npus, "twice.npus"), *compiled = npus_compile(model);
        npus_free(model);
        assert_non_null(npus_statistics(compiled));
        if (round == 0) while_held = mallinfo2().uordblks;
        npus_free(compiled);
    }
    assert_true(mallinfo2().uordblks - at_start <= (while_held - at_start) / 2);
    assert_non_null(strstr(npus_diagnostic_text(npus, 0, NPUS_DIAGNOSTIC_JSON), "\"line\": 3"));
    npus_destroy(npus);
}

static void *work(void *successes) {
    for (int round = 0; round < 4; round++) {
        Npus *npus = npus_create();
        *(int *)successes += compiles_and_doubles(npus);
        npus_destroy(npus);
    }
    return NULL;
}

static void works_on_two_threads(void **state) {
    (void)state;
    pthread_t other;
    int successes[2] = {0};
    assert_int_equal(pthread_create(&other, NULL, work, &successes[1]), 0);
    work(&successes[0]);
    pthread_join(other, NULL);
    assert_int_equal(successes[0] + successes[1], 8);
}

// The sanitizer build finds whatever a failure leaks.
static void survives_failed_allocations(void **state) {
    (void)state;
    enum { TRIALS = 60 };
    allocations = 0;
    Npus *npus = npus_create();
    assert_true(compiles_and_doubles(npus));
    npus_destroy(npus);
    for (long total = allocations, trial = 0; trial < TRIALS; trial++) {
        failing_allocation = trial < 4 ? trial + 1 : total * (trial + 1) / TRIALS;
        allocations = 0;
        npus = npus_create();
        NpusDiagnostic diagnostic;
        assert_false(compiles_and_doubles(npus));
        assert_true(npus_diagnostic(npus, 0, &diagnostic));
        assert_string_equal(diagnostic.message, "out of memory");
        npus_destroy(npus);
    }
    failing_allocation = 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_inputs_and_saves),
        cmocka_unit_test(reports_as_data),
        cmocka_unit_test(works_from_bytes),
        cmocka_unit_test(held_files_are_written_all_or_none),
        cmocka_unit_test(freeing_gives_memory_back),
        cmocka_unit_test(works_on_two_threads),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, write_models, NULL);
}
