// What widening each class of values costs, in cycles and in SRAM, as a share of the all-int8 model's cost.
//
// The cycles are the target's own, for each operator by itself with the clamps and tables that follow it. An operator
// is priced three times: all in int8, writing int16, and all in int16. The first difference is charged to the class of
// its result, and the second to that of its operands.
#include "sema/ir/transform.h"
#include "sema/quantise/build/translate.h"

// A tenth more SRAM at the peak is taken to be as bad as a fortieth more cycles.
#define SRAM_WEIGHT 0.25

// A MAC array takes two to four times as long over int16 matrices. An NPU that needs more has to emulate their product.
#define FAST_WIDE_RATIO 4.0

// The price of leaving an operator to the CPU, as a multiple of the model's cost. By the worths in search.c, only the
// quality that is asked for outweighs it, and no margin beyond that.
#define CPU_PRICE 10.0

typedef struct CyclePricer {
    Quantiser *quantiser;
    TranslationLog narrow, wide; // of the whole function in each width
    Map known;                   // the cycles of the pieces so far, by their hashes
} CyclePricer;

// Whether the node needs no pass over memory of its own: it is a view, or a step of the operator before it.
static bool is_free(const Node *node) {
    double factor;
    WeightedLayer layer;
    bool is_fused =
        (is_clamp(node) || is_table(node)) && only_user(node_operand(node, 0)) && chooses_type(node_operand(node, 0));
    return node->kind != NODE_CALL || !is_float_tensor(node) || node_has_trait(node, OP_VIEW | OP_STRUCTURAL) ||
           node_is(node, "concat") || node_is(node, "astype") || rescaled_operand(node, &factor) || is_fused ||
           layer_of_sum(node, &layer);
}

static bool translate_at_width(Quantiser *quantiser, Scalar storage, TranslationLog *log) {
    Scalar *before = NEW_ARRAY(quantiser->ctx->arena, Scalar, quantiser->width_classes.count);
    for (int i = 0; i < quantiser->width_classes.count; i++) {
        before[i] = quantiser->width_classes.items[i]->storage;
        quantiser->width_classes.items[i]->storage = storage;
    }
    bool succeeded = translate(quantiser, log) != NULL;
    for (int i = 0; i < quantiser->width_classes.count; i++) quantiser->width_classes.items[i]->storage = before[i];
    return succeeded;
}

// The next step of the operator's output stage, or NULL.
static Node *fused_user(const Node *image) {
    Node *user = only_user(image);
    return user && node_has_trait(user, OP_POINTWISE) && !node_is(user, "astype") ? user : NULL;
}

static uint64_t hash_type(uint64_t hash, const Type *type) {
    Shape shape = type_to_shape(type);
    return hash_bytes(hash_mix(hash, type->dtype.storage), shape.dims, (size_t)shape.rank * sizeof *shape.dims);
}

// Pieces that differ only in their scales and weights count as alike.
static uint64_t hash_piece(const Node *reading, const Node *writing) {
    uint64_t hash = hash_type(0, writing->type);
    for (int i = 0; i < reading->operand_count; i++)
        hash =
            hash_mix(hash_type(hash, node_operand(reading, i)->type), node_operand(reading, i)->kind == NODE_CONSTANT);
    for (int i = 0; i < reading->call.signature->count; i++)
        if (!value_holds(reading->call.args[i], VALUE_NODE) && reading->call.args[i].kind != VALUE_DTYPE)
            hash = hash_mix(hash, value_hash(reading->call.args[i]));
    for (const Node *step = writing; step; step = fused_user(step))
        hash = hash_bytes(hash, step->call.op->name, strlen(step->call.op->name));
    return hash;
}

