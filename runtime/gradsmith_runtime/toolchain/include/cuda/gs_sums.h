/* One thread's running sum, which keeps the accuracy of the CPU's. */
#ifndef GS_SUMS_H
#define GS_SUMS_H

#include "gs_vector.h"

/* This many terms are added in float32, and those sums in double, which many GPUs are slow at. */
#define GS_RUN 128

struct gs_sum_total {
    V run = 0;
#if defined(GS_FLOAT32)
    int count = 0;
    double runs = 0;

    GS_METHOD void add(V x) {
        run += x;
        if (++count == GS_RUN) runs += run.x, run = 0, count = 0;
    }
    GS_METHOD void scale(V factor) { run *= factor, runs *= factor.x; }
    GS_METHOD V result() const { return (T)(runs + run.x); }
#else
    GS_METHOD void add(V x) { run += x; }
    GS_METHOD void scale(V factor) { run *= factor; }
    GS_METHOD V result() const { return run; }
#endif
};

#endif
