// Matrix products.
#include "sema/ir/builder.h"
#include "sema/ops/infer.h"
#include "sema/ops/layers/product.h"

static bool check_inner(Infer *in, const char *a, Dim columns, const char *b, Dim rows) {
    if (!dim_differs(columns, rows)) return true;
    infer_error(in, b, "%s inner dimensions differ: %s and %s", infer_name(in), dim_text(in->ctx, columns),
                dim_text(in->ctx, rows));
    infer_label(in, a);
    infer_label(in, b);
    const Type *right = arg_type(in->call, b);
    if (right->rank == 2 && (dim_equal(right->dims[0], columns) || dim_equal(right->dims[1], columns)))
        add_help(in->ctx, "`%s` fits when transposed with `R.permute_dims`", b);
    return false;
}

static const Type *infer_matmul(Infer *in) {
    const Type *a = arg_type(in->call, "x1"), *b = arg_type(in->call, "x2");
    DType dtype;
    if (!infer_product_dtype(in, "x1", "x2", PER_TENSOR, NULL, &dtype)) return NULL;
    if (a->rank == 0 || b->rank == 0)
        return infer_error(in, a->rank ? "x2" : "x1", "%s needs operands with at least one axis", infer_name(in));
    bool has_rank = a->rank != UNKNOWN_RANK && b->rank != UNKNOWN_RANK, has_dims = a->dims && b->dims;
    int batch = MAX(MAX(a->rank, b->rank) - 2, 0), rank = batch + (a->rank > 1) + (b->rank > 1);
    Dim dims[MAX_RANK];
    if (has_dims) {
        if (!check_inner(in, "x1", a->dims[a->rank - 1], "x2", b->dims[MAX(b->rank - 2, 0)])) return NULL;
        for (int axis = 0; axis < batch; axis++) {
            int left = axis + a->rank - 2 - batch, right = axis + b->rank - 2 - batch;
            Dim first = left < 0 ? dim_const(1) : a->dims[left], second = right < 0 ? dim_const(1) : b->dims[right];
            Fit fit = dim_broadcast(first, second, &dims[axis]);
            has_dims &= fit == FIT_ALWAYS;
            if (fit != FIT_NEVER) continue;
            infer_error(in, "x2", "%s cannot broadcast batches of %s and %s", infer_name(in), dim_text(in->ctx, first),
                        dim_text(in->ctx, second));
            infer_label(in, "x1");
            infer_label(in, "x2");
            return NULL;
        }
        if (a->rank > 1) dims[batch] = a->dims[a->rank - 2];
        if (b->rank > 1) dims[rank - 1] = b->dims[b->rank - 1];
    }
    const Type *type = type_tensor(in->ctx, dtype, has_rank ? rank : UNKNOWN_RANK, has_dims ? dims : NULL);
    return type_with_device(in->ctx, type, a->device ? a->device : b->device);
}

// Multiplies `count` rows that lie one after another, and stores them from row `first` of the result on.
static void multiply_rows(Product *product, const Finish *finish, const char *rows, int64_t first, int64_t count) {
    size_t length = (size_t)(product->depth * scalar_bytes(product->work));
    for (int64_t done = 0; done < count; done += PRODUCT_ROWS) {
        int64_t block = MIN(PRODUCT_ROWS, count - done);
        for (int64_t row = 0; row < block; row++)
            memcpy(product_row(product, row), rows + (done + row) * length, length);
        product_multiply(product, block);
        for (int64_t row = 0; row < block; row++)
            finish_row(finish, product_sums(product, row), first + done + row, 0, product->columns);
    }
}

// Which of an operand's matrices stands at `index` of the broadcast batch.
static int64_t matrix_at(const Shape *operand, const Shape *batch, const int64_t *index) {
    int64_t matrix = 0;
    for (int axis = 0; axis < operand->rank - 2; axis++)
        matrix = matrix * operand->dims[axis] + index[axis + batch->rank + 2 - operand->rank] % operand->dims[axis];
    return matrix;
}

