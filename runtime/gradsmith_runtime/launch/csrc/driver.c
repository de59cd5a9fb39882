/* Cuts a kernel's passes into tasks, and merges their running totals.
 * The tasks depend on shapes and strides alone, and totals are merged in task order, so every
 * thread count gives the same bits. */
#include "driver.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "buffer_pool.h"
#include "threads.h"

#define MAX_TASKS 64
#define CYCLES_PER_TASK 12000
/* Each private copy of a total must serve this many times its own size in elements. */
#define ELEMENTS_PER_PRIVATE_CELL 32
/* All passes run on a block this large before the next, so that later passes find it in cache. */
#define BLOCK_ELEMENTS 32768
/* From this many slices that are shorter than two vectors, a block is worth transposing. */
#define MANY_SLICES 32
/* Cutting memory into shorter runs than this wastes cache lines and prefetches. */
#define SHORTEST_RUN 256
#define ENOUGH_TASKS 8
/* An output this large has left the cache by the time that it is read. */
#define UNCACHED_BYTES (12 << 20)

typedef struct partition partition;
typedef bool box_runner(const partition *, const int64_t *extents, gs_operand *operands);

/* The cells behind one operand that several elements land on. */
typedef struct {
    int slot, copies;
    int64_t size, strides[GS_MAX_DIMS];
    char *cells;
} total;

/* A box cut along one axis into tasks. */
struct partition {
    const gs_job *job;
    const int64_t *extents;
    const gs_operand *operands;
    box_runner *run;
    const gs_pass *pass;
    int axis, tasks;
    int64_t grain; /* tasks start at multiples of this */
    total *totals;
    int total_count;
    atomic_bool failed;
};

static bool needs_total(const gs_job *job, const int64_t *extents, const gs_operand *operand) {
    if (!operand->data || operand->combine != GS_STORE) return false;
    for (int axis = 0; axis < job->ndim; axis++)
        if (extents[axis] != 1 && operand->strides[axis] == 0) return true;
    return false;
}

/* Lays out densely the axes in `present`, and returns the number of items. */
static int64_t pack(int ndim, const int64_t *extents, uint32_t present, int64_t item,
                    int64_t *strides) {
    int64_t size = 1;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        strides[axis] = present >> axis & 1 ? size * item : 0;
        if (strides[axis]) size *= extents[axis];
    }
    return size;
}

static uint32_t axes_of(int ndim, const gs_operand *operand) {
    uint32_t present = 0;
    for (int axis = 0; axis < ndim; axis++) present |= (uint32_t)(operand->strides[axis] != 0) << axis;
    return present;
}

static void run_task(void *context, int task) {
    partition *p = context;
    const gs_kernel *kernel = p->job->kernel;
    int64_t extents[GS_MAX_DIMS], length = p->extents[p->axis];
    int64_t grains = (length + p->grain - 1) / p->grain;
    int64_t start = grains * task / p->tasks * p->grain;
    memcpy(extents, p->extents, p->job->ndim * sizeof *extents);
    extents[p->axis] = gs_min(length, grains * (task + 1) / p->tasks * p->grain) - start;
    gs_operand operands[kernel->slot_count];
    memcpy(operands, p->operands, sizeof operands);
    for (total *t = p->totals; t < p->totals + p->total_count; t++) {
        gs_operand *cells = &operands[t->slot];
        *cells = (gs_operand){t->cells, t->strides, gs_cell_dtype(kernel->dtype),
                              kernel->slots[t->slot].combine};
        if (t->copies == 1) continue;
        cells->data += task * t->size * GS_CELL_BYTES;
        gs_reset_cells(cells->combine, cells->dtype, cells->data, t->size);
    }
    gs_shift(p->job, operands, p->axis, start);
    if (!p->run(p, extents, operands)) p->failed = true;
}

static void write_cells(int ndim, const int64_t *extents, int axis, gs_operand to, gs_operand cells) {
    while (axis < ndim && !cells.strides[axis]) axis++;
    int inner = axis + 1;
    while (inner < ndim && !cells.strides[inner]) inner++;
    if (inner >= ndim) {
        bool single = axis == ndim;
        gs_copy_block((gs_block){to.data, 0, single ? 0 : to.strides[axis], to.dtype},
                      (gs_block){cells.data, 0, GS_CELL_BYTES, cells.dtype}, 1,
                      single ? 1 : extents[axis]);
        return;
    }
    for (int64_t i = 0; i < extents[axis]; i++) {
        write_cells(ndim, extents, inner, to, cells);
        to.data += to.strides[axis];
        cells.data += cells.strides[axis];
    }
}

