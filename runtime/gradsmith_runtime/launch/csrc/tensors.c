/* What every op does with Tensor objects, which in Python would cost more than a small kernel:
 * making one, wrapping one, and seeing that the arguments need no promotion.
 * Tensor and TensorWrapper stay Python classes; this file fills their slots. */
#include "python.h"

#include <structmember.h>

typedef struct {
    PyObject_HEAD
    Py_ssize_t version, prune_at;
    long long serial;
    char borrowed;
    PyObject *views; /* only weak references, so it closes no cycle */
} storage;

static PyObject *new_storage(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    static long long count;
    storage *made = (storage *)PyType_GenericAlloc(type, 0);
    if (made) made->serial = ++count;
    return (PyObject *)made;
}

static void free_storage(PyObject *self) {
    Py_XDECREF(((storage *)self)->views);
    PyObject_Free(self);
}

static PyMemberDef storage_members[] = {
    {"version", T_PYSSIZET, offsetof(storage, version), 0, NULL},
    {"prune_at", T_PYSSIZET, offsetof(storage, prune_at), 0, NULL},
    {"serial", T_LONGLONG, offsetof(storage, serial), READONLY, NULL},
    {"borrowed", T_BOOL, offsetof(storage, borrowed), 0, NULL},
    {"views", T_OBJECT, offsetof(storage, views), 0, NULL},
    {0}};

PyTypeObject gs_storage_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.Storage",
    .tp_basicsize = sizeof(storage),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_storage,
    .tp_dealloc = free_storage,
    .tp_members = storage_members};

static PyTypeObject *tensor_type, *wrapper_type;
static PyObject *promote_in_python;
/* Where the slots are. */
static struct { Py_ssize_t data, storage, edge; } in_tensor;
static struct { Py_ssize_t name, data, storage, version, edge, output, claim; } in_wrapper;

#define SLOT(object, offset) (*(PyObject **)((char *)(object) + (offset)))

static PyObject *new_tensor(PyObject *array) {
    PyObject *shared = new_storage(&gs_storage_type, NULL, NULL);
    PyObject *tensor = shared ? tensor_type->tp_alloc(tensor_type, 0) : NULL;
    if (!tensor) {
        Py_XDECREF(shared);
        return NULL;
    }
    SLOT(tensor, in_tensor.data) = Py_NewRef(array);
    SLOT(tensor, in_tensor.storage) = shared;
    for (const PyMemberDef *slot = tensor_type->tp_members; slot->name; slot++)
        if (!SLOT(tensor, slot->offset)) SLOT(tensor, slot->offset) = Py_NewRef(Py_None);
    return tensor;
}

/* TensorWrapper(name, tensor[, output]), which itself takes over where the data must be copied. */
PyObject *gs_wrap(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    /* The slot of the edge is empty in a view whose history must be renewed. */
    bool is_regular = (count == 2 || count == 3) && PyObject_TypeCheck(args[1], tensor_type) &&
                      SLOT(args[1], in_tensor.edge);
    PyObject *shared = is_regular ? SLOT(args[1], in_tensor.storage) : NULL;
    if (!shared || !Py_IS_TYPE(shared, &gs_storage_type) || ((storage *)shared)->borrowed)
        return PyObject_Vectorcall((PyObject *)wrapper_type, args, count, NULL);
    PyObject *version = PyLong_FromSsize_t(((storage *)shared)->version);
    PyObject *wrapper = version ? wrapper_type->tp_alloc(wrapper_type, 0) : NULL;
    if (!wrapper) {
        Py_XDECREF(version);
        return NULL;
    }
    SLOT(wrapper, in_wrapper.name) = Py_NewRef(args[0]);
    SLOT(wrapper, in_wrapper.data) = Py_XNewRef(SLOT(args[1], in_tensor.data));
    SLOT(wrapper, in_wrapper.storage) = Py_NewRef(shared);
    SLOT(wrapper, in_wrapper.version) = version;
    SLOT(wrapper, in_wrapper.edge) = Py_XNewRef(count == 2 ? SLOT(args[1], in_tensor.edge) : Py_None);
    SLOT(wrapper, in_wrapper.output) = Py_NewRef(count == 2 ? Py_None : args[2]);
    return wrapper;
}

PyObject *gs_unchanged_data(PyObject *wrapper) {
    if (!Py_IS_TYPE(wrapper, wrapper_type)) return NULL;
    PyObject *data = SLOT(wrapper, in_wrapper.data), *version = SLOT(wrapper, in_wrapper.version);
    storage *shared = (storage *)SLOT(wrapper, in_wrapper.storage);
    int overflows;
    bool is_unchanged = shared && Py_IS_TYPE(shared, &gs_storage_type) && !shared->borrowed && version &&
                        PyLong_CheckExact(version) &&
                        PyLong_AsLongLongAndOverflow(version, &overflows) == shared->version;
    return is_unchanged && data != Py_None ? data : NULL;
}

