/* Multiplies two tiles on this thread. product_of_type.h has the algorithm, which is compiled for
 * each float dtype at the build's vector width, and beside AVX2 also for AVX-512. Both give the
 * same bits. */
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "driver.h"
#include "services.h"

#if defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define HAS_WIDER_VECTORS
#define OWN_BYTES 32
#define OWN_PANEL 2
#define OWN_FMA_float _mm256_fmadd_ps
#define OWN_FMA_double _mm256_fmadd_pd
#elif defined(__aarch64__)
#include <arm_neon.h>
#define OWN_BYTES 16
#define OWN_PANEL 4
#define OWN_FMA_float(a, b, c) vfmaq_f32(c, a, b)
#define OWN_FMA_double(a, b, c) vfmaq_f64(c, a, b)
#else
#define OWN_BYTES 16
#define OWN_PANEL 2
#endif

#if defined(OWN_FMA_float)
#define FMA_float __builtin_fmaf
#define FMA_double __builtin_fma
#else
#define FMA_float(a, b, c) ((a) * (b) + (c))
#define FMA_double FMA_float
#define OWN_FMA_float FMA_float
#define OWN_FMA_double FMA_float
#endif
#define WIDE_FMA_float _mm512_fmadd_ps
#define WIDE_FMA_double _mm512_fmadd_pd

/* The registers hold the totals of this many rows of a panel. */
#define BLOCK_ROWS 6
/* Up to this many rows, a contiguous panel is read where it lies. */
#define FEW_ROWS 32
/* Up to this many terms, plain loops beat packing. */
#define FEW_TERMS 48
/* Dot products serve a side this short, if the depth is not. */
#define SHORT_SIDE 4
#define SHORT_DEPTH 16
#define DOTS_AT_ONCE 8
#define LINE_BYTES 64
#define FAR_BYTES 1024
/* How much of each row is packed at once, and how far down that fetches ahead. */
#define GROUP_BYTES (GS_PANEL_BYTES / GS_LONGEST_SIDE)
#define ROWS_AHEAD 8

#define JOINED(a, b) a##_##b
#define JOIN(a, b) JOINED(a, b)
#define UNROLLED _Pragma("GCC unroll 16")

/* Interleaves the lanes of two vectors, from lane `k` of each. */
#define ZIP_2(k, n) k, k + n
#define ZIP_4(k, n) ZIP_2(k, n), ZIP_2(k + 1, n)
#define ZIP_8(k, n) ZIP_4(k, n), ZIP_4(k + 2, n)
#define ZIP_16(k, n) ZIP_8(k, n), ZIP_8(k + 4, n)
#if defined(__clang__)
#define ZIP(a, b, k) __builtin_shufflevector(a, b, JOIN(ZIP, LANES)(k, LANES))
#else
#define ZIP(a, b, k) __builtin_shuffle(a, b, (SIZED(integers)){JOIN(ZIP, LANES)(k, LANES)})
#endif

/* As many terms as a sum adds one by one. */
#define RUN 128

static gs_matrix transposed(gs_matrix m) { return (gs_matrix){m.data, m.column_stride, m.row_stride}; }

static gs_product transposed_product(const gs_product *p, void *result) {
    return (gs_product){result, transposed(p->right), transposed(p->left), p->columns, p->rows, p->depth};
}

#define T float
#define INTEGER int32_t
#define ITEM_BYTES 4
#include "product_of_type.h"

#define T double
#define INTEGER int64_t
#define ITEM_BYTES 8
#include "product_of_type.h"

void gs_multiply(gs_dtype dtype, const gs_product *product, void *packed) {
    bool is_wide = false;
#if defined(HAS_WIDER_VECTORS)
    is_wide = __builtin_cpu_supports("avx512f");
#endif
    int64_t item_bytes = gs_item_bytes(dtype);
    /* `packed` has room for only so many rows. */
    for (int64_t row = 0; row < product->rows; row += GS_LONGEST_SIDE) {
        gs_product p = *product;
        p.rows = gs_min(GS_LONGEST_SIDE, p.rows - row);
        p.result = (char *)p.result + row * p.columns * item_bytes;
        p.left.data = (const char *)p.left.data + row * p.left.row_stride * item_bytes;
        if (dtype == GS_FLOAT32_DATA)
            multiply_float(&p, packed, is_wide);
        else
            multiply_double(&p, packed, is_wide);
    }
}
