#include "services.h"

#include "buffer_pool.h"

static void note_failure(gs_workspace *w, gs_failure failure) {
    if (!w->has_failed) w->has_failed = true, w->failure = failure;
}

static void *scratch(gs_frame *frame, int number, int64_t bytes) {
    gs_workspace *w = (gs_workspace *)frame;
    gs_scratch *held = &w->scratch[number];
    if (held->data && bytes >= 0 && bytes <= held->bytes) return held->data;
    if (held->data) gs_give_buffer(held->data);
    /* Doubling keeps a need that grows from row to row from filling the pool. */
    held->bytes = bytes >= 0 && bytes < 2 * held->bytes ? 2 * held->bytes : bytes;
    if (!(held->data = gs_take_buffer(held->bytes))) note_failure(w, (gs_failure){0});
    return held->data;
}

static bool multiply(gs_frame *frame, const gs_product *product) {
    const gs_kernel *kernel = ((gs_workspace *)frame)->kernel;
    void *packed = scratch(frame, gs_scratch_count(kernel) - 1, GS_PACKED_BYTES);
    if (packed) gs_multiply(kernel->dtype, product, packed);
    return packed;
}

static void fail(gs_frame *frame, int fault, int64_t subscript, int64_t length) {
    gs_workspace *w = (gs_workspace *)frame;
    note_failure(w, (gs_failure){&w->kernel->program->faults[fault], subscript, length});
}

static bool is_stopped(gs_frame *frame) {
    gs_workspace *w = (gs_workspace *)frame;
    if (gs_must_stop(w->watch)) note_failure(w, (gs_failure){0});
    return w->has_failed;
}

void gs_open_workspace(gs_workspace *w, const gs_job *job, const gs_scalar *attributes,
                       char *const *arrays, gs_scratch *held) {
    static const gs_services services = {scratch, multiply, gs_sort, fail, is_stopped};
    *w = (gs_workspace){{arrays, attributes, &services}, job->kernel, job->watch, held};
    for (int k = 0; k < gs_scratch_count(w->kernel); k++) held[k] = (gs_scratch){0};
}

void gs_close_workspace(gs_workspace *w, int task, gs_report *report) {
    for (int k = 0; k < gs_scratch_count(w->kernel); k++)
        if (w->scratch[k].data) gs_give_buffer(w->scratch[k].data);
    if (!w->has_failed) return;
    while (atomic_flag_test_and_set(&report->is_busy)) continue;
    if (task < report->first_failed) {
        report->first_failed = task;
        *report->failure = w->failure;
    }
    atomic_flag_clear(&report->is_busy);
}
