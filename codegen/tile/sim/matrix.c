// The matrix engine, and the commands that feed it.
#include <math.h>

#include "codegen/tile/sim/chip.h"

// Where an operand of the engine keeps the C0 elements of a row that lie in one block along K.
typedef struct Fractals {
    const TileOperand *operand;
    int64_t rows, blocks; // padded
    int64_t lanes, size, block_bytes;
    bool is_zz;
} Fractals;

static Fractals fractals_of(const Machine *machine, const TileOperand *operand, bool is_right, int64_t rows,
                            int64_t depth) {
    int64_t lanes = machine_lanes(machine, operand->scalar), size = fractal_rows(machine, is_right);
    return (Fractals){.operand = operand,
                      .rows = round_up(rows, size),
                      .blocks = ceil_div(depth, lanes),
                      .lanes = lanes,
                      .size = size,
                      .block_bytes = machine->matrix.depth_bytes,
                      .is_zz = !is_right && !machine->left_is_nz};
}

static int64_t block_offset(const Fractals *tile, int64_t row, int64_t block) {
    int64_t size = tile->size;
    return (tile->is_zz ? (row / size * tile->blocks + block) * size + row % size : block * tile->rows + row) *
           tile->block_bytes;
}

static ElementRun strip_at(const TileOperand *operand, int64_t offset, int64_t stride, int64_t count) {
    return (ElementRun){.memory = operand->memory,
                        .scalar = operand->scalar,
                        .address = operand->address + offset,
                        .stride = stride,
                        .count = count};
}

static ElementRun whole_strip(const Fractals *tile) {
    return strip_at(tile->operand, 0, 1, tile->rows * tile->blocks * tile->lanes);
}

static uint8_t *cleared(Chip *chip, const Fractals *tile) {
    return memset(strip_write(chip, whole_strip(tile)), 0, (size_t)(tile->rows * tile->blocks * tile->block_bytes));
}

void execute_extract(Chip *chip, const Command *command) {
    const ExtractFields *window = &command->extract;
    const TileOperand *panel = &command->operands[1];
    Fractals tile = fractals_of(chip->machine, &command->operands[0], window->is_right, window->rows, window->depth);
    uint8_t *out = cleared(chip, &tile);
    int64_t lanes = tile.lanes, size = scalar_bytes(panel->scalar);
    for (int64_t block = 0; block < tile.blocks; block++) {
        int64_t k = window->first_depth + block * lanes, count = MIN(lanes, window->depth - block * lanes);
        for (int64_t row = 0; row < window->rows; row++) {
            int64_t r = window->first_row + row;
            uint8_t *to = out + block_offset(&tile, row, block);
            if (!window->is_transposed) {
                int64_t offset = (k / lanes * window->panel_rows + r) * tile.block_bytes;
                memmove(to, strip_read(chip, strip_at(panel, offset, 1, count)), (size_t)(count * size));
                continue;
            }
            int64_t offset = (r / lanes * window->panel_rows + k) * tile.block_bytes + r % lanes * size;
            const uint8_t *from = strip_read(chip, strip_at(panel, offset, lanes, count));
            for (int64_t i = 0; i < count; i++) memmove(to + i * size, from + i * tile.block_bytes, (size_t)size);
        }
    }
}

void execute_img2col(Chip *chip, const Command *command) {
    const Img2colFields *image = &command->img2col;
    const TileOperand *source = &command->operands[1];
    Fractals tile = fractals_of(chip->machine, &command->operands[0], false, image->rows, image->depth);
    uint8_t *out = cleared(chip, &tile), *padding = arena_alloc(chip->scratch, 1, (size_t)tile.block_bytes);
    for (int64_t i = 0; i < tile.lanes; i++)
        scalar_store(source->scalar, padding, i, immediate_value(source->scalar, image->pad_value));

    for (int64_t block = 0; block < tile.blocks; block++) {
        int64_t column = image->first_depth / tile.lanes + block;
        int64_t tap_x = column % image->taps[1], tap_y = column / image->taps[1] % image->taps[0];
        int64_t c1 = column / image->taps[1] / image->taps[0],
                count = MIN(tile.lanes, image->channels - c1 * tile.lanes);
        for (int64_t row = 0; row < image->rows; row++) {
            int64_t pixel = image->first_row + row;
            int64_t y = pixel / image->out_width * image->stride[0] + tap_y * image->dilation[0] - image->padding[0];
            int64_t x = pixel % image->out_width * image->stride[1] + tap_x * image->dilation[1] - image->padding[1];
            const void *from = padding;
            if (y >= 0 && y < image->height && x >= 0 && x < image->width)
                from = strip_read(
                    chip, strip_at(source, ((c1 * image->height + y) * image->width + x) * tile.block_bytes, 1, count));
            memmove(out + block_offset(&tile, row, block), from, (size_t)(count * scalar_bytes(source->scalar)));
        }
    }
}

// The engine's working copy of a number. Integers are unsigned, so that sums wrap.
typedef union Lane {
    float real;
    uint32_t integer;
} Lane;

// A patch of sums fills four vector registers of 32 bytes.
enum { PATCH_ROWS = 4, PATCH_COLUMNS = 8 };

// Rounds away the 13 lowest bits of a float32's fraction, which TF32 lacks.
static float to_tf32(float value, Tf32Mode mode) {
    if (!isfinite(value)) return value;
    Lane lane = {.real = value};
    lane.integer += mode == TF32_TIES_AWAY ? 0x1000 : 0xFFF + (lane.integer >> 13 & 1);
    lane.integer &= ~0x1FFFu;
    return lane.real;
}