bool gs_clear_wrapper(PyObject *wrapper) {
    if (!Py_IS_TYPE(wrapper, wrapper_type)) return false;
    Py_XSETREF(SLOT(wrapper, in_wrapper.claim), Py_NewRef(Py_None));
    Py_XSETREF(SLOT(wrapper, in_wrapper.data), Py_NewRef(Py_None));
    Py_XSETREF(SLOT(wrapper, in_wrapper.edge), Py_NewRef(Py_None));
    return true;
}

PyObject *gs_adopt(PyObject *Py_UNUSED(module), PyObject *array) { return new_tensor(array); }

PyArrayObject *gs_array_of(PyObject *tensor) {
    PyObject *data = PyObject_TypeCheck(tensor, tensor_type) ? SLOT(tensor, in_tensor.data) : NULL;
    return data && PyArray_Check(data) ? (PyArrayObject *)data : NULL;
}

static bool has_shape(PyArrayObject *array, PyObject *shape) {
    if (!array || shape == Py_None) return !array && shape == Py_None;
    bool same = PyTuple_GET_SIZE(shape) == PyArray_NDIM(array);
    for (int axis = 0; same && axis < PyArray_NDIM(array); axis++)
        same = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis)) == PyArray_DIM(array, axis);
    return same;
}

PyObject *gs_shapes_of(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    static PyObject *recent[251];
    PyArrayObject *arrays[count + 1];
    size_t hash = count;
    for (Py_ssize_t k = 0; k < count; k++, hash *= 7) {
        arrays[k] = gs_array_of(args[k]);
        for (int axis = 0; arrays[k] && axis < PyArray_NDIM(arrays[k]); axis++)
            hash = hash * 31 + PyArray_DIM(arrays[k], axis);
    }
    PyObject **known = &recent[hash % Py_ARRAY_LENGTH(recent)];
    bool same = *known && PyTuple_GET_SIZE(*known) == count;
    for (Py_ssize_t k = 0; same && k < count; k++) same = has_shape(arrays[k], PyTuple_GET_ITEM(*known, k));
    if (same) return Py_NewRef(*known);
    PyObject *shapes = PyTuple_New(count);
    for (Py_ssize_t k = 0; shapes && k < count; k++) {
        PyObject *shape = arrays[k] ? PyArray_IntTupleFromIntp(PyArray_NDIM(arrays[k]), PyArray_DIMS(arrays[k]))
                                    : Py_NewRef(Py_None);
        PyTuple_SET_ITEM(shapes, k, shape);
        if (!shape) Py_CLEAR(shapes);
    }
    if (shapes) Py_XSETREF(*known, Py_NewRef(shapes));
    return shapes;
}

/* The size of a tensor, SelectedRows or wrapper, or of a list of them; -1 after an error. With
 * `is_input` the first tensor's storage is noted in `shared`, and without, its sharers count as 0. */
static Py_ssize_t bytes_of(PyObject *value, PyObject **shared, bool is_input) {
    if (value == Py_None) return 0;
    PyArrayObject *array = gs_array_of(value);
    if (array) {
        if (is_input && !*shared) *shared = SLOT(value, in_tensor.storage);
        return is_input || SLOT(value, in_tensor.storage) != *shared ? PyArray_NBYTES(array) : 0;
    }
    PyObject *data = Py_IS_TYPE(value, wrapper_type) ? SLOT(value, in_wrapper.data) : NULL;
    if (data && PyArray_Check(data)) return PyArray_NBYTES((PyArrayObject *)data);
    Py_ssize_t total = 0;
    if (PyTuple_Check(value) || PyList_Check(value)) {
        for (Py_ssize_t k = 0, part; k < PySequence_Fast_GET_SIZE(value); k++, total += part)
            if ((part = bytes_of(PySequence_Fast_GET_ITEM(value, k), shared, is_input)) < 0) return -1;
        return total;
    }
    bool is_wrapper = PyObject_TypeCheck(value, wrapper_type->tp_base);
    PyObject *part = PyObject_GetAttrString(value, is_wrapper ? "nbytes" : "value");
    total = !part ? -1 : is_wrapper ? PyLong_AsSsize_t(part) : bytes_of(part, shared, is_input);
    Py_XDECREF(part);
    return total;
}

PyObject *gs_bytes_moved(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 2 && !(count == 4 && PyTuple_Check(args[3])))
        return PyErr_Format(PyExc_TypeError, "wrong arguments for bytes_moved");
    PyObject *shared = NULL;
    Py_ssize_t read = bytes_of(args[0], &shared, true);
    Py_ssize_t written = read < 0 ? -1 : bytes_of(args[1], &shared, false);
    for (Py_ssize_t k = 0; written > 0 && count == 4 && k < PyTuple_GET_SIZE(args[3]); k++) {
        PyObject *wrapper = PyObject_GetAttr(args[2], PyTuple_GET_ITEM(args[3], k));
        Py_ssize_t held = wrapper ? bytes_of(wrapper, &shared, true) : -1;
        Py_XDECREF(wrapper);
        if (held < 0) return NULL;
        read += held;
    }
    return written < 0 ? NULL : PyLong_FromSsize_t(written ? read + written : 0);
}

