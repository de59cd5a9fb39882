/* Runs the stages of an indexed kernel, which gs_stages.h describes. Nothing here knows Python. */
#ifndef GS_RUN_STAGES_H
#define GS_RUN_STAGES_H

#include "driver.h"
#include "services.h"

/* About how many cycles all stages take for one slice. */
double gs_slice_work(const gs_kernel *kernel, const gs_scalar *attributes);

/* The job's axes are the outer ones, and have at least one slice. Operands have dense slices of
 * their slots' dtypes or of halves, and results are row-major. Without `runs_checks`, no check
 * runs. Returns false if the watch stopped it, or after setting `failure`. */
bool gs_run_stages(const gs_job *job, const int64_t *extents, gs_operand *operands,
                   const int64_t *lengths, bool runs_checks, gs_failure *failure);

/* The core axes of an array. Strides are in bytes. */
typedef struct {
    int rank;
    int64_t first; /* where the first element lies, from the operand's address */
    int64_t dims[GS_MAX_DIMS], strides[GS_MAX_DIMS];
} gs_core;

/* lanes.c: the same for a kernel that has lanes. Its operands may have any strides and dtypes. */
bool gs_run_lanes(const gs_job *job, const int64_t *extents, const gs_operand *operands,
                  const gs_core *cores, bool runs_checks, gs_failure *failure);

#endif
