/* Written by tools/fit_coefficients.py; do not edit. Coefficients go from x^0 up. */
#ifndef GS_COEFFICIENTS_H
#define GS_COEFFICIENTS_H

#if defined(GS_FLOAT32)

/* Nearest values. A LOW constant is what its namesake misses. */
#define GS_LN2 (0x1.62e43p-1f)
#define GS_LOG2_E (0x1.715476p+0f)
#define GS_LOG10_E (0x1.bcb7b2p-2f)
#define GS_SQRT_HALF (0x1.6a09e6p-1f)
#define GS_TWO_OVER_PI (0x1.45f306p-1f)
#define GS_HALF_PI (0x1.921fb6p+0f)
#define GS_HALF_PI_LOW (-0x1.777a5cp-25f)
#define GS_TWO_THIRDS (0x1.555556p-1f)
#define GS_TWO_THIRDS_LOW (-0x1.555556p-26f)

/* HIGH is short enough that its product with any exponent is exact. */
#define GS_LN2_HIGH (0x1.62e4p-1f)
#define GS_LN2_LOW (0x1.7f7d1cp-20f)
#define GS_LOG10_2_HIGH (0x1.3442p-2f)
#define GS_LOG10_2_LOW (-0x1.95ec1p-19f)

/* exp is 0 or infinite at the first, and has just overflowed at the second. */
#define GS_EXP_LIMIT (0x1.a8p+6f)
#define GS_EXPM1_LIMIT (0x1.64p+6f)

/* What the fits below assume. */
#define GS_SINH_SPLIT (0x1p+0f)
#define GS_ERF_SPLIT (0x1.cp-1f)
#define GS_ERF_POLE (0x1p+1f)
#define GS_ERFC_LIMIT (0x1.6p+3f)

/* pi/2 in pieces. Without FMA they are short, so that their multiples are exact. */
#if GS_HAS_FMA
#define GS_ANGLE_LIMIT (0x1p+17f)
static const T gs_half_pi_pieces[] = {
    0x1.921fb6p+0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f,
};
#else
#define GS_ANGLE_LIMIT (0x1p+12f)
static const T gs_half_pi_pieces[] = {
    0x1.922p+0f, -0x1.2aep-18f, -0x1.deap-31f,
    0x1.184698p-44f,
};
#endif

/* expm1(r) = r + r^2 P(r), relative error 0.29 * 2^-24 */
static const T gs_exp_terms[] = {
    0x1.fffffep-2f, 0x1.5554bp-3f, 0x1.555674p-5f,
    0x1.1227f4p-7f, 0x1.6bebd6p-10f,
};

/* exp(r) = 1 + r + r^2 / 2 + r^3 P(r), relative error 0.003 * 2^-24 */
static const T gs_pow_exp_terms[] = {
    0x1.555554p-3f, 0x1.5554e6p-5f, 0x1.111332p-7f,
    0x1.6d4e54p-10f, 0x1.9dd646p-13f,
};

/* 2 atanh(s) = 2s + s^3 P(s^2), relative error 0.015 * 2^-24 */
static const T gs_log_terms[] = {
    0x1.55557ap-1f, 0x1.995ebap-2f, 0x1.31e2eap-2f,
};

/* 2 atanh(s) = 2s + s^3 P(s^2), relative error 0.085 * 2^-24 */
static const T gs_unit_log_terms[] = {
    0x1.5555p-1f, 0x1.99d27ap-2f, 0x1.1eb61cp-2f,
    0x1.1ef83ep-2f,
};

/* 2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2), relative error 0.00017 * 2^-24 */
static const T gs_pow_log_terms[] = {
    0x1.999ap-2f, 0x1.24529ap-2f, 0x1.df9cc2p-3f,
};

/* sinh(x) = x + x^3 P(x^2), relative error 0.43 * 2^-24 */
static const T gs_sinh_terms[] = {
    0x1.555598p-3f, 0x1.10f77cp-7f, 0x1.ab3c5cp-13f,
};

/* erf(x) = x + x P(x^2), relative error 0.42 * 2^-24 */
static const T gs_erf_terms[] = {
    0x1.06eba6p-3f, -0x1.81270cp-2f, 0x1.ce211ep-4f,
    -0x1.b6f38ap-6f, 0x1.49c9fcp-8f, -0x1.453aa2p-11f,
};

