/* The vector layer under every kernel: T is an element, V a vector of them, M a mask.
 *
 * Compile with exactly one of GS_FLOAT32, GS_FLOAT64, GS_INT32 and GS_INT64 defined, and with
 * -fwrapv -fno-math-errno -fno-trapping-math -ffp-contract=off. The intrinsics headers are left
 * out because they take longer to parse than a kernel takes to compile.
 */
#ifndef GS_VECTOR_H
#define GS_VECTOR_H

#include <stdint.h>

#if defined(GS_FLOAT32) + defined(GS_FLOAT64) + defined(GS_INT32) + defined(GS_INT64) != 1
#error "define exactly one of GS_FLOAT32, GS_FLOAT64, GS_INT32 and GS_INT64"
#endif

#if defined(GS_FLOAT32)
typedef float T;
#elif defined(GS_FLOAT64)
typedef double T;
#elif defined(GS_INT32)
typedef int32_t T;
#else
typedef int64_t T;
#endif

#if defined(GS_FLOAT32) || defined(GS_FLOAT64)
#define GS_IS_FLOAT 1
#else
#define GS_IS_FLOAT 0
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

/* Only passes are written for 64 bytes. Any CPU can run those, slowly, which lets tests do so. */
#if defined(GS_WIDE_VECTORS)
#define GS_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define GS_VECTOR_BYTES 32
#else
#define GS_VECTOR_BYTES 16
#endif

#define GS_LANES (GS_VECTOR_BYTES * 8 / GS_ELEMENT_BITS)
#define GS_INLINE static inline __attribute__((always_inline, unused))

typedef T V __attribute__((vector_size(GS_VECTOR_BYTES)));
typedef gs_signed M __attribute__((vector_size(GS_VECTOR_BYTES)));
/* A vector's bits. Unsigned, because x86 has no arithmetic shift of 64-bit lanes. */
typedef gs_unsigned gs_bits __attribute__((vector_size(GS_VECTOR_BYTES)));

/* GS_X86(sqrt) is the builtin for that instruction at this element size and vector width. */
#if GS_ELEMENT_BITS == 32 && GS_VECTOR_BYTES == 32
#define GS_X86(name) __builtin_ia32_##name##ps256
#elif GS_ELEMENT_BITS == 32
#define GS_X86(name) __builtin_ia32_##name##ps
#elif GS_VECTOR_BYTES == 32
#define GS_X86(name) __builtin_ia32_##name##pd256
#else
#define GS_X86(name) __builtin_ia32_##name##pd
#endif

#if defined(__SSE2__) && defined(__has_builtin) && GS_VECTOR_BYTES <= 32
#define GS_HAS_BUILTIN(builtin) __has_builtin(builtin)
#define GS_HAS_X86(name) GS_HAS_BUILTIN(GS_X86(name))
#else
#define GS_HAS_X86(name) 0
#endif

/* gcc and clang disagree on the builtins of AVX-512, so its instructions are written out. */
#if defined(__AVX512F__) && GS_VECTOR_BYTES == 64
#define GS_HAS_AVX512 1
#else
#define GS_HAS_AVX512 0
#endif

#if GS_ELEMENT_BITS == 32
#define GS_PACKED(instruction) instruction "ps"
#else
#define GS_PACKED(instruction) instruction "pd"
#endif

GS_INLINE V gs_load(const T *source) {
    V x;
    __builtin_memcpy(&x, source, sizeof x);
    return x;
}

GS_INLINE void gs_store(T *target, V x) { __builtin_memcpy(target, &x, sizeof x); }

/* For an aligned target that would leave the cache before it is read. Spares loading it first. */
GS_INLINE void gs_store_past_cache(T *target, V x) {
#if GS_VECTOR_BYTES == 32 || GS_HAS_AVX512
    __asm__("vmovntps %1, %0" : "=m"(*(V *)target) : "v"(x));
#elif defined(__SSE2__) && GS_VECTOR_BYTES == 16
    __asm__("movntps %1, %0" : "=m"(*(V *)target) : "x"(x));
#else
    gs_store(target, x);
#endif
}

GS_INLINE V gs_splat(T x) {
#if GS_LANES == 16
    return (V){x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x};
#elif GS_LANES == 8
    return (V){x, x, x, x, x, x, x, x};
#elif GS_LANES == 4
    return (V){x, x, x, x};
#else
    return (V){x, x};
#endif
}

GS_INLINE M gs_splat_mask(int truth) { return (M){0} - (truth != 0); }

