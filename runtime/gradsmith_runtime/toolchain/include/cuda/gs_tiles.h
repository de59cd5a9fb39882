/* Tiles in a block's shared memory, and their matrix products. loops/gpu.py sets the same sizes. */
#ifndef GS_TILES_H
#define GS_TILES_H

#include "gs_scalars.h"
#include "gs_sums.h"

#define GS_TILE 2048 /* elements */
#define GS_SHORT_SIDE 32
#define GS_LONG_SIDE 64
#define GS_DEPTH 32
/* Both operands of a product. With an odd pitch, threads meet in no bank either way. */
#define GS_PANELS ((GS_SHORT_SIDE + GS_LONG_SIDE) * (GS_DEPTH + 1))

GS_INLINE int64_t gs_tile_length(int64_t length, int64_t most) {
    return gs_maximum_int(gs_minimum_int(length, most), 1);
}

/* The panels come first. Then come the tiles that are still in use, of T and of 8-byte items. */
template <class E> GS_INLINE E *gs_tile_memory(int reals_before, int wides_before, int64_t size) {
    if (size > GS_TILE) gs_trap();
    return (E *)(gs_shared + (GS_PANELS + reals_before * GS_TILE) * sizeof(T) + wides_before * GS_TILE * 8);
}

#if GS_IS_FLOAT

struct gs_matrix {
    const T *data;
    int64_t row_stride, column_stride;
    bool is_masked; /* if so, each -0.0 is a term left out */
};

/* A sum of matrix products. The threads form a square, and each holds a few of its elements. */
struct gs_contraction {
    enum { SQUARE = 16, DOWN = GS_SHORT_SIDE / SQUARE, ACROSS = GS_LONG_SIDE / SQUARE, PITCH = GS_DEPTH + 1 };
    T *result;
    int rows, columns, products = 0;
    bool is_transposed; /* so that the rows are the short side */
    T run[DOWN][ACROSS] = {};
    double runs[DOWN][ACROSS] = {};

    GS_METHOD gs_contraction(T *first, int64_t height, int64_t width) : result(first), is_transposed(height > width) {
        if (gs_minimum_int(height, width) > GS_SHORT_SIDE || gs_maximum_int(height, width) > GS_LONG_SIDE) gs_trap();
        rows = is_transposed ? width : height, columns = is_transposed ? height : width;
    }

    /* Neighbouring threads read neighbouring elements, whichever way those lie. */
    GS_METHOD static void fill(T *panel, int side, gs_matrix from, int lines, int depth) {
        for (int k = gs_thread(); k < side * GS_DEPTH; k += GS_THREADS) {
            int line = from.column_stride == 1 ? k / GS_DEPTH : k % side;
            int term = from.column_stride == 1 ? k % GS_DEPTH : k / side;
            if (term < depth)
                panel[line * PITCH + term] = line < lines ? from.data[line * from.row_stride + term * from.column_stride] : 0;
        }
    }

    GS_METHOD static bool is_left_out(bool is_masked, T x) { return is_masked && ((gs_bits)V(x)).x == GS_SIGN_BIT; }

    template <bool has_mask> GS_METHOD void add(const T *a, const T *b, int depth, bool a_is_masked, bool b_is_masked) {
        a += gs_thread() / SQUARE * PITCH, b += gs_thread() % SQUARE * PITCH;
        for (int term = 0; term < depth; term++)
            _Pragma("unroll") for (int i = 0; i < DOWN; i++)
                _Pragma("unroll") for (int j = 0; j < ACROSS; j++) {
                    T x = a[i * SQUARE * PITCH + term], y = b[j * SQUARE * PITCH + term];
                    if (!has_mask || !(is_left_out(a_is_masked, x) || is_left_out(b_is_masked, y)))
                        run[i][j] = GS_LIBM(fma)(x, y, run[i][j]);
                }
    }

    GS_METHOD void multiply(gs_matrix left, gs_matrix right, int64_t depth) {
        if (depth > GS_DEPTH) gs_trap();
        right = {right.data, right.column_stride, right.row_stride, right.is_masked};
        const gs_matrix a = is_transposed ? right : left, b = is_transposed ? left : right;
        T *const a_panel = (T *)gs_shared, *const b_panel = a_panel + GS_SHORT_SIDE * PITCH;
        fill(a_panel, GS_SHORT_SIDE, a, rows, depth);
        fill(b_panel, GS_LONG_SIDE, b, columns, depth);
        gs_barrier();
        if (a.is_masked || b.is_masked)
            add<true>(a_panel, b_panel, depth, a.is_masked, b.is_masked);
        else
            add<false>(a_panel, b_panel, depth, false, false);
        gs_barrier();
        if (++products % (GS_RUN / GS_DEPTH)) return;
        _Pragma("unroll") for (int i = 0; i < DOWN; i++)
            _Pragma("unroll") for (int j = 0; j < ACROSS; j++) runs[i][j] += run[i][j], run[i][j] = 0;
    }

    GS_METHOD void close() {
        _Pragma("unroll") for (int i = 0; i < DOWN; i++)
            _Pragma("unroll") for (int j = 0; j < ACROSS; j++) {
                int row = gs_thread() / SQUARE + i * SQUARE, column = gs_thread() % SQUARE + j * SQUARE;
                if (row < rows && column < columns)
                    result[is_transposed ? column * rows + row : row * columns + column] = (T)(runs[i][j] + run[i][j]);
            }
        gs_barrier();
    }
};

#endif

#endif
