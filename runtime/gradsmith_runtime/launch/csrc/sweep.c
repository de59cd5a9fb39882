/* Cuts a box into tiles whose rows are contiguous, and calls one pass on each.
 * An operand that is strided, of another dtype or being reduced passes through a small buffer. */
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "streaming.h"

#define WORKSPACE_BYTES (96 << 10)
#define TILE_ELEMENTS 4096
/* A pass merges in T, so these two bound how many roundings one of its totals gathers. */
#define BUFFERED_COLUMNS 1024
#define MERGED_ROWS 32
/* A transposed operand is read in blocks that use whole cache lines in both directions. */
#define TRANSPOSING_COLUMNS 128
/* A kernel can stop only between tiles, so even those that need no buffer are bounded. */
#define MOST_TILE_ELEMENTS (1 << 18)
#define CACHE_LINE 64
/* Shorter rows than this are joined into rows of about that many elements. */
#define SHORT_ROW 64
#define JOINED_ROW 256

typedef enum {
    SKIPPED,
    DIRECT,
    /* The rest have a buffer, which holds: */
    BUFFERED,    /* the whole tile */
    ONE_ROW,     /* one row, which every row reads or is merged into */
    ONE_PER_ROW  /* a vector for each row, which is a slice */
} route;

typedef struct {
    const gs_operand *operand;
    const gs_slot *slot;
    int64_t offset, row_stride, column_stride;
    route route;
    int64_t period; /* the length of a ONE_ROW that repeats along joined rows, or 0 */
    char *buffer;
    const char *buffered_from; /* what a ONE_ROW holds now */
    int64_t buffered_columns;
} channel;

typedef struct {
    int row_axis, column_axis; /* -1 where the box has too few long axes */
    int64_t rows, columns;
} plane;

typedef struct {
    const gs_job *job;
    const gs_pass *pass;
    const int64_t *extents;
    plane plane;
    channel *channels;
    int reads, total, lanes;
    gs_dtype dtype; /* what the pass computes in */
    int64_t item;
    bool slices_are_rows;
} sweeper;

static plane innermost_plane(int ndim, const int64_t *extents) {
    plane p = {-1, -1, 1, 1};
    for (int axis = ndim - 1; axis >= 0 && p.row_axis < 0; axis--) {
        if (extents[axis] == 1) continue;
        if (p.column_axis < 0)
            p.column_axis = axis, p.columns = extents[axis];
        else
            p.row_axis = axis, p.rows = extents[axis];
    }
    return p;
}

static void open_channels(sweeper *s, const int *slots, const gs_operand *operands) {
    for (; *slots >= 0; slots++) {
        const gs_operand *operand = &operands[*slots];
        channel *c = &s->channels[s->total++];
        c->operand = operand, c->period = 0;
        c->slot = &s->job->kernel->slots[*slots];
        c->row_stride = s->plane.row_axis < 0 ? 0 : operand->strides[s->plane.row_axis];
        c->column_stride = s->plane.column_axis < 0 ? 0 : operand->strides[s->plane.column_axis];
    }
}

static route choose_route(const sweeper *s, const channel *c, int64_t columns) {
    bool is_read = c < s->channels + s->reads, merges = c->operand->combine != GS_STORE;
    bool is_plain = !merges && c->operand->dtype == s->dtype && !gs_is_word(c->slot);
    if (!c->operand->data) return SKIPPED;
    if (s->slices_are_rows && c->slot->level == GS_PER_SLICE)
        return is_read && is_plain ? DIRECT : ONE_PER_ROW;
    if (c->period) return ONE_ROW;
    if (is_plain && c->column_stride == s->item && columns >= s->lanes) return DIRECT;
    return c->row_stride == 0 && (is_read || merges) ? ONE_ROW : BUFFERED;
}

static gs_block in_memory(const channel *c, char *origin) {
    return (gs_block){origin, c->row_stride, c->column_stride, c->operand->dtype};
}

/* The part of a channel's buffer that stands for a tile. */
static gs_block in_buffer(const sweeper *s, const channel *c, int64_t *rows, int64_t *columns) {
    bool has_one_row = c->route == ONE_ROW;
    if (has_one_row) *rows = 1;
    if (c->route == ONE_PER_ROW) *columns = s->lanes;
    int64_t pitch = has_one_row ? 0 : gs_max(*columns, s->lanes) * s->item;
    return (gs_block){c->buffer, pitch, s->item, s->dtype};
}

