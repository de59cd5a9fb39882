#include "blocks.h"

#include <stdlib.h>
#include <string.h>

#include "gs_halves.h"

typedef void copier(gs_block to, gs_block from, int64_t rows, int64_t columns);
typedef void merger(gs_block cells, gs_block values, int64_t rows, int64_t columns);

typedef uint8_t truth;
typedef uint16_t float16, bfloat16;

#define READ_truth(value) ((value) != 0)
#define READ_int32_t(value) (value)
#define READ_int64_t(value) (value)
#define READ_float(value) (value)
#define READ_double(value) (value)
#define READ_float16 gs_from_float16
#define READ_bfloat16 gs_from_bfloat16

#define COPIER(To, From, WRITE)                                                                    \
    static void copy_##From##_to_##To(gs_block to, gs_block from, int64_t rows, int64_t columns) { \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            char *restrict target = to.data + row * to.row_stride;                                 \
            const char *restrict source = from.data + row * from.row_stride;                       \
            if (to.column_stride == sizeof(To) && from.column_stride == sizeof(From))              \
                for (int64_t i = 0; i < columns; i++)                                              \
                    ((To *)target)[i] = WRITE(READ_##From(((const From *)source)[i]));             \
            else if (to.column_stride == sizeof(To) && from.column_stride == 0)                    \
                for (int64_t i = 0; i < columns; i++)                                              \
                    ((To *)target)[i] = WRITE(READ_##From(*(const From *)source));                 \
            else                                                                                   \
                for (int64_t i = 0; i < columns; i++)                                              \
                    *(To *)(target + i * to.column_stride) =                                       \
                        WRITE(READ_##From(*(const From *)(source + i * from.column_stride)));      \
        }                                                                                          \
    }

#define COPIERS_TO(To, WRITE)                                                                      \
    COPIER(To, truth, WRITE)                                                                       \
    COPIER(To, int32_t, WRITE)                                                                     \
    COPIER(To, int64_t, WRITE)                                                                     \
    COPIER(To, float, WRITE)                                                                       \
    COPIER(To, double, WRITE)                                                                      \
    COPIER(To, float16, WRITE)                                                                     \
    COPIER(To, bfloat16, WRITE)                                                                    \
    static copier *const copiers_to_##To[] = {                                                     \
        copy_truth_to_##To,  copy_int32_t_to_##To, copy_int64_t_to_##To, copy_float_to_##To,       \
        copy_double_to_##To, [GS_FLOAT16_DATA] = copy_float16_to_##To,   copy_bfloat16_to_##To};

COPIERS_TO(truth, READ_truth)
COPIERS_TO(int32_t, (int32_t))
COPIERS_TO(int64_t, (int64_t))
COPIERS_TO(float, (float))
COPIERS_TO(double, (double))
COPIERS_TO(float16, gs_to_float16)
COPIERS_TO(bfloat16, gs_to_bfloat16)

/* Returns false unless these are contiguous rows of halves and of float32. */
static bool convert_halves(gs_block to, gs_block from, int64_t rows, int64_t columns) {
    bool widens = gs_is_half(from.dtype);
    gs_block wide = widens ? to : from, half = widens ? from : to;
    if (!gs_is_half(half.dtype) || wide.dtype != GS_FLOAT32_DATA || half.column_stride != 2 ||
        wide.column_stride != 4)
        return false;
    if (half.row_stride == 2 * columns && wide.row_stride == 4 * columns) columns *= rows, rows = 1;
    bool is_bfloat16 = half.dtype == GS_BFLOAT16_DATA;
    for (; rows--; wide.data += wide.row_stride, half.data += half.row_stride)
        if (widens)
            gs_widen_halves((float *)wide.data, (const uint16_t *)half.data, columns, is_bfloat16);
        else
            gs_narrow_to_halves((uint16_t *)half.data, (const float *)wide.data, columns, is_bfloat16);
    return true;
}

static gs_block transposed(gs_block block) {
    return (gs_block){block.data, block.column_stride, block.row_stride, block.dtype};
}

#if defined(__clang__)
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

typedef int32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

static gs_block moved(gs_block block, int64_t rows, int64_t columns) {
    block.data += rows * block.row_stride + columns * block.column_stride;
    return block;
}

/* Copies four columns of four 4-byte items, which are contiguous in the source, into rows. */
static inline void transpose_square(gs_block target, gs_block source, int64_t row, int64_t column) {
    int64_t pitch = target.row_stride, stride = source.column_stride;
    char *to = target.data + row * pitch + column * 4, *from = source.data + row * 4 + column * stride;
    quad a = *(const quad *)from, b = *(const quad *)(from + stride);
    quad c = *(const quad *)(from + 2 * stride), d = *(const quad *)(from + 3 * stride);
    quad upper_left = PICK(a, b, 0, 4, 1, 5), upper_right = PICK(c, d, 0, 4, 1, 5);
    quad lower_left = PICK(a, b, 2, 6, 3, 7), lower_right = PICK(c, d, 2, 6, 3, 7);
    *(quad *)to = PICK(upper_left, upper_right, 0, 1, 4, 5);
    *(quad *)(to + pitch) = PICK(upper_left, upper_right, 2, 3, 6, 7);
    *(quad *)(to + 2 * pitch) = PICK(lower_left, lower_right, 0, 1, 4, 5);
    *(quad *)(to + 3 * pitch) = PICK(lower_left, lower_right, 2, 3, 6, 7);
}

static inline int64_t four_from(int64_t start, int64_t length) { return start + 4 > length ? length - 4 : start; }

/* Returns false unless `to` has contiguous rows and `from` contiguous columns. Where a side is no
 * multiple of four, its last four overlap those before. */
static bool transpose(gs_block to, gs_block from, int64_t rows, int64_t columns) {
    if (to.column_stride != 4 || from.row_stride != 4 || from.column_stride == 0) return false;
    enum { LINE = 16 }; /* a block of this side uses whole cache lines of both */
    for (int64_t left = 0; left < columns; left += LINE)
        for (int64_t top = 0; top < rows; top += LINE)
            for (int64_t column = left; column < left + LINE && column < columns; column += 4)
                for (int64_t row = top; row < top + LINE && row < rows; row += 4)
                    transpose_square(to, from, four_from(row, rows), four_from(column, columns));
    return true;
}

typedef int32_t word __attribute__((may_alias));

/* The count is a constant, which lets the compiler make these loops of shuffles. */
static inline void interleave(word *restrict together, word *restrict a, word *restrict b, word *restrict c,
                              int count, int64_t length, bool goes_apart) {
    for (int64_t i = 0; i < length && goes_apart; i++) {
        a[i] = together[count * i], b[i] = together[count * i + 1];
        if (count == 3) c[i] = together[count * i + 2];
    }
    for (int64_t i = 0; i < length && !goes_apart; i++) {
        together[count * i] = a[i], together[count * i + 1] = b[i];
        if (count == 3) together[count * i + 2] = c[i];
    }
}

/* For two or three rows. Returns false unless one side has them whole, and the other interleaved. */
static bool transpose_few_rows(gs_block to, gs_block from, int64_t rows, int64_t columns) {
    bool goes_apart = to.column_stride == 4;
    gs_block apart = goes_apart ? to : from, together = goes_apart ? from : to;
    if (apart.column_stride != 4 || together.row_stride != 4 || together.column_stride != 4 * rows)
        return false;
    word *a = (word *)apart.data, *b = (word *)moved(apart, 1, 0).data;
    if (rows == 2)
        interleave((word *)together.data, a, b, NULL, 2, columns, goes_apart);
    else
        interleave((word *)together.data, a, b, (word *)moved(apart, 2, 0).data, 3, columns, goes_apart);
    return true;
}

static bool transpose_words(gs_block to, gs_block from, int64_t rows, int64_t columns) {
    if (columns < 4 || rows < 2) return false;
    return rows < 4 ? transpose_few_rows(to, from, rows, columns) : transpose(to, from, rows, columns);
}

void gs_copy_block(gs_block to, gs_block from, int64_t rows, int64_t columns) {
    if (to.dtype == from.dtype && gs_item_bytes(to.dtype) == 4 &&
        (transpose_words(to, from, rows, columns) ||
         transpose_words(transposed(to), transposed(from), columns, rows)))
        return;
    if (convert_halves(to, from, rows, columns)) return;
    static copier *const *const copiers[] = {
        copiers_to_truth,  copiers_to_int32_t, copiers_to_int64_t, copiers_to_float,
        copiers_to_double, [GS_FLOAT16_DATA] = copiers_to_float16, copiers_to_bfloat16};
    copier *copy = copiers[to.dtype][from.dtype];
    /* The inner loop takes the direction in which memory is closer together. */
    int64_t across = llabs(to.column_stride) + llabs(from.column_stride);
    int64_t down = llabs(to.row_stride) + llabs(from.row_stride);
    if (rows >= 8 && (down < across || columns == 1))
        copy(transposed(to), transposed(from), columns, rows);
    else
        copy(to, from, rows, columns);
}

#define FILL_WORDS(value)                                                                          \
    for (int64_t row = 0; row < rows; row++) {                                                     \
        char *restrict target = to.data + row * to.row_stride;                                     \
        if (to.column_stride == 4)                                                                 \
            for (int64_t i = 0; i < columns; i++) ((uint32_t *)target)[i] = (uint32_t)(value);     \
        else                                                                                       \
            for (int64_t i = 0; i < columns; i++) ((uint64_t *)target)[i] = (uint32_t)(value);     \
    }

void gs_copy_words(gs_block to, gs_block from, int shift, int64_t rows, int64_t columns) {
    if (from.dtype == GS_INT32_DATA) {
        FILL_WORDS((int64_t) * (const int32_t *)moved(from, row, i).data >> shift)
    } else {
        FILL_WORDS(*(const int64_t *)moved(from, row, i).data >> shift)
    }
}

void gs_count_words(gs_block to, uint64_t first, int64_t down, int64_t across, int shift,
                    int64_t rows, int64_t columns) {
    if (shift) {
        FILL_WORDS((first + row * down + i * across) >> 32)
    } else {
        FILL_WORDS(first + row * down + i * across)
    }
}

/* MAX and MIN keep a NaN from either side. */
#define SUM(a, b) ((a) + (b))
#define MAX(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define MIN(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

#if defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define SELECT(mask, a, b)                                                                         \
    ((__typeof__(a))(((mask) & (__typeof__(mask))(a)) | (~(mask) & (__typeof__(mask))(b))))
#define VECTOR_SUM(a, b) ((a) + (b))
#define VECTOR_MAX(a, b) SELECT(((a) > (b)) | ((a) != (a)), a, b)
#define VECTOR_MIN(a, b) SELECT(((a) < (b)) | ((a) != (a)), a, b)

/* A block is at most a few thousand values, so it is safe to merge it in T before widening. */
#define MERGER(OP, T, Cell)                                                                        \
    static inline Cell OP##_of_row_##T(const T *values, int64_t count) {                           \
        typedef T Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T))));           \
        enum { LANES = VECTOR_BYTES / sizeof(T) };                                                 \
        const Vector *vectors = (const Vector *)values;                                            \
        int64_t whole = count / LANES, done = 1;                                                   \
        Cell total = values[0];                                                                    \
        if (whole) {                                                                               \
            Vector a = vectors[0];                                                                 \
            int64_t k = 1;                                                                         \
            if (whole >= 4) {                                                                      \
                Vector b = vectors[1], c = vectors[2], d = vectors[3];                             \
                for (k = 4; k + 4 <= whole; k += 4) {                                              \
                    a = VECTOR_##OP(a, vectors[k]);                                                \
                    b = VECTOR_##OP(b, vectors[k + 1]);                                            \
                    c = VECTOR_##OP(c, vectors[k + 2]);                                            \
                    d = VECTOR_##OP(d, vectors[k + 3]);                                            \
                }                                                                                  \
                a = VECTOR_##OP(a, b);                                                             \
                c = VECTOR_##OP(c, d);                                                             \
                a = VECTOR_##OP(a, c);                                                             \
            }                                                                                      \
            for (; k < whole; k++) a = VECTOR_##OP(a, vectors[k]);                                 \
            T lanes[LANES];                                                                        \
            memcpy(lanes, &a, sizeof a);                                                           \
            for (int half = LANES / 2; half; half /= 2)                                            \
                for (int i = 0; i < half; i++) lanes[i] = OP(lanes[i], lanes[i + half]);           \
            total = lanes[0];                                                                      \
            done = whole * LANES;                                                                  \
        }                                                                                          \
        for (; done < count; done++) total = OP(total, (Cell)values[done]);                        \
        return total;                                                                              \
    }                                                                                              \
                                                                                                   \
    static void OP##_##T(gs_block cells, gs_block values, int64_t rows, int64_t columns) {         \
        int64_t skip = cells.column_stride / GS_CELL_BYTES;                                        \
        int64_t pitch = values.row_stride / (int64_t)sizeof(T);                                    \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            Cell *restrict cell = (Cell *)(cells.data + row * cells.row_stride);                   \
            const T *restrict a = (const T *)values.data + row * pitch;                            \
            if (skip == 0 && columns == VECTOR_BYTES / sizeof(T)) { /* as a pass leaves its total */ \
                Cell total = OP##_of_row_##T(a, VECTOR_BYTES / sizeof(T));                         \
                *cell = OP(*cell, total);                                                          \
            } else if (skip == 0) {                                                                \
                Cell total = OP##_of_row_##T(a, columns);                                          \
                *cell = OP(*cell, total);                                                          \
            } else if (skip != 1) {                                                                \
                for (int64_t i = 0; i < columns; i++)                                              \
                    cell[i * skip] = OP(cell[i * skip], (Cell)a[i]);                               \
            } else if (cells.row_stride == 0 && row + 4 <= rows) {                                 \
                for (int64_t i = 0; i < columns; i++) {                                            \
                    T upper = OP(a[i], a[i + pitch]);                                              \
                    T lower = OP(a[i + 2 * pitch], a[i + 3 * pitch]);                              \
                    Cell four = OP(upper, lower);                                                  \
                    cell[i] = OP(cell[i], four);                                                   \
                }                                                                                  \
                row += 3;                                                                          \
            } else {                                                                               \
                for (int64_t i = 0; i < columns; i++) cell[i] = OP(cell[i], (Cell)a[i]);           \
            }                                                                                      \
        }                                                                                          \
    }

