/* The vector layer on a GPU, where each thread is one lane. So the math functions are the CPU's own.
 * Compile with exactly one of GS_FLOAT32, GS_FLOAT64, GS_INT32 and GS_INT64, and without contraction. */
#ifndef GS_VECTOR_H
#define GS_VECTOR_H

#include "gs_device.h"
#include "gs_variant.h"

#if defined(GS_FLOAT32)
typedef float T;
#elif defined(GS_FLOAT64)
typedef double T;
#elif defined(GS_INT32)
typedef int32_t T;
#else
typedef int64_t T;
#endif

#if defined(GS_FLOAT32) || defined(GS_INT32)
#define GS_ELEMENT_BITS 32
typedef int32_t gs_signed;
typedef uint32_t gs_unsigned;
#else
#define GS_ELEMENT_BITS 64
typedef int64_t gs_signed;
typedef uint64_t gs_unsigned;
#endif

#if defined(GS_FLOAT32) || defined(GS_FLOAT64)
#define GS_IS_FLOAT 1
typedef T gs_wrapping;
#else
#define GS_IS_FLOAT 0
typedef gs_unsigned gs_wrapping;
#endif

#define GS_LANES 1

#define GS_OPERATOR(symbol, As)                                                                    \
    friend GS_METHOD gs_lane operator symbol(gs_lane a, gs_lane b) { return (E)((As)a.x symbol (As)b.x); }
#define GS_COMPARISON(symbol)                                                                      \
    friend GS_METHOD gs_lane<gs_signed, gs_unsigned> operator symbol(gs_lane a, gs_lane b) {       \
        return -(gs_signed)(a.x symbol b.x);                                                       \
    }

/* It behaves as gcc's vectors do: a comparison gives a mask, and a cast keeps the bits. Sums and
 * products are taken in `Wrapping`. */
template <class E, class Wrapping> struct gs_lane {
    E x;

    gs_lane() = default;
    GS_METHOD gs_lane(E value) : x(value) {}
    template <class F, class G> GS_METHOD explicit gs_lane(gs_lane<F, G> other) { memcpy(&x, &other.x, sizeof x); }
    GS_METHOD E &operator[](int) { return x; }
    GS_METHOD E operator[](int) const { return x; }
    GS_METHOD gs_lane operator-() const { return (E)-(Wrapping)x; }
    GS_METHOD gs_lane operator~() const { return ~x; }
    GS_METHOD gs_lane operator<<(int count) const { return (E)((Wrapping)x << count); }
    GS_METHOD gs_lane operator>>(int count) const { return x >> count; }
    GS_METHOD gs_lane &operator+=(gs_lane other) { return *this = *this + other; }
    GS_METHOD gs_lane &operator-=(gs_lane other) { return *this = *this - other; }
    GS_METHOD gs_lane &operator*=(gs_lane other) { return *this = *this * other; }
    GS_METHOD gs_lane &operator^=(gs_lane other) { return *this = *this ^ other; }
    GS_METHOD gs_lane &operator>>=(int count) { return *this = *this >> count; }
    GS_OPERATOR(+, Wrapping)
    GS_OPERATOR(-, Wrapping)
    GS_OPERATOR(*, Wrapping)
    GS_OPERATOR(/, E)
    GS_OPERATOR(%, gs_signed)
    GS_OPERATOR(&, gs_unsigned)
    GS_OPERATOR(|, gs_unsigned)
    GS_OPERATOR(^, gs_unsigned)
    GS_COMPARISON(<)
    GS_COMPARISON(<=)
    GS_COMPARISON(>)
    GS_COMPARISON(>=)
    GS_COMPARISON(==)
    GS_COMPARISON(!=)
};

typedef gs_lane<T, gs_wrapping> V;
typedef gs_lane<gs_signed, gs_unsigned> M;
typedef gs_lane<gs_unsigned, gs_unsigned> gs_bits;

#define gs_const(number) gs_splat((T)(number))
#define GS_INF ((double)gs_bits_float(0x7f800000))
#define GS_NAN ((double)gs_bits_float(0x7fc00000))

