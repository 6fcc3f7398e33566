// The timing and energy model. Every figure in it comes from the target's description.
#include "codegen/tile/machine/timing.h"

#include <math.h>

static const Path *path_of(const Machine *machine, const Command *command) {
    return &machine->paths[command->operands[1].memory][command->operands[0].memory];
}

int command_pipe(const Machine *machine, const Command *command) {
    ASSERT(command->opcode != TILE_BARRIER);
    if (opcode_is_flag(command->opcode)) return command->opcode == TILE_SET ? command->flag.from : command->flag.to;
    if (opcode_is_vector(command->opcode)) return machine->vector.pipe;
    return command->opcode == TILE_MATMUL ? machine->matrix.pipe : path_of(machine, command)->pipe;
}

static int64_t extract_span(const Machine *machine, const Command *command, int index) {
    const ExtractFields *window = &command->extract;
    Scalar scalar = command->operands[0].scalar;
    if (index == 0) return fractal_bytes(machine, window->is_right, scalar, window->rows, window->depth);
    int64_t columns = window->is_transposed ? (int64_t)window->first_row + window->rows
                                            : (int64_t)window->first_depth + window->depth;
    return ceil_div(columns, machine_lanes(machine, scalar)) * window->panel_rows * machine->matrix.depth_bytes;
}

static int64_t img2col_span(const Machine *machine, const Command *command, int index) {
    const Img2colFields *image = &command->img2col;
    Scalar scalar = command->operands[0].scalar;
    if (index == 0) return fractal_bytes(machine, false, scalar, image->rows, image->depth);
    int64_t blocks = ceil_div(image->channels, machine_lanes(machine, scalar));
    return blocks * image->height * image->width * machine->matrix.depth_bytes;
}

static int64_t matmul_span(const Machine *machine, const Command *command, int index) {
    const MatmulFields *size = &command->matmul;
    switch (index) {
    case MATMUL_SUMS: return sums_bytes(machine, size->m, size->n);
    case MATMUL_LEFT: return fractal_bytes(machine, false, command->operands[index].scalar, size->m, size->k);
    case MATMUL_RIGHT: return fractal_bytes(machine, true, command->operands[index].scalar, size->n, size->k);
    case MATMUL_BIAS: return (int64_t)size->n * 4;
    default: return (index == MATMUL_LEFT_SCALES ? size->m : size->n) * ceil_div(size->k, MX_BLOCK);
    }
}

int64_t operand_span(const Machine *machine, const Command *command, int index) {
    const TileOperand *operand = &command->operands[index];
    if (operand->memory < 0) return 0;
    switch (command->opcode) {
    case TILE_EXTRACT: return extract_span(machine, command, index);
    case TILE_IMG2COL: return img2col_span(machine, command, index);
    case TILE_MATMUL: return matmul_span(machine, command, index);
    default:
        if (command->opcode == TILE_LOOKUP && index == 2) return LOOKUP_ENTRIES * scalar_bytes(operand->scalar);
        return walk_span(command, operand);
    }
}

// A transfer fetches runs of whole bursts, in the order of the main memory's addresses.
static int64_t burst_bytes(const Machine *machine, const Command *command, const TileOperand *operand) {
    int64_t size = scalar_bytes(operand->scalar), run = size, runs = 1;
    int axes[MAX_WALK_RANK];
    sort_axes_by_stride(command, operand, axes);
    for (int turn = 0; turn < command->rank; turn++) {
        int axis = axes[turn];
        int64_t step = operand->strides[axis] * size;
        if (step <= round_up(run, machine->burst_bytes)) run += (command->extents[axis] - 1) * step;
        else runs *= command->extents[axis];
    }
    return runs * round_up(run, machine->burst_bytes);
}

int64_t command_main_bytes(const Machine *machine, const Command *command) {
    if (command->opcode != TILE_COPY && command->opcode != TILE_STORE) return 0;
    int64_t bytes = 0;
    for (int i = 0; i < 2; i++)
        if (command->operands[i].memory == machine->roles[ROLE_MAIN])
            bytes += burst_bytes(machine, command, &command->operands[i]);
    return command->opcode == TILE_STORE && command->store.accumulates ? 2 * bytes : bytes;
}

// The bytes that a move writes.
static int64_t moved_bytes(const Machine *machine, const Command *command) {
    if (command->rank == 0) return operand_span(machine, command, 0);
    return walk_count(command) * scalar_bytes(command->operands[0].scalar);
}

// The engine takes the last axis of a walk in whole blocks, at the width of the widest operand.
static int64_t vector_bytes(const Machine *machine, const Command *command) {
    int64_t width = MAX(scalar_bytes(command->operands[0].scalar), scalar_bytes(command->operands[1].scalar));
    int64_t row = command->extents[command->rank - 1], block = MIN(machine->alignment, machine->vector.repeat_bytes);
    return walk_count(command) / row * round_up(row * width, block);
}

int64_t matrix_cycles(const Machine *machine, Scalar scalar, int64_t m, int64_t k, int64_t n) {
    const MatrixEngine *matrix = &machine->matrix;
    int64_t steps =
        ceil_div(m, matrix->rows) * ceil_div(k, machine_lanes(machine, scalar)) * ceil_div(n, matrix->columns);
    return steps * matrix->step_cycles[scalar];
}

int64_t command_cycles(const Machine *machine, const Command *command) {
    if (opcode_is_flag(command->opcode)) return 0;
    if (command->opcode == TILE_BARRIER) return machine->cores.barrier_cycles;
    if (command->opcode == TILE_MATMUL) {
        const MatmulFields *size = &command->matmul;
        return machine->matrix.fixed_cycles +
               matrix_cycles(machine, command->operands[MATMUL_LEFT].scalar, size->m, size->k, size->n);
    }
    if (opcode_is_vector(command->opcode)) {
        // A reduction that keeps the last axis works lane by lane, as an addition does.
        bool is_lanewise = opcode_is_reduction(command->opcode) && command->operands[0].strides[command->rank - 1];
        VectorCost cost = machine->vector.costs[is_lanewise ? TILE_ADD : command->opcode];
        return cost.fixed + cost.per_repeat * ceil_div(vector_bytes(machine, command), machine->vector.repeat_bytes);
    }
    const Path *path = path_of(machine, command);
    int64_t bytes = MAX(moved_bytes(machine, command), command_main_bytes(machine, command));
    return path->latency + (int64_t)ceil((double)bytes / path->bytes_per_cycle);
}

double command_picojoules(const Machine *machine, const Command *command) {
    double energy = 0;
    for (int i = 0; i < opcode_info(command->opcode)->operand_count; i++) {
        const TileOperand *operand = &command->operands[i];
        if (operand->memory < 0) continue;
        int64_t bytes = operand_span(machine, command, command->opcode == TILE_MATMUL ? i : 0);
        if (command->rank > 0) bytes = walk_count(command) * scalar_bytes(operand->scalar);
        if (operand->memory == machine->roles[ROLE_MAIN]) bytes = command_main_bytes(machine, command);
        energy += (double)bytes * machine->memories.items[operand->memory].picojoules_per_byte;
    }
    const MatmulFields *size = &command->matmul;
    if (command->opcode == TILE_MATMUL)
        energy += (double)size->m * size->k * size->n * machine->matrix.picojoules_per_mac;
    if (opcode_is_vector(command->opcode))
        energy += (double)vector_bytes(machine, command) * machine->vector.picojoules_per_byte;
    return energy;
}
