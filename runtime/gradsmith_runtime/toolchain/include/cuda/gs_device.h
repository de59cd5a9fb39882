/* What kernels use of CUDA. Anywhere else, emulator.c stands in for it. */
#ifndef GS_DEVICE_H
#define GS_DEVICE_H

#include "gs_halves.h"
#include "gs_kernel.h"

#define GS_THREADS 256 /* in every block */
#define GS_WARP 32
#define GS_MOST_AXES 8

#if defined(__CUDACC__)

#define GS_KERNEL(name, ...)                                                                       \
    extern "C" __global__ void __launch_bounds__(GS_THREADS, 1)                                    \
        name(const __grid_constant__ __VA_ARGS__ launch)
#define GS_INLINE static __forceinline__
#define GS_METHOD __forceinline__
#define GS_CALLED static __noinline__

extern __shared__ __align__(16) char gs_shared[];

GS_INLINE int gs_thread() { return threadIdx.x; }
GS_INLINE int64_t gs_block() { return blockIdx.x; }
GS_INLINE void gs_barrier() { __syncthreads(); }
GS_INLINE void gs_trap() { __trap(); }

template <class E> GS_INLINE E gs_exchange(unsigned members, E x, int distance) {
    return __shfl_xor_sync(members, x, distance);
}

GS_INLINE float gs_widen_float16(uint16_t half) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

GS_INLINE uint16_t gs_narrow_to_float16(float x) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}

#else

#include <math.h>

#define GS_KERNEL(name, ...) extern "C" void name(const __VA_ARGS__ &launch)
#define GS_INLINE static inline
#define GS_METHOD inline
#define GS_CALLED static inline

extern "C" {
extern char *gs_shared;
int gs_thread();
int64_t gs_block();
void gs_barrier();
void gs_trap();
uint64_t gs_exchange_bits(unsigned members, uint64_t bits, int distance);
}

template <class E> GS_INLINE E gs_exchange(unsigned members, E x, int distance) {
    uint64_t bits = 0;
    memcpy(&bits, &x, sizeof x);
    bits = gs_exchange_bits(members, bits, distance);
    memcpy(&x, &bits, sizeof x);
    return x;
}

#define gs_widen_float16 gs_from_float16
#define gs_narrow_to_float16 gs_to_float16

#endif

#define GS_ABSENT (-1) /* as a dtype */

/* One element of any dtype. */

template <class E> GS_CALLED E gs_element(const char *from, int dtype) {
    switch (dtype) {
    case GS_BOOL_DATA: return (E)(*from != 0);
    case GS_INT32_DATA: return (E)*(const int32_t *)from;
    case GS_INT64_DATA: return (E)*(const int64_t *)from;
    case GS_FLOAT32_DATA: return (E)*(const float *)from;
    case GS_FLOAT64_DATA: return (E)*(const double *)from;
    case GS_FLOAT16_DATA: return (E)gs_widen_float16(*(const uint16_t *)from);
    case GS_BFLOAT16_DATA: return (E)gs_from_bfloat16(*(const uint16_t *)from);
    default: return 0;
    }
}

/* JAX may store int64 as int32. No error can be raised here, so what does not fit is the lowest. */
#define GS_NARROWED_DATA (GS_BFLOAT16_DATA + 1)

template <class E> GS_CALLED void gs_set_element(char *to, int dtype, E x) {
    switch (dtype) {
    case GS_BOOL_DATA: *to = x != 0; break;
    case GS_INT32_DATA: *(int32_t *)to = (int32_t)x; break;
    case GS_NARROWED_DATA: *(int32_t *)to = (int64_t)x == (int32_t)x ? (int32_t)x : INT32_MIN; break;
    case GS_INT64_DATA: *(int64_t *)to = (int64_t)x; break;
    case GS_FLOAT32_DATA: *(float *)to = (float)x; break;
    case GS_FLOAT64_DATA: *(double *)to = (double)x; break;
    case GS_FLOAT16_DATA: *(uint16_t *)to = gs_narrow_to_float16((float)x); break;
    case GS_BFLOAT16_DATA: *(uint16_t *)to = gs_to_bfloat16((float)x); break;
    }
}

/* Where item `number` lies, in the row-major order of the axes from `first` up to `end`. */
GS_INLINE int64_t gs_offset(const int64_t *extents, const int64_t *strides, int first, int end,
                            int64_t number) {
    int64_t offset = 0;
    _Pragma("unroll 1") for (int axis = end - 1; axis > first; axis--) {
        int64_t above = number / extents[axis];
        offset += (number - above * extents[axis]) * strides[axis];
        number = above;
    }
    return first < end ? offset + number * strides[first] : 0;
}

#endif
