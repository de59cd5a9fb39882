/* Runs NumPy's own matmul loop on our threads.
 *
 * OpenBLAS's threads spin long after each product, on the cores that the next kernel needs, and
 * NumPy walks a stack of small matrices on one thread. So OpenBLAS is held to one thread during a
 * call, and tiles of the result go to our threads instead. Any other BLAS keeps its own threading. */
#include "python.h"

#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

#include "threads.h"

/* No BLAS starts threads for fewer multiplications than this. */
#define FEWEST_THREADED 8192
#define MULTIPLICATIONS_PER_TASK (1 << 19)
/* Each tile packs its own copy of the operands, so tiles stay large. */
#define LARGEST_SIDE 1024
#define SMALLEST_SIDE 48
/* A product can stop only between tiles, so one with this many tasks' work is cut further. */
#define LONG_TILE (1 << 13)
#define SMALLEST_LONG_SIDE 256
#define ENOUGH_TILES 4
#define MAX_TASKS 64

static PyUFuncObject *matmul;
static struct {
    PyObject *finder; /* of blas.py; NULL once it has run */
    int (*get_threads)(void);
    void (*set_threads)(int);
    int is_per_thread;          /* as in a build on OpenMP */
    int running, usual_threads; /* guarded by the GIL */
} blas;

int gs_start_matmul(void) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    matmul = numpy ? (PyUFuncObject *)PyObject_GetAttrString(numpy, "matmul") : NULL;
    Py_XDECREF(numpy);
    return matmul ? 0 : -1;
}

PyObject *gs_set_blas_finder(PyObject *Py_UNUSED(module), PyObject *function) {
    Py_XSETREF(blas.finder, Py_NewRef(function));
    Py_RETURN_NONE;
}

static int find_blas(void) {
    PyObject *finder = Py_NewRef(blas.finder), *found = PyObject_CallNoArgs(finder);
    unsigned long long getter, setter;
    bool succeeded = found && PyArg_ParseTuple(found, "KKp", &getter, &setter, &blas.is_per_thread);
    Py_XDECREF(found);
    Py_DECREF(finder);
    if (!succeeded) return -1;
    blas.get_threads = (int (*)(void))(uintptr_t)getter;
    blas.set_threads = (void (*)(int))(uintptr_t)setter;
    Py_CLEAR(blas.finder);
    return 0;
}

/* Returns the count to go back to. */
static int hold_blas(void) {
    int usual = blas.get_threads();
    if (usual > 1) blas.set_threads(1);
    return usual;
}

static void release_blas(int usual) {
    if (usual > 1) blas.set_threads(usual);
}

typedef struct {
    PyArrayObject *arrays[3]; /* left, right, result */
    int loop, tasks;
    npy_intp rows, inner, columns, matrices, row_parts, column_parts;
    gs_watch *watch;
    bool tasks_hold_blas;
} product;

static npy_intp stride_from_end(PyArrayObject *array, int place) {
    int axis = PyArray_NDIM(array) - place;
    return axis < 0 || (place > 2 && PyArray_DIM(array, axis) == 1) ? 0 : PyArray_STRIDE(array, axis);
}

static void multiply_tile(const product *p, npy_intp tile) {
    npy_intp column_part = tile % p->column_parts, row_part = tile / p->column_parts % p->row_parts;
    npy_intp matrix = tile / p->column_parts / p->row_parts;
    npy_intp top = p->rows * row_part / p->row_parts, left = p->columns * column_part / p->column_parts;
    npy_intp lengths[] = {1, p->rows * (row_part + 1) / p->row_parts - top, p->inner,
                          p->columns * (column_part + 1) / p->column_parts - left};
    npy_intp strides[9] = {0};
    char *data[3];
    int ndim = PyArray_NDIM(p->arrays[2]);
    for (int k = 0; k < 3; k++) {
        npy_intp row_stride = strides[3 + 2 * k] = stride_from_end(p->arrays[k], 2);
        npy_intp column_stride = strides[4 + 2 * k] = stride_from_end(p->arrays[k], 1);
        data[k] = PyArray_BYTES(p->arrays[k]) + (k != 1) * top * row_stride + (k != 0) * left * column_stride;
        npy_intp rest = matrix;
        for (int place = 3; place <= ndim; place++) {
            npy_intp length = PyArray_DIM(p->arrays[2], ndim - place);
            data[k] += rest % length * stride_from_end(p->arrays[k], place);
            rest /= length;
        }
    }
    matmul->functions[p->loop](data, lengths, strides, matmul->data ? matmul->data[p->loop] : NULL);
}

static void multiply_tiles(void *context, int task) {
    const product *p = context;
    npy_intp tiles = p->matrices * p->row_parts * p->column_parts;
    npy_intp tile = tiles * task / p->tasks, end = tiles * (task + 1) / p->tasks;
    int usual = p->tasks_hold_blas ? hold_blas() : 1;
    for (; tile < end && !gs_must_stop(p->watch); tile++) multiply_tile(p, tile);
    release_blas(usual);
}

