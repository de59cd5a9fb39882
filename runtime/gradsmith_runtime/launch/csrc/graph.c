/* The fields of every grad node, and the loop of a backward pass. engine.py has the decisions that
 * the loop calls back for; in Python the loop alone would cost more than a small kernel. */
#include "python.h"

#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *edges, *hooks;
    long long order;
    char is_cleared;
} node;

#define MOST_ADDED_QUICKLY 8192

static long long last_order;

PyObject *gs_next_order(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLongLong(--last_order);
}

static PyObject *connect_node(PyObject *self, PyObject *edges) {
    node *n = (node *)self;
    Py_XSETREF(n->edges, Py_NewRef(edges));
    n->order = --last_order;
    Py_RETURN_NONE;
}

static int visit_node(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((node *)self)->edges);
    Py_VISIT(((node *)self)->hooks);
    return 0;
}

static int clear_node(PyObject *self) {
    Py_CLEAR(((node *)self)->edges);
    Py_CLEAR(((node *)self)->hooks);
    return 0;
}

/* Only subclasses are made, and Python frees a long chain of those without deep recursion. */
static void free_node(PyObject *self) {
    PyObject_GC_UnTrack(self);
    clear_node(self);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef node_members[] = {
    {"edges", T_OBJECT_EX, offsetof(node, edges), READONLY, NULL},
    {"hooks", T_OBJECT, offsetof(node, hooks), 0, NULL},
    {"order", T_LONGLONG, offsetof(node, order), 0, NULL},
    {"is_tensor_wrappers_cleared", T_BOOL, offsetof(node, is_cleared), 0, NULL},
    {0}};

static PyMethodDef node_methods[] = {{"connect", connect_node, METH_O, NULL}, {0}};

PyTypeObject gs_node_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.NodeFields",
    .tp_basicsize = sizeof(node),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = free_node,
    .tp_traverse = visit_node,
    .tp_clear = clear_node,
    .tp_members = node_members,
    .tp_methods = node_methods};

#define NAMES(X)                                                                                   \
    X(add_up) X(backward) X(backward_with_graph) X(clear_tensor_wrappers) X(copy) X(dense_type)    \
    X(grad) X(has_steps) X(makes_fresh_gradients) X(open) X(output_count) X(prepare)
#define DECLARE(name) PyObject *name;
static struct { NAMES(DECLARE) } names;

int gs_start_graph(void) {
#define INTERN(name) if (!(names.name = PyUnicode_InternFromString(#name))) return -1;
    NAMES(INTERN)
    return PyType_Ready(&gs_node_type);
}

typedef struct {
    PyObject *policy, *runner, *leaf_type, *dense_type;
    bool creates_graph, keeps_wrappers, is_selective;
    /* For each node: its gradients so far, and last, whether nothing else refers to those. */
    PyObject *pending;
    node **heap; /* the keys of `pending`, the newest at the top */
    Py_ssize_t room;
} pass;

static int push(pass *p, node *added) {
    Py_ssize_t place = PyDict_GET_SIZE(p->pending) - 1;
    if (place == p->room) {
        node **larger = PyMem_Realloc(p->heap, (p->room = 2 * p->room + 16) * sizeof *larger);
        if (!larger) return PyErr_NoMemory(), -1;
        p->heap = larger;
    }
    for (; place && added->order < p->heap[(place - 1) / 2]->order; place = (place - 1) / 2)
        p->heap[place] = p->heap[(place - 1) / 2];
    p->heap[place] = added;
    return 0;
}

static node *pop(pass *p) {
    Py_ssize_t size = PyDict_GET_SIZE(p->pending) - 1, place = 0;
    node *top = p->heap[0], *last = p->heap[size];
    for (Py_ssize_t child; (child = 2 * place + 1) < size; place = child) {
        child += child + 1 < size && p->heap[child + 1]->order < p->heap[child]->order;
        if (last->order < p->heap[child]->order) break;
        p->heap[place] = p->heap[child];
    }
    p->heap[place] = last;
    return top;
}

static int flag_of(PyObject *object, PyObject *name) {
    PyObject *value = PyObject_GetAttr(object, name);
    Py_XDECREF(value);
    return value ? value == Py_True : -1;
}

static PyObject *new_entry(pass *p, PyObject *target) {
    PyObject *number = PyObject_GetAttr(target, names.output_count);
    Py_ssize_t count = number ? PyLong_AsSsize_t(number) : -1;
    Py_XDECREF(number);
    PyObject *entry = count < 0 ? NULL : PyList_New(count + 1);
    if (!entry) return NULL;
    for (Py_ssize_t k = 0; k <= count; k++) PyList_SET_ITEM(entry, k, Py_NewRef(Py_None));
    int failed = PyDict_SetItem(p->pending, target, entry) || push(p, (node *)target);
    Py_DECREF(entry);
    return failed ? NULL : entry;
}

