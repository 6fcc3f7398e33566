// `R`, `T`, `I` and the other names that are there without being bound.
#include "sema/eval/frame.h"

// The paths under which TVM's package has them, and older spellings.
static const struct {
    const char *path, *meaning;
} SYNONYMS[] = {
    {"tvm.relax", "R"},
    {"tvm.script.relax", "R"},
    {"relax", "R"},
    {"R.op", "R"},
    {"tvm.tir", "T"},
    {"tvm.script.tir", "T"},
    {"tvm.tirx", "T"},
    {"tvm.script.tirx", "T"},
    {"tvm.script.ir", "I"},
    {"tvm.script.parser", "tvm.script"},
    {"tvm.script.ir_module", "I.ir_module"},
    {"typing.TypeVar", "TypeVar"},
    {"tvm.cpu", "R.cpu"},
    {"tvm.cuda", "R.cuda"},
    {"tvm.device", "R.device"},
    {"R.Object", "R.Any"},
    {"I.StringType", "R.Any"},
    {"R.ShapeExpr", "R.shape"},
    {"R.PrimValue", "R.prim_value"},
    {"R.emit", "I.meta_var"},
    {"T.meta_var", "I.meta_var"},
    {"T.target", "I.meta_var"},
    {"I.Range", "range"},
    {"R.Range", "range"},
    {"T.Min", "T.min"},
    {"T.Max", "T.max"},
    {"T.FloorDiv", "T.floordiv"},
    {"T.FloorMod", "T.floormod"},
    {"T.Select", "T.if_then_else"},
    {"T.IntImm", "T.Cast"},
    {"T.FloatImm", "T.Cast"},
};

static const char *const ROOTS[] = {"R", "T", "I", "math", "tvm"};
static const char *const WITHOUT_MEMBERS[] = {"tvm.script", "tvm.testing", "typing"};

// What belongs to TVM's own run time or loop level.
static const struct {
    const char *path, *reason;
} REFUSED[] = {
    {"R.memory", "it manages the memory of TVM's virtual machine, and npus plans memory itself"},
    {"R.builtin", "it belongs to TVM's virtual machine"},
    {"R.vm", "it belongs to TVM's virtual machine"},
    {"R.grad", "it is for training, and npus compiles for inference"},
    {"R.ccl", "it communicates between devices, and npus compiles for one"},
    {"R.dist", "it spreads a model over devices, and npus compiles for one"},
    {"R.DTensor", "it spreads a tensor over devices, and npus compiles for one"},
    {"R.vision", "it is TVM's own post-processing, with results of no fixed shape"},
    {"R.emit_te", "it builds loops, and npus works on graphs of operators"},
    {"R.macro", "a plain `def` does the same"},
    {"T.prim_func", "it defines loops, and npus works on graphs of operators"},
    {"numpy", "write the numbers as lists, or load them with `R.weights`"},
    {"I.pyfunc", "it needs Python when the model runs"},
};

Value namespace_named(Context *ctx, const char *path) {
    Map *all = map_get(&ctx->caches, SYNONYMS);
    if (!all) map_put(ctx->arena, &ctx->caches, SYNONYMS, all = NEW(ctx->arena, Map));
    Name name = intern(ctx, path);
    Namespace *space = map_get(all, name);
    if (!space) {
        space =
            COPY_ARRAY(ctx->arena, Namespace, (&(Namespace){.object = {.kind = OBJECT_NAMESPACE}, .path = name}), 1);
        map_put(ctx->arena, all, name, space);
    }
    return value_object(space);
}

typedef void NameVisitor(void *data, const char *name);

// Visits what follows `prefix` in the full name of each operator and builtin.
static void each_name_under(Context *ctx, const char *prefix, NameVisitor *visit, void *data) {
    const char *op_prefix = str_starts_with(prefix, "R.") ? prefix + 2 : NULL;
    vec_each(op, op_all(ctx))
        if (op_prefix && !((*op)->traits & OP_STRUCTURAL) && str_starts_with((*op)->name, op_prefix))
            visit(data, (*op)->name + strlen(op_prefix));
    vec_each(builtin, builtin_all(ctx))
        if (str_starts_with((*builtin)->name, prefix)) visit(data, (*builtin)->name + strlen(prefix));
}

static void note_any(void *found, const char *name) {
    (void)name;
    *(bool *)found = true;
}

static bool is_namespace(Context *ctx, const char *path) {
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(WITHOUT_MEMBERS); i++) found |= str_equal(WITHOUT_MEMBERS[i], path);
    each_name_under(ctx, format(ctx->arena, "%s.", path), note_any, &found);
    return found;
}

