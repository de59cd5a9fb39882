/* Runs kernels over axes that launch.c has checked and merged. Nothing here knows Python. */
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
    /* The driver sets these two. */
    bool bypasses_cache;
    int64_t ahead; /* as in a gs_stream */
} gs_operand;

typedef struct {
    const gs_kernel *kernel;
    const gs_scalar *attributes;
    uint64_t wanted; /* bit k: the gradient of tensor k is wanted */
    int ndim;
    uint32_t reduced; /* bit k: axis k is reduced */
    int64_t count;    /* elements in one slice */
    gs_watch *watch;  /* NULL for a kernel that must finish */
} gs_job;

/* Axes come outermost first, none of length 1, at least one.
 * Returns false when out of memory, or stopped by the job's watch. */
bool gs_run_passes(const gs_job *job, const int64_t *extents, gs_operand *operands);

/* Runs one pass over a box on this thread. */
void gs_sweep(const gs_job *job, const gs_pass *pass, const int64_t *extents,
              const gs_operand *operands);

void gs_copy_box(int ndim, const int64_t *extents, gs_operand to, gs_operand from);

/* Runs a hand-written body on each slice. The job's axes are the outer ones. */
void gs_run_body(const gs_job *job, const int64_t *extents, const gs_operand *operands,
                 const int64_t *lengths);

/* Of a pass, a stage or a stored array, by what it serves. */
static inline bool gs_is_needed(const gs_job *job, uint64_t serves) { return !serves || serves & job->wanted; }

static inline bool gs_is_word(const gs_slot *slot) { return slot->role >= GS_LOW_WORD; }

/* The position is an operand without memory: it is the distance of an element from this address. */
#define GS_FIRST_POSITION ((char *)1)

static inline gs_dtype gs_slot_dtype(const gs_slot *slot, gs_dtype element_type) {
    return slot->dtype == GS_T_DATA ? element_type : slot->dtype;
}

static inline void gs_shift(const gs_job *job, gs_operand *operands, int axis, int64_t distance) {
    for (int slot = 0; slot < job->kernel->slot_count; slot++)
        if (operands[slot].data) operands[slot].data += distance * operands[slot].strides[axis];
}

static inline int64_t gs_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t gs_max(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t gs_volume(int ndim, const int64_t *extents) {
    int64_t volume = 1;
    for (int axis = 0; axis < ndim; axis++) volume *= extents[axis];
    return volume;
}

#endif