#define ADD_IN_PLACE(T)                                                                            \
    for (npy_intp k = 0; k < size; k++) ((T *)PyArray_DATA(total))[k] += ((const T *)PyArray_DATA(term))[k]

/* Adds two small gradients of one layout, where the call of a kernel would be most of the work. */
static bool add_quickly(const pass *p, PyObject *fresh_total, PyObject *gradient) {
    if (p->creates_graph || (PyObject *)Py_TYPE(fresh_total) != p->dense_type ||
        (PyObject *)Py_TYPE(gradient) != p->dense_type)
        return false;
    PyArrayObject *total = gs_array_of(fresh_total), *term = gs_array_of(gradient);
    if (!total || !term || !PyArray_ISCARRAY(total) || !PyArray_ISCARRAY_RO(term) ||
        PyArray_TYPE(total) != PyArray_TYPE(term) || PyArray_NDIM(total) != PyArray_NDIM(term))
        return false;
    npy_intp size = 1;
    for (int axis = 0; axis < PyArray_NDIM(total); size *= PyArray_DIM(total, axis++))
        if (PyArray_DIM(total, axis) != PyArray_DIM(term, axis)) return false;
    if (size > MOST_ADDED_QUICKLY) return false;
    if (PyArray_TYPE(total) == NPY_FLOAT)
        ADD_IN_PLACE(float);
    else if (PyArray_TYPE(total) == NPY_DOUBLE)
        ADD_IN_PLACE(double);
    else
        return false;
    return true;
}

static int deliver_one(pass *p, PyObject *edge, PyObject *gradient, bool fresh) {
    PyObject *target;
    Py_ssize_t output = -1;
    if (PyTuple_Check(edge) && PyTuple_GET_SIZE(edge) == 2 &&
        PyObject_TypeCheck(target = PyTuple_GET_ITEM(edge, 0), &gs_node_type))
        output = PyLong_AsSsize_t(PyTuple_GET_ITEM(edge, 1));
    if (output < 0) return PyErr_SetString(PyExc_TypeError, "an edge is a node and an output"), -1;
    PyObject *entry = PyDict_GetItemWithError(p->pending, target);
    bool is_first = !entry;
    if (is_first && !(entry = new_entry(p, target))) return -1;
    Py_ssize_t count = PyList_GET_SIZE(entry) - 1;
    if (output >= count) return PyErr_Format(PyExc_IndexError, "%R has no such output", target), -1;
    PyObject *total = PyList_GET_ITEM(entry, output);
    bool owned = total == Py_None ? is_first && fresh : count == 1;
    if (owned && PyList_GET_ITEM(entry, count) == Py_True && add_quickly(p, total, gradient)) return 0;
    PyObject *terms[] = {p->policy, target, total, PyList_GET_ITEM(entry, count), gradient,
                         fresh ? Py_True : Py_False};
    total = total == Py_None ? Py_NewRef(gradient)
                             : PyObject_VectorcallMethod(names.add_up, terms, 6, NULL);
    if (!total) return -1;
    return PyList_SetItem(entry, output, total) || PyList_SetItem(entry, count, PyBool_FromLong(owned))
               ? -1 : 0;
}

static int deliver(pass *p, PyObject *edges, PyObject *results, bool fresh) {
    PyObject *gradients = PySequence_Tuple(results);
    int status = gradients && PyTuple_Check(edges) ? 0 : -1;
    if (gradients && status) PyErr_SetString(PyExc_TypeError, "edges must be a tuple");
    for (Py_ssize_t k = 0; !status && k < PyTuple_GET_SIZE(edges); k++) {
        if (PyTuple_GET_ITEM(edges, k) == Py_None) continue;
        PyObject *gradient = PyTuple_GetItem(gradients, k);
        if (gradient == Py_None) continue;
        status = gradient ? deliver_one(p, PyTuple_GET_ITEM(edges, k), gradient, fresh) : -1;
    }
    Py_XDECREF(gradients);
    return status;
}

/* Returns 1 if the leaf had no `grad` and has taken this one, 0 if its node must still run. */
static int offer_to_leaf(const pass *p, PyObject *leaf, PyObject *grads, bool fresh) {
    if (!fresh) {
        PyObject *copy = PyObject_CallMethodNoArgs(PyList_GET_ITEM(grads, 0), names.copy);
        if (!copy || PyList_SetItem(grads, 0, copy)) return -1;
    }
    /* No other thread can run between the test and the store, so these need no lock. */
    PyObject *present = PyObject_GetAttr(leaf, names.grad);
    if (!present) return -1;
    Py_DECREF(present);
    if (present != Py_None || p->runner != Py_None) return 0;
    return PyObject_SetAttr(leaf, names.grad, PyList_GET_ITEM(grads, 0)) ? -1 : 1;
}

