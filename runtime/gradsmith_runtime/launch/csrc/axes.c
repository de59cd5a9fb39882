#include "axes.h"

static void turn_around(gs_operand *operands, int count, int axis, const int64_t *extents) {
    for (gs_operand *operand = operands; operand < operands + count; operand++) {
        if (operand->data) operand->data += (extents[axis] - 1) * operand->strides[axis];
        operand->strides[axis] *= -1;
    }
}

/* Puts the axes in memory order, drops those of length 1, and joins those that lie end to end. */
int64_t gs_merge_axes(gs_job *job, const gs_axes *axes, int64_t (*strides)[GS_MAX_DIMS],
                      gs_operand *operands, int count, int64_t *extents) {
    job->count = 1;
    for (int place = 0; place < axes->ndim; place++) {
        int axis = axes->order[place], last = job->ndim - 1;
        int64_t length = axes->dims[axis];
        uint32_t reduced = axes->reduced >> axis & 1;
        if (length == 1) continue;
        if (reduced) job->count *= length;
        bool joins = last >= 0 && length && extents[last] && (job->reduced >> last & 1) == reduced;
        for (int k = 0; joins && k < count; k++)
            joins = operands[k].strides[last] == strides[k][axis] * length;
        if (!joins) extents[last = job->ndim++] = 1;
        extents[last] *= length;
        job->reduced |= reduced << last;
        for (int k = 0; k < count; k++) operands[k].strides[last] = strides[k][axis];
    }
    if (!job->ndim) {
        extents[job->ndim++] = 1;
        for (int k = 0; k < count; k++) operands[k].strides[0] = 0;
    }
    int64_t volume = gs_volume(job->ndim, extents);
    if (volume && axes->reverse && job->reduced)
        turn_around(operands, count, __builtin_ctz(job->reduced), extents);
    return volume;
}

gs_emptiness gs_settle_empty(const gs_job *job, const gs_axes *axes) {
    const gs_kernel *kernel = job->kernel;
    bool has_slice_output = false, has_extreme = false, has_slices = true;
    for (int axis = 0; axis < axes->ndim; axis++)
        if (axes->dims[axis] == 0 && !(axes->reduced >> axis & 1)) has_slices = false;
    for (const gs_slot *slot = kernel->slots; slot < kernel->slots + kernel->slot_count; slot++) {
        has_slice_output |= slot->role == GS_OUTPUT && slot->level == GS_PER_SLICE;
        has_extreme |= slot->combine == GS_MAX || slot->combine == GS_MIN;
    }
    if (has_slice_output && has_extreme && job->count == 0) return GS_NO_EXTREME;
    return has_slice_output && has_slices ? GS_SLICES_REMAIN : GS_ZEROS_SUFFICE;
}
