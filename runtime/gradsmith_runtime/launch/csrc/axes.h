/* Turns the axes of a formula's call into those that the driver walks. Nothing here knows Python. */
#ifndef GS_AXES_H
#define GS_AXES_H

#include "driver.h"

/* The broadcast shape of one call. */
typedef struct {
    int ndim;
    const int64_t *dims;
    const int *order; /* axes from the slowest in memory to the fastest */
    uint32_t reduced;
    bool reverse; /* a recurrence runs from the end */
} gs_axes;

/* Completes `job`, and fills `extents` and the strides of the first `count` operands.
 * `strides` has each one's stride along each axis of the call. Returns the number of elements. */
int64_t gs_merge_axes(gs_job *job, const gs_axes *axes, int64_t (*strides)[GS_MAX_DIMS],
                      gs_operand *operands, int count, int64_t *extents);

typedef enum { GS_ZEROS_SUFFICE, GS_SLICES_REMAIN, GS_NO_EXTREME } gs_emptiness;

/* With no elements, every result starts as zeros, but slices of nothing still have their sums. */
gs_emptiness gs_settle_empty(const gs_job *job, const gs_axes *axes);

#define GS_NO_EXTREME_MESSAGE "an axis of length 0 has no largest or smallest value"

#endif
