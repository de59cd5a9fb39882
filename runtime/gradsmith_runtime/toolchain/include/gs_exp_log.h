/* Exponentials, logarithms and what is built on them. Include gs_math.h, not this. */
#ifndef GS_EXP_LOG_H
#define GS_EXP_LOG_H

#include "gs_polynomial.h"

/* x = n ln 2 + r, with |r| <= ln 2 / 2. */
typedef struct {
    V n, r;
    gs_bits exponent; /* n + bias in the low bits */
} gs_exp_parts;

GS_INLINE gs_exp_parts gs_split_exp(V x, int bias) {
    V rounder = gs_splat(GS_ROUNDER + (T)bias);
    V shifted = gs_fma(x, gs_splat(GS_LOG2_E), rounder);
    V n = shifted - rounder;
    V r = gs_fma(n, gs_splat(-GS_LN2_LOW), gs_fma(n, gs_splat(-GS_LN2_HIGH), x));
    return GS_NEW(gs_exp_parts){n, r, (gs_bits)shifted};
}

/* x * 2^(exponent - 2 * GS_EXPONENT_BIAS). Two factors reach the subnormals and infinity. */
GS_INLINE V gs_scale(V x, gs_bits exponent) {
    gs_bits half = exponent >> 1;
    return x * (V)(half << GS_FRACTION_BITS) * (V)((exponent - half) << GS_FRACTION_BITS);
}

GS_INLINE V gs_reduced_expm1(V r) { return gs_fma(r * r, GS_POLYNOMIAL(gs_exp_terms, r), r); }

/* From this x down, the power of two has no bit set. So a result of 0, as of a masked score, does not
 * come from an underflow, which is slow. */
#define GS_EXP_FLOOR(bias) ((T)-(bias) * GS_LN2)

/* exp(x) * 2^shift, which may be finite where exp(x) is not. */
GS_INLINE V gs_shifted_exp(V x, int shift) {
    const int bias = 2 * GS_EXPONENT_BIAS + shift;
    gs_exp_parts parts = gs_split_exp(gs_clamp(x, GS_EXP_FLOOR(bias), GS_EXP_LIMIT), bias);
    return gs_scale(1 + gs_reduced_expm1(parts.r), parts.exponent);
}

GS_INLINE V gs_exp(V x) { return gs_shifted_exp(x, 0); }

/* exp(-|x|) = scale (1 + excess) GS_HEADROOM. With no overflow to fear, one power of two is enough. */
typedef struct {
    V scale, excess;
} gs_decay_parts;

#define GS_HEADROOM (1 / GS_INTEGRAL / GS_INTEGRAL)

GS_INLINE gs_decay_parts gs_split_decay(V x) {
    const int bias = GS_EXPONENT_BIAS + 2 * GS_FRACTION_BITS;
    V exponent = gs_at_least((V)((gs_bits)x | GS_SIGN_BIT), gs_splat(GS_EXP_FLOOR(bias)));
    gs_exp_parts parts = gs_split_exp(exponent, bias);
    return GS_NEW(gs_decay_parts){(V)(parts.exponent << GS_FRACTION_BITS), gs_reduced_expm1(parts.r)};
}

/* exp(-|x|), to the same bits as gs_exp. */
GS_INLINE V gs_decay(V x) {
    gs_decay_parts parts = gs_split_decay(x);
    return gs_fma(parts.scale, parts.excess, parts.scale) * GS_HEADROOM;
}

/* expm1(-|x|). Beside gs_decay of the same x it costs three instructions. */
GS_INLINE V gs_drop(V x) {
    gs_decay_parts parts = gs_split_decay(x);
    V scale = parts.scale * GS_HEADROOM;
    return gs_fma(scale, parts.excess, scale - 1);
}

GS_INLINE V gs_expm1(V x) {
    /* Work with half the result, because 2^n overflows before exp(x) does. */
    gs_exp_parts parts =
        gs_split_exp(gs_clamp(x, -GS_FRACTION_BITS, GS_EXPM1_LIMIT), GS_EXPONENT_BIAS - 1);
    V scale = (V)(parts.exponent << GS_FRACTION_BITS);
    V half = gs_fma(scale, gs_reduced_expm1(parts.r), scale - (T)0.5);
    return gs_where(gs_abs(x) < 2 * GS_SMALLEST_NORMAL, x, half + half);
}

