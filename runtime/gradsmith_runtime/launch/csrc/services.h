/* What the stages of one task ask of the runtime: memory, products, sorting, and a way to fail. */
#ifndef GS_SERVICES_H
#define GS_SERVICES_H

#include <limits.h>

#include "driver.h"
#include "gs_stages.h"

/* The first failure of a task or a launch. */
typedef struct {
    const gs_fault *fault; /* NULL where memory ran out */
    int64_t subscript, length;
} gs_failure;

typedef struct {
    void *data;
    int64_t bytes;
} gs_scratch;

/* What lies behind a frame. */
typedef struct {
    gs_frame frame;
    const gs_kernel *kernel;
    gs_watch *watch;
    gs_scratch *scratch; /* gs_scratch_count of them */
    bool has_failed;
    gs_failure failure;
} gs_workspace;

/* Of the tasks of a launch that fail, the first one counts, whichever ran first. */
typedef struct {
    atomic_int first_failed; /* the number of a task */
    atomic_flag is_busy;
    gs_failure *failure;
} gs_report;

static inline gs_report gs_open_report(gs_failure *failure) {
    *failure = (gs_failure){0};
    return (gs_report){INT_MAX, ATOMIC_FLAG_INIT, failure};
}

/* The last one is for products. */
static inline int gs_scratch_count(const gs_kernel *kernel) { return kernel->program->scratch_count + 1; }

/* services.c */
void gs_open_workspace(gs_workspace *workspace, const gs_job *job, const gs_scalar *attributes,
                       char *const *arrays, gs_scratch *scratch);
void gs_close_workspace(gs_workspace *workspace, int task, gs_report *report);

/* product.c. `packed` is aligned to 64, and has room for a panel and a padded left matrix. */
#define GS_LONGEST_SIDE 512
#define GS_PANEL_BYTES (GS_LONGEST_SIDE * 256)
#define GS_PACKED_BYTES (GS_PANEL_BYTES + GS_LONGEST_SIDE * (GS_LONGEST_SIDE * 8 + 64))
void gs_multiply(gs_dtype dtype, const gs_product *product, void *packed);

/* sort.c */
void gs_sort(gs_term *terms, int64_t count, int64_t needed, bool are_integers);

#endif
