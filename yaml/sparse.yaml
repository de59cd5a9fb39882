# The kernels of SelectedRows. Callers check rows and report one that is out of range; the kernels
# skip it all the same, so that no call can write out of bounds.

# `order` sorts the rows, so each row's repeats come together, and can be added in double precision.
# A row belongs to the part in which its first repeat lies.
- op: _add_rows
  args: (Tensor<int64> rows, Tensor<int64> order, Tensor value, int height)
  dtypes: [float32, float64, int32, int64]
  layout: (n), (n), (n, width) -> (height, width)
  split: n
  c: |
    typedef __typeof__(_Generic((T)0, float: 0.0, default: (T)0)) Wide;
    enum { BLOCK = 256 };
    for (int64_t first = n_begin, end; first < n_end; first = end) {
        int64_t row = rows[order[first]];
        for (end = first + 1; end < n && rows[order[end]] == row;) end++;
        if (row < 0 || row >= height || (first && rows[order[first - 1]] == row)) continue;
        for (int64_t left = 0; left < width; left += BLOCK) {
            int64_t count = width - left < BLOCK ? width - left : BLOCK;
            Wide total[BLOCK];
            for (int64_t j = 0; j < count; j++) total[j] = value[order[first] * width + left + j];
            for (int64_t i = first + 1; i < end; i++)
                for (int64_t j = 0; j < count; j++) total[j] += value[order[i] * width + left + j];
            for (int64_t j = 0; j < count; j++) out[row * width + left + j] = (T)total[j];
        }
    }
  backward: add_rows_grad

- backward_op: add_rows_grad
  forward: _add_rows (Tensor rows, Tensor order, Tensor value, int height) -> Tensor(out)
  args: (Tensor rows, Tensor out_grad)
  output: Tensor(value_grad)
  invoke: _take_rows(rows, out_grad)

# Rows of a large table are far apart, so the loops ask for those a few iterations ahead.
- op: _take_rows
  args: (Tensor<int64> rows, Tensor table)
  dtypes: [float32, float64]
  layout: (n), (height, width) -> (n, width)
  split: n
  c: |
    enum { AHEAD = 12, LINE = 64 / sizeof(T) };
    for (int64_t i = n_begin; i < n_end; i++) {
        if (i + AHEAD < n_end && (uint64_t)rows[i + AHEAD] < (uint64_t)height)
            for (int64_t j = 0; j < width && j <= 8 * LINE; j += LINE)
                __builtin_prefetch(table + rows[i + AHEAD] * width + j);
        if (rows[i] < 0 || rows[i] >= height) continue;
        for (int64_t j = 0; j < width; j++) out[i * width + j] = table[rows[i] * width + j];
    }
  backward: take_rows_grad

- backward_op: take_rows_grad
  forward: _take_rows (Tensor<int64> rows, Tensor table) -> Tensor(out)
  args: (Tensor rows, Tensor table, Tensor out_grad)
  output: Tensor(table_grad)
  no_need_buffer: table
  invoke: _add_rows(rows, _rank_rows(rows)[3], out_grad, table.shape[0])

# The first `count` of `distinct` are the rows, sorted and unique; `ranks` says where each went,
# and `order` lists their positions, sorted by row and then by position.
- op: _rank_rows
  args: (Tensor<int64> rows)
  output: >-
    Tensor<int64>(ranks), Tensor<int64>(distinct), Tensor<int64>(count), Tensor<int64>(order),
    Tensor<int64>(scratch)
  intermediate: scratch
  dtypes: [int64]
  layout: (n) -> (n), (n), (), (n), (n)
  c: |
    /* A radix sort of the positions, by only as many digits as the largest row has. */
    enum { BITS = 11, BUCKETS = 1 << BITS };
    uint64_t used = 0;
    for (int64_t i = 0; i < n; i++) order[i] = i, used |= (uint64_t)rows[i];
    for (int shift = 0; shift < 64 && used >> shift; shift += BITS) {
        int64_t starts[BUCKETS + 1] = {0};
        for (int64_t i = 0; i < n; i++) starts[(rows[i] >> shift & (BUCKETS - 1)) + 1]++;
        for (int digit = 0; digit < BUCKETS; digit++) starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < n; i++)
            scratch[starts[rows[order[i]] >> shift & (BUCKETS - 1)]++] = order[i];
        memcpy(order, scratch, n * sizeof *order);
    }
    for (int64_t i = 0; i < n; i++) {
        if (i == 0 || rows[order[i]] != rows[order[i - 1]]) distinct[count[0]++] = rows[order[i]];
        ranks[order[i]] = count[0] - 1;
    }

# No row may be repeated, since threads share them out.
- op: _update_rows_
  args: (Tensor target, Tensor<int64> rows, Tensor value, int how)
  dtypes: [float32, float64, int32, int64]
  layout: (height, width), (n), (n, width) -> (height, width)
  split: n
  updates: (target -> out)
  inplace: (target -> out)
  c: |
    enum { ASSIGN, ADD, SUB, MUL, DIV, AHEAD = 12, LINE = 64 / sizeof(T) };
    for (int64_t i = n_begin; i < n_end; i++) {
        if (i + AHEAD < n_end && (uint64_t)rows[i + AHEAD] < (uint64_t)height)
            for (int64_t j = 0; j < width && j <= 8 * LINE; j += LINE)
                __builtin_prefetch(out + rows[i + AHEAD] * width + j, 1);
        if (rows[i] < 0 || rows[i] >= height) continue;
        T *row = out + rows[i] * width;
        const T *by = value + i * width;
        if (how == ASSIGN) for (int64_t j = 0; j < width; j++) row[j] = by[j];
        if (how == ADD) for (int64_t j = 0; j < width; j++) row[j] += by[j];
        if (how == SUB) for (int64_t j = 0; j < width; j++) row[j] -= by[j];
        if (how == MUL) for (int64_t j = 0; j < width; j++) row[j] *= by[j];
    #if defined(GS_FLOAT32) || defined(GS_FLOAT64)
        if (how == DIV) for (int64_t j = 0; j < width; j++) row[j] /= by[j];
    #endif
    }
