// Completes strings: element types, the modes of operators, the phases of rules, and the keys of weights.
#include "driver/lsp/offers.h"
#include "driver/lsp/tasks.h"
#include "parser/token.h"

// The strings that a parameter takes. The first row whose `callee` begins the function's name holds. The tests ask the
// compiler whether it takes each of them.
static const struct {
    const char *callee, *parameter, *strings;
} MODES[] = {
    {"R.rewriter", "phase", "model quantise simplify lower fuse select"},
    {"R.take", "mode", "fast clip wrap nan"},
    {"R.scatter_", "reduction", "update add mul mean min max"},
    {"R.nn.nll_loss", "reduction", "none sum mean"},
    {"R.nn.pad", "pad_mode", "constant reflect symmetric replicate circular"},
    {"R.meshgrid", "indexing", "ij xy"},
    {"R.topk", "ret_type", "both values indices"},
    {"R.nn.attention", "causal_mask", "TopLeft BottomRight"},
    {"R.image.grid_sample", "method", "nearest bilinear bicubic"},
    {"R.image.grid_sample", "padding_mode", "zeros border reflection"},
    {"R.image.resize", "method", "nearest_neighbor linear cubic"},
    {"R.image.resize", "rounding_method", "round round_prefer_floor round_prefer_ceil floor ceil"},
    {"R.image.resize", "coordinate_transformation_mode",
     "half_pixel align_corners asymmetric pytorch_half_pixel tf_half_pixel_for_nn tf_crop_and_resize"},
    {"R.", "rounding", "natural double"},
    {"R.nn.", "padding", "same valid"},
};

// A parameter that is a layout may also take the usual one with its channels last.
static const char *const LAYOUTS[] = {"NCW NWC",        "NCHW NHWC",      "NCDHW NDHWC",      "OIW OWI WIO",
                                      "OIHW OHWI HWIO", "IOHW OHWI HWOI", "OIDHW ODHWI DHWIO"};

typedef struct StringOffers {
    Offers *offers;
    const Cursor *cursor;
} StringOffers;

// A client would replace only the word at the cursor, and a key may have dots in it. So the item says what it replaces.
static void offer_string(const StringOffers *strings, const char *text, const char *detail) {
    Request *request = strings->offers->request;
    const Cursor *cursor = strings->cursor;
    bool is_quoted = cursor->string_start;
    json_t *item =
        offer(strings->offers, is_quoted ? text : format(request->scratch, "\"%s\"", text), ITEM_VALUE, detail);
    if (!item || !is_quoted) return;
    Span typed = {.start = cursor->string_start, .end = cursor->word.end};
    json_object_set_new(item, "textEdit", edit_json(request->document, typed, text));
}

static void offer_words(const StringOffers *strings, const char *words) {
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        offer_string(strings, intern_range(strings->offers->request->ctx, words, length), NULL);
}

// Offers each word that `text` has in double quotes.
static void offer_quoted_words(const StringOffers *strings, const char *text) {
    for (const char *open, *close; (open = strchr(text, '"')) && (close = strchr(open + 1, '"')); text = close + 1)
        offer_words(strings, intern_range(strings->offers->request->ctx, open + 1, (size_t)(close - open - 1)));
}

static void offer_element_types(const StringOffers *strings) {
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        if (scalar != SCALAR_COMPLEX64) offer_string(strings, scalar_name(scalar), NULL);
}

// Offers the keys within a scope of weights, or the scopes within it.
static void offer_weights(const StringOffers *strings, Value owner, bool are_scopes) {
    Context *ctx = strings->offers->request->ctx;
    const WeightFile *file = value_as(owner, OBJECT_WEIGHTS);
    if (!file || !file->weights) return;
    vec_each(weight, &file->weights->in_order) {
        if (!str_starts_with(weight->key, file->prefix)) continue;
        const char *key = weight->key + strlen(file->prefix);
        if (!are_scopes)
            offer_string(strings, key, type_text(ctx, type_static(ctx, weight->tensor->dtype, &weight->tensor->shape)));
        for (const char *dot = key; are_scopes && (dot = strchr(dot, '.')); dot++)
            offer_string(strings, intern_range(ctx, key, (size_t)(dot - key)), NULL);
    }
}

static void offer_layouts(const StringOffers *strings, const Callable *callable, const char *parameter) {
    // `out_layout` has no default of its own, so the first of the function's tells how many axes there are.
    for (int i = 0; !strchr(parameter, '"') && i < callable->parameters.count; i++)
        if (strstr(callable->parameters.items[i], "layout: str = \"")) parameter = callable->parameters.items[i];
    for (size_t i = 0; i < COUNT_OF(LAYOUTS); i++) {
        const char *usual =
            format(strings->offers->request->scratch, "\"%.*s\"", (int)strcspn(LAYOUTS[i], " "), LAYOUTS[i]);
        if (strstr(parameter, usual)) offer_words(strings, LAYOUTS[i]);
    }
}

static void offer_for_parameter(const StringOffers *strings, const Callable *callable, const char *parameter) {
    Name name = parameter_name(strings->offers->request->ctx, parameter);
    if (str_ends_with(name, "dtype") || strstr(parameter, ": dtype")) {
        offer_element_types(strings);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(MODES); i++) {
        if (!str_starts_with(callable->name, MODES[i].callee) || !str_equal(name, MODES[i].parameter)) continue;
        offer_words(strings, MODES[i].strings);
        return;
    }
    if (str_ends_with(name, "layout")) offer_layouts(strings, callable, parameter);
    // A back end's operator names its kinds in its doc line.
    if (str_equal(name, "kind") && callable->doc) offer_quoted_words(strings, callable->doc);
    if (strstr(parameter, ": str")) offer_quoted_words(strings, parameter);
}

void offer_strings(Offers *offers, const Cursor *cursor) {
    Request *request = offers->request;
    StringOffers strings = {.offers = offers, .cursor = cursor};
    if (cursor->last_token == TOKEN_LBRACKET && cursor->operand.count) {
        offer_weights(&strings, meaning_of(request, cursor->operand, cursor->word.start).value, false);
        return;
    }
    if (cursor->last_token == TOKEN_COMPARE) {
        Name compared = cursor->operand.count ? vec_last(&cursor->operand) : "";
        if (str_equal(compared, "dtype") || str_equal(compared, "storage")) offer_element_types(&strings);
        return;
    }
    Meaning callee = meaning_of(request, cursor->callee, cursor->word.start);
    Callable callable = callable_of(request, callee);
    int index = active_parameter(request->ctx, &callable, cursor);
    if (index == callable.parameters.count || (cursor->starts_argument && !cursor->string_start)) return;
    const BoundBuiltin *method = value_as(callee.value, OBJECT_BUILTIN);
    if (method && index == 0) offer_weights(&strings, method->self, str_equal(callable.name, "weights.scope"));
    offer_for_parameter(&strings, &callable, callable.parameters.items[index]);
}

void offer_targets(Offers *offers, const Cursor *cursor) {
    Span name = find_directive(offers->request->document->source, "target");
    if (!name.start || !span_contains(name, cursor->word.start)) return;
    StringOffers strings = {.offers = offers, .cursor = &(Cursor){.string_start = name.start, .word = name}};
    Names targets = builtin_targets(offers->request->ctx);
    vec_each(target, &targets) offer_string(&strings, *target, NULL);
}
