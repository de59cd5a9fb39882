/* What the passes of a formula kernel are written with. */
#ifndef GS_PASSES_H
#define GS_PASSES_H

#if defined(__AVX512F__) && !defined(GS_WIDE_VECTORS)
#define GS_WIDE_VECTORS
#endif

#include "gs_math.h"
#include "gs_variant.h"

#define GS_INF __builtin_inf()
#define GS_NAN __builtin_nan("")

/* Attributes and constants keep full precision until they meet a tensor. */
#if GS_IS_FLOAT
typedef double gs_number;
#define gs_attribute(tile, index) ((tile)->attributes[index].real)
#define GS_LOWEST (-GS_INFINITY)
#define GS_HIGHEST GS_INFINITY
#else
typedef int64_t gs_number;
#define gs_attribute(tile, index) ((tile)->attributes[index].integer)
#define GS_HIGHEST ((T)(~(gs_unsigned)0 >> 1))
#define GS_LOWEST (-GS_HIGHEST - 1)
#endif

#define gs_const(number) gs_splat((T)(number))
#define GS_SLOTS(...) ((const int[]){__VA_ARGS__})

/* Walking along a row */

typedef struct {
    int64_t begin, end; /* at least a vector apart */
} gs_span;

/* One loop runs over the whole vectors of a span, and then again over its remainder, as one vector
 * that overlaps the last. So no loop needs a scalar tail. */
typedef struct {
    int64_t index, end;
    int64_t kept_from; /* the index that has the first place in a gs_kept */
    M fresh;           /* the lanes that no earlier vector covered */
} gs_place;

GS_INLINE gs_place gs_whole_vectors(gs_span span) {
    int64_t end = span.begin + ((span.end - span.begin) & -GS_LANES);
    return (gs_place){span.begin, end, span.begin, gs_splat_mask(1)};
}

GS_INLINE gs_place gs_remainder_vector(gs_place at, gs_span span) {
    static const gs_signed ramp[2 * GS_LANES] = {[GS_LANES ... 2 * GS_LANES - 1] = -1};
    int64_t rest = span.end - at.end;
    if (rest == 0) return at;
    __builtin_memcpy(&at.fresh, ramp + rest, sizeof at.fresh);
    return (gs_place){span.end - GS_LANES, span.end, span.begin + rest - GS_LANES, at.fresh};
}

#define GS_FOR_PARTS(at, span)                                                                     \
    for (gs_place at = gs_whole_vectors(span); at.index < at.end;                                  \
         at = gs_remainder_vector(at, span))
#define GS_ALONG(at) for (; at.index < at.end; at.index += GS_LANES)

#define GS_FOR_VECTORS(at, span) GS_FOR_PARTS(at, span) GS_ALONG(at)
/* The same, unrolled: for a body so light that the loop's own jump would count. */
#define GS_FOR_VECTOR_PAIRS(at, span) GS_FOR_PARTS(at, span) _Pragma("GCC unroll 2") GS_ALONG(at)
#define GS_WHOLE_ROW(tile) ((gs_span){0, (tile)->columns})

/* A long chain of functions is cut into several loops over one batch. The CPU overlaps the
 * iterations of a short loop, but cannot see past the start of a long one. */
#define GS_BATCH (32 * GS_LANES)

typedef T gs_kept[GS_BATCH + GS_LANES] __attribute__((aligned(GS_VECTOR_BYTES)));

GS_INLINE gs_span gs_batch_from(int64_t begin, const gs_tile *tile) {
    int is_last = tile->columns - begin < GS_BATCH + GS_LANES;
    return (gs_span){begin, is_last ? tile->columns : begin + GS_BATCH};
}

#define GS_FOR_BATCHES(batch, tile)                                                                \
    for (gs_span batch = gs_batch_from(0, tile); batch.begin < batch.end;                          \
         batch = gs_batch_from(batch.end, tile))

GS_INLINE void gs_keep(T *kept, gs_place at, V x) { gs_store(kept + (at.index - at.kept_from), x); }

GS_INLINE V gs_recall(const T *kept, gs_place at) { return gs_load(kept + (at.index - at.kept_from)); }

/* Values for each element */

