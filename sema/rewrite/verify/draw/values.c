// Numbers, element types and tensors, with their edge values.
#include "sema/rewrite/verify/draw/draw.h"

void draw_topic(Draw *draw, uint64_t a, uint64_t b) {
    draw->topic = hash_mix(hash_mix(1, a), b);
    draw->count = 0;
}

int choose(Draw *draw, int options) {
    if (options < 2) return 0;
    int gene = (int)(random_bits(&(Random){draw->topic + (uint64_t)draw->count++}) % GENE_COUNT);
    vec_push(draw->arena, &draw->choices, (Choice){gene, (uint32_t)options});
    return (int)(draw->genome->genes[gene] % (uint32_t)options);
}

bool draw_chance(Draw *draw, int odds) {
    return choose(draw, odds) == odds - 1;
}

bool draw_stress(Draw *draw, Stress stress) {
    StressSite site = {.stress = stress, .place = hash_mix(draw->topic, (uint64_t)draw->count)};
    vec_push(draw->arena, &draw->sites, site);
    return draw->genome->site.stress == stress && draw->genome->site.place == site.place;
}

// A stress reads no genes, so the rest of the case stays as it was when it matched.
static Random stress_random(const Draw *draw) {
    return (Random){draw->genome->stress_seed};
}

bool draws_extreme_literals(const Genome *genome) {
    return genome->site.stress == STRESS_LITERALS && genome->stress_seed % 3 == 0;
}

// One of the rule's literals, or now and then its negative. `usual` if it has none.
static double edge_literal(const Draw *draw, Random *random, double usual) {
    if (!draw->literals->count) return usual;
    double literal = value_to_double(draw->literals->items[random_int(random, 0, draw->literals->count - 1)]);
    return random_int(random, 0, 5) ? literal : -literal;
}

// An integer from `low` to `high` at or beside one of the rule's literals, or `usual` if none is in that range.
static int64_t edge_integer(const Draw *draw, int64_t usual, int64_t low, int64_t high) {
    enum { TRIES = 4 };
    Random random = stress_random(draw);
    for (int i = 0; i < TRIES; i++) {
        // Zero is an edge of every rule.
        double literal = random_int(&random, 0, 7) ? rint(edge_literal(draw, &random, 0)) : 0;
        double edge = literal + (double)random_int(&random, -1, 1);
        if (edge >= (double)low && edge <= (double)high) return (int64_t)edge;
    }
    return usual;
}

// Likewise for a real number from `low` to `high`.
static double edge_real(const Draw *draw, double usual, double low, double high) {
    enum { TRIES = 8 };
    static const double FACTORS[] = {1, 1, 1.001, 0.999};
    Random random = stress_random(draw);
    for (int i = 0; i < TRIES; i++) {
        double edge = edge_literal(draw, &random, usual);
        edge *= FACTORS[random_int(&random, 0, COUNT_OF(FACTORS) - 1)];
        if (edge >= low && edge <= high) return edge;
    }
    return usual;
}

static Value draw_literal(Draw *draw) {
    return draw->literals->count ? draw->literals->items[choose(draw, draw->literals->count)] : NONE_VALUE;
}

// A choice that is made once for the whole case.
static int choose_for_case(Draw *draw, int topic, int options) {
    Draw whole = *draw;
    draw_topic(&whole, UINT64_MAX, (uint64_t)topic);
    int choice = choose(&whole, options);
    draw->choices = whole.choices;
    return choice;
}

// For a guard that asks for a huge number: the case has just past one that the rule mentions, and all else is least.
static int64_t draw_lopsided(Draw *draw, int64_t low, int64_t high, int64_t largest) {
    Value literal = draw->literals->items[choose_for_case(draw, 4, draw->literals->count)];
    bool is_usable = literal.kind == VALUE_INT && literal.integer >= high && literal.integer < largest;
    if (draw_chance(draw, 4) && is_usable) return literal.integer + 1 + choose_for_case(draw, 5, 2);
    return MIN(low + draw_chance(draw, 4), high);
}

// Where no case has been found for long, most are drawn in unusual ways.
typedef enum Build { BUILD_USUAL, BUILD_LOPSIDED, BUILD_LARGE, BUILD_COUNT } Build;