/* One joined row, as the short rows that it is made of. */
static void unjoin(const channel *c, gs_block *buffer, int64_t *rows, int64_t *columns) {
    if (!c->period) return;
    *rows = *columns / c->period, *columns = c->period;
    buffer->row_stride = c->period * buffer->column_stride;
}

static void fill(const channel *c, gs_block buffer, gs_block source, int64_t rows, int64_t columns) {
    unjoin(c, &buffer, &rows, &columns);
    if (!gs_is_word(c->slot)) {
        gs_copy_block(buffer, source, rows, columns);
        return;
    }
    int shift = c->slot->role == GS_HIGH_WORD ? 32 : 0;
    if (c->slot->argument >= 0) {
        gs_copy_words(buffer, source, shift, rows, columns);
        return;
    }
    uint64_t first = (uintptr_t)source.data - (uintptr_t)GS_FIRST_POSITION;
    gs_count_words(buffer, first, source.row_stride, source.column_stride, shift, rows, columns);
}

static gs_stream stream_to_read(const sweeper *s, channel *c, char *origin, int64_t rows,
                                int64_t columns) {
    if (c->route == DIRECT) return (gs_stream){origin, c->row_stride, GS_STORED, c->operand->ahead};
    gs_block buffer = in_buffer(s, c, &rows, &columns), source = in_memory(c, origin);
    gs_stream stream = {buffer.data, buffer.row_stride, GS_STORED};
    if (c->buffered_from == origin && c->buffered_columns >= columns)
        return stream;
    if (c->route == ONE_ROW) c->buffered_from = origin, c->buffered_columns = columns;
    fill(c, buffer, source, rows, columns);
    if (columns < s->lanes) {
        /* Spare lanes repeat a real value: leftovers could take a slow path. */
        buffer.data += columns * s->item;
        source.column_stride = 0;
        fill(c, buffer, source, rows, s->lanes - columns);
    }
    return stream;
}

static gs_stream stream_to_write(const sweeper *s, const channel *c, char *origin, int64_t rows,
                                 int64_t columns) {
    if (c->route == SKIPPED) return (gs_stream){c->buffer, 0, GS_SKIPPED};
    if (c->route == DIRECT)
        return (gs_stream){origin, c->row_stride, c->operand->bypasses_cache ? GS_STREAMED : GS_STORED};
    gs_block buffer = in_buffer(s, c, &rows, &columns);
    return (gs_stream){buffer.data, buffer.row_stride, c->route == ONE_ROW ? GS_MERGED : GS_STORED};
}

static void drain(const sweeper *s, const channel *c, char *origin, int64_t rows, int64_t columns) {
    gs_block buffer = in_buffer(s, c, &rows, &columns);
    unjoin(c, &buffer, &rows, &columns);
    if (c->operand->combine == GS_STORE)
        gs_copy_block(in_memory(c, origin), buffer, rows, columns);
    else
        gs_merge_block(c->operand->combine, in_memory(c, origin), buffer, rows, columns);
}

static void run_tile(const sweeper *s, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    int64_t width = gs_max(columns, s->lanes);
    gs_stream streams[s->total];
    char *origins[s->total];
    for (int k = 0; k < s->total; k++) {
        channel *c = &s->channels[k];
        int64_t offset = c->offset + row * c->row_stride + column * c->column_stride;
        origins[k] = c->operand->data ? c->operand->data + offset : NULL;
        streams[k] = k < s->reads ? stream_to_read(s, c, origins[k], rows, columns)
                                  : stream_to_write(s, c, origins[k], rows, columns);
    }
    gs_tile tile = {rows, width, streams, streams + s->reads, s->job->attributes, s->job->count,
                    s->slices_are_rows};
    gs_choose_streamed(s->job, s->pass, &tile, streams + s->reads);
    s->pass->run(&tile);
    for (int k = s->reads; k < s->total; k++)
        if (s->channels[k].route > DIRECT) drain(s, &s->channels[k], origins[k], rows, columns);
}

/* How many elements each buffer may hold. */
static int64_t capacity_of(const sweeper *s) {
    int64_t allowance = WORKSPACE_BYTES / (s->total * (int)s->item) & -s->lanes;
    return gs_min(TILE_ELEMENTS, gs_max(allowance, s->lanes));
}

