// Hand-assembled command streams: a legal one for each kind of operation, and one for each error of the checker.
#include "codegen/ethosu/sim/avoided.h"
#include "tests/unit/ethosu_streams.h"

// With these, POOL=1 is a copy.
#define BASE                                                                                                           \
    MAPS "IFM_UPSCALE=0 IFM_PAD_TOP=0 IFM_PAD_LEFT=0 IFM_PAD_RIGHT=0 IFM_PAD_BOTTOM=0 KERNEL_WIDTH_M1=0 "              \
         "KERNEL_HEIGHT_M1=0 KERNEL_STRIDE=0 ACTIVATION=0 ACTIVATION_MIN=-128 ACTIVATION_MAX=127 OFM_SCALE=1 "         \
         "IFM_IB_END=6 AB_START=6 ACC_FORMAT=0 BLOCKDEP=0 "
#define WEIGHTED                                                                                                       \
    BASE "OFM_PRECISION=1 WEIGHT_REGION=0 WEIGHT_BASE=0x400 WEIGHT_LENGTH=0x800 SCALE_REGION=0 SCALE_BASE=0xC00 "      \
         "SCALE_LENGTH=160 "
#define WITH_SCALAR BASE "IFM2_BROADCAST=0x80 IFM2_PRECISION=1 IFM2_ZERO_POINT=0 IFM2_SCALAR=3 OPA_SCALE=1 OPB_SCALE=1 "
// One pixel of 32-bit values, in and out.
#define WIDE                                                                                                           \
    WITH_SCALAR "OFM_HEIGHT_M1=0 OFM_WIDTH_M1=0 IFM_PRECISION=9 IFM2_PRECISION=9 OFM_PRECISION=0x105 "                 \
                "IFM_IB_END=10 AB_START=10 "
// Shifts those by the constant at this address.
#define SHIFTED_BY(at)                                                                                                 \
    WIDE "OFM_PRECISION=5 IFM2_BROADCAST=7 IFM2_REGION=0 IFM2_BASE0=" #at " IFM2_BASE1=0 IFM2_BASE2=0 IFM2_BASE3=0 "   \
         "IFM2_WIDTH0_M1=0 IFM2_HEIGHT0_M1=0 IFM2_HEIGHT1_M1=0 IFM2_STRIDE_X=4 IFM2_STRIDE_Y=4 IFM2_STRIDE_C=4 "       \
         "IFM2_IB_START=10 IFM_IB_END=22 AB_START=22 "
#define ON_A_U65(cores_m1) "PARALLEL_MODE=" #cores_m1 " IFM_IB_END=20 AB_START=20 "
#define NEXT_KERNEL "IFM_BASE0=0x400 OFM_BASE0=0x800 "
#define DMA(target) "DMA0_SRC_REGION=0 DMA0_SRC=0 DMA0_DST_REGION=1 DMA0_DST=" #target " DMA0_LEN=256 DMA_START "
#define LOAD_TABLE(at) "DMA0_SRC_REGION=0 DMA0_SRC=0 DMA0_DST_REGION=0x103 DMA0_DST=" #at " DMA0_LEN=256 DMA_START "