static void finish_total(const partition *p, total *t) {
    gs_dtype dtype = gs_cell_dtype(p->job->kernel->dtype);
    int64_t bytes = t->size * GS_CELL_BYTES;
    gs_merge_block(p->job->kernel->slots[t->slot].combine,
                   (gs_block){t->cells, 0, GS_CELL_BYTES, dtype},
                   (gs_block){t->cells + bytes, bytes, GS_CELL_BYTES, dtype}, t->copies - 1, t->size);
    write_cells(p->job->ndim, p->extents, 0, p->operands[t->slot],
                (gs_operand){t->cells, t->strides, dtype, GS_STORE});
}

/* Runs the tasks. Those of `slots` that several elements land on are totalled in cells. */
static bool run_tasks(partition *p, const int *slots) {
    const gs_job *job = p->job;
    int candidates = 0;
    while (slots[candidates] >= 0) candidates++;
    total totals[candidates + 1];
    p->totals = totals;
    for (; *slots >= 0 && !p->failed; slots++) {
        const gs_operand *operand = &p->operands[*slots];
        if (!needs_total(job, p->extents, operand)) continue;
        total *t = &totals[p->total_count++];
        t->slot = *slots;
        t->size = pack(job->ndim, p->extents, axes_of(job->ndim, operand), GS_CELL_BYTES, t->strides);
        t->copies = operand->strides[p->axis] ? 1 : p->tasks;
        t->cells = gs_malloc(gs_max(1, t->copies * t->size) * GS_CELL_BYTES);
        if (!t->cells)
            p->failed = true;
        else if (t->copies == 1)
            gs_reset_cells(job->kernel->slots[*slots].combine, gs_cell_dtype(job->kernel->dtype),
                           t->cells, t->size);
    }
    /* Most small launches need neither cutting nor cells. */
    if (p->pass && p->tasks == 1 && !p->total_count)
        gs_sweep(job, p->pass, p->extents, p->operands);
    else if (!p->failed)
        gs_parallel(run_task, p, p->tasks, job->watch);
    if (gs_is_stopped(job->watch)) p->failed = true;
    for (total *t = totals; t < totals + p->total_count; t++) {
        if (!p->failed) finish_total(p, t);
        free(t->cells);
    }
    p->totals = NULL;
    return !p->failed;
}

static int64_t grain_along(int ndim, const int64_t *extents, int axis) {
    int64_t run = gs_volume(ndim - axis - 1, extents + axis + 1);
    return (SHORTEST_RUN + run - 1) / run;
}

static int64_t tasks_for_cost(const gs_job *job, const int64_t *extents, int cost) {
    int64_t vectors = gs_volume(job->ndim, extents) / job->kernel->lanes;
    int64_t small_tasks = vectors / (CYCLES_PER_TASK / cost + 1);
    /* Each task starts cold, so only work that is long anyway gets more than enough of them. */
    return gs_min(small_tasks, gs_min(MAX_TASKS, ENOUGH_TASKS + small_tasks / 16));
}

/* How many of `tasks` an axis can take without too many private copies of the totals. */
static int tasks_along(const partition *p, const int *slots, int axis, int64_t grain, int64_t tasks) {
    int ndim = p->job->ndim;
    tasks = gs_min(tasks, p->extents[axis] / grain);
    for (; *slots >= 0; slots++) {
        const gs_operand *operand = &p->operands[*slots];
        if (!operand->data || operand->strides[axis]) continue;
        int64_t terms = 1;
        for (int other = 0; other < ndim; other++)
            if (!operand->strides[other]) terms *= p->extents[other];
        tasks = gs_min(tasks, terms / ELEMENTS_PER_PRIVATE_CELL);
    }
    /* An even number divides evenly among the usual core counts. */
    return (int)(tasks < 2 ? 1 : tasks & ~1);
}

static bool sweep_box(const partition *p, const int64_t *extents, gs_operand *operands) {
    gs_sweep(p->job, p->pass, extents, operands);
    return true;
}

static bool run_each_pass(const gs_job *job, const int64_t *extents, gs_operand *operands,
                          bool threaded) {
    const gs_kernel *kernel = job->kernel;
    int64_t slices[GS_MAX_DIMS];
    for (int axis = 0; axis < job->ndim; axis++)
        slices[axis] = job->reduced >> axis & 1 ? 1 : extents[axis];
    for (const gs_pass *pass = kernel->passes; pass < kernel->passes + kernel->pass_count; pass++) {
        if (!gs_is_needed(job, pass->serves)) continue;
        partition p = {.job = job, .operands = operands, .run = sweep_box, .pass = pass,
                    .extents = pass->level == GS_PER_SLICE ? slices : extents, .tasks = 1, .grain = 1};
        int64_t tasks = threaded ? tasks_for_cost(job, p.extents, pass->cost) : 1;
        for (int axis = 0; axis < job->ndim && p.tasks < gs_min(tasks, ENOUGH_TASKS); axis++) {
            int64_t grain = grain_along(job->ndim, p.extents, axis);
            int possible = tasks_along(&p, pass->writes, axis, grain, tasks);
            if (possible > p.tasks) p.axis = axis, p.tasks = possible, p.grain = grain;
        }
        if (!run_tasks(&p, pass->writes)) return false;
    }
    return true;
}

