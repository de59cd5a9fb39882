/* Reading and writing an array's elements, one for each lane: the first few lanes at evenly spaced
 * offsets, or those of a mask at any. No other lane touches memory. A whole vector takes a plain
 * load, because the CPU prefetches better for that than for one with a mask. */
#ifndef GS_ACCESS_H
#define GS_ACCESS_H

#include "gs_integers.h"

#if defined(__has_feature)
#define GS_HAS_FEATURE __has_feature
#else
#define GS_HAS_FEATURE(name) 0
#endif

/* AddressSanitizer does not see the instructions that take a mask. */
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__) && !GS_HAS_FEATURE(address_sanitizer)
#define GS_HAS_MASKED_MOVES 1
#else
#define GS_HAS_MASKED_MOVES 0
#endif

/* It may lie outside the array, where C allows no pointer arithmetic. */
#define GS_ADDRESS(data, offset) ((void *)((uintptr_t)(data) + (uintptr_t)(offset) * sizeof *(data)))
#define GS_MOVED(data, offset) ((__typeof__(*(data)) *)GS_ADDRESS(data, offset))

/* A double for each lane. A vector type wider than a register would be kept in memory. */
typedef double gs_doubles __attribute__((vector_size(GS_VECTOR_BYTES)));
typedef T gs_half_of_reals __attribute__((vector_size(GS_VECTOR_BYTES / GS_HALVES)));
typedef struct {
    gs_doubles half[GS_HALVES];
} gs_wide;
typedef union {
    V whole;
    gs_half_of_reals half[GS_HALVES];
} gs_halves;

GS_INLINE gs_wide gs_as_wide(V x) {
    gs_wide wide;
#if GS_LANES == 8 && GS_IS_FLOAT && !defined(__clang__)
    GS_FOR_HALVES(h) wide.half[h] = __builtin_ia32_cvtps2pd256(((gs_halves){x}).half[h]);
#else
    GS_FOR_HALVES(h) wide.half[h] = __builtin_convertvector(((gs_halves){x}).half[h], gs_doubles);
#endif
    return wide;
}

