/* One pool of worker threads for every generated package. */
#ifndef GS_THREADS_H
#define GS_THREADS_H

typedef void gs_task(void *context, int index);

/* Runs task(context, 0 .. count - 1) in any order and returns when all are done. */
void gs_parallel(gs_task *task, void *context, int count);

void gs_set_threads(int count);
int gs_get_threads(void);

#endif
