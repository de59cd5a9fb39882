/* The words of a call: a kernel's key and its dtype; then
 *
 *   for a formula: the reduced axes as bits from the last axis; whether it runs in reverse; the
 *     rank and the lengths of the full shape; and for each input and result, whether it is there;
 *   for a body: the split letter; the numbers of letters, inputs and outputs; each letter's length;
 *     and a `part` for each tensor;
 *
 * and then the attributes, with an offset from the first of them in place of each pointer.
 * All arrays have the same number of outer axes, which may exceed the rank that the words give. */
#include "dense.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "axes.h"
#include "blocks.h"
#include "buffer_pool.h"

#define BUCKETS 256
#define MISMATCH "gradsmith: the arrays do not fit the kernel"
#define NO_MEMORY "gradsmith: out of memory"

typedef struct published {
    int64_t key;
    const gs_kernel *variants[GS_T_DATA];
    const struct published *next;
} published;

static const published *_Atomic buckets[BUCKETS];

typedef struct {
    int64_t items; /* in one slice; -1 for an absent tensor */
    int64_t core_rank, dtype;
    int64_t source; /* the input that an output starts as, or -1 */
} part;

typedef struct {
    const int64_t *words, *end;
    const gs_dense *arrays;
    int array_count;
    gs_job job;
    gs_scalar *attributes;
    int ndim; /* of the outer axes */
    int64_t dims[GS_MAX_DIMS];
} call;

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

/* The next `count` words, or NULL if there are fewer. */
static const int64_t *take(call *c, int64_t count) {
    if (count < 0 || count > c->end - c->words) return NULL;
    c->words += count;
    return c->words - count;
}

static bool read_attributes(call *c) {
    const char *kinds = c->job.kernel->attributes;
    const int64_t *values = take(c, (int64_t)strlen(kinds));
    for (int k = 0; values && kinds[k]; k++) {
        c->attributes[k].integer = values[k];
        if (kinds[k] != 'p' || !values[k]) continue;
        if (values[k] < 0 || values[k] >= c->end - values) return false;
        c->attributes[k].pointer = values + values[k];
    }
    return values;
}

static bool start_shape(call *c, int64_t ndim) {
    if (ndim < 0 || ndim > GS_MAX_DIMS) return false;
    c->ndim = (int)ndim;
    for (int axis = 0; axis < ndim; axis++) c->dims[axis] = 1;
    return true;
}

/* Broadcasts an array's outer axes into those of the call, and gives their strides. */
static bool join(call *c, const gs_dense *array, int64_t slice_bytes, int64_t *strides) {
    int64_t stride = slice_bytes;
    for (int axis = c->ndim - 1; axis >= 0; axis--) {
        int64_t length = array->dims[axis];
        if (c->dims[axis] == 1) c->dims[axis] = length;
        if (length != 1 && length != c->dims[axis]) return false;
        strides[axis] = length == 1 ? 0 : stride;
        stride *= gs_max(1, length);
    }
    return true;
}

static int64_t items_of(const gs_dense *array) { return gs_volume(array->ndim, array->dims); }

static const char *run_formula(call *c) {
    static int64_t zero, no_strides[GS_MAX_DIMS];
    const gs_kernel *kernel = c->job.kernel;
    int inputs = 0, count = 0;
    for (const gs_slot *slot = kernel->slots; slot < kernel->slots + kernel->slot_count; slot++) {
        inputs += slot->role == GS_INPUT;
        count += slot->role != GS_LOCAL && slot->role != GS_STATE;
        c->job.recurs |= slot->role == GS_STATE;
    }
    const int64_t *head = take(c, 3), *full = head ? take(c, head[2]) : NULL;
    const int64_t *is_there = full ? take(c, count) : NULL;
    if (!is_there || !read_attributes(c) || !start_shape(c, c->arrays[0].ndim) || head[2] > c->ndim)
        return MISMATCH;
    memcpy(c->dims + c->ndim - head[2], full, head[2] * sizeof *full);

    int64_t strides[count][GS_MAX_DIMS], merged[count][GS_MAX_DIMS], extents[GS_MAX_DIMS];
    gs_operand operands[kernel->slot_count];
    const gs_dense *array = c->arrays, *end = array + c->array_count, *first_result = end;
    memset(strides, 0, sizeof strides);
    for (int k = 0; k < kernel->slot_count; k++) {
        const gs_slot *slot = &kernel->slots[k];
        operands[k] = (gs_operand){.data = k < inputs ? (char *)&zero : NULL,
                                   .strides = k < count ? merged[k] : no_strides,
                                   .dtype = kernel->dtype};
        if (k == inputs) first_result = array;
        if (k >= count || (!is_there[k] && slot->role != GS_OUTPUT)) continue;
        if (array == end || array->ndim != c->ndim ||
            !join(c, array, gs_item_bytes(array->dtype), strides[k]))
            return MISMATCH;
        if (slot->role == GS_GRADIENT) c->job.wanted |= UINT64_C(1) << slot->argument;
        /* An empty array may have no address, which would pass for an unwanted one. */
        operands[k].data = array->data ? array->data : (char *)&zero;
        operands[k].dtype = array++->dtype;
    }
    if (array != end) return MISMATCH;

    int order[GS_MAX_DIMS];
    gs_axes axes = {c->ndim, c->dims, order, 0, head[1]};
    for (int axis = 0; axis < c->ndim; axis++) {
        order[axis] = axis;
        axes.reduced |= (uint32_t)(head[0] >> (c->ndim - 1 - axis) & 1) << axis;
    }
    if (gs_merge_axes(&c->job, &axes, strides, operands, count, extents) == 0) {
        for (array = first_result; array < end; array++)
            if (items_of(array)) memset(array->data, 0, items_of(array) * gs_item_bytes(array->dtype));
        gs_emptiness emptiness = gs_settle_empty(&c->job, &axes);
        if (emptiness == GS_NO_EXTREME) return GS_NO_EXTREME_MESSAGE;
        if (emptiness == GS_ZEROS_SUFFICE) return NULL;
    }
    return gs_run_steps(&c->job, extents, operands) ? NULL : NO_MEMORY;
}