// An operand as a plain matrix, padded to whole patches: the left one by rows, and the right one by steps of K.
static Lane *unpack(Chip *chip, const Command *command, bool is_right) {
    const MatmulFields *size = &command->matmul;
    const TileOperand *operand = &command->operands[is_right ? MATMUL_RIGHT : MATMUL_LEFT];
    const TileOperand *scales = &command->operands[is_right ? MATMUL_RIGHT_SCALES : MATMUL_LEFT_SCALES];
    int64_t rows = is_right ? size->n : size->m, step = is_right ? round_up(rows, PATCH_COLUMNS) : 1,
            scale_count = ceil_div(size->k, MX_BLOCK);
    Fractals tile = fractals_of(chip->machine, operand, is_right, rows, size->k);
    double *values = NEW_ARRAY(chip->scratch, double, whole_strip(&tile).count), *factors = NULL;
    strip_load(chip, whole_strip(&tile), values);
    if (scales->memory != MEMORY_ABSENT) {
        factors = NEW_ARRAY(chip->scratch, double, rows *scale_count);
        strip_load(chip, strip_at(scales, 0, 1, rows * scale_count), factors);
    }

    bool is_float = scalar_is_float(operand->scalar);
    int64_t bytes = scalar_bytes(operand->scalar);
    Lane *matrix = NEW_ARRAY(chip->scratch, Lane, round_up(rows, PATCH_COLUMNS) * size->k);
    for (int64_t row = 0; row < rows; row++) {
        Lane *to = matrix + (is_right ? row : row * size->k);
        for (int64_t block = 0, k = 0; block < tile.blocks; block++) {
            const double *from = values + block_offset(&tile, row, block) / bytes;
            for (int64_t end = MIN(k + tile.lanes, size->k); k < end; k++, from++, to += step) {
                if (!is_float) to->integer = (uint32_t)(int32_t)*from;
                else if (factors) to->real = (float)(*from * factors[row * scale_count + k / MX_BLOCK]);
                else to->real = size->tf32 ? to_tf32((float)*from, size->tf32) : (float)*from;
            }
        }
    }
    return matrix;
}

// Adds up one patch of the sums in registers. Each sum still takes its products in the order of K.
#define DEFINE_PATCH_PRODUCT(name, Number, member)                                                                     \
    VECTORISED static void name(Lane *sums, const Lane *left, const Lane *right, int64_t k, int64_t pitch) {           \
        typedef Number Row __attribute__((vector_size(PATCH_COLUMNS * sizeof(Lane))));                                 \
        Row patch[PATCH_ROWS];                                                                                         \
        for (int row = 0; row < PATCH_ROWS; row++) memcpy(&patch[row], sums + row * pitch, sizeof *patch);             \
        for (int64_t i = 0; i < k; i++) {                                                                              \
            Row columns;                                                                                               \
            memcpy(&columns, right + i * pitch, sizeof columns);                                                       \
            _Pragma("GCC unroll 4") for (int row = 0; row < PATCH_ROWS; row++) patch[row] +=                           \
                left[row * k + i].member * columns;                                                                    \
        }                                                                                                              \
        for (int row = 0; row < PATCH_ROWS; row++) memcpy(sums + row * pitch, &patch[row], sizeof *patch);             \
    }

DEFINE_PATCH_PRODUCT(add_real_products, float, real)
DEFINE_PATCH_PRODUCT(add_integer_products, uint32_t, integer)

// The part of a row of sums that starts at column `first`, and lies in one fractal.
static ElementRun sums_strip(const Chip *chip, const Command *command, int64_t row, int64_t first) {
    const MatrixEngine *engine = &chip->machine->matrix;
    int64_t offset = first * round_up(command->matmul.m, engine->rows) + row * engine->columns;
    return strip_at(&command->operands[MATMUL_SUMS], offset * 4, 1, MIN(engine->columns, command->matmul.n - first));
}

// Copies the sums out of their fractals, or back.
static void move_sums(Chip *chip, const Command *command, Lane *sums, int64_t pitch, bool stores) {
    for (int64_t row = 0; row < command->matmul.m; row++) {
        for (int64_t first = 0; first < command->matmul.n; first += chip->machine->matrix.columns) {
            ElementRun strip = sums_strip(chip, command, row, first);
            if (stores) memcpy(strip_write(chip, strip), sums + row * pitch + first, strip.count * sizeof(Lane));
            else memcpy(sums + row * pitch + first, strip_read(chip, strip), strip.count * sizeof(Lane));
        }
    }
}

void execute_matmul(Chip *chip, const Command *command) {
    const MatmulFields *size = &command->matmul;
    const TileOperand *bias = &command->operands[MATMUL_BIAS];
    const Lane *left = unpack(chip, command, false), *right = unpack(chip, command, true);
    int64_t pitch = round_up(size->n, PATCH_COLUMNS);
    Lane *sums = NEW_ARRAY(chip->scratch, Lane, round_up(size->m, PATCH_ROWS) * pitch);
    if (size->accumulates) move_sums(chip, command, sums, pitch, false);
    for (int64_t row = 0; bias->memory != MEMORY_ABSENT && row < size->m; row++)
        memcpy(sums + row * pitch, strip_read(chip, strip_at(bias, 0, 1, size->n)), size->n * sizeof(Lane));

    bool is_real = command->operands[MATMUL_SUMS].scalar == SCALAR_FLOAT32;
    for (int64_t row = 0; row < size->m; row += PATCH_ROWS)
        for (int64_t column = 0; column < size->n; column += PATCH_COLUMNS)
            (is_real ? add_real_products : add_integer_products)(sums + row * pitch + column, left + row * size->k,
                                                                 right + column, size->k, pitch);
    move_sums(chip, command, sums, pitch, true);
}