GS_INLINE const T *gs_read_row(const gs_tile *tile, int index, int64_t row) {
    return (const T *)(tile->reads[index].data + row * tile->reads[index].pitch);
}

GS_INLINE V gs_read(const T *row, gs_place at) { return gs_load(row + at.index); }

/* The same row of the block that comes next. Fetching it now keeps memory busy during a pass whose
 * own block is already in the cache. */
GS_INLINE uintptr_t gs_next_row(const gs_tile *tile, int index, int64_t row) {
    return (uintptr_t)gs_read_row(tile, index, row) + tile->reads[index].ahead;
}

GS_INLINE void gs_read_ahead(uintptr_t row, gs_place at) {
    __builtin_prefetch((const void *)(row + at.index * sizeof(T)), 0, 2);
}

typedef struct {
    T *data;
    gs_write_mode mode;
} gs_target;

GS_INLINE gs_target gs_write_row(const gs_tile *tile, int index, int64_t row) {
    const gs_stream *stream = &tile->writes[index];
    int is_first = row == 0 && stream->mode == GS_MERGED;
    return (gs_target){(T *)(stream->data + row * stream->pitch),
                       is_first ? GS_STORED : stream->mode};
}

GS_INLINE int gs_is_wanted(gs_target to) { return __builtin_expect(to.mode != GS_SKIPPED, 1); }

GS_INLINE void gs_write(gs_target to, gs_place at, V x) {
    if (__builtin_expect(to.mode == GS_STREAMED, 0))
        gs_store_past_cache(to.data + at.index, x);
    else
        gs_store(to.data + at.index, x);
}

GS_INLINE V gs_combined(gs_combine combine, V total, V x, gs_place at) {
    if (combine == GS_SUM) return total + (V)((M)x & at.fresh);
    return combine == GS_MAX ? gs_maximum(total, x) : gs_minimum(total, x);
}

GS_INLINE void gs_write_gradient(gs_target to, gs_place at, V x) {
    if (to.mode == GS_MERGED) x = gs_combined(GS_SUM, gs_read(to.data, at), x, at);
    gs_write(to, at, x);
}

/* Values for each slice, in a pass over the elements. Where slices run along the rows, those
 * values stay in registers, so such a pass is compiled both ways. */

#define GS_BOTH_WAYS(pass)                                                                         \
    static void pass(const gs_tile *tile) {                                                        \
        if (tile->slices_are_rows)                                                                 \
            pass##_rows(tile, 1);                                                                  \
        else                                                                                       \
            pass##_rows(tile, 0);                                                                  \
    }

typedef struct {
    const T *data;
    V repeated;
    int along;
} gs_slices;

GS_INLINE gs_slices gs_read_slices(const gs_tile *tile, int index, int64_t row, int along) {
    const T *data = gs_read_row(tile, index, row);
    return (gs_slices){data, gs_splat(*data), along};
}

GS_INLINE V gs_read_slice(gs_slices from, gs_place at) {
    return from.along ? from.repeated : gs_read(from.data, at);
}

typedef struct {
    gs_target to;
    gs_combine combine;
    V next, other; /* two accumulators, so that an iteration need not wait for the one before */
    int along;
} gs_total;

GS_INLINE gs_total gs_open_total(const gs_tile *tile, int index, int64_t row, gs_combine combine,
                                 int along) {
    V start = gs_splat(combine == GS_SUM ? 0 : combine == GS_MAX ? GS_LOWEST : GS_HIGHEST);
    return (gs_total){gs_write_row(tile, index, row), combine, start, start, along};
}

GS_INLINE void gs_merge(gs_total *total, gs_place at, V x) {
    if (total->along) {
        x = gs_combined(total->combine, total->next, x, at);
        total->next = total->other;
        total->other = x;
        return;
    }
    if (total->to.mode == GS_MERGED)
        x = gs_combined(total->combine, gs_read(total->to.data, at), x, at);
    gs_store(total->to.data + at.index, x);
}

/* Leaves one vector, whose lanes the driver merges. */
GS_INLINE void gs_close_total(gs_total total) {
    gs_place whole = {.fresh = gs_splat_mask(1)};
    if (total.along) gs_store(total.to.data, gs_combined(total.combine, total.next, total.other, whole));
}

#endif
