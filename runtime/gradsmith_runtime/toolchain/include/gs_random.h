/* Counter-based random numbers. tensors/draws.py computes the same on any kind of tensor.
 *
 * A draw is Threefry-2x32 with 20 rounds (Salmon and others, "Parallel random numbers: as easy as
 * 1, 2, 3"). The seed and the call make the first key, and the position is the first counter. Each
 * index is then a counter for the key that the step before gave.
 */
#ifndef GS_RANDOM_H
#define GS_RANDOM_H

#include "gs_math.h"

#if GS_IS_FLOAT

#if GS_LANES == 1
typedef uint32_t gs_word;
#define GS_WORDS(x) ((gs_word)((gs_bits)(x))[0])

GS_INLINE V gs_exactly(gs_word small) { return (T)(int32_t)small; }
#else
typedef uint32_t gs_word __attribute__((vector_size(4 * GS_LANES)));
typedef int32_t gs_signed_word __attribute__((vector_size(4 * GS_LANES)));
#define GS_WORDS(x) __builtin_convertvector((gs_bits)(x), gs_word)

GS_INLINE V gs_exactly(gs_word small) { return __builtin_convertvector((gs_signed_word)small, V); }
#endif

/* 64 bits in each lane. */
typedef struct {
    gs_word low, high;
} gs_word_pair;

GS_INLINE gs_word_pair gs_splat_word_pair(int64_t x) {
    const gs_word zero = {0};
    return GS_NEW(gs_word_pair){zero + (uint32_t)x, zero + (uint32_t)(x >> 32)};
}

/* From the streams of a GS_LOW_WORD and a GS_HIGH_WORD. */
GS_INLINE gs_word_pair gs_read_word_pair(V low, V high) { return GS_NEW(gs_word_pair){GS_WORDS(low), GS_WORDS(high)}; }

#if defined(GS_INTEGERS_H) /* in an indexed kernel */
GS_INLINE gs_word_pair gs_word_pair_each(I x) {
    I high;
    GS_FOR_HALVES(h) high.half[h] = x.half[h] >> 32;
    return gs_read_word_pair((V)gs_narrow(x), (V)gs_narrow(high));
}
#endif

/* The factors are the first bits of the fractions of sqrt(2) and sqrt(3). */
GS_INLINE gs_word_pair gs_key(gs_word_pair seed, uint32_t call) {
    return GS_NEW(gs_word_pair){seed.low + call * 0x6A09E667u, seed.high + call * 0xBB67AE85u};
}

GS_INLINE gs_word_pair gs_mix(gs_word_pair x, int turn) {
    gs_word low = x.low + x.high;
    return GS_NEW(gs_word_pair){low, low ^ (x.high << turn | x.high >> (32 - turn))};
}

GS_INLINE gs_word_pair gs_four_rounds(gs_word_pair x, gs_word low, gs_word high, uint32_t group) {
    x = group % 2 ? gs_mix(gs_mix(gs_mix(gs_mix(x, 13), 15), 26), 6)
                  : gs_mix(gs_mix(gs_mix(gs_mix(x, 17), 29), 16), 24);
    return GS_NEW(gs_word_pair){x.low + low, x.high + (high + group)};
}

GS_INLINE gs_word_pair gs_threefry(gs_word_pair key, gs_word_pair counter) {
    gs_word parity = key.low ^ key.high ^ 0x1BD11BDAu;
    gs_word_pair x = {counter.low + key.low, counter.high + key.high};
    x = gs_four_rounds(x, key.high, parity, 1);
    x = gs_four_rounds(x, parity, key.low, 2);
    x = gs_four_rounds(x, key.low, key.high, 3);
    x = gs_four_rounds(x, key.high, parity, 4);
    return gs_four_rounds(x, parity, key.low, 5);
}

/* 47 bits, strictly between 0 and 1. Only the sum rounds, and only in float32. */
GS_INLINE V gs_uniform(gs_word_pair x) {
    V fine = (gs_exactly(x.high >> 9) + (T)0.5) * (T)0x1p-23;
    V fraction = (gs_exactly(x.low >> 8) + fine) * (T)0x1p-24;
#if defined(GS_FLOAT32)
    fraction = gs_at_most(fraction, gs_splat(1 - 0x1p-24f));
#endif
    return fraction;
}

/* Box and Muller's, from 40 bits for a fraction u and 24 for an angle. Both u and 1 - u are made
 * from the bits, so -log(u) has all its digits at either end. */
GS_INLINE V gs_normal(gs_word_pair x) {
    V coarse = gs_exactly(x.low >> 8);
    V fine = (gs_exactly((x.low & 255) << 8 | (x.high & 255)) + (T)0.5) * (T)0x1p-16;
    V radius = gs_sqrt(2 * gs_log1p((((T)0x1p24 - coarse) - fine) / (coarse + fine)));
    V turn = (gs_exactly(x.high >> 8) - (T)0x1p23) + (T)0.5;
    return radius * gs_sin(turn * (T)(3.141592653589793 * 0x1p-24));
}

#endif

#endif