static const Case CASES[] = {
    // Waits
    {BASE DMA(0) "DMA_WAIT=0 POOL=1"},
    {BASE DMA(0x1000) "POOL=1"},
    {BASE DMA(0) "POOL=1", "POOL", "missing DMA_WAIT 0"},
    {BASE DMA(0x400) "POOL=1", "POOL", "missing DMA_WAIT 0"},
    {BASE DMA(0) "DMA_WAIT=1 POOL=1", "POOL", "missing DMA_WAIT 0"},
    {BASE DMA(0) DMA(0x1000) "POOL=1"},
    {BASE DMA(0) DMA(0x1000) ON_A_U65(0) "POOL=1", "POOL", "missing DMA_WAIT 1", "ethos-u65-256"},
    {DMA(0) DMA(0x80), "DMA_START", "missing DMA_WAIT 0", "ethos-u65-256"},
    {DMA(0) DMA(0x1000) DMA(0x80), "DMA_START", "missing DMA_WAIT 1", "ethos-u65-256"},
    {DMA(0) DMA(0x80)},
    {BASE "POOL=1 KERNEL_WAIT=0 " DMA(0)},
    {BASE "POOL=1 " DMA(0), "DMA_START", "missing KERNEL_WAIT 0"},
    {BASE "POOL=1 " NEXT_KERNEL "POOL=1 " DMA(0), "DMA_START", "missing KERNEL_WAIT 1"},
    {BASE "POOL=1 " NEXT_KERNEL "POOL=1 KERNEL_WAIT=1 " DMA(0)},
    {WEIGHTED "CONV OFM_BASE0=0xC00 WEIGHT_REGION=1 CONV", "CONV", "missing KERNEL_WAIT 0: its weight stream"},

    // BLOCKDEP. The second kernel's first job reads the rows of the first kernel's fourth block from the end.
    {BASE "POOL=1 " NEXT_KERNEL "BLOCKDEP=3 POOL=1"},
    {BASE "POOL=1 " NEXT_KERNEL "OFM_BLK_HEIGHT_M1=3 BLOCKDEP=1 POOL=1"},
    {BASE "POOL=1 " NEXT_KERNEL "OFM_BLK_HEIGHT_M1=3 BLOCKDEP=3 POOL=1", "POOL", "BLOCKDEP is 3 and may be at most 1"},
    {BASE "POOL=1 " NEXT_KERNEL "OFM_BLK_HEIGHT_M1=7 BLOCKDEP=1 POOL=1", "POOL", "BLOCKDEP is 1 and may be at most 0"},
    {BASE "POOL=1 KERNEL_WAIT=0 " NEXT_KERNEL "OFM_BLK_HEIGHT_M1=7 BLOCKDEP=3 POOL=1"},

    // What Linux's driver refuses
    {BASE "IFM_UPSCALE=2 POOL=0", "POOL", "a max pool cannot insert zeros"},
    {BASE "IFM_UPSCALE=1 OFM_DEPTH_M1=0 POOL=2", "POOL", "a sum over channels cannot upscale"},

    // Blocks and SHRAM
    {BASE "OFM_BLK_WIDTH_M1=2 POOL=1", "POOL", "not a multiple of the micro-block"},
    {BASE "OFM_BLK_DEPTH_M1=7 POOL=1", "POOL", "must be a multiple of 16 deep"},
    {BASE "OFM_BLK_HEIGHT_M1=32 POOL=1", "OFM_BLK_HEIGHT_M1", "may be at most 31"},
    {BASE "IFM_IB_END=5 POOL=1", "POOL", "banks 2 up to 5 for the IFM block, which needs 4"},
    {BASE "AB_START=15 POOL=1", "POOL", "banks 15 up to 22 for the block of accumulators, which needs 8"},
    {BASE "AB_START=5 POOL=1", "POOL", "IFM_IB_END <= AB_START"},

    // Alignment
    {BASE "OFM_PRECISION=0x141 OFM_BASE0=0x408 POOL=1", "POOL", "OFM's address 1032 is not aligned to 16"},
    {BASE "IFM_PRECISION=5 IFM_STRIDE_Y=129 POOL=1", "POOL", "IFM's row stride 129 is not aligned to 2"},
    {WEIGHTED "WEIGHT_BASE=0x408 CONV", "CONV", "weight stream's address 1032 is not aligned"},
    {DMA(0x1008), "DMA_START", "target's address 4104 is not aligned"},
    {DMA(0x1008), .target = "ethos-u65-256"},

    // Regions
    {BASE "OFM_BASE0=0x1C00 POOL=1"},
    {BASE "OFM_BASE0=0x1C01 POOL=1", "POOL", "the OFM takes bytes 7169 up to 8193, outside"},
    {BASE "IFM_STRIDE_Y=-128 POOL=1", "POOL", "the IFM takes bytes -896 up to 128, outside"},
    {BASE "IFM_HEIGHT0_M1=3 IFM_BASE2=0x1F00 POOL=1", "POOL", "outside"},
    {BASE "IFM_REGION=7 POOL=1", "POOL", "outside the bytes 0 up to 0 of region 7"},
    {BASE "OFM_REGION=0 POOL=1", "POOL", "holds constants"},
    {LOAD_TABLE(0), "DMA_START", "outside the bytes 22528 up to 24576 of SHRAM"},

    // An output over its own input
    {WITH_SCALAR "OFM_BASE0=0 ELEMENTWISE=1"},
    {BASE "OFM_BASE0=0x100 POOL=1", "POOL", "overwrites byte 0x100 of region 1, which it has still to read"},
    {WITH_SCALAR "OFM_BASE0=16 ELEMENTWISE=1", "ELEMENTWISE", "still to read"},
    {"DMA0_SRC_REGION=1 DMA0_SRC=0 DMA0_DST_REGION=1 DMA0_DST=0 DMA0_LEN=32 DMA_START"},
    {"DMA0_SRC_REGION=1 DMA0_SRC=0 DMA0_DST_REGION=1 DMA0_DST=16 DMA0_LEN=32 DMA_START", "DMA_START", "still to read"},
    {BASE "OFM_STRIDE_Y=64 POOL=1", "POOL", "several elements in one place"},

    // Unwritten memory
    {BASE "IFM_BASE0=1 OFM_BASE0=0x800 POOL=1", "POOL", "its IFM reads unwritten memory at byte 0x400 of region 1"},
    {BASE "OFM_PRECISION=0x141 IFM_DEPTH_M1=7 OFM_DEPTH_M1=7 POOL=1 OFM_PRECISION=0x101 " NEXT_KERNEL
          "IFM_DEPTH_M1=15 OFM_DEPTH_M1=15 POOL=1",
     "POOL", "unwritten memory at byte 0x408"},
    {"DMA0_SRC_REGION=1 DMA0_SRC=0x800 DMA0_DST_REGION=1 DMA0_DST=0 DMA0_LEN=16 DMA_START", "DMA_START", "unwritten"},
    {BASE "ACTIVATION=16 POOL=1", "POOL", "its lookup table reads unwritten memory"},
    {MAPS "POOL=1", "POOL", "which the stream has not set"},

    // Tables, which share their banks on the two smallest NPUs
    {BASE LOAD_TABLE(0x5800) "DMA_WAIT=0 POOL=1 ACTIVATION=16 POOL=1"},
    {BASE LOAD_TABLE(0x5800) "ACTIVATION=16 POOL=1", "POOL", "missing DMA_WAIT 0"},
    {BASE LOAD_TABLE(0x3800) "DMA_WAIT=0 POOL=1 ACTIVATION=16 POOL=1", "POOL", "unwritten", "ethos-u55-64"},
    {BASE "POOL=1 " LOAD_TABLE(0x3800), "DMA_START", "missing KERNEL_WAIT 0", "ethos-u55-64"},
    {BASE LOAD_TABLE(0x3800) "POOL=1", "POOL", "missing DMA_WAIT 0", "ethos-u55-64"},
    {BASE LOAD_TABLE(0x3800) "DMA_WAIT=0 ACTIVATION=16 POOL=1 ACTIVATION=0 BLOCKDEP=1 POOL=1", "POOL",
     "destroys the table", "ethos-u55-64"},

    // Overflow. The input's bytes are all 0x7F.
    {WIDE "OFM_DEPTH_M1=0 IFM_DEPTH_M1=0 POOL=2"},
    {WIDE "OFM_DEPTH_M1=0 POOL=2", "POOL", "accumulator overflow"},
    {SHIFTED_BY(0) "ELEMENTWISE=9"},
    {SHIFTED_BY(0) "IFM2_BROADCAST=0x47 ELEMENTWISE=9", "ELEMENTWISE", "cannot shift by 2139062143"},
    {SHIFTED_BY(4) "ELEMENTWISE=9", "ELEMENTWISE", "overflow"},
    {SHIFTED_BY(8) "ELEMENTWISE=8", "ELEMENTWISE", "cannot shift by -1"},

    // Weights
    {WEIGHTED "CONV"},
    {WEIGHTED "KERNEL_STRIDE=4 CONV", "CONV", "needs 1024 weights, and its weight stream holds 512"},
    {WEIGHTED "IFM_DEPTH_M1=7 CONV", "CONV", "padding in its weight stream is not zero"},
    {WEIGHTED "WEIGHT_BASE=0 WEIGHT_LENGTH=16 CONV", "CONV", "weight stream is malformed"},
    {WEIGHTED "SCALE_LENGTH=144 CONV", "CONV", "no record for channel 14"},

    // Limits
    {BASE "KERNEL_STRIDE=0x41 POOL=1", "POOL", "a stride may be at most 3"},
    {BASE "IFM_DEPTH_M1=7 POOL=1", "POOL", "the IFM has 8 channels and the OFM 16"},
    {BASE "KERNEL_WIDTH_M1=8 IFM_PAD_RIGHT=8 POOL=1", "POOL", "at most 8x8"},
    {BASE "KERNEL_WIDTH_M1=1 IFM_PAD_RIGHT=1 OFM_SCALE=2 POOL=1", "POOL", "cannot rescale"},
    {BASE "IFM_PRECISION=9 POOL=0", "POOL", "cannot take a 32-bit IFM"},
    {BASE "IFM_PRECISION=3 POOL=1", "IFM_PRECISION", "reserved bits 0x0002"},
    {BASE "IFM_PRECISION=4 POOL=1", "POOL", "a 16-bit IFM must be signed"},
    {BASE "OFM_PRECISION=0x103 OFM_ZERO_POINT=1 ACTIVATION=3 POOL=1", "POOL", "with a zero point of 0"},
    {WITH_SCALAR "IFM_DEPTH_M1=7 ELEMENTWISE=1", "ELEMENTWISE", "the IFM has 8 channels and the OFM 16"},
    {WITH_SCALAR "IFM2_PRECISION=0 ELEMENTWISE=1", "ELEMENTWISE", "must have the type of the IFM"},
    {WITH_SCALAR "ELEMENTWISE=3", "ELEMENTWISE", "global scale bit of OFM_PRECISION clear"},
    {WITH_SCALAR "OFM_PRECISION=1 ELEMENTWISE=0", "ELEMENTWISE", "global scale bit of OFM_PRECISION set"},
    {WIDE "ELEMENTWISE=1", "ELEMENTWISE", "IFM2_SCALAR cannot hold a 32-bit operand"},
    {WIDE "OFM_PRECISION=1 ELEMENTWISE=7", "ELEMENTWISE", "give only 32 bits"},
    {BASE "POOL=1", "POOL", "needs PARALLEL_MODE", "ethos-u65-256"},
    {WEIGHTED ON_A_U65(1) "OFM_DEPTH_M1=0 WEIGHT1_LENGTH=16 SCALE1_LENGTH=0 CONV", "CONV", "core 1 has no channel",
     "ethos-u65-512"},
    {"IRQ=1", "IRQ", "an interrupt before STOP"},
    {"PARALLEL_MODE=0", "PARALLEL_MODE", "only the Ethos-U65"},
    {BASE "PARALLEL_MODE=0 POOL=1", "POOL", "PARALLEL_MODE must be 1", "ethos-u65-512"},
    {"STOP=0xFFFF", "STOP", "would never run"},
};

