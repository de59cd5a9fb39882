/* Part of product.c, for one type and one vector width: the register-blocked product.
 * The right matrix is taken in panels of up to PANEL vectors, each packed once and then multiplied by
 * all rows of the left one. Each RUN terms are a chain of FMAs in depth order, whatever the width. */
#undef LANES
#if VECTOR_BYTES / ITEM_BYTES == 16
#define LANES 16
#elif VECTOR_BYTES / ITEM_BYTES == 8
#define LANES 8
#elif VECTOR_BYTES / ITEM_BYTES == 4
#define LANES 4
#else
#define LANES 2
#endif

#define SIZED(name) JOIN(TYPED(name), WIDTH)
#define VECTOR SIZED(vector)
#define VECTOR_FMA TYPED(JOIN(WIDTH, FMA))
#define LOAD(address) (*(const SIZED(unaligned) *)(address))
#define STORE(address, value) (*(SIZED(unaligned) *)(address) = (value))
/* Where `length` is not whole vectors, the last one overlaps the one before. */
#define EACH_VECTOR(at, length)                                                                    \
    for (int64_t next = 0, at; at = gs_min(next, (length) - LANES), next < (length); next += LANES)
#define INLINED static inline __attribute__((always_inline)) TARGET

typedef T VECTOR __attribute__((vector_size(VECTOR_BYTES)));
typedef INTEGER SIZED(integers) __attribute__((vector_size(VECTOR_BYTES)));
typedef T SIZED(unaligned) __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));

/* Some rows of the result, from `first`, in the columns of `panel`. The counts are constants. */
INLINED void SIZED(multiply_block)(const gs_product *p, gs_matrix panel, int64_t first, int64_t column,
                                   int rows, int vectors) {
    VECTOR totals[BLOCK_ROWS][PANEL], right[PANEL];
    const T *a = AT(p->left, first, 0), *b = panel.data;
    int64_t down = p->left.row_stride, across = p->left.column_stride, columns = p->columns;
    VECTOR earlier[BLOCK_ROWS][PANEL];
    for (int64_t left_over = p->depth;; left_over -= RUN) {
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int v = 0; v < vectors; v++) totals[i][v] = (VECTOR){0};
        for (int64_t k = gs_min(left_over, RUN); k; k--, a += across, b += panel.row_stride) {
            UNROLLED for (int v = 0; v < vectors; v++) right[v] = LOAD(b + v * LANES);
            UNROLLED for (int i = 0; i < rows; i++) {
                VECTOR left = a[i * down] - (VECTOR){0};
                UNROLLED for (int v = 0; v < vectors; v++)
                    totals[i][v] = VECTOR_FMA(left, right[v], totals[i][v]);
            }
        }
        if (left_over < p->depth)
            UNROLLED for (int i = 0; i < rows; i++)
                UNROLLED for (int v = 0; v < vectors; v++) totals[i][v] += earlier[i][v];
        if (left_over <= RUN) break;
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int v = 0; v < vectors; v++) earlier[i][v] = totals[i][v];
        __asm__("" : : "r"(earlier) : "memory"); /* so it takes none of the registers */
    }
    T *result = (T *)p->result + first * columns + column, *end = (T *)p->result + p->rows * columns;
    UNROLLED for (int i = 0; i < rows; i++, result += columns)
        /* A row shorter than a vector spills into the next ones, which are written later. */
        if (vectors > 1 || end - result >= LANES) {
            UNROLLED for (int v = 0; v < vectors; v++) STORE(result + v * LANES, totals[i][v]);
        } else {
            VECTOR last = totals[i][0];
            memcpy(result, &last, columns * sizeof(T));
        }
}

INLINED void SIZED(multiply_panel)(const gs_product *p, gs_matrix panel, int64_t column, int vectors) {
    int64_t row = 0;
    for (; row + BLOCK_ROWS <= p->rows; row += BLOCK_ROWS)
        SIZED(multiply_block)(p, panel, row, column, BLOCK_ROWS, vectors);
    if ((p->rows - row) & 4) SIZED(multiply_block)(p, panel, row, column, 4, vectors), row += 4;
    if ((p->rows - row) & 2) SIZED(multiply_block)(p, panel, row, column, 2, vectors), row += 2;
    if (row < p->rows) SIZED(multiply_block)(p, panel, row, column, 1, vectors);
}

static TARGET __attribute__((noinline)) void SIZED(multiply_whole_panel)(const gs_product *p, gs_matrix panel,
                                                                         int64_t column) {
    SIZED(multiply_panel)(p, panel, column, PANEL);
}

