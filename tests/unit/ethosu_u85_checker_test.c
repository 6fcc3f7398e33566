// Hand-assembled command streams for the Ethos-U85: a legal one for each kind of operation, and one for each error of
// the checker that is the U85's own.
#include "codegen/ethosu/sim/avoided.h"
#include "tests/unit/ethosu_streams.h"

// With these, POOL=3 is a copy.
#define BASE                                                                                                           \
    MAPS                                                                                                               \
        "IFM_UPSCALE=0 IFM_PAD_TOP=0 IFM_PAD_LEFT=0 IFM_PAD_RIGHT=0 IFM_PAD_BOTTOM=0 KERNEL_WIDTH_M1=0 "               \
        "KERNEL_HEIGHT_M1=0 "                                                                                          \
        "KERNEL_STRIDE=0 ACTIVATION=0 ACTIVATION_MIN=-128 ACTIVATION_MAX=127 OFM_SCALE=1 ACC_FORMAT=0x100 BLOCKDEP=0 "
#define ONE_BLOCK BASE "OFM_BLK_HEIGHT_M1=7 "
#define WEIGHTED                                                                                                       \
    BASE "ACC_FORMAT=0x300 OFM_PRECISION=1 WEIGHT_FORMAT=1 WEIGHT_REGION=0 WEIGHT_BASE=0x400 WEIGHT_LENGTH=1056 "      \
         "SCALE_REGION=0 SCALE_BASE=0xC00 SCALE_LENGTH=160 "
#define SCALAR(value) "IFM2_BROADCAST=8 IFM2_PRECISION=0xC001 IFM2_ZERO_POINT=0 OP_SCALAR=" #value " "
#define WITH_SCALAR BASE "IFM_BROADCAST=0 IFM_SCALE=1 IFM2_SCALE=1 " SCALAR(3)
// One pixel of 32-bit values, in and out.
#define WIDE                                                                                                           \
    WITH_SCALAR                                                                                                        \
    "OFM_HEIGHT_M1=0 OFM_WIDTH_M1=0 IFM_PRECISION=9 IFM2_PRECISION=0xC009 OFM_PRECISION=0x105 ACTIVATION=0x1000 "
#define SECOND_MAP                                                                                                     \
    "IFM2_PRECISION=1 IFM2_ZERO_POINT=0 IFM2_REGION=1 IFM2_BASE0=0 IFM2_BASE1=0 IFM2_BASE2=0 IFM2_BASE3=0 "            \
    "IFM2_WIDTH0_M1=63 IFM2_HEIGHT0_M1=7 IFM2_HEIGHT1_M1=7 IFM2_STRIDE_X=16 IFM2_STRIDE_Y=128 IFM2_STRIDE_C=128 "      \
    "IFM2_BROADCAST=0 "
#define MATMUL BASE SECOND_MAP "OFM_HEIGHT_M1=0 ACC_FORMAT=0x200 WEIGHT_FORMAT=0 "
// Doubles 4x4 to 8x8.
#define RESIZED                                                                                                        \
    BASE "IFM2_ZERO_POINT=0 KERNEL_HEIGHT_M1=3 KERNEL_WIDTH_M1=3 OFM_BLK_HEIGHT_M1=0 OFM_SCALE=0x1200000001 "          \
         "RESIZE_X_SCALE_N_M1=1 RESIZE_Y_SCALE_N_M1=1 RESIZE_X_OFFSET=0 RESIZE_Y_OFFSET=0 RESIZE_Y_STEP=1 "            \
         "RESIZE_X_STEP=0x3000010001 "
