/* float16 and bfloat16, which arrays may hold but no kernel computes in. Rounding is to nearest. */
#ifndef GS_HALVES_H
#define GS_HALVES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t gs_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float gs_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float gs_from_bfloat16(uint16_t half) { return gs_bits_float((uint32_t)half << 16); }

static inline uint16_t gs_to_bfloat16(float value) {
    uint32_t bits = gs_float_bits(value), rounded = bits + 0x7fff + (bits >> 16 & 1);
    /* Rounding could carry a NaN's fraction into its sign. */
    return (uint16_t)((value != value ? UINT32_MAX : rounded) >> 16);
}

static inline float gs_from_float16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, size = half & 0x7fff;
    uint32_t normal = (size << 13) + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    return gs_bits_float(sign | (size < 0x400 ? gs_float_bits((float)size * 0x1p-24f) : normal));
}

static inline uint16_t gs_to_float16(float value) {
    uint32_t bits = gs_float_bits(value), size = bits & 0x7fffffff;
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    /* Beside 0.5, a float's last place is that of a subnormal half. */
    uint32_t subnormal = gs_float_bits(gs_bits_float(size) + 0.5f) - gs_float_bits(0.5f);
    uint32_t finite = size < 113u << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return (uint16_t)((bits >> 16 & 0x8000) | (size > 0x7f800000 ? 0x7e00 : finite));
}

/* Contiguous runs. */
void gs_widen_halves(float *to, const uint16_t *from, int64_t count, bool is_bfloat16);
void gs_narrow_to_halves(uint16_t *to, const float *from, int64_t count, bool is_bfloat16);

#endif
