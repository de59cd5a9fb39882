/* Runs an indexed kernel that has lanes: each call of a stage takes a group of neighbouring slices.
 * An array whose slices lie side by side is used where it is, with any other strides. Any other
 * goes through a buffer. How slices are grouped does not depend on the number of threads. */
#include <limits.h>
#include <string.h>

#include "blocks.h"
#include "buffer_pool.h"
#include "stages.h"
#include "sums.h"
#include "threads.h"

/* A group has a multiple of this many bytes from each row, unless it is the last. */
#define GROUP_BYTES 32
/* Long rows let the cache fetch ahead. */
#define LONGEST_ROW_BYTES 4096
/* What a group holds besides the tensors should stay in one core's cache. */
#define CACHED_BYTES (1 << 20)
#define CYCLES_PER_TASK 12000
#define ENOUGH_GROUPS 4
#define MOST_TASKS 64
#define FEW_COPIES 4
#define MOST_PRIVATE_CELLS (4 << 20)

/* One group's part of an array. Its last axis is that of the slices. Strides are in bytes. */
typedef struct {
    char *data;
    gs_dtype dtype;
    int64_t strides[GS_MAX_DIMS + 1];
} box;

typedef struct {
    box given;
    int rank;
    int64_t dims[GS_MAX_DIMS], size, first;
    gs_dtype dtype; /* as the stages take it */
    bool is_input, is_buffered;
    gs_sum *sum; /* if several elements land on one of the gradient */
} tensor;

typedef struct {
    const gs_job *job;
    const gs_operand *operands;
    const int64_t *extents;
    tensor *tensors;
    bool runs_checks;
    int axis, attribute_count, tasks;
    int64_t width, groups, groups_in_row;
    gs_report report;
} grouping;

static void transfer(int rank, const int64_t *dims, int64_t lanes, box to, box from, int axis, bool adds) {
    if (axis < rank - 1) {
        for (int64_t i = 0; i < dims[axis]; i++, to.data += to.strides[axis], from.data += from.strides[axis])
            transfer(rank, dims, lanes, to, from, axis + 1, adds);
        return;
    }
    gs_block a = {to.data, to.strides[axis], to.strides[rank], to.dtype};
    gs_block b = {from.data, from.strides[axis], from.strides[rank], from.dtype};
    if (adds)
        gs_merge_block(GS_SUM, a, b, rank ? dims[axis] : 1, lanes);
    else
        gs_copy_block(a, b, rank ? dims[axis] : 1, lanes);
}

/* Row-major, for a whole group. An input keeps each stride of 0, so it is copied only once. */
static box buffer_for(const tensor *t, int64_t width, int64_t *dims, int64_t *bytes) {
    box buffer = {NULL, t->dtype};
    buffer.strides[t->rank] = gs_item_bytes(t->dtype);
    *bytes = width * gs_item_bytes(t->dtype);
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        bool repeats = t->is_input && !t->given.strides[axis];
        dims[axis] = repeats ? gs_min(t->dims[axis], 1) : t->dims[axis];
        buffer.strides[axis] = repeats ? 0 : *bytes;
        *bytes *= dims[axis];
    }
    return buffer;
}

static void set_attributes(const grouping *g, gs_scalar *attributes) {
    const gs_kernel *kernel = g->job->kernel;
    memcpy(attributes, g->job->attributes, kernel->attribute_count * sizeof *attributes);
    attributes += kernel->attribute_count;
    attributes++->integer = g->width;
    for (const tensor *t = g->tensors; t < g->tensors + kernel->slot_count; t++) {
        int64_t dims[GS_MAX_DIMS], bytes;
        box used = t->is_buffered ? buffer_for(t, g->width, dims, &bytes) : t->given;
        for (int axis = 0; axis < t->rank; axis++)
            attributes++->integer = used.strides[axis] / gs_item_bytes(t->dtype);
    }
}

/* In bytes, from the start of a slot's array. */
static int64_t offset_of(const grouping *g, int slot, int64_t group) {
    const int64_t *strides = g->operands[slot].strides;
    int64_t offset = g->tensors[slot].first + group % g->groups_in_row * g->width * strides[g->axis];
    group /= g->groups_in_row;
    for (int axis = g->job->ndim - 1; axis >= 0; axis--)
        if (axis != g->axis) offset += group % g->extents[axis] * strides[axis], group /= g->extents[axis];
    return offset;
}

