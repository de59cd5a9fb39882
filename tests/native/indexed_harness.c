/* Runs one float32 kernel of an indexed formula on one slice, with no Python around it.
 *
 *   harness KERNEL NAME=LENGTH...
 *
 * Each input and result is a file in the current folder, named as its slot is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "threads.h"

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

enum { MOST = 16 };

const void *gs_kernel_table(void);

static int64_t length_named(const char *name, char **words) {
    size_t size = strlen(name);
    while (*words && (strncmp(*words, name, size) || (*words)[size] != '=')) words++;
    CHECK(*words);
    return atoll(*words + size + 1);
}

int main(int word_count, char **words) {
    const gs_kernel *kernel = NULL;
    CHECK(word_count > 1);
    for (const gs_kernel *const *entry = gs_kernel_table(); *entry; entry++)
        if (!strcmp((*entry)->name, words[1]) && (*entry)->dtype == GS_FLOAT32_DATA) kernel = *entry;
    CHECK(kernel);

    static gs_scalar attributes[MOST];
    static gs_array arrays[MOST];
    static int64_t lengths[MOST], dims[MOST][GS_MAX_DIMS], strides[MOST][GS_MAX_DIMS], bytes[MOST];
    /* Attributes that are not lengths say that an adjoint is there. */
    for (int k = 0; k < kernel->attribute_count; k++) attributes[k].integer = 1;
    for (int k = 0; k < kernel->length_count; k++) {
        const gs_length *length = &kernel->lengths[k];
        lengths[k] = length->fixed >= 0 ? length->fixed : length_named(length->name, words + 2);
        if (length->attribute >= 0) attributes[length->attribute].integer = lengths[k];
    }
    int count = kernel->input_count + kernel->result_count;
    for (int k = 0; k < count; k++) {
        const gs_slot *slot = &kernel->slots[k];
        for (int axis = 0; axis < slot->rank; axis++) dims[k][axis] = lengths[slot->core[axis]];
        gs_dtype dtype = slot->dtype == GS_T_DATA ? kernel->dtype : slot->dtype;
        arrays[k] = (gs_array){NULL, dtype, slot->rank, dims[k], strides[k]};
        bytes[k] = gs_row_major(&arrays[k], strides[k]);
        arrays[k].data = malloc(bytes[k]);
        if (k >= kernel->input_count) continue;
        FILE *file = fopen(slot->name, "rb");
        CHECK(file && fread(arrays[k].data, bytes[k], 1, file) && !fclose(file));
    }

    gs_set_threads(4);
    gs_launch launch = {kernel, attributes, arrays, lengths};
    CHECK(gs_measure(&launch, count) && gs_run(&launch) == GS_DONE);
    for (int k = kernel->input_count; k < count; k++) {
        FILE *file = fopen(kernel->slots[k].name, "wb");
        CHECK(file && fwrite(arrays[k].data, bytes[k], 1, file) && !fclose(file));
    }
    return 0;
}
