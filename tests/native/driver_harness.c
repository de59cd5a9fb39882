/* Runs one float32 kernel on a matrix, with no Python around it.
 *
 *   harness KERNEL ROWS COLUMNS THREADS CALLERS AXES... < inputs > outputs
 *
 * AXES has a word for each input and output: "rc", "r" or "c", the axes that it spans. Each caller
 * is a thread that runs the kernel again and again; all must get the same bits. */
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "threads.h"

enum { REPEATS = 20, MOST = 32 };

const void *gs_kernel_table(void);

static const gs_kernel *kernel;
static int64_t extents[2], dims[MOST][2], strides[MOST][2], bytes[MOST];
static char *arrays[MOST];

static void run(char *const *data) {
    gs_array given[MOST];
    int count = kernel->input_count + kernel->result_count;
    for (int k = 0; k < count; k++) given[k] = (gs_array){data[k], kernel->dtype, 2, dims[k], strides[k]};
    gs_launch launch = {.kernel = kernel, .arrays = given, .reduced = kernel->reduces ? 2 : 0};
    if (!gs_measure(&launch, count) || gs_run(&launch) != GS_DONE) exit(3);
}

static void *call_repeatedly(void *unused) {
    char *mine[MOST];
    for (int k = 0; k < kernel->slot_count; k++)
        mine[k] = bytes[k] && kernel->slots[k].role != GS_INPUT ? malloc(bytes[k]) : arrays[k];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        run(mine);
        for (int k = 0; k < kernel->slot_count; k++)
            if (bytes[k] && memcmp(mine[k], arrays[k], bytes[k])) exit(4);
    }
    return unused;
}

int main(int count, char **words) {
    for (const gs_kernel *const *entry = gs_kernel_table(); *entry; entry++)
        if (!strcmp((*entry)->name, words[1]) && (*entry)->dtype == GS_FLOAT32_DATA) kernel = *entry;
    extents[0] = atoi(words[2]), extents[1] = atoi(words[3]);
    for (int k = 0; k < count - 6; k++) {
        bytes[k] = sizeof(float);
        for (int axis = 1; axis >= 0; axis--) {
            dims[k][axis] = strchr(words[6 + k], "rc"[axis]) ? extents[axis] : 1;
            strides[k][axis] = bytes[k], bytes[k] *= dims[k][axis];
        }
        arrays[k] = malloc(bytes[k]);
        if (kernel->slots[k].role == GS_INPUT && !fread(arrays[k], bytes[k], 1, stdin)) return 2;
    }
    /* The workers are born in another rounding mode, which they must not keep. */
    gs_set_threads(atoi(words[4]));
    fesetround(FE_UPWARD);
    run(arrays);
    fesetround(FE_TONEAREST);
    gs_set_threads(1);
    run(arrays);
    gs_set_threads(atoi(words[4]));
    pthread_t callers[MOST];
    for (int k = 0; k < atoi(words[5]); k++) pthread_create(&callers[k], NULL, call_repeatedly, NULL);
    for (int k = 0; k < atoi(words[5]); k++) pthread_join(callers[k], NULL);
    for (int k = 0; k < count - 6; k++)
        if (kernel->slots[k].role != GS_INPUT) fwrite(arrays[k], bytes[k], 1, stdout);
    return 0;
}
