/* What the stages of an indexed kernel are written with. */
#ifndef GS_LOOPS_H
#define GS_LOOPS_H

#include "gs_stages.h"
#include "gs_totals.h"
#include "gs_variant.h"

#define GS_INF __builtin_inf()
#define GS_NAN __builtin_nan("")
#define gs_const(number) gs_splat((T)(number))

/* An attribute of the kind `e`. */
#if GS_IS_FLOAT
#define GS_LIKE_T real
#else
#define GS_LIKE_T integer
#endif

GS_INLINE int64_t gs_ceil_divide(int64_t a, int64_t b) { return a / b + (a % b > 0); }

/* The compiler makes two loops of this: one over whole vectors, which needs no mask, and one over the
 * rest. It is for short bodies, where the masks would be much of the work. The other dtypes are
 * rarer, and are spared the time to compile it. */
#if defined(GS_FLOAT32)
GS_INLINE int64_t gs_after_whole_vectors(int64_t start, int64_t stop) {
    return start < stop ? stop - (int64_t)((uint64_t)(stop - start) % GS_LANES) : start;
}

#define GS_FOR_WHOLE_VECTORS_FIRST(i, start, stop)                                                 \
    for (int64_t i = start, gs_stop = stop, gs_once = 1; gs_once; gs_once = 0)                     \
        _Pragma("GCC unroll 2") for (int gs_is_rest = 0; gs_is_rest < 2; gs_is_rest++)             \
            for (int64_t gs_end = gs_is_rest ? gs_stop : gs_after_whole_vectors(i, gs_stop);       \
                 i < gs_end; i += GS_LANES)
#define GS_LANES_AT(i) (gs_is_rest ? (int64_t)((uint64_t)(gs_stop - i) % GS_LANES) : GS_LANES)
#else
#define GS_FOR_WHOLE_VECTORS_FIRST(i, start, stop)                                                 \
    for (int64_t i = start, gs_stop = stop; i < gs_stop; i += GS_LANES)
#define GS_LANES_AT(i) gs_lanes_left(i, gs_stop)
#endif

/* A scan looks for an interrupt once in this many steps. */
#define GS_STEPS_PER_LOOK 64

GS_INLINE bool gs_must_return(gs_frame *frame, int64_t step) {
    return GS_UNLIKELY(step % GS_STEPS_PER_LOOK == 0) && frame->services->is_stopped(frame);
}

/* Parts */

typedef struct {
    int64_t length, granule;
} gs_cut;

typedef struct {
    int64_t start, stop;
} gs_range;

#define GS_ENOUGH_PARTS 8
/* Where each part of a scatter looks at every term, there are few parts. */
#define GS_MOST_REPEATS 16
#define GS_TOTALS_IN_PART (1 << 18)

GS_INLINE int64_t gs_granules(gs_cut cut) { return gs_ceil_divide(cut.length, cut.granule); }

/* The first axis that makes enough parts, or else the one that makes the most. */
GS_INLINE int gs_axis_to_cut(const gs_cut *cuts, int count) {
    int best = 0;
    for (int axis = 1; axis < count && gs_granules(cuts[best]) < GS_ENOUGH_PARTS; axis++)
        if (gs_granules(cuts[axis]) > gs_granules(cuts[best])) best = axis;
    return best;
}

GS_CALLED gs_range gs_part_of(gs_cut cut, int64_t part, int64_t parts) {
    int64_t each = gs_granules(cut) / parts, rest = gs_granules(cut) % parts;
    int64_t start = part * each + gs_minimum_int(part, rest), stop = start + each + (part < rest);
    return (gs_range){start * cut.granule, gs_minimum_int(stop * cut.granule, cut.length)};
}

GS_INLINE void gs_cut_part(const gs_cut *cuts, int count, int64_t part, int64_t parts,
                           gs_range *ranges) {
    int chosen = parts > 1 ? gs_axis_to_cut(cuts, count) : -1;
    for (int axis = 0; axis < count; axis++)
        ranges[axis] = axis == chosen ? gs_part_of(cuts[axis], part, parts)
                                      : (gs_range){0, cuts[axis].length};
}

GS_CALLED gs_effort gs_effort_of(double work, const gs_cut *cuts, int count) {
    int64_t most = count ? gs_granules(cuts[gs_axis_to_cut(cuts, count)]) : 1;
    return (gs_effort){work > 0 ? work : 0, 1, gs_maximum_int(most, 1)};
}

/* A part of a scatter holds a total for each of its elements, and those should stay in cache. */
GS_CALLED gs_effort gs_scatter_effort(double work, const gs_cut *cuts, int count, int64_t elements,
                                      bool repeats_terms) {
    gs_effort effort = gs_effort_of(work, cuts, count);
    int64_t needed = gs_maximum_int(1, gs_ceil_divide(elements, GS_TOTALS_IN_PART));
    if (repeats_terms) {
        int64_t most = elements ? gs_minimum_int(gs_maximum_int(needed, 4), GS_MOST_REPEATS) : 1;
        effort.most_parts = gs_minimum_int(effort.most_parts, most);
    }
    effort.least_parts = gs_minimum_int(needed, effort.most_parts);
    return effort;
}

/* Tiles */

/* Negative if it is too large. */
GS_CALLED int64_t gs_bytes_of(int64_t bytes, const int64_t *lengths, int rank) {
    bool is_too_large = false;
    for (int axis = 0; axis < rank; axis++) {
        if (lengths[axis] <= 0) return 0;
        is_too_large |= __builtin_mul_overflow(bytes, lengths[axis], &bytes);
    }
    return is_too_large || bytes > INT64_MAX / 2 ? -1 : bytes;
}

