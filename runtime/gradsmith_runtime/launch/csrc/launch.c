/* A call of a formula kernel: checks the arrays, broadcasts, allocates, and starts the driver.
 *
 *   forward:  kernel(dtype, [axis, keepdims,] *inputs, *attributes)
 *   backward: kernel(dtype, [axis,] shapes, wanted, *inputs, *attributes)
 *
 * A recurrence has `axis, reverse, keeps_statistics` in place of `axis, keepdims`, and
 * `axis, reverse` in place of `axis`.
 *
 * `shapes` and `wanted` have an item for each tensor argument of the op. An input may be None,
 * and then reads as 0. */
#include "python.h"

#include "axes.h"
#include "blocks.h"

/* Below this many elements, letting go of the GIL costs more than other threads gain. */
#define SMALLEST_WITHOUT_GIL 8192
/* A smaller kernel is over before anyone would stop it. */
#define SMALLEST_WATCHED 65536

typedef struct {
    int ndim;
    npy_intp dims[GS_MAX_DIMS];
} shape;

typedef struct {
    gs_job job;
    gs_dtype dtype; /* T as stored, which may be narrower than the kernel computes in */
    PyObject *axis, *shapes, *wanted;
    bool keepdims, reverse, skips_statistics;
    int inputs, returned;
    PyArrayObject **arrays; /* owned; one for each input and each returned slot, or NULL */
    shape full;
    uint32_t reduced;
    int order[GS_MAX_DIMS]; /* axes from the slowest in memory to the fastest */
} launch;

static bool broadcast_into(shape *full, int ndim, const npy_intp *dims) {
    if (ndim > full->ndim) {
        int added = ndim - full->ndim;
        memmove(full->dims + added, full->dims, full->ndim * sizeof *dims);
        for (int axis = 0; axis < added; axis++) full->dims[axis] = 1;
        full->ndim = ndim;
    }
    npy_intp *tail = full->dims + full->ndim - ndim;
    for (int axis = 0; axis < ndim; axis++) {
        if (tail[axis] == 1)
            tail[axis] = dims[axis];
        else if (dims[axis] != 1 && dims[axis] != tail[axis])
            return false;
    }
    return true;
}

static int refuse_shapes(const launch *l) {
    PyObject *text = PyUnicode_FromString("");
    for (int slot = 0; text && slot < l->inputs; slot++) {
        PyArrayObject *array = l->arrays[slot];
        if (!array) continue;
        PyObject *dims = PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array));
        Py_SETREF(text, dims ? PyUnicode_FromFormat("%U%s%s %R", text,
                                                    PyUnicode_GET_LENGTH(text) ? ", " : "",
                                                    l->job.kernel->slots[slot].name, dims)
                             : NULL);
        Py_XDECREF(dims);
    }
    if (text)
        PyErr_Format(PyExc_ValueError, "%s: operands could not be broadcast together: %U",
                     l->job.kernel->op, text);
    Py_XDECREF(text);
    return -1;
}

static int read_shape(PyObject *tuple, shape *result) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) > GS_MAX_DIMS) {
        PyErr_SetString(PyExc_TypeError, "expected a shape");
        return -1;
    }
    result->ndim = (int)PyTuple_GET_SIZE(tuple);
    for (int axis = 0; axis < result->ndim; axis++)
        result->dims[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(tuple, axis));
    return PyErr_Occurred() ? -1 : 0;
}

static int read_inputs(launch *l, PyObject *const *values) {
    const gs_kernel *kernel = l->job.kernel;
    for (int slot = 0; slot < l->inputs; slot++) {
        if (values[slot] == Py_None) continue;
        PyArrayObject *array = (PyArrayObject *)values[slot];
        if (!PyArray_Check(values[slot]) || gs_dtype_of(PyArray_DESCR(array)) < 0) {
            PyErr_Format(PyExc_TypeError, "%s: %s must be a bool, int32, int64, float32 or float64 "
                         "array in native byte order", kernel->op, kernel->slots[slot].name);
            return -1;
        }
        if (PyArray_NDIM(array) > GS_MAX_DIMS) {
            PyErr_Format(PyExc_ValueError, "%s: %s has %d axes; the limit is %d", kernel->op,
                         kernel->slots[slot].name, PyArray_NDIM(array), GS_MAX_DIMS);
            return -1;
        }
        l->arrays[slot] = (PyArrayObject *)(PyArray_ISALIGNED(array)
                                                ? Py_NewRef(array)
                                                : PyArray_NewCopy(array, NPY_KEEPORDER));
        if (!l->arrays[slot]) return -1;
    }
    for (int slot = 0; slot < l->inputs; slot++) {
        PyArrayObject *array = l->arrays[slot];
        if (array && kernel->slots[slot].level == GS_PER_ELEMENT &&
            !broadcast_into(&l->full, PyArray_NDIM(array), PyArray_DIMS(array)))
            return refuse_shapes(l);
    }
    for (Py_ssize_t k = 0; l->shapes && k < PyTuple_GET_SIZE(l->shapes); k++) {
        shape argument;
        if (PyTuple_GET_ITEM(l->shapes, k) == Py_None) continue;
        if (read_shape(PyTuple_GET_ITEM(l->shapes, k), &argument) < 0) return -1;
        if (!broadcast_into(&l->full, argument.ndim, argument.dims)) return refuse_shapes(l);
    }
    return 0;
}

