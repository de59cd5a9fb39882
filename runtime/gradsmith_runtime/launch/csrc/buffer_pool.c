#include "buffer_pool.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

#define MOST_KEPT_BYTES ((size_t)512 << 20)
#define MOST_KEPT 256
#define HEADER_BYTES 64 /* holds the size, and keeps the data on a cache line */
#define PAGE_BYTES 4096
#define HUGE_FROM (4 << 20)
/* A store is slow just ahead of a load, counting within a page: see streaming.c. Large arrays of NumPy
 * and PyTorch start early in a page, so ours start at its very beginning. */
#define PAGE_ALIGNED_FROM (64 << 10)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *kept[MOST_KEPT]; /* oldest first */
static int kept_count;
static size_t kept_bytes;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void lock_across_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}

static size_t size_of(const char *buffer) { return *(const size_t *)buffer; }

/* How much lies before the header. */
static size_t lead_for(size_t size) { return size > PAGE_ALIGNED_FROM ? PAGE_BYTES - HEADER_BYTES : 0; }

static char *allocate(size_t size) {
    size_t lead = lead_for(size);
    char *start = aligned_alloc(lead + HEADER_BYTES, size + (lead ? PAGE_BYTES : 0));
    return start ? start + lead : NULL;
}

static void deallocate(char *buffer) { free(buffer - lead_for(size_of(buffer))); }

/* Buffers are whole pages, so AddressSanitizer is told where the part in use ends. */
static void *data_of(const char *buffer, size_t used) {
#if defined(__SANITIZE_ADDRESS__)
    ASAN_POISON_MEMORY_REGION(buffer + HEADER_BYTES, size_of(buffer) - HEADER_BYTES);
    ASAN_UNPOISON_MEMORY_REGION(buffer + HEADER_BYTES, used);
#endif
    return (char *)buffer + HEADER_BYTES;
}

static char *take_kept(int index) {
    char *buffer = kept[index];
    kept_bytes -= size_of(buffer);
    memmove(kept + index, kept + index + 1, (--kept_count - index) * sizeof *kept);
    return buffer;
}

void gs_release_buffers(void) {
    lock();
    while (kept_count) deallocate(take_kept(kept_count - 1));
    unlock();
}

void *gs_malloc(size_t size) {
    void *data = malloc(size);
    if (data) return data;
    gs_release_buffers();
    return malloc(size);
}

void *gs_take_buffer(size_t used) {
    if (used > PTRDIFF_MAX) return NULL; /* as a negative size is */
    size_t size = (used + HEADER_BYTES + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    char *buffer = NULL;
    lock();
    for (int index = kept_count - 1; index >= 0 && !buffer; index--)
        if (size_of(kept[index]) == size) buffer = take_kept(index);
    unlock();
    if (buffer) return data_of(buffer, used);
    if (!(buffer = allocate(size))) {
        gs_release_buffers();
        if (!(buffer = allocate(size))) return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_FROM)
        madvise(buffer + -(uintptr_t)buffer % PAGE_BYTES, size - PAGE_BYTES, MADV_HUGEPAGE);
#endif
    *(size_t *)buffer = size;
    return data_of(buffer, used);
}

void gs_give_buffer(void *data) {
    char *buffer = (char *)data - HEADER_BYTES;
    if (size_of(buffer) > MOST_KEPT_BYTES / 2) {
        deallocate(buffer);
        return;
    }
    lock();
    while (kept_count == MOST_KEPT || kept_bytes + size_of(buffer) > MOST_KEPT_BYTES)
        deallocate(take_kept(0));
    kept[kept_count++] = buffer;
    kept_bytes += size_of(buffer);
    unlock();
}

size_t gs_buffer_capacity(const void *data) {
    const char *buffer = (const char *)data - HEADER_BYTES;
    size_t capacity = size_of(buffer) - HEADER_BYTES;
    data_of(buffer, capacity); /* the caller may now read all of it */
    return capacity;
}
