/* What the files of the extension module share. */
#ifndef GS_PYTHON_H
#define GS_PYTHON_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL gs_numpy_api
#ifndef GS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/ndarrayobject.h>

#include "driver.h"

/* One op's kernel in each dtype that it was compiled for. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    const gs_kernel *variants[GS_T_DATA];
} gs_kernel_object;

/* arguments.c. Each returns a negative number or NULL after setting an exception. */
int gs_dtype_of(PyArray_Descr *descr); /* of those that kernels compute in; sets no exception */
int gs_stored_dtype_of(PyArray_Descr *descr); /* the same, with the halves */
PyArray_Descr *gs_descr_of(gs_dtype dtype);
const gs_kernel *gs_pick_variant(const gs_kernel_object *self, PyObject *dtype);
int gs_read_attributes(const gs_kernel *kernel, PyObject *const *values, gs_scalar *attributes);

/* buffers.c */
PyObject *gs_new_array(gs_dtype dtype, int ndim, const npy_intp *shape, const npy_intp *strides);
int gs_start_buffers(void);

/* call.c. With `targets`, writes into those arrays, or returns None if that is not safe. */
int gs_start_calls(void);
PyObject *gs_call(PyObject *self, PyObject *targets, PyObject *const *args, Py_ssize_t count,
                  PyObject *keywords);

/* dlpack.c */
PyObject *gs_view_capsule(PyObject *module, PyObject *capsule);

/* graph.c */
extern PyTypeObject gs_node_type;
int gs_start_graph(void);
PyObject *gs_next_order(PyObject *module, PyObject *nothing);
PyObject *gs_run_graph(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* kernels.c */
extern PyTypeObject gs_kernel_type;
PyObject *gs_wrap_kernels(PyObject *module, PyObject *address);
PyObject *gs_call_dense(PyObject *module, PyObject *args);

/* matmul.c */
int gs_start_matmul(void);
PyObject *gs_set_blas_finder(PyObject *module, PyObject *function);
PyObject *gs_matmul(PyObject *module, PyObject *args);

/* quick_methods.c */
extern PyTypeObject gs_quick_method_type;

/* settings.c */
PyObject *gs_set_setting(PyObject *setting, PyObject *value);
int gs_add_settings(PyObject *module);

/* signals.c. The watch is for the kernel's job. Restoring returns -1 if a handler has raised. */
typedef struct {
    gs_watch watch;
    PyThreadState *state;
} gs_released_gil;
int gs_start_signals(void);
gs_watch *gs_release_gil(gs_released_gil *gil, bool may_stop);
int gs_restore_gil(gs_released_gil *gil);

/* tensors.c */
extern PyTypeObject gs_storage_type;
/* These three set no exception. The first two give a borrowed array or NULL, and the third says
 * whether it was given a TensorWrapper. */
PyArrayObject *gs_array_of(PyObject *tensor);
PyObject *gs_unchanged_data(PyObject *wrapper);
bool gs_clear_wrapper(PyObject *wrapper);
PyObject *gs_adopt(PyObject *module, PyObject *array);
PyObject *gs_bytes_moved(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gs_promote(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gs_shapes_of(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gs_wrap(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gs_set_tensor_type(PyObject *module, PyObject *type);
PyObject *gs_set_wrapper_type(PyObject *module, PyObject *type);
PyObject *gs_set_general_promote(PyObject *module, PyObject *function);

#endif