/* erf(x) = 1 + exp(-x^2) P(1 / (x + GS_ERF_POLE)), relative error 0.4 * 2^-24 */
static const T gs_erf_tail_terms[] = {
    0x1.09ca6p-6f, -0x1.a4f868p-1f, 0x1.bf725ap-2f,
    -0x1.8e47d2p+2f, 0x1.f9e4e2p-1f,
};

/* (1 + 2x) exp(x^2) erfc(x) = 1 + t P(t - 1/2), t = x / (x + GS_ERF_POLE), relative error 0.36 * 2^-24 */
static const T gs_erfc_terms[] = {
    0x1.1ba03ap-1f, -0x1.7a9dc2p+0f, 0x1.a1330ep+0f,
    -0x1.44d9a4p-1f, -0x1.dca518p-2f, 0x1.a8e874p-2f,
    0x1.17c45p-2f, -0x1.af1afp-3f, -0x1.9a948ap-3f,
};

/* sin(x) = x + x^3 P(x^2), relative error 0.079 * 2^-24 */
static const T gs_sin_terms[] = {
    -0x1.555544p-3f, 0x1.1106d4p-7f, -0x1.9920c2p-13f,
};

/* cos(x) = 1 + x^2 P(x^2), relative error 0.064 * 2^-24 */
static const T gs_cos_terms[] = {
    -0x1p-1f, 0x1.55553ap-5f, -0x1.6c0754p-10f,
    0x1.98f224p-16f,
};

/* asin(x) = x + x^3 P(x^2), relative error 0.097 * 2^-24 */
static const T gs_asin_terms[] = {
    0x1.5555c8p-3f, 0x1.3301e4p-4f, 0x1.747e52p-5f,
    0x1.8c2808p-6f, 0x1.596d44p-5f,
};

/* atan(x) = x + x^3 P(x^2), relative error 0.37 * 2^-24 */
static const T gs_atan_terms[] = {
    -0x1.5554dcp-2f, 0x1.9978f4p-3f, -0x1.230ae4p-3f,
    0x1.b4e17p-4f, -0x1.355754p-4f, 0x1.61ff62p-5f,
    -0x1.0c2e0ap-6f, 0x1.7ed63ap-9f,
};

#endif

#if defined(GS_FLOAT64)

/* Nearest values. A LOW constant is what its namesake misses. */
#define GS_LN2 (0x1.62e42fefa39efp-1)
#define GS_LOG2_E (0x1.71547652b82fep+0)
#define GS_LOG10_E (0x1.bcb7b1526e50ep-2)
#define GS_SQRT_HALF (0x1.6a09e667f3bcdp-1)
#define GS_TWO_OVER_PI (0x1.45f306dc9c883p-1)
#define GS_HALF_PI (0x1.921fb54442d18p+0)
#define GS_HALF_PI_LOW (0x1.1a62633145c07p-54)
#define GS_TWO_THIRDS (0x1.5555555555555p-1)
#define GS_TWO_THIRDS_LOW (0x1.5555555555555p-55)

/* HIGH is short enough that its product with any exponent is exact. */
#define GS_LN2_HIGH (0x1.62e42fefa38p-1)
#define GS_LN2_LOW (0x1.ef35793c7673p-45)
#define GS_LOG10_2_HIGH (0x1.34413509f78p-2)
#define GS_LOG10_2_LOW (0x1.fef311f12b358p-46)

/* exp is 0 or infinite at the first, and has just overflowed at the second. */
#define GS_EXP_LIMIT (0x1.758p+9)
#define GS_EXPM1_LIMIT (0x1.63p+9)

/* What the fits below assume. */
#define GS_SINH_SPLIT (0x1p+0)
#define GS_ERF_SPLIT (0x1.cp-1)
#define GS_ERF_POLE (0x1p+1)
#define GS_ERFC_LIMIT (0x1.cp+4)

/* pi/2 in pieces. Without FMA they are short, so that their multiples are exact. */
#if GS_HAS_FMA
#define GS_ANGLE_LIMIT (0x1p+30)
static const T gs_half_pi_pieces[] = {
    0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110,
};
#else
#define GS_ANGLE_LIMIT (0x1p+20)
static const T gs_half_pi_pieces[] = {
    0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
    0x1.b839a252049c1p-104,
};
#endif

