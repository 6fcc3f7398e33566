// The rules that a single command must keep. Once it does, running it touches nothing outside its memories.
#include <inttypes.h>

#include "codegen/tile/machine/timing.h"
#include "codegen/tile/sim/program.h"

// Bounds that keep all arithmetic on a command's fields within 64 bits, and its run within seconds.
enum { LARGEST_FIELD = 1 << 24, LONGEST_WALK = 1 << 30 };

typedef struct Check {
    Arena *arena;
    const Npub *npub;
    const Machine *machine;
    const Command *command;
    const TileOperand *operands;
    const char *fault; // the first rule that was broken, or NULL
} Check;

PRINTF_LIKE(3, 4) static bool require(Check *check, bool holds, const char *message, ...) {
    if (holds || check->fault) return !check->fault;
    va_list arguments;
    va_start(arguments, message);
    check->fault = vformat(check->arena, message, arguments);
    va_end(arguments);
    return false;
}

// Checks `count` fields that follow one another.
static void require_range(Check *check, const int32_t *first, int count, int low, int high) {
    const Command *command = check->command;
    for (int i = (int)(first - command->fields); count-- > 0; i++)
        require(check, command->fields[i] >= low && command->fields[i] <= high, "`%s` must be from %d to %d",
                opcode_info(command->opcode)->fields[i], low, high);
}

static bool is_present(const Check *check, int index) {
    return check->operands[index].memory != MEMORY_ABSENT;
}

static void require_role(Check *check, int index, Role role) {
    int memory = check->machine->roles[role];
    if (require(check, memory != MEMORY_ABSENT, "the target has no memory for operand %d", index))
        require(check, check->operands[index].memory == memory, "operand %d must be in %s", index,
                machine_memory(check->machine, role)->name);
}

static void require_scalar(Check *check, int index, Scalar scalar) {
    require(check, check->operands[index].scalar == scalar, "operand %d must be %s", index, scalar_name(scalar));
}

// Checks an operand that is not walked, and so must start where a tile may.
static void require_tile(Check *check, int index, Role role) {
    require_role(check, index, role);
    int64_t alignment = machine_alignment(check->machine, role);
    require(check, check->operands[index].address % alignment == 0,
            "misalignment: operand %d must start at a multiple of %" PRId64 " bytes", index, alignment);
}

static void require_matrix_type(Check *check, int index) {
    Scalar scalar = check->operands[index].scalar;
    require(check, check->machine->matrix.step_cycles[scalar] > 0, "the matrix engine does not take %s",
            scalar_name(scalar));
}

static void check_flag(Check *check) {
    const FlagFields *flag = &check->command->flag;
    require_range(check, &flag->from, 2, 0, check->machine->pipes.count - 1);
    require_range(check, &flag->id, 1, 0, (int)check->machine->flag_ids - 1);
    require(check, flag->from != flag->to, "a flag must join two pipes");
}

static void require_path(Check *check) {
    int from = check->operands[1].memory, to = check->operands[0].memory;
    if (!require(check, from >= 0 && to >= 0, "both operands must be in memories")) return;
    const TileMemory *memories = check->machine->memories.items;
    require(check, check->machine->paths[from][to].bytes_per_cycle > 0, "the target has no path from %s to %s",
            memories[from].name, memories[to].name);
}

static void check_copy(Check *check) {
    require_path(check);
    require_scalar(check, 1, check->operands[0].scalar);
}

static void check_store(Check *check) {
    Scalar sums = check->operands[1].scalar, scale = check->operands[2].scalar;
    require_role(check, 1, ROLE_SUMS);
    require_path(check);
    require_scalar(check, 1, accumulator_of(sums));
    require(check, scalar_fits_lanes(check->operands[0].scalar), "a store cannot write that type");
    require_range(check, &check->command->store.accumulates, 1, 0, 1);
    if (check->command->store.accumulates) require_scalar(check, 0, sums);
    if (!is_present(check, 2)) return;
    require_role(check, 2, ROLE_SCALE);
    bool is_fixed = scale == SCALAR_INT64 && sums == SCALAR_INT32 && check->machine->matrix.has_fixed_scale;
    require(check, is_fixed || scale == SCALAR_FLOAT32, "the target cannot scale %s sums by %s words",
            scalar_name(sums), scalar_name(scale));
}

