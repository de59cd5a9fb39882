/* The bridges' cuda/program.py writes the words. For each kernel in turn, they are:
 *
 *   its key, its blocks, and its bytes of shared memory;
 *   how many words its one argument has, and how many of those are addresses;
 *   that argument, with an offset in place of each address;
 *   for each address, which word it is, and the buffer that it lies in. */
#include "gpu.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 256
#define THREADS 256
#define MOST_ARGUMENT_WORDS 4095

enum { KEY, BLOCKS, SHARED_BYTES, ARGUMENT_WORDS, ADDRESSES, ARGUMENT };

typedef struct published {
    int64_t key;
    void *function;
    gs_kernel_launcher *launcher;
    const struct published *next;
} published;

static const published *_Atomic buckets[BUCKETS];

int gs_publish_gpu(int64_t key, void *function, gs_kernel_launcher *launcher) {
    published *entry = malloc(sizeof *entry);
    if (!entry) return -1;
    *entry = (published){key, function, launcher, atomic_load(&buckets[(uint64_t)key % BUCKETS])};
    atomic_store(&buckets[(uint64_t)key % BUCKETS], entry);
    return 0;
}

static bool is_below(int64_t number, int64_t end) { return number >= 0 && number < end; }

const char *gs_run_gpu(const int64_t *words, size_t word_count, char *const *buffers, int buffer_count,
                       void *stream) {
    static const char misfit[] = "gradsmith: the buffers do not fit the CUDA kernels";
    static _Thread_local char refusal[80];
    for (const int64_t *end = words + word_count; words < end;) {
        if (end - words < ARGUMENT) return misfit;
        int64_t size = words[ARGUMENT_WORDS], count = words[ADDRESSES];
        if (!is_below(size - 1, MOST_ARGUMENT_WORDS) || !is_below(count, size + 1) ||
            end - words < ARGUMENT + size + 2 * count || !is_below(words[BLOCKS], INT32_MAX))
            return misfit;
        const published *entry = atomic_load(&buckets[(uint64_t)words[KEY] % BUCKETS]);
        while (entry && entry->key != words[KEY]) entry = entry->next;
        if (!entry)
            return "gradsmith: this computation calls a CUDA kernel that is not loaded. Trace it again.";
        int64_t argument[size];
        memcpy(argument, words + ARGUMENT, sizeof argument);
        const int64_t *address = words + ARGUMENT + size;
        for (; count--; address += 2) {
            if (!is_below(address[0], size) || !is_below(address[1], buffer_count)) return misfit;
            argument[address[0]] += (intptr_t)buffers[address[1]];
        }
        int status = entry->launcher(entry->function, (unsigned)words[BLOCKS], 1, 1, THREADS, 1, 1,
                                     (unsigned)words[SHARED_BYTES], stream, (void *[]){argument}, NULL);
        if (status) {
            snprintf(refusal, sizeof refusal, "gradsmith: a kernel failed with CUDA error %d", status);
            return refusal;
        }
        words = address;
    }
    return NULL;
}
