/* Cuts a box into tiles whose rows are contiguous, and calls one step on each.
 * An operand that is strided, of another dtype or being reduced passes through a small buffer. */
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "driver.h"

#define WORKSPACE_BYTES (160 << 10)
#define TILE_ELEMENTS 4096
/* Several rows to a tile let a reduction down the rows touch its cells less often. */
#define MERGING_COLUMNS 1024
/* A transposed operand is read in blocks that use whole cache lines in both directions. */
#define TRANSPOSING_COLUMNS 128
#define CACHE_LINE 64

typedef enum { SKIPPED, DIRECT, REPEATED, BUFFERED, CARRIED } route;

typedef struct {
    const gs_operand *operand;
    bool is_state;
    int64_t row_stride, column_stride;
    route route;
    char *buffer;
} channel;

typedef struct {
    int row_axis, column_axis; /* -1 where the box has too few long axes */
    int64_t rows, columns;
} plane;

static plane choose_plane(int ndim, const int64_t *extents, int lanes) {
    plane p = {-1, -1, 1, 1};
    for (int axis = ndim - 1; axis >= 0 && p.row_axis < 0; axis--) {
        if (extents[axis] == 1) continue;
        if (p.column_axis < 0)
            p.column_axis = axis, p.columns = extents[axis];
        else
            p.row_axis = axis, p.rows = extents[axis];
    }
    /* Rows shorter than a vector: run the vectors down the columns instead. */
    if (p.columns < lanes && p.rows > p.columns)
        return (plane){p.column_axis, p.row_axis, p.columns, p.rows};
    return p;
}

/* The rows of a recurrence are its steps, and its vectors run across another axis. */
static plane plane_of_recurrence(const gs_job *job, const int64_t *extents) {
    plane p = {-1, -1, 1, 1};
    for (int axis = job->ndim - 1; axis >= 0; axis--) {
        if (job->reduced >> axis & 1)
            p.row_axis = axis, p.rows = extents[axis];
        else if (p.columns < job->kernel->lanes && extents[axis] > p.columns)
            p.column_axis = axis, p.columns = extents[axis];
    }
    return p;
}

static int open_channels(channel *channels, const int *slots, const gs_kernel *kernel,
                         const gs_operand *operands, plane p) {
    int count = 0;
    for (; slots[count] >= 0; count++) {
        const gs_operand *operand = &operands[slots[count]];
        channels[count] = (channel){
            .operand = operand,
            .is_state = kernel->slots[slots[count]].role == GS_STATE,
            .row_stride = p.row_axis < 0 ? 0 : operand->strides[p.row_axis],
            .column_stride = p.column_axis < 0 ? 0 : operand->strides[p.column_axis]};
    }
    return count;
}

static bool writes_over_its_input(const channel *channels, int reads, int total) {
    for (int w = reads; w < total; w++)
        for (int r = 0; r < reads; r++)
            if (channels[w].operand->data && channels[w].operand->data == channels[r].operand->data)
                return true;
    return false;
}

static int64_t widest_tile(const channel *channels, int total, plane p, int64_t capacity) {
    int64_t widest = capacity;
    if (p.rows == 1) return widest;
    for (const channel *c = channels; c < channels + total; c++) {
        if (!c->operand->data) continue;
        if (c->operand->combine != GS_STORE) {
            if (c->column_stride) widest = gs_min(widest, MERGING_COLUMNS);
        } else if (c->row_stride && llabs(c->row_stride) < llabs(c->column_stride)) {
            widest = gs_min(widest, gs_max(TRANSPOSING_COLUMNS, capacity / p.rows / 16 * 16));
        }
    }
    return widest;
}

typedef struct {
    const gs_job *job;
    const gs_step *step;
    channel *channels;
    int reads, total;
    gs_dtype dtype; /* what the step computes in */
    bool in_place;
} sweeper;

static void run_tile(const sweeper *s, char *const *origins, int64_t rows, int64_t columns,
                     bool is_top) {
    int lanes = s->job->kernel->lanes;
    int64_t item = gs_item_bytes(s->dtype), width = gs_max(columns, lanes);
    /* A step ends a ragged row by going over its last vector again, which it cannot do in a row
     * shorter than a vector, nor on values that it has already overwritten. */
    bool narrow = columns < lanes, rereads = s->in_place && columns % lanes;
    gs_stream streams[s->total];
    for (int k = 0; k < s->total; k++) {
        const channel *c = &s->channels[k];
        gs_block source = {origins[k], c->row_stride, c->column_stride, c->operand->dtype};
        if (c->route == SKIPPED) {
            streams[k] = (gs_stream){NULL, 0, 0};
        } else if (c->route == CARRIED) {
            /* One buffer serves both: it is written a row further down than it is read. */
            if (is_top && k >= s->reads) memset(c->buffer, 0, width * item);
            streams[k] = (gs_stream){c->buffer + (k >= s->reads) * width * item, width * item, -1};
        } else if (c->route == DIRECT && !narrow && !(rereads && k >= s->reads)) {
            streams[k] = (gs_stream){origins[k], c->row_stride, -1};
        } else if (k >= s->reads) {
            streams[k] = (gs_stream){c->buffer, width * item, -1};
        } else {
            bool repeated = c->route == REPEATED;
            int64_t distinct_rows = c->row_stride ? rows : 1;
            gs_block buffer = {c->buffer, (repeated ? lanes : width) * item, item, s->dtype};
            gs_copy_block(buffer, source, distinct_rows, repeated ? lanes : columns);
            streams[k] = (gs_stream){c->buffer, c->row_stride ? buffer.row_stride : 0,
                                     repeated ? 0 : -1};
            if (narrow && !repeated) {
                /* Spare lanes repeat a real value: leftovers could take a slow path. */
                buffer.data += columns * item;
                source.column_stride = 0;
                gs_copy_block(buffer, source, distinct_rows, lanes - columns);
            }
        }
    }
    s->step->run(
        &(gs_tile){rows, width, streams, streams + s->reads, s->job->attributes, s->job->count});
    for (int k = s->reads; k < s->total; k++) {
        const channel *c = &s->channels[k];
        if (c->route == CARRIED) memcpy(c->buffer, c->buffer + rows * width * item, width * item);
        if (c->route == SKIPPED || streams[k].data != c->buffer) continue;
        gs_block target = {origins[k], c->row_stride, c->column_stride, c->operand->dtype};
        gs_block buffer = {c->buffer, width * item, item, s->dtype};
        if (c->operand->combine == GS_STORE)
            gs_copy_block(target, buffer, rows, columns);
        else
            gs_merge_block(c->operand->combine, target, buffer, rows, columns);
    }
}

