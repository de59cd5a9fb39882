/* Launches the kernels of stage_kernels.c on four threads, in each way of scheduling them. */
#include <stdio.h>
#include <stdlib.h>

#include "launch.h"
#include "threads.h"

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

enum { LENGTH = 300 };
extern const gs_kernel picked_float64, slopes_float64;

static gs_array array_of(gs_dtype dtype, int ndim, const int64_t *dims, int64_t *strides) {
    gs_array array = {NULL, dtype, ndim, dims, strides};
    array.data = calloc(gs_row_major(&array, strides), 1);
    return array;
}

static void check(int64_t slices, double work) {
    int64_t dims[] = {slices, LENGTH}, strides[6][2], lengths[2];
    gs_scalar attributes[7] = {{.integer = LENGTH}, {.integer = LENGTH}, {.real = work},
                               {.integer = 1}, {.integer = LENGTH}};
    gs_array x = array_of(GS_FLOAT64_DATA, 2, dims, strides[0]);
    gs_array out = array_of(GS_FLOAT64_DATA, 2, dims, strides[1]);
    gs_array w_grad = array_of(GS_FLOAT64_DATA, 1, dims + 1, strides[2]);
    gs_array picks = array_of(GS_INT64_DATA, 2, dims, strides[3]);
    gs_array parts = array_of(GS_INT64_DATA, 1, dims, strides[4]);
    for (int64_t k = 0; k < slices * LENGTH; k++) ((double *)x.data)[k] = k % LENGTH;

    gs_launch backward = {&slopes_float64, attributes, (gs_array[]){x, x, x, out, w_grad, {0}}, lengths};
    CHECK(gs_measure(&backward, 6) && gs_run(&backward) == GS_DONE);
    for (int n = 0; n < LENGTH; n++) CHECK(((double *)w_grad.data)[n] == slices * n * n);

    gs_launch forward = {&picked_float64, attributes, (gs_array[]){x, x, {0}, picks, out, parts}, lengths};
    CHECK(gs_measure(&forward, 6) && gs_run(&forward) == GS_DONE);
    for (int64_t k = 50; k < slices * LENGTH; k++) ((int64_t *)picks.data)[k] = -k;
    CHECK(gs_run(&forward) == GS_FAULTED && forward.failure.subscript == -50);
    free(x.data), free(out.data), free(w_grad.data), free(picks.data), free(parts.data);
}

int main(void) {
    gs_set_threads(4);
    for (int repeat = 0; repeat < 10; repeat++) check(1, 10), check(3, 1e7), check(400, 1e4);
    return 0;
}
