/* What the steps of a formula kernel are written with. */
#ifndef GS_STEPS_H
#define GS_STEPS_H

#include "gs_math.h"
#include "gs_variant.h"

#define GS_INF __builtin_inf()
#define GS_NAN __builtin_nan("")

/* Attributes and constants keep full precision until they meet a tensor. */
#if GS_IS_FLOAT
typedef double gs_number;
#define gs_attribute(tile, index) ((tile)->attributes[index].real)
#else
typedef int64_t gs_number;
#define gs_attribute(tile, index) ((tile)->attributes[index].integer)
#endif

#define gs_const(number) gs_splat((T)(number))

typedef struct {
    const T *data;
    int64_t mask;
} gs_row;

GS_INLINE gs_row gs_read_row(const gs_tile *tile, int index, int64_t row) {
    const gs_stream *stream = &tile->reads[index];
    return (gs_row){(const T *)(stream->data + row * stream->pitch), stream->mask};
}

GS_INLINE T *gs_write_row(const gs_tile *tile, int index, int64_t row) {
    const gs_stream *stream = &tile->writes[index];
    return stream->data ? (T *)(stream->data + row * stream->pitch) : 0;
}

GS_INLINE V gs_read(gs_row row, int64_t i) { return gs_load(row.data + (i & row.mask)); }

/* The last vector of a ragged row overlaps the one before it, so no loop needs a scalar tail. */
#define GS_FOR_VECTORS(i, tile)                                                                    \
    for (int64_t gs_end = (tile)->columns, gs_last = gs_end - GS_LANES, gs_next = 0, i = 0;        \
         gs_next < gs_end; gs_next += GS_LANES, i = gs_next < gs_last ? gs_next : gs_last)

#define GS_SLOTS(...) ((const int[]){__VA_ARGS__})

#endif
