/* Runs a launch: checks its arrays, merges its axes, and starts the passes, the body or the stages. */
#include "launch.h"

#include <string.h>

#include "blocks.h"
#include "buffer_pool.h"
#include "stages.h"
#include "threads.h"

#define COPIED_PER_TASK 32768
#define MOST_COPYING_TASKS 32
#define LONGEST_SINGLE_ROW 5000

enum { STEPS, TIME_AXIS, REVERSED }; /* the first attributes of a kernel that `recurs` */

static int64_t zero, no_strides[GS_MAX_DIMS];

/* Puts the axes in memory order, drops those of length 1, and joins those that lie end to end.
 * `strides` has each operand's stride along each axis of the launch. */
static void merge_axes(const gs_launch *l, int64_t (*strides)[GS_MAX_DIMS], int count, gs_job *job,
                       int64_t *extents, gs_operand *operands) {
    job->count = 1;
    for (int place = 0; place < l->ndim; place++) {
        int axis = l->order[place], last = job->ndim - 1;
        int64_t length = l->dims[axis];
        uint32_t reduced = l->reduced >> axis & 1;
        if (length == 1) continue;
        if (reduced) job->count *= length;
        bool joins = last >= 0 && length && extents[last] && (job->reduced >> last & 1) == reduced;
        for (int k = 0; joins && k < count; k++)
            joins = operands[k].strides[last] == strides[k][axis] * length;
        if (!joins) extents[last = job->ndim++] = 1;
        extents[last] *= length;
        job->reduced |= reduced << last;
        for (int k = 0; k < count; k++) operands[k].strides[last] = strides[k][axis];
    }
    if (!job->ndim) {
        extents[job->ndim++] = 1;
        for (int k = 0; k < count; k++) operands[k].strides[0] = 0;
    }
}

static void zero_results(const gs_launch *l) {
    const gs_array *results = l->arrays + l->kernel->input_count;
    for (const gs_array *array = results; array < results + l->kernel->result_count; array++)
        if (array->data)
            memset(array->data, 0, gs_volume(array->ndim, array->dims) * gs_item_bytes(array->dtype));
}

/* With no elements, every result starts as zeros, but empty slices still have their sums. */
static gs_status run_empty(const gs_launch *l, const gs_job *job, const int64_t *extents,
                           gs_operand *operands) {
    const gs_kernel *kernel = l->kernel;
    bool has_slice_output = false, has_extreme = false, has_slices = true;
    for (int axis = 0; axis < l->ndim; axis++)
        if (l->dims[axis] == 0 && !(l->reduced >> axis & 1)) has_slices = false;
    for (const gs_slot *slot = kernel->slots; slot < kernel->slots + kernel->slot_count; slot++) {
        has_slice_output |= slot->role == GS_OUTPUT && slot->level == GS_PER_SLICE;
        has_extreme |= slot->combine == GS_MAX || slot->combine == GS_MIN;
    }
    if (has_slice_output && has_extreme && job->count == 0) return GS_MISFIT;
    zero_results(l);
    if (!has_slice_output || !has_slices) return GS_DONE;
    return gs_run_passes(job, extents, operands) ? GS_DONE : GS_UNFINISHED;
}

static void number_positions(const gs_launch *l, int64_t *strides) {
    int64_t rank = l->attributes[l->kernel->attribute_count - 1].integer, stride = 1;
    for (int axis = l->ndim - 1; axis >= 0; stride *= l->dims[axis--])
        strides[axis] = rank < 0 || l->ndim - axis <= rank ? stride : 0;
}