/* x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
typedef struct {
    V n, f;
} gs_log_parts;

/* The biased n of a positive normal x. The offset moves the carry from 2 down to sqrt(2). */
GS_INLINE gs_bits gs_nearest_exponent(V x) {
    gs_bits offset = (gs_bits)gs_splat(1) - (gs_bits)gs_splat(GS_SQRT_HALF);
    return ((gs_bits)x + offset) >> GS_FRACTION_BITS;
}

/* Converts through the bits, because AVX2 has no conversion from 64-bit integers. */
GS_INLINE V gs_unbias(gs_bits exponent) {
    return (V)(exponent | (gs_bits)gs_splat(GS_INTEGRAL)) - (GS_INTEGRAL + GS_EXPONENT_BIAS);
}

/* x / 2^n for a biased n. Unless n is 0, both x and the result must be normal. */
GS_INLINE V gs_remove_exponent(V x, gs_bits exponent) {
    return (V)((gs_bits)x - ((exponent - GS_EXPONENT_BIAS) << GS_FRACTION_BITS));
}

GS_INLINE gs_log_parts gs_split_log(V x) {
    M subnormal = x < GS_SMALLEST_NORMAL;
    V normal = gs_where(subnormal, x * GS_INTEGRAL, x);
    gs_bits exponent = gs_nearest_exponent(normal);
    V n = gs_unbias(exponent) - gs_zero_where(~subnormal, gs_splat(GS_FRACTION_BITS));
    return GS_NEW(gs_log_parts){n, gs_remove_exponent(normal, exponent) - 1};
}

/* log(1 + f) = 2 atanh(s) for s = f / (2 + f). Since 2s = f - sf, the leading term is exact. */
GS_INLINE V gs_log_series(const T *terms, int count, V f) {
    V s = f / (2 + f);
    V z = s * s;
    return gs_fma(s, gs_fma(z, gs_polynomial(terms, count, z), -f), f);
}

GS_INLINE V gs_reduced_log1p(V f) { return gs_log_series(gs_log_terms, GS_COUNT(gs_log_terms), f); }

/* log(1 + f) for f in [0, 1], which needs no reduction and has no special cases. */
GS_INLINE V gs_unit_log1p(V f) {
    return gs_log_series(gs_unit_log_terms, GS_COUNT(gs_unit_log_terms), f);
}

/* A logarithm of x, given its value for positive finite x. */
GS_INLINE V gs_log_special_cases(V x, V logarithm) {
    logarithm = gs_where(x < GS_INFINITY, logarithm, x);
    return gs_nan_where(x < 0, gs_where(x == 0, gs_splat(-GS_INFINITY), logarithm));
}

GS_INLINE V gs_log(V x) {
    gs_log_parts parts = gs_split_log(x);
    return gs_log_special_cases(x, gs_fma(parts.n, gs_splat(GS_LN2), gs_reduced_log1p(parts.f)));
}

GS_INLINE V gs_log2(V x) {
    gs_log_parts parts = gs_split_log(x);
    return gs_log_special_cases(x, gs_fma(gs_reduced_log1p(parts.f), gs_splat(GS_LOG2_E), parts.n));
}

GS_INLINE V gs_log10(V x) {
    gs_log_parts parts = gs_split_log(x);
    /* Adding the exact large term last makes powers of ten come out whole. */
    V low = gs_fma(gs_reduced_log1p(parts.f), gs_splat(GS_LOG10_E), parts.n * GS_LOG10_2_LOW);
    return gs_log_special_cases(x, gs_fma(parts.n, gs_splat(GS_LOG10_2_HIGH), low));
}