#define INTO_CHAIN(buffer) "OFM_PRECISION=0x8101 OFM_REGION=" #buffer " "
#define FROM_CHAIN(buffer) "IFM_PRECISION=0x8001 IFM_ZERO_POINT=0 IFM_REGION=" #buffer " " SCALAR(1)
#define INTO_MEMORY "OFM_PRECISION=0x101 OFM_REGION=1 "
#define CHAIN WITH_SCALAR INTO_CHAIN(0) "POOL=3 "
#define LINK(from, to) FROM_CHAIN(from) INTO_CHAIN(to) "ELEMENTWISE=1 "
#define LEAVES ONE_BLOCK "OFM_PRECISION=0xC101 ACC_FORMAT=0x140 POOL=3 "
#define KEEPS "OFM_PRECISION=0x101 ACC_FORMAT=0x110 "
#define NEXT_KERNEL "IFM_BASE0=0x400 OFM_BASE0=0x800 "
#define DMA(target) "DMA0_SRC_REGION=0 DMA0_SRC=0 DMA0_DST_REGION=1 DMA0_DST=" #target " DMA0_LEN=256 DMA_START "
#define LOAD_TABLE "DMA0_SRC_REGION=0 DMA0_SRC=0 DMA0_DST_REGION=0x103 DMA0_DST=0 DMA0_LEN=256 DMA_START DMA_WAIT=0 "
// Rows of the input by the indices among the constants: 0, 3 and -1.
#define GATHER(rows)                                                                                                   \
    "DMA0_SRC_REGION=0xA01 DMA0_SRC=0 DMA0_DST_REGION=1 DMA0_DST=0x400 DMA0_LEN=16 DMA0_SIZE0=" #rows " "              \
    "DMA0_SRC_STRIDE0=16 DMA0_DST_STRIDE0=16 DMA0_IDX_REGION=0 DMA0_IDX=0 DMA0_IDX_MAX=7 "

