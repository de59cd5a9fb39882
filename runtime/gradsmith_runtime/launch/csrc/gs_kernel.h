/* The contract between generated kernels and the runtime that launches them.
 * A change to any type here is a change of ABI_VERSION. */
#ifndef GS_KERNEL_H
#define GS_KERNEL_H

#include <stdint.h>

typedef enum {
    GS_BOOL_DATA,
    GS_INT32_DATA,
    GS_INT64_DATA,
    GS_FLOAT32_DATA,
    GS_FLOAT64_DATA,
    GS_T_DATA, /* whichever dtype the op was called with */
    /* Only arrays have these. The runtime converts them. */
    GS_FLOAT16_DATA,
    GS_BFLOAT16_DATA
} gs_dtype;

typedef enum { GS_PER_ELEMENT, GS_PER_SLICE } gs_level;

typedef enum {
    GS_INPUT,
    GS_OUTPUT,
    GS_UPDATE,    /* an output of a body that starts as a copy of one input */
    GS_STATISTIC, /* an output that only backward reads; it keeps every axis */
    GS_GRADIENT,  /* an output with the shape of one argument, made only when wanted */
    GS_LOCAL,     /* one value per slice, handed from pass to pass */
    /* 32 bits of an integer, as they are, in a lane: of the input `argument`, or for -1 of the
     * row-major position. The last attribute says how many last axes that counts, or -1 for all. */
    GS_LOW_WORD,
    GS_HIGH_WORD
} gs_role;

/* How the values that land on one element are merged. */
typedef enum { GS_STORE, GS_SUM, GS_MAX, GS_MIN } gs_combine;

typedef union {
    double real;
    int64_t integer;
    const void *pointer;
} gs_scalar;

/* How a pass writes a stream. */
typedef enum {
    GS_STORED,
    GS_MERGED,   /* all rows land on one, which the first row starts */
    GS_STREAMED, /* stored past the cache; rows are whole, aligned vectors */
    GS_SKIPPED   /* nobody wants it */
} gs_write_mode;

/* Rows of contiguous values, `pitch` bytes apart. */
typedef struct {
    char *data;
    int64_t pitch;
    gs_write_mode mode;
    int64_t ahead; /* of a read: how many bytes on the next block lies, or 0 */
} gs_stream;

/* What one call of a pass covers. `columns` is never less than one vector. */
typedef struct {
    int64_t rows, columns;
    const gs_stream *reads, *writes;
    const gs_scalar *attributes;
    int64_t count; /* elements in one slice */
    /* If so, a per-slice stream has one value in each row to read, or one vector to write. */
    int slices_are_rows;
} gs_tile;

/* An array that a kernel reads or writes. */
typedef struct {
    const char *name;
    gs_role role;
    gs_level level;
    gs_dtype dtype;
    gs_combine combine;
    int argument; /* for a gradient or an update: the position of its tensor among the op's */
    int rank;     /* how many of its last axes a body or a stage sees; these are its core axes */
    const int *core; /* for each of them, which of the kernel's lengths it has */
} gs_slot;

/* The length of a core axis. If it is neither fixed nor an attribute, the inputs give it. */
typedef struct {
    const char *name;
    int64_t fixed; /* or -1 */
    int attribute; /* or -1 */
} gs_length;

/* One loop over all elements, or over all slices. */
typedef struct {
    void (*run)(const gs_tile *);
    gs_level level;
    int cost;         /* about how many cycles one vector takes */
    uint64_t serves;  /* bit k: the gradient of tensor k needs this pass; 0: always run */
    const int *reads; /* slot numbers, ended by -1 */
    const int *writes;
} gs_pass;

typedef void gs_body(char *const *tensors, const int64_t *sizes, const gs_scalar *attributes);

typedef struct {
    const char *name; /* how Python finds the kernel */
    const char *op;   /* how errors name it */
    gs_dtype dtype;
    int lanes;
    int reduces; /* whether the launch gives axes */
    /* Whether it is a recurrence without a layout. It has stages, which see one axis of the launch.
     * Its first attributes are that axis's length, its place from the end, and if it is reversed. */
    int recurs;
    /* A letter for each attribute: real, integer, pointer, or e for "as the element type". */
    const char *attributes;
    int attribute_count, input_count, result_count, slot_count;
    const gs_slot *slots; /* inputs first, then results, then words, then locals */

    /* A formula has passes. */
    int pass_count;
    const gs_pass *passes;

    /* A hand-written body has these instead. */
    gs_body *body;
    int length_count;
    const gs_length *lengths;
    int split; /* the length whose range may be cut into parts, or -1 */

    /* An indexed formula has the lengths, and stages: see gs_stages.h. */
    const struct gs_program *program;
} gs_kernel;

#endif
