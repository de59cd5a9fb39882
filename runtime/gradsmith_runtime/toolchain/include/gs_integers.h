/* The 64-bit integers of indexed formulas, one for each lane (`_each`). */
#ifndef GS_INTEGERS_H
#define GS_INTEGERS_H

#include "gs_scalars.h"

#define GS_LIKELY(test) __builtin_expect(!!(test), 1)
#define GS_UNLIKELY(test) __builtin_expect(!!(test), 0)
#define GS_CALLED static __attribute__((noinline, unused))
#define GS_FOR_LANES(lane) for (int lane = 0; lane < GS_LANES; lane++)

/* With float32, the integers of one vector of lanes take two registers. */
#define GS_HALVES (64 / GS_ELEMENT_BITS)
#define GS_HALF (GS_LANES / GS_HALVES)
#define GS_FOR_HALVES(h) _Pragma("GCC unroll 2") for (int h = 0; h < GS_HALVES; h++)

typedef int64_t gs_half __attribute__((vector_size(GS_VECTOR_BYTES)));
typedef struct {
    gs_half half[GS_HALVES];
} I;

#define gs_lane(x, lane) ((x).half[(lane) / GS_HALF][(lane) % GS_HALF])

#if defined(__clang__)
#define GS_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define GS_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (M){__VA_ARGS__})
#endif

GS_INLINE I gs_widen(M x) {
#if GS_HALVES == 1
    return (I){{(gs_half)x}};
#elif GS_LANES == 8
    return (I){{(gs_half)GS_SHUFFLE(x, x >> 31, 0, 8, 1, 9, 2, 10, 3, 11),
                (gs_half)GS_SHUFFLE(x, x >> 31, 4, 12, 5, 13, 6, 14, 7, 15)}};
#else
    return (I){{(gs_half)GS_SHUFFLE(x, x >> 31, 0, 4, 1, 5), (gs_half)GS_SHUFFLE(x, x >> 31, 2, 6, 3, 7)}};
#endif
}

GS_INLINE M gs_narrow(I x) {
#if GS_HALVES == 1
    return (M)x.half[0];
#elif GS_LANES == 8
    return GS_SHUFFLE((M)x.half[0], (M)x.half[1], 0, 2, 4, 6, 8, 10, 12, 14);
#else
    return GS_SHUFFLE((M)x.half[0], (M)x.half[1], 0, 2, 4, 6);
#endif
}

GS_INLINE bool gs_all(M mask) { return !gs_any(~mask); }

GS_INLINE M gs_lane_numbers(void) {
    static const gs_signed numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    M x;
    __builtin_memcpy(&x, numbers, sizeof x);
    return x;
}

GS_INLINE I gs_ramp(int64_t first, int64_t stride) {
    I x = gs_widen(gs_lane_numbers());
    GS_FOR_HALVES(h) x.half[h] = first + stride * x.half[h];
    return x;
}

#define GS_HALFWISE(name, result)                                                                  \
    GS_INLINE I name(I x, I y) {                                                                   \
        GS_FOR_HALVES(h) {                                                                         \
            gs_half a = x.half[h], b = y.half[h];                                                  \
            x.half[h] = (gs_half)(result);                                                         \
        }                                                                                          \
        return x;                                                                                  \
    }
GS_HALFWISE(gs_add_each, a + b)
GS_HALFWISE(gs_subtract_each, a - b)
GS_HALFWISE(gs_multiply_each, a * b)
GS_HALFWISE(gs_bitwise_and_each, a & b)
GS_HALFWISE(gs_bitwise_or_each, a | b)
GS_HALFWISE(gs_bitwise_xor_each, a ^ b)
GS_HALFWISE(gs_minimum_each, b ^ ((a ^ b) & (gs_half)(a < b)))
GS_HALFWISE(gs_maximum_each, b ^ ((a ^ b) & (gs_half)(a > b)))
GS_HALFWISE(gs_wide_less, a < b)
GS_HALFWISE(gs_wide_equal, a == b)

#define GS_LANEWISE(name, of_one)                                                                  \
    GS_CALLED I name(I a, I b) {                                                                   \
        GS_FOR_LANES(lane) gs_lane(a, lane) = of_one(gs_lane(a, lane), gs_lane(b, lane));          \
        return a;                                                                                  \
    }
GS_LANEWISE(gs_large_floor_divide, gs_floor_divide_int)
GS_LANEWISE(gs_shift_left_each, gs_shift_left_int)
GS_LANEWISE(gs_shift_right_each, gs_shift_right_int)