/* expm1(r) = r + r^2 P(r), relative error 0.29 * 2^-53 */
static const T gs_exp_terms[] = {
    0x1.0000000000005p-1, 0x1.5555555555539p-3, 0x1.555555555225dp-5,
    0x1.1111111119037p-7, 0x1.6c16c17ef50f5p-10, 0x1.a01a017500ec5p-13,
    0x1.a019a71d9193cp-16, 0x1.71de87e8ca89ap-19, 0x1.28a235c096a87p-22,
    0x1.ae6c5ad816e9fp-26,
};

/* exp(r) = 1 + r + r^2 / 2 + r^3 P(r), relative error 0.0077 * 2^-53 */
static const T gs_pow_exp_terms[] = {
    0x1.555555555555ap-3, 0x1.555555555553p-5, 0x1.111111110ef8p-7,
    0x1.6c16c16c271a8p-10, 0x1.a01a01b284752p-13, 0x1.a01a01521b517p-16,
    0x1.71ddf22874b96p-19, 0x1.27e58d5d2b22p-22, 0x1.af68e2b521d78p-26,
    0x1.1e67065c7fa55p-29,
};

/* 2 atanh(s) = 2s + s^3 P(s^2), relative error 0.016 * 2^-53 */
static const T gs_log_terms[] = {
    0x1.5555555555592p-1, 0x1.999999997fdc3p-2, 0x1.24924941f096ep-2,
    0x1.c71c5209c3146p-3, 0x1.74663ed59dad7p-3, 0x1.39a1bc708af52p-3,
    0x1.2f0553954ca8bp-3,
};

/* 2 atanh(s) = 2s + s^3 P(s^2), relative error 0.032 * 2^-53 */
static const T gs_unit_log_terms[] = {
    0x1.5555555555535p-1, 0x1.99999999a083fp-2, 0x1.2492492085775p-2,
    0x1.c71c741f8e0c9p-3, 0x1.745cb39b17687p-3, 0x1.3b1de32b7aa2cp-3,
    0x1.1067683cbd123p-3, 0x1.efdd888443332p-4, 0x1.559c3ac02d4a6p-4,
    0x1.5c8a68b4c1428p-3,
};

/* 2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2), relative error 0.00015 * 2^-53 */
static const T gs_pow_log_terms[] = {
    0x1.9999999999b3p-2, 0x1.2492492457de4p-2, 0x1.c71c722d59ed7p-3,
    0x1.745ce9e7c5054p-3, 0x1.3b1eeb3a8edf1p-3, 0x1.0f7ffcea95e29p-3,
    0x1.0e41f68d48538p-3,
};

/* sinh(x) = x + x^3 P(x^2), relative error 0.085 * 2^-53 */
static const T gs_sinh_terms[] = {
    0x1.5555555555556p-3, 0x1.11111111110a6p-7, 0x1.a01a01a028996p-13,
    0x1.71de3a465b6f4p-19, 0x1.ae64671adb96cp-26, 0x1.611a563457eb3p-33,
    0x1.b4c75414eaf55p-41,
};

/* erf(x) = x + x P(x^2), relative error 0.27 * 2^-53 */
static const T gs_erf_terms[] = {
    0x1.06eba8214db68p-3, -0x1.812746b03795dp-2, 0x1.ce2f21a03bc91p-4,
    -0x1.b82ce31056888p-6, 0x1.565bccb325e43p-8, -0x1.c02da2a98292ep-11,
    0x1.f9a1177780f6fp-14, -0x1.f4a9ea661f4adp-17, 0x1.b7e52e017d45ep-20,
    -0x1.4f6bc75e7557ep-23, 0x1.674aeb3e2b50bp-27,
};

/* erf(x) = 1 + exp(-x^2) P(1 / (x + GS_ERF_POLE)), relative error 0.13 * 2^-53 */
static const T gs_erf_tail_terms[] = {
    0x1.43dcf8ce8f2c5p-25, -0x1.20e3d8ca1e2c5p-1, -0x1.204986d0ec22bp+0,
    -0x1.02f3505682436p+1, -0x1.18c0005872725p+1, -0x1.04627f36055cp+3,
    0x1.0cb222f7f57e5p+5, -0x1.130041217fcdep+7, 0x1.c87c538b4f3b5p+8,
    -0x1.c546588ab72bap+9, 0x1.08259d8f51d2cp+10, -0x1.5627fccdaf5p+9,
    0x1.81ccf35241ddp+7,
};