static int mark_reduced(launch *l, PyObject *item) {
    int ndim = l->full.ndim;
    Py_ssize_t axis = PyNumber_AsSsize_t(item, NULL);
    if (axis == -1 && PyErr_Occurred()) return -1;
    if (ndim == 0 && (axis == 0 || axis == -1)) return 0;
    if (axis < -ndim || axis >= ndim) {
        PyObject *module = PyImport_ImportModule("numpy.exceptions");
        PyObject *error =
            module ? PyObject_CallMethod(module, "AxisError", "nis", axis, ndim, l->job.kernel->op)
                   : NULL;
        if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_XDECREF(error);
        Py_XDECREF(module);
        return -1;
    }
    uint32_t bit = UINT32_C(1) << (axis < 0 ? axis + ndim : axis);
    if (l->reduced & bit) {
        PyErr_Format(PyExc_ValueError, "%s: axis %R repeats an axis", l->job.kernel->op, l->axis);
        return -1;
    }
    l->reduced |= bit;
    return 0;
}

static int read_axis(launch *l) {
    if (l->axis == Py_None) {
        l->reduced = (uint32_t)((UINT64_C(1) << l->full.ndim) - 1);
    } else if (!PyTuple_Check(l->axis)) {
        return mark_reduced(l, l->axis);
    } else {
        for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(l->axis); k++)
            if (mark_reduced(l, PyTuple_GET_ITEM(l->axis, k)) < 0) return -1;
    }
    return 0;
}

/* An array's stride along each axis of the full shape. Returns false if it does not fit. */
static bool align(const launch *l, PyArrayObject *array, gs_level level, int64_t *strides) {
    int own = PyArray_NDIM(array);
    bool is_empty = false;
    for (int axis = 0; axis < own; axis++) is_empty |= PyArray_DIM(array, axis) == 0;
    uint32_t dropped = level == GS_PER_SLICE && own < l->full.ndim ? l->reduced : 0;
    for (int axis = l->full.ndim - 1; axis >= 0; axis--) {
        strides[axis] = 0;
        if (dropped >> axis & 1 || own == 0) continue;
        npy_intp length = PyArray_DIM(array, --own);
        if (length == 1) continue;
        if (length != l->full.dims[axis]) return false;
        /* NumPy gives empty arrays strides of 0, which would pass for broadcasting. */
        strides[axis] = is_empty ? 1 : PyArray_STRIDE(array, own);
    }
    return own == 0;
}

/* Loops and outputs follow the memory order of the last input that spans every axis.
 * In backward that is a saved tensor, if there is one, rather than the incoming gradient.
 * frameworks/for_torch/layouts.py predicts this choice. */
static void choose_order(launch *l, int64_t (*strides)[GS_MAX_DIMS]) {
    int ndim = l->full.ndim;
    for (int axis = 0; axis < ndim; axis++) l->order[axis] = axis;
    for (int slot = l->inputs - 1; slot >= 0 && ndim > 1; slot--) {
        int axes[GS_MAX_DIMS], count = 0;
        bool spans = true;
        for (int axis = 0; axis < ndim && spans; axis++) {
            if (l->full.dims[axis] == 1) continue;
            spans = strides[slot][axis] != 0;
            int place = count++;
            for (; place && llabs(strides[slot][axes[place - 1]]) < llabs(strides[slot][axis]); place--)
                axes[place] = axes[place - 1];
            axes[place] = axis;
        }
        if (!spans) continue;
        for (int axis = 0, next = 0; axis < ndim; axis++)
            if (l->full.dims[axis] != 1) l->order[axis] = axes[next++];
        return;
    }
}

/* The shape of a returned slot, and for each full axis its own axis or -1. */
static int shape_of_result(const launch *l, const gs_slot *slot, shape *result, int *own_axis) {
    if (slot->role == GS_GRADIENT) {
        if (read_shape(PyTuple_GET_ITEM(l->shapes, slot->argument), result) < 0) return -1;
        for (int axis = 0; axis < l->full.ndim; axis++)
            own_axis[axis] = (int)gs_max(-1, axis - (l->full.ndim - result->ndim));
        return 0;
    }
    result->ndim = 0;
    for (int axis = 0; axis < l->full.ndim; axis++) {
        bool reduced = slot->level == GS_PER_SLICE && l->reduced >> axis & 1;
        bool dropped = reduced && slot->role == GS_OUTPUT && !l->keepdims;
        own_axis[axis] = dropped ? -1 : result->ndim;
        if (!dropped) result->dims[result->ndim++] = reduced ? 1 : l->full.dims[axis];
    }
    return 0;
}