GS_INLINE V gs_log1p(V x) {
    V sum = 1 + x;
    gs_bits exponent = gs_nearest_exponent(sum);
    /* f = x / 2^n + (1 / 2^n - 1) keeps the bits that the sum lost. 4 / 2^n is always normal. */
    V offset = gs_fma(gs_remove_exponent(gs_splat(4), exponent), gs_splat(0.25), gs_splat(-1));
    V f = gs_remove_exponent(x, exponent) + offset;
    V logarithm = gs_fma(gs_unbias(exponent), gs_splat(GS_LN2), gs_reduced_log1p(f));
    return gs_log_special_cases(sum, (V)((gs_bits)logarithm | gs_sign_bit(x)));
}

/* log(x) for positive finite x, with a dozen more bits than a V holds. */
GS_INLINE gs_pair gs_extended_log(V x) {
    gs_log_parts parts = gs_split_log(x);
    gs_pair divisor = gs_ordered_sum(gs_splat(2), parts.f);
    V s = parts.f / divisor.high;
    gs_pair back = gs_exact_product(s, divisor.high);
    V residual = gs_fma(-s, divisor.low, (parts.f - back.high) - back.low);

    /* 2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2); only the last term can afford rounding. */
    gs_pair square = gs_exact_product(s, s);
    gs_pair cube = gs_exact_product(square.high, s);
    gs_pair cubic = gs_exact_product(cube.high, gs_splat(GS_TWO_THIRDS));
    V low = gs_fma(gs_fma(square.low, s, cube.low), gs_splat(GS_TWO_THIRDS), cubic.low);
    low = gs_fma(cube.high, gs_splat(GS_TWO_THIRDS_LOW), low);
    /* The error in s times the slope of 2 atanh(s) simplifies to this. */
    low += residual / (1 + s);
    low = gs_fma(parts.n, gs_splat(GS_LN2_LOW), low);

    gs_pair series = gs_ordered_sum(s + s, cubic.high);
    gs_pair total = gs_ordered_sum(parts.n * GS_LN2_HIGH, series.high);
    low += series.low + total.low;
    low = gs_fma(cube.high * square.high, GS_POLYNOMIAL(gs_pow_log_terms, square.high), low);
    return gs_ordered_sum(total.high, low);
}

/* exp(high + low), close enough before its last rounding that exact results come out exact. */
GS_INLINE V gs_extended_exp(V high, V low) {
    V x = gs_clamp(high, -GS_EXP_LIMIT, GS_EXP_LIMIT);
    low = gs_zero_where(x != high, low);
    gs_exp_parts parts = gs_split_exp(x, 2 * GS_EXPONENT_BIAS);
    gs_pair r = gs_ordered_sum(gs_fma(parts.n, gs_splat(-GS_LN2_HIGH), x),
                               gs_fma(parts.n, gs_splat(-GS_LN2_LOW), low));
    gs_pair linear = gs_ordered_sum(gs_splat(1), r.high);
    V curve = gs_fma(r.high, GS_POLYNOMIAL(gs_pow_exp_terms, r.high), gs_splat(0.5));
    V rest = gs_fma(r.high * r.high, curve, gs_fma(r.low, linear.high, linear.low));
    return gs_scale(linear.high + rest, parts.exponent);
}

GS_INLINE V gs_pow(V x, V y) {
    V size = gs_abs(x);
    gs_pair logarithm = gs_extended_log(size);
    gs_pair product = gs_exact_product(y, gs_log_special_cases(size, logarithm.high));
    V power = gs_extended_exp(product.high, gs_fma(y, logarithm.low, product.low));

    M whole = gs_round(y) == y;
    M odd = whole & (gs_round(y * (T)0.5) != y * (T)0.5);
    power = gs_flip_sign(power, gs_sign_bit(x) & (gs_bits)odd);
    power = gs_nan_where((x < 0) & (size < GS_INFINITY) & ~whole, power);
    M one = (y == 0) | (x == 1) | ((x == -1) & (gs_abs(y) == GS_INFINITY));
    return gs_where(one, gs_splat(1), power);
}

GS_INLINE V gs_logaddexp(V x, V y) {
    V larger = gs_at_least(x, y);
    /* exp magnifies the rounding error of the difference, so carry that along. */
    gs_pair gap = gs_exact_sum(gs_at_most(y, x), -larger);
    V decay = gs_decay(gs_zero_where(x == y, gap.high));
    V correction = gs_zero_where(~(gs_abs(gap.low) < 1), gap.low);
    return larger + gs_unit_log1p(gs_fma(decay, correction, decay));
}

