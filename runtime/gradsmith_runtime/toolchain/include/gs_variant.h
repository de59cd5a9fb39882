/* Each op's file is compiled once for each dtype, which one of GS_FLOAT32, ... names. */
#ifndef GS_VARIANT_H
#define GS_VARIANT_H

#include "gs_kernel.h"

#if defined(GS_FLOAT32)
#define GS_VARIANT(name) name##_float32
#define GS_VARIANT_DTYPE GS_FLOAT32_DATA
#elif defined(GS_FLOAT64)
#define GS_VARIANT(name) name##_float64
#define GS_VARIANT_DTYPE GS_FLOAT64_DATA
#elif defined(GS_INT32)
#define GS_VARIANT(name) name##_int32
#define GS_VARIANT_DTYPE GS_INT32_DATA
#elif defined(GS_INT64)
#define GS_VARIANT(name) name##_int64
#define GS_VARIANT_DTYPE GS_INT64_DATA
#else
#define GS_VARIANT(name) name##_bool
#define GS_VARIANT_DTYPE GS_BOOL_DATA
#endif

#endif