// A function of one operator, which has the operands of `reading`, and the result and output stage of `writing`.
static Function *piece_of(Context *ctx, const Node *reading, const Node *writing) {
    Function *piece = function_new(ctx, intern(ctx, "main"), reading->span);
    Builder builder = builder_at_end(ctx, piece->body);
    Map images = {0};
    for (int i = 0; i < reading->operand_count; i++) {
        const Node *operand = node_operand(reading, i);
        if ((operand->kind == NODE_PARAM || !node_is_leaf(operand)) && !map_get(&images, operand))
            map_put(ctx->arena, &images, operand,
                    function_add_param(ctx, piece, intern(ctx, format(ctx->arena, "x%d", i)), operand->type,
                                       operand->span));
    }
    Node retyped = *reading;
    retyped.call.args = COPY_ARRAY(ctx->arena, Value, reading->call.args, reading->call.signature->count);
    if (reading != writing)
        retyped.call.args[param_index(reading->call.signature, "out_dtype")] = arg(&writing->call, "out_dtype");
    Node *result = build_copy(&builder, &retyped, &images, NULL);
    for (const Node *step = writing; result && fused_user(step); step = fused_user(step)) {
        map_put(ctx->arena, &images, step, result);
        result = build_copy(&builder, fused_user(step), &images, NULL);
    }
    if (result) function_finish(ctx, piece, result);
    return result ? piece : NULL;
}

// `piece` is NULL if it could not be built. False unless the NPU runs all of it.
static bool price_piece(const Quantiser *quantiser, Function *piece, Cost *cost) {
    const TargetPrices *prices = &quantiser->options.pricing;
    return piece && prices->estimate(prices->data, piece, cost) && cost->cpu_elements == 0;
}

static bool price_mixed_operator(Quantiser *quantiser, const Node *reading, const Node *writing, Cost *cost) {
    int mark = diagnostics_mark(quantiser->ctx);
    bool is_priced = price_piece(quantiser, piece_of(quantiser->ctx, reading, writing), cost);
    diagnostics_retract(quantiser->ctx, mark);
    return is_priced;
}

bool price_operator_alone(Quantiser *quantiser, const Node *image, Cost *cost) {
    return image->kind == NODE_CALL && price_mixed_operator(quantiser, image, image, cost);
}

// Negative if the NPU cannot run the piece.
static double piece_cycles(CyclePricer *pricer, const Node *reading, const Node *writing) {
    Context *ctx = pricer->quantiser->ctx;
    const void *key = hash_key(hash_piece(reading, writing));
    const double *known = map_get(&pricer->known, key);
    if (known) return *known;
    Cost cost;
    double cycles = price_mixed_operator(pricer->quantiser, reading, writing, &cost) ? cost.cycles : -1;
    map_put(ctx->arena, &pricer->known, key, COPY_ARRAY(ctx->arena, double, &cycles, 1));
    return cycles;
}

// A function that multiplies two square matrices of that storage, of the size that attention has.
static Function *matrix_product(Context *ctx, Scalar storage) {
    Function *piece = function_new(ctx, intern(ctx, "main"), NO_SPAN);
    Builder builder = builder_at_end(ctx, piece->body);
    DType dtype = dtype_spanning(ctx->arena, (RealRange){.low = -8, .high = 8}, storage);
    const Type *type = type_static(ctx, dtype, &(Shape){.rank = 2, .dims = {64, 64}});
    Node *a = function_add_param(ctx, piece, intern(ctx, "a"), type, NO_SPAN);
    Node *b = function_add_param(ctx, piece, intern(ctx, "b"), type, NO_SPAN);
    Node *product =
        BUILD(&builder, "matmul", OPERAND(a), OPERAND(b), KEYWORD("out_dtype", value_dtype(ctx->arena, dtype)));
    function_finish(ctx, piece, product);
    return piece;
}

bool has_fast_wide_products(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    int mark = diagnostics_mark(ctx);
    Cost narrow, wide;
    bool are_priced = price_piece(quantiser, matrix_product(ctx, SCALAR_INT8), &narrow) &&
                      price_piece(quantiser, matrix_product(ctx, SCALAR_INT16), &wide);
    diagnostics_retract(ctx, mark);
    return are_priced && wide.cycles <= FAST_WIDE_RATIO * narrow.cycles;
}

static const Node *first_activation(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_activation(node_operand(node, i))) return node_operand(node, i);
    return NULL;
}