static gs_dtype dtype_of_slot(const launch *l, const gs_slot *slot) {
    if (slot->role == GS_STATISTIC) return l->job.kernel->dtype;
    return slot->dtype == GS_T_DATA ? l->dtype : slot->dtype;
}

static PyObject *new_result(const launch *l, const gs_slot *slot) {
    shape result;
    int own_axis[GS_MAX_DIMS];
    if (shape_of_result(l, slot, &result, own_axis) < 0) return NULL;
    npy_intp strides[GS_MAX_DIMS], stride = gs_item_bytes(dtype_of_slot(l, slot));
    for (int place = l->full.ndim - 1; place >= 0; place--) {
        int own = own_axis[l->order[place]];
        if (own < 0) continue;
        strides[own] = stride;
        stride *= gs_max(1, result.dims[own]);
    }
    return gs_new_array(dtype_of_slot(l, slot), result.ndim, result.dims, strides);
}

static void bounds(PyArrayObject *array, char **low, char **high) {
    *low = PyArray_BYTES(array);
    *high = *low + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? low : high) += reach;
    }
}

/* Whether one pass can write an output straight into `target`. */
static bool is_safe_target(const launch *l, int slot, PyArrayObject *target) {
    const gs_kernel *kernel = l->job.kernel;
    if (kernel->reduces || !PyArray_ISBEHAVED(target) || PyArray_NDIM(target) != l->full.ndim ||
        gs_dtype_of(PyArray_DESCR(target)) != (int)dtype_of_slot(l, &kernel->slots[slot]) ||
        !PyArray_CompareLists(PyArray_DIMS(target), l->full.dims, l->full.ndim))
        return false;
    for (int axis = 0; axis < l->full.ndim; axis++)
        if (l->full.dims[axis] > 1 && PyArray_STRIDE(target, axis) == 0) return false;
    char *low, *high, *other_low, *other_high;
    bounds(target, &low, &high);
    for (int other = 0; other < slot; other++) {
        if (!l->arrays[other] || (other < l->inputs && l->arrays[other] == target)) continue;
        bounds(l->arrays[other], &other_low, &other_high);
        if (low < other_high && other_low < high) return false;
    }
    return true;
}

/* Returns 1 when done, 0 for a target that is not safe, -1 on an error. */
static int make_results(launch *l, PyObject *targets) {
    for (int k = 0; k < l->returned; k++) {
        int index = l->inputs + k;
        const gs_slot *slot = &l->job.kernel->slots[index];
        PyObject *target = targets && k < PyTuple_GET_SIZE(targets) ? PyTuple_GET_ITEM(targets, k)
                                                                    : Py_None;
        if (slot->role == GS_GRADIENT) {
            if (slot->argument >= PyTuple_GET_SIZE(l->shapes)) {
                PyErr_SetString(PyExc_TypeError, "expected a shape for each tensor argument");
                return -1;
            }
            if (PyTuple_GET_ITEM(l->wanted, slot->argument) == Py_None) continue;
            l->job.wanted |= UINT64_C(1) << slot->argument;
        }
        if (slot->role == GS_STATISTIC && l->skips_statistics) continue;
        if (target != Py_None &&
            !(PyArray_Check(target) && is_safe_target(l, index, (PyArrayObject *)target)))
            return 0;
        PyObject *result = target != Py_None ? Py_NewRef(target) : new_result(l, slot);
        if (!(l->arrays[index] = (PyArrayObject *)result)) return -1;
    }
    return 1;
}