/* The next five take an exponential that their derivatives need too. */

/* decay = exp(-|x|) */
GS_INLINE V gs_sigmoid(V x, V decay) {
    V reciprocal = 1 / (1 + decay);
    return gs_where_negative(x, decay, gs_splat(1)) * reciprocal;
}

/* sigmoid(x) * sigmoid(-x), for decay = exp(-|x|) */
GS_INLINE V gs_sigmoid_slope(V decay) {
    V reciprocal = 1 / (1 + decay);
    return decay * reciprocal * reciprocal;
}

/* decay = exp(-|x|) */
GS_INLINE V gs_softplus(V x, V decay) { return gs_at_least(x, gs_splat(0)) + gs_unit_log1p(decay); }

/* drop = expm1(-|2x|) */
GS_INLINE V gs_tanh(V x, V drop) { return gs_copysign(drop / (2 + drop), x); }

/* decay = exp(-x^2) */
GS_INLINE V gs_erf(V x, V decay) {
    V size = gs_abs(x);
    V near = gs_fma(size, GS_POLYNOMIAL(gs_erf_terms, x * x), size);
    V far = gs_fma(decay, GS_POLYNOMIAL(gs_erf_tail_terms, 1 / (size + GS_ERF_POLE)), gs_splat(1));
    return gs_flip_sign(gs_where_negative(size - GS_ERF_SPLIT, near, far), gs_sign_bit(x));
}

GS_INLINE V gs_erfc(V x) {
    V size = gs_at_most(gs_abs(x), gs_splat(GS_ERFC_LIMIT)); /* the tail is 0 from there on */
    /* exp would magnify the rounding of the square by as much as the square itself. */
    gs_pair square = gs_exact_product(size, size);
    gs_pair divisor = gs_exact_sum(gs_splat(1), size + size);
    V rough = gs_extended_exp(-square.high, -square.low) / divisor.high;
    V t = size / (size + GS_ERF_POLE);
    V excess = gs_fma(t, GS_POLYNOMIAL(gs_erfc_terms, t - (T)0.5), -divisor.low / divisor.high);
    V tail = gs_fma(rough, excess, rough);
    return gs_where(x < 0, 2 - tail, tail);
}

GS_INLINE V gs_sinh(V x) {
    V size = gs_abs(x), z = x * x;
    V half = gs_shifted_exp(size, -1);
    V near = gs_fma(size * z, GS_POLYNOMIAL(gs_sinh_terms, z), size);
    V far = half - (T)0.25 / half;
    return gs_flip_sign(gs_where(size < GS_SINH_SPLIT, near, far), gs_sign_bit(x));
}

GS_INLINE V gs_cosh(V x) {
    V half = gs_shifted_exp(gs_abs(x), -1);
    return half + (T)0.25 / half;
}

/* log(1 + excess), or log(2 size) where size is so large that squaring it might overflow. */
GS_INLINE V gs_inverse_hyperbolic(V size, V excess) {
    M huge = size > GS_INTEGRAL;
    return gs_log1p(gs_where(huge, size, excess)) + gs_zero_where(~huge, gs_splat(GS_LN2));
}

GS_INLINE V gs_asinh(V x) {
    V size = gs_abs(x), z = x * x;
    V excess = size + z / (1 + gs_sqrt(1 + z));
    return gs_flip_sign(gs_inverse_hyperbolic(size, excess), gs_sign_bit(x));
}

GS_INLINE V gs_acosh(V x) {
    V t = x - 1;
    return gs_nan_where(x < 1, gs_inverse_hyperbolic(x, t + gs_sqrt(gs_fma(t, t, t + t))));
}

GS_INLINE V gs_atanh(V x) {
    V size = gs_abs(x);
    return gs_flip_sign((T)0.5 * gs_log1p((size + size) / (1 - size)), gs_sign_bit(x));
}

#endif