static bool run_matmul(Run *run) {
    const Tensor *a = arg_tensor(run->call, "x1"), *b = arg_tensor(run->call, "x2");
    if (tensor_count(run->out) == 0) return true;
    Shape batch = run->out->shape;
    batch.rank = MAX(MAX(a->shape.rank, b->shape.rank) - 2, 0);
    int64_t rows = a->shape.rank > 1 ? a->shape.dims[a->shape.rank - 2] : 1, depth = a->shape.dims[a->shape.rank - 1];
    int64_t columns = b->shape.rank > 1 ? b->shape.dims[b->shape.rank - 1] : 1, count = shape_count(&batch);
    Tensor out = {
        .dtype = run->out->dtype, .shape = {.rank = 2, .dims = {count * rows, columns}}, .data = run->out->data};
    if (b->shape.rank <= 2) rows *= count, count = 1;

    Scalar work = product_scalar(a->dtype, b->dtype, out.dtype);
    const char *left = product_operand(run->scratch, a, work), *right = product_operand(run->scratch, b, work);
    Product product = product_new(run->scratch, work, a->dtype.storage, depth, columns);
    Finish finish = finish_new(run->scratch, &out, a->dtype, b->dtype, NULL, true);
    int64_t index[MAX_RANK] = {0}, line = depth * scalar_bytes(work);
    for (int64_t i = 0; i < count; i++, shape_next(&batch, index)) {
        product_set_right(&product, right + matrix_at(&b->shape, &batch, index) * columns * line, columns, 1);
        multiply_rows(&product, &finish, left + matrix_at(&a->shape, &batch, index) * rows * line, i * rows, rows);
    }
    return true;
}

static bool is_plain(const Call *call) {
    DType result = arg_dtype(call, "out_dtype");
    return !arg_type(call, "data")->dtype.quant && !arg_type(call, "weight")->dtype.quant && !result.quant;
}

static const Type *infer_linear(Infer *in) {
    const Type *x = arg_type(in->call, "data"), *weight = arg_type(in->call, "weight");
    if (weight->rank != 2 && weight->rank != UNKNOWN_RANK && is_plain(in->call))
        return type_any(); // the expansion has its own rule
    DType dtype;
    if (!infer_rank(in, "weight", 2) || !infer_product_dtype(in, "data", "weight", 0, weight->dims, &dtype))
        return NULL;
    if (x->rank == 0) return infer_error(in, "data", "%s needs data with at least one axis", infer_name(in));
    if (!x->dims || !weight->dims) return type_tensor(in->ctx, dtype, x->rank, NULL);
    if (!check_inner(in, "data", x->dims[x->rank - 1], "weight", weight->dims[1])) return NULL;
    Dim dims[MAX_RANK];
    memcpy(dims, x->dims, (size_t)x->rank * sizeof *dims);
    dims[x->rank - 1] = weight->dims[0];
    return type_tensor(in->ctx, dtype, x->rank, dims);
}

void linear_kernel(Arena *scratch, const Tensor *x, const Tensor *weights, const Tensor *bias, Tensor *out) {
    Scalar work = product_scalar(x->dtype, weights->dtype, out->dtype);
    int64_t depth = weights->shape.dims[1], rows = shape_product(&x->shape, 0, x->shape.rank - 1);
    Product product = product_new(scratch, work, x->dtype.storage, depth, weights->shape.dims[0]);
    product_set_right(&product, product_operand(scratch, weights, work), 1, depth);
    Finish finish = finish_new(scratch, out, x->dtype, weights->dtype, bias, !dtype_per_channel(weights->dtype));
    multiply_rows(&product, &finish, product_operand(scratch, x, work), 0, rows);
}

static bool run_linear(Run *run) {
    linear_kernel(run->scratch, arg_tensor(run->call, "data"), arg_tensor(run->call, "weight"),
                  arg_tensor(run->call, "bias"), run->out);
    return true;
}

static Node *expand_linear(Builder *builder, const Call *call) {
    Node *transposed = BUILD(builder, "permute_dims", OPERAND(arg_node(call, "weight")));
    Node *product = BUILD(builder, "matmul", OPERAND(arg_node(call, "data")), OPERAND(transposed),
                          KEYWORD("out_dtype", arg(call, "out_dtype")));
    return arg_given(call, "bias") ? BUILD(builder, "add", OPERAND(product), OPERAND(arg_node(call, "bias"))) : product;
}

const Op matmul_ops[] = {
    {"matmul", "x1: Tensor, x2: Tensor, out_dtype: dtype = None",
     "Matrix product, with batches broadcast as NumPy's are.", OP_QUANTISED, infer_matmul, run_matmul},
    {"linear", "data: Tensor, weight: Tensor, bias: Tensor = None, out_dtype: dtype = None",
     "A fully connected layer, with `weight` as (outputs, inputs). On plain tensors, short for a matmul and an add.",
     OP_QUANTISED | OP_PER_CHANNEL, infer_linear, run_linear, expand_linear, is_plain},
    {0},
};
