/* The logarithm of the gamma function, and its derivatives. Include gs_math.h, not this. */
#ifndef GS_GAMMA_H
#define GS_GAMMA_H

#include "gs_exp_log.h"
#include "gs_special_coefficients.h"
#include "gs_trig.h"

/* lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2 */
GS_INLINE V gs_stirling_rest(V x) {
    V t = 1 / x;
    return t * GS_POLYNOMIAL(gs_stirling_terms, t * t);
}

/* For x from -3/4 up. */
GS_LONG V gs_unreflected_lgamma(V x) {
    /* gamma(x) is gamma(2 + r) times or over at most two factors, with r from -3/4 to 1/4. */
    V whole = gs_round(x + (T)0.25), r = x - whole;
    V factors = gs_where(whole == 4, (x - 1) * (x - 2), x - 1);
    factors = gs_where(whole == 2, gs_splat(1), factors);
    factors = gs_where(whole < 2, gs_where(whole == 1, x, gs_abs(x * (1 + x))), factors);
    M far = ~(whole < 5);
    V logarithm = gs_log(gs_where(far, x, factors));
    V near = gs_fma(r, GS_POLYNOMIAL(gs_lgamma_terms, r + (T)0.25),
                    gs_where(whole < 2, 0 - logarithm, logarithm));
    V rest = (GS_HALF_LOG_TWO_PI - (T)0.5) + gs_stirling_rest(x);
    return gs_where(far, gs_fma(x - (T)0.5, logarithm - 1, rest), near);
}

GS_LONG V gs_lgamma(V x) {
    M reflected = x < (T)-0.75;
    V y = gs_unreflected_lgamma(gs_where(reflected, -x, x));
    if (!gs_any(reflected)) return y;
    V mirrored = -gs_log(gs_abs(x * gs_half_turns(x).sine) * (GS_TWO_OVER_PI / 2)) - y;
    return gs_where(reflected, gs_where(gs_round(x) == x, gs_splat(GS_INFINITY), mirrored), y);
}

GS_LONG V gs_digamma(V x) {
    M reflected = x < 0;
    V z = gs_where(reflected, 1 - x, x), t = 1 / z;
    /* digamma(r) = digamma(1 + r) - 1 / r */
    V r = gs_where(z < 1, z, z - 1), from_root = (r - GS_DIGAMMA_ROOT) - GS_DIGAMMA_ROOT_LOW;
    V near = gs_fma(from_root, GS_POLYNOMIAL(gs_digamma_terms, r - (T)0.5),
                    gs_zero_where(z >= 1, -t));
    V far = gs_fma(t, gs_fma(t, GS_POLYNOMIAL(gs_digamma_tail_terms, t - (T)0.25), gs_splat(-0.5)),
                   gs_log(z));
    V y = gs_where(z < 2, near, far);
    if (!gs_any(reflected)) return y;
    gs_phase phase = gs_half_turns(x);
    V mirrored = y - 2 * GS_HALF_PI * phase.cosine / phase.sine;
    return gs_where(reflected, gs_nan_where(phase.sine == 0, mirrored), y);
}

GS_LONG gs_pair gs_log_factorial(V n) {
    gs_pair product = {gs_splat(1), gs_splat(0)};
    if (gs_any(n > 20)) {
        gs_pair logarithm = gs_extended_log(n);
        product = gs_exact_product(n + (T)0.5, logarithm.high);
        V low = gs_fma(n + (T)0.5, logarithm.low, product.low);
        gs_pair lead = gs_ordered_sum(product.high, -n);
        gs_pair total = gs_ordered_sum(lead.high, GS_HALF_LOG_TWO_PI + gs_stirling_rest(n));
        return GS_NEW(gs_pair){total.high, total.low + lead.low + low};
    }
    for (V k = gs_splat(2); gs_any(k <= n); k += 1) {
        gs_pair next = gs_exact_product(product.high, k);
        product = GS_NEW(gs_pair){next.high, gs_fma(product.low, k, next.low)};
    }
    gs_pair logarithm = gs_extended_log(product.high);
    return GS_NEW(gs_pair){logarithm.high, logarithm.low + product.low / product.high};
}

/* exp(log_scale) / x^power, which may be in range where neither part is. */
GS_LONG V gs_over_power(gs_pair log_scale, gs_pair x, V power) {
    gs_pair logarithm = gs_extended_log(x.high);
    gs_pair product = gs_exact_product(-power, gs_log_special_cases(x.high, logarithm.high));
    gs_pair total = gs_exact_sum(log_scale.high, product.high);
    V low = gs_fma(-power, logarithm.low + x.low / x.high, product.low + log_scale.low);
    return gs_extended_exp(total.high, total.low + low);
}

/* The sum of n! / (x + k)^(n + 1) over k from `first` up, by Euler and Maclaurin's formula. */
GS_LONG V gs_inverse_powers(V n, V x, V first) {
    V k = first + GS_DIRECT_TERMS, t = 1 / (x + k), series = gs_splat(0);
    V rising = n + 2 * GS_COUNT(gs_bernoulli_terms);
    for (int index = GS_COUNT(gs_bernoulli_terms) - 1; index >= 0; index--, rising -= 2)
        series = gs_fma(series, rising * t * ((rising + 1) * t), gs_splat(gs_bernoulli_terms[index]));
    /* Where the series diverges, the tail is too small to count. */
    V tail = gs_clamp(gs_fma(t, gs_fma(series, (n + 1) * t, gs_splat(0.5)), 1 / n),
                      GS_SMALLEST_NORMAL, 2);
    if (gs_any(n > 2)) {
        gs_pair scale = gs_log_factorial(n);
        V total = tail * gs_over_power(scale, gs_exact_sum(x, k), n);
        for (int left = GS_DIRECT_TERMS; left; left--)
            total += gs_over_power(scale, gs_exact_sum(x, k -= 1), n + 1);
        return total;
    }
    V total = tail * gs_where(n == 1, t, 2 * t * t);
    for (int left = GS_DIRECT_TERMS; left; left--) {
        V base = x + (k -= 1);
        total += gs_where(n == 1, 1 / base, 2 / (base * base)) / base;
    }
    return total;
}

/* n is whole, and the same in every lane. */
GS_LONG V gs_polygamma(V n, V x) {
    if (!gs_any(n > 0)) return gs_nan_where(n < 0, gs_digamma(x));
    M reflected = x < 0, is_even = gs_round(n * (T)0.5) == n * (T)0.5;
    gs_bits sign = (gs_bits)is_even & GS_SIGN_BIT;
    V offset = gs_where(reflected, x - gs_round(x), x), gap = gs_abs(offset);
    V total = gs_inverse_powers(n, gap, gs_splat(0));
    if (!gs_any(reflected)) return gs_flip_sign(total, sign);
    /* Sum over all poles on both sides of x, and take away those that gamma lacks. */
    V both = total + gs_flip_sign(gs_inverse_powers(n, -gap, gs_splat(1)), sign);
    both = gs_zero_where(is_even & (gap == (T)0.5), gs_where(total == GS_INFINITY, total, both));
    V lacking = gs_flip_sign(gs_inverse_powers(n, gs_abs(x), gs_splat(1)), sign);
    both = gs_flip_sign(both, sign & (gs_bits)(offset < 0));
    V mirrored = gs_where(gs_abs(both) == GS_INFINITY, both, both - lacking);
    return gs_flip_sign(gs_where(reflected, mirrored, total), sign);
}

#endif
