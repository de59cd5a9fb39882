/* Fills in a launch from a call in Python, and allocates its results as NumPy arrays.
 * `Kernel` in native.py documents the arguments. */
#include "python.h"

#include "blocks.h"
#include "launch.h"
#include "stages.h"

/* Below this many elements, letting go of the GIL costs more than other threads gain. */
#define SMALLEST_WITHOUT_GIL 8192
/* A smaller formula is over before anyone would stop it. */
#define SMALLEST_WATCHED 65536

enum { SHAPES, WANTED, AXIS, KEEPDIMS, KEEPS, SETTING_COUNT };
static PyObject *setting_names[SETTING_COUNT];

typedef enum { OK, RAISED, MISFIT, UNSAFE_TARGET } outcome;

typedef struct {
    gs_launch launch;
    gs_dtype dtype; /* T as stored, which may be narrower than the kernel computes in */
    PyObject *targets, *settings[SETTING_COUNT]; /* NULL where not given */
    PyArrayObject **objects; /* a reference for each of the launch's arrays, or NULL */
} call;

int gs_start_calls(void) {
    static const char *const names[] = {"shapes", "wanted", "axis", "keepdims", "keeps"};
    for (int k = 0; k < SETTING_COUNT; k++)
        if (!(setting_names[k] = PyUnicode_InternFromString(names[k]))) return -1;
    return 0;
}

/* Python interns the keywords that are written in source, so addresses suffice. */
static bool read_settings(call *c, PyObject *const *values, PyObject *keywords) {
    for (Py_ssize_t given = 0; keywords && given < PyTuple_GET_SIZE(keywords); given++) {
        int k = 0;
        while (k < SETTING_COUNT && setting_names[k] != PyTuple_GET_ITEM(keywords, given)) k++;
        if (k == SETTING_COUNT) return false;
        c->settings[k] = values[given];
    }
    return true;
}

/* An item of `shapes` or `wanted`, or NULL if it has no such item. */
static PyObject *item_of(PyObject *items, Py_ssize_t k) {
    bool has_it = items && (PyTuple_Check(items) || PyList_Check(items)) && k < Py_SIZE(items);
    return has_it ? PySequence_Fast_GET_ITEM(items, k) : NULL;
}

/* Returns the rank, or -1. */
static int read_shape(PyObject *shape, int64_t *dims) {
    if (!shape || !PyTuple_Check(shape) || PyTuple_GET_SIZE(shape) > GS_MAX_DIMS) {
        PyErr_SetString(PyExc_TypeError, "expected a shape for each tensor argument");
        return -1;
    }
    for (int axis = 0; axis < PyTuple_GET_SIZE(shape); axis++)
        if ((dims[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis))) < 0 && PyErr_Occurred())
            return -1;
    return (int)PyTuple_GET_SIZE(shape);
}

/* Takes over the reference to `object`, which is NULL after an error. */
static outcome set_array(call *c, int slot, PyObject *object, gs_dtype dtype) {
    const gs_kernel *kernel = c->launch.kernel;
    PyArrayObject *array = c->objects[slot] = (PyArrayObject *)object;
    if (!array) return RAISED;
    if (PyArray_NDIM(array) > GS_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "%s: %s has %d axes; the limit is %d", kernel->op,
                     kernel->slots[slot].name, PyArray_NDIM(array), GS_MAX_DIMS);
        return RAISED;
    }
    c->launch.arrays[slot] =
        (gs_array){PyArray_BYTES(array), dtype, PyArray_NDIM(array),
                   (const int64_t *)PyArray_DIMS(array), (const int64_t *)PyArray_STRIDES(array)};
    return OK;
}

/* Of a tensor's shape, only the axes before the core axes of its gradient broadcast. Returns how
 * many those are, or -1 if the others do not fit. */
static int outer_rank(const gs_launch *l, Py_ssize_t argument, int rank, const int64_t *dims) {
    const gs_slot *slot = l->kernel->slots, *end = slot + l->kernel->slot_count;
    while (slot < end && (slot->role != GS_GRADIENT || slot->argument != argument)) slot++;
    if (slot == end) return 0;
    for (int axis = slot->rank - 1; axis >= 0; axis--)
        if (--rank < 0 || dims[rank] != l->lengths[slot->core[axis]]) return -1;
    return rank;
}