__attribute__((noinline)) static bool run_in_lanes(gs_launch *l, const gs_job *job, int64_t *extents,
                                                   gs_operand *operands) {
    gs_core cores[l->kernel->slot_count];
    int time = job->reduced ? __builtin_ctz(job->reduced) : -1; /* one step has no axis */
    for (int k = 0; k < l->kernel->slot_count; k++) {
        const gs_slot *slot = &l->kernel->slots[k];
        const gs_array *array = &l->arrays[k];
        cores[k].rank = slot->rank, cores[k].first = 0;
        if (l->kernel->recurs) {
            int64_t stride = time < 0 ? 0 : operands[k].strides[time];
            bool is_reversed = l->attributes[REVERSED].integer;
            cores[k].rank = 1, cores[k].dims[0] = job->count;
            cores[k].strides[0] = is_reversed ? -stride : stride;
            cores[k].first = is_reversed ? (job->count - 1) * stride : 0;
        }
        for (int axis = 0; axis < slot->rank; axis++) {
            cores[k].dims[axis] = l->lengths[slot->core[axis]];
            cores[k].strides[axis] = array->data ? array->strides[array->ndim - slot->rank + axis] : 0;
        }
    }
    if (time >= 0) extents[time] = 1;
    return gs_run_lanes(job, extents, operands, cores, !l->skips_checks, &l->failure);
}

static gs_status run(gs_launch *l) {
    const gs_kernel *kernel = l->kernel;
    int arrays = kernel->input_count + kernel->result_count, count = arrays;
    while (count < kernel->slot_count && gs_is_word(&kernel->slots[count])) count++;
    int64_t strides[count][GS_MAX_DIMS], merged[count][GS_MAX_DIMS], extents[GS_MAX_DIMS];
    gs_operand operands[kernel->slot_count];
    gs_job job = {.kernel = kernel, .attributes = l->attributes, .watch = l->watch};
    if (kernel->recurs) {
        int64_t axis = l->ndim + l->attributes[TIME_AXIS].integer;
        if (axis < 0 || axis >= l->ndim || l->dims[axis] != l->attributes[STEPS].integer) return GS_MISFIT;
        l->reduced = UINT32_C(1) << axis;
    }
    for (int k = 0; k < arrays; k++) {
        const gs_slot *slot = &kernel->slots[k];
        const gs_array *array = &l->arrays[k];
        if (!gs_align(l, k, strides[k])) return GS_MISFIT;
        operands[k] = (gs_operand){array->data, merged[k], array->data ? array->dtype : kernel->dtype};
        if (array->data) {
            if (slot->role == GS_GRADIENT) job.wanted |= UINT64_C(1) << slot->argument;
        } else if (slot->role == GS_INPUT) {
            /* A formula reads an absent input as 0. A body gets NULL, and stages a slice of zeros. */
            if (!gs_takes_slices(kernel)) operands[k].data = (char *)&zero;
        } else if (!gs_may_skip(kernel, slot)) {
            return GS_MISFIT;
        }
    }
    for (int k = arrays; k < count; k++) {
        int input = kernel->slots[k].argument;
        operands[k] = input < 0 ? (gs_operand){GS_FIRST_POSITION} : operands[input];
        operands[k].strides = merged[k];
        if (input < 0)
            number_positions(l, strides[k]);
        else
            memcpy(strides[k], strides[input], sizeof strides[k]);
    }
    for (int k = count; k < kernel->slot_count; k++) operands[k] = (gs_operand){.strides = no_strides};
    merge_axes(l, strides, count, &job, extents, operands);
    if (gs_volume(job.ndim, extents) == 0) return run_empty(l, &job, extents, operands);
    if (kernel->program) {
        bool is_done = kernel->program->has_lanes
                           ? run_in_lanes(l, &job, extents, operands)
                           : gs_run_stages(&job, extents, operands, l->lengths, !l->skips_checks, &l->failure);
        return is_done ? GS_DONE : l->failure.fault ? GS_FAULTED : GS_UNFINISHED;
    }
    if (!kernel->body) return gs_run_passes(&job, extents, operands) ? GS_DONE : GS_UNFINISHED;
    gs_run_body(&job, extents, operands, l->lengths);
    return GS_DONE;
}

/* A box cut along one axis into tasks. */
typedef struct {
    int ndim, axis, tasks;
    const int64_t *extents;
    gs_operand to, from;
} cut_copy;