GS_INLINE V gs_from_wide(gs_wide wide) {
    gs_half_of_reals a = __builtin_convertvector(wide.half[0], gs_half_of_reals);
    gs_half_of_reals b = __builtin_convertvector(wide.half[GS_HALVES - 1], gs_half_of_reals);
#if GS_HALVES == 1
    return (void)b, a;
#elif GS_LANES == 8
    return (V){a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
#else
    return (V){a[0], a[1], b[0], b[1]};
#endif
}

GS_INLINE gs_wide gs_wide_sum(gs_wide wide, V x) {
    GS_FOR_HALVES(h) wide.half[h] += gs_as_wide(x).half[h];
    return wide;
}

GS_INLINE gs_wide gs_wide_product(gs_wide wide, V x) {
    GS_FOR_HALVES(h) wide.half[h] *= gs_as_wide(x).half[h];
    return wide;
}

typedef double gs_unaligned_doubles __attribute__((vector_size(GS_VECTOR_BYTES), aligned(8), may_alias));

GS_INLINE gs_wide gs_load_wide(const double *from) {
    gs_wide wide;
    GS_FOR_HALVES(h) wide.half[h] = ((const gs_unaligned_doubles *)from)[h];
    return wide;
}

GS_INLINE void gs_store_wide(double *to, gs_wide wide) {
    GS_FOR_HALVES(h) ((gs_unaligned_doubles *)to)[h] = wide.half[h];
}

typedef float gs_floats __attribute__((vector_size(GS_LANES * 4), aligned(4), may_alias));

GS_INLINE V gs_fetch_whole_double(const double *from) { return gs_from_wide(gs_load_wide(from)); }
GS_INLINE void gs_put_whole_double(double *to, V x) { gs_store_wide(to, gs_as_wide(x)); }
GS_INLINE V gs_fetch_whole_float(const float *from) { return __builtin_convertvector(*(const gs_floats *)from, V); }
GS_INLINE void gs_put_whole_float(float *to, V x) { *(gs_floats *)to = __builtin_convertvector(x, gs_floats); }

#define GS_ACCESS_REALS(type)                                                                      \
    GS_CALLED V gs_gather_some_##type(const type *data, I at, M mask, V fill) {                    \
        GS_FOR_LANES(lane) if (mask[lane]) fill[lane] = (T)data[gs_lane(at, lane)];                \
        return fill;                                                                               \
    }                                                                                              \
    GS_INLINE V gs_gather_##type(const type *data, I at, M mask, V fill) {                         \
        if (!GS_LIKELY(gs_all(mask))) return gs_gather_some_##type(data, at, mask, fill);          \
        _Pragma("GCC unroll 8") GS_FOR_LANES(lane) fill[lane] = (T)data[gs_lane(at, lane)];        \
        return fill;                                                                               \
    }                                                                                              \
    GS_CALLED V gs_fetch_spaced_##type(const type *data, int64_t first, int64_t stride, M mask) {  \
        V x = {0};                                                                                 \
        if (!gs_all(mask)) return gs_gather_some_##type(data, gs_ramp(first, stride), mask, x);    \
        _Pragma("GCC unroll 8") GS_FOR_LANES(lane) x[lane] = (T)data[first + lane * stride];       \
        return x;                                                                                  \
    }                                                                                              \
    GS_INLINE V gs_fetch_some_##type(const type *data, int64_t first, int64_t stride, M mask) {    \
        if (GS_HAS_MASKED_MOVES && stride == 1 && sizeof(type) == sizeof(T))                       \
            return gs_load_masked(GS_ADDRESS(data, first), mask);                                  \
        if (GS_HAS_MASKED_MOVES && stride == 2 && sizeof(type) == sizeof(T))                       \
            return gs_load_alternate(GS_ADDRESS(data, first), mask);                               \
        if (GS_HAS_MASKED_MOVES && GS_IS_FLOAT && stride == 1 && sizeof(type) > sizeof(T))         \
            return gs_load_narrowed(GS_ADDRESS(data, first), mask);                                \
        return gs_fetch_spaced_##type(data, first, stride, mask);                                  \
    }                                                                                              \
    GS_INLINE V gs_fetch_##type(const type *data, int64_t first, int64_t stride, int64_t lanes) {  \
        if (stride == 1 && GS_LIKELY(lanes == GS_LANES)) return gs_fetch_whole_##type(data + first);\
        return gs_fetch_some_##type(data, first, stride, gs_first_lanes(lanes));                   \
    }                                                                                              \
    GS_INLINE V gs_fetch_padded_##type(const type *data, int64_t first, int64_t stride,            \
                                       int64_t lanes, int64_t subscript, int64_t step,             \
                                       int64_t length, V fill) {                                   \
        int64_t whole = lanes == GS_LANES && stride == 1 && step == 1 ? length - GS_LANES + 1 : 0; \
        if (GS_LIKELY(gs_is_within(subscript, gs_maximum_int(whole, 0))))                          \
            return gs_fetch_whole_##type(data + first);                                             \
        if (step == 1 && !gs_is_within(subscript + GS_LANES - 1, length + GS_LANES - 1))           \
            return fill;                                                                           \
        M mask = gs_first_lanes(lanes) & gs_lanes_within(subscript, step, length);                 \
        return gs_where(mask, gs_fetch_some_##type(data, first, stride, mask), fill);              \
    }                                                                                              \
    GS_CALLED void gs_put_spaced_##type(type *data, int64_t first, int64_t stride, int64_t lanes,  \
                                        V x) {                                                     \
        for (int lane = 0; lane < lanes; lane++) data[first + lane * stride] = (type)x[lane];      \
    }                                                                                              \
    /* In pieces, since a store with a mask is slow on AMD's cores. */                             \
    GS_INLINE void gs_put_first_##type(type *to, int64_t lanes, V x) {                             \
        type all[GS_LANES], *from = all;                                                           \
        gs_put_whole_##type(all, x);                                                               \
        _Pragma("GCC unroll 3") for (int piece = GS_LANES / 2; piece; piece /= 2)                  \
            if (lanes & piece)                                                                     \
                __builtin_memcpy(to, from, piece * sizeof(type)), to += piece, from += piece;      \
    }                                                                                              \
    GS_INLINE void gs_put_##type(type *data, int64_t first, int64_t stride, int64_t lanes, V x) {  \
        if (stride == 1 && GS_LIKELY(lanes == GS_LANES))                                           \
            gs_put_whole_##type(data + first, x);                                                  \
        else if (stride == 1)                                                                      \
            gs_put_first_##type(data + first, lanes, x);                                           \
        else                                                                                       \
            gs_put_spaced_##type(data, first, stride, lanes, x);                                   \
    }

