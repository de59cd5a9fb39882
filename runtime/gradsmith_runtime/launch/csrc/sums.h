/* Sums the gradient of a broadcast input over the slices of an indexed kernel.
 * Stages write one slice's gradient to a temporary, which is added to cells. Tasks that share
 * elements of the gradient each have a copy of the cells, and the copies are merged in order. */
#ifndef GS_SUMS_H
#define GS_SUMS_H

#include "driver.h"

typedef struct {
    int slot;
    char *gradient;
    gs_dtype dtype;
    int64_t size, slice_size; /* in elements */
    /* gs_open_sum sets the rest. Each copy of the cells is laid out as the gradient is. */
    char *cells;
    gs_dtype cell_dtype;
    int64_t copies, copy_bytes;
} gs_sum;

/* Makes cells of zero, on each of which at most `terms` land. False when out of memory. */
bool gs_open_sum(gs_sum *sum, int64_t copies, int64_t terms, gs_watch *watch);
/* Writes the gradient, if the sum `is_complete`, and frees the cells. */
void gs_close_sum(gs_sum *sum, bool is_complete, gs_watch *watch);

#define GS_ADD_TO(Cell, T)                                                                         \
    for (int64_t i = start; i < end; i++) ((Cell *)cells)[i] += ((const T *)slice)[i]

static inline void gs_add_slice(const gs_sum *sum, char *restrict cells, const char *restrict slice,
                                int64_t start, int64_t end) {
    if (sum->cell_dtype == GS_FLOAT32_DATA)
        GS_ADD_TO(float, float);
    else if (sum->dtype == GS_FLOAT32_DATA)
        GS_ADD_TO(double, float);
    else
        GS_ADD_TO(double, double);
}

#endif