static void charge(WidthClass *class, double cycles_before, double cycles_after) {
    if (cycles_after >= 0) class->price += fmax(cycles_after - cycles_before, 0);
    else class->is_fixed = true;
}

// Returns the operator's cycles in int8.
static double price_operator(CyclePricer *pricer, const Node *node) {
    Quantiser *quantiser = pricer->quantiser;
    const Node *result = fact_of(quantiser, node)->rounded ? only_user(node) : node;
    const Node *narrow = map_get(&pricer->narrow.images, result), *wide = map_get(&pricer->wide.images, result);
    if (!narrow || narrow->kind != NODE_CALL || !narrow->type->dtype.quant || wide->kind != NODE_CALL) return 0;
    double all_narrow = piece_cycles(pricer, narrow, narrow);
    if (all_narrow < 0) return 0;
    WidthClass *reads = width_class_of(quantiser, first_activation(node)), *writes = width_class_of(quantiser, node);
    bool keeps_operator = wide->call.op == narrow->call.op && wide->type->dtype.quant;
    double writing_wide = all_narrow;
    if (reads != writes && keeps_operator && chooses_type(node)) writing_wide = piece_cycles(pricer, narrow, wide);
    charge(writes, all_narrow, writing_wide);
    charge(reads, fmax(writing_wide, all_narrow), keeps_operator ? piece_cycles(pricer, wide, wide) : -1);
    return all_narrow;
}

// Each step costs about as much as the last, which is a product.
static void price_gated(CyclePricer *pricer, const Node *node) {
    const Node *wide = map_get(&pricer->wide.images, node);
    double cycles = node_is(wide, "multiply") ? piece_cycles(pricer, wide, wide) : -1;
    charge(width_class_of(pricer->quantiser, node), 0, cycles * gated_step_count(pricer->quantiser, node));
}

static bool price_cycles(Quantiser *quantiser) {
    CyclePricer pricer = {.quantiser = quantiser};
    if (!translate_at_width(quantiser, SCALAR_INT8, &pricer.narrow) ||
        !translate_at_width(quantiser, SCALAR_INT16, &pricer.wide))
        return false;
    double total = 1;
    for (int i = 0; i < quantiser->nodes.count; i++) {
        const Node *node = quantiser->nodes.items[i];
        // A table holds such a function exactly for the 256 values of an int8, and not for those of an int16.
        if (is_float_function(node)) width_class_of(quantiser, node)->is_fixed = true;
        if (gated_step_count(quantiser, node) > 0) price_gated(&pricer, node);
        else if (!is_free(node) && first_activation(node)) total += price_operator(&pricer, node);
        report_progress(quantiser->ctx, "pricing int16", i + 1, quantiser->nodes.count);
    }
    vec_each(class, &quantiser->width_classes) (*class)->price /= total;
    // A power may be there to compress a range that int8 cannot hold, so it can still be widened, as a last resort.
    vec_each(node, &quantiser->nodes)
        if (power_variable(*node)) width_class_of(quantiser, *node)->price += CPU_PRICE;
    return true;
}

// The place of the last node that reads the value, or a view of it.
static int last_reader(const Node *node, const int *last_readers) {
    int last = node->index;
    use_each(use, node) {
        if (use->user->kind != NODE_CALL) continue;
        last = MAX(last, is_free(use->user) ? last_readers[use->user->index] : use->user->index);
    }
    return last;
}