static void check_fractal_move(Check *check, Role destination) {
    require_tile(check, 0, destination);
    require_tile(check, 1, ROLE_STAGE);
    require_matrix_type(check, 0);
    require_scalar(check, 1, check->operands[0].scalar);
}

static void check_extract(Check *check) {
    const ExtractFields *window = &check->command->extract;
    require_range(check, &window->is_right, 1, 0, 1);
    require_range(check, &window->rows, 2, 1, LARGEST_FIELD);
    require_range(check, &window->first_row, 3, 0, LARGEST_FIELD);
    require_range(check, &window->is_transposed, 1, 0, 1);
    check_fractal_move(check, window->is_right ? ROLE_RIGHT : ROLE_LEFT);
    if (check->fault) return;
    int end = window->is_transposed ? window->first_depth + window->depth : window->first_row + window->rows;
    require(check, end <= window->panel_rows, "the window passes the panel's last row");
    require(check, window->first_depth % machine_lanes(check->machine, check->operands[0].scalar) == 0,
            "misalignment: the window must start on a fractal");
}

static void check_img2col(Check *check) {
    const Img2colFields *image = &check->command->img2col;
    require_range(check, &image->rows, 2, 1, LARGEST_FIELD);
    require_range(check, &image->first_row, 2, 0, LARGEST_FIELD);
    require_range(check, &image->channels, 1, 1, LARGEST_WINDOW);
    require_range(check, &image->height, 1, 0, LARGEST_WINDOW);
    require_range(check, &image->width, 1, 0, LARGEST_FIELD);
    require_range(check, &image->out_width, 1, 1, LARGEST_FIELD);
    require_range(check, image->taps, 6, 1, LARGEST_WINDOW);
    require_range(check, image->padding, 2, -LARGEST_FIELD, LARGEST_FIELD);
    check_fractal_move(check, ROLE_LEFT);
    if (check->fault) return;
    int64_t lanes = machine_lanes(check->machine, check->operands[0].scalar);
    require(check, image->first_depth % lanes == 0 && image->depth % lanes == 0,
            "misalignment: the window must be whole fractals deep");
    require(check,
            image->first_depth + image->depth <= round_up(image->channels, lanes) * image->taps[0] * image->taps[1],
            "the window passes the image's last channel");
}

static void check_matmul(Check *check) {
    const MatmulFields *fields = &check->command->matmul;
    const MatrixEngine *engine = &check->machine->matrix;
    Scalar left = check->operands[MATMUL_LEFT].scalar, right = check->operands[MATMUL_RIGHT].scalar;
    require_range(check, &fields->m, 3, 1, LARGEST_FIELD);
    require_range(check, &fields->accumulates, 1, 0, 1);
    require_range(check, &fields->tf32, 1, 0, engine->has_tf32 && left == SCALAR_FLOAT32 ? TF32_TIES_AWAY : TF32_OFF);
    require_tile(check, MATMUL_SUMS, ROLE_SUMS);
    require_tile(check, MATMUL_LEFT, ROLE_LEFT);
    require_tile(check, MATMUL_RIGHT, ROLE_RIGHT);
    require_matrix_type(check, MATMUL_LEFT);
    require_matrix_type(check, MATMUL_RIGHT);
    require_scalar(check, MATMUL_SUMS, accumulator_of(left));
    if (is_present(check, MATMUL_BIAS)) {
        require_tile(check, MATMUL_BIAS, ROLE_BIAS);
        require_scalar(check, MATMUL_BIAS, accumulator_of(left));
        require(check, !fields->accumulates, "only a first step takes a bias");
    }
    if (!is_present(check, MATMUL_LEFT_SCALES) && !is_present(check, MATMUL_RIGHT_SCALES)) {
        require_scalar(check, MATMUL_RIGHT, left);
        return;
    }
    require(check, engine->has_mx, "the target has no MX");
    require(check, scalar_is_float(left) && scalar_is_float(right) && scalar_bytes(left) + scalar_bytes(right) == 2,
            "MX operands must be floats of 8 or 4 bits");
    require_tile(check, MATMUL_LEFT_SCALES, ROLE_LEFT_SCALES);
    require_tile(check, MATMUL_RIGHT_SCALES, ROLE_RIGHT_SCALES);
    require_scalar(check, MATMUL_LEFT_SCALES, SCALAR_FLOAT8_E8M0FNU);
    require_scalar(check, MATMUL_RIGHT_SCALES, SCALAR_FLOAT8_E8M0FNU);
}