static void move_buffer(const grouping *g, int slot, int64_t group, int task, char *data, int64_t lanes) {
    const tensor *t = &g->tensors[slot];
    int64_t dims[GS_MAX_DIMS], bytes, offset = offset_of(g, slot, group);
    box buffer = buffer_for(t, g->width, dims, &bytes), given = t->given;
    buffer.data = data;
    if (t->sum) {
        int64_t scale = GS_CELL_BYTES / gs_item_bytes(given.dtype);
        given.data = t->sum->cells + task % t->sum->copies * t->sum->copy_bytes + offset * scale;
        for (int axis = 0; axis <= t->rank; axis++) given.strides[axis] *= scale;
    } else {
        given.data += offset;
    }
    transfer(t->rank, dims, lanes, t->is_input ? buffer : given, t->is_input ? given : buffer, 0, t->sum);
}

static void run_group(const grouping *g, gs_workspace *w, const gs_effort *efforts) {
    const gs_program *program = g->job->kernel->program;
    for (int k = 0; k < program->stage_count; k++) {
        const gs_stage *stage = &program->stages[k];
        if (!gs_is_needed(g->job, stage->serves) || (stage->is_check && !g->runs_checks)) continue;
        for (int64_t part = 0; part < efforts[k].least_parts && !w->has_failed; part++)
            stage->run(&w->frame, part, efforts[k].least_parts);
    }
}

static void run_task(void *context, int task) {
    grouping *g = context;
    const gs_kernel *kernel = g->job->kernel;
    int slots = kernel->slot_count, count = slots + kernel->program->stored_count;
    gs_scalar attributes[g->attribute_count];
    gs_effort efforts[kernel->program->stage_count + 1];
    gs_scratch scratch[gs_scratch_count(kernel)];
    int64_t bytes[count + 1], dims[GS_MAX_DIMS];
    char *pointers[count], *own[count];
    gs_workspace w;
    set_attributes(g, attributes);
    gs_open_workspace(&w, g->job, attributes, pointers, scratch);
    kernel->program->plan(attributes, bytes + slots, efforts);
    for (int k = 0; k < count; k++) {
        bool is_own = k < slots ? g->tensors[k].is_buffered
                                : gs_is_needed(g->job, kernel->program->stored_serves[k - slots]);
        if (is_own && k < slots) buffer_for(&g->tensors[k], g->width, dims, &bytes[k]);
        pointers[k] = own[k] = is_own ? gs_take_buffer(bytes[k]) : NULL;
        w.has_failed |= is_own && !own[k];
    }
    int64_t first = g->groups * task / g->tasks, end = g->groups * (task + 1) / g->tasks;
    for (int64_t group = first; group < end && !w.has_failed; group++) {
        int64_t lanes = gs_min(g->width, g->extents[g->axis] - group % g->groups_in_row * g->width);
        if (gs_must_stop(g->job->watch) || g->report.first_failed < task) break;
        attributes[kernel->attribute_count].integer = lanes;
        for (int k = 0; k < slots; k++) {
            const tensor *t = &g->tensors[k];
            if (!t->is_buffered && t->given.data) pointers[k] = t->given.data + offset_of(g, k, group);
            if (t->is_buffered && t->is_input) move_buffer(g, k, group, task, own[k], lanes);
        }
        run_group(g, &w, efforts);
        for (int k = kernel->input_count; k < slots && !w.has_failed; k++)
            if (own[k] && g->operands[k].data) move_buffer(g, k, group, task, own[k], lanes);
    }
    for (int k = count - 1; k >= 0; k--)
        if (own[k]) gs_give_buffer(own[k]);
    gs_close_workspace(&w, task, &g->report);
}

/* The axis along which the tensors' slices lie closest, unless it is too short to fill a vector. */
static int axis_of_lanes(const grouping *g) {
    int best = 0, count = g->job->kernel->slot_count;
    double least = 0;
    for (int axis = 0; axis < g->job->ndim; axis++) {
        double cost = count;
        for (int k = 0; k < count; k++) {
            const gs_operand *operand = &g->operands[k];
            if (operand->data && operand->strides[axis] != gs_item_bytes(operand->dtype)) cost++;
        }
        cost /= gs_min(g->extents[axis], GROUP_BYTES / gs_item_bytes(g->job->kernel->dtype));
        if (!axis || cost <= least) best = axis, least = cost;
    }
    return best;
}

/* Returns how many elements a gradient has, and whether several groups land on each. */
static int64_t distinct_elements(const grouping *g, int slot, bool *is_shared) {
    const tensor *t = &g->tensors[slot];
    int64_t count = 1;
    *is_shared = false;
    for (int axis = 0; axis < g->job->ndim; axis++)
        if (g->operands[slot].strides[axis])
            count *= g->extents[axis];
        else
            *is_shared |= g->extents[axis] > 1;
    for (int axis = 0; axis < t->rank; axis++) count *= t->given.strides[axis] ? t->dims[axis] : 1;
    return count;
}