static void convert(char *to, gs_dtype to_dtype, char *from, gs_dtype from_dtype, int64_t items) {
    if (items)
        gs_copy_block((gs_block){to, 0, gs_item_bytes(to_dtype), to_dtype},
                      (gs_block){from, 0, gs_item_bytes(from_dtype), from_dtype}, 1, items);
}

static void copy_slices(const call *c, const gs_operand *to, const gs_operand *from, int64_t bytes) {
    for (int64_t slice = 0; bytes && slice < gs_volume(c->ndim, c->dims); slice++) {
        int64_t offset = 0, rest = slice;
        for (int axis = c->ndim - 1; axis >= 0; rest /= c->dims[axis--])
            offset += rest % c->dims[axis] * from->strides[axis];
        memcpy(to->data + slice * bytes, from->data + offset, bytes);
    }
}

/* A body needs its very dtypes. Where JAX has only 32 bits, it works on widened copies. */
static const char *run_body_on(call *c, const int64_t *head, const int64_t *sizes, const part *parts,
                               char **copies) {
    static int64_t nothing;
    int inputs = (int)head[2], count = inputs + (int)head[3], first_zeroed = inputs;
    int64_t strides[count][GS_MAX_DIMS], slice_bytes[count];
    gs_operand operands[count];
    const gs_dense *array = c->arrays, *end = array + c->array_count;
    if (!start_shape(c, end[-1].ndim - parts[count - 1].core_rank)) return MISMATCH;
    for (int k = 0; k < count; k++) {
        const part *p = &parts[k];
        operands[k] = (gs_operand){.strides = strides[k]};
        slice_bytes[k] = gs_max(0, p->items) * gs_item_bytes(p->dtype);
        if (p->items < 0 && k < inputs) continue;
        if (array == end || array->ndim != c->ndim + p->core_rank || p->source >= inputs ||
            gs_volume((int)p->core_rank, array->dims + c->ndim) != p->items ||
            !join(c, array, slice_bytes[k], strides[k]))
            return MISMATCH;
        operands[k].data = array->data ? array->data : (char *)&nothing;
        if (array->dtype != p->dtype) {
            operands[k].data = copies[k] = gs_malloc(items_of(array) * gs_item_bytes(p->dtype) + 1);
            if (!copies[k]) return NO_MEMORY;
            if (k < inputs) convert(copies[k], p->dtype, array->data, array->dtype, items_of(array));
        }
        array++;
    }
    if (array != end) return MISMATCH;
    for (int k = inputs; k < count; k++) {
        if (memcmp(end[k - count].dims, c->dims, c->ndim * sizeof *c->dims)) return MISMATCH;
        if (parts[k].source < 0) continue;
        gs_operand *source = &operands[parts[k].source];
        if (!source->data || slice_bytes[parts[k].source] != slice_bytes[k]) return MISMATCH;
        copy_slices(c, &operands[k], source, slice_bytes[k]);
        first_zeroed = count;
    }
    c->job.ndim = c->ndim;
    gs_run_body(&(gs_body_call){&c->job, c->dims, operands, slice_bytes, sizes, count, (int)head[1],
                                first_zeroed, (int)head[0]});
    for (int k = inputs; k < count; k++) {
        array = &end[k - count];
        if (copies[k]) convert(array->data, array->dtype, copies[k], parts[k].dtype, items_of(array));
    }
    return NULL;
}

static const char *run_body(call *c) {
    const int64_t *head = take(c, 4), *sizes = head ? take(c, head[1]) : NULL;
    if (!sizes || head[0] >= head[1] || head[2] < 0 || head[3] < 1) return MISMATCH;
    int64_t count = head[2] + head[3];
    const part *parts = (const part *)take(c, count * (int64_t)(sizeof *parts / sizeof *head));
    if (!parts || !read_attributes(c)) return MISMATCH;
    char *copies[count];
    memset(copies, 0, sizeof copies);
    const char *problem = run_body_on(c, head, sizes, parts, copies);
    for (int k = 0; k < count; k++) free(copies[k]);
    return problem;
}

const char *gs_run_dense(const int64_t *words, size_t word_count, const gs_dense *arrays,
                         int array_count) {
    if (word_count < 2 || array_count < 1 || words[1] < 0 || words[1] >= GS_T_DATA) return MISMATCH;
    const published *entry = find(words[0]);
    if (!entry || !entry->variants[words[1]])
        return "gradsmith: this computation calls a kernel that is not loaded. Import the `jax` "
               "module of the very package that it was traced with.";
    const gs_kernel *kernel = entry->variants[words[1]];
    gs_scalar attributes[strlen(kernel->attributes) + 1];
    call c = {words + 2, words + word_count, arrays, array_count,
              {.kernel = kernel, .attributes = attributes}, attributes};
    /* XLA's threads flush subnormals to zero. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    const char *problem = kernel->body ? run_body(&c) : run_formula(&c);
    fesetenv(&callers);
    return problem;
}
