/* Part of product.c, for one type T: picks the way to multiply, and has those for odd shapes. */
#define TYPED(name) JOIN(name, T)
#define AT(matrix, row, column) \
    ((const T *)(matrix).data + (row) * (matrix).row_stride + (column) * (matrix).column_stride)

#if defined(HAS_WIDER_VECTORS)
#define WIDTH WIDE
#define VECTOR_BYTES 64
#define PANEL 4
#define TARGET __attribute__((target("avx512f")))
#include "product_of_width.h"
#undef WIDTH
#undef VECTOR_BYTES
#undef PANEL
#undef TARGET
#endif

#define WIDTH OWN
#define VECTOR_BYTES OWN_BYTES
#define PANEL OWN_PANEL
#define TARGET
#include "product_of_width.h"

/* The dot products of some contiguous rows with `column`. Each lane has a total of its own, so this
 * keeps to one width. */
static inline void TYPED(dots)(T *totals, const T *const *rows, const T *column, int64_t depth) {
    VECTOR sums[DOTS_AT_ONCE] = {0};
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES)
        UNROLLED for (int i = 0; i < DOTS_AT_ONCE; i++)
            sums[i] = VECTOR_FMA(LOAD(rows[i] + k), LOAD(column + k), sums[i]);
    UNROLLED for (VECTOR *v = sums; v < sums + DOTS_AT_ONCE; v += LANES) {
        UNROLLED for (int half = LANES / 2; half; half /= 2)
            UNROLLED for (int i = 0; i < half; i++)
                v[i] = ZIP(v[i], v[i + half], 0) + ZIP(v[i], v[i + half], LANES / 2);
        STORE(totals + (v - sums), v[0]);
    }
    for (; k < depth; k++)
        for (int i = 0; i < DOTS_AT_ONCE; i++) totals[i] = TYPED(FMA)(rows[i][k], column[k], totals[i]);
}

/* For few columns, and a left matrix with contiguous rows. The result has these strides. */
static void TYPED(multiply_by_dots)(const gs_product *p, int64_t row_stride, int64_t column_stride,
                                    T *packed) {
    gs_matrix right = p->right;
    if (right.row_stride != 1) {
        for (int64_t j = 0; j < p->columns; j++)
            for (int64_t k = 0; k < p->depth; k++) packed[j * p->depth + k] = *AT(right, k, j);
        right = (gs_matrix){packed, 1, p->depth};
    }
    for (int64_t first = 0; first < p->rows; first += DOTS_AT_ONCE) {
        int64_t count = gs_min(DOTS_AT_ONCE, p->rows - first);
        const T *rows[DOTS_AT_ONCE];
        for (int i = 0; i < DOTS_AT_ONCE; i++) rows[i] = AT(p->left, first + (i < count ? i : 0), 0);
        for (int64_t j = 0; j < p->columns; j++) {
            T totals[DOTS_AT_ONCE], *result = (T *)p->result + first * row_stride + j * column_stride;
            TYPED(dots)(totals, rows, AT(right, 0, j), p->depth);
            for (int i = 0; i < count; i++) result[i * row_stride] = totals[i];
        }
    }
}

static void TYPED(multiply_by_terms)(const gs_product *p) {
    T *result = p->result;
    for (int64_t i = 0; i < p->rows; i++)
        for (int64_t j = 0; j < p->columns; j++) {
            T total = 0;
            for (int64_t k = 0; k < p->depth; k++)
                total = TYPED(FMA)(*AT(p->left, i, k), *AT(p->right, k, j), total);
            *result++ = total;
        }
}

/* A term that is left out was multiplied too, which only shows where it made a NaN. */
static void TYPED(redo_nans)(const gs_product *p) {
    T *result = p->result;
    SIZED(integers) are_nan = {0};
    int64_t size = p->rows * p->columns, whole = size / LANES * LANES, start = whole;
    for (int64_t at = 0; at < whole; at += LANES) are_nan |= LOAD(result + at) != LOAD(result + at);
    for (int lane = 0; lane < LANES; lane++)
        if (are_nan[lane]) start = 0;
    for (int64_t at = start; at < size; at++) {
        if (result[at] == result[at]) continue;
        T total = 0;
        int64_t i = at / p->columns, j = at % p->columns;
        for (int64_t k = 0; k < p->depth && total == total; k++) {
            T a = *AT(p->left, i, k), b = *AT(p->right, k, j);
            if (p->left_is_masked && a == 0 && __builtin_signbit(a)) continue;
            if (p->right_is_masked && b == 0 && __builtin_signbit(b)) continue;
            total = TYPED(FMA)(a, b, total);
        }
        result[at] = total;
    }
}

static void TYPED(multiply_in_panels)(const gs_product *p, T *packed, bool is_wide) {
#if defined(HAS_WIDER_VECTORS)
    if (is_wide && p->columns > LANES) return JOIN(TYPED(multiply), WIDE)(p, packed);
#endif
    SIZED(multiply)(p, packed);
}

static void TYPED(multiply)(const gs_product *p, T *packed, bool is_wide) {
    bool is_deep = p->depth >= SHORT_DEPTH;
    if (p->rows * p->columns * p->depth <= FEW_TERMS) {
        TYPED(multiply_by_terms)(p);
    } else if (is_deep && p->columns <= SHORT_SIDE && p->left.column_stride == 1) {
        TYPED(multiply_by_dots)(p, p->columns, 1, packed);
    } else if (is_deep && p->rows <= SHORT_SIDE && p->right.row_stride == 1) {
        gs_product other = transposed_product(p, p->result);
        TYPED(multiply_by_dots)(&other, 1, p->columns, packed);
    } else if (p->columns <= SHORT_SIDE && p->rows > 2 * p->columns && p->left.row_stride == 1 &&
               p->depth >= p->columns) {
        /* Vectors then run down the columns. With so few rows, the other left matrix is not packed. */
        T *result = p->result, *columns = p->columns == 1 ? result : packed + GS_PANEL_BYTES / sizeof(T);
        gs_product other = transposed_product(p, columns);
        TYPED(multiply_in_panels)(&other, packed, is_wide);
        for (int64_t j = 0; j < p->columns && columns != result; j++)
            for (int64_t i = 0; i < p->rows; i++) result[i * p->columns + j] = columns[j * p->rows + i];
    } else {
        TYPED(multiply_in_panels)(p, packed, is_wide);
    }
    if (p->left_is_masked || p->right_is_masked) TYPED(redo_nans)(p);
}

#undef WIDTH
#undef VECTOR_BYTES
#undef PANEL
#undef TARGET
#undef T
#undef INTEGER
#undef ITEM_BYTES
