/* The running total of each kind of reduction, one for each lane. It is opened, added to under a mask,
 * and closed. Where the lanes hold terms of one reduction, they are merged before that. */
#ifndef GS_TOTALS_H
#define GS_TOTALS_H

#include "gs_access.h"
#include "gs_math.h"

#if GS_IS_FLOAT

/* This many terms are added in T, and those sums in double. */
#define GS_RUN 128

typedef struct {
    V run;
    int left;
    bool is_long;
    gs_wide runs;
} gs_sum_total;

GS_INLINE gs_sum_total gs_open_sum(void) { return (gs_sum_total){.left = GS_RUN}; }

GS_INLINE void gs_end_run(gs_sum_total *total) {
    total->runs = gs_wide_sum(total->runs, total->run);
    total->run = gs_splat(0), total->left = GS_RUN, total->is_long = true;
}

GS_INLINE void gs_add_to_run(gs_sum_total *total, M mask, V x) { total->run += gs_zero_where(~mask, x); }

GS_INLINE void gs_add_sum(gs_sum_total *total, M mask, V x) {
    gs_add_to_run(total, mask, x);
    if (GS_UNLIKELY(--total->left == 0)) gs_end_run(total);
}

GS_INLINE V gs_close_sum(gs_sum_total *total) {
    if (GS_LIKELY(!total->is_long)) return total->run;
    gs_end_run(total);
    return gs_from_wide(total->runs);
}

/* Leaves `merged`, of x and its partner y, in every lane. */
#if GS_LANES == 8
#define GS_ACROSS(x, y, merged)                                                                    \
    (y = GS_SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3), x = merged,                                     \
     y = GS_SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5), x = merged,                                     \
     y = GS_SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6), x = merged)
#elif GS_LANES == 4
#define GS_ACROSS(x, y, merged)                                                                    \
    (y = GS_SHUFFLE(x, x, 2, 3, 0, 1), x = merged, y = GS_SHUFFLE(x, x, 1, 0, 3, 2), x = merged)
#else
#define GS_ACROSS(x, y, merged) (y = GS_SHUFFLE(x, x, 1, 0), x = merged)
#endif

GS_INLINE void gs_merge_sum(gs_sum_total *total) {
    V x = gs_close_sum(total), y;
    total->run = GS_ACROSS(x, y, x + y), total->is_long = false;
}

/* In double, so that a partial product of float32 terms does not leave the range. */
typedef gs_wide gs_prod_total;

GS_INLINE gs_wide gs_open_prod(void) { return gs_as_wide(gs_splat(1)); }
GS_INLINE V gs_close_prod(gs_wide *total) { return gs_from_wide(*total); }

GS_INLINE void gs_add_prod(gs_wide *total, M mask, V x) {
    *total = gs_wide_product(*total, gs_where(mask, x, gs_splat(1)));
}

GS_INLINE void gs_merge_prod(gs_wide *total) {
    double product = 1;
    GS_FOR_LANES(lane) product *= gs_lane(*total, lane);
    GS_FOR_LANES(lane) gs_lane(*total, lane) = product;
}

typedef V gs_max_total;

GS_INLINE V gs_open_max(void) { return gs_splat(-GS_INFINITY); }
GS_INLINE void gs_add_max(V *top, M mask, V x) { *top = gs_maximum(*top, gs_where(mask, x, gs_open_max())); }
GS_INLINE V gs_close_max(V *top) { return *top; }

GS_INLINE void gs_merge_max(V *top) {
    V x = *top, y;
    *top = gs_splat(GS_ACROSS(x, y, gs_maximum(x, y))[0]);
}

/* The greatest term, with its first and last place as an offset in the loop; -1 before any term. */
typedef struct {
    V top;
    M first, last;
} gs_place_total;

GS_INLINE gs_place_total gs_open_place(void) {
    return (gs_place_total){gs_open_max(), gs_splat_mask(1), gs_splat_mask(1)};
}

GS_INLINE void gs_move_place(M *place, M mask, int64_t offset) {
    *place = (M)gs_where(mask, (V)((M){0} + (gs_signed)offset), (V)*place);
}

GS_INLINE void gs_add_place(gs_place_total *total, M mask, V x, int64_t offset) {
    V top = total->top;
    gs_move_place(&total->first, mask & ((~(x <= top) & (top == top)) | (total->first == -1)), offset);
    gs_move_place(&total->last, mask & ((x >= top) | (x != x)), offset);
    gs_add_max(&total->top, mask, x);
}

GS_INLINE V gs_close_place(gs_place_total *total) { return total->top; }

