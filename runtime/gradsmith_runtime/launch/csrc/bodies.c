/* Runs a hand-written body on each slice, or on each part of each slice, as tasks. */
#include <string.h>

#include "driver.h"
#include "threads.h"

#define MAX_TASKS 64
/* What a body costs is unknown; the bytes that it is handed stand in. */
#define BYTES_PER_TASK (32 << 10)
#define ENOUGH_PARTS 8
#define SHORTEST_PART 64

typedef struct {
    const gs_body_call *call;
    int64_t slices, parts;
    int tasks;
} shares;

static void locate(const gs_body_call *call, int64_t slice, char **tensors) {
    for (int k = 0; k < call->operand_count; k++) tensors[k] = call->operands[k].data;
    for (int axis = call->job->ndim - 1; axis >= 0; axis--) {
        int64_t index = slice % call->extents[axis];
        slice /= call->extents[axis];
        for (int k = 0; k < call->operand_count; k++)
            if (tensors[k]) tensors[k] += index * call->operands[k].strides[axis];
    }
}

static void zero_outputs(const gs_body_call *call, char *const *tensors) {
    for (int k = call->first_zeroed; k < call->operand_count; k++)
        memset(tensors[k], 0, call->slice_bytes[k]);
}

static void run_share(void *context, int task) {
    const shares *s = context;
    const gs_body_call *call = s->call;
    gs_watch *watch = call->job->watch;
    char *tensors[call->operand_count];
    /* The bounds of a part follow the lengths of the layout. */
    int64_t sizes[call->size_count + 2], *bounds = sizes + call->size_count;
    memcpy(sizes, call->sizes, call->size_count * sizeof *sizes);
    int64_t units = s->slices * s->parts, length = call->split < 0 ? 0 : sizes[call->split];
    for (int64_t unit = units * task / s->tasks; unit < units * (task + 1) / s->tasks; unit++) {
        if (gs_must_stop(watch)) return;
        locate(call, unit / s->parts, tensors);
        if (s->parts == 1) zero_outputs(call, tensors);
        bounds[0] = length * (unit % s->parts) / s->parts;
        bounds[1] = length * (unit % s->parts + 1) / s->parts;
        call->job->kernel->body(tensors, sizes, call->job->attributes);
    }
}

void gs_run_body(const gs_body_call *call) {
    shares s = {call, gs_volume(call->job->ndim, call->extents), 1, 1};
    if (s.slices == 0) return;
    int64_t bytes = 0;
    for (int k = 0; k < call->operand_count; k++) bytes += call->slice_bytes[k];
    int64_t tasks = gs_min(MAX_TASKS, s.slices * bytes / BYTES_PER_TASK);
    if (call->split >= 0) {
        int64_t wanted = gs_min(tasks, ENOUGH_PARTS) / s.slices;
        s.parts = gs_max(1, gs_min(wanted, call->sizes[call->split] / SHORTEST_PART));
    }
    for (int64_t slice = 0; s.parts > 1 && slice < s.slices; slice++) {
        char *tensors[call->operand_count];
        locate(call, slice, tensors);
        zero_outputs(call, tensors);
    }
    s.tasks = (int)gs_max(1, gs_min(tasks, s.slices * s.parts));
    gs_parallel(run_share, &s, s.tasks, call->job->watch);
}