static void test_each_stream_is_judged_rightly(void **state) {
    int wrong = 0;
    for (const Case *c = CASES; c < CASES + COUNT_OF(CASES); c++)
        wrong += !is_judged_rightly(*state, wrap(*state, c->target, c->stream, 0), c);
    assert_int_equal(wrong, 0);
}

// The first kernel makes one pixel at 0x400, which the second repeats over its result.
#define REPEATS_LAST_RESULT                                                                                            \
    BASE "OFM_HEIGHT_M1=0 OFM_WIDTH_M1=0 POOL=1 " WITH_SCALAR                                                          \
         "OFM_BASE0=0x800 IFM2_BROADCAST=3 IFM2_REGION=1 IFM2_BASE0=0x400 IFM2_BASE1=0 IFM2_BASE2=0 IFM2_BASE3=0 "     \
         "IFM2_WIDTH0_M1=0 IFM2_HEIGHT0_M1=0 IFM2_HEIGHT1_M1=0 IFM2_STRIDE_X=16 IFM2_STRIDE_Y=16 IFM2_STRIDE_C=16 "    \
         "IFM2_IB_START=6 IFM_IB_END=10 AB_START=10 "

static void test_our_own_streams_may_not_have_what_arm_avoids(void **state) {
    Context *ctx = *state;
    static const Case cases[] = {
        {.stream = WEIGHTED "KERNEL_HEIGHT_M1=1 IFM_PAD_TOP=1 CONV"},
        {.stream = WEIGHTED "KERNEL_HEIGHT_M1=1 IFM_PAD_TOP=2 CONV", .words = "padding as wide as the kernel"},
        {.stream = WEIGHTED "IFM_PAD_RIGHT=1 CONV", .words = "padding as wide as the kernel"},
        {.stream = BASE "OFM_BASE0=0x780 OFM_STRIDE_Y=-128 POOL=1"},
        {.stream = BASE "IFM_BASE0=0x380 IFM_STRIDE_Y=-128 POOL=1", .words = "a negative stride of an input"},
        {.stream = WITH_SCALAR "OPA_SCALE=32767 ELEMENTWISE=1"},
        {.stream = WITH_SCALAR "OPA_SCALE=32768 OPB_SCALE=32768 ELEMENTWISE=1"},
        {.stream = WITH_SCALAR "OPB_SCALE=32768 ELEMENTWISE=2", .words = "unequal factors"},
        {.stream = REPEATS_LAST_RESULT "ELEMENTWISE=1"},
        {.stream = REPEATS_LAST_RESULT "BLOCKDEP=1 IFM2_BASE0=0x410 ELEMENTWISE=1"},
        {.stream = REPEATS_LAST_RESULT "BLOCKDEP=1 ELEMENTWISE=1", .words = "a broadcast operand that was just made"},
        {.stream = DMA(0) DMA(0x1000) "DMA_WAIT=0", .target = "ethos-u65-256"},
        {.stream = DMA(0) DMA(0x1000) "DMA_WAIT=1", .words = "leaves a DMA unfinished", .target = "ethos-u65-256"},
    };
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        const EthosuProgram *program = ethosu_program_load(ctx, "test", wrap(ctx, c->target, c->stream, 0));
        bool is_clear = ethosu_check_avoided_settings(ctx, program);
        if (c->words) assert_reported(ctx, c->words);
        else assert_true(is_clear);
    }
}