void gs_copy_box(int ndim, const int64_t *extents, gs_operand to, gs_operand from) {
    if (ndim <= 2) {
        int last = ndim - 1;
        gs_copy_block((gs_block){to.data, to.strides[0], to.strides[last], to.dtype},
                      (gs_block){from.data, from.strides[0], from.strides[last], from.dtype},
                      last ? extents[0] : 1, extents[last]);
        return;
    }
    int64_t to_stride = *to.strides++, from_stride = *from.strides++;
    for (int64_t i = 0; i < extents[0]; i++, to.data += to_stride, from.data += from_stride)
        gs_copy_box(ndim - 1, extents + 1, to, from);
}

static bool is_read(const gs_kernel *kernel, int slot, const gs_operand *operands) {
    for (const gs_pass *pass = kernel->passes; pass < kernel->passes + kernel->pass_count; pass++)
        for (const int *read = pass->reads; *read >= 0; read++)
            if (operands[*read].data == operands[slot].data) return true;
    return false;
}

/* A later pass must not read a result that was rounded to a half, so that waits until all have run. */
static bool run_unrounded(const gs_job *job, const int64_t *extents, gs_operand *operands, int slot,
                          bool threaded) {
    const gs_kernel *kernel = job->kernel;
    int end = kernel->input_count + kernel->result_count;
    while (slot < end && !(gs_is_half(operands[slot].dtype) && is_read(kernel, slot, operands))) slot++;
    if (slot == end) return run_each_pass(job, extents, operands, threaded);
    int64_t strides[GS_MAX_DIMS], box[GS_MAX_DIMS], item = gs_item_bytes(kernel->dtype);
    gs_operand half = operands[slot];
    int64_t size = pack(job->ndim, extents, axes_of(job->ndim, &half), item, strides);
    gs_operand wide = operands[slot] = (gs_operand){gs_take_buffer(size * item), strides, kernel->dtype};
    bool succeeded = wide.data && run_unrounded(job, extents, operands, slot + 1, threaded);
    for (int axis = 0; axis < job->ndim; axis++) box[axis] = half.strides[axis] ? extents[axis] : 1;
    if (succeeded) gs_copy_box(job->ndim, box, half, wide);
    if (wide.data) gs_give_buffer(wide.data);
    operands[slot] = half;
    return succeeded;
}

static bool has_short_slices(const gs_job *job, const int64_t *extents) {
    return job->ndim == 2 && job->reduced == 2 && extents[1] < 2 * job->kernel->lanes &&
           extents[0] >= MANY_SLICES;
}

/* Transposes a block once for all passes, so that each lane has a slice. */
static bool run_transposed(const gs_job *job, const int64_t *extents, const gs_operand *operands) {
    const gs_kernel *kernel = job->kernel;
    int count = kernel->slot_count, arrays = kernel->input_count + kernel->result_count;
    /* Rows that are an odd number of cache lines apart cannot crowd a few sets of the cache. */
    int64_t item = gs_item_bytes(kernel->dtype), pitch = ((extents[0] * item + 63) / 64 | 1) * 64;
    int64_t turned[] = {extents[1], extents[0]}, strides[count][2], dense[] = {pitch, item};
    char *memory = gs_take_buffer(arrays * turned[0] * pitch);
    if (!memory) return false;
    gs_operand views[count], copies[count];
    for (int k = 0; k < count; k++) {
        strides[k][0] = operands[k].strides[1], strides[k][1] = operands[k].strides[0];
        views[k] = (gs_operand){operands[k].data, strides[k], operands[k].dtype, operands[k].combine};
        bool is_copied = k < arrays && views[k].data && strides[k][0] && strides[k][1] &&
                         views[k].combine == GS_STORE;
        copies[k] = is_copied ? (gs_operand){memory + k * turned[0] * pitch, dense, kernel->dtype} : views[k];
        if (is_copied && k < kernel->input_count) gs_copy_box(2, turned, copies[k], views[k]);
    }
    gs_job transposed = *job;
    transposed.reduced = 1;
    bool succeeded = run_unrounded(&transposed, turned, copies, kernel->input_count, false);
    for (int k = kernel->input_count; succeeded && k < arrays; k++)
        if (copies[k].data != views[k].data) gs_copy_box(2, turned, views[k], copies[k]);
    gs_give_buffer(memory);
    return succeeded;
}