GS_INLINE V gs_where(M mask, V yes, V no) { return (V)((mask & (M)yes) | (~mask & (M)no)); }

GS_INLINE int gs_any(M mask) {
#if GS_IS_FLOAT && GS_HAS_X86(movmsk)
    return GS_X86(movmsk)((V)mask) != 0;
#elif GS_HAS_AVX512
    uint16_t lanes;
    __asm__("vptestmd %1, %1, %0" : "=k"(lanes) : "v"(mask));
    return lanes != 0;
#else
    typedef uint64_t gs_words __attribute__((vector_size(GS_VECTOR_BYTES)));
    uint64_t merged = 0;
    for (int word = 0; word < GS_VECTOR_BYTES / 8; word++) merged |= ((gs_words)mask)[word];
    return merged != 0;
#endif
}

#if GS_IS_FLOAT

#if defined(GS_FLOAT32)
#define GS_LIBM(name) __builtin_##name##f
#define GS_FRACTION_BITS 23
#define GS_EXPONENT_BIAS 127
#define GS_SMALLEST_NORMAL 0x1p-126f
#define GS_NEON_LANES ".4s"
#else
#define GS_LIBM(name) __builtin_##name
#define GS_FRACTION_BITS 52
#define GS_EXPONENT_BIAS 1023
#define GS_SMALLEST_NORMAL 0x1p-1022
#define GS_NEON_LANES ".2d"
#endif

#define GS_INFINITY GS_LIBM(inf)()
#define GS_SIGN_BIT ((gs_unsigned)1 << (GS_ELEMENT_BITS - 1))
#define GS_FRACTION_MASK (((gs_unsigned)1 << GS_FRACTION_BITS) - 1)
/* From here up floats are a whole unit apart, so adding this rounds to an integer. */
#define GS_INTEGRAL ((T)((gs_unsigned)1 << GS_FRACTION_BITS))

#if defined(__FMA__) || defined(__aarch64__)
#define GS_HAS_FMA 1
#else
#define GS_HAS_FMA 0
#endif

#define GS_NEON_UNARY(instruction, x) \
    __asm__(instruction " %0" GS_NEON_LANES ", %1" GS_NEON_LANES : "=w"(x) : "w"(x))

GS_INLINE V gs_abs(V x) { return (V)((gs_bits)x & ~GS_SIGN_BIT); }

GS_INLINE gs_bits gs_sign_bit(V x) { return (gs_bits)x & GS_SIGN_BIT; }

GS_INLINE V gs_flip_sign(V x, gs_bits sign_bit) { return (V)((gs_bits)x ^ sign_bit); }

GS_INLINE V gs_copysign(V magnitude, V sign) {
    return (V)((gs_bits)gs_abs(magnitude) | gs_sign_bit(sign));
}

/* A lane with every bit set is a NaN. */
GS_INLINE V gs_nan_where(M mask, V x) { return (V)(mask | (M)x); }

GS_INLINE V gs_zero_where(M mask, V x) { return (V)(~mask & (M)x); }

/* Chooses by the sign bit of `test`, so -0 and NaN may go either way. */
GS_INLINE V gs_where_negative(V test, V yes, V no) {
#if GS_VECTOR_BYTES == 32
    __asm__(GS_PACKED("vblendv") " %3, %2, %1, %0" : "=x"(no) : "x"(no), "x"(yes), "x"(test));
    return no;
#else
    return gs_where((M)test < 0, yes, no);
#endif
}

GS_INLINE V gs_sign(V x) {
    return gs_nan_where(x != x, gs_zero_where(x == 0, gs_copysign(gs_splat(1), x)));
}

/* The two clamps keep a NaN in x and ignore one in the limit, as one x86 instruction does. */
GS_INLINE V gs_at_most(V x, V limit) {
#if GS_HAS_X86(min)
    return GS_X86(min)(limit, x);
#elif GS_HAS_AVX512
    __asm__(GS_PACKED("vmin") " %2, %1, %0" : "=v"(x) : "v"(limit), "v"(x));
    return x;
#else
    return gs_where(limit < x, limit, x);
#endif
}

GS_INLINE V gs_at_least(V x, V limit) {
#if GS_HAS_X86(max)
    return GS_X86(max)(limit, x);
#elif GS_HAS_AVX512
    __asm__(GS_PACKED("vmax") " %2, %1, %0" : "=v"(x) : "v"(limit), "v"(x));
    return x;
#else
    return gs_where(limit > x, limit, x);
#endif
}