/* By the shapes alone, so that every thread count gives the same bits. */
static void cut_into_tiles(product *p) {
    double work = (double)p->matrices * p->rows * p->inner * p->columns / MULTIPLICATIONS_PER_TASK;
    for (;;) {
        npy_intp height = p->rows / p->row_parts, width = p->columns / p->column_parts;
        npy_intp side = gs_max(height, width), tiles = p->matrices * p->row_parts * p->column_parts;
        p->tasks = (int)gs_max(1, gs_min(gs_min(tiles, MAX_TASKS), (int64_t)fmin(work, MAX_TASKS)));
        bool wants_more = tiles < ENOUGH_TILES || (side > LARGEST_SIDE && tiles < MAX_TASKS) ||
                          (side >= 2 * SMALLEST_LONG_SIDE && work > (double)LONG_TILE * tiles);
        if (!wants_more || side < 2 * SMALLEST_SIDE || work < 2 * tiles) return;
        *(height >= width ? &p->row_parts : &p->column_parts) *= 2;
    }
}

static int find_loop(int type) {
    for (int loop = 0; loop < matmul->ntypes; loop++)
        if (matmul->types[3 * loop] == type) return loop;
    return -1;
}

/* The result's shape, if the two are stacks of float matrices that fit each other. */
static int shape_of_product(PyArrayObject *a, PyArrayObject *b, npy_intp *shape) {
    int ndim = (int)gs_max(PyArray_NDIM(a), PyArray_NDIM(b)), dtype = gs_dtype_of(PyArray_DESCR(a));
    if (gs_min(PyArray_NDIM(a), PyArray_NDIM(b)) < 2 || dtype < GS_FLOAT32_DATA ||
        dtype != gs_dtype_of(PyArray_DESCR(b)) || !PyArray_ISALIGNED(a) || !PyArray_ISALIGNED(b) ||
        !PyArray_SIZE(a) || !PyArray_SIZE(b) ||
        PyArray_DIM(a, PyArray_NDIM(a) - 1) != PyArray_DIM(b, PyArray_NDIM(b) - 2))
        return -1;
    for (int place = 1; place <= ndim; place++) {
        npy_intp of_a = place > PyArray_NDIM(a) ? 1 : PyArray_DIM(a, PyArray_NDIM(a) - place);
        npy_intp of_b = place > PyArray_NDIM(b) ? 1 : PyArray_DIM(b, PyArray_NDIM(b) - place);
        if (place > 2 && of_a != of_b && of_a != 1 && of_b != 1) return -1;
        shape[ndim - place] = place == 1 ? of_b : place == 2 ? of_a : gs_max(of_a, of_b);
    }
    return ndim;
}

PyObject *gs_matmul(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArrayObject *a, *b;
    npy_intp shape[NPY_MAXDIMS];
    if (!PyArg_ParseTuple(args, "O!O!", &PyArray_Type, &a, &PyArray_Type, &b)) return NULL;
    int ndim = shape_of_product(a, b, shape), loop = find_loop(PyArray_TYPE(a));
    if (ndim < 0 || loop < 0) return PyObject_CallFunctionObjArgs((PyObject *)matmul, a, b, NULL);
    product p = {.arrays = {a, b},
                 .loop = loop,
                 .rows = shape[ndim - 2],
                 .inner = PyArray_DIM(a, PyArray_NDIM(a) - 1),
                 .columns = shape[ndim - 1],
                 .matrices = PyArray_MultiplyList(shape, ndim - 2),
                 .row_parts = 1,
                 .column_parts = 1};
    bool is_large = (double)p.matrices * p.rows * p.inner * p.columns >= FEWEST_THREADED;
    if (is_large && blas.finder && find_blas() < 0) return NULL;
    if (is_large && !(blas.get_threads && blas.set_threads))
        return PyObject_CallFunctionObjArgs((PyObject *)matmul, a, b, NULL);
    PyObject *result = gs_new_array(gs_dtype_of(PyArray_DESCR(a)), ndim, shape, NULL);
    if (!result) return NULL;
    p.arrays[2] = (PyArrayObject *)result;
    cut_into_tiles(&p);
    p.tasks_hold_blas = is_large && blas.is_per_thread;
    bool call_holds_blas = is_large && !blas.is_per_thread;
    if (call_holds_blas && blas.running++ == 0) blas.usual_threads = hold_blas();
    gs_released_gil gil;
    p.watch = gs_release_gil(&gil, p.tasks > 1);
    gs_parallel(multiply_tiles, &p, p.tasks, p.watch);
    if (gs_restore_gil(&gil) < 0) Py_CLEAR(result);
    if (call_holds_blas && --blas.running == 0) release_blas(blas.usual_threads);
    return result;
}
