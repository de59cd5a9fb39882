/* Evaluates a kernel's layout on given shapes. layouts.py says why shapes do not fit, and the
 * bridges' layouts.py evaluates symbolic ones. */
#include <stdlib.h>

#include "blocks.h"
#include "launch.h"

bool gs_broadcast(gs_launch *l, int ndim, const int64_t *dims) {
    if (ndim > l->ndim) {
        for (int axis = ndim - 1, added = ndim - l->ndim; axis >= 0; axis--) {
            l->dims[axis] = axis < added ? 1 : l->dims[axis - added];
            l->order[axis] = axis;
        }
        l->ndim = ndim;
    }
    int64_t *tail = l->dims + l->ndim - ndim;
    for (int axis = 0; axis < ndim; axis++) {
        if (tail[axis] == 1)
            tail[axis] = dims[axis];
        else if (dims[axis] != 1 && dims[axis] != tail[axis])
            return false;
    }
    return true;
}

bool gs_measure(gs_launch *l, int count) {
    const gs_kernel *kernel = l->kernel;
    for (int k = 0; k < kernel->length_count; k++) {
        int attribute = kernel->lengths[k].attribute;
        l->lengths[k] = attribute < 0 ? kernel->lengths[k].fixed : l->attributes[attribute].integer;
        if (attribute >= 0 && l->lengths[k] < 0) return false;
    }
    for (int k = 0; k < count; k++) {
        const gs_slot *slot = &kernel->slots[k];
        const gs_array *array = &l->arrays[k];
        /* An input with one value for each slice may lack the reduced axes. gs_align checks it. */
        if (!array->data || (slot->level == GS_PER_SLICE && slot->role == GS_INPUT)) continue;
        int outer = array->ndim - slot->rank;
        if (outer < 0 || !gs_broadcast(l, outer, array->dims)) return false;
        for (int axis = 0; axis < slot->rank; axis++) {
            int64_t *length = &l->lengths[slot->core[axis]];
            if (*length < 0) *length = array->dims[outer + axis];
            if (*length != array->dims[outer + axis]) return false;
        }
    }
    /* A length that only an absent tensor has is 0. */
    for (int k = 0; k < kernel->length_count; k++) l->lengths[k] = gs_max(0, l->lengths[k]);
    return true;
}

bool gs_align(const gs_launch *l, int k, int64_t *strides) {
    const gs_slot *slot = &l->kernel->slots[k];
    const gs_array *array = &l->arrays[k];
    int left = array->data ? array->ndim - slot->rank : 0;
    uint32_t dropped = slot->level == GS_PER_SLICE && left < l->ndim ? l->reduced : 0;
    for (int axis = l->ndim - 1; axis >= 0; axis--) {
        strides[axis] = 0;
        if (dropped >> axis & 1 || left == 0) continue;
        int64_t length = array->dims[--left];
        if (length == 1) continue;
        if (length != l->dims[axis]) return false;
        strides[axis] = array->strides[left];
        /* An empty array may have strides of 0, which would pass for broadcasting. */
        if (!strides[axis] && !gs_volume(array->ndim, array->dims)) strides[axis] = 1;
    }
    return left == 0;
}

/* In backward the last input is a saved tensor, if there is one, and not the incoming gradient. */
void gs_follow_inputs(gs_launch *l) {
    for (int k = l->kernel->input_count - 1; k >= 0 && l->ndim > 1 && !gs_takes_slices(l->kernel); k--) {
        int64_t strides[GS_MAX_DIMS];
        int axes[GS_MAX_DIMS], count = 0;
        bool spans = gs_align(l, k, strides);
        for (int axis = 0; axis < l->ndim && spans; axis++) {
            if (l->dims[axis] == 1) continue;
            spans = strides[axis] != 0;
            int place = count++;
            for (; place && llabs(strides[axes[place - 1]]) < llabs(strides[axis]); place--)
                axes[place] = axes[place - 1];
            axes[place] = axis;
        }
        if (!spans) continue;
        for (int axis = 0, next = 0; axis < l->ndim; axis++)
            if (l->dims[axis] != 1) l->order[axis] = axes[next++];
        return;
    }
}

int gs_lay_out(const gs_launch *l, const gs_slot *slot, bool keepdims, int64_t item_bytes,
               int rank, int64_t *dims, int64_t *strides) {
    int position[GS_MAX_DIMS]; /* in the result, of each axis of the launch; negative if it lacks it */
    for (int axis = 0; axis < l->ndim; axis++) {
        bool reduced = slot->level == GS_PER_SLICE && l->reduced >> axis & 1;
        if (slot->role == GS_GRADIENT)
            position[axis] = axis - (l->ndim - rank);
        else if (reduced && slot->role == GS_OUTPUT && !keepdims)
            position[axis] = -1;
        else
            dims[position[axis] = rank++] = reduced ? 1 : l->dims[axis];
    }
    int64_t stride = item_bytes;
    for (int axis = slot->rank - 1; axis >= 0; axis--) {
        dims[rank + axis] = l->lengths[slot->core[axis]];
        strides[rank + axis] = stride;
        stride *= gs_max(1, dims[rank + axis]);
    }
    for (int place = l->ndim - 1; place >= 0; place--) {
        int axis = position[l->order[place]];
        if (axis < 0) continue;
        strides[axis] = stride;
        stride *= gs_max(1, dims[axis]);
    }
    return rank + slot->rank;
}

int64_t gs_row_major(const gs_array *array, int64_t *strides) {
    int64_t bytes = gs_item_bytes(array->dtype);
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        strides[axis] = bytes;
        if (__builtin_mul_overflow(bytes, array->dims[axis], &bytes)) bytes = INT64_MIN;
    }
    return bytes;
}