/* Runs all passes on `block` indices of a kept axis at a time, with locals for one block. */
static bool run_blocks(const gs_job *job, const int64_t *extents, gs_operand *operands, int axis,
                       int64_t block, bool threaded) {
    const gs_kernel *kernel = job->kernel;
    int first_local = kernel->slot_count;
    while (first_local && kernel->slots[first_local - 1].role == GS_LOCAL) first_local--;
    int64_t part[GS_MAX_DIMS], strides[GS_MAX_DIMS], item = gs_item_bytes(kernel->dtype);
    memcpy(part, extents, job->ndim * sizeof *part);
    part[axis] = block;
    int64_t bytes = pack(job->ndim, part, ~job->reduced, item, strides) * item;
    char *locals = NULL;
    if (first_local < kernel->slot_count &&
        !(locals = gs_malloc((kernel->slot_count - first_local) * bytes)))
        return false;
    bool succeeded;
    for (int64_t start = 0;; start += block) {
        for (int slot = first_local; slot < kernel->slot_count; slot++)
            operands[slot] =
                (gs_operand){locals + (slot - first_local) * bytes, strides, kernel->dtype, GS_STORE};
        part[axis] = gs_min(block, extents[axis] - start);
        int64_t ahead = start + block < extents[axis] ? block : 0;
        for (int slot = 0; slot < kernel->input_count; slot++)
            operands[slot].ahead = ahead * operands[slot].strides[axis];
        succeeded = !threaded && has_short_slices(job, part)
                        ? run_transposed(job, part, operands)
                        : run_unrounded(job, part, operands, kernel->input_count, threaded);
        if (!succeeded || start + block >= extents[axis]) break;
        gs_shift(job, operands, axis, block);
    }
    free(locals);
    return succeeded;
}

static int64_t block_along(int ndim, const int64_t *extents, int axis) {
    int64_t per_index = gs_volume(ndim, extents) / extents[axis];
    return gs_max(BLOCK_ELEMENTS / per_index, grain_along(ndim, extents, axis));
}

static bool run_box_in_blocks(const partition *p, const int64_t *extents, gs_operand *operands) {
    int64_t block = gs_min(extents[p->axis], block_along(p->job->ndim, extents, p->axis));
    return run_blocks(p->job, extents, operands, p->axis, block, false);
}

static void choose_what_bypasses_cache(const gs_job *job, const int64_t *extents,
                                       gs_operand *operands) {
    const gs_kernel *kernel = job->kernel;
    if (gs_volume(job->ndim, extents) * gs_item_bytes(kernel->dtype) < UNCACHED_BYTES) return;
    for (int slot = 0; slot < kernel->slot_count; slot++)
        operands[slot].bypasses_cache = kernel->slots[slot].level == GS_PER_ELEMENT &&
                                        operands[slot].data && !is_read(kernel, slot, operands);
}

bool gs_run_passes(const gs_job *job, const int64_t *extents, gs_operand *operands) {
    const gs_kernel *kernel = job->kernel;
    choose_what_bypasses_cache(job, extents, operands);
    int kept = 0;
    while (kept < job->ndim && job->reduced >> kept & 1) kept++;
    if (kernel->pass_count > 1 && kept < job->ndim && gs_volume(job->ndim, extents)) {
        int gradients[kernel->slot_count + 1], count = 0, cost = 1;
        for (int slot = 0; slot < kernel->slot_count; slot++)
            if (kernel->slots[slot].role == GS_GRADIENT) gradients[count++] = slot;
        gradients[count] = -1;
        for (const gs_pass *pass = kernel->passes; pass < kernel->passes + kernel->pass_count; pass++)
            if (pass->level == GS_PER_ELEMENT && gs_is_needed(job, pass->serves)) cost += pass->cost;
        partition p = {.job = job, .extents = extents, .operands = operands, .run = run_box_in_blocks,
                    .axis = kept, .grain = grain_along(job->ndim, extents, kept)};
        int64_t tasks = tasks_for_cost(job, extents, cost);
        p.tasks = tasks_along(&p, gradients, kept, p.grain, tasks);
        /* With too few slices for all threads, each pass is cut into tasks instead. */
        if (p.tasks >= gs_min(tasks & ~1, ENOUGH_TASKS)) return run_tasks(&p, gradients);
    }
    return run_blocks(job, extents, operands, 0, extents[0], true);
}
