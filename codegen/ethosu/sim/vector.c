#include "codegen/ethosu/sim/vector.h"

#if defined(__x86_64__) && !defined(NPUS_PORTABLE)
#include <immintrin.h>
#define HAS_AVX2_PATH
#define AVX2 __attribute__((target("avx2")))
#endif

static void multiply_tile(const int16_t *patches, const int16_t *weights, int64_t pairs, int32_t *sums, int64_t row) {
    for (int pixel = 0; pixel < TILE_PIXELS; pixel++) {
        int32_t totals[FILTER_GROUP] = {0};
        for (int64_t pair = 0; pair < pairs; pair++) {
            const int16_t *a = patches + 2 * (pixel * pairs + pair), *w = weights + 2 * FILTER_GROUP * pair;
            for (int c = 0; c < FILTER_GROUP; c++) totals[c] += a[0] * w[2 * c] + a[1] * w[2 * c + 1];
        }
        memcpy(sums + pixel * row, totals, sizeof totals);
    }
}

static void scale(const ScaleTerms *terms, int32_t *sums, int64_t count) {
    for (; count > 0; count--, terms++, sums += SCALE_LANES) {
        for (int c = 0; c < SCALE_LANES; c++) {
            int64_t value = sums[c] + terms->bias[c];
            uint64_t product = (uint64_t)(value * terms->multiplier[c]) + terms->rounding[value < 0][scale_lane(c)];
            sums[c] = (int32_t)((uint32_t)(product >> terms->shift[scale_lane(c)]) - terms->excess[c]);
        }
    }
}

#ifdef HAS_AVX2_PATH
AVX2 static inline __m256i load(const void *vector) {
    return _mm256_loadu_si256(vector);
}

AVX2 static void multiply_tile_avx2(const int16_t *patches, const int16_t *weights, int64_t pairs, int32_t *sums,
                                    int64_t row) {
    __m256i low[TILE_PIXELS] = {0}, high[TILE_PIXELS] = {0};
    for (int64_t pair = 0; pair < pairs; pair++) {
        const __m256i *w = (const __m256i *)weights + 2 * pair;
        __m256i low_weights = load(w), high_weights = load(w + 1);
#pragma GCC unroll 4
        for (int pixel = 0; pixel < TILE_PIXELS; pixel++) {
            int32_t two_inputs;
            memcpy(&two_inputs, patches + 2 * (pixel * pairs + pair), sizeof two_inputs);
            __m256i a = _mm256_set1_epi32(two_inputs);
            low[pixel] = _mm256_add_epi32(low[pixel], _mm256_madd_epi16(a, low_weights));
            high[pixel] = _mm256_add_epi32(high[pixel], _mm256_madd_epi16(a, high_weights));
        }
    }
#pragma GCC unroll 4
    for (int pixel = 0; pixel < TILE_PIXELS; pixel++) {
        _mm256_storeu_si256((__m256i *)(sums + pixel * row), low[pixel]);
        _mm256_storeu_si256((__m256i *)(sums + pixel * row) + 1, high[pixel]);
    }
}

// Scales the low half of each 64 bits, with the terms from `lane` on.
AVX2 static inline __m256i scale_half(const ScaleTerms *terms, int lane, __m256i values, __m256i multipliers) {
    __m256i is_negative = _mm256_srai_epi32(_mm256_shuffle_epi32(values, _MM_SHUFFLE(2, 2, 0, 0)), 31);
    __m256i rounding =
        _mm256_blendv_epi8(load(terms->rounding[0] + lane), load(terms->rounding[1] + lane), is_negative);
    return _mm256_srlv_epi64(_mm256_add_epi64(_mm256_mul_epi32(values, multipliers), rounding),
                             load(terms->shift + lane));
}

AVX2 static void scale_avx2(const ScaleTerms *terms, int32_t *sums, int64_t count) {
    for (; count > 0; count--, terms++, sums += SCALE_LANES) {
        __m256i values = _mm256_add_epi32(load(sums), load(terms->bias)), multipliers = load(terms->multiplier);
        __m256i even = scale_half(terms, scale_lane(0), values, multipliers);
        __m256i odd =
            scale_half(terms, scale_lane(1), _mm256_srli_epi64(values, 32), _mm256_srli_epi64(multipliers, 32));
        __m256i results = _mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA);
        _mm256_storeu_si256((__m256i *)sums, _mm256_sub_epi32(results, load(terms->excess)));
    }
}
#endif

VectorLoops vector_loops(void) {
#ifdef HAS_AVX2_PATH
    if (__builtin_cpu_supports("avx2")) return (VectorLoops){multiply_tile_avx2, scale_avx2};
#endif
    return (VectorLoops){multiply_tile, scale};
}