static const Case CASES[] = {
    // Waits and BLOCKDEP
    {BASE DMA(0) DMA(0x1000) DMA(0x1100) DMA(0x1200) "POOL=3", "POOL", "missing DMA_WAIT 3"},
    {BASE DMA(0) DMA(0x1000) DMA(0x1100) DMA(0x1200) DMA(0x1300) "POOL=3"},
    {BASE "POOL=3 " NEXT_KERNEL "BLOCKDEP=3 POOL=3"},
    {BASE "POOL=3 " NEXT_KERNEL "BLOCKDEP=7 POOL=3", "POOL", "BLOCKDEP is 7 and may be at most 3"},
    {BASE "OFM_PRECISION=0x901 POOL=3 OFM_PRECISION=0x101 " NEXT_KERNEL "BLOCKDEP=1 POOL=3", "POOL",
     "the order in which POOL"},
    {CHAIN FROM_CHAIN(0) INTO_MEMORY "ELEMENTWISE=1 " DMA(0), "DMA_START", "missing KERNEL_WAIT 0"},

    // Blocks
    {BASE "ACC_FORMAT=0x300 POOL=3", "POOL", "micro-block 2x2x8 does not serve"},
    {BASE "ACC_FORMAT=0x500 POOL=3", "POOL", "has no micro-block 5"},
    {BASE "OFM_BLK_WIDTH_M1=2 POOL=3", "POOL", "not a multiple of the micro-block"},
    {WEIGHTED "OFM_BLK_DEPTH_M1=7 CONV", "CONV", "must be a multiple of 16 deep"},
    {BASE "OFM_BLK_HEIGHT_M1=63 POOL=3", "POOL", "32768 bytes of accumulators"},
    {BASE "OFM_BLK_HEIGHT_M1=1 OFM_BLK_WIDTH_M1=127 KERNEL_STRIDE=0x240 POOL=3", "POOL", "bytes of the input buffer"},
    {WITH_SCALAR "OFM_BLK_HEIGHT_M1=127 OFM_BLK_WIDTH_M1=127 OFM_BLK_DEPTH_M1=1023 ELEMENTWISE=1"},

    // Windows and addresses
    {BASE "KERNEL_STRIDE=0x41 POOL=3", "POOL", "a stride may be at most 3"},
    {BASE "KERNEL_HEIGHT_M1=256 KERNEL_WIDTH_M1=256 POOL=3", "POOL", "is too large"},
    {WEIGHTED "IFM_PAD_TOP=8 CONV", "CONV", "leaves no input to read"},
    {BASE "KERNEL_STRIDE=8 POOL=3", "POOL", "cannot be dilated"},
    {BASE "IFM_PAD_TOP=1 POOL=3", "POOL", "nothing but padding"},
    {BASE "KERNEL_HEIGHT_M1=8 POOL=1", "POOL", "at most 8x8"},
    {BASE "KERNEL_HEIGHT_M1=1 POOL=6", "POOL", "along its own axis"},
    {BASE "POOL=2", "POOL", "one output channel"},
    {BASE "IFM_DEPTH_M1=7 POOL=3", "POOL", "the IFM has 8 channels"},
    {BASE "IFM_UPSCALE=1 POOL=3", "POOL", "upscaling"},
    {BASE "IFM_PRECISION=0x4001 POOL=3", "POOL", "stacked tiles"},
    {BASE "IFM_WIDTH0_M1=3 POOL=3", "POOL", "tiles 1 and 3"},
    {BASE "IFM_STRIDE_Y=0 POOL=3", "POOL", "not positive"},
    {BASE "OFM_PRECISION=0x141 OFM_BASE0=0x408 POOL=3", "POOL", "not aligned to 16"},

    // Types and arithmetic
    {BASE "IFM_PRECISION=9 POOL=3", "POOL", "cannot take a 32-bit IFM"},
    {BASE "IFM_PRECISION=5 IFM_ZERO_POINT=1 POOL=3", "POOL", "cannot have the zero point 1"},
    {BASE "OFM_PRECISION=0x105 POOL=3", "POOL", "turns the clamp off"},
    {BASE "ACTIVATION_MIN=5 ACTIVATION_MAX=4 POOL=3", "POOL", "is above ACTIVATION_MAX"},
    {BASE "OFM_SCALE=0x80000000 POOL=3", "POOL", "has 31 bits"},
    {BASE "OFM_SCALE=0xC00000000001 POOL=3", "POOL", "no rounding mode 6"},
    {BASE "ACC_FORMAT=0x101 OFM_SCALE=0x8000 POOL=3", "POOL", "a multiplier has 15 bits"},
    {BASE "POOL=6", "POOL", "an argmax needs the scale"},
    {WITH_SCALAR "ELEMENTWISE=12", "ELEMENTWISE", "no elementwise operation 12"},
    {WITH_SCALAR "OFM_PRECISION=1 ELEMENTWISE=1", "ELEMENTWISE", "global scale bit"},
    {WITH_SCALAR "IFM_SCALE=2 ELEMENTWISE=0", "ELEMENTWISE", "operands cannot be scaled"},
    {WITH_SCALAR "OFM_SCALE=2 ELEMENTWISE=33", "ELEMENTWISE", "result cannot be scaled"},
    {WIDE "OFM_SCALE=0x200000003 ELEMENTWISE=2"},
    {WITH_SCALAR "OP_SCALAR=200 ELEMENTWISE=1", "ELEMENTWISE", "does not fit the type"},
    {WITH_SCALAR "IFM2_BROADCAST=0 ELEMENTWISE=1", "ELEMENTWISE", "no storage if it is a scalar"},
    {WITH_SCALAR "IFM_BROADCAST=8 IFM_PRECISION=0xC001 ELEMENTWISE=1", "ELEMENTWISE", "only one operand"},
    {WITH_SCALAR "IFM2_BROADCAST=9 ELEMENTWISE=1", "ELEMENTWISE", "no axes to broadcast along"},
    {WITH_SCALAR "IFM2_PRECISION=0xC005 ELEMENTWISE=1", "ELEMENTWISE", "size of the IFM's elements"},
    {WITH_SCALAR "ELEMENTWISE=11", "ELEMENTWISE", "only 32-bit inputs"},
    {WIDE "ELEMENTWISE=11"},
    {WIDE "OP_SCALAR=0 ELEMENTWISE=11", "ELEMENTWISE", "divides by zero"},
    {WIDE "OP_SCALAR=32 ELEMENTWISE=9", "ELEMENTWISE", "cannot shift by 32"},
    {WIDE "ELEMENTWISE=0", "ELEMENTWISE", "does not fit 32 bits"},

    // Tables
    {LOAD_TABLE BASE "ACTIVATION=4 POOL=3"},
    {LOAD_TABLE BASE "ACTIVATION=0x24 POOL=3", "POOL", "unwritten memory"},
    {BASE "ACTIVATION=2 POOL=3", "POOL", "no activation function 2"},
    {BASE "OFM_PRECISION=0x103 ACTIVATION=10 OFM_ZERO_POINT=1 POOL=3", "POOL", "need a zero point of 0"},
    {BASE "OFM_PRECISION=0x103 ACTIVATION=0x100A POOL=3", "POOL", "only with the clamp"},
    {BASE "ACTIVATION=7 POOL=3", "POOL", "cannot give a 8-bit OFM"},

    // Weights
    {WEIGHTED "CONV"},
    {WEIGHTED "WEIGHT_LENGTH=1024 CONV", "CONV", "needs 1056 bytes of weights for the fast decoder"},
    {WEIGHTED "IFM_DEPTH_M1=7 CONV", "CONV", "the padding in its weight stream"},
    {WEIGHTED
     "WEIGHT_FORMAT=0x11 KERNEL_STRIDE=0 IFM_PRECISION=5 OFM_HEIGHT_M1=3 IFM_STRIDE_X=32 IFM_STRIDE_Y=256 CONV",
     "CONV", "two zeros in every four"},
    {WEIGHTED "SCALE_LENGTH=144 CONV", "CONV", "padded to 16 records"},
    {WEIGHTED "WEIGHT_FORMAT=0x11 WEIGHT_BASE=0x700 CONV", "CONV", "must be raw"},
    {WEIGHTED "SCALE_BASE=0 CONV", "CONV", "sets reserved bits"},
    {WEIGHTED "ACC_FORMAT=0x100 DEPTHWISE", "DEPTHWISE", "WEIGHT_FORMAT of 0"},
    {WEIGHTED "WEIGHT1_LENGTH=16 CONV", "CONV", "the others must have length 0", "ethos-u85-512"},

    // Matrix products, resizes and other orders of storing
    {MATMUL "CONV=1"},
    {MATMUL "OFM_HEIGHT_M1=1 CONV=1", "CONV", "only for one row"},
    {MATMUL "ACC_FORMAT=0x220 CONV=1", "CONV", "cannot load its accumulators"},
    {RESIZED "RESIZE=0"},
    {RESIZED "RESIZE=1", "RESIZE", "replicating"},
    {RESIZED "RESIZE_X_STEP=1 RESIZE=0", "RESIZE", "does not step across a block of 8"},
    {RESIZED "RESIZE_X_OFFSET=2 RESIZE=0", "RESIZE", "within one input"},
    {RESIZED "KERNEL_WIDTH_M1=7 RESIZE=0", "RESIZE", "past the last column"},
    {RESIZED "OFM_BLK_DEPTH_M1=31 RESIZE=0", "RESIZE", "its block must be 1 row"},
    {RESIZED "OFM_SCALE=1 RESIZE=0", "RESIZE", "a shift of at least 16"},
    {RESIZED "IFM_PAD_TOP=1 RESIZE=0", "RESIZE", "IFM_PAD_TOP must be 0"},
    {RESIZED "OFM_PRECISION=0x901 RESIZE=0", "RESIZE", "cannot transpose a resize"},
    {BASE "OFM_PRECISION=0x701 POOL=3"},
    {BASE "OFM_PRECISION=0x2101 POOL=3", "POOL", "no transposition 4"},
    {BASE "OFM_PRECISION=0xB01 POOL=3", "POOL", "both transpose and reverse"},
    {BASE "OFM_PRECISION=0x741 POOL=3", "POOL", "reversing the channels needs NHWC"},
    {BASE "OFM_PRECISION=0x1141 POOL=3", "POOL", "the axis that becomes the depth"},
    {BASE "OFM_PRECISION=0x1101 OFM_BLK_WIDTH_M1=1 OFM_BLK_DEPTH_M1=255 POOL=3", "POOL", "once it is transposed"},
    {BASE "OFM_PRECISION=0x901 OFM_BASE0=0 POOL=3", "POOL", "its OFM overwrites"},
    {WITH_SCALAR "OFM_PRECISION=0x901 ELEMENTWISE=1", "ELEMENTWISE", "only as HCW or CHW"},

    // Accumulators
    {LEAVES KEEPS "POOL=3"},
    {LEAVES, "STOP", "are lost"},
    {LEAVES "OFM_PRECISION=0x101 ACC_FORMAT=0x100 POOL=3", "POOL", "does not keep the accumulators"},
    {LEAVES KEEPS "OFM_HEIGHT_M1=3 POOL=3", "POOL", "with another shape"},
    {LEAVES KEEPS "POOL=1", "POOL", "cannot keep, load or leave"},
    {ONE_BLOCK KEEPS "POOL=3", "POOL", "has left none"},
    {BASE "ACC_FORMAT=0x130 POOL=3", "POOL", "have no start 3"},
    {BASE "OFM_PRECISION=0xC101 ACC_FORMAT=0x140 POOL=3", "POOL", "must be a single block"},
    {ONE_BLOCK "ACC_FORMAT=0x140 POOL=3", "POOL", "disagree on whether it has an output"},
    {BASE SECOND_MAP "ACC_FORMAT=0x120 POOL=4", "POOL", "loaded from 32 bits"},

    // Chains
    {CHAIN LINK(0, 1) LINK(1, 2) FROM_CHAIN(2) INTO_MEMORY "ELEMENTWISE=1"},
    {CHAIN LINK(0, 1) LINK(1, 2) LINK(2, 3), "ELEMENTWISE", "at most four kernels"},
    {CHAIN LINK(0, 2), "ELEMENTWISE", "must write chain buffer 1"},
    {CHAIN LINK(1, 1), "ELEMENTWISE", "which its chain has not written"},
    {CHAIN "IFM_PRECISION=0x8001 IFM_REGION=0 " SCALAR(1) INTO_MEMORY "ELEMENTWISE=1", "ELEMENTWISE",
     "needs IFM_ZERO_POINT"},
    {CHAIN FROM_CHAIN(0) INTO_MEMORY "ELEMENTWISE=1 OFM_PRECISION=0x101 IFM_PRECISION=1 IFM_ZERO_POINT=0 POOL=3",
     "POOL", "needs IFM_REGION"},
    {BASE "POOL=3 " INTO_CHAIN(0) "POOL=3", "POOL", "IFM_PRECISION must be written afresh"},
    {CHAIN BASE "POOL=3", "POOL", "only an elementwise kernel that reads the chain"},
    {CHAIN "OFM_BLK_HEIGHT_M1=3 " LINK(0, 1), "ELEMENTWISE", "one shape, block and micro-block"},
    {CHAIN "BLOCKDEP=1 " LINK(0, 1), "ELEMENTWISE", "BLOCKDEP cannot change"},
    {CHAIN "IFM_BROADCAST=1 " LINK(0, 1), "ELEMENTWISE", "cannot be broadcast"},
    {CHAIN FROM_CHAIN(0) "IFM_PRECISION=0x8005 IFM2_PRECISION=0xC005 " INTO_MEMORY "ELEMENTWISE=1", "ELEMENTWISE",
     "another size of element"},
    {CHAIN FROM_CHAIN(0) SECOND_MAP INTO_CHAIN(1) "ELEMENTWISE=1 " FROM_CHAIN(1)
         SECOND_MAP INTO_CHAIN(2) "ELEMENTWISE=1 " FROM_CHAIN(2) SECOND_MAP INTO_MEMORY "ELEMENTWISE=1",
     "ELEMENTWISE", "at most 3 feature maps"},
    {CHAIN DMA(0x1000), "DMA_START", "between the kernels of a chain"},
    {WITH_SCALAR "OFM_PRECISION=0x8901 OFM_REGION=0 POOL=3", "POOL", "a chain cannot transpose"},
    {RESIZED INTO_CHAIN(0) "RESIZE=0", "RESIZE", "cannot begin a chain"},
    {BASE "OFM_PRECISION=0x8107 OFM_REGION=0 ACTIVATION=0x1000 POOL=3", "POOL", "cannot hold 64-bit"},

    // DMA and branches
    {GATHER(2) "DMA_START"},
    {GATHER(3) "DMA_START", "DMA_START", "the index -1 is outside"},
    {GATHER(0) "DMA_START", "DMA_START", "copies no rows"},
    {GATHER(2) "DMA0_LEN=0 DMA_START", "DMA_START", "copies no bytes"},
    {GATHER(2) "DMA0_DST_REGION=0x101 DMA_START", "DMA_START", "needs DMA0_DST_REGION 0x103"},
    {GATHER(2) "DMA0_DST_REGION=0x801 DMA_START", "DMA_START", "only one side"},
    {GATHER(2) "DMA0_SRC_REGION=0x601 DMA_START", "DMA_START", "at most three dimensions"},
    {GATHER(2) "DMA0_SRC_STRIDE0=-16 DMA_START", "DMA_START", "are negative"},
    {GATHER(2) "DMA0_IDX_MAX=4000 DMA_START", "DMA_START", "outside the bytes"},
    {GATHER(2) "DMA0_SRC_REGION=0x103 DMA_START", "DMA_START", "from the tables"},
    {"BRANCH=0", "BRANCH", "does not follow branches"},
};