// A type's name stands for the type that says nothing more. Calling that makes a more specific one.
static const Type *bare_type(Context *ctx, const char *path) {
    if (str_equal(path, "R.Tensor")) return type_tensor(ctx, PLAIN(SCALAR_UNKNOWN), UNKNOWN_RANK, NULL);
    if (str_equal(path, "R.Constant"))
        return COPY_ARRAY(ctx->arena, Type, (&(Type){.kind = TYPE_TENSOR, .rank = UNKNOWN_RANK, .is_constant = true}),
                          1);
    if (str_equal(path, "R.Tuple")) return type_tuple(ctx, NULL, 0);
    if (str_equal(path, "R.Shape")) return type_shape(ctx, UNKNOWN_RANK, NULL);
    if (str_equal(path, "R.Callable")) return type_callable(ctx, NULL, -1, type_any(), false);
    if (str_equal(path, "R.Any")) return type_any();
    return str_starts_with(path, "T.") && scalar_named(path + 2) ? type_prim(ctx, scalar_named(path + 2)) : NULL;
}

static Value resolve_path(Eval *eval, const char *path, Span span) {
    Context *ctx = eval->ctx;
    for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++)
        if (str_equal(SYNONYMS[i].path, path)) path = SYNONYMS[i].meaning;
    const Op *op = str_starts_with(path, "R.") ? op_find(ctx, path + 2) : NULL;
    if (op && !(op->traits & OP_STRUCTURAL)) return (Value){.kind = VALUE_OP, .op = op};
    const Type *type = bare_type(ctx, path);
    if (type) return value_of_type(type);
    const Builtin *builtin = builtin_find(ctx, path);
    if (builtin && builtin->signature) return bind_builtin(ctx->arena, builtin, NONE_VALUE);
    if (builtin)
        return value_freeze(
            ctx, builtin->call(&(BuiltinCall){.eval = eval, .ctx = ctx, .builtin = builtin, .span = span}), NULL);
    for (size_t i = 0; i < COUNT_OF(ROOTS); i++)
        if (str_equal(ROOTS[i], path)) return namespace_named(ctx, path);
    return strchr(path, '.') && is_namespace(ctx, path) ? namespace_named(ctx, path) : NONE_VALUE;
}

Value namespace_find(Eval *eval, Namespace *space, Name name, Span span) {
    Arena *arena = eval->ctx->arena;
    const Value *known = map_get(&space->members, name);
    if (known) return *known;
    Value value = resolve_path(eval, space->path[0] ? format(arena, "%s.%s", space->path, name) : name, span);
    map_put(arena, &space->members, name, COPY_ARRAY(arena, Value, &value, 1));
    return value;
}

Value predefined(Eval *eval, Name name) {
    static const WeightFile metadata = {.object = {.kind = OBJECT_WEIGHTS}};
    Loader *loader = eval->loader;
    if (!loader->predefined) loader->predefined = value_as(namespace_named(eval->ctx, ""), OBJECT_NAMESPACE);
    Value value = namespace_find(eval, loader->predefined, name, NO_SPAN);
    return value.kind == VALUE_NONE && str_equal(name, "metadata") ? value_object((void *)&metadata) : value;
}

static void consider(void *near, const char *name) {
    near_name_consider(near, name);
}

// Finds a name that is right but for the namespace, as `R.relu` is for `R.nn.relu`.
static void consider_elsewhere(void *data, const char *name) {
    NearName *near = data;
    const char *dot = strrchr(name, '.');
    if (!near->best && str_equal(dot ? dot + 1 : name, near->word)) near->best = name;
}

