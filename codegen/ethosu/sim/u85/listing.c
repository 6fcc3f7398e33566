// The fields of a U85's commands, in words.
#include "codegen/ethosu/sim/u55/u55.h"
#include "codegen/ethosu/sim/u85/u85.h"

const char *u85_elementwise_name(int mode) {
    static const char *const names[ETHOSU_EW_AND_NOT + 1] = {"MUL",
                                                             "ADD",
                                                             "SUB",
                                                             "MIN",
                                                             "MAX",
                                                             "LRELU",
                                                             "ABS",
                                                             "CLZ",
                                                             "SHR",
                                                             "SHL",
                                                             "LSR",
                                                             "DIV",
                                                             [ETHOSU_EW_EQ] = "EQ",
                                                             "NE",
                                                             "GE",
                                                             "GT",
                                                             [ETHOSU_EW_AND] = "AND",
                                                             "OR",
                                                             "XOR",
                                                             "NOT",
                                                             [ETHOSU_EW_AND_NOT] = "AND_NOT"};
    return names[mode];
}

static const char *or_unknown(const char *name) {
    return name ? name : "unknown";
}

static void print_mode(Text *out, const DecodedCommand *command) {
    static const char *const pools[] = {"MAX", "AVERAGE", "REDUCE_SUM", "SUM", "NONE", "MIN", "ARGMAX_X", "ARGMAX_Y"};
    static const char *const resizes[] = {"BILINEAR", "REPLICATE", "NEAREST"};
    switch (command->id) {
    case ETHOSU_CONV: text_append(out, command->parameter == ETHOSU_CONV_MATMUL ? "MATMUL" : "WEIGHTS"); break;
    case ETHOSU_POOL: text_append(out, pools[command->parameter]); break;
    case ETHOSU_ELEMENTWISE: text_append(out, or_unknown(u85_elementwise_name(command->parameter))); break;
    case ETHOSU_RESIZE: text_append(out, resizes[command->parameter]); break;
    case ETHOSU_BRANCH:
        text_printf(out, "to 0x%04x%s", command->payload, command->parameter ? " if the flag is set" : "");
        break;
    default: text_printf(out, "%u", command->parameter);
    }
}

static void print_scale(Text *out, const DecodedCommand *command) {
    static const char *const roundings[8] = {"double",    "natural",     "asymmetric double",
                                             "symmetric", "toward zero", "floor"};
    uint32_t value = command->parameter, double_shift = ethosu_field(value, U85_SCALE_DOUBLE_SHIFT);
    text_printf(out, "%u >> %u (%s rounding", command->payload, ethosu_field(value, U85_SCALE_SHIFT),
                or_unknown(roundings[ethosu_field(value, U85_SCALE_ROUNDING)]));
    if (double_shift) text_printf(out, ", first at bit %u", 31 - double_shift);
    text_append(out, ")");
}

static void print_precision(Text *out, EthosuCommand id, uint32_t value) {
    static const char *const storages[] = {"", "stacked ", "chained", "not stored"};
    static const char *const orders[8] = {"HWC", "WHC", "HCW", "WCH", [6] = "CHW", "CWH"};
    uint32_t size = ethosu_field(value, id == ETHOSU_OFM_PRECISION ? U85_PRECISION_OFM_SIZE : U85_PRECISION_IFM_SIZE);
    uint32_t storage = ethosu_field(value, U85_PRECISION_STORAGE);
    text_printf(out, "%sint%d, %s", value & U85_PRECISION_SIGNED ? "" : "u", 8 << size, storages[storage]);
    if (storage < U85_STORAGE_CHAIN) text_append(out, value & U85_PRECISION_BRICKS ? "NHCWB16" : "NHWC");
    print_flag(out, value, U85_PRECISION_GLOBAL_SCALE, "global scale");
    if (value & U85_PRECISION_REVERSAL)
        text_printf(out, ", reversed along %c", " HWC"[ethosu_field(value, U85_PRECISION_REVERSAL)]);
    if (value & U85_PRECISION_TRANSPOSITION)
        text_printf(out, ", stored as %s", or_unknown(orders[ethosu_field(value, U85_PRECISION_TRANSPOSITION)]));
}