static bool is_stuck(const Draw *draw) {
    return draw->largest_attribute == LARGE_ELEMENTS;
}

static Build build_of_case(Draw *draw) {
    return is_stuck(draw) && draw->literals->count ? (Build)choose_for_case(draw, 3, BUILD_COUNT) : BUILD_USUAL;
}

static int64_t draw_up_to(Draw *draw, int64_t low, int64_t high, int64_t largest) {
    if (build_of_case(draw) == BUILD_LOPSIDED) return draw_lopsided(draw, low, high, largest);
    // A large window needs a large image, so one case in eight is larger all round.
    bool is_large_case = choose_for_case(draw, 2, 8) == 7;
    if (draw_chance(draw, 16) || is_large_case) high *= 4;
    int64_t usual = low + choose(draw, (int)(high - low + 1));
    bool is_mentioned = draw_chance(draw, 10);
    Value literal = draw_literal(draw);
    int offset = CHOOSE_FROM(draw, int, 0, 1, 1, -1, 2);
    bool is_usable = literal.kind == VALUE_INT && literal.integer <= largest && literal.integer + offset >= low;
    return is_mentioned && is_usable ? literal.integer + offset : usual;
}

int64_t draw_int(Draw *draw, int64_t low, int64_t high) {
    return draw_up_to(draw, low, high, draw->largest_attribute);
}

Value draw_edge_within(Draw *draw, Value attribute) {
    bool is_list = value_is_sequence(attribute) && attribute.list->count && attribute.list->items[0].kind == VALUE_INT;
    if (!(is_list || attribute.kind == VALUE_INT) || !draw_stress(draw, STRESS_EDGE)) return attribute;
    if (is_list) attribute = value_tuple(draw->arena, attribute.list->items, attribute.list->count);
    Random random = {draw->genome->stress_seed + 1};
    Value *item = is_list ? &attribute.list->items[random_int(&random, 0, attribute.list->count - 1)] : &attribute;
    // A negative number is an edge too: it may count from the end, or crop where a positive one pads.
    if (item->kind == VALUE_INT)
        *item = value_int(edge_integer(draw, item->integer, -draw->largest_attribute, draw->largest_attribute));
    return attribute;
}

double draw_real(Draw *draw) {
    double usual = CHOOSE_FROM(draw, double, 0, 1, -1, 2, 0.5, 6, -2, 0.1, 3, -0.25, 0.01, 1.5);
    Value literal = draw_literal(draw);
    if (draw_chance(draw, 5) && value_is_number(literal) && fabs(value_to_double(literal)) < 1e6)
        usual = value_to_double(literal);
    return draw_stress(draw, STRESS_EDGE) ? edge_real(draw, usual, -1e6, 1e6) : usual;
}

// A case has a few lengths that come up again and again, so that operands tend to fit and axes can be confused.
static int64_t draw_usual_length(Draw *draw) {
    int kind = choose(draw, 8);
    Build build = build_of_case(draw);
    int64_t fresh = draw_up_to(draw, 1, build == BUILD_LARGE ? 64 : 7, draw->most_elements);
    if (build == BUILD_LARGE) return kind < 3 ? 1 : fresh;
    if (kind == 0 || kind > 4 || build == BUILD_LOPSIDED) return kind ? fresh : 1;
    return 2 + choose_for_case(draw, kind == 4, 3);
}

int64_t draw_length(Draw *draw) {
    // These are just past where a block, a byte, the digits of a float16 or a 16-bit index run out.
    static const int64_t LONG[] = {17, 33, 65, 130, 257, 300, 600, 1000, 2101, 70001};
    int64_t usual = draw_usual_length(draw);
    Random random = stress_random(draw);
    int64_t long_length = LONG[random_int(&random, 0, COUNT_OF(LONG) - 1)];
    if (draw_stress(draw, STRESS_LONG_AXIS)) return long_length;
    if (draw_stress(draw, STRESS_EMPTY_AXIS)) return 0;
    if (draw_stress(draw, STRESS_EDGE)) return edge_integer(draw, usual, 1, draw->most_elements);
    // The other axes give way to a long one.
    return draw->genome->site.stress == STRESS_LONG_AXIS && long_length >= 1000 ? MIN(usual, 2) : usual;
}

