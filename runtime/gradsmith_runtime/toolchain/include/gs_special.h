/* Special functions other than those of gamma. Include gs_math.h, not this.
 *
 * An order n is whole, and the same in every lane. A name with two underscores belongs to a
 * primitive that only derivatives call.
 */
#ifndef GS_SPECIAL_H
#define GS_SPECIAL_H

#include "gs_exp_log.h"
#include "gs_special_coefficients.h"
#include "gs_trig.h"

/* A term this much smaller than its sum ends a series. */
#define GS_NEGLIGIBLE ((T)0.125 / GS_INTEGRAL)

GS_INLINE V gs_xlogy(V x, V y) { return gs_zero_where((x == 0) & (y == y), x * gs_log(y)); }

/* The normal distribution */

GS_LONG V gs_erfinv(V x) {
    V w = -gs_log((1 - x) * (1 + x));
    V ratio = GS_POLYNOMIAL(gs_erfinv_terms, w - (T)3.125);
    if (gs_any(w > (T)6.25)) {
        V s = gs_sqrt(w);
        V tail = gs_where(s < 4, GS_POLYNOMIAL(gs_erfinv_tail_terms, s - (T)3.25),
                          GS_POLYNOMIAL(gs_erfinv_end_terms, s - 5));
        ratio = gs_where(w > (T)6.25, gs_where(w == GS_INFINITY, w, tail), ratio);
    }
    return x * ratio;
}

/* (1 + size) ndtr(-size) exp(size^2 / 2), which stays between 0.39 and 0.53. */
GS_INLINE V gs_scaled_normal_tail(V size) {
    return GS_POLYNOMIAL(gs_normal_tail_terms, (T)0.5 - 4 / (size + 4));
}

/* exp(-x^2 / 2), without magnifying the rounding of the square. */
GS_INLINE V gs_bell(V x) {
    gs_pair square = gs_exact_product(x, (T)-0.5 * x);
    return gs_extended_exp(square.high, square.low);
}

GS_LONG V gs_log_ndtr(V x) {
    V size = gs_abs(x), scaled = gs_scaled_normal_tail(size) / (1 + size);
    V left = gs_fma(x, (T)-0.5 * x, gs_log(scaled));
    return gs_where(x < 0, left, gs_log1p(-(scaled * gs_bell(x))));
}

/* The density over the distribution function: the slope of log_ndtr. */
GS_LONG V gs__inverse_mills(V x) {
    V size = gs_abs(x), scaled = gs_scaled_normal_tail(size), bell = gs_bell(x);
    V right = bell * GS_NORMAL_PEAK / (1 - bell * scaled / (1 + size));
    return gs_where(x < 0, (1 + size) * (GS_NORMAL_PEAK / scaled), right);
}

/* Laplace's fraction n / (-x + (n + 1) / (-x + ...)). Above -2 it is too slow, and gives NaN. */
GS_LONG V gs__mills_fraction(V n, V x) {
    V size = gs_at_least(-x, gs_splat(2)), root = gs_sqrt(n) + (T)(0.4 * GS_FRACTION_BITS) / size;
    V depth = gs_ceil(root * root) + 8, fraction = gs_splat(0);
    V deepest = gs_splat(0);
    while (gs_any(deepest < depth)) deepest += 8;
    for (V k = deepest; gs_any(k >= n); k -= 1)
        fraction = gs_zero_where(k > depth, k / (size + fraction));
    return gs_nan_where(~(x <= -2), fraction);
}

/* Modified Bessel functions, times exp(-|x|) */

GS_LONG V gs_i0e(V x) {
    V size = gs_abs(x), z = x * x;
    V near = gs_fma(z, GS_POLYNOMIAL(gs_i0_terms, z), gs_splat(1)) * gs_decay(x);
    V far = GS_POLYNOMIAL(gs_i0e_tail_terms, GS_BESSEL_SPLIT / size - (T)0.5) / gs_sqrt(size);
    return gs_where(size < GS_BESSEL_SPLIT, near, far);
}

GS_LONG V gs_i1e(V x) {
    V size = gs_abs(x), z = x * x;
    V near = size * gs_fma(z, GS_POLYNOMIAL(gs_i1_terms, z), gs_splat(0.5)) * gs_decay(x);
    V far = GS_POLYNOMIAL(gs_i1e_tail_terms, GS_BESSEL_SPLIT / size - (T)0.5) / gs_sqrt(size);
    return gs_flip_sign(gs_where(size < GS_BESSEL_SPLIT, near, far), gs_sign_bit(x));
}

