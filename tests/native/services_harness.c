/* Checks products and sorting against plain loops, in arrays with no room to spare.
 * It includes their sources, to reach both vector widths and the sort of last resort. */
#include <math.h>
#include <stdio.h>

#include "product.c"
#include "sort.c"

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)
#define PICK(items) items[rand() % (sizeof items / sizeof *items)]

static _Alignas(64) char packed[GS_PACKED_BYTES];

static double get(const void *data, int64_t at, int item) {
    return item == 4 ? ((const float *)data)[at] : ((const double *)data)[at];
}

static gs_matrix random_matrix(int64_t rows, int64_t columns, int item, char **memory) {
    int64_t strides[][2] = {{columns, 1}, {columns, 1},  {1, rows},      {1, rows}, {1, 512},
                            {512, 1},     {-columns, 1}, {2, -2 * rows}, {0, 1},    {1, 0}};
    int64_t *picked = PICK(strides);
    int64_t down = gs_max(0, rows - 1) * picked[0], across = gs_max(0, columns - 1) * picked[1];
    int64_t size = rows && columns ? llabs(down) + llabs(across) + 1 : 0;
    *memory = malloc(size * item);
    char *data = *memory - (size ? gs_min(0, down) + gs_min(0, across) : 0) * item;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            int64_t at = i * picked[0] + j * picked[1];
            double value = rand() / (RAND_MAX / 2.0) - 1;
            if (item == 4) ((float *)data)[at] = value;
            if (item == 8) ((double *)data)[at] = value;
        }
    return (gs_matrix){data, picked[0], picked[1]};
}

static void check_product(int64_t rows, int64_t columns, int64_t depth, int item) {
    char *left, *right, *narrow = malloc(rows * columns * item);
    gs_product p = {malloc(rows * columns * item), random_matrix(rows, depth, item, &left),
                    random_matrix(depth, columns, item, &right), rows, columns, depth, rand() % 2};
    gs_multiply(item == 4 ? GS_FLOAT32_DATA : GS_FLOAT64_DATA, &p, packed);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            double total = 0;
            for (int64_t k = 0; k < depth; k++)
                total += get(p.left.data, i * p.left.row_stride + k * p.left.column_stride, item) *
                         get(p.right.data, k * p.right.row_stride + j * p.right.column_stride, item);
            double error = fabs(get(p.result, i * columns + j, item) - total);
            CHECK(error <= depth * (item == 4 ? 1e-5 : 1e-13));
        }
    gs_product again = p;
    again.result = narrow;
    if (item == 4) multiply_float(&again, (float *)packed, false);
    if (item == 8) multiply_double(&again, (double *)packed, false);
    CHECK(memcmp(narrow, p.result, rows * columns * item) == 0);
    free(left), free(right), free(narrow), free(p.result);
}

static int compare(const void *first, const void *second) {
    const gs_term *a = first, *b = second;
    if (!isnan(a->key.real) != !isnan(b->key.real)) return isnan(a->key.real) ? 1 : -1;
    if (a->key.real < b->key.real || a->key.real > b->key.real) return a->key.real < b->key.real ? -1 : 1;
    return a->position < b->position ? -1 : a->position > b->position;
}

static void check_sort(int64_t count, int64_t needed, int splits) {
    gs_term *terms = malloc(count * sizeof *terms), *expected = malloc(count * sizeof *terms);
    for (int64_t k = 0; k < count; k++) {
        double keys[] = {NAN, -0.0, 0.0, -INFINITY, rand() % 9, rand(), -rand()};
        expected[k] = terms[k] = (gs_term){{.real = PICK(keys)}, k};
    }
    qsort(expected, count, sizeof *terms, compare);
    sort(terms, count, needed, false, splits);
    CHECK(memcmp(terms, expected, needed * sizeof *terms) == 0);
    free(terms), free(expected);
}

int main(void) {
    static const int sides[] = {0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65, 83};
    for (int item = 4; item <= 8; item += 4) {
        for (int k = 0; k < 1500; k++) check_product(PICK(sides), PICK(sides), PICK(sides), item);
        for (int k = 0; k < 12; k++) check_product(512, 3, 512, item), check_product(2, 512, 512, item);
        check_product(512, 65, 512, item);
    }
    for (int k = 0; k < 2000; k++) {
        int count = rand() % 300;
        check_sort(count, k % 2 ? count : rand() % (count + 1), k % 5);
    }
    return 0;
}