/* `are_places`: the lanes lie along the loop that the offsets count. */
GS_INLINE void gs_merge_place(gs_place_total *total, bool are_places) {
    V own = total->top;
    gs_merge_max(&total->top);
    M has_top = (total->first != -1) & ((own == total->top) | (own != own));
    gs_bits lanes = are_places ? (gs_bits)gs_lane_numbers() : (gs_bits){0}, x, y;
    x = ((gs_bits)total->first + lanes) | (gs_bits)~has_top;
    total->first = (M)GS_ACROSS(x, y, y ^ ((x ^ y) & (gs_bits)(x < y)));
    x = ((gs_bits)total->last + lanes + 1) & (gs_bits)has_top;
    total->last = (M)GS_ACROSS(x, y, y ^ ((x ^ y) & (gs_bits)(x > y))) - 1;
}

GS_INLINE I gs_places(M offsets, int64_t start) {
    I places = gs_widen(offsets);
    if (GS_HALVES > 1) places = gs_bitwise_and_each(places, gs_ramp(UINT32_MAX, 0));
    return gs_where_each(offsets == -1, gs_ramp(-1, 0), gs_add_each(places, gs_ramp(start, 0)));
}

/* The sum of exp(x - shift). The shift moves only when a term is well above it, which is rare. */
typedef struct {
    V shift;
    gs_sum_total sum;
} gs_logsumexp_total;

GS_INLINE gs_logsumexp_total gs_open_logsumexp(void) {
    return (gs_logsumexp_total){gs_open_max(), gs_open_sum()};
}

GS_INLINE V gs_exp_above(V x, V shift) { return gs_exp(gs_zero_where(x == shift, x - shift)); }

GS_INLINE void gs_shift_to(gs_logsumexp_total *total, V shift) {
    V scale = gs_exp_above(total->shift, shift);
    total->sum.run *= scale, total->shift = shift;
    total->sum.runs = gs_wide_product(total->sum.runs, scale);
}

GS_INLINE void gs_add_logsumexp(gs_logsumexp_total *total, M mask, V x) {
    M is_above = mask & (x > total->shift + 3);
    if (GS_UNLIKELY(gs_any(is_above))) gs_shift_to(total, gs_where(is_above, x, total->shift));
    gs_add_sum(&total->sum, mask, gs_exp_above(x, total->shift));
}

GS_INLINE V gs_close_logsumexp(gs_logsumexp_total *total) {
    return total->shift + gs_log(gs_close_sum(&total->sum));
}

GS_INLINE void gs_merge_logsumexp(gs_logsumexp_total *total) {
    V top = total->shift;
    gs_merge_max(&top);
    gs_shift_to(total, top);
    gs_merge_sum(&total->sum);
}

typedef M gs_any_total;

GS_INLINE M gs_open_any(void) { return gs_splat_mask(0); }
GS_INLINE void gs_add_any(M *found, M mask) { *found |= mask; }
GS_INLINE M gs_close_any(M *found) { return *found; }
GS_INLINE void gs_merge_any(M *found) { *found = gs_splat_mask(gs_any(*found)); }

/* The lanes of integers are never merged. */

typedef I gs_sum_int_total, gs_max_int_total;

GS_INLINE I gs_open_sum_int(void) { return gs_ramp(0, 0); }
GS_INLINE I gs_open_max_int(void) { return gs_ramp(INT64_MIN, 0); }
GS_INLINE I gs_close_sum_int(I *total) { return *total; }
GS_INLINE I gs_close_max_int(I *top) { return *top; }

GS_INLINE void gs_add_sum_int(I *total, M mask, I x) {
    *total = gs_where_each(mask, gs_add_each(*total, x), *total);
}

GS_INLINE void gs_add_max_int(I *top, M mask, I x) {
    *top = gs_where_each(mask, gs_maximum_each(*top, x), *top);
}

typedef struct {
    I top;
    M first, last;
} gs_place_int_total;

GS_INLINE gs_place_int_total gs_open_place_int(void) {
    return (gs_place_int_total){gs_open_max_int(), gs_splat_mask(1), gs_splat_mask(1)};
}

GS_INLINE void gs_add_place_int(gs_place_int_total *total, M mask, I x, int64_t offset) {
    gs_move_place(&total->first, mask & (gs_less_each(total->top, x) | (total->first == -1)), offset);
    gs_move_place(&total->last, mask & gs_less_equal_each(total->top, x), offset);
    gs_add_max_int(&total->top, mask, x);
}

GS_INLINE I gs_close_place_int(gs_place_int_total *total) { return total->top; }

#endif
#endif
