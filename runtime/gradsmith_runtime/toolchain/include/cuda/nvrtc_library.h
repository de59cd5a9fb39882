/* NVRTC has no C library. This is what our headers need of it, under each name that they include. */
#ifndef GS_NVRTC_LIBRARY_H
#define GS_NVRTC_LIBRARY_H

typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

#define INT32_MIN (-0x7fffffff - 1)
#define UINT32_MAX 0xffffffffu
#define INT64_MAX 0x7fffffffffffffffll
#define INT64_MIN (-INT64_MAX - 1)

#endif