static void copy_share(void *context, int task) {
    cut_copy c = *(const cut_copy *)context;
    int64_t extents[GS_MAX_DIMS], length = c.extents[c.axis], start = length * task / c.tasks;
    memcpy(extents, c.extents, c.ndim * sizeof *extents);
    extents[c.axis] = length * (task + 1) / c.tasks - start;
    c.to.data += start * c.to.strides[c.axis], c.from.data += start * c.from.strides[c.axis];
    gs_copy_box(c.ndim, extents, c.to, c.from);
}

/* `from` broadcasts to the shape of `to`, and reads as 0 if it is absent. */
static void copy_array(const gs_array *to, const gs_array *from) {
    int64_t strides[2][GS_MAX_DIMS], merged[2][GS_MAX_DIMS], extents[GS_MAX_DIMS];
    for (int axis = 0; axis < to->ndim; axis++) {
        int same = axis - to->ndim + from->ndim;
        strides[0][axis] = to->strides[axis];
        strides[1][axis] = same < 0 || from->dims[same] == 1 ? 0 : from->strides[same];
    }
    gs_launch copying = {0};
    gs_job job = {0};
    gs_operand operands[] = {{to->data, merged[0], to->dtype},
                             {from->data ? from->data : (char *)&zero, merged[1], from->dtype}};
    gs_broadcast(&copying, to->ndim, to->dims);
    merge_axes(&copying, strides, 2, &job, extents, operands);
    int64_t size = gs_volume(job.ndim, extents);
    if (!size) return;
    cut_copy c = {job.ndim, 0, (int)gs_min(MOST_COPYING_TASKS, 1 + size / COPIED_PER_TASK), extents,
                  operands[0], operands[1]};
    for (int axis = 1; axis < c.ndim && extents[c.axis] < c.tasks; axis++)
        if (extents[axis] > extents[c.axis]) c.axis = axis;
    c.tasks = (int)gs_min(c.tasks, extents[c.axis]);
    gs_parallel(copy_share, &c, c.tasks, NULL);
}

static bool has_contiguous_slices(const gs_array *array, int rank) {
    int64_t strides[GS_MAX_DIMS];
    if (gs_row_major(array, strides) == 0) return true;
    for (int axis = array->ndim - rank; axis < array->ndim; axis++)
        if (array->dims[axis] != 1 && array->strides[axis] != strides[axis]) return false;
    return true;
}

/* Stages convert halves as they come to them, unless several slices would convert the same ones. */
static bool is_converted_by_slice(const gs_launch *l, int slot) {
    int64_t strides[GS_MAX_DIMS];
    if (!l->kernel->program || !gs_is_half(l->arrays[slot].dtype) || !gs_align(l, slot, strides))
        return false;
    for (int axis = 0; axis < l->ndim; axis++)
        if (l->dims[axis] > 1 && !strides[axis]) return false;
    return true;
}

/* Gives `array` new row-major memory, which for an input has the same values. An outer axis with a
 * stride of 0 keeps it. `strides` is room for the new strides. */
static bool replace_by_copy(gs_array *array, const gs_slot *slot, gs_dtype dtype, int64_t *strides) {
    int64_t dims[GS_MAX_DIMS];
    bool is_input = slot->role == GS_INPUT;
    for (int axis = 0; axis < array->ndim; axis++) {
        bool repeats = is_input && axis < array->ndim - slot->rank && !array->strides[axis];
        dims[axis] = repeats ? 1 : array->dims[axis];
    }
    gs_array copy = {NULL, dtype, array->ndim, dims, strides};
    copy.data = gs_take_buffer(gs_row_major(&copy, strides));
    if (copy.data && is_input) copy_array(&copy, array);
    for (int axis = 0; axis < array->ndim; axis++)
        if (dims[axis] != array->dims[axis]) strides[axis] = 0;
    *array = (gs_array){copy.data, dtype, array->ndim, array->dims, strides};
    return copy.data;
}

/* Bodies and stages need contiguous slices of their very dtypes, so they work on copies of other
 * arrays. Inlined, this would make every small formula pay for its frame. */
