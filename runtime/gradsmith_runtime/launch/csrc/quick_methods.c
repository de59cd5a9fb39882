/* The usual case of the methods that every op calls. Each has its meaning in Python, and leaves any
 * other case to that. */
#include "python.h"

#include <structmember.h>

typedef struct quick_method quick_method;
/* Returns false, having done nothing, if the case is not the usual one. */
typedef bool usual_case(const quick_method *, PyObject *const *args, Py_ssize_t count, PyObject **result);

struct quick_method {
    PyObject_HEAD
    vectorcallfunc call;
    usual_case *usual;
    PyObject *general, *details;
};

static bool wrapper_array(const quick_method *Py_UNUSED(method), PyObject *const *args, Py_ssize_t count,
                          PyObject **result) {
    return count == 2 && (*result = Py_XNewRef(gs_unchanged_data(args[0])));
}

static bool wrapper_clear(const quick_method *Py_UNUSED(method), PyObject *const *args, Py_ssize_t count,
                          PyObject **result) {
    return count == 1 && gs_clear_wrapper(args[0]) && (*result = Py_NewRef(Py_None));
}

/* The details are a dict of functions, and the name of one. */
static bool binary_operator(const quick_method *method, PyObject *const *args, Py_ssize_t count,
                            PyObject **result) {
    if (count != 2 || !(gs_array_of(args[1]) || PyFloat_CheckExact(args[1]))) return false;
    PyObject *function = Py_XNewRef(
        PyDict_GetItem(PyTuple_GET_ITEM(method->details, 0), PyTuple_GET_ITEM(method->details, 1)));
    if (!function) return false;
    *result = PyObject_Vectorcall(function, args, 2, NULL);
    Py_DECREF(function);
    return true;
}

static PyObject *call_method(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords) {
    const quick_method *method = (quick_method *)self;
    PyObject *result;
    if (!keywords && method->usual(method, args, PyVectorcall_NARGS(count), &result)) return result;
    return PyObject_Vectorcall(method->general, args, count, keywords);
}

static PyObject *new_method(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    PyObject *general, *functions = Py_None, *key = Py_None;
    if (!PyArg_ParseTuple(args, "sO|O!U", &name, &general, &PyDict_Type, &functions, &key)) return NULL;
    usual_case *usual = !strcmp(name, "array")                        ? wrapper_array
                        : !strcmp(name, "clear")                      ? wrapper_clear
                        : !strcmp(name, "operator") && key != Py_None ? binary_operator
                                                                      : NULL;
    if (!usual) return PyErr_Format(PyExc_ValueError, "there is no quick method %s", name);
    quick_method *method = (quick_method *)type->tp_alloc(type, 0);
    if (!method) return NULL;
    method->call = call_method, method->usual = usual, method->general = Py_NewRef(general);
    if (!(method->details = PyTuple_Pack(2, functions, key))) Py_CLEAR(method);
    return (PyObject *)method;
}

static void free_method(PyObject *self) {
    quick_method *method = (quick_method *)self;
    Py_XDECREF(method->general);
    Py_XDECREF(method->details);
    PyObject_Free(self);
}

static PyObject *bind(PyObject *self, PyObject *owner, PyObject *Py_UNUSED(type)) {
    return owner && owner != Py_None ? PyMethod_New(self, owner) : Py_NewRef(self);
}

static PyMemberDef members[] = {{"__wrapped__", T_OBJECT, offsetof(quick_method, general), READONLY, NULL}, {0}};

PyTypeObject gs_quick_method_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.QuickMethod",
    .tp_basicsize = sizeof(quick_method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(quick_method, call),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = bind,
    .tp_members = members,
    .tp_new = new_method,
    .tp_dealloc = free_method};