static outcome read_inputs(call *c, PyObject *const *values) {
    const gs_kernel *kernel = c->launch.kernel;
    for (int slot = 0; slot < kernel->input_count; slot++) {
        if (values[slot] == Py_None) continue;
        PyArrayObject *array = (PyArrayObject *)values[slot];
        int dtype = PyArray_Check(values[slot]) ? gs_stored_dtype_of(PyArray_DESCR(array)) : -1;
        if (dtype < 0) {
            PyErr_Format(PyExc_TypeError, "%s: %s must be an array of bool, int32, int64 or floats, "
                         "in native byte order", kernel->op, kernel->slots[slot].name);
            return RAISED;
        }
        PyObject *aligned =
            PyArray_ISALIGNED(array) ? Py_NewRef(array) : PyArray_NewCopy(array, NPY_KEEPORDER);
        if (set_array(c, slot, aligned, dtype) != OK) return RAISED;
    }
    if (!gs_measure(&c->launch, kernel->input_count)) return MISFIT;
    PyObject *shape;
    for (Py_ssize_t k = 0; (shape = item_of(c->settings[SHAPES], k)); k++) {
        int64_t dims[GS_MAX_DIMS];
        if (shape == Py_None) continue;
        int rank = read_shape(shape, dims);
        if (rank < 0) return RAISED;
        if (kernel->program && (rank = outer_rank(&c->launch, k, rank, dims)) < 0) return MISFIT;
        if (!gs_broadcast(&c->launch, rank, dims)) return MISFIT;
    }
    return OK;
}

static outcome mark_reduced(gs_launch *l, PyObject *item) {
    Py_ssize_t axis = item ? PyNumber_AsSsize_t(item, NULL) : -1;
    if (axis == -1 && PyErr_Occurred()) return RAISED;
    if (l->ndim == 0 && (axis == 0 || axis == -1)) return OK;
    if (axis < 0) axis += l->ndim;
    if (axis < 0 || axis >= l->ndim || l->reduced >> axis & 1) return MISFIT;
    l->reduced |= UINT32_C(1) << axis;
    return OK;
}

static outcome read_axis(gs_launch *l, PyObject *axis) {
    outcome result = OK;
    if (axis == Py_None)
        l->reduced = (uint32_t)((UINT64_C(1) << l->ndim) - 1);
    else if (!axis || !PyTuple_Check(axis))
        result = mark_reduced(l, axis);
    else
        for (Py_ssize_t k = 0; result == OK && k < PyTuple_GET_SIZE(axis); k++)
            result = mark_reduced(l, PyTuple_GET_ITEM(axis, k));
    return result;
}

static void bounds(PyArrayObject *array, char **low, char **high) {
    *low = PyArray_BYTES(array);
    *high = *low + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? low : high) += reach;
    }
}

/* Whether the kernel can write a result of this dtype and shape straight into `target`. */
static bool is_safe_target(const call *c, int slot, PyArrayObject *target, gs_dtype dtype, int rank,
                           const int64_t *dims) {
    const gs_kernel *kernel = c->launch.kernel;
    if (kernel->reduces || kernel->program || !PyArray_Check(target) || !PyArray_ISBEHAVED(target) ||
        gs_dtype_of(PyArray_DESCR(target)) != (int)dtype || PyArray_NDIM(target) != rank)
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (PyArray_DIM(target, axis) != dims[axis] || (dims[axis] > 1 && !PyArray_STRIDE(target, axis)))
            return false;
    /* A body may overwrite only the input that it updates. A formula reads each element first. */
    int updated = kernel->slots[slot].role == GS_UPDATE ? kernel->slots[slot].argument : -1;
    if (kernel->body && (updated < 0 || c->objects[updated] != target || !PyArray_ISCARRAY(target)))
        return false;
    char *low, *high, *other_low, *other_high;
    bounds(target, &low, &high);
    for (int other = 0; other < slot; other++) {
        bool may_overwrite = kernel->body ? other == updated : other < kernel->input_count;
        if (!c->objects[other] || (may_overwrite && c->objects[other] == target)) continue;
        bounds(c->objects[other], &other_low, &other_high);
        if (low < other_high && other_low < high) return false;
    }
    return true;
}

static outcome make_result(call *c, int index) {
    const gs_kernel *kernel = c->launch.kernel;
    const gs_slot *slot = &kernel->slots[index];
    int64_t dims[GS_MAX_DIMS + slot->rank], strides[GS_MAX_DIMS + slot->rank];
    int rank = 0;
    if (slot->role == GS_GRADIENT) {
        PyObject *wanted = item_of(c->settings[WANTED], slot->argument);
        if (wanted == Py_None || wanted == Py_False) return OK;
        rank = read_shape(item_of(c->settings[SHAPES], slot->argument), dims);
        if (rank < 0) return RAISED;
        rank -= slot->rank;
    } else if (c->settings[KEEPS] == Py_False && gs_may_skip(kernel, slot)) {
        return OK;
    }
    gs_dtype dtype = gs_slot_dtype(slot, slot->role == GS_STATISTIC ? kernel->dtype : c->dtype);
    rank = gs_lay_out(&c->launch, slot, c->settings[KEEPDIMS] == Py_True, gs_item_bytes(dtype), rank,
                      dims, strides);
    PyObject *target = item_of(c->targets, index - kernel->input_count);
    if (target && !is_safe_target(c, index, (PyArrayObject *)target, dtype, rank, dims))
        return UNSAFE_TARGET;
    PyObject *result = target ? Py_NewRef(target)
                              : gs_new_array(dtype, rank, (npy_intp *)dims, (npy_intp *)strides);
    return set_array(c, index, result, dtype);
}

