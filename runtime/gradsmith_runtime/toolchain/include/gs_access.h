/* Reading and writing an array's elements, one for each lane of a mask. No other lane touches memory,
 * and a read gives 0 there. The offsets are evenly spaced, or with `_at` given one by one. */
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

#define GS_ACCESS_REALS(type)                                                                      \
    typedef type gs_vector_of_##type __attribute__((vector_size(GS_LANES * sizeof(type))));        \
    GS_CALLED V gs_gather_##type(const type *data, I at, M mask) {                                 \
        V x = {0};                                                                                 \
        if (gs_all(mask))                                                                          \
            _Pragma("GCC unroll 8") GS_FOR_LANES(lane) x[lane] = (T)data[gs_lane(at, lane)];       \
        else                                                                                       \
            GS_FOR_LANES(lane) if (mask[lane]) x[lane] = (T)data[gs_lane(at, lane)];               \
        return x;                                                                                  \
    }                                                                                              \
    GS_CALLED V gs_stride_##type(const type *data, int64_t first, int64_t stride, M mask) {        \
        V x = {0};                                                                                 \
        if (gs_all(mask))                                                                          \
            _Pragma("GCC unroll 8") GS_FOR_LANES(lane) x[lane] = (T)data[first + lane * stride];   \
        else                                                                                       \
            GS_FOR_LANES(lane) if (mask[lane]) x[lane] = (T)data[first + lane * stride];           \
        return x;                                                                                  \
    }                                                                                              \
    GS_INLINE V gs_fetch_##type(const type *data, int64_t first, int64_t stride, M mask) {         \
        if (GS_HAS_MASKED_MOVES && stride == 1 && sizeof(type) == sizeof(T))                       \
            return gs_load_masked(GS_ADDRESS(data, first), mask);                                  \
        if (stride != 1 || !gs_all(mask)) return gs_stride_##type(data, first, stride, mask);      \
        gs_vector_of_##type x;                                                                     \
        __builtin_memcpy(&x, data + first, sizeof x);                                              \
        return __builtin_convertvector(x, V);                                                      \
    }                                                                                              \
    GS_CALLED void gs_spaced_##type(type *data, int64_t first, int64_t stride, M mask, V x) {      \
        GS_FOR_LANES(lane) if (mask[lane]) data[first + lane * stride] = (type)x[lane];            \
    }                                                                                              \
    GS_INLINE void gs_put_##type(type *data, int64_t first, int64_t stride, M mask, V x) {         \
        gs_vector_of_##type converted = __builtin_convertvector(x, gs_vector_of_##type);           \
        if (stride == 1 && GS_LIKELY(gs_all(mask)))                                                \
            __builtin_memcpy(data + first, &converted, sizeof converted);                          \
        else if (GS_HAS_MASKED_MOVES && stride == 1 && sizeof(type) == sizeof(T))                  \
            gs_store_masked(GS_ADDRESS(data, first), mask, x);                                     \
        else                                                                                       \
            gs_spaced_##type(data, first, stride, mask, x);                                        \
    }

#define GS_ACCESS_INTEGERS(type, name)                                                             \
    GS_CALLED I gs_gather_##name(const type *data, I at, M mask) {                                 \
        GS_FOR_LANES(lane) gs_lane(at, lane) = mask[lane] ? data[gs_lane(at, lane)] : 0;           \
        return at;                                                                                 \
    }                                                                                              \
    GS_INLINE I gs_fetch_##name(const type *data, int64_t first, int64_t stride, M mask) {         \
        typedef type piece __attribute__((vector_size(GS_HALF * sizeof(type))));                   \
        if (stride != 1 || !gs_all(mask)) return gs_gather_##name(data, gs_ramp(first, stride), mask); \
        I x;                                                                                       \
        GS_FOR_HALVES(h) {                                                                         \
            piece part;                                                                            \
            __builtin_memcpy(&part, data + first + h * GS_HALF, sizeof part);                      \
            x.half[h] = __builtin_convertvector(part, gs_half);                                    \
        }                                                                                          \
        return x;                                                                                  \
    }                                                                                              \
    GS_CALLED void gs_put_##name(type *data, int64_t first, int64_t stride, M mask, I x) {         \
        GS_FOR_LANES(lane) if (mask[lane]) data[first + lane * stride] = (type)gs_lane(x, lane);   \
    }

#if GS_HAS_MASKED_MOVES
/* A 64-bit lane's mask is that of its two 32-bit halves. */
typedef float gs_words_256 __attribute__((vector_size(32)));
typedef int gs_mask_256 __attribute__((vector_size(32)));
#define gs_load_masked(from, mask) ((V)__builtin_ia32_maskloadps256(from, (gs_mask_256)(mask)))
#define gs_store_masked(to, mask, x)                                                               \
    __builtin_ia32_maskstoreps256(to, (gs_mask_256)(mask), (gs_words_256)(x))
#else
#define gs_load_masked(from, mask) gs_splat(0)
#define gs_store_masked(to, mask, x) ((void)0)
#endif

GS_ACCESS_REALS(float)
GS_ACCESS_REALS(double)
GS_ACCESS_INTEGERS(int64_t, int64)
GS_ACCESS_INTEGERS(int32_t, int32)
GS_ACCESS_INTEGERS(uint8_t, bool)

#define GS_OF_REALS(name, data) _Generic(*(data), float: name##_float, double: name##_double)
#define GS_OF_INTEGERS(name, data)                                                                 \
    _Generic(*(data), int64_t: name##_int64, int32_t: name##_int32, uint8_t: name##_bool)

#define gs_fetch(data, ...) GS_OF_REALS(gs_fetch, data)(data, __VA_ARGS__)
#define gs_fetch_at(data, ...) GS_OF_REALS(gs_gather, data)(data, __VA_ARGS__)
#define gs_put(data, ...) GS_OF_REALS(gs_put, data)(data, __VA_ARGS__)
#define gs_fetch_each(data, ...) GS_OF_INTEGERS(gs_fetch, data)(data, __VA_ARGS__)
#define gs_fetch_each_at(data, ...) GS_OF_INTEGERS(gs_gather, data)(data, __VA_ARGS__)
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

/* A tile has a vector of room at each end, so the lanes outside the mask can add 0. */
GS_INLINE void gs_merge(double *totals, int64_t first, int64_t stride, M mask, V x, gs_merging kind) {
    if (stride != 1 || kind != GS_MERGE_SUM) {
        gs_merge_at(totals, gs_ramp(first, stride), mask, x, kind);
    } else if (gs_any(mask)) {
        gs_vector_of_double sums;
        __builtin_memcpy(&sums, totals + first, sizeof sums);
        sums += __builtin_convertvector(gs_zero_where(~mask, x), gs_vector_of_double);
        __builtin_memcpy(totals + first, &sums, sizeof sums);
    }
}

#define gs_merge_each(totals, first, stride, ...) gs_merge_each_at(totals, gs_ramp(first, stride), __VA_ARGS__)

#endif
