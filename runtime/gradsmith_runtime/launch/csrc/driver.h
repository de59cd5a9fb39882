/* Runs generated kernels over arrays of any shape and strides. Nothing here knows Python. */
#ifndef GS_DRIVER_H
#define GS_DRIVER_H

#include <stdbool.h>

#include "gs_kernel.h"
#include "watch.h"

#define GS_MAX_DIMS 32

/* An array as the loops see it: a stride in bytes for each axis, 0 where it is broadcast. */
typedef struct {
    char *data; /* NULL for a gradient that nobody wants */
    int64_t *strides;
    gs_dtype dtype;
    gs_combine combine; /* not GS_STORE while `data` points to cells of running totals */
    bool bypasses_cache; /* set by the driver */
} gs_operand;

typedef struct {
    const gs_kernel *kernel;
    const gs_scalar *attributes;
    uint64_t wanted; /* bit k: the gradient of tensor k is wanted */
    int ndim;
    uint32_t reduced; /* bit k: axis k is reduced */
    bool recurs;      /* the reduced axis is instead that of a recurrence, walked in order */
    int64_t count;    /* elements in one slice */
    gs_watch *watch;  /* NULL for a kernel that must finish */
} gs_job;

/* Axes come outermost first, none of length 1, at least one.
 * Returns false when out of memory, or stopped by the job's watch. */
bool gs_run_steps(const gs_job *job, const int64_t *extents, gs_operand *operands);

/* Runs one step over a box on this thread. */
void gs_sweep(const gs_job *job, const gs_step *step, const int64_t *extents,
              const gs_operand *operands);

/* A call of a hand-written body, whose job has the outer axes. */
typedef struct {
    const gs_job *job;
    const int64_t *extents;
    const gs_operand *operands;
    const int64_t *slice_bytes; /* of one slice of each operand */
    const int64_t *sizes;       /* the lengths of the layout */
    int operand_count, size_count;
    int first_zeroed; /* operands from here on start as zeros */
    int split;        /* which of the sizes may be cut into parts, or -1 */
} gs_body_call;

void gs_run_body(const gs_body_call *call);

static inline int64_t gs_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t gs_max(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t gs_volume(int ndim, const int64_t *extents) {
    int64_t volume = 1;
    for (int axis = 0; axis < ndim; axis++) volume *= extents[axis];
    return volume;
}

#endif
