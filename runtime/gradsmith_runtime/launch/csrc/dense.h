/* Runs a kernel on row-major arrays that the caller owns, as XLA does. Nothing here knows Python. */
#ifndef GS_DENSE_H
#define GS_DENSE_H

#include <stddef.h>

#include "gs_kernel.h"

typedef struct {
    char *data;
    gs_dtype dtype;
    int ndim;
    const int64_t *dims;
} gs_dense;

/* `arrays` holds the inputs and then the results. Returns NULL, or what is wrong. */
typedef const char *gs_dense_runner(const int64_t *words, size_t word_count, const gs_dense *arrays,
                                    int array_count);
gs_dense_runner gs_run_dense;

/* Lets calls name a kernel, in each of its dtypes, by `key`. One thread at a time may do this.
 * Returns 0, or -1 when out of memory. */
int gs_publish(int64_t key, const gs_kernel *const variants[GS_T_DATA]);

#endif