/* As how many elements of a formula the launch counts. What a body costs is unknown. */
static int64_t size_of_slices(const gs_launch *l) {
    if (l->kernel->body) return INT64_MAX;
    double size = gs_volume(l->ndim, l->dims) * gs_slice_work(l->kernel, l->attributes) / 2;
    /* Any array may have to be copied or zeroed. */
    for (const gs_array *array = l->arrays; array < l->arrays + l->kernel->slot_count; array++)
        size += gs_volume(array->ndim, array->dims) / 4;
    return size < SMALLEST_WATCHED ? (int64_t)size : INT64_MAX;
}

static void raise_fault(const char *op, gs_failure failure) {
    const gs_fault *fault = failure.fault;
    if (!fault->is_index) {
        PyErr_Format(PyExc_ValueError, "%s: %s", op, fault->message);
        return;
    }
    char text[strlen(fault->message) + 2 * sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, fault->message, (long long)failure.subscript, (long long)failure.length);
    PyErr_Format(PyExc_IndexError, "%s: %s", op, text);
}

static outcome run(call *c, PyObject *const *inputs) {
    gs_launch *l = &c->launch;
    const gs_kernel *kernel = l->kernel;
    outcome result = read_inputs(c, inputs);
    if (result == OK && kernel->reduces) result = read_axis(l, c->settings[AXIS]);
    if (result == OK) gs_follow_inputs(l);
    for (int k = 0; result == OK && k < kernel->result_count; k++)
        result = make_result(c, kernel->input_count + k);
    if (result != OK) return result;

    int64_t size = gs_takes_slices(kernel) ? size_of_slices(l) : gs_volume(l->ndim, l->dims);
    /* A kernel that writes over its input must finish, or that would be left half changed. */
    bool may_stop = !c->targets && size >= SMALLEST_WATCHED;
    gs_released_gil gil;
    if (size >= SMALLEST_WITHOUT_GIL) l->watch = gs_release_gil(&gil, may_stop);
    gs_status status = gs_run(l);
    if (size >= SMALLEST_WITHOUT_GIL && gs_restore_gil(&gil) < 0) return RAISED;
    if (status == GS_UNFINISHED) PyErr_NoMemory();
    if (status == GS_FAULTED) raise_fault(kernel->op, l->failure);
    return status == GS_DONE ? OK : status == GS_MISFIT ? MISFIT : RAISED;
}

/* layouts.py looks at the same arguments, and raises an error that says why they do not fit. */
static void refuse(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *module = PyImport_ImportModule("gradsmith_runtime.launch.layouts");
    PyObject *layout = module ? PyObject_CallMethod(module, "Layout", "O", self) : NULL;
    PyObject *method = layout ? PyObject_GetAttrString(layout, "refuse") : NULL;
    if (method) Py_XDECREF(PyObject_Vectorcall(method, args, count, keywords));
    Py_XDECREF(method);
    Py_XDECREF(layout);
    Py_XDECREF(module);
}

static PyObject *collect(PyArrayObject **results, int count) {
    if (count == 1) return Py_NewRef(results[0] ? (PyObject *)results[0] : Py_None);
    PyObject *tuple = PyTuple_New(count);
    for (int k = 0; tuple && k < count; k++)
        PyTuple_SET_ITEM(tuple, k, Py_NewRef(results[k] ? (PyObject *)results[k] : Py_None));
    return tuple;
}

PyObject *gs_call(PyObject *self, PyObject *targets, PyObject *const *args, Py_ssize_t count,
                  PyObject *keywords) {
    const gs_kernel *kernel = gs_pick_variant((gs_kernel_object *)self, count ? args[0] : Py_None);
    if (!kernel) return NULL;
    int inputs = kernel->input_count, array_count = inputs + kernel->result_count;
    gs_scalar attributes[kernel->attribute_count + 1];
    int64_t lengths[kernel->length_count + 1];
    gs_array arrays[array_count];
    PyArrayObject *objects[array_count];
    for (int k = 0; k < array_count; k++) arrays[k] = (gs_array){0}, objects[k] = NULL;
    call c;
    gs_open_launch(&c.launch, kernel, attributes, arrays, lengths);
    c.dtype = gs_stored_dtype_of((PyArray_Descr *)args[0]), c.targets = targets, c.objects = objects;
    for (int k = 0; k < SETTING_COUNT; k++) c.settings[k] = NULL;
    if (count != 1 + inputs + kernel->attribute_count || !read_settings(&c, args + count, keywords))
        return PyErr_Format(PyExc_TypeError, "wrong arguments for the kernel %s", kernel->name);
    if (gs_read_attributes(kernel, args + 1 + inputs, attributes) < 0) return NULL;

    outcome ran = run(&c, args + 1);
    PyObject *result = ran == OK ? collect(objects + inputs, kernel->result_count) : NULL;
    for (int k = 0; k < array_count; k++) Py_XDECREF(objects[k]);
    if (ran == MISFIT) refuse(self, args, count, keywords);
    return ran == UNSAFE_TARGET ? Py_NewRef(Py_None) : result;
}