static int run(launch *l, PyObject *targets) {
    static int64_t zero;
    const gs_kernel *kernel = l->job.kernel;
    int arrays = l->inputs + l->returned;
    int64_t strides[arrays][GS_MAX_DIMS], merged[arrays][GS_MAX_DIMS], extents[GS_MAX_DIMS];
    gs_operand operands[kernel->slot_count];
    for (int slot = 0; slot < arrays; slot++) {
        if (slot == l->inputs) {
            choose_order(l, strides);
            int made = make_results(l, targets);
            if (made <= 0) return made;
        }
        PyArrayObject *array = l->arrays[slot];
        operands[slot] = (gs_operand){.strides = merged[slot], .dtype = kernel->dtype};
        if (!array) {
            memset(strides[slot], 0, l->full.ndim * sizeof **strides);
            operands[slot].data = slot < l->inputs ? (char *)&zero : NULL;
            continue;
        }
        if (!align(l, array, kernel->slots[slot].level, strides[slot])) return refuse_shapes(l);
        operands[slot].data = PyArray_BYTES(array);
        operands[slot].dtype = gs_dtype_of(PyArray_DESCR(array));
    }
    static int64_t no_strides[GS_MAX_DIMS];
    for (int slot = arrays; slot < kernel->slot_count; slot++)
        operands[slot] = (gs_operand){.strides = no_strides};
    gs_axes axes = {l->full.ndim, (const int64_t *)l->full.dims, l->order, l->reduced, l->reverse};
    int64_t volume = gs_merge_axes(&l->job, &axes, strides, operands, arrays, extents);
    if (volume == 0) {
        for (PyArrayObject **made = l->arrays + l->inputs; made < l->arrays + arrays; made++)
            if (*made) memset(PyArray_DATA(*made), 0, PyArray_NBYTES(*made));
        gs_emptiness emptiness = gs_settle_empty(&l->job, &axes);
        if (emptiness == GS_ZEROS_SUFFICE) return 1;
        if (emptiness == GS_NO_EXTREME) {
            PyErr_Format(PyExc_ValueError, "%s: " GS_NO_EXTREME_MESSAGE, kernel->op);
            return -1;
        }
    }
    gs_released_gil gil;
    /* A kernel that writes over its input must finish, or that would be left half changed. */
    bool may_stop = !targets && volume >= SMALLEST_WATCHED;
    if (volume >= SMALLEST_WITHOUT_GIL) l->job.watch = gs_release_gil(&gil, may_stop);
    bool succeeded = gs_run_steps(&l->job, extents, operands);
    if (volume >= SMALLEST_WITHOUT_GIL && gs_restore_gil(&gil) < 0) return -1;
    if (!succeeded) PyErr_NoMemory();
    return succeeded ? 1 : -1;
}

static PyObject *collect(const launch *l) {
    PyArrayObject **results = l->arrays + l->inputs;
    if (l->returned == 1) return Py_NewRef(results[0] ? (PyObject *)results[0] : Py_None);
    PyObject *tuple = PyTuple_New(l->returned);
    for (int k = 0; tuple && k < l->returned; k++)
        PyTuple_SET_ITEM(tuple, k, Py_NewRef(results[k] ? (PyObject *)results[k] : Py_None));
    return tuple;
}

PyObject *gs_launch(const gs_kernel_object *self, PyObject *targets, PyObject *const *args,
                    Py_ssize_t count) {
    const gs_kernel *kernel = gs_pick_variant(self, count ? args[0] : Py_None);
    if (!kernel) return NULL;
    int attribute_count = (int)strlen(kernel->attributes);
    gs_scalar attributes[attribute_count + 1];
    PyArrayObject *arrays[kernel->slot_count + 1];
    memset(arrays, 0, sizeof arrays);
    launch l = {.job = {.kernel = kernel, .attributes = attributes},
                .dtype = gs_dtype_of((PyArray_Descr *)args[0]),
                .arrays = arrays};
    bool backward = false;
    for (const gs_slot *slot = kernel->slots; slot < kernel->slots + kernel->slot_count; slot++) {
        l.inputs += slot->role == GS_INPUT;
        l.returned += slot->role != GS_INPUT && slot->role != GS_LOCAL && slot->role != GS_STATE;
        l.job.recurs |= slot->role == GS_STATE;
        backward |= slot->role == GS_GRADIENT;
    }
    int leading = 1 + l.job.recurs + (backward ? 2 + kernel->reduces : 2 * kernel->reduces);
    if (backward && count >= leading) l.shapes = args[leading - 2], l.wanted = args[leading - 1];
    if (kernel->body || count != leading + l.inputs + attribute_count ||
        (backward && !(PyTuple_Check(l.shapes) && PyTuple_Check(l.wanted) &&
                       PyTuple_GET_SIZE(l.shapes) == PyTuple_GET_SIZE(l.wanted))))
        return PyErr_Format(PyExc_TypeError, "wrong arguments for the kernel %s", kernel->name);
    if (kernel->reduces) l.axis = args[1], l.keepdims = !backward && args[2] == Py_True;
    if (l.job.recurs) l.reverse = args[2] == Py_True, l.skips_statistics = args[3] == Py_False;

    int outcome = -1;
    if (gs_read_attributes(kernel, args + leading + l.inputs, attributes) == 0 &&
        read_inputs(&l, args + leading) == 0 && (!l.axis || read_axis(&l) == 0))
        outcome = run(&l, targets);
    PyObject *result = outcome < 0 ? NULL : outcome ? collect(&l) : Py_NewRef(Py_None);
    for (int slot = 0; slot < l.inputs + l.returned; slot++) Py_XDECREF(arrays[slot]);
    return result;
}
