/* Runs CUDA kernels on a CPU, each thread of a block as a fibre.
 *
 * A warp runs as far as it can before the next one starts, and their order turns round at each
 * barrier, so a missing barrier gives wrong results. It says nothing of races between blocks. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define THREADS 256
#define WARP 32
#define STACK_BYTES (128 << 10)
#define MOST_SHARED_BYTES (99 << 10)

/* The driver's numbers. */
enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, ILLEGAL_INSTRUCTION = 715, LAUNCH_FAILED = 719 };

typedef enum { READY, AT_BARRIER, AT_SHUFFLE, DONE, TRAPPED } state;

static struct fibre {
    ucontext_t context;
    state state;
    unsigned members;
    int distance;
    uint64_t given, taken;
} fibres[THREADS];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ucontext_t scheduler;
static char *stacks;
static void (*kernel)(const void *);
static const void *parameters;
static int thread;
static int64_t block;

char *gs_shared;

static void wait_in(state reached) {
    fibres[thread].state = reached;
    swapcontext(&fibres[thread].context, &scheduler);
}

int gs_thread(void) { return thread; }
int64_t gs_block(void) { return block; }
void gs_barrier(void) { wait_in(AT_BARRIER); }
void gs_trap(void) { wait_in(TRAPPED); }

uint64_t gs_exchange_bits(unsigned members, uint64_t bits, int distance) {
    struct fibre *own = &fibres[thread];
    own->members = members, own->given = bits, own->distance = distance;
    wait_in(AT_SHUFFLE);
    return own->taken;
}

/* A fibre that has run a block to its end waits here for the next. */
static void serve(void) {
    for (;;) kernel(parameters), wait_in(DONE);
}

/* Lets the threads go on whose whole team has arrived. */
static bool finish_shuffles(struct fibre *warp) {
    unsigned released = 0;
    for (int lane = 0; lane < WARP; lane++) {
        unsigned members = warp[lane].members;
        int partner = lane ^ warp[lane].distance;
        bool is_met = warp[lane].state == AT_SHUFFLE && members >> lane & members >> partner & 1;
        for (int other = 0; is_met && other < WARP; other++)
            is_met = !(members >> other & 1) || (warp[other].state == AT_SHUFFLE && warp[other].members == members);
        if (is_met) warp[lane].taken = warp[partner].given, released |= 1u << lane;
    }
    for (int lane = 0; lane < WARP; lane++)
        if (released >> lane & 1) warp[lane].state = READY;
    return released;
}

static int run_block(void) {
    for (int flip = block % 2 ? THREADS - 1 : 0;; flip ^= THREADS - 1) {
        for (int k = 0; k < THREADS; k++) fibres[k].state = READY;
        for (int first = 0; first < THREADS; first += WARP) do {
            for (int lane = 0; lane < WARP; lane++)
                if (fibres[thread = (first + lane) ^ flip].state == READY)
                    swapcontext(&scheduler, &fibres[thread].context);
        } while (finish_shuffles(fibres + ((first ^ flip) & -WARP)));
        for (int k = 0; k < THREADS; k++) {
            if (fibres[k].state == TRAPPED) return LAUNCH_FAILED;
            /* Some wait at a barrier or a shuffle that others never reach. */
            if (fibres[k].state == AT_SHUFFLE || fibres[k].state != fibres[0].state) return ILLEGAL_INSTRUCTION;
        }
        if (fibres[0].state == DONE) return SUCCESS;
    }
}

static void start_fibres(void) {
    for (int k = 0; k < THREADS; k++) {
        getcontext(&fibres[k].context);
        fibres[k].context.uc_stack = (stack_t){.ss_sp = stacks + k * STACK_BYTES, .ss_size = STACK_BYTES};
        makecontext(&fibres[k].context, serve, 0);
        /* AddressSanitizer would forget the stack's variables at each switch to it. */
        fibres[k].context.uc_stack = (stack_t){0};
    }
}

/* It takes what cuLaunchKernel takes. */
int gs_launch_kernel(void *function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                     unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                     void **arguments, void **extra) {
    static bool are_fresh;
    if (!blocks || threads != THREADS || grid_y * grid_z * block_y * block_z != 1 || shared_bytes > MOST_SHARED_BYTES)
        return INVALID_VALUE;
    pthread_mutex_lock(&mutex);
    if (!stacks) stacks = malloc((size_t)THREADS * STACK_BYTES);
    gs_shared = malloc(shared_bytes + !shared_bytes);
    int status = stacks && gs_shared ? SUCCESS : OUT_OF_MEMORY;
    if (status == SUCCESS && !are_fresh) start_fibres();
    kernel = (void (*)(const void *))function, parameters = arguments[0];
    for (block = 0; block < blocks && status == SUCCESS; block++) {
        memset(gs_shared, 0xff, shared_bytes); /* NaN */
        status = run_block();
    }
    are_fresh = status == SUCCESS;
    free(gs_shared);
    pthread_mutex_unlock(&mutex);
    return status;
}