static double draw_usual_scale(Draw *draw, double near) {
    switch (choose(draw, 6)) {
    case 0: return near;
    case 1: return near * CHOOSE_FROM(draw, double, 2, 0.5, 4, 0.25);
    case 2: return CHOOSE_FROM(draw, double, 1, 1.0 / 256, 1.0 / 128, 1.0 / 16, 1.0 / 4096, 1.0 / 32768);
    default: return near * exp2((choose(draw, 601) - 300) / 100.0);
    }
}

static double draw_scale(Draw *draw, double near) {
    double usual = draw_usual_scale(draw, near);
    return draw_stress(draw, STRESS_EDGE) ? edge_real(draw, usual, 0x1p-16, 16) : usual;
}

static int32_t draw_zero_point(Draw *draw, Scalar storage) {
    int64_t low = scalar_min(storage), high = scalar_max(storage);
    if (scalar_bits(storage) > 8) return 0;
    int64_t usual = CHOOSE_FROM(draw, int64_t, 0, low, (low + high + 1) / 2, high, low + choose(draw, 256),
                                low + choose(draw, 256));
    return (int32_t)(draw_stress(draw, STRESS_EDGE) ? edge_integer(draw, low + 1, low, high) : usual);
}

DType draw_dtype(Draw *draw, DType partial, double scale) {
    static const Quant open = {1, PER_TENSOR};
    if (partial.storage == SCALAR_UNKNOWN) {
        DType quantised = {CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16), &open};
        Scalar integer = CHOOSE_FROM(draw, Scalar, SCALAR_INT32, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT32, SCALAR_INT16,
                                     SCALAR_INT64, SCALAR_BOOL);
        DType any = CHOOSE_FROM(draw, DType, PLAIN(SCALAR_FLOAT32), PLAIN(integer), quantised);
        // A guard may be asking for one of the other types.
        if (is_stuck(draw) && draw_chance(draw, 3))
            any = PLAIN(CHOOSE_FROM(draw, Scalar, SCALAR_FLOAT16, SCALAR_BFLOAT16, SCALAR_FLOAT64, SCALAR_UINT16,
                                    SCALAR_UINT32, SCALAR_UINT64));
        if (!partial.quant && draw_stress(draw, STRESS_RARE_TYPE)) {
            static const Scalar RARE[] = {SCALAR_FLOAT16, SCALAR_BFLOAT16, SCALAR_FLOAT16, SCALAR_UINT16,
                                          SCALAR_UINT32};
            any = PLAIN(RARE[draw->genome->stress_seed % COUNT_OF(RARE)]);
        }
        partial = partial.quant ? (DType){quantised.storage, partial.quant} : any;
    }
    const Quant *quant = partial.quant;
    if (!quant || (quant->scales && quant->zero_points)) return partial;
    if (scale == 0) scale = scalar_bits(partial.storage) > 8 ? 1.0 / 4096 : 1.0 / 16;
    scale = quant->scales ? quant->scales[0] : draw_scale(draw, scale);
    int32_t zero_point = quant->zero_points ? quant->zero_points[0] : draw_zero_point(draw, partial.storage);
    return dtype_quantised(draw->ctx->arena, partial.storage, scale, zero_point);
}

// Gives `dtype` a scale for each index of `axis`, and a zero point for each if `has_zero_points`.
static DType split_by_channel(Draw *draw, DType dtype, const Shape *shape, int axis, bool has_zero_points) {
    int count = (int)shape->dims[axis];
    float *scales = NEW_ARRAY(draw->ctx->arena, float, count);
    int32_t *zero_points = NEW_ARRAY(draw->ctx->arena, int32_t, count);
    Random random = {(uint64_t)choose(draw, 1 << 16)};
    for (int i = 0; i < count; i++) {
        scales[i] = (float)(dtype_scale(dtype, 0) * (0.5 + random_unit(&random)));
        if (has_zero_points) zero_points[i] = (int32_t)(scalar_min(dtype.storage) + random_int(&random, 0, 255));
    }
    Quant *quant = NEW(draw->ctx->arena, Quant);
    *quant = (Quant){.count = count, .axis = axis, .scales = scales, .zero_points = zero_points};
    return (DType){.storage = dtype.storage, .quant = quant};
}

