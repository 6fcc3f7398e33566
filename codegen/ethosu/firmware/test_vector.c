// Noise at full scale saturates many networks, and a fault then changes nothing in their output. So fainter noise is
// tried too, and the self-test keeps the input whose output has the most different values.
#include "codegen/ethosu/firmware/test_vector.h"

#include "codegen/ethosu/sim/program.h"
#include "support/random.h"

// Each attempt has a third of the strength of the one before, so the last spreads over 9 of the 256 values of int8.
enum { ATTEMPTS = 4, FADING = 3 };

// `strength` is the share of the type's range, or of -1 to 1, that the noise spreads over.
static const Tensor *noise(Arena *arena, const Tensor *like, double strength, Random *random) {
    Scalar storage = like->dtype.storage;
    Tensor *tensor = tensor_new(arena, like->dtype, &like->shape);
    // Wider integers are likely to be indices, for which 0 is safe.
    if (!scalar_is_float(storage) && scalar_bytes(storage) > 2) return tensor;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        if (scalar_is_float(storage)) {
            tensor_set(tensor, i, strength * (2 * random_unit(random) - 1));
        } else {
            int64_t zero = dtype_zero_point(like->dtype, 0);
            int64_t offset = random_int(random, scalar_min(storage), scalar_max(storage)) - zero;
            tensor_set_int(tensor, i, zero + llround(strength * (double)offset));
        }
    }
    return tensor;
}

// Counts the different bytes that each output holds, and adds the counts up.
static int variety(const Tensors *outputs) {
    int count = 0;
    vec_each(output, outputs) {
        bool seen[UINT8_MAX + 1] = {false};
        const uint8_t *bytes = (*output)->data;
        for (size_t i = 0, size = tensor_bytes(*output); i < size; i++) {
            count += !seen[bytes[i]];
            seen[bytes[i]] = true;
        }
    }
    return count;
}

static bool simulate_from_reset(Context *ctx, EthosuSimulator *simulator, TestVector *vector) {
    ethosu_simulator_reset(simulator);
    return ethosu_simulate(simulator, ctx->arena, vector->inputs, &vector->outputs);
}

bool test_vector_make(Context *ctx, const EthosuProgram *program, const EthosuSystem *system,
                      const Tensor *const *inputs, TestVector *vector) {
    EthosuSimulator *simulator = ethosu_simulator_create(ctx, program, system);
    if (!simulator) return false;
    *vector = (TestVector){.inputs = inputs};
    if (inputs) return simulate_from_reset(ctx, simulator, vector);

    const TfliteIndices *indices = &program->graph->inputs;
    Random random = {1};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const Tensor **tensors = NEW_ARRAY(ctx->arena, const Tensor *, indices->count);
        for (int i = 0; i < indices->count; i++)
            tensors[i] = noise(ctx->arena, program_tensor(program, indices->items[i]), pow(FADING, -attempt), &random);
        TestVector candidate = {.inputs = tensors};
        if (!simulate_from_reset(ctx, simulator, &candidate)) return false;
        if (!vector->inputs || variety(&candidate.outputs) > variety(&vector->outputs)) *vector = candidate;
    }
    return true;
}