#define MERGERS(OP)                                                                                \
    MERGER(OP, int32_t, int64_t)                                                                   \
    MERGER(OP, int64_t, int64_t)                                                                   \
    MERGER(OP, float, double)                                                                      \
    MERGER(OP, double, double)                                                                     \
    static merger *const OP##_mergers[] = {NULL, OP##_int32_t, OP##_int64_t, OP##_float,           \
                                           OP##_double};

MERGERS(SUM)
MERGERS(MAX)
MERGERS(MIN)

void gs_merge_block(gs_combine combine, gs_block cells, gs_block values, int64_t rows,
                    int64_t columns) {
    static merger *const *const mergers[] = {
        [GS_SUM] = SUM_mergers, [GS_MAX] = MAX_mergers, [GS_MIN] = MIN_mergers};
    mergers[combine][values.dtype](cells, values, rows, columns);
}

void gs_reset_cells(gs_combine combine, gs_dtype cell_dtype, void *cells, int64_t count) {
    if (combine == GS_SUM) {
        memset(cells, 0, count * GS_CELL_BYTES);
    } else if (cell_dtype == GS_FLOAT64_DATA) {
        double start = combine == GS_MAX ? -__builtin_inf() : __builtin_inf();
        for (int64_t i = 0; i < count; i++) ((double *)cells)[i] = start;
    } else {
        int64_t start = combine == GS_MAX ? INT64_MIN : INT64_MAX;
        for (int64_t i = 0; i < count; i++) ((int64_t *)cells)[i] = start;
    }
}