static void print_accumulators(Text *out, uint32_t value) {
    static const char *const starts[] = {"reset", "kept", "loaded from IFM2", "unknown"};
    uint32_t code = ethosu_field(value, U85_ACC_MICRO_BLOCK);
    text_printf(out, "%d bits, %s", value & U85_ACC_48_BITS ? 48 : 32, starts[ethosu_field(value, U85_ACC_START)]);
    print_flag(out, value, U85_ACC_NO_OUTPUT, "no output");
    if (code < U85_MICRO_BLOCK_CODES)
        text_printf(out, ", micro-block %dx%d", u85_micro_block_planes[code].height,
                    u85_micro_block_planes[code].width);
}

static void print_activation(Text *out, uint32_t value) {
    uint32_t function = ethosu_field(value, U85_ACTIVATION_FUNCTION);
    text_append(out, value & U85_ACTIVATION_NO_CLAMP ? "no clamp" : "clamp");
    if (function)
        text_printf(out, ", %s %u", or_unknown(u85_table_kinds[function].name),
                    ethosu_field(value, U85_ACTIVATION_TABLE));
}

static void print_broadcast(Text *out, uint32_t value) {
    text_append(out, value & U85_BROADCAST_SCALAR ? "scalar" : "tensor");
    print_flag(out, value, U85_BROADCAST_H, "along H");
    print_flag(out, value, U85_BROADCAST_W, "along W");
    print_flag(out, value, U85_BROADCAST_C, "along C");
}

static void print_dma_side(Text *out, uint32_t value) {
    if (value & U85_DMA_TABLES) text_append(out, "tables");
    else text_printf(out, "region %u", ethosu_field(value, U85_DMA_REGION));
    if (value & U85_DMA_DIMENSIONS) text_printf(out, ", %u dimensions", 1 + ethosu_field(value, U85_DMA_DIMENSIONS));
    print_flag(out, value, U85_DMA_INDEXED, "indexed");
}

static void print_register(Text *out, const DecodedCommand *command) {
    uint32_t value = command->parameter;
    switch (command->id) {
    case ETHOSU_KERNEL_STRIDE: u55_print_stride(out, value); break;
    case ETHOSU_ACC_FORMAT: print_accumulators(out, value); break;
    case ETHOSU_ACTIVATION: print_activation(out, value); break;
    case ETHOSU_IFM_BROADCAST:
    case ETHOSU_IFM2_BROADCAST: print_broadcast(out, value); break;
    case ETHOSU_DMA0_SRC_REGION:
    case ETHOSU_DMA0_DST_REGION: print_dma_side(out, value); break;
    case ETHOSU_WEIGHT_FORMAT:
        text_append(out, value & U85_WEIGHT_FAST ? "fast decoder" : "standard decoder");
        print_flag(out, value, U85_WEIGHT_SPARSE, "2:4 sparse");
        break;
    case ETHOSU_RESIZE_X_OFFSET:
    case ETHOSU_RESIZE_Y_OFFSET: text_printf(out, "%d", (int16_t)(value << 4) / 16); break;
    case ETHOSU_RESIZE_X_STEP:
    case ETHOSU_RESIZE_Y_STEP:
        text_printf(out, "%u + %u/n, and %u + %u/n across a block", ethosu_field(value, U85_STEP_ONE_QUOTIENT),
                    ethosu_field(command->payload, U85_STEP_ONE_REMAINDER),
                    ethosu_field(value, U85_STEP_BLOCK_QUOTIENT),
                    ethosu_field(command->payload, U85_STEP_BLOCK_REMAINDER));
        break;
    default: print_precision(out, command->id, value);
    }
}

void u85_print_fields(Text *out, const DecodedCommand *command) {
    if (command->info->format == ETHOSU_FORMAT_OPERATION) {
        print_mode(out, command);
    } else if (command->info->format == ETHOSU_FORMAT_SCALE) {
        print_scale(out, command);
    } else {
        text_printf(out, "0x%04x (", command->parameter);
        print_register(out, command);
        text_append(out, ")");
    }
}
