/* Fills in a launch from a list of words, which for_jax/launching.py writes. They are:
 *
 *   the kernel's key, and the dtype that it computes in;
 *   the reduced axes, as bits from the last axis;
 *   whether a subscript that is out of range is an error;
 *   the rank and the lengths of the broadcast shape;
 *   for each input and result, whether it is there;
 *   the attributes, with an offset from the first of them in place of each pointer.
 *
 * All arrays have the same number of outer axes. */
#include "dense.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"

#define BUCKETS 256

enum { KEY, DTYPE, REDUCED, CHECKS, RANK, LENGTHS };

typedef struct published {
    int64_t key;
    const gs_kernel *variants[GS_T_DATA];
    const struct published *next;
} published;

static const published *_Atomic buckets[BUCKETS];

static const published *find(int64_t key) {
    const published *entry = atomic_load(&buckets[(uint64_t)key % BUCKETS]);
    while (entry && entry->key != key) entry = entry->next;
    return entry;
}

int gs_publish(int64_t key, const gs_kernel *const variants[GS_T_DATA]) {
    if (find(key)) return 0;
    published *entry = malloc(sizeof *entry);
    if (!entry) return -1;
    *entry = (published){.key = key, .next = atomic_load(&buckets[(uint64_t)key % BUCKETS])};
    memcpy(entry->variants, variants, sizeof entry->variants);
    atomic_store(&buckets[(uint64_t)key % BUCKETS], entry);
    return 0;
}

static bool read_attributes(const gs_kernel *kernel, const int64_t *words, const int64_t *end,
                            gs_scalar *attributes) {
    for (int k = 0; k < kernel->attribute_count; k++) {
        attributes[k].integer = words[k];
        if (kernel->attributes[k] != 'p' || !words[k]) continue;
        if (words[k] < 0 || words[k] >= end - words) return false;
        attributes[k].pointer = words + words[k];
    }
    return true;
}

/* It starts with the name of Python's error, and lasts until this thread's next fault. */
static const char *describe(const char *op, gs_failure failure) {
    static _Thread_local char text[1024];
    const gs_fault *fault = failure.fault;
    int used = snprintf(text, sizeof text, "%s: %.200s: ", fault->is_index ? "IndexError" : "ValueError", op);
    if (fault->is_index)
        snprintf(text + used, sizeof text - used, fault->message, (long long)failure.subscript,
                 (long long)failure.length);
    else
        snprintf(text + used, sizeof text - used, "%s", fault->message);
    return text;
}

static gs_status run(const gs_kernel *kernel, const int64_t *words, const int64_t *end,
                     const gs_dense *given, int given_count, gs_failure *failure) {
    static int64_t nothing;
    int count = kernel->input_count + kernel->result_count;
    int64_t rank = words[RANK];
    if (rank < 0 || rank > GS_MAX_DIMS ||
        end - words < LENGTHS + rank + count + kernel->attribute_count)
        return GS_MISFIT;
    const int64_t *is_there = words + LENGTHS + rank;
    gs_scalar attributes[kernel->attribute_count + 1];
    gs_array arrays[count];
    int64_t strides[count][GS_MAX_DIMS], lengths[kernel->length_count + 1];
    memset(arrays, 0, sizeof arrays);
    for (int k = 0; k < count; k++) {
        if (!is_there[k]) continue;
        if (given_count-- == 0 || given->ndim > GS_MAX_DIMS) return GS_MISFIT;
        /* An empty array may have no address, which would pass for an absent one. */
        arrays[k] = (gs_array){given->data ? given->data : (char *)&nothing, given->dtype,
                               given->ndim, given->dims, strides[k]};
        gs_row_major(&arrays[k], strides[k]);
        given++;
    }
    gs_launch launch = {kernel, attributes, arrays, lengths,
                        .skips_checks = !words[CHECKS]};
    if (given_count || !read_attributes(kernel, is_there + count, end, attributes) ||
        !gs_broadcast(&launch, (int)rank, words + LENGTHS) || !gs_measure(&launch, count))
        return GS_MISFIT;
    for (int axis = 0; axis < launch.ndim; axis++)
        launch.reduced |= (uint32_t)(words[REDUCED] >> (launch.ndim - 1 - axis) & 1) << axis;
    gs_status status = gs_run(&launch);
    *failure = launch.failure;
    return status;
}

const char *gs_run_dense(const int64_t *words, size_t word_count, const gs_dense *arrays,
                         int array_count) {
    static const char *const problems[] = {
        [GS_DONE] = NULL,
        [GS_MISFIT] = "gradsmith: the arrays do not fit the kernel",
        [GS_UNFINISHED] = "gradsmith: out of memory"};
    if (word_count < LENGTHS || words[DTYPE] < 0 || words[DTYPE] >= GS_T_DATA)
        return problems[GS_MISFIT];
    const published *entry = find(words[KEY]);
    if (!entry || !entry->variants[words[DTYPE]])
        return "gradsmith: this computation calls a kernel that is not loaded. Import the `jax` "
               "module of the very package that it was traced with.";
    /* XLA's threads flush subnormals to zero. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    const gs_kernel *kernel = entry->variants[words[DTYPE]];
    gs_failure failure;
    gs_status status = run(kernel, words, words + word_count, arrays, array_count, &failure);
    fesetenv(&callers);
    return status == GS_FAULTED ? describe(kernel->op, failure) : problems[status];
}
