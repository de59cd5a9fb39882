#include "sums.h"

#include <string.h>

#include "blocks.h"
#include "buffer_pool.h"
#include "threads.h"

#define LONGEST_FLOAT32_RUN 128
#define CELLS_PER_TASK 65536
#define CELLS_PER_BLOCK 512
/* Copies lie this far apart at least, so that no two cores write one cache line. */
#define LINE_BYTES 128

static int tasks_for(const gs_sum *sum) {
    return (int)gs_min(64, 1 + sum->size * sum->copies / CELLS_PER_TASK);
}

static int64_t start_of(const gs_sum *sum, int task) { return sum->size * task / tasks_for(sum); }

static void clear(void *context, int task) {
    const gs_sum *sum = context;
    int64_t item = gs_item_bytes(sum->cell_dtype);
    int64_t start = start_of(sum, task) * item, end = start_of(sum, task + 1) * item;
    for (int64_t copy = 0; copy < sum->copies; copy++)
        memset(sum->cells + copy * sum->copy_bytes + start, 0, end - start);
}

static void merge(void *context, int task) {
    const gs_sum *sum = context;
    int64_t item = gs_item_bytes(sum->dtype), cell = gs_item_bytes(sum->cell_dtype);
    double block[CELLS_PER_BLOCK];
    gs_block totals = {(char *)block, 0, sizeof *block, GS_FLOAT64_DATA};
    int64_t end = start_of(sum, task + 1);
    for (int64_t start = start_of(sum, task); start < end; start += CELLS_PER_BLOCK) {
        int64_t count = gs_min(CELLS_PER_BLOCK, end - start);
        gs_block cells = {sum->cells + start * cell, sum->copy_bytes, cell, sum->cell_dtype};
        gs_reset_cells(GS_SUM, totals.dtype, block, count);
        gs_merge_block(GS_SUM, totals, cells, sum->copies, count);
        gs_copy_block((gs_block){sum->gradient + start * item, 0, item, sum->dtype}, totals, 1, count);
    }
}

bool gs_open_sum(gs_sum *sum, int64_t copies, int64_t terms, gs_watch *watch) {
    sum->copies = copies;
    sum->cell_dtype = terms > LONGEST_FLOAT32_RUN ? GS_FLOAT64_DATA : sum->dtype;
    sum->copy_bytes = (sum->size * gs_item_bytes(sum->cell_dtype) + LINE_BYTES - 1) & -LINE_BYTES;
    bool is_in_place = copies == 1 && sum->cell_dtype == sum->dtype;
    sum->cells = is_in_place ? sum->gradient : gs_take_buffer(copies * sum->copy_bytes);
    if (sum->cells) gs_parallel(clear, sum, tasks_for(sum), watch);
    return sum->cells;
}

void gs_close_sum(gs_sum *sum, bool is_complete, gs_watch *watch) {
    if (!sum->cells || sum->cells == sum->gradient) return;
    if (is_complete) gs_parallel(merge, sum, tasks_for(sum), watch);
    gs_give_buffer(sum->cells);
}