// A class is charged what its largest buffer would add to the peak of the bytes that are alive at one time.
static void price_memory(Quantiser *quantiser, Arena *scratch) {
    int count = quantiser->nodes.count, *last_readers = NEW_ARRAY(scratch, int, count);
    Node **nodes = quantiser->nodes.items;
    int64_t *alive = NEW_ARRAY(scratch, int64_t, count + 1), *sizes = NEW_ARRAY(scratch, int64_t, count), peak = 1;
    for (int i = 0; i < count; i++) nodes[i]->index = i;
    for (int i = count - 1; i >= 0; i--) {
        last_readers[i] = last_reader(nodes[i], last_readers);
        if (is_float_tensor(nodes[i]) && (nodes[i]->kind == NODE_PARAM || !is_free(nodes[i])))
            sizes[i] = element_count(nodes[i]);
        alive[i] += sizes[i];
        alive[last_readers[i] + 1] -= sizes[i];
    }
    for (int i = 0; i < count; i++) {
        if (i > 0) alive[i] += alive[i - 1];
        peak = MAX(peak, alive[i]);
    }
    Map excesses = {0};
    for (int i = 0; i < count; i++) {
        if (sizes[i] == 0) continue;
        WidthClass *class = width_class_of(quantiser, nodes[i]);
        if (!map_get(&excesses, class)) map_put(scratch, &excesses, class, NEW(scratch, int64_t));
        int64_t *excess = map_get(&excesses, class);
        for (int time = i; time <= last_readers[i]; time++) *excess = MAX(*excess, alive[time] + sizes[i] - peak);
    }
    vec_each(class, &quantiser->width_classes) {
        const int64_t *excess = map_get(&excesses, *class);
        if (excess) (*class)->price += SRAM_WEIGHT * (double)*excess / (double)peak;
    }
}

double elements_on_cpu(const Quantiser *quantiser, const Function *quantised) {
    const TargetPrices *prices = &quantiser->options.pricing;
    Function *copy = function_flatten(quantiser->ctx, quantised, NULL);
    Cost cost;
    return copy && prices->estimate(prices->data, copy, &cost) ? cost.cpu_elements : INFINITY;
}

bool fits_in_sram(const Quantiser *quantiser, Function *quantised) {
    const TargetPrices *prices = &quantiser->options.pricing;
    return !prices->fits || prices->fits(prices->data, quantised);
}

bool check_fits_in_sram(const Quantiser *quantiser, Function *quantised) {
    if (fits_in_sram(quantiser, quantised)) return true;
    error_in(quantiser->ctx, NULL, "the quantised model does not fit in the SRAM that `--sram` allows");
    add_help(quantiser->ctx, "quantise it without that limit; `npus compile --sweep` then shows what it needs");
    return false;
}

// Widens the classes that are not fixed, if none of their values has more than `count` elements.
static void widen_up_to(Quantiser *quantiser, int64_t count) {
    vec_each(class, &quantiser->width_classes)
        if (!(*class)->is_fixed) (*class)->storage = (*class)->largest_count <= count ? SCALAR_INT16 : SCALAR_INT8;
}

// The size of the largest class that is not fixed and has at most `count` elements, or 0.
static int64_t class_size_up_to(const Quantiser *quantiser, int64_t count) {
    int64_t size = 0;
    vec_each(class, &quantiser->width_classes)
        if (!(*class)->is_fixed && (*class)->largest_count <= count) size = MAX(size, (*class)->largest_count);
    return size;
}

// Finds by bisection up to what size all the classes can be int16 within the limit, and fixes the larger ones at int8.
static bool fix_what_has_no_room(Quantiser *quantiser) {
    int64_t fitting = 0, too_large = class_size_up_to(quantiser, INT64_MAX) + 1;
    for (int64_t size = too_large - 1; size > fitting;) {
        widen_up_to(quantiser, size);
        Function *function = translate(quantiser, NULL);
        if (!function) return false;
        if (fits_in_sram(quantiser, function)) fitting = size;
        else too_large = size;
        size = class_size_up_to(quantiser, (fitting + too_large) / 2);
        if (size <= fitting) size = class_size_up_to(quantiser, too_large - 1);
    }
    widen_up_to(quantiser, 0);
    vec_each(class, &quantiser->width_classes) (*class)->is_fixed |= (*class)->largest_count > fitting;
    return true;
}

bool price_width_classes(Quantiser *quantiser) {
    if (class_size_up_to(quantiser, INT64_MAX) == 0) return true;
    Arena *scratch = arena_create(quantiser->ctx);
    if (!price_cycles(quantiser)) return false;
    price_memory(quantiser, scratch);
    arena_destroy(scratch);
    return !quantiser->options.pricing.fits || fix_what_has_no_room(quantiser);
}