// Gives the model a 1x1 convolution of 16 channels for the fast decoder, whose weights are all 1. Each of its two
// micro-blocks has eight runs of input channels, of which two are real.
static TfliteModel *wrap_u85(Context *ctx, const char *target, const char *stream, int32_t output_at) {
    enum { HEADER_BYTES = 32, RUN_BYTES = 8 * 8 };
    TfliteModel *model = wrap(ctx, target ? target : "ethos-u85-256", stream, output_at);
    uint8_t *constants = constant_of(model, CONSTANTS);
    memset(constants + WEIGHTS_AT, 0, CONSTANT_BYTES - WEIGHTS_AT);
    constants[WEIGHTS_AT] = 1;
    for (int group = 0; group < 2; group++)
        memset(constants + WEIGHTS_AT + HEADER_BYTES + group * 8 * RUN_BYTES, 1, 2 * RUN_BYTES);
    for (int channel = 0; channel < 16; channel++) constants[SCALES_AT + channel * ETHOSU_SCALE_RECORD_BYTES + 4] = 1;
    return model;
}

static void test_each_stream_is_judged_rightly(void **state) {
    int wrong = 0;
    for (const Case *c = CASES; c < CASES + COUNT_OF(CASES); c++)
        wrong += !is_judged_rightly(*state, wrap_u85(*state, c->target, c->stream, 0), c);
    assert_int_equal(wrong, 0);
}