GS_INLINE V gs_minimum(V a, V b) { return gs_nan_where(b != b, gs_at_most(a, b)); }

GS_INLINE V gs_maximum(V a, V b) { return gs_nan_where(b != b, gs_at_least(a, b)); }

/* a * b + c. It rounds twice where GS_HAS_FMA is 0: emulating one rounding is far too slow. */
GS_INLINE V gs_fma(V a, V b, V c) {
#if !GS_HAS_FMA
    return a * b + c;
#elif GS_HAS_X86(vfmadd)
    return GS_X86(vfmadd)(a, b, c);
#elif GS_HAS_AVX512
    __asm__(GS_PACKED("vfmadd213") " %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));
    return a;
#elif defined(__aarch64__)
    __asm__("fmla %0" GS_NEON_LANES ", %1" GS_NEON_LANES ", %2" GS_NEON_LANES
            : "+w"(c)
            : "w"(a), "w"(b));
    return c;
#else
    for (int lane = 0; lane < GS_LANES; lane++) c[lane] = GS_LIBM(fma)(a[lane], b[lane], c[lane]);
    return c;
#endif
}

GS_INLINE V gs_sqrt(V x) {
#if GS_HAS_X86(sqrt)
    x = GS_X86(sqrt)(x);
#elif GS_HAS_AVX512
    __asm__(GS_PACKED("vsqrt") " %0, %0" : "+v"(x));
#elif defined(__aarch64__)
    GS_NEON_UNARY("fsqrt", x);
#else
    for (int lane = 0; lane < GS_LANES; lane++) x[lane] = GS_LIBM(sqrt)(x[lane]);
#endif
    return x;
}

#if defined(__SSE4_1__) && GS_HAS_X86(round)

/* The immediate is the rounding mode, plus 8 to leave the inexact flag alone. */
GS_INLINE V gs_round(V x) { return GS_X86(round)(x, 8); }
GS_INLINE V gs_floor(V x) { return GS_X86(round)(x, 9); }
GS_INLINE V gs_ceil(V x) { return GS_X86(round)(x, 10); }
GS_INLINE V gs_trunc(V x) { return GS_X86(round)(x, 11); }

#elif GS_HAS_AVX512

GS_INLINE V gs_round(V x) { __asm__(GS_PACKED("vrndscale") " $8, %0, %0" : "+v"(x)); return x; }
GS_INLINE V gs_floor(V x) { __asm__(GS_PACKED("vrndscale") " $9, %0, %0" : "+v"(x)); return x; }
GS_INLINE V gs_ceil(V x) { __asm__(GS_PACKED("vrndscale") " $10, %0, %0" : "+v"(x)); return x; }
GS_INLINE V gs_trunc(V x) { __asm__(GS_PACKED("vrndscale") " $11, %0, %0" : "+v"(x)); return x; }

#elif defined(__aarch64__)

GS_INLINE V gs_round(V x) { GS_NEON_UNARY("frintn", x); return x; }
GS_INLINE V gs_floor(V x) { GS_NEON_UNARY("frintm", x); return x; }
GS_INLINE V gs_ceil(V x) { GS_NEON_UNARY("frintp", x); return x; }
GS_INLINE V gs_trunc(V x) { GS_NEON_UNARY("frintz", x); return x; }

#else

GS_INLINE V gs_round(V x) {
    V size = gs_abs(x);
    return gs_where(size < GS_INTEGRAL, gs_copysign((size + GS_INTEGRAL) - GS_INTEGRAL, x), x);
}

GS_INLINE V gs_floor(V x) {
    V nearest = gs_round(x);
    return gs_where(nearest > x, nearest - 1, nearest);
}

GS_INLINE V gs_ceil(V x) { return -gs_floor(-x); }

GS_INLINE V gs_trunc(V x) { return gs_copysign(gs_floor(gs_abs(x)), x); }

#endif

#else /* integers */

GS_INLINE V gs_abs(V x) { return gs_where(x < 0, -x, x); }
GS_INLINE V gs_sign(V x) { return (V)((x < 0) - (x > 0)); }
GS_INLINE V gs_minimum(V a, V b) { return gs_where(a < b, a, b); }
GS_INLINE V gs_maximum(V a, V b) { return gs_where(a > b, a, b); }
GS_INLINE V gs_round(V x) { return x; }
GS_INLINE V gs_floor(V x) { return x; }
GS_INLINE V gs_ceil(V x) { return x; }
GS_INLINE V gs_trunc(V x) { return x; }

#endif

#endif