static DType draw_tensor_dtype(Draw *draw, const Want *want) {
    DType dtype = draw_dtype(draw, want->dtype, 1.0 / 64);
    const Quant *asked = want->dtype.quant;
    if (!dtype.quant || (asked && asked->scales)) return dtype;
    bool must_split = asked && asked->axis != PER_TENSOR, has_zero_points = false;
    int axis = must_split ? asked->axis : want->channel_axis;
    bool is_split = must_split || (want->is_weight && dtype.storage == SCALAR_INT8 && draw_chance(draw, 2));
    if (want->shape.rank && draw_stress(draw, STRESS_PER_CHANNEL)) {
        Random random = stress_random(draw);
        if (!must_split) axis = (int)random_int(&random, 0, want->shape.rank - 1);
        has_zero_points =
            scalar_bits(dtype.storage) == 8 && !(asked && asked->zero_points) && random_int(&random, 0, 1);
        is_split = true;
    }
    if (is_split && axis >= 0 && axis < want->shape.rank && want->shape.dims[axis] > 0)
        return split_by_channel(draw, dtype, &want->shape, axis, has_zero_points);
    bool is_symmetric = want->is_weight && dtype.storage != SCALAR_UINT8 && !draw_chance(draw, 8);
    return is_symmetric ? dtype_quantised(draw->ctx->arena, dtype.storage, dtype_scale(dtype, 0), 0) : dtype;
}

// How the elements of a tensor are drawn under the genome's stress.
static Fill draw_fill(Draw *draw, const Want *want, Scalar storage) {
    Fill fill = {.scale = 1, .literals = draw->literals};
    fill.filling = CHOOSE_FROM(draw, Filling, FILL_SMALL, FILL_ANY, FILL_EDGES, FILL_SAME, FILL_POSITIVE, FILL_MIXED,
                               FILL_ANY, FILL_LARGE, FILL_QUARTERS, FILL_RISING);
    fill.same = draw_real(draw);
    bool is_float = scalar_is_float(storage);
    bool is_edge = want->is_constant && draw_stress(draw, STRESS_EDGE);
    bool is_huge = is_float && draw_stress(draw, STRESS_HUGE);
    if (is_float) draw_stress(draw, STRESS_TINY);
    if (is_float && !want->is_constant) draw_stress(draw, STRESS_NON_FINITE);
    if (!want->is_constant) draw_stress(draw, STRESS_LITERALS);

    Random for_case = stress_random(draw), for_tensor = {hash_mix(draw->genome->stress_seed, draw->topic)};
    int variant = (int)random_int(&for_case, 0, 5);
    bool is_spared = random_int(&for_tensor, 0, 3) == 0;
    switch (draw->genome->site.stress) {
    case STRESS_EDGE:
    case STRESS_LONG_AXIS:
        if (is_edge) fill.filling = variant % 2 ? FILL_LITERALS : FILL_NEAR_LITERALS;
        // A guard on a length, or the lack of one, is often about a sum that overflows.
        if (want->is_constant || variant > 2) break;
        if (storage == SCALAR_FLOAT16 && draw->genome->site.stress == STRESS_LONG_AXIS) {
            fill.filling = FILL_POSITIVE;
            fill.scale = 100; // Six hundred of these add up to more than float16 holds.
        }
        if (is_float) break;
        fill.filling = FILL_SAME;
        fill.same = variant ? 0x1p62 : -0x1p62;
        break;
    case STRESS_LITERALS:
        if (!want->is_constant) fill.filling = variant % 2 ? FILL_LITERALS : FILL_NEAR_LITERALS;
        fill.takes_extreme_literals = draws_extreme_literals(draw->genome);
        break;
    case STRESS_TINY:
        if (!want->is_constant || !is_spared) fill.scale = tiny_scale(storage, variant % 3);
        if (is_float && fill.filling == FILL_LARGE) fill.filling = FILL_ANY;
        break;
    case STRESS_HUGE:
        // At these sizes a square overflows, and a product with ordinary values does not. The range of float16 is so
        // small that its tensors are all made large.
        if (is_float) fill.filling = variant % 2 ? FILL_POSITIVE : FILL_ANY;
        if (storage == SCALAR_FLOAT16) fill.scale = is_spared || want->is_constant ? 1 : 150;
        else if (is_huge && scalar_bits(storage) > 8)
            fill.scale = pow(storage == SCALAR_FLOAT64 ? 1e200 : 1e30, variant < 4 ? 1 : -1);
        break;
    case STRESS_NON_FINITE:
        if (is_float && !want->is_constant && !is_spared) fill.filling = FILL_NON_FINITE;
        break;
    default: break;
    }
    return fill;
}

