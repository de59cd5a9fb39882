/* Copying and reducing two-dimensional blocks of any dtype. Strides are in bytes. */
#ifndef GS_BLOCKS_H
#define GS_BLOCKS_H

#include <stdbool.h>

#include "gs_kernel.h"

typedef struct {
    char *data;
    int64_t row_stride, column_stride;
    gs_dtype dtype;
} gs_block;

/* Running totals are kept in cells: doubles for the float dtypes, else int64. */
#define GS_CELL_BYTES 8

static inline gs_dtype gs_cell_dtype(gs_dtype dtype) {
    return dtype >= GS_FLOAT32_DATA ? GS_FLOAT64_DATA : GS_INT64_DATA;
}

static inline bool gs_is_half(gs_dtype dtype) { return dtype >= GS_FLOAT16_DATA; }

static inline int64_t gs_item_bytes(gs_dtype dtype) {
    if (dtype == GS_BOOL_DATA) return 1;
    return gs_is_half(dtype) ? 2 : dtype == GS_INT32_DATA || dtype == GS_FLOAT32_DATA ? 4 : 8;
}

void gs_copy_block(gs_block to, gs_block from, int64_t rows, int64_t columns);

/* These two fill contiguous rows with the 32 bits from bit `shift` up: of integers, and of numbers
 * that start at `first` and rise by a step down and a step across. */
void gs_copy_words(gs_block to, gs_block from, int shift, int64_t rows, int64_t columns);
void gs_count_words(gs_block to, uint64_t first, int64_t down, int64_t across, int shift,
                    int64_t rows, int64_t columns);

/* Merges rows of contiguous values into cells. A cell stride of 0 reduces that direction. */
void gs_merge_block(gs_combine combine, gs_block cells, gs_block values, int64_t rows,
                    int64_t columns);

void gs_reset_cells(gs_combine combine, gs_dtype cell_dtype, void *cells, int64_t count);

#endif
