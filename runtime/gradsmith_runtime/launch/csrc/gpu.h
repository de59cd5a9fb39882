/* Puts the kernels of one call on a CUDA stream. Nothing here waits for a device, or knows Python. */
#ifndef GS_GPU_H
#define GS_GPU_H

#include <stddef.h>
#include <stdint.h>

/* That of cuLaunchKernel. */
typedef int gs_kernel_launcher(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                               unsigned shared_bytes, void *stream, void **arguments, void **extra);

/* Lets calls name a function by `key`. One thread at a time may do this. -1 when out of memory. */
int gs_publish_gpu(int64_t key, void *function, gs_kernel_launcher *launcher);

/* gpu.c describes the words. Returns NULL, or what is wrong. */
typedef const char *gs_gpu_runner(const int64_t *words, size_t word_count, char *const *buffers,
                                  int buffer_count, void *stream);
gs_gpu_runner gs_run_gpu;

#endif