// 576 taps of 127 times 0x7F7F make 2,387,608,128, which needs 33 bits.
static void test_a_convolution_needs_an_accumulator_that_holds_its_sum(void **state) {
    Context *ctx = *state;
    const char *wide = WEIGHTED "IFM_PRECISION=5 IFM_STRIDE_X=0 IFM_STRIDE_Y=0 OFM_HEIGHT_M1=0 OFM_WIDTH_M1=0 "
                                "KERNEL_WIDTH_M1=5 KERNEL_HEIGHT_M1=5 OFM_BLK_WIDTH_M1=1 IFM_IB_END=10 AB_START=10 "
                                "OFM_PRECISION=5";
    for (int format_bits = 32; format_bits <= 40; format_bits += 8) {
        TfliteModel *model =
            wrap(ctx, NULL, format(ctx->arena, "%s ACC_FORMAT=%d CONV", wide, format_bits == 40), 0x400);
        put_convolution(ctx, constant_of(model, CONSTANTS), (Shape){4, {16, 6, 6, 16}}, 127, 16);
        constant_of(model, CONSTANTS)[SCALES_AT + 9] = 1;
        const int32_t *sums = run(ctx, model);
        if (format_bits == 32) {
            assert_null(sums);
            assert_reported(ctx, "accumulator overflow: the sum 2387608128 for row 0, column 0, channel 0");
        } else {
            assert_int_equal(sums[0], 2387608128 / 2);
            assert_int_equal(sums[1], INT32_MAX);
        }
    }
}