#define GS_BYTES(type, ...)                                                                        \
    gs_bytes_of(sizeof(type), (const int64_t[]){__VA_ARGS__},                                      \
                sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

#define GS_TILE_MARGIN 64

GS_CALLED void *gs_tile_memory(gs_frame *frame, int number, int64_t bytes) {
    char *memory = frame->services->scratch(frame, number, bytes < 0 ? -1 : bytes + 2 * GS_TILE_MARGIN);
    return memory ? memory + GS_TILE_MARGIN : memory;
}

/* A long tile is a multiple of 16, so that only the last one ends in part of a vector. */
GS_CALLED int64_t gs_tile_length(int64_t length, int64_t most) {
    if (length <= most || most < 1) return gs_maximum_int(gs_minimum_int(length, most), 1);
    int64_t unit = most < 64 ? 1 : 16, tiles = gs_ceil_divide(length, most / unit * unit);
    return gs_ceil_divide(gs_ceil_divide(length, tiles), unit) * unit;
}

#if GS_IS_FLOAT
/* A sum of matrix products. Where there are several, they are added in double. */
typedef struct {
    int scratch;
    T *result;
    int64_t rows, columns, products;
    double *sums;
} gs_contraction;

GS_CALLED void gs_add_product(gs_contraction *total, bool is_first) {
    const T *result = total->result;
    double *sums = total->sums;
    for (int64_t k = 0, size = total->rows * total->columns; k < size; k += GS_LANES) {
        gs_wide sum = is_first ? gs_as_wide(gs_splat(0)) : gs_load_wide(sums + k);
        gs_store_wide(sums + k, gs_wide_sum(sum, gs_fetch(result, k, 1, gs_lanes_left(k, size))));
    }
}

GS_CALLED bool gs_multiply(gs_frame *frame, gs_contraction *total, gs_matrix left, gs_matrix right,
                           int64_t depth, bool left_is_masked, bool right_is_masked) {
    if (total->products == 1) {
        int64_t bytes = GS_BYTES(double, total->rows, total->columns);
        if (!(total->sums = gs_tile_memory(frame, total->scratch, bytes))) return false;
    }
    if (total->products++) gs_add_product(total, total->products == 2);
    gs_product product = {total->result,  left,  right,          total->rows,
                          total->columns, depth, left_is_masked, right_is_masked};
    return frame->services->multiply(frame, &product);
}

GS_CALLED void gs_close_contraction(gs_contraction *total) {
    if (total->products == 1) return;
    if (total->products) gs_add_product(total, false);
    for (int64_t k = 0, size = total->rows * total->columns; k < size; k += GS_LANES) {
        int64_t lanes = gs_lanes_left(k, size);
        V sums = total->products ? gs_fetch(total->sums, k, 1, lanes) : gs_splat(0);
        gs_put(total->result, k, 1, lanes, sums);
    }
}
#endif

/* A loop that skips many iterations takes them in batches, and first lists those that it keeps. */

#define GS_SELECTION 64
#define GS_PREFETCHED_BYTES 512

typedef struct {
    int64_t next, stop, count, *kept;
} gs_selection;

GS_INLINE void gs_select(gs_selection *selection, int64_t index, bool is_kept) {
    selection->kept[selection->count] = index;
    selection->count += is_kept;
}

GS_INLINE void gs_prefetch_bytes(uintptr_t start, int64_t bytes) {
    uintptr_t end = start + gs_minimum_int(bytes, GS_PREFETCHED_BYTES);
    for (start &= -64; start < end; start += 64) __builtin_prefetch((void *)start, 0, 2);
}

#define gs_prefetch(data, first, count)                                                            \
    gs_prefetch_bytes((uintptr_t)GS_ADDRESS(data, first), (count) * sizeof *(data))

#define GS_FOR_SELECTIONS(s, first, end)                                                           \
    for (int64_t gs_kept[GS_SELECTION], gs_once = 1; gs_once; gs_once = 0)                         \
        for (gs_selection s = {first, end, 0, gs_kept}; s.count = 0, s.next < s.stop;)
#define GS_FOR_CANDIDATES(i, s)                                                                    \
    for (int64_t i; i = s.next, i < s.stop && s.count < GS_SELECTION; s.next++)
#define GS_FOR_SELECTED(i, s) for (int64_t i, gs_k = 0; gs_k < s.count && (i = s.kept[gs_k], 1); gs_k++)

/* Sorting */

typedef struct {
    gs_term *items;
    int64_t count;
} gs_terms;

GS_INLINE gs_terms gs_open_sort(gs_frame *frame, int scratch, int64_t most) {
    return (gs_terms){gs_tile_memory(frame, scratch, GS_BYTES(gs_term, most)), 0};
}

GS_INLINE void gs_add_sort(gs_terms *terms, M mask, V x, int64_t position, int lanes) {
    for (int lane = 0; lane < lanes; lane++)
        if (mask[lane]) terms->items[terms->count++] = (gs_term){{.real = x[lane]}, position + lane};
}

GS_INLINE void gs_add_sort_int(gs_terms *terms, M mask, I x, int64_t position, int lanes) {
    if (mask[0]) terms->items[terms->count++] = (gs_term){{.integer = gs_lane(x, 0)}, position};
}

GS_INLINE void gs_close_sort(gs_frame *frame, gs_terms terms, int64_t needed, bool are_integers) {
    needed = gs_maximum_int(0, gs_minimum_int(needed, terms.count));
    frame->services->sort(terms.items, terms.count, needed, are_integers);
}

GS_INLINE int64_t gs_ranked(gs_terms terms, int64_t rank) {
    return gs_is_within(rank, terms.count) ? terms.items[rank].position : -1;
}

#endif
