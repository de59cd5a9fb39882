/* What a hand-written body can use. With tgmath.h, exp(x) follows the type of x. */
#ifndef GS_BODY_H
#define GS_BODY_H

#include <float.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h>

#include "gs_variant.h"

#undef I
#undef complex

#if defined(GS_FLOAT32)
typedef float T;
#elif defined(GS_FLOAT64)
typedef double T;
#elif defined(GS_INT32)
typedef int32_t T;
#elif defined(GS_INT64)
typedef int64_t T;
#else
typedef bool T;
#endif

#endif
