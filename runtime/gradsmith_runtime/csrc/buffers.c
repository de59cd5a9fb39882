/* Allocates outputs. Freed large ones are kept for reuse, up to a limit: the page faults of fresh
 * memory cost more than most kernels do. The GIL guards everything here. */
#include "python.h"

#include <sys/mman.h>

#include "blocks.h"

#define SMALLEST_KEPT (64 << 10)
#define MOST_KEPT_BYTES ((size_t)512 << 20)
#define MOST_KEPT 256
#define HEADER_BYTES 64 /* holds the size, and keeps the data on a cache line */
#define PAGE_BYTES 4096
#define HUGE_FROM (4 << 20)

static char *kept[MOST_KEPT]; /* oldest first */
static int kept_count;
static size_t kept_bytes;
static PyObject *allocator;

static size_t size_of(const char *buffer) { return *(const size_t *)buffer; }

static char *take_kept(int index) {
    char *buffer = kept[index];
    kept_bytes -= size_of(buffer);
    memmove(kept + index, kept + index + 1, (--kept_count - index) * sizeof *kept);
    return buffer;
}

void gs_release_buffers(void) {
    while (kept_count) free(take_kept(kept_count - 1));
}

static void *allocate(void *Py_UNUSED(context), size_t size) {
    size = (size + HEADER_BYTES + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    for (int index = kept_count - 1; index >= 0; index--)
        if (size_of(kept[index]) == size) return take_kept(index) + HEADER_BYTES;
    char *buffer = aligned_alloc(HEADER_BYTES, size);
    if (!buffer) {
        gs_release_buffers();
        if (!(buffer = aligned_alloc(HEADER_BYTES, size))) return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_FROM)
        madvise(buffer + -(uintptr_t)buffer % PAGE_BYTES, size - PAGE_BYTES, MADV_HUGEPAGE);
#endif
    *(size_t *)buffer = size;
    return buffer + HEADER_BYTES;
}

static void release(void *Py_UNUSED(context), void *data, size_t Py_UNUSED(size)) {
    if (!data) return;
    char *buffer = (char *)data - HEADER_BYTES;
    if (size_of(buffer) > MOST_KEPT_BYTES / 2) {
        free(buffer);
        return;
    }
    while (kept_count == MOST_KEPT || kept_bytes + size_of(buffer) > MOST_KEPT_BYTES)
        free(take_kept(0));
    kept[kept_count++] = buffer;
    kept_bytes += size_of(buffer);
}

static void *allocate_zeroed(void *context, size_t count, size_t item) {
    void *data = allocate(context, count * item);
    return data ? memset(data, 0, count * item) : NULL;
}

static void *reallocate(void *context, void *old, size_t size) {
    void *data = allocate(context, size);
    if (!data || !old) return data;
    size_t held = size_of((char *)old - HEADER_BYTES) - HEADER_BYTES;
    memcpy(data, old, held < size ? held : size);
    release(context, old, held);
    return data;
}

int gs_start_buffers(void) {
    static PyDataMem_Handler handler = {
        "gradsmith", 1, {NULL, allocate, allocate_zeroed, reallocate, release}};
    allocator = PyCapsule_New(&handler, "mem_handler", NULL);
    return allocator ? 0 : -1;
}

PyObject *gs_new_array(gs_dtype dtype, int ndim, const npy_intp *shape, const npy_intp *strides) {
    static const int numbers[] = {NPY_BOOL, NPY_INT32, NPY_INT64, NPY_FLOAT32, NPY_FLOAT64};
    double bytes = (double)gs_item_bytes(dtype);
    for (int axis = 0; axis < ndim; axis++) bytes *= (double)shape[axis];
    PyObject *usual = NULL;
    if (bytes >= SMALLEST_KEPT && !(usual = PyDataMem_SetHandler(allocator))) return NULL;
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(numbers[dtype]),
                                           ndim, shape, strides, NULL, 0, NULL);
    if (usual) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(PyDataMem_SetHandler(usual));
        PyErr_Restore(type, value, traceback);
        Py_DECREF(usual);
    }
    return array;
}