// What NumPy, PyTorch and Relay call an operator, where that is not near its name here.
static const char *known_elsewhere_as(Name name) {
    static const char *const names[][2] = {
        {"transpose", "permute_dims"},
        {"permute", "permute_dims"},
        {"concatenate", "concat"},
        {"cat", "concat"},
        {"dense", "linear"},
        {"dot", "matmul"},
        {"batch_matmul", "matmul"},
        {"cast", "astype"},
        {"bias_add", "add"},
        {"sub", "subtract"},
        {"mul", "multiply"},
        {"div", "divide"},
        {"neg", "negative"},
        {"clamp", "clip"},
        {"unsqueeze", "expand_dims"},
        {"view", "reshape"},
        {"slice", "strided_slice"},
        {"gather", "take"},
        {"embedding", "take"},
        {"constant", "const"},
        {"expand", "broadcast_to"},
        {"pow", "power"},
        {"chunk", "split"},
        {"var", "variance"},
        {"bmm", "matmul"},
        {"mm", "matmul"},
        {"masked_fill", "where"},
        {"swish", "nn.silu"},
        {"interpolate", "image.resize2d"},
        {"global_avg_pool2d", "nn.adaptive_avg_pool2d"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (str_equal(names[i][0], name)) return names[i][1];
    return NULL;
}

const Op *operator_known_as(Context *ctx, Name name) {
    NearName moved = {.word = name};
    const Op *op = op_find(ctx, name);
    if (op) return op->traits & OP_STRUCTURAL ? NULL : op;
    each_name_under(ctx, "R.", consider_elsewhere, &moved);
    if (!moved.best) moved.best = known_elsewhere_as(name);
    return moved.best ? op_find(ctx, moved.best) : NULL;
}

Value report_missing_member(Eval *eval, const Namespace *space, Name name, Span name_span, Span span) {
    Context *ctx = eval->ctx;
    const char *path = format(ctx->arena, "%s.%s", space->path, name);
    for (size_t i = 0; i < COUNT_OF(REFUSED); i++)
        if (str_equal(REFUSED[i].path, path) || str_equal(REFUSED[i].path, space->path))
            return eval_error(eval, span, "`%s` is not supported: %s", path, REFUSED[i].reason);
    eval_error(eval, name_span, "there is no `%s`", path);
    NearName moved = {.word = name}, near = {.word = name};
    if (space->path[0] == 'R') each_name_under(ctx, "R.", consider_elsewhere, &moved);
    if (space->path[0] == 'R' && !moved.best) moved.best = known_elsewhere_as(name);
    each_name_under(ctx, format(ctx->arena, "%s.", space->path), consider, &near);
    if (moved.best) add_suggestion(ctx, span, format(ctx->arena, "R.%s", moved.best));
    else add_suggestion(ctx, name_span, near.best);
    return ERROR_VALUE;
}

static void consider_global(void *near, const char *name) {
    if (!strchr(name, '.')) near_name_consider(near, name);
}

static void match_binding(Identifier bound, void *data) {
    Identifier *sought = data;
    if (bound.name == sought->name && !sought->span.start) sought->span = bound.span;
}

static void find_binding(Context *ctx, Suite suite, Identifier *sought) {
    vec_each(stmt, &suite) {
        stmt_each_bound_name(ctx, *stmt, match_binding, sought);
        find_binding(ctx, (*stmt)->body, sought);
        find_binding(ctx, (*stmt)->otherwise, sought);
    }
}

// Says why a name that is no typing mistake has no meaning here. Returns false if there is nothing to say.
static bool explain_undefined(Eval *eval, Name name, Span span) {
    enum { MOST_EXPLAINED = 50 };
    Context *ctx = eval->ctx;
    const Module *module = eval->graph ? eval->graph->unit->module : NULL;
    Identifier bound = {.name = name};
    if (eval->frame->kind == FRAME_GRAPH && ctx->diagnostics.count < MOST_EXPLAINED)
        find_binding(ctx, eval->graph->source, &bound);
    if (bound.span.start > span.start) add_label(ctx, bound.span, "it is bound only later");
    else if (bound.span.start && bound.span.start < span.start)
        add_label(ctx, bound.span, "bound here, but not for this use");
    else if (scalar_named(name)) add_suggestion(ctx, span, format(ctx->arena, "\"%s\"", name));
    else if (str_equal(name, "cls") && module && module->name)
        add_help(ctx, "write `cls = %s` before it", module->name);
    else if (str_equal(name, "np") || str_equal(name, "torch") || str_equal(name, "F"))
        add_help(ctx, "NumPy and PyTorch do not run here: the operators are under `R`, as in `R.exp` and `R.nn.relu`");
    else return false;
    return true;
}

Value report_undefined(Eval *eval, const Scope *scope, Name name, Span span) {
    // Searching a long function for every error in it would take quadratic time.
    enum { MOST_CONSIDERED = 1000 };
    eval_error(eval, span, "`%s` is not defined", name);
    if (explain_undefined(eval, name, span)) return ERROR_VALUE;
    NearName near = {.word = name}, op = {.word = name};
    for (; scope; scope = scope->parent)
        for (int i = scope->bindings.count - 1; i >= MAX(scope->bindings.count - MOST_CONSIDERED, 0); i--)
            near_name_consider(&near, scope->bindings.items[i].name);
    each_name_under(eval->ctx, "", consider_global, &near);
    each_name_under(eval->ctx, "R.", consider_elsewhere, &op);
    if (!op.best && !near.best) op.best = known_elsewhere_as(name);
    if (eval->frame->in_signature && !near.best)
        add_help(eval->ctx, "to declare a symbolic dimension, write `\"%s\"`", name);
    else add_suggestion(eval->ctx, span, op.best ? format(eval->ctx->arena, "R.%s", op.best) : near.best);
    return ERROR_VALUE;
}