#define GS_ACCESS_INTEGERS(type, name)                                                             \
    GS_CALLED I gs_gather_##name(const type *data, I at, M mask, I fill) {                         \
        GS_FOR_LANES(lane) if (mask[lane]) gs_lane(fill, lane) = data[gs_lane(at, lane)];          \
        return fill;                                                                               \
    }                                                                                              \
    GS_INLINE I gs_fetch_##name(const type *data, int64_t first, int64_t stride, int64_t lanes) {  \
        typedef type piece __attribute__((vector_size(GS_HALF * sizeof(type))));                   \
        I x = {0};                                                                                 \
        if (stride != 1 || !GS_LIKELY(lanes == GS_LANES))                                          \
            return gs_gather_##name(data, gs_ramp(first, stride), gs_first_lanes(lanes), x);       \
        GS_FOR_HALVES(h) {                                                                         \
            piece part;                                                                            \
            __builtin_memcpy(&part, data + first + h * GS_HALF, sizeof part);                      \
            x.half[h] = __builtin_convertvector(part, gs_half);                                    \
        }                                                                                          \
        return x;                                                                                  \
    }                                                                                              \
    GS_CALLED void gs_put_##name(type *data, int64_t first, int64_t stride, int64_t lanes, I x) {  \
        for (int lane = 0; lane < lanes; lane++) data[first + lane * stride] = gs_lane(x, lane);   \
    }

#if GS_HAS_MASKED_MOVES
/* A 64-bit lane's mask is that of its two 32-bit halves. */
typedef int gs_mask_256 __attribute__((vector_size(32)));
#define gs_load_masked(from, mask) ((V)__builtin_ia32_maskloadps256(from, (gs_mask_256)(mask)))

/* Doubles, where T is float. */
GS_INLINE V gs_load_narrowed(const double *from, M mask) {
    gs_wide wide;
    GS_FOR_HALVES(h) {
        const void *half = GS_ADDRESS(from, h * GS_HALF);
        wide.half[h] = (gs_doubles)gs_load_masked(half, gs_widen(mask).half[h]);
    }
    return gs_from_wide(wide);
}

/* Every second element, as a strided window reads. */
GS_INLINE V gs_load_alternate(const T *from, M mask) {
#if GS_LANES == 8
    M low = GS_SHUFFLE(mask, (M){0}, 0, 8, 1, 9, 2, 10, 3, 11);
    M high = GS_SHUFFLE(mask, (M){0}, 4, 12, 5, 13, 6, 14, 7, 15);
#define GS_EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#else
    M low = GS_SHUFFLE(mask, (M){0}, 0, 4, 1, 5), high = GS_SHUFFLE(mask, (M){0}, 2, 6, 3, 7);
#define GS_EVEN_LANES 0, 2, 4, 6
#endif
    V first = gs_load_masked((const void *)from, low);
    V second = gs_load_masked(GS_ADDRESS(from, GS_LANES), high);
    return GS_SHUFFLE(first, second, GS_EVEN_LANES);
}
#else
#define gs_load_alternate(from, mask) gs_splat(0)
#define gs_load_masked(from, mask) gs_splat(0)
#define gs_load_narrowed(from, mask) gs_splat(0)
#endif

GS_ACCESS_REALS(float)
GS_ACCESS_REALS(double)
#if GS_IS_FLOAT
#define GS_OF_REALS(name, data) _Generic(*(data), float: name##_float, double: name##_double)
#else /* A recurrence without a layout may compute in integers. */
#define gs_fetch_whole_T gs_load
#define gs_put_whole_T gs_store
GS_ACCESS_REALS(T)
#define GS_OF_REALS(name, data) name##_T
#endif
GS_ACCESS_INTEGERS(int64_t, int64)
GS_ACCESS_INTEGERS(int32_t, int32)
GS_ACCESS_INTEGERS(uint8_t, bool)