void gs_sweep(const gs_job *job, const gs_step *step, const int64_t *extents,
              const gs_operand *operands) {
    const gs_kernel *kernel = job->kernel;
    if (gs_volume(job->ndim, extents) == 0) return;
    plane p = job->recurs ? plane_of_recurrence(job, extents)
                          : choose_plane(job->ndim, extents, kernel->lanes);
    channel channels[2 * kernel->slot_count];
    sweeper s = {.job = job, .step = step, .channels = channels, .dtype = kernel->dtype};
    s.reads = open_channels(channels, step->reads, kernel, operands, p);
    s.total = s.reads + open_channels(channels + s.reads, step->writes, kernel, operands, p);
    s.in_place = writes_over_its_input(channels, s.reads, s.total);

    _Alignas(CACHE_LINE) char workspace[WORKSPACE_BYTES];
    int64_t item = gs_item_bytes(s.dtype);
    int64_t share = WORKSPACE_BYTES / s.total / CACHE_LINE * CACHE_LINE;
    int64_t capacity = gs_min(TILE_ELEMENTS, (share - CACHE_LINE) / item / (1 + job->recurs));
    int64_t tile_columns = gs_min(p.columns, widest_tile(channels, s.total, p, capacity));
    int64_t tile_rows = gs_min(p.rows, capacity / gs_max(tile_columns, kernel->lanes));
    int64_t buffer_bytes = (tile_rows + job->recurs) * gs_max(tile_columns, kernel->lanes) * item;
    for (int k = 0; k < s.total; k++) {
        channel *c = &channels[k];
        c->buffer = workspace + k * (buffer_bytes / CACHE_LINE + 1) * CACHE_LINE;
        if (c->is_state)
            c->route = CARRIED;
        else if (!c->operand->data)
            c->route = SKIPPED;
        else if (k < s.reads && c->column_stride == 0)
            c->route = REPEATED;
        else if (c->operand->combine == GS_STORE && c->operand->dtype == s.dtype &&
                 c->column_stride == item)
            c->route = DIRECT;
        else
            c->route = BUFFERED;
    }
    for (int k = s.reads; job->recurs && k < s.total; k++)
        for (channel *c = channels; c < channels + s.reads; c++)
            if (c->is_state && c->operand == channels[k].operand) c->buffer = channels[k].buffer;

    int64_t index[GS_MAX_DIMS], offsets[s.total];
    char *origins[s.total];
    for (int axis = 0; axis < job->ndim; axis++) index[axis] = 0;
    for (int k = 0; k < s.total; k++) offsets[k] = 0;
    for (;;) {
        for (int64_t row = 0, column = 0; row < p.rows && column < p.columns;) {
            for (int k = 0; k < s.total; k++) {
                const channel *c = &channels[k];
                int64_t offset = offsets[k] + row * c->row_stride + column * c->column_stride;
                origins[k] = c->operand->data ? c->operand->data + offset : NULL;
            }
            run_tile(&s, origins, gs_min(tile_rows, p.rows - row),
                     gs_min(tile_columns, p.columns - column), row == 0);
            /* A recurrence takes its columns to the bottom before it starts on the next ones. */
            if (job->recurs) {
                if ((row += tile_rows) >= p.rows) row = 0, column += tile_columns;
            } else if ((column += tile_columns) >= p.columns) {
                column = 0, row += tile_rows;
            }
        }
        int axis = job->ndim - 1;
        for (; axis >= 0; axis--) {
            if (axis == p.row_axis || axis == p.column_axis) continue;
            bool wraps = ++index[axis] == extents[axis];
            int64_t move = wraps ? 1 - extents[axis] : 1;
            for (int k = 0; k < s.total; k++) offsets[k] += move * channels[k].operand->strides[axis];
            if (!wraps) break;
            index[axis] = 0;
        }
        if (axis < 0) return;
    }
}
