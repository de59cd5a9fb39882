/* Elementary functions on vectors, within 4 ULP with or without FMA, and special ones within 8.
 *
 * A lane's result never depends on the other lanes. Link with libm: remainders and huge angles
 * call it.
 */
#ifndef GS_MATH_H
#define GS_MATH_H

#include "gs_vector.h"

#if GS_IS_FLOAT

#include "gs_exp_log.h"
#include "gs_gamma.h"
#include "gs_special.h"
#include "gs_trig.h"

GS_INLINE V gs_rsqrt(V x) { return 1 / gs_sqrt(x); }

GS_INLINE V gs_hypot(V x, V y) {
    V a = gs_abs(x), b = gs_abs(y);
    /* Divide by a power of two near the larger, so that its square stays in range. */
    V larger = gs_clamp(gs_at_least(a, b), GS_SMALLEST_NORMAL, 1 / GS_SMALLEST_NORMAL);
    gs_bits scale = (gs_bits)larger & ~GS_FRACTION_MASK;
    V inverse = (V)(2 * (gs_bits)gs_splat(1) - scale);
    V u = a * inverse, v = b * inverse;
    V length = gs_sqrt(gs_fma(u, u, v * v)) * (V)scale;
    return gs_where((a == GS_INFINITY) | (b == GS_INFINITY), gs_splat(GS_INFINITY), length);
}

GS_INLINE V gs_truncated_remainder(V a, V b) {
    for (int lane = 0; lane < GS_LANES; lane++) a[lane] = GS_LIBM(fmod)(a[lane], b[lane]);
    return a;
}

GS_INLINE V gs_remainder(V a, V b) {
    V rest = gs_truncated_remainder(a, b);
    return gs_copysign(gs_where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest), b);
}

/* Not floor(a / b), which is one too high when the quotient rounds up to an integer. */
GS_INLINE V gs_floor_divide(V a, V b) {
    V rest = gs_truncated_remainder(a, b);
    V quotient = (a - rest) / b;
    quotient = gs_where((rest != 0) & ((rest < 0) ^ (b < 0)), quotient - 1, quotient);
    V whole = gs_floor(quotient);
    whole = gs_where(quotient - whole > (T)0.5, whole + 1, whole);
    V plain = a / b;
    return gs_where(b == 0, plain, gs_copysign(whole, plain));
}

#else /* integers */

/* Dividing by 0 traps, and so does dividing the lowest integer by -1. */
GS_INLINE V gs_safe_divisor(V b) { return gs_where((b == 0) | (b == -1), gs_splat(1), b); }

GS_INLINE V gs_remainder(V a, V b) {
    V rest = a % gs_safe_divisor(b);
    return gs_where((rest != 0) & ((rest ^ b) < 0), rest + b, rest);
}

GS_INLINE V gs_floor_divide(V a, V b) {
    V divisor = gs_safe_divisor(b);
    V quotient = a / divisor;
    V rest = a - quotient * divisor;
    quotient = gs_where((rest != 0) & ((rest ^ b) < 0), quotient - 1, quotient);
    return gs_where(divisor == b, quotient, a * b);
}

GS_INLINE V gs_pow(V base, V exponent) {
    M negative = exponent < 0;
    /* Only 1 and -1 survive a negative exponent, and for them only its parity matters. */
    V power = gs_where(negative & (base != 1) & (base != -1), gs_splat(0), gs_splat(1));
    gs_bits left = (gs_bits)gs_where(negative, exponent & 1, exponent);
    for (; gs_any(left != 0); left >>= 1) {
        power = gs_where((left & 1) != 0, power * base, power);
        base *= base;
    }
    return power;
}

#endif

#endif
