/* Circular functions and their inverses. Include gs_math.h, not this. */
#ifndef GS_TRIG_H
#define GS_TRIG_H

#include "gs_polynomial.h"

/* |x| = n pi/2 + r. A kernel that calls several of sin, cos and tan computes this once. */
typedef struct {
    gs_pair r;        /* the low part costs nothing unless it is read */
    V sine, cosine;   /* of r.high */
    gs_bits quadrant; /* n in the low bits */
    V odd;            /* negative where n is odd */
    M huge;           /* beyond the precision of gs_half_pi_pieces */
} gs_angle;

GS_INLINE gs_angle gs_split_angle(V x) {
    V size = gs_abs(x);
    V shifted = gs_fma(size, gs_splat(GS_TWO_OVER_PI), gs_splat(GS_ROUNDER));
    V n = shifted - GS_ROUNDER;
    V r = gs_fma(n, gs_splat(-gs_half_pi_pieces[0]), size), lost = gs_splat(0);
    GS_UNROLL
    for (int index = 1; index < GS_COUNT(gs_half_pi_pieces); index++) {
        V piece = gs_splat(-gs_half_pi_pieces[index]);
        V next = gs_fma(n, piece, r);
        V product = n * piece;
        gs_pair sum = gs_exact_sum(r, product);
        lost += ((sum.high - next) + sum.low) + gs_fma(n, piece, -product);
        r = next;
    }
    V z = r * r;
    return GS_NEW(gs_angle){
        .r = {r, lost},
        .sine = gs_fma(r * z, GS_POLYNOMIAL(gs_sin_terms, z), r),
        .cosine = gs_fma(z, GS_POLYNOMIAL(gs_cos_terms, z), gs_splat(1)),
        .quadrant = (gs_bits)shifted,
        .odd = (V)((gs_bits)shifted << (GS_ELEMENT_BITS - 1)),
        .huge = size > GS_ANGLE_LIMIT,
    };
}

/* The sign bit of a sine in that quadrant. */
GS_INLINE gs_bits gs_quadrant_sign(gs_bits quadrant) {
    return (quadrant << (GS_ELEMENT_BITS - 2)) & GS_SIGN_BIT;
}

/* Defines gs_<name>_of_huge, which replaces the huge lanes of y. */
#define GS_DEFINE_HUGE_ANGLES(name)                                                         \
    static __attribute__((cold, const, noinline, unused)) V gs_##name##_of_huge(V x, V y) { \
        for (int lane = 0; lane < GS_LANES; lane++)                                         \
            if (GS_LIBM(fabs)(x[lane]) > GS_ANGLE_LIMIT) y[lane] = GS_LIBM(name)(x[lane]);  \
        return y;                                                                           \
    }

GS_DEFINE_HUGE_ANGLES(sin)
GS_DEFINE_HUGE_ANGLES(cos)
GS_DEFINE_HUGE_ANGLES(tan)

GS_INLINE V gs_sin(V x) {
    gs_angle angle = gs_split_angle(x);
    V y = gs_where_negative(angle.odd, angle.cosine, angle.sine);
    y = gs_flip_sign(y, gs_quadrant_sign(angle.quadrant) ^ gs_sign_bit(x));
    return gs_any(angle.huge) ? gs_sin_of_huge(x, y) : y;
}

GS_INLINE V gs_cos(V x) {
    gs_angle angle = gs_split_angle(x);
    V y = gs_where_negative(angle.odd, angle.sine, angle.cosine);
    y = gs_flip_sign(y, gs_quadrant_sign(angle.quadrant + 1));
    return gs_any(angle.huge) ? gs_cos_of_huge(x, y) : y;
}

GS_INLINE V gs_tan(V x) {
    gs_angle angle = gs_split_angle(x);
    /* A quotient adds up the errors of both sides, so put back what the reduction lost. */
    V r = angle.r.high, z = r * r;
    V sine = r + gs_fma(r * z, GS_POLYNOMIAL(gs_sin_terms, z), angle.r.low);
    V cosine = 1 + gs_fma(z, GS_POLYNOMIAL(gs_cos_terms, z), -r * angle.r.low);
    V y = gs_where_negative(angle.odd, -cosine, sine) / gs_where_negative(angle.odd, sine, cosine);
    y = gs_flip_sign(y, gs_sign_bit(x));
    return gs_any(angle.huge) ? gs_tan_of_huge(x, y) : y;
}