GS_INLINE I gs_negative_each(I x) { return gs_subtract_each(gs_ramp(0, 0), x); }
GS_INLINE I gs_invert_each(I x) { return gs_bitwise_xor_each(gs_ramp(-1, 0), x); }
GS_INLINE I gs_abs_each(I x) { return gs_maximum_each(x, gs_negative_each(x)); }
GS_INLINE M gs_less_each(I a, I b) { return gs_narrow(gs_wide_less(a, b)); }
GS_INLINE M gs_less_equal_each(I a, I b) { return ~gs_less_each(b, a); }
GS_INLINE M gs_equal_each(I a, I b) { return gs_narrow(gs_wide_equal(a, b)); }
GS_INLINE M gs_not_equal_each(I a, I b) { return ~gs_equal_each(a, b); }

GS_INLINE M gs_within_each(I x, int64_t length) {
    return gs_less_each(gs_ramp(-1, 0), x) & gs_less_each(x, gs_ramp(length, 0));
}

GS_INLINE I gs_floor_divide_each(I a, I b) {
#if GS_IS_FLOAT
    /* Below 2**23, a quotient of floats never rounds up to a whole number. */
    M is_small = gs_within_each(a, 1 << 23) & gs_within_each(b, 1 << 23) & (gs_narrow(b) != 0);
    if (GS_LIKELY(gs_all(is_small))) {
        V quotient = __builtin_convertvector(gs_narrow(a), V) / __builtin_convertvector(gs_narrow(b), V);
        return gs_widen(__builtin_convertvector(quotient, M));
    }
#endif
    return gs_large_floor_divide(a, b);
}

GS_INLINE I gs_remainder_each(I a, I b) {
    I rest = gs_subtract_each(a, gs_multiply_each(gs_floor_divide_each(a, b), b));
    return gs_bitwise_and_each(rest, gs_widen(gs_not_equal_each(b, gs_ramp(0, 0))));
}

GS_INLINE I gs_where_each(M mask, I yes, I no) {
    I change = gs_bitwise_and_each(gs_widen(mask), gs_bitwise_xor_each(yes, no));
    return gs_bitwise_xor_each(no, change);
}

GS_CALLED I gs_large_int_each(V x) {
    I whole;
    GS_FOR_LANES(lane) gs_lane(whole, lane) = gs_int(x[lane]);
    return whole;
}

GS_INLINE I gs_int_each(V x) {
#if GS_IS_FLOAT
    if (GS_LIKELY(gs_all(gs_abs(x) < (T)0x1p31))) return gs_widen(__builtin_convertvector(x, M));
#endif
    return gs_large_int_each(x);
}

GS_CALLED V gs_large_as_reals(I x) {
    V reals;
    GS_FOR_LANES(lane) reals[lane] = (T)gs_lane(x, lane);
    return reals;
}

GS_INLINE V gs_as_reals(I x) {
    M low = gs_narrow(x);
    if (GS_LIKELY(gs_all(gs_equal_each(gs_widen(low), x)))) return __builtin_convertvector(low, V);
    return gs_large_as_reals(x);
}

/* Tests of an integer that is `first` in the first lane, and grows by 1 or by `stride`. */

GS_INLINE M gs_first_lanes(uint64_t count) {
    static const gs_signed lanes[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    M mask;
    __builtin_memcpy(&mask, lanes + 8 - (count < GS_LANES ? count : GS_LANES), sizeof mask);
    return mask;
}

GS_INLINE int64_t gs_lanes_left(int64_t first, int64_t stop) {
    return (uint64_t)(stop - first) < GS_LANES ? stop - first : GS_LANES;
}

GS_INLINE M gs_lanes_less(int64_t first, int64_t limit) {
    return gs_first_lanes(first < limit ? (uint64_t)limit - (uint64_t)first : 0);
}

GS_INLINE M gs_lanes_less_equal(int64_t first, int64_t limit) {
    return gs_lanes_less(first, limit + (limit < INT64_MAX));
}

GS_INLINE M gs_ramp_less(int64_t a, int64_t a_stride, int64_t b, int64_t b_stride) {
    if (a_stride == 1 && b_stride == 0) return gs_lanes_less(a, b);
    if (a_stride == 0 && b_stride == 1) return ~gs_lanes_less_equal(b, a);
    return gs_less_each(gs_ramp(a, a_stride), gs_ramp(b, b_stride));
}

GS_INLINE M gs_ramp_less_equal(int64_t a, int64_t a_stride, int64_t b, int64_t b_stride) {
    return ~gs_ramp_less(b, b_stride, a, a_stride);
}

GS_INLINE M gs_lanes_within(int64_t first, int64_t stride, int64_t length) {
    if (stride == 2)
        length = (length + 1 - (first & 1)) >> 1, first >>= 1;
    else if (stride != 1)
        return gs_within_each(gs_ramp(first, stride), length);
    return gs_lanes_less(first, length) & ~gs_lanes_less(first, 0);
}

#endif
