/* The contract between the kernel of an indexed formula and the runtime that launches it.
 * A change to any type here is a change of ABI_VERSION.
 *
 * Such a kernel is a list of stages, which run in order on each slice. A stage writes whole arrays,
 * and can be cut into parts that write different elements. How it is cut depends only on shapes. */
#ifndef GS_STAGES_H
#define GS_STAGES_H

#include <stdbool.h>

#include "gs_kernel.h"

/* A matrix of the kernel's dtype, which must be a float. Strides count elements. */
typedef struct {
    const void *data;
    int64_t row_stride, column_stride;
} gs_matrix;

/* result = left @ right, where `result` is row-major and dense, and `depth` may be 0. It is at
 * most 512, so the terms are simply added in the kernel's dtype. Where a matrix is masked,
 * each -0.0 in it is a term left out: it adds nothing, even beside NaN or infinity. */
typedef struct {
    void *result;
    gs_matrix left, right;
    int64_t rows, columns, depth;
    bool left_is_masked, right_is_masked;
} gs_product;

/* A term to sort: `real`, with NaN last, or `integer`. Equal ones go by position. */
typedef struct {
    gs_scalar key;
    int64_t position;
} gs_term;

typedef struct gs_frame gs_frame;

/* What a stage asks of the runtime. */
typedef struct {
    /* At least `bytes` of memory for this task, aligned to 64, which lasts until the same `number`
     * is asked for again. NULL if there is none or `bytes` is negative; the stage then returns. */
    void *(*scratch)(gs_frame *, int number, int64_t bytes);
    /* False if it found no memory; the stage then returns. */
    bool (*multiply)(gs_frame *, const gs_product *);
    /* Puts at least the `needed` smallest terms first, in order. */
    void (*sort)(gs_term *terms, int64_t count, int64_t needed, bool are_integers);
    /* Fails the launch with the kernel's fault of this number; the stage then returns. */
    void (*fail)(gs_frame *, int fault, int64_t subscript, int64_t length);
    /* Whether the launch was interrupted; the stage then returns. */
    bool (*is_stopped)(gs_frame *);
} gs_services;

/* One task's view of one slice. */
struct gs_frame {
    /* Each slot's slice and then each stored array, row-major and dense. A slot with a fixed dtype
     * has that, and an absent input is zeros. NULL for a gradient that is not wanted. */
    char *const *arrays;
    const gs_scalar *attributes;
    const gs_services *services;
    int64_t band;
};

typedef struct {
    void (*run)(gs_frame *, int64_t part, int64_t parts);
    uint64_t serves; /* bit k: the gradient of tensor k needs this stage; 0: always run */
    /* A check only calls `fail`, and is skipped where no error can be raised. */
    bool is_check;
    bool reads_no_array; /* so once is enough for all slices */
    bool is_banded;      /* such stages follow each other, and run in turn for each band */
} gs_stage;

/* What one stage does for one slice. The work is that of all bands, and the parts those of one. */
typedef struct {
    double work;                     /* about how many cycles it takes */
    int64_t least_parts, most_parts; /* both at least 1 */
} gs_effort;

typedef struct {
    /* With `is_index`, an IndexError, and a format for the subscript and the length, as two %lld.
     * Otherwise a ValueError, and plain text. The op's name is not in it. */
    const char *message;
    bool is_index;
} gs_fault;

typedef struct gs_program {
    int stage_count, stored_count, scratch_count;
    const gs_stage *stages;
    const uint64_t *stored_serves; /* as for a stage */
    const gs_fault *faults;
    /* Sets the size of each stored array, negative if it is too large, and each stage's effort. */
    void (*plan)(const gs_scalar *attributes, int64_t *stored_bytes, gs_effort *efforts);
    /* If so, a frame has several slices, which lie side by side along a last axis of every array.
     * After the kernel's attributes come their count, and the stride of each slot's core axes. */
    bool has_lanes;
    int64_t (*band_count)(const gs_scalar *attributes); /* at least 1; NULL if no stage is banded */
} gs_program;

#endif
