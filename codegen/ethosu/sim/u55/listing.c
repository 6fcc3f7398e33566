// The fields of a U55's or U65's commands, in words.
#include "codegen/ethosu/sim/u55/u55.h"

static const char *const POOL_MODES[] = {"MAX", "AVERAGE", "REDUCE_SUM"};
static const char *const ELEMENTWISE_MODES[] = {"MUL", "ADD", "SUB", "MIN", "MAX", "LRELU", "ABS", "CLZ", "SHR", "SHL"};
static const char *const ROUNDINGS[] = {"double", "truncating", "natural", "unknown"};

static void print_precision(Text *out, EthosuCommand id, uint32_t value) {
    uint32_t size = ethosu_field(value, id == ETHOSU_OFM_PRECISION ? U55_PRECISION_OFM_SIZE : U55_PRECISION_IFM_SIZE);
    text_printf(out, "%sint%d, %s", value & U55_PRECISION_SIGNED ? "" : "u", 8 << size,
                value & U55_PRECISION_BRICKS ? "NHCWB16" : "NHWC");
    const char *rounding = ROUNDINGS[ethosu_field(value, U55_PRECISION_ROUNDING)];
    if (id == ETHOSU_OFM_PRECISION) {
        print_flag(out, value, U55_PRECISION_GLOBAL_SCALE, "global scale");
        text_printf(out, ", %s rounding", rounding);
    } else if (value & U55_PRECISION_OPERAND_MODE) {
        text_printf(out, ", operand mode %u, %s rounding", ethosu_field(value, U55_PRECISION_OPERAND_MODE), rounding);
    }
}

void u55_print_stride(Text *out, uint32_t value) {
    text_printf(out, "%ux%u", 1 + ethosu_field(value, U55_STRIDE_Y_LOW) + 2 * ethosu_field(value, U55_STRIDE_Y_HIGH),
                1 + ethosu_field(value, U55_STRIDE_X_LOW) + 2 * ethosu_field(value, U55_STRIDE_X_HIGH));
    print_flag(out, value, U55_STRIDE_DILATE_Y, "rows dilated");
    print_flag(out, value, U55_STRIDE_DILATE_X, "columns dilated");
    print_flag(out, value, U55_STRIDE_PART_KERNEL_FIRST, "part-kernel-first");
    print_flag(out, value, U55_STRIDE_SMALL_SUB_KERNELS, "4x4 sub-kernels");
}

static void print_activation(Text *out, uint32_t value) {
    static const char *const functions[U55_FUNCTION_TABLE] = {
        [U55_FUNCTION_NONE] = "clamp", [U55_FUNCTION_TANH] = "tanh", [U55_FUNCTION_SIGMOID] = "sigmoid"};
    static const char *const ranges[8] = {
        [U55_RANGE_UINT8] = "uint8", [U55_RANGE_INT8] = "int8", [U55_RANGE_INT16] = "int16"};
    uint32_t function = ethosu_field(value, U55_ACTIVATION_FUNCTION);
    uint32_t range = ethosu_field(value, U55_ACTIVATION_RANGE);
    if (function >= U55_FUNCTION_TABLE) text_printf(out, "table %u", function - U55_FUNCTION_TABLE);
    else text_append(out, functions[function] ? functions[function] : "unknown");
    if (range) text_printf(out, ", range %s", ranges[range] ? ranges[range] : "unknown");
}

static void print_fields(Text *out, EthosuCommand id, uint32_t value) {
    text_printf(out, "0x%04x (", value);
    if (id == ETHOSU_KERNEL_STRIDE) {
        u55_print_stride(out, value);
    } else if (id == ETHOSU_ACTIVATION) {
        print_activation(out, value);
    } else if (id == ETHOSU_IFM2_BROADCAST) {
        text_append(out, value & U55_BROADCAST_SCALAR ? "scalar" : "tensor");
        print_flag(out, value, U55_BROADCAST_H, "along H");
        print_flag(out, value, U55_BROADCAST_W, "along W");
        print_flag(out, value, U55_BROADCAST_C, "along C");
        print_flag(out, value, U55_BROADCAST_SWAP, "swapped");
    } else if (id == ETHOSU_DMA0_SRC_REGION || id == ETHOSU_DMA0_DST_REGION) {
        if (value & U55_DMA_SHRAM) text_append(out, "SHRAM");
        else text_printf(out, "region %u", ethosu_field(value, U55_DMA_REGION));
        print_flag(out, value, U55_DMA_DIMENSIONS, "strided");
    } else {
        print_precision(out, id, value);
    }
    text_append(out, ")");
}

void u55_print_fields(Text *out, const DecodedCommand *command) {
    if (command->id == ETHOSU_POOL) text_append(out, POOL_MODES[command->parameter]);
    else if (command->id == ETHOSU_ELEMENTWISE) text_append(out, ELEMENTWISE_MODES[command->parameter]);
    else if (command->info->format == ETHOSU_FORMAT_FIELDS) print_fields(out, command->id, command->parameter);
    else if (command->info->format == ETHOSU_FORMAT_SCALE)
        text_printf(out, "%u >> %u", command->payload, command->parameter);
    else text_printf(out, "%u", command->parameter);
}