__attribute__((noinline)) static gs_status run_on_copies(gs_launch *l) {
    const gs_kernel *kernel = l->kernel;
    int inputs = kernel->input_count, count = kernel->slot_count;
    if (gs_volume(l->ndim, l->dims) == 0) {
        zero_results(l);
        return GS_DONE;
    }
    if (kernel->program && kernel->program->has_lanes) return run(l);
    gs_array arrays[count], *given = l->arrays;
    int64_t strides[count][GS_MAX_DIMS];
    memcpy(arrays, given, sizeof arrays);
    /* The body finds an updated input in its output. */
    for (int k = inputs; k < count; k++)
        if (kernel->slots[k].role == GS_UPDATE) arrays[kernel->slots[k].argument].data = NULL;
    gs_status status = GS_DONE;
    for (int k = 0; k < count && status == GS_DONE; k++) {
        const gs_slot *slot = &kernel->slots[k];
        gs_array *array = &arrays[k];
        gs_dtype dtype = gs_slot_dtype(slot, kernel->dtype);
        if (!array->data) continue;
        bool fits = (array->dtype == dtype || is_converted_by_slice(l, k)) &&
                    has_contiguous_slices(array, slot->rank);
        if (!fits && !replace_by_copy(array, slot, dtype, strides[k]))
            status = GS_UNFINISHED;
        else if (slot->role == GS_UPDATE && array->data != given[slot->argument].data)
            copy_array(array, &given[slot->argument]);
    }
    l->arrays = arrays;
    if (status == GS_DONE) status = run(l);
    l->arrays = given;
    for (int k = 0; k < count; k++) {
        if (!arrays[k].data || arrays[k].data == given[k].data) continue;
        if (k >= inputs && status == GS_DONE) copy_array(&given[k], &arrays[k]);
        gs_give_buffer(arrays[k].data);
    }
    return status;
}

static bool is_flat(const gs_launch *l, const gs_array *array) {
    int64_t stride = gs_item_bytes(array->dtype);
    if (!array->data || array->dtype != l->kernel->dtype || array->ndim != l->ndim) return false;
    for (int axis = l->ndim - 1; axis >= 0; stride *= l->dims[axis--])
        if (array->dims[axis] != l->dims[axis] || array->strides[axis] != stride) return false;
    return true;
}

/* Small arrays of one shape are a single row for an elementwise kernel. Returns false otherwise. */
static bool run_as_one_row(const gs_launch *l) {
    const gs_kernel *kernel = l->kernel;
    int inputs = kernel->input_count, count = inputs + kernel->result_count;
    int64_t size = gs_volume(l->ndim, l->dims);
    if (kernel->pass_count != 1 || kernel->reduces || kernel->slot_count != count || size < kernel->lanes ||
        size > LONGEST_SINGLE_ROW)
        return false;
    for (int k = 0; k < count; k++) {
        const gs_array *array = &l->arrays[k];
        if (!is_flat(l, array) && (array->data || kernel->slots[k].role != GS_GRADIENT)) return false;
        /* The last vector of a ragged row overlaps the one before, which may be overwritten. */
        for (int input = 0; k >= inputs && size & (kernel->lanes - 1) && input < inputs; input++)
            if (array->data == l->arrays[input].data) return false;
    }
    const gs_pass *pass = kernel->passes;
    gs_stream reads[count], writes[count];
    for (int k = 0; pass->reads[k] >= 0; k++) reads[k] = (gs_stream){l->arrays[pass->reads[k]].data};
    for (int k = 0; pass->writes[k] >= 0; k++) {
        char *data = l->arrays[pass->writes[k]].data;
        writes[k] = data ? (gs_stream){data} : (gs_stream){(char *)&zero, 0, GS_SKIPPED};
    }
    pass->run(&(gs_tile){1, size, reads, writes, l->attributes, 1});
    return true;
}

gs_status gs_run(gs_launch *l) {
    if (gs_takes_slices(l->kernel)) return run_on_copies(l);
    return run_as_one_row(l) ? GS_DONE : run(l);
}
