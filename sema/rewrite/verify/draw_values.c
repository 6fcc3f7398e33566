// Numbers, element types and tensors, with their edge values.
#include "sema/rewrite/verify/draw.h"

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

static Value draw_mention(Draw *draw) {
    return draw->mentions->count ? draw->mentions->items[choose(draw, draw->mentions->count)] : NONE_VALUE;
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
    Value mention = draw->mentions->items[choose_for_case(draw, 4, draw->mentions->count)];
    bool is_usable = mention.kind == VALUE_INT && mention.integer >= high && mention.integer < largest;
    if (draw_chance(draw, 4) && is_usable) return mention.integer + 1 + choose_for_case(draw, 5, 2);
    return MIN(low + draw_chance(draw, 4), high);
}

// Where no case has been found for long, most are drawn in unusual ways.
typedef enum Build { BUILD_USUAL, BUILD_LOPSIDED, BUILD_LARGE, BUILD_COUNT } Build;

static Build build_of_case(Draw *draw) {
    bool is_stuck = draw->largest_attribute == LARGE_ELEMENTS && draw->mentions->count;
    return is_stuck ? (Build)choose_for_case(draw, 3, BUILD_COUNT) : BUILD_USUAL;
}

static int64_t draw_up_to(Draw *draw, int64_t low, int64_t high, int64_t largest) {
    if (build_of_case(draw) == BUILD_LOPSIDED) return draw_lopsided(draw, low, high, largest);
    // A large window needs a large image, so one case in eight is larger all round.
    bool is_large_case = choose_for_case(draw, 2, 8) == 7;
    if (draw_chance(draw, 16) || is_large_case) high *= 4;
    int64_t usual = low + choose(draw, (int)(high - low + 1));
    bool is_mentioned = draw_chance(draw, 10);
    Value mention = draw_mention(draw);
    int offset = CHOOSE_FROM(draw, int, 0, 1, 1, -1, 2);
    bool is_usable = mention.kind == VALUE_INT && mention.integer <= largest && mention.integer + offset >= low;
    return is_mentioned && is_usable ? mention.integer + offset : usual;
}

int64_t draw_int(Draw *draw, int64_t low, int64_t high) {
    return draw_up_to(draw, low, high, draw->largest_attribute);
}

double draw_real(Draw *draw) {
    double usual = CHOOSE_FROM(draw, double, 0, 1, -1, 2, 0.5, 6, -2, 0.1, 3, -0.25, 0.01, 1.5);
    Value mention = draw_mention(draw);
    return draw_chance(draw, 5) && value_is_number(mention) && fabs(value_to_double(mention)) < 1e6
               ? value_to_double(mention)
               : usual;
}

// A case has a few lengths that come up again and again, so that operands tend to fit and axes can be confused.
int64_t draw_length(Draw *draw) {
    int kind = choose(draw, 8);
    Build build = build_of_case(draw);
    int64_t fresh = draw_up_to(draw, 1, build == BUILD_LARGE ? 64 : 7, draw->most_elements);
    if (build == BUILD_LARGE) return kind < 3 ? 1 : fresh;
    if (kind == 0 || kind > 4 || build == BUILD_LOPSIDED) return kind ? fresh : 1;
    return 2 + choose_for_case(draw, kind == 4, 3);
}

static double draw_scale(Draw *draw, double near) {
    switch (choose(draw, 6)) {
    case 0: return near;
    case 1: return near * CHOOSE_FROM(draw, double, 2, 0.5, 4, 0.25);
    case 2: return CHOOSE_FROM(draw, double, 1, 1.0 / 256, 1.0 / 128, 1.0 / 16, 1.0 / 4096, 1.0 / 32768);
    default: return near * exp2((choose(draw, 601) - 300) / 100.0);
    }
}

static int32_t draw_zero_point(Draw *draw, Scalar storage) {
    int64_t low = scalar_min(storage), high = scalar_max(storage);
    if (scalar_bits(storage) > 8) return 0;
    return (int32_t)CHOOSE_FROM(draw, int64_t, 0, low, (low + high + 1) / 2, high, low + choose(draw, 256),
                                low + choose(draw, 256));
}

DType draw_dtype(Draw *draw, DType partial, double scale) {
    static const Quant open = {1, PER_TENSOR};
    if (partial.storage == SCALAR_UNKNOWN) {
        DType quantised = {CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16), &open};
        Scalar integer = CHOOSE_FROM(draw, Scalar, SCALAR_INT32, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT32, SCALAR_INT16,
                                     SCALAR_INT64, SCALAR_BOOL);
        DType any = CHOOSE_FROM(draw, DType, PLAIN(SCALAR_FLOAT32), PLAIN(integer), quantised);
        partial = partial.quant ? (DType){quantised.storage, partial.quant} : any;
    }
    const Quant *quant = partial.quant;
    if (!quant || (quant->scales && quant->zero_points)) return partial;
    if (scale == 0) scale = scalar_bits(partial.storage) > 8 ? 1.0 / 4096 : 1.0 / 16;
    scale = quant->scales ? quant->scales[0] : draw_scale(draw, scale);
    int32_t zero_point = quant->zero_points ? quant->zero_points[0] : draw_zero_point(draw, partial.storage);
    return dtype_quantised(draw->ctx->arena, partial.storage, scale, zero_point);
}

