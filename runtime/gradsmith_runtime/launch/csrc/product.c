/* Multiplies two tiles on this thread. */
#include <math.h>

#include "services.h"

#define BY_TERMS(T)                                                                                \
    static void multiply_##T(const gs_product *p) {                                                \
        const T *left = p->left.data, *right = p->right.data;                                      \
        for (int64_t i = 0; i < p->rows; i++)                                                      \
            for (int64_t j = 0; j < p->columns; j++) {                                             \
                T total = 0;                                                                       \
                for (int64_t k = 0; k < p->depth; k++) {                                           \
                    T a = left[i * p->left.row_stride + k * p->left.column_stride];                \
                    T b = right[k * p->right.row_stride + j * p->right.column_stride];             \
                    if (p->left_is_masked && a == 0 && signbit(a)) continue;                       \
                    if (p->right_is_masked && b == 0 && signbit(b)) continue;                      \
                    total += a * b;                                                                \
                }                                                                                  \
                ((T *)p->result)[i * p->columns + j] = total;                                      \
            }                                                                                      \
    }

BY_TERMS(float)
BY_TERMS(double)

void gs_multiply(gs_dtype dtype, const gs_product *product, void *packed) {
    (dtype == GS_FLOAT32_DATA ? multiply_float : multiply_double)(product);
}
