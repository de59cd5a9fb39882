#define _GNU_SOURCE
#include "threads.h"

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

/* Kernels come in bursts, and waking a sleeper costs more than a mid-sized kernel takes. */
#define SPIN_NANOSECONDS 200000
#define WORKER_STACK_BYTES (8 << 20)

/* The tasks of one call. */
typedef struct {
    /* Those nobody has taken, as first | end << 32. The caller takes from the front and workers
     * from the back, so that each core tends to meet the data it had last time. */
    _Atomic uint64_t unclaimed;
    atomic_int unfinished;
    gs_task *task;
    void *context;
    gs_watch *watch;
    pthread_t caller;
    fenv_t mode; /* rounding and flush-to-zero, which each thread has for itself */
} batch;

static struct {
    pthread_mutex_t sleep_lock;
    pthread_cond_t work_posted;
    atomic_int limit, sleepers;
    atomic_bool busy;
    int workers;
    bool was_forked; /* OpenMP hangs in a forked child */
    batch batch;
} pool = {
    .sleep_lock = PTHREAD_MUTEX_INITIALIZER, .work_posted = PTHREAD_COND_INITIALIZER, .limit = 1};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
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

static void post(batch *b, gs_task *task, void *context, int count, gs_watch *watch) {
    b->task = task;
    b->context = context;
    b->watch = watch;
    b->caller = pthread_self();
    fegetenv(&b->mode);
    atomic_store(&b->unfinished, count);
    atomic_store(&b->unclaimed, (uint64_t)count << 32);
}

static void run_unclaimed(batch *b, bool is_caller) {
    for (int index; (index = claim(&b->unclaimed, is_caller)) >= 0;) {
        /* For each task, since a worker's next one may be of the next call. */
        if (!is_caller) fesetenv(&b->mode);
        if (!gs_must_stop(b->watch)) b->task(b->context, index);
        atomic_fetch_sub(&b->unfinished, 1);
    }
}

/* The caller goes on watching while it waits, since workers cannot. */
static void finish(batch *b) {
    run_unclaimed(b, true);
    for (unsigned spin = 1; atomic_load(&b->unfinished) > 0; spin++) {
        if (spin % 256 == 0) {
            gs_must_stop(b->watch);
            sched_yield();
        }
        relax();
    }
}

static bool has_work(int worker) {
    return worker < atomic_load(&pool.limit) && !is_empty(atomic_load(&pool.batch.unclaimed));
}

static void wait_for_work(int worker) {
    int64_t deadline = gs_nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int spin = 0; spin < 64; spin++) {
            if (has_work(worker)) return;
            relax();
        }
        /* Gives way to BLAS threads on this core. */
        sched_yield();
    } while (gs_nanoseconds() < deadline);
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
        if (has_work(worker)) run_unclaimed(&pool.batch, false);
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
    atomic_store(&pool.batch.unclaimed, 0);
    atomic_store(&pool.batch.unfinished, 0);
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
static _Thread_local bool uses_openmp;

static void join_team(void *data) {
    batch *b = data;
    if (pthread_equal(pthread_self(), b->caller)) {
        finish(b);
        return;
    }
    /* The worker is borrowed, and goes back as it came. */
    fenv_t before;
    fegetenv(&before);
    run_unclaimed(b, false);
    fesetenv(&before);
}

void gs_find_openmp(const char *library) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) start_team = (__typeof__(start_team))dlsym(handle, "GOMP_parallel");
}

void gs_use_openmp(bool uses) { uses_openmp = uses; }

void gs_parallel(gs_task *task, void *context, int count, gs_watch *watch) {
    int limit = atomic_load(&pool.limit);
    if (count > 1 && limit > 1 && start_team && uses_openmp && !pool.was_forked) {
        batch b;
        post(&b, task, context, count, watch);
        start_team(join_team, &b, limit, 0);
        return;
    }
    /* While another Python thread has the pool, this one works alone. */
    if (count < 2 || limit < 2 || atomic_exchange(&pool.busy, true)) {
        for (int index = 0; index < count && !gs_must_stop(watch); index++) task(context, index);
        return;
    }
    int helpers = (limit < count ? limit : count) - 1;
    if (pool.workers < helpers) start_workers(helpers);
    post(&pool.batch, task, context, count, watch);
    if (atomic_load(&pool.sleepers)) {
        pthread_mutex_lock(&pool.sleep_lock);
        pthread_cond_broadcast(&pool.work_posted);
        pthread_mutex_unlock(&pool.sleep_lock);
    }
    finish(&pool.batch);
    atomic_store(&pool.busy, false);
}

void gs_set_threads(int count) { atomic_store(&pool.limit, count); }

int gs_get_threads(void) { return atomic_load(&pool.limit); }
