/* Arithmetic that the float functions share. Include gs_math.h, not this. */
#ifndef GS_POLYNOMIAL_H
#define GS_POLYNOMIAL_H

#include "gs_vector.h"

/* The math functions are also compiled as CUDA C++, which has no compound literals. */
#if defined(__cplusplus)
#define GS_NEW(type) type
#else
#define GS_NEW(type) (type)
#endif

#include "gs_coefficients.h"

/* For a long function, which the compiler need not inline. Unless it is called, it is not compiled. */
#define GS_LONG static inline __attribute__((const, unused))

#define GS_COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))
#define GS_POLYNOMIAL(coefficients, x) gs_polynomial(coefficients, GS_COUNT(coefficients), x)

/* Given a count, clang unrolls before inlining has made the length known, and keeps a loop. */
#if defined(__CUDACC__)
#define GS_UNROLL _Pragma("unroll")
#elif defined(__clang__)
#define GS_UNROLL _Pragma("clang loop unroll(full)")
#else
#define GS_UNROLL _Pragma("GCC unroll 32")
#endif

/* Adding this rounds a small value of either sign to an integer, and leaves it in the low bits. */
#define GS_ROUNDER ((T)1.5 * GS_INTEGRAL)

/* Horner's rule on the even and the odd terms apart, which halves the dependency chain. */
GS_INLINE V gs_polynomial(const T *coefficients, int count, V x) {
    V square = x * x;
    V leading = gs_splat(coefficients[count - 1]), trailing = gs_splat(coefficients[count - 2]);
    GS_UNROLL
    for (int power = count - 3; power >= 0; power--) {
        V next = gs_fma(leading, square, gs_splat(coefficients[power]));
        leading = trailing;
        trailing = next;
    }
    return gs_fma(leading, x, trailing);
}

GS_INLINE V gs_clamp(V x, T low, T high) {
    return gs_at_most(gs_at_least(x, gs_splat(low)), gs_splat(high));
}

/* The unevaluated sum high + low, for about twice the precision of a V. */
typedef struct {
    V high, low;
} gs_pair;

/* a + b and its rounding error, if a is zero or |a| >= |b|. */
GS_INLINE gs_pair gs_ordered_sum(V a, V b) {
    V sum = a + b;
    return GS_NEW(gs_pair){sum, (a - sum) + b};
}

/* a + b and its rounding error. */
GS_INLINE gs_pair gs_exact_sum(V a, V b) {
    V sum = a + b;
    V from_b = sum - a;
    return GS_NEW(gs_pair){sum, (a - (sum - from_b)) + (b - from_b)};
}

/* a * b and its rounding error. */
GS_INLINE gs_pair gs_exact_product(V a, V b) {
    V product = a * b;
#if GS_HAS_FMA
    return GS_NEW(gs_pair){product, gs_fma(a, b, -product)};
#else
    /* Halves multiply without rounding. Splitting by a mask cannot overflow. */
    const gs_unsigned upper_half = ~(gs_unsigned)0 << (GS_FRACTION_BITS / 2 + 1);
    V a_high = (V)((gs_bits)a & upper_half), a_low = a - a_high;
    V b_high = (V)((gs_bits)b & upper_half), b_low = b - b_high;
    V error = (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low;
    return GS_NEW(gs_pair){product, error};
#endif
}

#endif
