#include "watch.h"

/* Asking takes the GIL, for which a busy Python thread can make us wait 5 ms. */
#define NANOSECONDS_PER_QUESTION 50000000
/* The clock costs more than the smallest blocks, so it is read less often while they are short. */
#define SHORT_NANOSECONDS 20000
#define MOST_CHECKS_PER_READING 32

void gs_read_clock(gs_watch *watch) {
    int64_t now = gs_nanoseconds();
    if (!watch->checks_per_reading) watch->asked_at = now;
    if (!watch->checks_per_reading || now - watch->read_at > SHORT_NANOSECONDS)
        watch->checks_per_reading = 1;
    else if (watch->checks_per_reading < MOST_CHECKS_PER_READING)
        watch->checks_per_reading *= 2;
    watch->checks_left = watch->checks_per_reading;
    watch->read_at = now;
    if (now - watch->asked_at < NANOSECONDS_PER_QUESTION || watch->stopped) return;
    watch->stopped = watch->wants_stop(watch);
    watch->asked_at = gs_nanoseconds();
}