static void test_settings_that_no_stream_of_velas_has_are_found(void **state) {
    Context *ctx = *state;
    static const Case cases[] = {
        {.stream = BASE "OFM_PRECISION=0x301 POOL=3 DMA_WAIT=1"},
        {.stream = BASE "DMA_WAIT=2", .words = "leaves a DMA unfinished"},
        {.stream = WEIGHTED "OFM_PRECISION=0x201 CONV", .words = "in another order"},
        {.stream = MATMUL "IFM_SCALE=1 IFM2_SCALE=1 " INTO_CHAIN(0) "CONV=1", .words = "begins with a matrix product"},
        {.stream = BASE "OFM_SCALE=0xA01000000001 POOL=7", .words = "an argmax along a column"},
        {.stream = WIDE "OFM_SCALE=0xA00000000001 ELEMENTWISE=8", .words = "does not round to the nearest"},
        {.stream = WITH_SCALAR "IFM_SCALE=0x200000000001 ELEMENTWISE=1", .words = "without double rounding"},
    };
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        const EthosuProgram *program = ethosu_program_load(ctx, "test", wrap_u85(ctx, NULL, c->stream, 0));
        bool is_clear = ethosu_check_avoided_settings(ctx, program);
        if (c->words) assert_reported(ctx, c->words);
        else assert_true(is_clear);
    }
}

// Each input is 127. It is halved, or negated and then halved, which gives a tie of either sign.
static void test_each_rounding_takes_a_tie_its_own_way(void **state) {
    static const int8_t results[][2] = {{64, -63}, {64, -63}, {64, -63}, {64, -64}, {63, -63}, {63, -64}};
    Context *ctx = *state;
    for (size_t code = 0; code < COUNT_OF(results); code++)
        for (int is_negative = 0; is_negative < 2; is_negative++) {
            const char *stream = format(ctx->arena, WITH_SCALAR "OP_SCALAR=%u OFM_SCALE=0x%04zx00000001 ELEMENTWISE=0",
                                        is_negative ? UINT32_MAX : 1, code << 13 | 1);
            const int8_t *output = run(ctx, wrap_u85(ctx, NULL, stream, 0x400));
            assert_int_equal(output[0], results[code][is_negative]);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(test_each_stream_is_judged_rightly),
        UNIT_TEST(test_settings_that_no_stream_of_velas_has_are_found),
        UNIT_TEST(test_each_rounding_takes_a_tie_its_own_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
