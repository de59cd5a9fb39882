/* Exposes each vector function as apply_<name>(x, y, out, count), for whole vectors. */
#include "gs_math.h"

#define APPLY(name, expression)                                              \
    void apply_##name(const T *xs, const T *ys, T *out, int64_t count) {     \
        for (int64_t start = 0; start < count; start += GS_LANES) {          \
            V x = gs_load(xs + start), y = gs_load(ys + start);              \
            (void)y;                                                         \
            gs_store(out + start, expression);                               \
        }                                                                    \
    }
#define UNARY(name) APPLY(name, gs_##name(x))
#define BINARY(name) APPLY(name, gs_##name(x, y))

const int lanes = GS_LANES;

APPLY(splat, gs_splat(x[0]))
APPLY(where_any_less, gs_where(gs_splat_mask(2 * gs_any(x < y)), x, y))
UNARY(abs)
UNARY(sign)
UNARY(floor)
UNARY(ceil)
UNARY(trunc)
UNARY(round)
BINARY(minimum)
BINARY(maximum)
BINARY(floor_divide)
BINARY(remainder)
BINARY(pow)

#if GS_IS_FLOAT
UNARY(sqrt)
UNARY(rsqrt)
UNARY(exp)
UNARY(expm1)
UNARY(log)
UNARY(log1p)
UNARY(log2)
UNARY(log10)
UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(asin)
UNARY(acos)
UNARY(atan)
UNARY(sinh)
UNARY(cosh)
UNARY(asinh)
UNARY(acosh)
UNARY(atanh)
UNARY(erfc)
UNARY(lgamma)
UNARY(digamma)
UNARY(erfinv)
UNARY(log_ndtr)
UNARY(i0e)
UNARY(i1e)
UNARY(sinc)
BINARY(polygamma)
BINARY(xlogy)
BINARY(copysign)
BINARY(atan2)
BINARY(hypot)
BINARY(logaddexp)
APPLY(sigmoid, gs_sigmoid(x, gs_decay(x)))
APPLY(softplus, gs_softplus(x, gs_decay(x)))
APPLY(tanh, gs_tanh(x, gs_drop(2 * x)))
APPLY(erf, gs_erf(x, gs_decay(x * x)))
#endif