static void test_what_the_driver_refuses(void **state) {
    Context *ctx = *state;
    static const struct {
        int word;
        uint32_t value;
        const char *words;
    } damages[] = {
        {0, 0, "not a driver's payload"},
        {0, 0x32504F43, "reads only COP1"},
        {2, 0x1234, "no Ethos-U55, U65 or U85"},
        {3, 0x20000000, "architecture 2.0"},
        {4, 9, "no action 9"},
        {6, 0x10002, "not aligned to 16 bytes"},
        {7, 0x70002, "promises 7 command words and holds 1"},
        {8, 0x3FF, "is no command"},
        {8, 0x0000, "needs the mask 0xffff"},
        {8, 0x0012, "does not end in STOP"},
        {8, 0x4000, "ends before this command's payload"},
    };
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        TfliteModel *model = wrap(ctx, NULL, "", 0);
        memcpy(constant_of(model, PAYLOAD) + 4 * damages[i].word, &damages[i].value, 4);
        assert_null(run(ctx, model));
        assert_reported(ctx, damages[i].words);
    }
    assert_null(run(ctx, wrap(ctx, NULL, "", 8)));
    assert_reported(ctx, "`output` is not aligned");
    assert_null(run(ctx, wrap(ctx, NULL, "", 0x400)));
    assert_reported(ctx, "leaves some of its output `output` unwritten");
}

static void test_an_illegal_kernel_is_still_listed(void **state) {
    Context *ctx = *state;
    Text listing = {ctx->arena};
    TfliteModel *model = wrap(ctx, NULL, BASE "AB_START=15 POOL=1 AB_START=6 POOL=0", 0);
    ethosu_disassemble(ctx, ethosu_program_load(ctx, "test", model), &listing);
    assert_non_null(strstr(listing.data, "AVERAGE\n          # error: operator 0, POOL at 0x"));
    assert_non_null(
        strstr(listing.data, "MAX\n          # 8x8x16 int8 at 1:0x0 -> 8x8x16 int8 at 1:0x400; window 1x1"));
    assert_int_equal(ctx->diagnostics.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(test_each_stream_is_judged_rightly),
        UNIT_TEST(test_our_own_streams_may_not_have_what_arm_avoids),
        UNIT_TEST(test_a_convolution_needs_an_accumulator_that_holds_its_sum),
        UNIT_TEST(test_what_the_driver_refuses),
        UNIT_TEST(test_an_illegal_kernel_is_still_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