#define GS_OF_INTEGERS(name, data)                                                                 \
    _Generic(*(data), int64_t: name##_int64, int32_t: name##_int32, uint8_t: name##_bool)

#define gs_fetch(data, ...) GS_OF_REALS(gs_fetch, data)(data, __VA_ARGS__)
#define gs_fetch_padded(data, ...) GS_OF_REALS(gs_fetch_padded, data)(data, __VA_ARGS__)
#define gs_gather(data, ...) GS_OF_REALS(gs_gather, data)(data, __VA_ARGS__)
#define gs_put(data, ...) GS_OF_REALS(gs_put, data)(data, __VA_ARGS__)
#define gs_fetch_each(data, ...) GS_OF_INTEGERS(gs_fetch, data)(data, __VA_ARGS__)
#define gs_gather_each(data, ...) GS_OF_INTEGERS(gs_gather, data)(data, __VA_ARGS__)
#define gs_put_each(data, ...) GS_OF_INTEGERS(gs_put, data)(data, __VA_ARGS__)

/* Merging terms into the totals of a tile, lane by lane, since several may land on one. */

typedef enum { GS_MERGE_SUM, GS_MERGE_PROD, GS_MERGE_MAX, GS_MERGE_MIN, GS_MERGE_LOGSUMEXP } gs_merging;

GS_INLINE double gs_merged(gs_merging kind, double total, double x) {
    if (kind == GS_MERGE_SUM) return total + x;
    if (kind == GS_MERGE_PROD) return total * x;
    double top = x != x || (kind == GS_MERGE_MIN ? x < total : x > total) ? x : total;
    if (kind != GS_MERGE_LOGSUMEXP || !__builtin_isfinite(top)) return top;
    return top + __builtin_log1p(__builtin_exp(-__builtin_fabs(total - x)));
}

GS_INLINE int64_t gs_merged_int(gs_merging kind, int64_t total, int64_t x) {
    if (kind == GS_MERGE_SUM) return total + x;
    return kind == GS_MERGE_MIN ? gs_minimum_int(total, x) : gs_maximum_int(total, x);
}

GS_CALLED void gs_merge_at(double *totals, I at, M mask, V x, gs_merging kind) {
    GS_FOR_LANES(lane)
        if (mask[lane]) totals[gs_lane(at, lane)] = gs_merged(kind, totals[gs_lane(at, lane)], x[lane]);
}

GS_CALLED void gs_merge_each_at(int64_t *totals, I at, M mask, I x, gs_merging kind) {
    GS_FOR_LANES(lane) {
        int64_t *total = GS_ADDRESS(totals, gs_lane(at, lane));
        if (mask[lane]) *total = gs_merged_int(kind, *total, gs_lane(x, lane));
    }
}

#if GS_IS_FLOAT
GS_CALLED void gs_add_spaced(double *totals, int64_t first, int64_t stride, M mask, V x) {
    _Pragma("GCC unroll 8") GS_FOR_LANES(lane) if (mask[lane]) totals[first + lane * stride] += x[lane];
}

/* A tile has a vector of room at each end, so the lanes outside the mask can add 0. */
GS_INLINE void gs_merge(double *totals, int64_t first, int64_t stride, M mask, V x, gs_merging kind) {
    if (kind != GS_MERGE_SUM) {
        gs_merge_at(totals, gs_ramp(first, stride), mask, x, kind);
    } else if (stride != 1) {
        gs_add_spaced(totals, first, stride, mask, x);
    } else if (gs_any(mask)) {
        gs_store_wide(totals + first, gs_wide_sum(gs_load_wide(totals + first), gs_zero_where(~mask, x)));
    }
}
#endif

#define gs_merge_each(totals, first, stride, ...) gs_merge_each_at(totals, gs_ramp(first, stride), __VA_ARGS__)

#endif
