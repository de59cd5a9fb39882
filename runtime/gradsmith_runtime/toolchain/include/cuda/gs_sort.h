/* Sorts the terms of a scatter by where they land, so that each place finds its own in one segment.
 * A term's key is its place times the number of terms, plus its own number. So no two are equal. */
#ifndef GS_SORT_H
#define GS_SORT_H

#include "gs_scalars.h"

#define GS_SORTED_RUN 1024 /* the keys that one block sorts in shared memory */

struct gs_sorting {
    int64_t *to, *from;
    int64_t slices, count;
    int64_t size; /* of the runs to merge, or how many places there are */
};

GS_INLINE int64_t gs_count_below(const int64_t *sorted, int64_t count, int64_t key) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = low + (count - low) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Batcher's bitonic network. */
GS_INLINE void gs_sort_run(const gs_sorting &sort) {
    int64_t *keys = (int64_t *)gs_shared, runs = (sort.count + GS_SORTED_RUN - 1) / GS_SORTED_RUN;
    int64_t start = gs_block() % runs * GS_SORTED_RUN, first = gs_block() / runs * sort.count + start;
    int count = gs_minimum_int(sort.count - start, GS_SORTED_RUN), padded = 1;
    while (padded < count) padded *= 2;
    for (int k = gs_thread(); k < padded; k += GS_THREADS) keys[k] = k < count ? sort.from[first + k] : INT64_MAX;
    gs_barrier();
    for (int size = 2; size <= padded; size *= 2)
        for (int gap = size / 2; gap; gap /= 2) {
            for (int pair = gs_thread(); pair < padded / 2; pair += GS_THREADS) {
                int low = 2 * pair - (pair & (gap - 1));
                int64_t a = keys[low], b = keys[low + gap];
                if ((a > b) == !(low & size)) keys[low] = b, keys[low + gap] = a;
            }
            gs_barrier();
        }
    for (int k = gs_thread(); k < count; k += GS_THREADS) sort.to[first + k] = keys[k];
}

/* Each key finds its rank in the run beside its own. */
GS_INLINE void gs_merge_runs(const gs_sorting &sort) {
    int64_t thread = gs_block() * GS_THREADS + gs_thread();
    if (thread >= sort.slices * sort.count) return;
    int64_t k = thread % sort.count, first = thread - k, run = k / sort.size, key = sort.from[thread];
    int64_t other = gs_minimum_int((run ^ 1) * sort.size, sort.count);
    int64_t rank = gs_count_below(sort.from + first + other, gs_minimum_int(sort.size, sort.count - other), key);
    sort.to[thread - (run & 1) * sort.size + rank] = key;
}

GS_INLINE void gs_find_segments(const gs_sorting &sort) {
    int64_t thread = gs_block() * GS_THREADS + gs_thread(), ends = sort.size + 1;
    if (thread >= sort.slices * ends) return;
    sort.to[thread] = gs_count_below(sort.from + thread / ends * sort.count, sort.count, thread % ends * sort.count);
}

#define GS_DEFINE_SORT(op)                                                                         \
    GS_KERNEL(op##_sort, gs_sorting) { gs_sort_run(launch); }                                      \
    GS_KERNEL(op##_merge, gs_sorting) { gs_merge_runs(launch); }                                   \
    GS_KERNEL(op##_segments, gs_sorting) { gs_find_segments(launch); }

#endif