/* The n-th derivative of i0e, or of i1e. At 0 it is the mean of the limits from both sides.
 *
 * For x > 0, that of i0e is (-1)^n A(n), where A(n) is the mean of u^n exp(-xu) over
 * u = 1 - cos(angle). That of i1e is (-1)^n (A(n) - A(n + 1)). Both series below are those of A(n),
 * whose terms are positive, and `weight` makes the difference term by term. */
GS_LONG V gs_bessel_derivative(V n, V x, int is_i1e) {
    V size = gs_abs(x), limit = (T)(0.4 * GS_FRACTION_BITS) + (T)1.5 * n, one = gs_splat(1);
    M far = size > limit;
    V near_size = gs_zero_where(far, size), decay = gs_decay(near_size);
    V t = gs_zero_where(~far, 1 / size);
    V term = gs_where(far, GS_NORMAL_PEAK / gs_sqrt(size), decay);
    gs_bits sign = {0};
    for (V k = one; gs_any(k <= n); k += 1, sign ^= GS_SIGN_BIT)
        term *= (k - (T)0.5) * gs_where(far, t, 2 / k);
    V total = gs_splat(0), plain = total;
    for (V k = gs_splat(0); gs_any(term > 0); k += 1) {
        V inverse = 1 / (n + k + 1), rise = (n + k + (T)0.5) * t;
        V weight = is_i1e ? gs_where(far, 1 - rise, (k - n) * inverse) : one;
        total = gs_fma(term, weight, total);
        plain += term;
        V ratio = gs_where(far, (T)0.5 * rise, 2 * near_size * inverse) * ((k + (T)0.5) / (k + 1));
        M is_done = (term <= plain * GS_NEGLIGIBLE) | (far & (ratio > 1));
        term = gs_zero_where(is_done, term * ratio);
    }
    gs_bits is_odd = is_i1e ? sign ^ GS_SIGN_BIT : sign;
    total = gs_flip_sign(total * decay, sign ^ (is_odd & gs_sign_bit(x)));
    return gs_zero_where((x == 0) & (is_odd != 0), total);
}

GS_INLINE V gs__i0e_derivative(V n, V x) { return gs_bessel_derivative(n, x, 0); }

GS_INLINE V gs__i1e_derivative(V n, V x) { return gs_bessel_derivative(n, x, 1); }

/* sin(pi x) / (pi x) */

GS_LONG V gs_sinc(V x) {
    V ratio = gs_half_turns(x).sine / (2 * GS_HALF_PI * x) + 0;
    return gs_where(gs_abs(x) < 1 / GS_INTEGRAL, gs_splat(1), ratio);
}

/* With f(k) the k-th derivative of sin(z) / z, z f(k) + k f(k - 1) is that of sin(z). This is
 * stable upward while k < |z|, and downward from there on. */
GS_LONG V gs__sinc_derivative(V n, V x) {
    const T pi = 2 * GS_HALF_PI;
    gs_phase phase = gs_half_turns(x);
    V z = pi * x, inverse = 1 / z, up = phase.sine * inverse, scale = gs_splat(1);
    for (V k = gs_splat(1); gs_any(k <= n); k += 1) {
        phase = GS_NEW(gs_phase){phase.cosine, -phase.sine};
        up = (phase.sine - k * up) * inverse;
        scale *= pi;
    }
    M near = gs_abs(z) < n + 1;
    if (!gs_any(near)) return up * scale;
    /* The downward steps, unrolled into a series from its largest term on. */
    V down = gs_splat(0), factor = gs_zero_where(~near, 1 / (n + 1));
    V least = factor * GS_NEGLIGIBLE * gs_at_most(gs_abs(z), gs_splat(1));
    for (V k = n + 2; gs_any(factor != 0); k += 1) {
        phase = GS_NEW(gs_phase){phase.cosine, -phase.sine};
        down = gs_fma(factor, phase.sine, down);
        factor = gs_zero_where(~(gs_abs(factor) > least), factor * (z * (-1 / k)));
    }
    return gs_where(near, down, up) * scale;
}

#endif
