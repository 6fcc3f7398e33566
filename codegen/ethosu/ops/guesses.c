// How `npus verify` draws calls of the native operators, for rules whose patterns hold them.
#include "codegen/ethosu/ops/definitions.h"
#include "sema/rewrite/verify/draw/sketch.h"

// A multiplier and a shift: none, an ordinary factor below 1, or a plain shift.
static Value draw_multiplier(Draw *draw) {
    int64_t ordinary[] = {(1 << 30) + choose(draw, 1 << 30), 30 + choose(draw, 10)};
    int64_t none[] = {1, 0}, shift[] = {1, choose(draw, 8)};
    return value_ints(draw->arena, CHOOSE_FROM(draw, int64_t *, none, ordinary, ordinary, shift), 2);
}

static Value draw_clamp(Draw *draw, Scalar storage) {
    int span = (int)MIN(scalar_max(storage) - scalar_min(storage), UINT16_MAX), raised = choose(draw, span);
    int64_t limits[] = {scalar_min(storage) + raised, scalar_max(storage) - choose(draw, span - raised)};
    return value_ints(draw->arena, limits, 2);
}

static Value draw_table(Draw *draw, Scalar storage) {
    bool is_wide = storage == SCALAR_INT16;
    if (is_wide && draw_chance(draw, 2)) return draw_one_of(draw, "tanh sigmoid");
    Scalar entry = is_wide ? storage : CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT32);
    Want want = {.dtype = {.storage = entry, .quant = entry == SCALAR_INT32 ? NULL : &OPEN_QUANT}, .is_constant = true};
    Shape shape = is_wide ? (Shape){.rank = 2, .dims = {512, 2}} : (Shape){.rank = 1, .dims = {256}};
    return value_node(build_constant(&draw->builder, draw_tensor(draw, want_with_shape(want, shape))));
}

// The optional parts of the output stage, which a 32-bit result does not have.
static Value draw_stage(Draw *draw, const Sketch *sketch, const char *name) {
    bool has_type = arg_given(&sketch->call, "out_dtype");
    Scalar storage = (has_type ? arg_dtype(&sketch->call, "out_dtype") : sketch->first->dtype).storage;
    if (!draw_chance(draw, str_equal(name, "align") ? 6 : 2) || storage == SCALAR_INT32) return NONE_VALUE;
    if (str_equal(name, "align"))
        return value_tuple(draw->arena, (Value[]){value_int(choose(draw, 2)), draw_multiplier(draw)}, 2);
    return str_equal(name, "clamp") ? draw_clamp(draw, storage) : draw_table(draw, storage);
}

static bool draw_native_attribute(Draw *draw, const Sketch *sketch, const OpParam *param, Value *value) {
    const char *name = param->name;
    if (str_equal(name, "scale")) *value = draw_multiplier(draw);
    else if (is_one_of(name, "align clamp lut")) *value = draw_stage(draw, sketch, name);
    else if (str_equal(name, "factors")) *value = draw_chance(draw, 6) ? draw_ints(draw, 2, 1, 300) : param->fallback;
    else if (str_equal(name, "rounding")) *value = draw_one_of(draw, "double double natural truncate");
    else if (str_equal(name, "upscale")) *value = draw_one_of(draw, "- - - - nearest zeros");
    else if (!str_equal(name, "kind")) return false;
    else if (sketch_is(sketch, "ethosu.pool")) *value = draw_one_of(draw, "max average average sum");
    else *value = draw_one_of(draw, "add subtract multiply min max add multiply shr shl abs leaky_relu clz");
    return true;
}

static bool lacks_second_operand(const Sketch *sketch, const OpParam *param) {
    const char *kind = arg_string(&sketch->call, "kind");
    return !param->is_required && kind && is_one_of(kind, "abs leaky_relu clz");
}

#define OUTPUT_STAGE .late_attributes = "clamp lut", .draw_attribute = draw_native_attribute

const OpGuesses window_guesses = {.data_layout = "NHWC", .kernel_layout = "OHWI", OUTPUT_STAGE};
const OpGuesses depthwise_guesses = {
    .data_layout = "NHWC", .kernel_layout = "IHWO", .is_depthwise = true, OUTPUT_STAGE};
const OpGuesses elementwise_guesses = {.lacks_operand = lacks_second_operand, OUTPUT_STAGE};
