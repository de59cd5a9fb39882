/* Runs NumPy's own matmul loop on our threads.
 *
 * OpenBLAS's threads spin long after each product, on the cores that the next kernel needs, and
 * NumPy walks a stack of small matrices on one thread. So OpenBLAS is held to one thread during a
 * call, and tiles of the result are shared out instead. Any other BLAS keeps its own threading. */
#include "python.h"

#define NO_IMPORT_UFUNC
#include <dlfcn.h>
#include <numpy/ufuncobject.h>

#include "threads.h"

#define MULTIPLICATIONS_PER_TASK (1 << 19)
/* Each tile packs its own copy of the operands, so tiles stay large. */
#define LARGEST_SIDE 1024
#define SMALLEST_SIDE 48
#define ENOUGH_TILES 4
#define MAX_TASKS 64

static PyUFuncObject *matmul;
static void (*set_blas_threads)(int);
static int (*get_blas_threads)(void);
static int running, usual_blas_threads; /* guarded by the GIL */

int gs_start_matmul(void) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    matmul = numpy ? (PyUFuncObject *)PyObject_GetAttrString(numpy, "matmul") : NULL;
    Py_XDECREF(numpy);
    if (!matmul) return -1;
    Dl_info where;
    void *library = dladdr((void *)matmul->functions[0], &where)
                        ? dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    static const char *const spellings[] = {"scipy_openblas_%s_num_threads64_",
                                            "scipy_openblas_%s_num_threads",
                                            "openblas_%s_num_threads64_", "openblas_%s_num_threads"};
    for (int k = 0; library && k < 4 && !get_blas_threads; k++) {
        char name[64];
        snprintf(name, sizeof name, spellings[k], "set");
        set_blas_threads = (void (*)(int))dlsym(library, name);
        snprintf(name, sizeof name, spellings[k], "get");
        if (set_blas_threads) get_blas_threads = (int (*)(void))dlsym(library, name);
    }
    return 0;
}

typedef struct {
    PyArrayObject *arrays[3]; /* left, right, result */
    int loop, tasks;
    npy_intp rows, inner, columns, matrices, row_parts, column_parts;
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
    npy_intp steps[9] = {0};
    char *data[3];
    int ndim = PyArray_NDIM(p->arrays[2]);
    for (int k = 0; k < 3; k++) {
        npy_intp row_step = steps[3 + 2 * k] = stride_from_end(p->arrays[k], 2);
        npy_intp column_step = steps[4 + 2 * k] = stride_from_end(p->arrays[k], 1);
        data[k] = PyArray_BYTES(p->arrays[k]) + (k != 1) * top * row_step + (k != 0) * left * column_step;
        npy_intp rest = matrix;
        for (int place = 3; place <= ndim; place++) {
            npy_intp length = PyArray_DIM(p->arrays[2], ndim - place);
            data[k] += rest % length * stride_from_end(p->arrays[k], place);
            rest /= length;
        }
    }
    matmul->functions[p->loop](data, lengths, steps, matmul->data ? matmul->data[p->loop] : NULL);
}

static void multiply_tiles(void *context, int task) {
    const product *p = context;
    npy_intp tiles = p->matrices * p->row_parts * p->column_parts;
    for (npy_intp tile = tiles * task / p->tasks; tile < tiles * (task + 1) / p->tasks; tile++)
        multiply_tile(p, tile);
}

/* By the shapes alone, so that every thread count gives the same bits. */
static void cut_into_tiles(product *p) {
    double work = (double)p->matrices * p->rows * p->inner * p->columns / MULTIPLICATIONS_PER_TASK;
    for (;;) {
        npy_intp height = p->rows / p->row_parts, width = p->columns / p->column_parts;
        npy_intp side = gs_max(height, width), tiles = p->matrices * p->row_parts * p->column_parts;
        p->tasks = (int)gs_max(1, gs_min(gs_min(tiles, MAX_TASKS), (int64_t)fmin(work, MAX_TASKS)));
        bool wants_more = tiles < ENOUGH_TILES || (side > LARGEST_SIDE && tiles < MAX_TASKS);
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
    if (!get_blas_threads || ndim < 0 || loop < 0)
        return PyObject_CallFunctionObjArgs((PyObject *)matmul, a, b, NULL);
    PyObject *result = gs_new_array(gs_dtype_of(PyArray_DESCR(a)), ndim, shape, NULL);
    if (!result) return NULL;
    product p = {.arrays = {a, b, (PyArrayObject *)result},
                 .loop = loop,
                 .rows = shape[ndim - 2],
                 .inner = PyArray_DIM(a, PyArray_NDIM(a) - 1),
                 .columns = shape[ndim - 1],
                 .matrices = PyArray_MultiplyList(shape, ndim - 2),
                 .row_parts = 1,
                 .column_parts = 1};
    cut_into_tiles(&p);
    if (running++ == 0 && (usual_blas_threads = get_blas_threads()) > 1) set_blas_threads(1);
    Py_BEGIN_ALLOW_THREADS
    gs_parallel(multiply_tiles, &p, p.tasks);
    Py_END_ALLOW_THREADS
    if (--running == 0 && usual_blas_threads > 1) set_blas_threads(usual_blas_threads);
    return result;
}
