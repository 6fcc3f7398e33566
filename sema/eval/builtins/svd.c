// One-sided Jacobi (Hestenes, 1958). The matrix is taken as a set of vectors, along its shorter side. Each pair of
// vectors is rotated in its plane until the two are orthogonal, and sweeps over all pairs are repeated until none needs
// it. The vectors' lengths are then the singular values, their directions are one factor, and the product of the
// rotations is the other. It is slower than bidiagonalising, but short, and accurate even for the smallest values.
#include "sema/eval/builtins/svd.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "sema/eval/frame.h"
#include "sema/ops/elements.h"

// A sweep costs the square of the shorter side times the longer. This bound lets through 1024 by 2048, which takes
// about half a minute.
#define MAX_SWEEP_COST (INT64_C(1) << 31)
// Convergence is quadratic, and random matrices take about a dozen sweeps.
enum { MAX_SWEEPS = 60 };

typedef struct Jacobi {
    int64_t count, length; // of the vectors, where count <= length
    // Each row holds a vector, and after it that row of the product of the rotations, so one pass turns both.
    double *rows;
    double *squares; // of the vectors' lengths
} Jacobi;

static double *row_of(const Jacobi *jacobi, int64_t index) {
    return jacobi->rows + index * (jacobi->length + jacobi->count);
}

// The partial sums are spelt out, so the loop vectorises and still adds in the same order on every processor.
VECTORISED static double dot(const double *a, const double *b, int64_t length) {
    enum { LANES = 8 };
    double sums[LANES] = {0}, total = 0;
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[i + lane] * b[i + lane];
    for (; i < length; i++) total += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    return total;
}

VECTORISED static void rotate(double *restrict a, double *restrict b, int64_t length, double cosine, double sine) {
    for (int64_t i = 0; i < length; i++) {
        double first = a[i];
        a[i] = cosine * first - sine * b[i];
        b[i] = sine * first + cosine * b[i];
    }
}

// Returns whether any pair had to be rotated. A vector whose square is at most `negligible` counts as zero.
static bool sweep(Jacobi *jacobi, double tolerance, double negligible) {
    double *squares = jacobi->squares;
    bool has_rotated = false;
    for (int64_t i = 0; i < jacobi->count; i++)
        for (int64_t j = i + 1; j < jacobi->count; j++) {
            if (squares[i] <= negligible || squares[j] <= negligible) continue;
            double *a = row_of(jacobi, i), *b = row_of(jacobi, j), product = dot(a, b, jacobi->length);
            if (fabs(product) <= tolerance * sqrt(squares[i] * squares[j])) continue;
            double cotangent = (squares[j] - squares[i]) / (2 * product); // of twice the angle
            double tangent = copysign(1, cotangent) / (fabs(cotangent) + sqrt(1 + cotangent * cotangent));
            double cosine = 1 / sqrt(1 + tangent * tangent);
            rotate(a, b, jacobi->length + jacobi->count, cosine, cosine * tangent);
            squares[i] -= tangent * product;
            squares[j] += tangent * product;
            has_rotated = true;
        }
    return has_rotated;
}

// Returns the sum of the squares.
static double measure(Jacobi *jacobi) {
    double total = 0;
    for (int64_t i = 0; i < jacobi->count; i++)
        total += jacobi->squares[i] = dot(row_of(jacobi, i), row_of(jacobi, i), jacobi->length);
    return total;
}

static void orthogonalise(Jacobi *jacobi, double tolerance) {
    double negligible = measure(jacobi) * DBL_EPSILON * DBL_EPSILON * (double)jacobi->length;
    // The squares are measured anew after each sweep, as updating them loses the digits of the small ones.
    for (int i = 0; i < MAX_SWEEPS && sweep(jacobi, tolerance, negligible); i++) measure(jacobi);
    for (int64_t i = 0; i < jacobi->count; i++)
        if (jacobi->squares[i] <= negligible) jacobi->squares[i] = 0;
}

typedef struct SingularValue {
    double value;
    int64_t row;
} SingularValue;

static int largest_first(const void *left, const void *right) {
    const SingularValue *a = left, *b = right;
    if (a->value != b->value) return a->value > b->value ? -1 : 1;
    return a->row < b->row ? -1 : 1;
}

// A vector of length zero has no direction, and gets one that is orthogonal to all the earlier ones. It starts from the
// axis which those cover least, so that something is left once they are taken out.
static void invent_direction(const Jacobi *jacobi, const SingularValue *order, int64_t index, const double *coverage) {
    double *vector = row_of(jacobi, order[index].row);
    int64_t axis = 0;
    for (int64_t k = 0; k < jacobi->length; k++) {
        vector[k] = 0;
        if (coverage[k] < coverage[axis]) axis = k;
    }
    vector[axis] = 1;
    for (int64_t i = 0; i < index; i++) {
        const double *earlier = row_of(jacobi, order[i].row);
        double share = dot(vector, earlier, jacobi->length);
        for (int64_t k = 0; k < jacobi->length; k++) vector[k] -= share * earlier[k];
    }
}

// Sorts the singular values, and brings each vector to unit length.
static SingularValue *normalise(Arena *scratch, const Jacobi *jacobi) {
    SingularValue *order = NEW_ARRAY(scratch, SingularValue, jacobi->count);
    for (int64_t i = 0; i < jacobi->count; i++) order[i] = (SingularValue){.value = sqrt(jacobi->squares[i]), .row = i};
    qsort(order, (size_t)jacobi->count, sizeof *order, largest_first);
    double *coverage = NEW_ARRAY(scratch, double, jacobi->length);
    for (int64_t i = 0; i < jacobi->count; i++) {
        if (order[i].value == 0) invent_direction(jacobi, order, i, coverage);
        double *vector = row_of(jacobi, order[i].row), norm = sqrt(dot(vector, vector, jacobi->length));
        for (int64_t k = 0; k < jacobi->length; k++) {
            vector[k] /= norm;
            coverage[k] += vector[k] * vector[k];
        }
    }
    return order;
}