static PyObject *call_backward(const pass *p, PyObject *n, PyObject *grads, PyObject *wanted) {
    PyObject *method = p->creates_graph ? names.backward_with_graph : names.backward;
    if (p->runner == Py_None)
        return PyObject_VectorcallMethod(method, (PyObject *[]){n, grads, wanted}, 3, NULL);
    PyObject *bound = PyObject_GetAttr(n, method);
    if (bound) Py_SETREF(bound, PyObject_CallFunctionObjArgs(p->runner, n, bound, grads, wanted, NULL));
    return bound;
}

static int run_node(pass *p, PyObject *n, PyObject *grads, PyObject *wanted) {
    int has_steps = flag_of(n, names.has_steps), fresh = flag_of(n, names.makes_fresh_gradients);
    if (has_steps < 0 || fresh < 0) return -1;
    PyObject *made = has_steps ? PyObject_CallMethodObjArgs(p->policy, names.open, n, grads, NULL)
                               : call_backward(p, n, grads, wanted);
    PyObject *results = made;
    bool succeeded = made && (!has_steps || PyArg_ParseTuple(made, "OO", &wanted, &results));
    if (succeeded && !p->keeps_wrappers) {
        PyObject *none = PyObject_CallMethodNoArgs(n, names.clear_tensor_wrappers);
        succeeded = none;
        Py_XDECREF(none);
    }
    int status = succeeded ? deliver(p, wanted, results, fresh && !p->creates_graph) : -1;
    Py_XDECREF(made);
    return status;
}

static bool are_dense(const pass *p, PyObject *grads) {
    for (Py_ssize_t k = 0; k < PyList_GET_SIZE(grads); k++) {
        PyObject *grad = PyList_GET_ITEM(grads, k);
        if (grad != Py_None && !PyObject_TypeCheck(grad, (PyTypeObject *)p->dense_type)) return false;
    }
    return true;
}

static int run_next(pass *p) {
    node *next = pop(p);
    PyObject *n = Py_NewRef(next), *grads = Py_NewRef(PyDict_GetItem(p->pending, n));
    PyDict_DelItem(p->pending, n);
    Py_ssize_t count = PyList_GET_SIZE(grads) - 1;
    bool has_hooks = next->hooks && next->hooks != Py_None;
    bool fresh = PyList_GET_ITEM(grads, count) == Py_True && !has_hooks;
    Py_DECREF(PyList_GET_ITEM(grads, count));
    Py_SET_SIZE(grads, count);
    PyObject *wanted = Py_NewRef(next->edges ? next->edges : Py_None);
    bool were_dense = are_dense(p, grads);
    if (has_hooks || p->is_selective || !were_dense)
        Py_SETREF(wanted, PyObject_CallMethodObjArgs(p->policy, names.prepare, n, grads,
                                                     fresh ? Py_True : Py_False, NULL));
    /* What `prepare` has made dense is new. */
    if (!were_dense && !has_hooks && !p->is_selective && are_dense(p, grads)) fresh = true;
    int status = !wanted ? -1 : wanted == Py_None;
    if (!status && PyList_Check(wanted) && PyList_GET_SIZE(wanted) == 2)
        status = deliver(p, PyList_GET_ITEM(wanted, 0), PyList_GET_ITEM(wanted, 1), false) ? -1 : 1;
    if (!status && Py_IS_TYPE(n, (PyTypeObject *)p->leaf_type)) status = offer_to_leaf(p, n, grads, fresh);
    if (!status) status = run_node(p, n, grads, wanted);
    Py_XDECREF(wanted);
    Py_DECREF(grads);
    Py_DECREF(n);
    return status < 0 ? -1 : 0;
}

static int run_pass(pass *p, PyObject *edges, PyObject *seeds, PyObject *recording) {
    PyObject *token = gs_set_setting(recording, p->creates_graph ? Py_True : Py_False);
    if (!token) return -1;
    Py_DECREF(token);
    p->pending = PyDict_New();
    p->dense_type = p->pending ? PyObject_GetAttr(p->policy, names.dense_type) : NULL;
    int status = p->dense_type ? deliver(p, edges, seeds, false) : -1;
    while (!status && PyDict_GET_SIZE(p->pending)) status = run_next(p);
    Py_XDECREF(p->dense_type);
    Py_XDECREF(p->pending);
    PyMem_Free(p->heap);
    return status;
}

/* Its arguments are listed in native.py. */
PyObject *gs_run_graph(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 9) return PyErr_Format(PyExc_TypeError, "run_graph takes 9 arguments");
    pass p = {.policy = args[2], .runner = args[3], .leaf_type = args[4],
              .creates_graph = args[6] == Py_True, .keeps_wrappers = args[7] == Py_True,
              .is_selective = args[8] == Py_True};
    /* In a separate context, no interrupt can leave the caller's grad mode changed. */
    PyObject *context = PyContext_CopyCurrent();
    int status = context ? PyContext_Enter(context) : -1;
    if (!status) {
        status = run_pass(&p, args[0], args[1], args[5]);
        status |= PyContext_Exit(context);
    }
    Py_XDECREF(context);
    return status ? NULL : Py_NewRef(Py_None);
}
