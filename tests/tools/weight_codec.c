// The weight encoder and decoder, for test_weights.py.
//
//   weight_codec encode W.npy ZERO_POINT TRAVERSAL BLOCK_DEPTH MICRO_DEPTH IFM_BITS DILATION_Y DILATION_X CORE CORES
//     writes the stream, and on standard error its estimated size
//   weight_codec frame CODES
//     writes the raw stream around a byte for each weight, as kernels do for computed weights
//   weight_codec decode STREAM
//     writes the weights as int16
#include <stdio.h>
#include <stdlib.h>

#include "codegen/ethosu/sim/weight_stream.h"
#include "codegen/ethosu/u55/weights.h"
#include "support/file.h"
#include "support/tensor/npy.h"

enum { NUMBER_COUNT = 9 };

static bool encode(Context *ctx, Bytes file, char **words) {
    int n[NUMBER_COUNT];
    for (int i = 0; i < NUMBER_COUNT; i++) n[i] = (int)strtol(words[i], NULL, 10);
    Tensor *weights = npy_read(ctx, ctx->arena, "weights", file);
    if (!weights) return false;
    weights->dtype = dtype_quantised(ctx->arena, weights->dtype.storage, 1, n[0]);
    bool is_depthwise = n[1] == TRAVERSAL_DEPTHWISE;
    ChannelShare channels = {0, (int)weights->shape.dims[is_depthwise ? 3 : 0], n[7], n[8]};
    WeightLayout layout = {n[1], n[2], n[3], n[4], n[5], n[6], channels};

    Bytes stream = weights_encode(ctx->arena, arena_create(ctx), weights, &layout);
    int64_t estimate = weights_estimate_bytes(weights_profile(weights, is_depthwise), &weights->shape, &layout);
    fprintf(stderr, "%lld\n", (long long)estimate);
    return !stream.size || fwrite(stream.data, stream.size, 1, stdout) == 1;
}

static bool frame(Context *ctx, Bytes codes) {
    RawFrame around = weights_raw_frame(ctx->arena, (int64_t)codes.size);
    return fwrite(around.head.data, around.head.size, 1, stdout) && fwrite(codes.data + 1, codes.size - 1, 1, stdout) &&
           fwrite(around.tail.data, around.tail.size, 1, stdout);
}

static bool decode(Context *ctx, Bytes stream) {
    int64_t count;
    const char *fault = weight_stream_decode(stream, NULL, 0, &count);
    if (fault) {
        fprintf(stderr, "%s\n", fault);
        return false;
    }
    int16_t *weights = NEW_ARRAY(ctx->arena, int16_t, count);
    weight_stream_decode(stream, weights, count, &count);
    return fwrite(weights, sizeof *weights, (size_t)count, stdout) == (size_t)count;
}

int main(int argc, char **argv) {
    bool encodes = argc == 3 + NUMBER_COUNT;
    if (!encodes && argc != 3) return 2;
    Context *ctx = context_create();
    Bytes file;
    bool ok = ctx && file_read(ctx, ctx->arena, argv[2], (Span){0}, &file) &&
              (encodes ? encode(ctx, file, argv + 3) : (strcmp(argv[1], "frame") == 0 ? frame : decode)(ctx, file));
    context_destroy(ctx);
    return !ok;
}
