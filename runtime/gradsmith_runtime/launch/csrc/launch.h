/* The one description of a launch. Nothing here knows Python.
 *
 * call.c fills it in from NumPy's arrays, and dense.c from XLA's buffers. Each calls gs_measure,
 * sets the reduced axes and the results, and calls gs_run. */
#ifndef GS_LAUNCH_H
#define GS_LAUNCH_H

#include "driver.h"
#include "services.h"

typedef struct {
    char *data; /* NULL for an absent input, and for a result that is not wanted */
    gs_dtype dtype;
    int ndim;
    const int64_t *dims, *strides; /* strides are in bytes */
} gs_array;

typedef struct {
    const gs_kernel *kernel;
    const gs_scalar *attributes;
    gs_array *arrays; /* one for each input and each result */
    int64_t *lengths; /* one for each of the kernel's; gs_measure sets them */
    /* The shape that the arrays broadcast to, without their core axes. */
    int ndim;
    int64_t dims[GS_MAX_DIMS];
    int order[GS_MAX_DIMS]; /* the axes from the slowest in memory to the fastest */
    uint32_t reduced;       /* bit k: axis k is reduced, or is the time of a recurrence */
    gs_watch *watch;        /* NULL for a kernel that must finish */
    bool skips_checks;      /* of an indexed kernel, where no error can be raised */
    gs_failure failure;     /* set with GS_FAULTED */
} gs_launch;

/* As an initializer would, but for the room for axes, which takes as long to zero as a small kernel runs. */
static inline void gs_open_launch(gs_launch *l, const gs_kernel *kernel, const gs_scalar *attributes,
                                  gs_array *arrays, int64_t *lengths) {
    l->kernel = kernel, l->attributes = attributes, l->arrays = arrays, l->lengths = lengths;
    l->ndim = 0, l->reduced = 0, l->watch = NULL, l->skips_checks = false;
    l->failure = (gs_failure){0};
}

/* layout.c. Those that return a bool say whether the shapes fit. */

/* Widens the launch's shape so that `dims` broadcasts to it. */
bool gs_broadcast(gs_launch *launch, int ndim, const int64_t *dims);
/* Finds the shape and the lengths from the attributes and the first `count` arrays. */
bool gs_measure(gs_launch *launch, int count);
/* The stride of one array along each axis of the launch; 0 where it is broadcast. */
bool gs_align(const gs_launch *launch, int slot, int64_t *strides);
/* Orders a formula's axes as the last input that spans them all does. */
void gs_follow_inputs(gs_launch *launch);
/* The shape and strides of a new result; returns its rank. For a gradient, `rank` and `dims`
 * already hold the shape of its tensor, without the core axes. */
int gs_lay_out(const gs_launch *launch, const gs_slot *slot, bool keepdims, int64_t item_bytes,
               int rank, int64_t *dims, int64_t *strides);
/* The strides that `array` would have if it were row-major. Returns its size in bytes, which is
 * negative if it is too large. */
int64_t gs_row_major(const gs_array *array, int64_t *strides);

/* launch.c */

typedef enum {
    GS_DONE,
    GS_MISFIT,
    GS_UNFINISHED, /* out of memory, or stopped */
    GS_FAULTED     /* a stage has failed the launch */
} gs_status;

gs_status gs_run(gs_launch *launch);

/* Whether the kernel has a layout, and so works on dense slices. */
static inline bool gs_takes_slices(const gs_kernel *kernel) {
    return kernel->body || (kernel->program && !kernel->recurs);
}

/* Only gradients and a recurrence's saved states can be left out. Passes read the other results. */
static inline bool gs_may_skip(const gs_kernel *kernel, const gs_slot *slot) {
    return slot->role == GS_GRADIENT || (slot->role == GS_STATISTIC && kernel->recurs);
}

#endif
