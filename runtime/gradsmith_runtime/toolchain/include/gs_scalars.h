/* The 64-bit integers of indexed formulas, one at a time. They follow Python until they wrap.
 * Dividing by 0 and shifting by a negative count give 0. */
#ifndef GS_SCALARS_H
#define GS_SCALARS_H

#include <stdbool.h>

#include "gs_vector.h"

#define GS_LARGEST_INT 0x1p53

/* CUDA has no -fwrapv. */
GS_INLINE int64_t gs_add_int(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
GS_INLINE int64_t gs_subtract_int(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
GS_INLINE int64_t gs_multiply_int(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
GS_INLINE int64_t gs_negative_int(int64_t a) { return gs_subtract_int(0, a); }

GS_INLINE int64_t gs_abs_int(int64_t a) { return a < 0 ? gs_negative_int(a) : a; }
GS_INLINE int64_t gs_minimum_int(int64_t a, int64_t b) { return a < b ? a : b; }
GS_INLINE int64_t gs_maximum_int(int64_t a, int64_t b) { return a > b ? a : b; }
GS_INLINE int64_t gs_bitwise_and_int(int64_t a, int64_t b) { return a & b; }
GS_INLINE int64_t gs_bitwise_or_int(int64_t a, int64_t b) { return a | b; }
GS_INLINE int64_t gs_bitwise_xor_int(int64_t a, int64_t b) { return a ^ b; }
GS_INLINE bool gs_is_within(int64_t a, int64_t length) { return (uint64_t)a < (uint64_t)length; }

GS_INLINE int64_t gs_shift_left_int(int64_t a, int64_t count) {
    return gs_is_within(count, 64) ? (int64_t)((uint64_t)a << count) : 0;
}

GS_INLINE int64_t gs_shift_right_int(int64_t a, int64_t count) {
    return count < 0 ? 0 : a >> gs_minimum_int(count, 63);
}

GS_INLINE int64_t gs_floor_divide_int(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return gs_multiply_int(a, b);
    return a / b - (a % b != 0 && (a ^ b) < 0);
}

GS_INLINE int64_t gs_remainder_int(int64_t a, int64_t b) {
    if (b > 0 && gs_is_within(a, b)) return a;
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

#if GS_IS_FLOAT
GS_INLINE int64_t gs_int(T x) {
    return (int64_t)(x > GS_LARGEST_INT ? GS_LARGEST_INT : x > -GS_LARGEST_INT ? x : -GS_LARGEST_INT);
}

/* gs_int of each lane, as reals. */
GS_INLINE V gs_whole(V x) {
    V limit = gs_splat(GS_LARGEST_INT);
    return gs_trunc(gs_where(x > -limit, gs_at_most(x, limit), -limit)) + 0;
}
#else
#define gs_int(x) ((int64_t)(x))
#define gs_whole(x) (x)
#endif

#endif
