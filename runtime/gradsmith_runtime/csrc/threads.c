#define _GNU_SOURCE
#include "threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* Kernels come in bursts, and waking a sleeper costs more than a mid-sized kernel takes. */
#define SPIN_NANOSECONDS 200000
#define WORKER_STACK_BYTES (8 << 20)

static struct {
    pthread_mutex_t sleep_lock;
    pthread_cond_t work_posted;
    atomic_int limit, sleepers, unfinished;
    atomic_bool busy;
    /* The tasks nobody has taken, as first | end << 32. The caller takes from the front and
     * workers from the back, so that each core tends to meet the data it had last time. */
    _Atomic uint64_t unclaimed;
    int workers;
    bool was_forked; /* OpenMP hangs in a forked child */
    gs_task *task;
    void *context;
} pool = {
    .sleep_lock = PTHREAD_MUTEX_INITIALIZER, .work_posted = PTHREAD_COND_INITIALIZER, .limit = 1};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static bool is_empty(uint64_t range) { return (uint32_t)range == range >> 32; }

/* Takes one task out of a range, or returns -1. */
static int claim(_Atomic uint64_t *unclaimed, bool from_front) {
    for (uint64_t range = atomic_load(unclaimed); !is_empty(range);) {
        uint64_t rest = from_front ? range + 1 : range - (UINT64_C(1) << 32);
        if (atomic_compare_exchange_weak(unclaimed, &range, rest))
            return (int)(from_front ? (uint32_t)range : rest >> 32);
    }
    return -1;
}

static void run_unclaimed(bool from_front) {
    for (int index; (index = claim(&pool.unclaimed, from_front)) >= 0;) {
        pool.task(pool.context, index);
        atomic_fetch_sub(&pool.unfinished, 1);
    }
}

static bool has_work(int worker) {
    return worker < atomic_load(&pool.limit) && !is_empty(atomic_load(&pool.unclaimed));
}

static void wait_for_work(int worker) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int spin = 0; spin < 64; spin++) {
            if (has_work(worker)) return;
            relax();
        }
        /* Gives way to BLAS threads that share this core. */
        sched_yield();
    } while (nanoseconds() < deadline);
    pthread_mutex_lock(&pool.sleep_lock);
    atomic_fetch_add(&pool.sleepers, 1);
    /* One wait, then spin again: the job that woke us may be over, with the next one near. */
    if (!has_work(worker)) pthread_cond_wait(&pool.work_posted, &pool.sleep_lock);
    while (worker >= atomic_load(&pool.limit))
        pthread_cond_wait(&pool.work_posted, &pool.sleep_lock);
    atomic_fetch_sub(&pool.sleepers, 1);
    pthread_mutex_unlock(&pool.sleep_lock);
}

static void *work(void *number) {
    int worker = (int)(intptr_t)number;
    for (;;) {
        wait_for_work(worker);
        if (has_work(worker)) run_unclaimed(false);
    }
    return NULL;
}

/* A forked child has none of the workers, and their locks in whatever state they were. */
static void forget_workers(void) {
    pthread_mutex_init(&pool.sleep_lock, NULL);
    pthread_cond_init(&pool.work_posted, NULL);
    pool.workers = 0;
    pool.was_forked = true;
    atomic_store(&pool.sleepers, 0);
    atomic_store(&pool.unclaimed, 0);
    atomic_store(&pool.busy, false);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

static void start_workers(int wanted) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    /* Workers inherit this mask, which leaves Ctrl-C to Python's threads. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    while (pool.workers < wanted &&
           pthread_create(&thread, &attributes, work, (void *)(intptr_t)(pool.workers + 1)) == 0)
        pool.workers++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

/* A framework's OpenMP workers spin for milliseconds after each of its ops, on the cores that ours
 * would need. So kernels that it calls run on those workers. */
static void (*start_team)(void (*)(void *), void *, unsigned, unsigned);
static _Thread_local bool caller_is_guest;

typedef struct {
    gs_task *task;
    void *context;
    _Atomic uint64_t unclaimed;
    pthread_t caller;
} team_job;

static void join_team(void *data) {
    team_job *job = data;
    bool from_front = pthread_equal(pthread_self(), job->caller);
    for (int index; (index = claim(&job->unclaimed, from_front)) >= 0;) job->task(job->context, index);
}

void gs_find_team(const char *library) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) start_team = (__typeof__(start_team))dlsym(handle, "GOMP_parallel");
}

void gs_be_guest(bool is_guest) { caller_is_guest = is_guest; }

void gs_parallel(gs_task *task, void *context, int count) {
    int limit = atomic_load(&pool.limit);
    if (count > 1 && limit > 1 && start_team && caller_is_guest && !pool.was_forked) {
        team_job job = {task, context, (uint64_t)count << 32, pthread_self()};
        start_team(join_team, &job, limit, 0);
        return;
    }
    /* While another Python thread has the pool, this one works alone. */
    if (count < 2 || limit < 2 || atomic_exchange(&pool.busy, true)) {
        for (int index = 0; index < count; index++) task(context, index);
        return;
    }
    int helpers = (limit < count ? limit : count) - 1;
    if (pool.workers < helpers) start_workers(helpers);
    pool.task = task;
    pool.context = context;
    atomic_store(&pool.unfinished, count);
    atomic_store(&pool.unclaimed, (uint64_t)count << 32);
    if (atomic_load(&pool.sleepers)) {
        pthread_mutex_lock(&pool.sleep_lock);
        pthread_cond_broadcast(&pool.work_posted);
        pthread_mutex_unlock(&pool.sleep_lock);
    }
    run_unclaimed(true);
    for (unsigned spin = 1; atomic_load(&pool.unfinished); spin++) {
        if (spin % 256 == 0) sched_yield();
        relax();
    }
    atomic_store(&pool.busy, false);
}

void gs_set_threads(int count) { atomic_store(&pool.limit, count); }

int gs_get_threads(void) { return atomic_load(&pool.limit); }