static void check_vector(Check *check) {
    Opcode opcode = check->command->opcode;
    const OpcodeInfo *info = opcode_info(opcode);
    if (!require(check, check->machine->vector.exists, "the target has no vector engine")) return;
    Scalar result = check->operands[0].scalar, source = check->operands[1].scalar;
    for (int i = 0; i < info->operand_count; i++) {
        if (i == 0 || opcode == TILE_LOOKUP || check->operands[i].memory != MEMORY_IMMEDIATE)
            require_role(check, i, ROLE_VECTOR);
        Scalar scalar = check->operands[i].scalar;
        require(check, opcode_takes(opcode, scalar), "`%s` does not take %s", info->name, scalar_name(scalar));
        if (i == 2) require_scalar(check, i, result);
    }
    if (opcode == TILE_LOOKUP) require(check, scalar_bytes(source) == 1, "an index must be one byte");
    else if (opcode != TILE_CONVERT && (opcode != TILE_REDUCE_SUM || result != accumulator_of(source)))
        require_scalar(check, 1, result);
}

static void check_bounds(Check *check, int index) {
    const TileOperand *operand = &check->operands[index];
    const TileMemory *memory = &check->machine->memories.items[operand->memory];
    bool is_main = operand->memory == check->machine->roles[ROLE_MAIN];
    int64_t size = is_main ? check->npub->work_bytes + (int64_t)check->npub->constants.size : memory->bytes;
    int64_t end = operand->address + operand_span(check->machine, check->command, index);
    require(check, end <= size, "overflow: operand %d ends at byte %" PRId64 " of %s, which holds %" PRId64, index, end,
            memory->name, size);
    require(check, !is_main || index > 0 || end <= check->npub->work_bytes, "overflow: it writes over the constants");
    require(check, operand->address % scalar_bytes(operand->scalar) == 0,
            "misalignment: operand %d does not start on an element", index);
}

const char *command_fault(Arena *arena, const Npub *npub, const Command *command) {
    Check check = {
        .arena = arena, .npub = npub, .machine = npub->machine, .command = command, .operands = command->operands};
    int operand_count = opcode_info(command->opcode)->operand_count;
    for (int i = 0; i < operand_count; i++)
        if (!require(&check, command->operands[i].memory < npub->machine->memories.count,
                     "operand %d is in a memory that the target lacks", i))
            return check.fault;
    require(&check, walk_count(command) <= LONGEST_WALK, "a walk visits at most %d elements", LONGEST_WALK);

    switch (command->opcode) {
    case TILE_SET:
    case TILE_WAIT: check_flag(&check); break;
    case TILE_BARRIER: break;
    case TILE_COPY: check_copy(&check); break;
    case TILE_STORE: check_store(&check); break;
    case TILE_EXTRACT: check_extract(&check); break;
    case TILE_IMG2COL: check_img2col(&check); break;
    case TILE_MATMUL: check_matmul(&check); break;
    default: check_vector(&check); break;
    }
    for (int i = 0; i < operand_count && !check.fault; i++)
        if (command->operands[i].memory >= 0) check_bounds(&check, i);
    return check.fault;
}