typedef struct Decomposition {
    const Tensor *matrix; // a copy, as a constant may be drawn for a test and freed after it
    Tensor *u, *s, *vh;
} Decomposition;

// Returns the three factors, or NULL if an element of the matrix is not finite.
static const Decomposition *decompose(Context *ctx, Arena *scratch, const Tensor *matrix) {
    int64_t height = matrix->shape.dims[0], width = matrix->shape.dims[1];
    bool takes_columns = width <= height;
    Jacobi jacobi = {.count = MIN(height, width), .length = MAX(height, width)};
    jacobi.rows = NEW_ARRAY(scratch, double, jacobi.count *(jacobi.length + jacobi.count));
    jacobi.squares = NEW_ARRAY(scratch, double, jacobi.count);

    // The elements are scaled to at most 1, so that no square overflows.
    const double *elements = tensor_reals(scratch, matrix);
    double scale = DBL_MIN;
    for (int64_t i = 0; i < height * width; i++) {
        if (!isfinite(elements[i])) return NULL;
        scale = fmax(scale, fabs(elements[i]));
    }
    for (int64_t i = 0; i < jacobi.count; i++) {
        double *row = row_of(&jacobi, i);
        for (int64_t k = 0; k < jacobi.length; k++)
            row[k] = elements[takes_columns ? k * width + i : i * width + k] / scale;
        row[jacobi.length + i] = 1;
    }
    // Factors that are rounded to float32 or less need be orthogonal only a little beyond that.
    orthogonalise(&jacobi, matrix->dtype.storage == SCALAR_FLOAT64 ? DBL_EPSILON * sqrt((double)jacobi.length) : 1e-9);
    const SingularValue *order = normalise(scratch, &jacobi);

    Decomposition *result = NEW(ctx->arena, Decomposition);
    Tensor *copy = tensor_new(ctx->arena, matrix->dtype, &matrix->shape);
    memcpy(copy->data, matrix->data, tensor_bytes(matrix));
    result->matrix = copy;
    result->u = tensor_new(ctx->arena, matrix->dtype, &(Shape){.rank = 2, .dims = {height, jacobi.count}});
    result->s = tensor_new(ctx->arena, matrix->dtype, &(Shape){.rank = 1, .dims = {jacobi.count}});
    result->vh = tensor_new(ctx->arena, matrix->dtype, &(Shape){.rank = 2, .dims = {jacobi.count, width}});
    for (int64_t i = 0; i < jacobi.count; i++) {
        const double *direction = row_of(&jacobi, order[i].row), *rotation = direction + jacobi.length;
        const double *left = takes_columns ? direction : rotation, *right = takes_columns ? rotation : direction;
        tensor_set(result->s, i, order[i].value * scale);
        for (int64_t k = 0; k < height; k++) tensor_set(result->u, k * jacobi.count + i, left[k]);
        for (int64_t k = 0; k < width; k++) tensor_set(result->vh, i * width + k, right[k]);
    }
    return result;
}

// A rule asks for the same weight in its guard, in its replacement and in each round, so the result is kept.
static const Decomposition *decomposition_of(Context *ctx, const Tensor *matrix) {
    static const char key = 0;
    Map *known = map_get(&ctx->caches, &key);
    if (!known) map_put(ctx->arena, &ctx->caches, &key, known = NEW(ctx->arena, Map));
    uint64_t hash =
        hash_mix(hash_mix(matrix->dtype.storage, (uint64_t)matrix->shape.dims[0]), (uint64_t)matrix->shape.dims[1]);
    const void *contents = hash_key(hash_bytes(hash, matrix->data, tensor_bytes(matrix)));
    const Decomposition *result = map_get(known, contents);
    if (result && tensor_equal(result->matrix, matrix)) return result;
    Arena *scratch = arena_create(ctx);
    result = decompose(ctx, scratch, matrix);
    arena_destroy(scratch);
    if (result) map_put(ctx->arena, known, contents, result);
    return result;
}

Value builtin_svd(BuiltinCall *call) {
    Eval *eval = call->eval;
    if (eval->is_tracing) return UNKNOWN_VALUE;
    if (call->args[0].kind != VALUE_NODE) return builtin_expected(call, 0, "a constant");
    const Tensor *matrix = node_constant(call->args[0].node);
    if (!matrix || matrix->shape.rank != 2 || !scalar_is_float(matrix->dtype.storage))
        return eval_refuse(eval, call->spans[0], "`R.linalg.svd` needs a constant matrix of floats, not %s%s",
                           type_text(call->ctx, call->args[0].node->type),
                           matrix ? "" : " that is known only at run time");
    int64_t shorter = MIN(matrix->shape.dims[0], matrix->shape.dims[1]);
    if (shorter && tensor_count(matrix) > MAX_SWEEP_COST / shorter)
        return eval_refuse(eval, call->spans[0],
                           "a matrix of %s is too large for `R.linalg.svd`, which takes up to (1024, 2048) or the like",
                           shape_text(call->ctx->arena, &matrix->shape));
    const Decomposition *result = decomposition_of(call->ctx, matrix);
    if (!result) return eval_refuse(eval, call->spans[0], "`R.linalg.svd` needs finite elements");
    Value factors[] = {eval_constant(eval, result->u, call->span), eval_constant(eval, result->s, call->span),
                       eval_constant(eval, result->vh, call->span)};
    return value_tuple(eval->arena, factors, COUNT_OF(factors));
}