static bool is_number(PyObject *value) { return PyFloat_CheckExact(value) || PyLong_CheckExact(value); }

static PyObject *number_as_tensor(PyObject *number, gs_dtype dtype) {
    double value = PyFloat_AsDouble(number);
    PyObject *array = value == -1 && PyErr_Occurred() ? NULL : gs_new_array(dtype, 0, NULL, NULL);
    if (!array) return NULL;
    void *data = PyArray_DATA((PyArrayObject *)array);
    if (dtype == GS_FLOAT32_DATA)
        *(float *)data = (float)value;
    else
        *(double *)data = value;
    Py_SETREF(array, new_tensor(array));
    return array;
}

static bool is_optional(PyObject *name) {
    Py_ssize_t length = PyUnicode_Check(name) ? PyUnicode_GET_LENGTH(name) : 0;
    return length && PyUnicode_READ_CHAR(name, length - 1) == '?';
}

/* The dtype that all the tensors have, if it is allowed and the other values can take it; or -1.
 * Dtypes are compared by meaning: an array that was pickled has a dtype object of its own. */
static int shared_dtype(PyObject *names, PyObject *dtypes, PyObject *const *values) {
    int shared = -1;
    bool has_numbers = false;
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(names); k++) {
        PyArrayObject *array = gs_array_of(values[k]);
        if (array) {
            int dtype = gs_dtype_of(PyArray_DESCR(array));
            if (dtype < 0 || (shared >= 0 && dtype != shared)) return -1;
            shared = dtype;
        } else if (is_number(values[k])) {
            has_numbers = true;
        } else if (values[k] != Py_None || !is_optional(PyTuple_GET_ITEM(names, k))) {
            return -1;
        }
    }
    if (has_numbers && shared < GS_FLOAT32_DATA) return -1;
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(dtypes); k++) {
        PyObject *allowed = PyTuple_GET_ITEM(dtypes, k);
        if (PyArray_DescrCheck(allowed) && gs_dtype_of((PyArray_Descr *)allowed) == shared)
            return shared;
    }
    return -1;
}

PyObject *gs_promote(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { NAMES = 1, DTYPES, VALUES };
    bool is_regular = count > VALUES && PyTuple_Check(args[NAMES]) && PyTuple_Check(args[DTYPES]) &&
                      PyTuple_GET_SIZE(args[NAMES]) == count - VALUES;
    int dtype = is_regular ? shared_dtype(args[NAMES], args[DTYPES], args + VALUES) : -1;
    if (dtype < 0) return PyObject_Vectorcall(promote_in_python, args, count, NULL);
    PyObject *tensors = PyTuple_New(count - VALUES);
    for (Py_ssize_t k = VALUES; tensors && k < count; k++) {
        PyObject *tensor =
            is_number(args[k]) ? number_as_tensor(args[k], dtype) : Py_NewRef(args[k]);
        PyTuple_SET_ITEM(tensors, k - VALUES, tensor);
        if (!tensor) Py_CLEAR(tensors);
    }
    return tensors;
}

static Py_ssize_t find_slot(PyObject *type, const char *name) {
    const PyMemberDef *slot = PyType_Check(type) ? ((PyTypeObject *)type)->tp_members : NULL;
    for (; slot && slot->name; slot++)
        if (strcmp(slot->name, name) == 0) return slot->offset;
    PyErr_Format(PyExc_TypeError, "expected a class with the slot %s", name);
    return 0;
}

PyObject *gs_set_tensor_type(PyObject *Py_UNUSED(module), PyObject *type) {
    tensor_type = (PyTypeObject *)Py_NewRef(type);
    in_tensor.data = find_slot(type, "_data");
    in_tensor.storage = find_slot(type, "_storage");
    in_tensor.edge = find_slot(type, "_edge");
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyObject *gs_set_wrapper_type(PyObject *Py_UNUSED(module), PyObject *type) {
    wrapper_type = (PyTypeObject *)Py_NewRef(type);
    in_wrapper.name = find_slot(type, "name");
    in_wrapper.data = find_slot(type, "data");
    in_wrapper.storage = find_slot(type, "_storage");
    in_wrapper.version = find_slot(type, "version");
    in_wrapper.edge = find_slot(type, "_edge");
    in_wrapper.claim = find_slot(type, "claim");
    in_wrapper.output = find_slot(type, "_output");
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyObject *gs_set_general_promote(PyObject *Py_UNUSED(module), PyObject *function) {
    Py_XSETREF(promote_in_python, Py_NewRef(function));
    Py_RETURN_NONE;
}