static DType draw_weight_dtype(Draw *draw, const Want *want) {
    DType dtype = draw_dtype(draw, want->dtype, 1.0 / 64);
    const Quant *asked = want->dtype.quant;
    if (!dtype.quant || (asked && asked->scales)) return dtype;
    bool must_split = asked && asked->axis != PER_TENSOR;
    int axis = must_split ? asked->axis : want->channel_axis;
    bool is_split = must_split || (want->is_weight && dtype.storage == SCALAR_INT8 && draw_chance(draw, 2));
    if (!is_split || axis < 0 || axis >= want->shape.rank) {
        bool is_symmetric = want->is_weight && dtype.storage != SCALAR_UINT8 && !draw_chance(draw, 8);
        return is_symmetric ? dtype_quantised(draw->ctx->arena, dtype.storage, dtype_scale(dtype, 0), 0) : dtype;
    }
    int count = (int)want->shape.dims[axis];
    float *scales = NEW_ARRAY(draw->ctx->arena, float, count);
    Random random = {(uint64_t)choose(draw, 1 << 16)};
    for (int i = 0; i < count; i++) scales[i] = (float)(dtype_scale(dtype, 0) * (0.5 + random_unit(&random)));
    Quant *quant = NEW(draw->ctx->arena, Quant);
    *quant = (Quant){count, axis, scales, NEW_ARRAY(draw->ctx->arena, int32_t, count)};
    return (DType){dtype.storage, quant};
}

typedef enum Filling { FILL_SMALL, FILL_ANY, FILL_EDGES, FILL_SAME, FILL_POSITIVE, FILL_MIXED, FILL_LARGE } Filling;

// Floats stay finite, and far from where a few products overflow: algebra is not expected to hold out there.
static double float_element(Random *random, Filling filling, Scalar storage) {
    double large = scalar_bits(storage) < 32 ? 8 : 100;
    const double edges[] = {0, 1, -1, 0.5, -0.5, -0.0, large, -large, 1 / large, 2.5, -1.5, 6};
    if (filling == FILL_EDGES) return edges[random_int(random, 0, COUNT_OF(edges) - 1)];
    if (filling == FILL_LARGE) return random_normal(random) * (scalar_bits(storage) < 32 ? large : 1e5);
    if (filling == FILL_SMALL) return (double)random_int(random, -3, 3);
    return filling == FILL_POSITIVE ? 0.1 + 2 * random_unit(random) : 2 * random_normal(random);
}

static int64_t integer_element(Random *random, Filling filling, DType dtype) {
    int64_t low = scalar_min(dtype.storage), high = scalar_max(dtype.storage), zero = dtype_zero_point(dtype, 0);
    const int64_t edges[] = {zero, zero + 1, zero - 1, low, high, low + 1, high - 1, high / 2 + 1};
    int64_t value = filling == FILL_EDGES      ? edges[random_int(random, 0, COUNT_OF(edges) - 1)]
                    : filling == FILL_SMALL    ? zero + random_int(random, -3, 3)
                    : filling == FILL_POSITIVE ? zero + random_int(random, 1, 20)
                                               : random_int(random, low, high);
    return clamp(value, low, high);
}

static void fill_tensor(Draw *draw, Tensor *tensor, const Want *want) {
    Scalar storage = tensor->dtype.storage;
    Filling filling = CHOOSE_FROM(draw, Filling, FILL_SMALL, FILL_ANY, FILL_EDGES, FILL_SAME, FILL_POSITIVE, FILL_MIXED,
                                  FILL_ANY, FILL_LARGE);
    double same = draw_real(draw);
    Random random = {hash_mix(draw->topic, (uint64_t)choose(draw, VALUE_SEEDS))};
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        Filling each = filling != FILL_MIXED ? filling : random_int(&random, 0, 2) ? FILL_ANY : FILL_EDGES;
        if (want->low != want->high && scalar_is_float(storage))
            tensor_set(tensor, i, want->low * pow(want->high / want->low, random_unit(&random)));
        else if (want->low != want->high)
            tensor_set_int(tensor, i,
                           filling == FILL_SMALL ? clamp(0, (int64_t)want->low, (int64_t)want->high)
                                                 : random_int(&random, (int64_t)want->low, (int64_t)want->high));
        else if (scalar_is_float(storage))
            tensor_set(tensor, i, each == FILL_SAME ? same : float_element(&random, each, storage));
        else if (each == FILL_SAME)
            tensor_set_int(
                tensor, i,
                clamp((int64_t)same + dtype_zero_point(tensor->dtype, 0), scalar_min(storage), scalar_max(storage)));
        else tensor_set_int(tensor, i, integer_element(&random, each, tensor->dtype));
    }
}

Tensor *draw_tensor(Draw *draw, Want want) {
    int rank = CHOOSE_FROM(draw, int, 0, 1, 2, 3, 4, 2, 4, 2, 3, 5);
    Shape free = {want.rank == UNKNOWN_RANK ? rank : want.rank};
    uint64_t topic = draw->topic;
    for (int i = 0; !want.has_shape && i < free.rank; i++) free.dims[i] = draw_length(draw);
    if (!want.has_shape) want.shape = free;
    if (!shape_fits(&want.shape, SCALAR_INT64) ||
        shape_count(&want.shape) > (want.is_declared ? MAX_DECLARED_ELEMENTS : draw->most_elements))
        return NULL;
    draw_topic(draw, topic, 1);
    DType dtype = draw_weight_dtype(draw, &want);
    if (dtype_per_channel(dtype) &&
        (dtype.quant->axis >= want.shape.rank || want.shape.dims[dtype.quant->axis] != dtype.quant->count))
        return NULL;
    Tensor *tensor = tensor_new(draw->arena, dtype, &want.shape);
    draw_topic(draw, topic, 2);
    fill_tensor(draw, tensor, &want);
    return tensor;
}
