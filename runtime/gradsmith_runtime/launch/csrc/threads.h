/* One pool of worker threads for every generated package. */
#ifndef GS_THREADS_H
#define GS_THREADS_H

#include <stdbool.h>

#include "watch.h"

typedef void gs_task(void *context, int index);

/* Runs task(context, 0 .. count - 1) in any order, each in the caller's floating-point mode, and
 * returns when all are done. Once `watch` has stopped, no more of them start. */
void gs_parallel(gs_task *task, void *context, int count, gs_watch *watch);

/* Looks for OpenMP among what a loaded library links to. A thread can then choose to run its
 * tasks on OpenMP's workers. */
void gs_find_openmp(const char *library);
void gs_use_openmp(bool uses);

void gs_set_threads(int count);
int gs_get_threads(void);

#endif