static void fill_contents(Contents *contents) {
    Tensor *tensor = contents->tensor;
    Random *random = &contents->random;
    if (contents->low == contents->high) {
        fill_tensor(tensor, &contents->fill, random);
        return;
    }
    int64_t low = (int64_t)contents->low, high = (int64_t)contents->high;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        if (scalar_is_float(tensor->dtype.storage))
            tensor_set(tensor, i, contents->low * pow(contents->high / contents->low, random_unit(random)));
        else if (contents->fill.filling == FILL_SMALL) tensor_set_int(tensor, i, clamp(0, low, high));
        else tensor_set_int(tensor, i, random_int(random, low, high));
    }
}

void fill_inputs(UnfilledInputs *inputs) {
    vec_each(contents, inputs) fill_contents(contents);
    inputs->count = 0;
}

static void draw_elements(Draw *draw, Tensor *tensor, const Want *want) {
    Contents contents = {
        .tensor = tensor, .fill = draw_fill(draw, want, tensor->dtype.storage), .low = want->low, .high = want->high};
    // A variance keeps to its range, unless all floats are tiny: an epsilon beside it then shows where it is added.
    if (draw->genome->site.stress == STRESS_TINY && scalar_is_float(tensor->dtype.storage)) {
        contents.low *= contents.fill.scale;
        contents.high *= contents.fill.scale;
    }
    contents.random.state = hash_mix(draw->topic + draw->genome->stress_seed, (uint64_t)choose(draw, VALUE_SEEDS));
    if (want->is_constant) fill_contents(&contents);
    else vec_push(draw->arena, &draw->unfilled, contents);
}

static Shape draw_shape_of_rank(Draw *draw, int rank) {
    int usual = CHOOSE_FROM(draw, int, 0, 1, 2, 3, 4, 2, 4, 2, 3, 5);
    if (rank == UNKNOWN_RANK && draw_stress(draw, STRESS_HIGH_RANK)) {
        Random random = stress_random(draw);
        Shape shape = {.rank = (int)random_int(&random, LEAST_HIGH_RANK, LEAST_HIGH_RANK + 2)};
        for (int i = 0; i < shape.rank; i++) shape.dims[i] = random_int(&random, 1, i % 2 ? 3 : 2);
        return shape;
    }
    Shape shape = {.rank = rank == UNKNOWN_RANK ? usual : rank};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = draw_length(draw);
    return shape;
}

Tensor *draw_tensor(Draw *draw, Want want) {
    uint64_t topic = draw->topic;
    if (!want.has_shape) want.shape = draw_shape_of_rank(draw, want.rank);
    if (!shape_fits(&want.shape, SCALAR_INT64) ||
        shape_count(&want.shape) > (want.is_declared ? MAX_DECLARED_ELEMENTS : draw->most_elements))
        return NULL;
    draw_topic(draw, topic, 1);
    DType dtype = draw_tensor_dtype(draw, &want);
    if (dtype_per_channel(dtype) &&
        (dtype.quant->axis >= want.shape.rank || want.shape.dims[dtype.quant->axis] != dtype.quant->count))
        return NULL;
    Tensor *tensor = tensor_new(draw->arena, dtype, &want.shape);
    draw_topic(draw, topic, 2);
    draw_elements(draw, tensor, &want);
    return tensor;
}