#if VECTOR_BYTES == 32 && LANES == 8
/* A shuffle across the two halves of a vector is slow, so the loads do that part. */
INLINED void SIZED(transpose_square)(T *to, int64_t pitch, const T *from, int64_t stride) {
    UNROLLED for (int half = 0; half < 2; half++, from += 4) {
        __m256 v[4];
        UNROLLED for (int i = 0; i < 4; i++) v[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
        __m256 a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpacklo_ps(v[2], v[3]);
        __m256 c = _mm256_unpackhi_ps(v[0], v[1]), d = _mm256_unpackhi_ps(v[2], v[3]);
        v[0] = _mm256_shuffle_ps(a, b, 0x44), v[1] = _mm256_shuffle_ps(a, b, 0xEE);
        v[2] = _mm256_shuffle_ps(c, d, 0x44), v[3] = _mm256_shuffle_ps(c, d, 0xEE);
        UNROLLED for (int i = 0; i < 4; i++, to += pitch) STORE(to, v[i]);
    }
}
#else
INLINED void SIZED(transpose_square)(T *to, int64_t pitch, const T *from, int64_t stride) {
    VECTOR v[LANES], zipped[LANES];
    UNROLLED for (int i = 0; i < LANES; i++, from += stride) v[i] = LOAD(from);
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = ZIP(v[i], v[i + LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(v[i], v[i + LANES / 2], LANES / 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) v[i] = zipped[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++, to += pitch) STORE(to, v[i]);
}
#endif

/* Copies a matrix into rows that are `pitch` apart, and at least one vector long. */
static TARGET gs_matrix SIZED(pack)(T *to, int64_t pitch, gs_matrix from, int64_t rows, int64_t columns) {
    if (columns >= LANES && from.column_stride == 1) {
        for (int64_t i = 0; i < rows; i++)
            EACH_VECTOR(j, columns) {
                __builtin_prefetch((const char *)((uintptr_t)(AT(from, i, 0) + j) + ROWS_AHEAD * from.row_stride * sizeof(T)));
                STORE(to + i * pitch + j, LOAD(AT(from, i, 0) + j));
            }
    } else if (columns >= LANES && rows >= LANES && from.row_stride == 1) {
        EACH_VECTOR(j, columns) EACH_VECTOR(i, rows)
            SIZED(transpose_square)(to + i * pitch + j, pitch, AT(from, i, j), from.column_stride);
    } else {
        for (int64_t i = 0; i < rows && columns < LANES; i++) STORE(to + i * pitch, (VECTOR){0});
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) to[i * pitch + j] = *AT(from, i, j);
    }
    return (gs_matrix){to, pitch, 1};
}

/* Packs several panels in one go, since a single one takes only a cache line from each row. */
static TARGET void SIZED(multiply_panels)(const gs_product *p, T *packed, int64_t column) {
    enum { PITCH = PANEL * LANES, PANELS = GROUP_BYTES / (PANEL * VECTOR_BYTES) };
    int64_t depth = p->depth, down = p->right.row_stride;
    const T *from = AT(p->right, 0, column);
    for (int64_t k = 0; k < depth; k++, from += down) {
        UNROLLED for (int at = 0; at < GROUP_BYTES; at += LINE_BYTES)
            __builtin_prefetch((const char *)((uintptr_t)from + ROWS_AHEAD * down * sizeof(T) + at));
        UNROLLED for (int j = 0; j < PANELS * PITCH; j += LANES)
            STORE(packed + (j / PITCH * depth + k) * PITCH + j % PITCH, LOAD(from + j));
    }
    for (int k = 0; k < PANELS; k++)
        SIZED(multiply_whole_panel)(p, (gs_matrix){packed + k * depth * PITCH, PITCH, 1}, column + k * PITCH);
}

static TARGET void SIZED(multiply)(const gs_product *given, T *packed) {
    gs_product p = *given;
    bool is_reused = p.rows > BLOCK_ROWS;
    /* Columns that lie far apart may share a few sets of the cache. An odd number of lines cannot. */
    if (is_reused && p.columns > PANEL * LANES && llabs(p.left.column_stride) * sizeof(T) > FAR_BYTES) {
        int64_t line = LINE_BYTES / sizeof(T), pitch = ((p.rows + line - 1) / line | 1) * line;
        T *left = packed + GS_PANEL_BYTES / sizeof(T);
        p.left = transposed(SIZED(pack)(left, pitch, transposed(p.left), p.depth, p.rows));
    }
    int64_t column = 0, group = GROUP_BYTES / sizeof(T);
    for (; p.rows > FEW_ROWS && p.right.column_stride == 1 && column + group <= p.columns; column += group)
        SIZED(multiply_panels)(&p, packed, column);
    for (int64_t vectors; column < p.columns; column += vectors * LANES) {
        int64_t rest = p.columns - column;
        vectors = PANEL;
        while (vectors > 1 && (rest <= (vectors - 1) * LANES || p.columns < vectors * LANES)) vectors /= 2;
        int64_t pitch = vectors * LANES, width = gs_min(p.columns, pitch);
        /* The last panel overlaps the one before. */
        if (rest < width) column = p.columns - width;
        gs_matrix panel = {AT(p.right, 0, column), p.right.row_stride, p.right.column_stride};
        if (panel.column_stride != 1 || width < pitch || p.rows > FEW_ROWS)
            panel = SIZED(pack)(packed, pitch, panel, p.depth, width);
        if (vectors == 1)
            SIZED(multiply_panel)(&p, panel, column, 1);
        else if (vectors == 2 && PANEL > 2)
            SIZED(multiply_panel)(&p, panel, column, 2);
        else
            SIZED(multiply_whole_panel)(&p, panel, column);
    }
}
