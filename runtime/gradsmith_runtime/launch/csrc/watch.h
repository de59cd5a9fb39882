/* Lets the thread that started a long kernel stop it between blocks. Nothing here knows Python. */
#ifndef GS_WATCH_H
#define GS_WATCH_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef struct gs_watch {
    bool (*wants_stop)(struct gs_watch *); /* asked now and then, on the caller's thread */
    pthread_t caller;
    atomic_bool stopped;
    /* The caller alone writes the rest, on a cache line that the workers do not read. */
    _Alignas(64) int checks_left;
    int checks_per_reading;
    int64_t read_at, asked_at;
} gs_watch;

void gs_read_clock(gs_watch *watch);

static inline bool gs_is_stopped(const gs_watch *watch) {
    return watch && atomic_load_explicit(&watch->stopped, memory_order_relaxed);
}

/* Any thread may call this between blocks. Without a watch, a kernel always finishes. */
static inline bool gs_must_stop(gs_watch *watch) {
    if (watch && pthread_equal(pthread_self(), watch->caller) && --watch->checks_left <= 0)
        gs_read_clock(watch);
    return gs_is_stopped(watch);
}

static inline int64_t gs_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