/* (1 + 2x) exp(x^2) erfc(x) = 1 + t P(t - 1/2), t = x / (x + GS_ERF_POLE), relative error 0.15 * 2^-53 */
static const T gs_erfc_terms[] = {
    0x1.1ba03889de54ep-1, -0x1.7a9db38f9e6dap+0, 0x1.a133a8600a921p+0,
    -0x1.44e6292ca0853p-1, -0x1.dd15b0d3cb14cp-2, 0x1.aba6f99ec4aacp-2,
    0x1.1ffdbefbda2bdp-2, -0x1.e56ac1b3f214ep-3, -0x1.165f7e33bc4c6p-2,
    0x1.41573213d2aadp-4, 0x1.101ca84bb701ep-2, 0x1.651ee0f229ddcp-4,
    -0x1.7e6626e4064c6p-3, -0x1.c95a8a98ae194p-3, 0x1.0d9d2627d1127p-8,
    0x1.e0e5d74ffd907p-3, 0x1.c070220b2dbbdp-3, -0x1.54d79f89114ffp-5,
    -0x1.3ae63e5569d36p-2, -0x1.1db1b61b5bf1bp-2, 0x1.ec4330c3f7d5bp-4,
    0x1.c635eb0d5e8a5p-2, 0x1.70d4d134db3b3p-3, -0x1.07710edb53437p-2,
    -0x1.a1128c33ef4efp-3,
};

/* sin(x) = x + x^3 P(x^2), relative error 0.079 * 2^-53 */
static const T gs_sin_terms[] = {
    -0x1.5555555555547p-3, 0x1.111111110f52ap-7, -0x1.a01a019ba6917p-13,
    0x1.71de351a1ccecp-19, -0x1.ae5e1c5c47f9ep-26, 0x1.5d7d6e1ac59a6p-33,
};

/* cos(x) = 1 + x^2 P(x^2), relative error 0.057 * 2^-53 */
static const T gs_cos_terms[] = {
    -0x1p-1, 0x1.5555555555535p-5, -0x1.6c16c16c13681p-10,
    0x1.a01a019ac3b36p-16, -0x1.27e4f6e6ffd45p-22, 0x1.1ee9416611ae5p-29,
    -0x1.8f5fda17be2c1p-37,
};

/* asin(x) = x + x^3 P(x^2), relative error 0.15 * 2^-53 */
static const T gs_asin_terms[] = {
    0x1.555555555539p-3, 0x1.333333336e7aap-4, 0x1.6db6db427de83p-5,
    0x1.f1c72c37e0b2cp-6, 0x1.6e89f459e6115p-6, 0x1.1c6be0292d3c2p-6,
    0x1.c6fdde804472fp-7, 0x1.8ec2436cc4cbdp-7, 0x1.abd57a77834dap-8,
    0x1.3ff09365fa6b3p-6, -0x1.09cce4b5867e3p-6, 0x1.056b536f1f0a5p-5,
};

/* atan(x) = x + x^3 P(x^2), relative error 0.53 * 2^-53 */
static const T gs_atan_terms[] = {
    -0x1.555555555544cp-2, 0x1.99999999840f5p-3, -0x1.2492491fa1d47p-3,
    0x1.c71c709e0eab6p-4, -0x1.745d02305b603p-4, 0x1.3b12b2e20eca6p-4,
    -0x1.11089cd0e2d5dp-4, 0x1.e178151d42c22p-5, -0x1.ad32b1df91a1ap-5,
    0x1.7ee3dc5ac6244p-5, -0x1.4f44e50ec7fb8p-5, 0x1.17156cfec99a9p-5,
    -0x1.a7257711dc20bp-6, 0x1.162af9f07c306p-6, -0x1.2cf56d3e99352p-7,
    0x1.f9683bbdb0535p-9, -0x1.3126b7e1548cbp-10, 0x1.d3b463e43f59fp-13,
    -0x1.53dffa3b5d657p-16,
};

#endif

#endif
