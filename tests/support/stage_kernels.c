/* Indexed kernels written by hand against gs_stages.h, to test the runtime without the generator. */
#include "gs_stages.h"
#include "gs_variant.h"

#if defined(GS_FLOAT32)
typedef float T;
#else
typedef double T;
#endif

#define ARRAY(Type, k) ((Type *)frame->arrays[k])
#define INTEGER(k) (frame->attributes[k].integer)
#define FOR_PART(i, length) \
    for (int64_t i = (length) * part / parts; i < (length) * (part + 1) / parts; i++)
#define STAGE(name) static void name(gs_frame *frame, int64_t part, int64_t parts)
#define SLOT(name, role, dtype, argument, rank, core) \
    {name, role, GS_PER_ELEMENT, dtype, GS_STORE, argument, rank, core}
#define COUNT(items) (int)(sizeof items / sizeof *items)
#define KERNEL(kernel, letters, inputs)                                                            \
    const gs_kernel GS_VARIANT(kernel) = {                                                         \
        .name = #kernel, .op = #kernel, .dtype = GS_VARIANT_DTYPE, .attributes = letters,          \
        .attribute_count = sizeof letters - 1, .input_count = inputs,                              \
        .result_count = COUNT(kernel##_slots) - inputs, .slot_count = COUNT(kernel##_slots),       \
        .slots = kernel##_slots, .length_count = 2, .lengths = lengths, .split = -1,               \
        .program = &kernel##_program}

/* The first two attributes of every kernel are its lengths. */
static const gs_length lengths[] = {{"N", -1, 0}, {"M", -1, 1}};
static const int by_n[] = {0}, by_m[] = {1}, by_n_m[] = {0, 1};

/* out[m] = (x * w + bias)[picks[m]], and `parts` tells how its last stage was cut. The tests choose
 * what each stage claims to cost, and how much memory it asks for. */
enum { N, M, WORK, LEAST_PARTS, MOST_PARTS, STORED_BYTES, SCRATCH_BYTES };
enum { X, W, BIAS, PICKS, OUT, PARTS, SCALED };

static void plan_as_told(const gs_scalar *attributes, gs_effort *efforts, int count) {
    for (int k = 0; k < count; k++)
        efforts[k] = (gs_effort){attributes[WORK].real, attributes[LEAST_PARTS].integer,
                                 attributes[MOST_PARTS].integer};
}

STAGE(check_lengths) {
    if (INTEGER(M) == 13) frame->services->fail(frame, 1, 0, 0);
}

STAGE(check_picks) {
    FOR_PART(m, INTEGER(M))
        if ((uint64_t)ARRAY(int64_t, PICKS)[m] >= (uint64_t)INTEGER(N))
            return frame->services->fail(frame, 0, ARRAY(int64_t, PICKS)[m], INTEGER(N));
}

STAGE(scale) {
    int64_t bytes = INTEGER(SCRATCH_BYTES) + INTEGER(N) * sizeof(T);
    T *products = frame->services->scratch(frame, 0, bytes);
    if (!products || (uintptr_t)products % 64) return;
    FOR_PART(n, INTEGER(N)) products[n] = ARRAY(T, X)[n] * ARRAY(T, W)[n];
    FOR_PART(n, INTEGER(N)) ARRAY(T, SCALED)[n] = products[n] + ARRAY(T, BIAS)[n];
}

STAGE(pick) {
    if (part == 0) *ARRAY(int64_t, PARTS) = parts;
    FOR_PART(m, INTEGER(M)) {
        uint64_t n = ARRAY(int64_t, PICKS)[m];
        ARRAY(T, OUT)[m] = n < (uint64_t)INTEGER(N) ? ARRAY(T, SCALED)[n] : __builtin_nan("");
    }
}

static void plan_picked(const gs_scalar *attributes, int64_t *stored_bytes, gs_effort *efforts) {
    stored_bytes[0] = attributes[STORED_BYTES].integer + attributes[N].integer * sizeof(T);
    plan_as_told(attributes, efforts, 4);
}

static const gs_slot picked_slots[] = {
    SLOT("x", GS_INPUT, GS_T_DATA, 0, 1, by_n),
    SLOT("w", GS_INPUT, GS_T_DATA, 0, 1, by_n),
    SLOT("bias", GS_INPUT, GS_T_DATA, 0, 1, by_n),
    SLOT("picks", GS_INPUT, GS_INT64_DATA, 0, 1, by_m),
    SLOT("out", GS_OUTPUT, GS_T_DATA, 0, 1, by_m),
    SLOT("parts", GS_STATISTIC, GS_INT64_DATA, 0, 0, 0)};
static const gs_stage picked_stages[] = {
    {check_picks, 0, true}, {check_lengths, 0, true, true}, {scale}, {pick}};
static const gs_fault faults[] = {{"x[%lld] is out of range for a length of %lld", true},
                                  {"M must not be 13, or 100%s", false}};
static const gs_program picked_program = {4, 1, 1, picked_stages, (const uint64_t[]){0}, faults, plan_picked};
KERNEL(picked, "iiriiii", 4);

/* The gradients of x * w + bias, whose tensors are (x, unused, w, bias). Only that of w has the
 * stored array. No stage looks whether its gradient is wanted. */
enum { SEED = 2, X_GRAD, W_GRAD, BIAS_GRAD, KEPT };

STAGE(by_x) { FOR_PART(n, INTEGER(N)) ARRAY(T, X_GRAD)[n] = ARRAY(T, SEED)[n] * ARRAY(T, W)[n]; }
STAGE(keep) { FOR_PART(n, INTEGER(N)) ARRAY(T, KEPT)[INTEGER(N) - 1 - n] = ARRAY(T, SEED)[n] * ARRAY(T, X)[n]; }
STAGE(by_w) { FOR_PART(n, INTEGER(N)) ARRAY(T, W_GRAD)[n] = ARRAY(T, KEPT)[INTEGER(N) - 1 - n]; }
STAGE(by_bias) { FOR_PART(n, INTEGER(N)) ARRAY(T, BIAS_GRAD)[n] = ARRAY(T, SEED)[n]; }

static const gs_slot slopes_slots[] = {
    SLOT("x", GS_INPUT, GS_T_DATA, 0, 1, by_n),
    SLOT("w", GS_INPUT, GS_T_DATA, 0, 1, by_n),
    SLOT("seed", GS_INPUT, GS_T_DATA, 0, 1, by_n),
    SLOT("x_grad", GS_GRADIENT, GS_T_DATA, 0, 1, by_n),
    SLOT("w_grad", GS_GRADIENT, GS_T_DATA, 2, 1, by_n),
    SLOT("bias_grad", GS_GRADIENT, GS_T_DATA, 3, 1, by_n)};
static const gs_stage slopes_stages[] = {{by_x, 1}, {keep, 4}, {by_w, 4}, {by_bias, 8}};
static const gs_program slopes_program = {4, 1, 0, slopes_stages, (const uint64_t[]){4}, 0, plan_picked};
KERNEL(slopes, "iiriiii", 3);

/* The last element of x. Each part first counts to M, to take time. */
STAGE(take_last) {
    for (volatile int64_t count = 0; count < INTEGER(M); count++) continue;
    if (part == 0) *ARRAY(T, 1) = ARRAY(T, X)[INTEGER(N) - 1];
}

static void plan_last(const gs_scalar *attributes, int64_t *stored_bytes, gs_effort *efforts) {
    plan_as_told(attributes, efforts, 1);
}

static const gs_slot last_slots[] = {SLOT("x", GS_INPUT, GS_T_DATA, 0, 1, by_n),
                                     SLOT("out", GS_OUTPUT, GS_T_DATA, 0, 0, 0)};
static const gs_program last_program = {1, 0, 0, (const gs_stage[]){{take_last}}, 0, 0, plan_last};
KERNEL(last, "iirii", 1);

static void plan_one_part(const gs_scalar *attributes, int64_t *stored_bytes, gs_effort *efforts) {
    efforts[0] = (gs_effort){1, 1, 1};
}

/* Takes the depth, and then for each matrix its address, its strides and whether it is masked. */
STAGE(multiply) {
    gs_product product = {frame->arrays[0],
                          {(void *)INTEGER(3), INTEGER(4), INTEGER(5)},
                          {(void *)INTEGER(7), INTEGER(8), INTEGER(9)},
                          INTEGER(N), INTEGER(M), INTEGER(2), INTEGER(6), INTEGER(10)};
    frame->services->multiply(frame, &product);
}

static const gs_slot product_slots[] = {SLOT("out", GS_OUTPUT, GS_T_DATA, 0, 2, by_n_m)};
static const gs_program product_program = {1, 0, 0, (const gs_stage[]){{multiply}}, 0, 0, plan_one_part};
KERNEL(product, "iiiiiiiiiii", 0);

/* The positions of the M smallest keys, which are the bits of reals unless an attribute says not. */
STAGE(sort) {
    gs_term *terms = frame->services->scratch(frame, 0, INTEGER(N) * sizeof *terms);
    if (!terms) return;
    for (int64_t n = 0; n < INTEGER(N); n++)
        terms[INTEGER(N) - 1 - n] = (gs_term){{.integer = ARRAY(int64_t, 0)[n]}, n - 3};
    frame->services->sort(terms, INTEGER(N), INTEGER(M), INTEGER(2));
    for (int64_t m = 0; m < INTEGER(M); m++) ARRAY(int64_t, 1)[m] = terms[m].position + 3;
}

static const gs_slot smallest_slots[] = {SLOT("keys", GS_INPUT, GS_INT64_DATA, 0, 1, by_n),
                                         SLOT("out", GS_OUTPUT, GS_INT64_DATA, 0, 1, by_m)};
static const gs_program smallest_program = {1, 0, 1, (const gs_stage[]){{sort}}, 0, 0, plan_one_part};
KERNEL(smallest, "iii", 1);
