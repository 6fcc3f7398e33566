#include "driver/reference.h"

#include "sema/vocabulary.h"

static const char INTRODUCTION[] =
    "# Operators\n"
    "\n"
    "`npus operators` writes this page from the definitions. [The language](language.md) says how calls are written.\n"
    "\n"
    "Any argument may be given by position or by name, but those after a bare `*` only by name: they are extensions,\n"
    "which TVM does not have. Axes may be negative. Operands broadcast as NumPy's do, and are never promoted.\n"
    "\n"
    "| Annotation | Takes |\n"
    "|---|---|\n"
    "| `Tensor`, `Tensors` | a tensor, or a number, which takes the type of the tensor beside it; a tuple of tensors "
    "|\n"
    "| `Operand`, `Operands` | any value of the graph; a tuple of them |\n"
    "| `dim`, `dims`, `shape` | a length, which may be symbolic; one or several; a tuple of lengths or a shape value "
    "|\n"
    "| `int`, `ints`, `float`, `bool`, `str` | what is known at compile time; `ints` is one integer or several |\n"
    "| `number` | an integer, a float, a symbolic length or a scalar of the graph |\n"
    "| `dtype`, `type`, `index_map` | `\"int8\"` or `R.Quant(...)`; a type, or a list of types; a `lambda` of indices "
    "|\n"
    "\n"
    "| Mark | Meaning |\n"
    "|---|---|\n"
    "| quantised | Takes tensors with one scale. If it rescales, `out_dtype` is the result's type: by default that of "
    "its first operand. |\n"
    "| per channel | Also takes tensors with a scale for each channel. |\n"
    "| pointwise | Is in the set `R.pointwise`, for rules. |\n"
    "| commutative | A pattern may meet its operands swapped. |\n"
    "| impure | Needs `@R.function(pure=False)`, and cannot stand in a dataflow block. |\n"
    "| extension | TVM does not have it. |\n";

static void print_marks(Text *out, unsigned traits) {
    static const struct {
        OpTrait trait;
        const char *mark;
    } marks[] = {
        {OP_QUANTISED, "quantised"},     {OP_PER_CHANNEL, "per channel"}, {OP_POINTWISE, "pointwise"},
        {OP_COMMUTATIVE, "commutative"}, {OP_IMPURE, "impure"},           {OP_EXTENSION, "extension"},
    };
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (!(traits & marks[i].trait)) continue;
        text_printf(out, "%s%s", separator, marks[i].mark);
        separator = ", ";
    }
}

static void print_family(Text *out, const Op *family, const char *title) {
    text_printf(out, "\n## %s\n\n| Operator | Meaning | Marks |\n|---|---|---|\n", title);
    for (const Op *op = family; op->name; op++) {
        if (op->traits & OP_STRUCTURAL) continue;
        text_printf(out, "| **`R.%s`**`(%s)` | %s | ", op->name, op->signature, op->doc);
        print_marks(out, op->traits);
        text_append(out, " |\n");
    }
}

void reference_print(Context *ctx, Text *out) {
    text_append(out, INTRODUCTION);
    vec_each(family, vocabulary_families(ctx)) print_family(out, family->ops, family->title);
    text_append(out, "\n## Compile-time functions\n\n| Function | Meaning |\n|---|---|\n");
    vec_each(item, builtin_all(ctx)) {
        const Builtin *builtin = *item;
        text_printf(out, "| **`%s`**", builtin->name);
        if (builtin->signature) text_printf(out, "`(%s)`", builtin->signature);
        text_printf(out, " | %s |\n", builtin->doc);
    }
}