/* The largest tile that the routes allow. */
static plane choose_tile(const sweeper *s) {
    plane tile = s->plane;
    int64_t capacity = capacity_of(s);
    int64_t most = MOST_TILE_ELEMENTS;
    for (const channel *c = s->channels; c < s->channels + s->total; c++) {
        if (c->route <= DIRECT) continue;
        int64_t widest = gs_min(capacity, BUFFERED_COLUMNS);
        if (c->route == BUFFERED && c->row_stride && llabs(c->row_stride) < llabs(c->column_stride))
            widest = gs_min(widest, gs_max(TRANSPOSING_COLUMNS, capacity / tile.rows & -16));
        if (tile.columns >= widest + s->lanes) tile.columns = widest;
        if (c->route == ONE_ROW && c >= s->channels + s->reads)
            tile.rows = gs_min(tile.rows, MERGED_ROWS);
        if (c->route == ONE_PER_ROW) tile.rows = gs_min(tile.rows, capacity / s->lanes);
        if (c->route != BUFFERED) continue;
        /* Halves come several at a time, and their buffers should all stay in the nearest cache. */
        most = gs_min(most, gs_is_half(c->operand->dtype) ? gs_min(capacity, TILE_ELEMENTS / 2) : capacity);
    }
    int64_t width = gs_max(tile.columns, s->lanes);
    if (tile.rows * width > most) tile.rows = gs_max(1, most / width);
    return tile;
}

static int64_t buffer_bytes(const sweeper *s, const channel *c, plane tile) {
    if (c->route <= DIRECT) return 0;
    int64_t rows = tile.rows, columns = tile.columns + s->lanes;
    in_buffer(s, c, &rows, &columns);
    return (rows * columns * s->item + CACHE_LINE - 1) & -CACHE_LINE;
}

static void place_buffers(const sweeper *s, plane tile, char *workspace) {
    for (channel *c = s->channels; c < s->channels + s->total; c++) {
        c->buffer = workspace;
        c->buffered_from = NULL;
        workspace += buffer_bytes(s, c, tile);
    }
}

/* Returns false if the kernel was stopped. */
static bool run_plane(const sweeper *s, plane tile) {
    plane p = s->plane;
    for (int64_t row = 0, column = 0; row < p.rows && column < p.columns;) {
        if (gs_must_stop(s->job->watch)) return false;
        /* The last tile of a row takes in a rest that is less than a vector. */
        bool is_last = p.columns - column < tile.columns + s->lanes;
        int64_t columns = is_last ? p.columns - column : tile.columns;
        run_tile(s, row, column, gs_min(tile.rows, p.rows - row), columns);
        if ((column += columns) >= p.columns) column = 0, row += tile.rows;
    }
    return true;
}

/* Sweeps `rows` by `columns` from the column `first`, at every index of the other axes. */
static void sweep_part(sweeper *s, int64_t first, int64_t rows, int64_t columns) {
    const gs_job *job = s->job;
    s->plane.rows = rows, s->plane.columns = columns;
    s->slices_are_rows = columns >= s->lanes && job->reduced >> s->plane.column_axis & 1;
    bool is_direct = true;
    for (channel *c = s->channels; c < s->channels + s->total; c++) {
        c->route = choose_route(s, c, columns);
        c->offset = first * c->column_stride;
        is_direct &= c->route == DIRECT;
    }
    bool is_one_tile = is_direct && rows * columns <= MOST_TILE_ELEMENTS;
    plane tile = is_one_tile ? s->plane : choose_tile(s);
    int64_t bytes = 1;
    for (int k = 0; k < s->total && !is_direct; k++) bytes += buffer_bytes(s, &s->channels[k], tile);
    _Alignas(CACHE_LINE) char workspace[bytes];
    if (!is_direct) place_buffers(s, tile, workspace);
    int64_t index[job->ndim];
    for (int axis = 0; axis < job->ndim; axis++) index[axis] = 0;
    for (int axis = 0; axis >= 0 && run_plane(s, tile);) {
        for (axis = job->ndim - 1; axis >= 0; axis--) {
            if (axis == s->plane.row_axis || axis == s->plane.column_axis) continue;
            bool wraps = ++index[axis] == s->extents[axis];
            int64_t move = wraps ? 1 - s->extents[axis] : 1;
            for (channel *c = s->channels; c < s->channels + s->total; c++)
                c->offset += move * c->operand->strides[axis];
            if (!wraps) break;
            index[axis] = 0;
        }
    }
}