static void describe(grouping *g, int slot, const gs_core *core, gs_sum *sum) {
    static const int64_t zero;
    const gs_kernel *kernel = g->job->kernel;
    const gs_operand *operand = &g->operands[slot];
    tensor *t = &g->tensors[slot];
    *t = (tensor){{operand->data, operand->dtype}, core->rank, .size = gs_volume(core->rank, core->dims),
                  operand->data ? core->first : 0, gs_slot_dtype(&kernel->slots[slot], kernel->dtype), slot < kernel->input_count};
    g->attribute_count += t->rank;
    for (int axis = 0; axis < t->rank; axis++) {
        t->dims[axis] = core->dims[axis];
        t->given.strides[axis] = operand->data ? core->strides[axis] : 0;
    }
    t->given.strides[t->rank] = operand->strides[g->axis];
    /* The stages need a state's memory even where the caller does not. */
    t->is_buffered = !operand->data && kernel->slots[slot].role == GS_STATISTIC;
    if (!operand->data && !t->is_input) return;
    if (!operand->data) t->given.data = (char *)&zero;
    bool is_shared;
    int64_t size = distinct_elements(g, slot, &is_shared);
    if (!t->is_input && t->size && size < t->size * gs_volume(g->job->ndim, g->extents))
        *(t->sum = sum) = (gs_sum){slot, operand->data, operand->dtype, size, .copies = is_shared};
    bool is_adjacent = g->extents[g->axis] == 1 || t->given.strides[t->rank] == gs_item_bytes(t->dtype);
    t->is_buffered = !is_adjacent || t->sum || t->given.dtype != t->dtype;
}

static void choose_groups(grouping *g) {
    const gs_kernel *kernel = g->job->kernel;
    gs_scalar attributes[g->attribute_count];
    gs_effort efforts[kernel->program->stage_count + 1];
    int64_t stored[kernel->program->stored_count + 1], dims[GS_MAX_DIMS], bytes;
    double work = 0, held = 1, cells = 1; /* the first two for one slice */
    g->width = 1;
    set_attributes(g, attributes);
    kernel->program->plan(attributes, stored, efforts);
    for (int k = 0; k < kernel->program->stage_count; k++) work += efforts[k].work;
    for (int k = 0; k < kernel->program->stored_count; k++)
        if (gs_is_needed(g->job, kernel->program->stored_serves[k])) held += gs_max(stored[k], 0);
    for (const tensor *t = g->tensors; t < g->tensors + kernel->slot_count; t++) {
        if (t->is_buffered) buffer_for(t, 1, dims, &bytes), held += bytes;
        if (t->sum && t->sum->copies) cells += t->sum->size;
    }
    int64_t slices = gs_volume(g->job->ndim, g->extents), length = g->extents[g->axis];
    int64_t item = gs_item_bytes(kernel->dtype), unit = GROUP_BYTES / item;
    double tasks = 1 + work * slices / CYCLES_PER_TASK;
    int64_t widest = gs_min(LONGEST_ROW_BYTES / item, (int64_t)(CACHED_BYTES / held));
    widest = gs_min(widest, slices / (tasks < ENOUGH_GROUPS ? (int64_t)tasks : ENOUGH_GROUPS) + 1);
    int64_t count = (length - 1) / gs_max(widest, unit) + 1;
    g->width = gs_min(length, ((length - 1) / count / unit + 1) * unit);
    g->groups_in_row = (length - 1) / g->width + 1;
    g->groups = slices / length * g->groups_in_row;
    int64_t affordable = gs_max(FEW_COPIES, (int64_t)(MOST_PRIVATE_CELLS / cells));
    g->tasks = (int)gs_min(gs_min(g->groups, affordable), tasks < MOST_TASKS ? (int64_t)tasks : MOST_TASKS);
}

bool gs_run_lanes(const gs_job *job, const int64_t *extents, const gs_operand *operands,
                  const gs_core *cores, bool runs_checks, gs_failure *failure) {
    int slots = job->kernel->slot_count;
    tensor tensors[slots];
    gs_sum sums[slots];
    grouping g = {job, operands, extents, tensors, runs_checks,
                  .attribute_count = job->kernel->attribute_count + 1, .report = gs_open_report(failure)};
    g.axis = axis_of_lanes(&g);
    for (int k = 0; k < slots; k++) describe(&g, k, &cores[k], &sums[k]);
    choose_groups(&g);
    bool succeeds = true;
    for (tensor *t = tensors; t < tensors + slots && succeeds; t++)
        if (t->sum) succeeds = gs_open_sum(t->sum, t->sum->copies ? g.tasks : 1, INT64_MAX, job->watch);
    if (succeeds) gs_parallel(run_task, &g, g.tasks, job->watch);
    succeeds &= g.report.first_failed == INT_MAX && !gs_is_stopped(job->watch);
    for (tensor *t = tensors; t < tensors + slots; t++)
        if (t->sum) gs_close_sum(t->sum, succeeds, job->watch);
    return succeeds && !gs_is_stopped(job->watch);
}