GS_INLINE V gs_splat(T x) { return x; }
GS_INLINE M gs_splat_mask(bool truth) { return -(gs_signed)truth; }
GS_INLINE V gs_where(M mask, V yes, V no) { return mask.x ? yes.x : no.x; }
GS_INLINE bool gs_any(M mask) { return mask.x; }

#if GS_IS_FLOAT

#if defined(GS_FLOAT32)
#define GS_LIBM(name) name##f
#define GS_FRACTION_BITS 23
#define GS_EXPONENT_BIAS 127
#define GS_SMALLEST_NORMAL 0x1p-126f
#else
#define GS_LIBM(name) name
#define GS_FRACTION_BITS 52
#define GS_EXPONENT_BIAS 1023
#define GS_SMALLEST_NORMAL 0x1p-1022
#endif

#define GS_INFINITY ((T)GS_INF)
#define GS_SIGN_BIT ((gs_unsigned)1 << (GS_ELEMENT_BITS - 1))
#define GS_FRACTION_MASK (((gs_unsigned)1 << GS_FRACTION_BITS) - 1)
#define GS_INTEGRAL ((T)((gs_unsigned)1 << GS_FRACTION_BITS))
#define GS_HAS_FMA 1

GS_INLINE V gs_abs(V x) { return GS_LIBM(fabs)(x.x); }
GS_INLINE gs_bits gs_sign_bit(V x) { return (gs_bits)x & GS_SIGN_BIT; }
GS_INLINE V gs_flip_sign(V x, gs_bits sign_bit) { return (V)((gs_bits)x ^ sign_bit); }
GS_INLINE V gs_copysign(V magnitude, V sign) { return GS_LIBM(copysign)(magnitude.x, sign.x); }
GS_INLINE V gs_nan_where(M mask, V x) { return gs_where(mask, gs_const(GS_NAN), x); }
GS_INLINE V gs_zero_where(M mask, V x) { return gs_where(mask, 0, x); }
GS_INLINE V gs_where_negative(V test, V yes, V no) { return gs_where((M)test < 0, yes, no); }
GS_INLINE V gs_sign(V x) { return gs_nan_where(x != x, gs_zero_where(x == 0, gs_copysign(1, x))); }
GS_INLINE V gs_at_most(V x, V limit) { return gs_where(limit < x, limit, x); }
GS_INLINE V gs_at_least(V x, V limit) { return gs_where(limit > x, limit, x); }
GS_INLINE V gs_minimum(V a, V b) { return gs_nan_where(b != b, gs_at_most(a, b)); }
GS_INLINE V gs_maximum(V a, V b) { return gs_nan_where(b != b, gs_at_least(a, b)); }
GS_INLINE V gs_fma(V a, V b, V c) { return GS_LIBM(fma)(a.x, b.x, c.x); }
GS_INLINE V gs_sqrt(V x) { return GS_LIBM(sqrt)(x.x); }
GS_INLINE V gs_round(V x) { return GS_LIBM(rint)(x.x); }
GS_INLINE V gs_floor(V x) { return GS_LIBM(floor)(x.x); }
GS_INLINE V gs_ceil(V x) { return GS_LIBM(ceil)(x.x); }
GS_INLINE V gs_trunc(V x) { return GS_LIBM(trunc)(x.x); }

#else /* integers */

GS_INLINE V gs_abs(V x) { return gs_where(x < 0, -x, x); }
GS_INLINE V gs_sign(V x) { return (x < 0) - (x > 0); }
GS_INLINE V gs_minimum(V a, V b) { return gs_where(a < b, a, b); }
GS_INLINE V gs_maximum(V a, V b) { return gs_where(a > b, a, b); }
GS_INLINE V gs_round(V x) { return x; }
GS_INLINE V gs_floor(V x) { return x; }
GS_INLINE V gs_ceil(V x) { return x; }
GS_INLINE V gs_trunc(V x) { return x; }

#endif

#endif