typedef struct {
    V sine, cosine;
} gs_phase;

/* Of the angle pi x, which is reduced before it is rounded. */
GS_INLINE gs_phase gs_half_turns(V x) {
    V within = x - 2 * gs_round((T)0.5 * x), shifted = (within + within) + GS_ROUNDER;
    V rest = (within + within) - (shifted - GS_ROUNDER);
    V r = gs_fma(rest, gs_splat(GS_HALF_PI), rest * GS_HALF_PI_LOW), z = r * r;
    V sine = gs_fma(r * z, GS_POLYNOMIAL(gs_sin_terms, z), r);
    V cosine = gs_fma(z, GS_POLYNOMIAL(gs_cos_terms, z), gs_splat(1));
    gs_bits quadrant = (gs_bits)shifted;
    V odd = (V)(quadrant << (GS_ELEMENT_BITS - 1));
    return GS_NEW(gs_phase){
        gs_flip_sign(gs_where_negative(odd, cosine, sine), gs_quadrant_sign(quadrant)),
        gs_flip_sign(gs_where_negative(odd, sine, cosine), gs_quadrant_sign(quadrant + 1)),
    };
}

/* pi/2 - angle */
GS_INLINE V gs_complement(V angle) { return (GS_HALF_PI - angle) + GS_HALF_PI_LOW; }

/* pi - angle */
GS_INLINE V gs_supplement(V angle) { return (2 * GS_HALF_PI - angle) + 2 * GS_HALF_PI_LOW; }

/* asin(size) up to 1/2. Beyond, acos(size) = 2 asin(sqrt((1 - size) / 2)). */
GS_INLINE V gs_reduced_asin(V size) {
    M far = size > (T)0.5;
    V z = gs_where(far, (1 - size) * (T)0.5, size * size);
    V s = gs_where(far, gs_sqrt(z), size);
    V angle = gs_fma(s * z, GS_POLYNOMIAL(gs_asin_terms, z), s);
    return gs_where(far, angle + angle, angle);
}

GS_INLINE V gs_asin(V x) {
    V size = gs_abs(x);
    V angle = gs_reduced_asin(size);
    return gs_flip_sign(gs_where(size > (T)0.5, gs_complement(angle), angle), gs_sign_bit(x));
}

GS_INLINE V gs_acos(V x) {
    V size = gs_abs(x);
    V angle = gs_reduced_asin(size);
    return gs_where(size > (T)0.5, gs_where(x < 0, gs_supplement(angle), angle),
                    gs_complement(gs_flip_sign(angle, gs_sign_bit(x))));
}

/* atan(t) for t in [0, 1], or its complement where `steep`. */
GS_INLINE V gs_reduced_atan(V t, M steep) {
    V z = t * t;
    /* Near 1 the even and odd terms cancel, so the largest two go by plain Horner's rule. */
    V series = gs_polynomial(gs_atan_terms + 2, GS_COUNT(gs_atan_terms) - 2, z);
    series = gs_fma(gs_fma(series, z, gs_splat(gs_atan_terms[1])), z, gs_splat(gs_atan_terms[0]));
    V angle = gs_fma(t * z, series, t);
    angle = gs_where(t == 1, gs_splat(GS_HALF_PI / 2), angle);
    return gs_where(steep, gs_complement(angle), angle);
}

GS_INLINE V gs_atan(V x) {
    V size = gs_abs(x);
    M steep = size > 1;
    return gs_flip_sign(gs_reduced_atan(gs_where(steep, 1 / size, size), steep), gs_sign_bit(x));
}

GS_INLINE V gs_atan2(V y, V x) {
    V rise = gs_abs(y), run = gs_abs(x);
    M steep = rise > run;
    V slope = gs_where(steep, run, rise) / gs_where(steep, rise, run);
    /* Two infinities lie on the diagonal, and two zeros on the axis. */
    slope = gs_where(rise == run, gs_zero_where(run == 0, gs_splat(1)), slope);
    V angle = gs_reduced_atan(slope, steep);
    angle = gs_where(gs_copysign(gs_splat(1), x) < 0, gs_supplement(angle), angle);
    return gs_flip_sign(angle, gs_sign_bit(y));
}

#endif
