// Matrix products.
#include "formats/onnx/importer.h"

static Node *import_matmul(OnnxStep *step) {
    return binary_call(step->builder, "matmul", step_input(step, 0), step_input(step, 1));
}

static Node *matrices(OnnxStep *step, int index, const char *transposes) {
    Node *node = step_input(step, index);
    int rank = node->type->rank;
    if (!attribute_int(step, transposes, 0) || rank < 2) return node;
    return with_axes_swapped(step->builder, node, rank - 2, rank - 1);
}

static Node *import_gemm(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *a = matrices(step, 0, "transA"), *b = matrices(step, 1, "transB"), *c = step_input(step, 2);
    double alpha = attribute_float(step, "alpha", 1), beta = attribute_float(step, "beta", 1);
    if (!check_input_rank(builder, b, 2)) return NULL;
    if (!scalar_is_float(b->type->dtype.storage) && (alpha != 1 || beta != 1))
        return import_error(builder, "it scales integers by a float");
    Node *product = times_number(builder, binary_call(builder, "matmul", a, b), alpha);
    return c && beta != 0 ? binary_call(builder, "add", product, times_number(builder, folded(step, c), beta))
                          : product;
}

// The letters of an equation with two operands and a stated result.
typedef struct Contraction {
    const char *left, *right, *result;
} Contraction;

static bool has_letter(const char *letters, char letter) {
    return strchr(letters, letter) != NULL;
}

// Whether each letter is there once, and is in at least one of the other two terms.
static bool is_simple_term(const char *term, const char *second, const char *third) {
    for (const char *c = term; *c; c++)
        if (*c == '.' || *c == ',' || has_letter(c + 1, *c) || (!has_letter(second, *c) && !has_letter(third, *c)))
            return false;
    return strlen(term) <= MAX_RANK;
}

static bool is_matrix_product(OnnxStep *step, const char *equation, Contraction *terms) {
    const char *comma = strchr(equation, ','), *arrow = strstr(equation, "->");
    if (step->inputs.count != 2 || !comma || !arrow || comma > arrow) return false;
    *terms = (Contraction){.left = intern_range(step->ctx, equation, (size_t)(comma - equation)),
                           .right = intern_range(step->ctx, comma + 1, (size_t)(arrow - comma - 1)),
                           .result = arrow + 2};
    const Node *a = step_input(step, 0), *b = step_input(step, 1);
    if (!is_simple_term(terms->left, terms->right, terms->result) || (int)strlen(terms->left) != a->type->rank ||
        !is_simple_term(terms->right, terms->left, terms->result) || (int)strlen(terms->right) != b->type->rank ||
        !is_simple_term(terms->result, terms->left, terms->right))
        return false;
    for (int axis = 0; axis < a->type->rank; axis++) {
        const char *shared = strchr(terms->right, terms->left[axis]);
        if (shared && node_length(a, axis) != node_length(b, (int)(shared - terms->right))) return false;
    }
    return true;
}

// The letters of `term` that are in `with`, and are in `other` just if `is_in_other`.
static const char *letters_of(Arena *arena, const char *term, const char *with, const char *other, bool is_in_other) {
    Text letters = {.arena = arena};
    for (const char *c = term; *c; c++)
        if (has_letter(with, *c) && has_letter(other, *c) == is_in_other) text_repeat(&letters, *c, 1);
    return text_string(&letters);
}

// Puts the axes of a tensor whose letters are `term` in the order of `wanted`.
static Node *in_order(Builder *builder, Node *node, const char *term, const char *wanted) {
    int64_t axes[MAX_RANK];
    for (int i = 0; wanted[i]; i++) axes[i] = strchr(term, wanted[i]) - term;
    return str_equal(term, wanted) ? node : permuted(builder, node, axes);
}

// Makes an operand a batch of matrices. The three groups of letters are merged into one axis each.
static Node *as_matrices(Builder *builder, Node *node, const char *term, const char *const groups[3]) {
    Shape merged = {.rank = 3, .dims = {1, 1, 1}};
    for (int i = 0; i < 3; i++)
        for (const char *c = groups[i]; *c; c++) merged.dims[i] *= node_length(node, (int)(strchr(term, *c) - term));
    node = in_order(builder, node, term, format(builder->ctx->arena, "%s%s%s", groups[0], groups[1], groups[2]));
    return without_axes(builder, with_shape(builder, node, &merged), *groups[0] ? 0 : 1);
}

// An Einsum that multiplies two tensors becomes a matrix product, which can be quantised and which an NPU has. A letter
// in all three terms is a batch, one in both operands alone is summed over, and the rest are rows and columns.
static Node *contracted(OnnxStep *step, const Contraction *terms) {
    Builder *builder = step->builder;
    Arena *arena = step->ctx->arena;
    Node *a = step_input(step, 0), *b = step_input(step, 1);
    const char *batch = letters_of(arena, terms->result, terms->left, terms->right, true);
    const char *rows = letters_of(arena, terms->result, terms->left, terms->right, false);
    const char *columns = letters_of(arena, terms->result, terms->right, terms->left, false);
    const char *summed = letters_of(arena, terms->left, terms->right, terms->result, false);
    Node *product =
        binary_call(builder, "matmul", as_matrices(builder, a, terms->left, (const char *[]){batch, rows, summed}),
                    as_matrices(builder, b, terms->right, (const char *[]){batch, summed, columns}));
    const char *letters = format(arena, "%s%s%s", batch, rows, columns);
    Shape shape = {0};
    for (const char *c = letters; *c; c++)
        shape.dims[shape.rank++] = has_letter(terms->left, *c)
                                       ? node_length(a, (int)(strchr(terms->left, *c) - terms->left))
                                       : node_length(b, (int)(strchr(terms->right, *c) - terms->right));
    return in_order(builder, with_shape(builder, product, &shape), letters, terms->result);
}

static Node *import_einsum(OnnxStep *step) {
    Text equation = {.arena = step->ctx->arena};
    for (const char *c = onnx_shown(step->ctx, attribute_text(step, "equation", "")); *c; c++)
        if (*c != ' ') text_repeat(&equation, *c, 1);
    Value operands = value_tuple(step->ctx->arena, NULL, step->inputs.count);
    for (int i = 0; i < step->inputs.count; i++) {
        if (!step_input(step, i)) return import_error(step->builder, "it lacks input %d", i);
        operands.list->items[i] = value_node(step_input(step, i));
    }
    Contraction terms;
    if (is_matrix_product(step, text_string(&equation), &terms)) return contracted(step, &terms);
    return BUILD(step->builder, "einsum", POSITIONAL(operands),
                 POSITIONAL(TEXT(step->builder, text_string(&equation))));
}

const OnnxOperator onnx_products[] = {
    {.name = "Einsum", .build = import_einsum, .inputs = 1},
    {.name = "Gemm", .build = import_gemm, .inputs = 2, .stem = "fc"},
    {.name = "MatMul", .build = import_matmul, .inputs = 2, .stem = "matmul"},
    {0},
};
