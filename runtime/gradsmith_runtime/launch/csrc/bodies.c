/* Runs a hand-written body on each slice, or on each part of each slice, as tasks. */
#include <string.h>

#include "blocks.h"
#include "driver.h"
#include "threads.h"

#define MAX_TASKS 64
/* What a body costs is unknown; the bytes that it is handed stand in. */
#define BYTES_PER_TASK (32 << 10)
#define ENOUGH_PARTS 8
#define SHORTEST_PART 64

typedef struct {
    const gs_job *job;
    const int64_t *extents, *lengths, *slice_bytes;
    const gs_operand *operands;
    int64_t slices, parts;
    int tasks;
} partition;

static void locate(const partition *p, int64_t slice, char **tensors) {
    int count = p->job->kernel->slot_count;
    for (int k = 0; k < count; k++) tensors[k] = p->operands[k].data;
    for (int axis = p->job->ndim - 1; axis >= 0; axis--) {
        int64_t index = slice % p->extents[axis];
        slice /= p->extents[axis];
        for (int k = 0; k < count; k++)
            if (tensors[k]) tensors[k] += index * p->operands[k].strides[axis];
    }
}

static void zero_outputs(const partition *p, char *const *tensors) {
    const gs_kernel *kernel = p->job->kernel;
    for (int k = kernel->input_count; k < kernel->slot_count; k++)
        if (kernel->slots[k].role == GS_OUTPUT) memset(tensors[k], 0, p->slice_bytes[k]);
}

static void run_task(void *context, int task) {
    const partition *p = context;
    const gs_kernel *kernel = p->job->kernel;
    char *tensors[kernel->slot_count];
    /* The bounds of a part follow the lengths of the layout. */
    int64_t sizes[kernel->length_count + 2], *bounds = sizes + kernel->length_count;
    memcpy(sizes, p->lengths, kernel->length_count * sizeof *sizes);
    int64_t units = p->slices * p->parts, length = kernel->split < 0 ? 0 : sizes[kernel->split];
    for (int64_t unit = units * task / p->tasks; unit < units * (task + 1) / p->tasks; unit++) {
        if (gs_must_stop(p->job->watch)) return;
        locate(p, unit / p->parts, tensors);
        if (p->parts == 1) zero_outputs(p, tensors);
        bounds[0] = length * (unit % p->parts) / p->parts;
        bounds[1] = length * (unit % p->parts + 1) / p->parts;
        kernel->body(tensors, sizes, p->job->attributes);
    }
}

void gs_run_body(const gs_job *job, const int64_t *extents, const gs_operand *operands,
                 const int64_t *lengths) {
    const gs_kernel *kernel = job->kernel;
    int64_t slice_bytes[kernel->slot_count], bytes = 0;
    for (int k = 0; k < kernel->slot_count; bytes += slice_bytes[k++]) {
        slice_bytes[k] = operands[k].data ? gs_item_bytes(operands[k].dtype) : 0;
        for (int axis = 0; axis < kernel->slots[k].rank; axis++)
            slice_bytes[k] *= lengths[kernel->slots[k].core[axis]];
    }
    partition p = {job, extents, lengths, slice_bytes, operands, gs_volume(job->ndim, extents), 1, 1};
    int64_t tasks = gs_min(MAX_TASKS, p.slices * bytes / BYTES_PER_TASK);
    if (kernel->split >= 0) {
        int64_t wanted = gs_min(tasks, ENOUGH_PARTS) / p.slices;
        p.parts = gs_max(1, gs_min(wanted, lengths[kernel->split] / SHORTEST_PART));
    }
    for (int64_t slice = 0; p.parts > 1 && slice < p.slices; slice++) {
        char *tensors[kernel->slot_count];
        locate(&p, slice, tensors);
        zero_outputs(&p, tensors);
    }
    p.tasks = (int)gs_max(1, gs_min(tasks, p.slices * p.parts));
    gs_parallel(run_task, &p, p.tasks, job->watch);
}
