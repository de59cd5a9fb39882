/* Context variables that a new thread does not inherit, and `with` blocks that hold one at a value.
 * They are in C because Ctrl-C can stop an __enter__ or __exit__ in Python halfway. */
#include "python.h"

typedef struct {
    PyObject_HEAD
    PyObject *variable, *fallback;
} setting;

/* The variable holds None or a tuple of these. OUTER is what it held before the block began. */
enum { THREAD, VALUE, OUTER };

typedef struct {
    PyObject_HEAD
    setting *held;
    PyObject *value;
} scope;

/* Scope.__exit__. Looked up on a scope, it also has the entry that was current then. */
typedef struct {
    PyObject_HEAD
    setting *held;
    PyObject *outer;
    bool was_called;
} scope_exit;

static PyTypeObject setting_type, scope_type;

/* Unlike the system's ids, these are never used again. */
static unsigned long long this_thread(void) { return PyThreadState_GetID(PyThreadState_Get()); }

/* This thread's entry or None, borrowed from the context. */
static PyObject *current(const setting *s) {
    PyObject *entry = NULL;
    if (PyContextVar_Get(s->variable, Py_None, &entry) < 0) return NULL;
    Py_DECREF(entry);
    if (entry == Py_None) return entry;
    return PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(entry, THREAD)) == this_thread() ? entry : Py_None;
}

static PyObject *outer_of(PyObject *entry) {
    return entry == Py_None ? entry : PyTuple_GET_ITEM(entry, OUTER);
}

static PyObject *store(const setting *s, PyObject *value, PyObject *outer) {
    PyObject *entry = PyLong_FromUnsignedLongLong(this_thread());
    if (entry) Py_SETREF(entry, PyTuple_Pack(3, entry, value, outer));
    if (entry) Py_SETREF(entry, PyContextVar_Set(s->variable, entry));
    return entry;
}

static PyObject *none_for(PyObject *token) {
    if (token) Py_SETREF(token, Py_NewRef(Py_None));
    return token;
}

static PyObject *leave(const setting *s) {
    PyObject *entry = current(s);
    return entry ? none_for(PyContextVar_Set(s->variable, outer_of(entry))) : NULL;
}

static PyObject *new_setting(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    PyObject *fallback;
    if (!PyArg_ParseTuple(args, "sO", &name, &fallback)) return NULL;
    PyObject *variable = PyContextVar_New(name, NULL);
    setting *s = variable ? (setting *)type->tp_alloc(type, 0) : NULL;
    if (s) s->variable = Py_NewRef(variable), s->fallback = Py_NewRef(fallback);
    Py_XDECREF(variable);
    return (PyObject *)s;
}

static void free_setting(PyObject *self) {
    Py_DECREF(((setting *)self)->variable);
    Py_DECREF(((setting *)self)->fallback);
    PyObject_Free(self);
}

/* Every op calls this, and Python's quickest calls are those of METH_FASTCALL. */
static PyObject *get_setting(PyObject *self, PyObject *const *Py_UNUSED(args), Py_ssize_t count) {
    if (count) return PyErr_Format(PyExc_TypeError, "get() takes no arguments");
    PyObject *entry = current((setting *)self);
    if (!entry) return NULL;
    return Py_NewRef(entry == Py_None ? ((setting *)self)->fallback : PyTuple_GET_ITEM(entry, VALUE));
}

PyObject *gs_set_setting(PyObject *self, PyObject *value) {
    if (!Py_IS_TYPE(self, &setting_type)) return PyErr_Format(PyExc_TypeError, "expected a Setting");
    PyObject *entry = current((setting *)self);
    return entry ? store((setting *)self, value, outer_of(entry)) : NULL;
}

static PyObject *reset_setting(PyObject *self, PyObject *token) {
    return PyContextVar_Reset(((setting *)self)->variable, token) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef setting_methods[] = {
    {"get", (PyCFunction)(void (*)(void))get_setting, METH_FASTCALL, NULL},
    {"reset", reset_setting, METH_O, NULL},
    {"set", gs_set_setting, METH_O, NULL},
    {0}};

static PyTypeObject setting_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.Setting",
    .tp_basicsize = sizeof(setting),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_setting,
    .tp_dealloc = free_setting,
    .tp_methods = setting_methods};

static int init_scope(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *held, *value;
    if (!PyArg_ParseTuple(args, "O!O", &setting_type, &held, &value)) return -1;
    Py_XSETREF(((scope *)self)->held, (setting *)Py_NewRef(held));
    Py_XSETREF(((scope *)self)->value, Py_NewRef(value));
    return 0;
}

static void free_scope(PyObject *self) {
    Py_XDECREF(((scope *)self)->held);
    Py_XDECREF(((scope *)self)->value);
    Py_TYPE(self)->tp_free(self);
}

static setting *held_by(PyObject *object) {
    setting *held = object && PyObject_TypeCheck(object, &scope_type) ? ((scope *)object)->held : NULL;
    if (!held) PyErr_SetString(PyExc_TypeError, "expected a Scope whose __init__ has run");
    return held;
}

static PyObject *enter_scope(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    setting *held = held_by(self);
    PyObject *outer = held ? current(held) : NULL;
    return outer ? none_for(store(held, ((scope *)self)->value, outer)) : NULL;
}

static PyMethodDef scope_methods[] = {{"__enter__", enter_scope, METH_NOARGS, NULL}, {0}};

static PyTypeObject scope_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.Scope",
    .tp_basicsize = sizeof(scope),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_init = init_scope,
    .tp_dealloc = free_scope,
    .tp_methods = scope_methods};

static PyObject *bind_exit(PyObject *self, PyObject *owner, PyObject *Py_UNUSED(type)) {
    if (!owner || ((scope_exit *)self)->held) return Py_NewRef(self);
    setting *held = held_by(owner);
    PyObject *outer = held ? current(held) : NULL;
    scope_exit *bound = outer ? (scope_exit *)PyType_GenericAlloc(Py_TYPE(self), 0) : NULL;
    if (bound) bound->held = (setting *)Py_NewRef(held), bound->outer = Py_NewRef(outer);
    return (PyObject *)bound;
}

static PyObject *call_exit(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    scope_exit *e = (scope_exit *)self;
    setting *held = e->held ? e->held : held_by(PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : NULL);
    e->was_called = true;
    return held ? leave(held) : NULL;
}

/* `with` does not guard its own bytecodes, just after __enter__ and just before __exit__. An
 * exception there drops __exit__ without calling it, so the block ends here instead. */
static void free_exit(PyObject *self) {
    scope_exit *e = (scope_exit *)self;
    if (e->held && !e->was_called) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyObject *entry = current(e->held);
        if (entry && entry != Py_None && outer_of(entry) == e->outer) Py_XDECREF(leave(e->held));
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(e->held);
    Py_XDECREF(e->outer);
    PyObject_Free(self);
}

static PyTypeObject exit_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.ScopeExit",
    .tp_basicsize = sizeof(scope_exit),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_descr_get = bind_exit,
    .tp_call = call_exit,
    .tp_dealloc = free_exit};

int gs_add_settings(PyObject *module) {
    if (PyType_Ready(&exit_type) < 0) return -1;
    scope_type.tp_dict = Py_BuildValue("{sN}", "__exit__", PyType_GenericAlloc(&exit_type, 0));
    /* From Python 3.12, PyModule_AddType takes a type that has a dict to be ready. */
    if (!scope_type.tp_dict || PyType_Ready(&scope_type) < 0) return -1;
    if (PyModule_AddType(module, &scope_type) < 0) return -1;
    return PyModule_AddType(module, &setting_type);
}
