/* Which of a tile's results are stored past the cache. */
#ifndef GS_STREAMING_H
#define GS_STREAMING_H

#include "driver.h"

/* `writes` are those of the tile. Those that would not gain by GS_STREAMED, or cannot be, get GS_STORED. */
void gs_choose_streamed(const gs_job *job, const gs_pass *pass, const gs_tile *tile, gs_stream *writes);

/* Stores that bypass the cache are not ordered with the others. */
static inline void gs_publish_streamed(const gs_job *job, const gs_operand *operands) {
#if defined(__x86_64__)
    for (int slot = job->kernel->input_count; slot < job->kernel->slot_count; slot++)
        if (operands[slot].bypasses_cache) __builtin_ia32_sfence();
#endif
}

#endif
