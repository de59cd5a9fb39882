/* A CPU tells a load from the stores before it by their place within a page. Where a store past the
 * cache lies just ahead of a load by that count, the load waits for memory. With two such streams of
 * stores, that is up to twenty times as slow, and reaches further. */
#include "streaming.h"

#include "blocks.h"

#define PAGE_BYTES 4096
#define CLEARANCE_OF_ONE 192
#define CLEARANCE_OF_SEVERAL 768
/* A costlier pass also loads from the stack. */
#define COSTLIEST_WITHOUT_STACK 24

/* The gap to a row of another pitch drifts, and is small now and then. */
static int64_t gap_between(gs_stream loads, gs_stream stores, int64_t rows) {
    if (rows > 1 && (stores.pitch - loads.pitch) % PAGE_BYTES) return CLEARANCE_OF_ONE;
    return ((uintptr_t)stores.data - (uintptr_t)loads.data - 1) % PAGE_BYTES;
}

/* How far a stream of stores stays ahead of every load. */
static int64_t clearance(const gs_job *job, const gs_pass *pass, const gs_tile *tile, gs_stream stores) {
    int64_t least = pass->cost > COSTLIEST_WITHOUT_STACK ? CLEARANCE_OF_ONE : PAGE_BYTES;
    for (int k = 0; pass->reads[k] >= 0; k++)
        if (!tile->slices_are_rows || job->kernel->slots[pass->reads[k]].level == GS_PER_ELEMENT)
            least = gs_min(least, gap_between(tile->reads[k], stores, tile->rows));
    for (int k = 0; pass->writes[k] >= 0; k++)
        if (tile->writes[k].mode == GS_MERGED)
            least = gs_min(least, gap_between(tile->writes[k], stores, tile->rows));
    return least;
}

void gs_choose_streamed(const gs_job *job, const gs_pass *pass, const gs_tile *tile, gs_stream *writes) {
    int64_t least = PAGE_BYTES, item = gs_item_bytes(job->kernel->dtype);
    for (int k = 0, count = 0; pass->writes[k] >= 0; k++) {
        int64_t edges = (intptr_t)writes[k].data | writes[k].pitch | tile->columns * item;
        if (writes[k].mode != GS_STREAMED) continue;
        int64_t room = gs_min(least, clearance(job, pass, tile, writes[k]));
        if (edges & (job->kernel->lanes * item - 1) || room < (count ? CLEARANCE_OF_SEVERAL : CLEARANCE_OF_ONE))
            writes[k].mode = GS_STORED;
        else
            least = room, count++;
    }
}
