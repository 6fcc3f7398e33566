// The simulator behind the driver's interface. The environment variable NPU names the NPU that the board has, and
// FAST_MEMORY, if it is set, gives the driver fast memory.
#include <stdio.h>
#include <stdlib.h>

#include "codegen/ethosu/sim/simulator.h"
#include "tests/ethosu/firmware/ethosu_driver.h"

enum { PAYLOAD, CONSTANTS, ARENA, FAST, TENSOR_COUNT };

struct ethosu_driver {
    bool is_reserved;
};

struct ethosu_driver *ethosu_reserve_driver(void) {
    static struct ethosu_driver only;
    if (only.is_reserved) abort(); // the real one would wait for ever
    only.is_reserved = true;
    return &only;
}

void ethosu_release_driver(struct ethosu_driver *driver) {
    driver->is_reserved = false;
}

// Runs the job as a model of one call, whose input is the whole arena.
static bool run_job(Context *ctx, TfliteTensor tensors[TENSOR_COUNT]) {
    static const uint8_t options[] = {1, 4, 1};
    int32_t indices[] = {PAYLOAD, CONSTANTS, ARENA, FAST};
    TfliteIndices arena_only = {&indices[ARENA], 1};
    TfliteOperator call = {"CUSTOM", .inputs = {indices, TENSOR_COUNT}, .custom_name = "ethos-u",
                           .custom_options = {options, sizeof options}};
    TfliteSubgraph graph = {"", {tensors, TENSOR_COUNT}, {&call, 1}, arena_only};
    TfliteModel model = {.subgraphs = {&graph, 1}};
    const Tensor *arena = COPY_ARRAY(ctx->arena, Tensor, &tensors[ARENA].value, 1);
    tensors[ARENA].value.data = tensors[FAST].value.data = NULL;

    const EthosuProgram *program = ethosu_program_load(ctx, "driver", &model);
    if (!program || ethosu_program_config(program) != ethosu_config_named(getenv("NPU"))) return false;
    EthosuSystem system = ethosu_default_system(ethosu_program_config(program));
    system.arena_port = ETHOSU_AXI1; // which leaves the fast region a memory of its own
    EthosuSimulator *simulator = ethosu_simulator_create(ctx, program, &system);
    Tensors outputs;
    if (!simulator || !ethosu_simulate(simulator, ctx->arena, &arena, &outputs)) return false;
    memcpy(arena->data, ethosu_simulator_peek(simulator, ARENA), tensor_bytes(arena));
    return true;
}

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_bytes, uint64_t *bases,
                     const size_t *sizes, int count, void *user) {
    (void)user;
    static _Alignas(ETHOSU_ALIGNMENT) uint8_t fast_memory[384 << 10];
    if (!driver->is_reserved) return -1;
    if (getenv("FAST_MEMORY")) {
        if (count <= ETHOSU_REGION_FAST) abort(); // older drivers would write past the end of `bases`
        if (sizes[ETHOSU_REGION_FAST] > sizeof fast_memory) return -1;
        bases[ETHOSU_REGION_FAST] = (uintptr_t)fast_memory;
    }
    TfliteTensor tensors[TENSOR_COUNT] = {{"payload", {PLAIN(SCALAR_UINT8), {1, {payload_bytes}}, (void *)payload}}};
    for (int region = 0; CONSTANTS + region < TENSOR_COUNT; region++) {
        Tensor memory = {PLAIN(SCALAR_UINT8), {1, {0}}};
        if (region < count) {
            if (bases[region] % ETHOSU_ALIGNMENT) return -1;
            memory.shape.dims[0] = (int64_t)sizes[region];
            memory.data = (void *)(uintptr_t)bases[region]; // NOLINT(performance-no-int-to-ptr): as the driver gets it
        }
        tensors[CONSTANTS + region] = (TfliteTensor){"region", memory};
    }
    Context *ctx = context_create();
    bool succeeded = run_job(ctx, tensors);
    vec_each(diagnostic, &ctx->diagnostics) fprintf(stderr, "%s\n", (*diagnostic)->message);
    context_destroy(ctx);
    return succeeded ? 0 : -1;
}