static bool writes_over_its_input(const sweeper *s) {
    for (const channel *w = s->channels + s->reads; w < s->channels + s->total; w++)
        for (const channel *r = s->channels; r < s->channels + s->reads; r++)
            if (w->operand->data && w->operand->data == r->operand->data) return true;
    return false;
}

/* How many short rows to take as one, or 0. Each operand must lie end to end, or be one row. */
static int64_t rows_to_join(const sweeper *s) {
    plane p = s->plane;
    if (p.columns >= SHORT_ROW || p.rows * p.columns < 4 * JOINED_ROW) return 0;
    for (const channel *c = s->channels; c < s->channels + s->total; c++)
        if (c->row_stride && c->row_stride != p.columns * c->column_stride) return 0;
    int64_t count = s->lanes * gs_max(1, JOINED_ROW / (s->lanes * p.columns));
    return p.rows >= 2 * count && count * p.columns <= capacity_of(s) ? count : 0;
}

static void sweep_joined(sweeper *s, int64_t count, const gs_operand *operands) {
    const gs_job *job = s->job;
    plane p = s->plane;
    for (channel *c = s->channels; c < s->channels + s->total; c++) {
        c->period = !c->row_stride && c->column_stride ? p.columns : 0;
        c->row_stride *= count;
    }
    sweep_part(s, 0, p.rows / count, count * p.columns);
    gs_publish_streamed(job, operands);
    int64_t rest[job->ndim], done = p.rows / count * count;
    gs_operand moved[job->kernel->slot_count];
    memcpy(rest, s->extents, sizeof rest);
    memcpy(moved, operands, sizeof moved);
    if (!(rest[p.row_axis] -= done)) return;
    gs_shift(job, moved, p.row_axis, done);
    gs_sweep(job, s->pass, rest, moved);
}

static void turn_round(sweeper *s) {
    plane p = s->plane;
    s->plane = (plane){p.column_axis, p.row_axis, p.columns, p.rows};
    for (channel *c = s->channels; c < s->channels + s->total; c++) {
        int64_t stride = c->row_stride;
        c->row_stride = c->column_stride, c->column_stride = stride;
    }
}

void gs_sweep(const gs_job *job, const gs_pass *pass, const int64_t *extents,
              const gs_operand *operands) {
    const gs_kernel *kernel = job->kernel;
    if (gs_volume(job->ndim, extents) == 0) return;
    channel channels[2 * kernel->slot_count];
    plane p = innermost_plane(job->ndim, extents);
    sweeper s = {.job = job, .pass = pass, .extents = extents, .plane = p, .channels = channels,
                 .lanes = kernel->lanes, .dtype = kernel->dtype, .item = gs_item_bytes(kernel->dtype)};
    open_channels(&s, pass->reads, operands);
    s.reads = s.total;
    open_channels(&s, pass->writes, operands);
    int64_t joined = rows_to_join(&s), done = 0;
    if (joined) {
        sweep_joined(&s, joined, operands);
        return;
    }
    /* Other rows that are shorter than a vector have the vectors run down the columns. */
    if (p.columns < s.lanes && p.rows > p.columns) turn_round(&s);
    p = s.plane;
    if (p.rows == 1 && p.columns >= 2 * BUFFERED_COLUMNS) {
        /* Folded into several rows, one long row can reuse its buffers. */
        for (channel *c = channels; c < channels + s.total; c++)
            c->row_stride = BUFFERED_COLUMNS * c->column_stride;
        sweep_part(&s, 0, p.columns / BUFFERED_COLUMNS, BUFFERED_COLUMNS);
        done = p.columns / BUFFERED_COLUMNS * BUFFERED_COLUMNS;
    }
    /* A pass ends a ragged row by going over its last vector again, which it cannot do on values
     * that it has already overwritten. */
    int64_t whole = (p.columns - done) & -s.lanes;
    if (whole && done + whole < p.columns && writes_over_its_input(&s)) {
        sweep_part(&s, done, p.rows, whole);
        done += whole;
    }
    if (done < p.columns) sweep_part(&s, done, p.rows, p.columns - done);
    gs_publish_streamed(job, operands);
}
