/* Keeps freed large buffers for reuse, up to a limit: the page faults of fresh memory cost more
 * than most kernels do. Any thread may call these. Nothing here knows Python. */
#ifndef GS_BUFFER_POOL_H
#define GS_BUFFER_POOL_H

#include <stddef.h>

void *gs_take_buffer(size_t size);
void gs_give_buffer(void *data);
size_t gs_buffer_capacity(const void *data);

/* Frees the buffers that are kept. */
void gs_release_buffers(void);

/* malloc, for which the pool gives way when memory is short. */
void *gs_malloc(size_t size);

#endif
