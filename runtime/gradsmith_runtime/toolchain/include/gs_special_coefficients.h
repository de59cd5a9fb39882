/* Written by tools/fit_coefficients.py; do not edit. Coefficients go from x^0 up. */
#ifndef GS_SPECIAL_COEFFICIENTS_H
#define GS_SPECIAL_COEFFICIENTS_H

#if defined(GS_FLOAT32)

/* A LOW constant is what its namesake misses. */
#define GS_HALF_LOG_TWO_PI (0x1.d67f1cp-1f)
#define GS_NORMAL_PEAK (0x1.988454p-2f)
#define GS_DIGAMMA_ROOT (0x1.d8b618p-2f)
#define GS_DIGAMMA_ROOT_LOW (0x1.ab5f2p-27f)
#define GS_BESSEL_SPLIT (0x1p+3f)

/* The terms that polygamma adds one by one, and B(2k) / (2k)! for the rest. */
#define GS_DIRECT_TERMS 5
static const T gs_bernoulli_terms[] = {
    0x1.555556p-4f, -0x1.6c16c2p-10f, 0x1.1566acp-15f,
    -0x1.bbd77ap-21f,
};

/* lgamma(2 + r) = r P(r + 1/4), relative error 0.51 * 2^-24 */
static const T gs_lgamma_terms[] = {
    0x1.59b4fep-2f, 0x1.712e4ap-2f, -0x1.60a126p-4f,
    0x1.ef47fcp-6f, -0x1.98bf9cp-7f, 0x1.6fe11p-8f,
    -0x1.5879d6p-9f, 0x1.498f44p-10f, -0x1.9404dep-11f,
    0x1.d429fcp-12f,
};

/* lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, relative error 0.016 * 2^-24 */
static const T gs_stirling_terms[] = {
    0x1.555552p-4f, -0x1.6be7bp-9f, 0x1.849a3ap-11f,
};

/* digamma(1 + r) = (r - GS_DIGAMMA_ROOT) P(r - 1/2), relative error 0.63 * 2^-24 */
static const T gs_digamma_terms[] = {
    0x1.e6f0ccp-1f, -0x1.b1cb66p-2f, 0x1.ec9f64p-3f,
    -0x1.2fec52p-3f, 0x1.8599dap-4f, -0x1.fc3b46p-5f,
    0x1.427372p-5f, -0x1.a7e4dp-6f, 0x1.87fae2p-6f,
    -0x1.09c4d4p-6f,
};

/* digamma(1 / t) = -log(t) - t / 2 + t^2 P(t - 1/4), relative error 0.12 * 2^-24 */
static const T gs_digamma_tail_terms[] = {
    -0x1.53429cp-4f, 0x1.02631ep-8f, 0x1.ce1f4ep-8f,
    -0x1.a821b4p-9f,
};

/* erfinv(x) = x P(w - 3.125), w = -log(1 - x^2), relative error 0.34 * 2^-24 */
static const T gs_erfinv_terms[] = {
    0x1.a755e8p+0f, 0x1.ebd80cp-3f, -0x1.8b6d32p-8f,
    -0x1.84556cp-11f, 0x1.87bf4ap-13f, -0x1.d21eaap-17f,
    -0x1.75a5bep-20f, 0x1.c9bf0ap-22f, -0x1.9feb44p-26f,
    -0x1.3ec346p-28f, 0x1.5ea27ep-31f,
};

/* erfinv(x) = x P(sqrt(w) - 3.25), relative error 0.59 * 2^-24 */
static const T gs_erfinv_tail_terms[] = {
    0x1.8abcc4p+1f, 0x1.01589ep+0f, 0x1.5fef6p-8f,
    -0x1.ea4fd6p-9f, 0x1.4773p-9f, -0x1.c94088p-10f,
    0x1.ee80e4p-11f, -0x1.ff13bcp-13f,
};

/* erfinv(x) = x P(sqrt(w) - 5), relative error 1 * 2^-24 */
static const T gs_erfinv_end_terms[] = {
    0x1.3664dep+2f, 0x1.02a306p+0f, -0x1.28ce16p-13f,
    -0x1.bed2acp-13f, 0x1.5d6252p-14f, -0x1.77102cp-16f,
};

/* (1 + x) ndtr(-x) exp(x^2 / 2) = P(1/2 - 4 / (x + 4)), relative error 0.65 * 2^-24 */
static const T gs_normal_tail_terms[] = {
    0x1.e361eap-2f, -0x1.8c18dp-3f, 0x1.cac1cep-5f,
    0x1.d48b54p-3f, -0x1.07cedp-1f, 0x1.262086p-1f,
    -0x1.4683dcp-2f, -0x1.54a716p-5f, 0x1.59574cp-3f,
    -0x1.a6e674p-6f, -0x1.d2161p-5f,
};

/* i0(x) = 1 + x^2 P(x^2), relative error 0.36 * 2^-24 */
static const T gs_i0_terms[] = {
    0x1.000002p-2f, 0x1.ffffa6p-7f, 0x1.c7204ep-12f,
    0x1.c6f688p-18f, 0x1.240a8ap-24f, 0x1.fca9e6p-32f,
    0x1.720a6p-39f, 0x1.a66334p-48f, 0x1.06c838p-54f,
};

/* sqrt(x) i0e(x) = P(GS_BESSEL_SPLIT / x - 1/2), relative error 0.71 * 2^-24 */
static const T gs_i0e_tail_terms[] = {
    0x1.9bd428p-2f, 0x1.b8799ep-8f, 0x1.1d8a7cp-11f,
    0x1.748cf6p-14f, 0x1.b7dd5ap-16f, 0x1.8d48fap-17f,
};

/* i1(x) = x / 2 + x^3 P(x^2), relative error 0.68 * 2^-24 */
static const T gs_i1_terms[] = {
    0x1p-4f, 0x1.555538p-9f, 0x1.c71e8ep-15f,
    0x1.6c040cp-21f, 0x1.850f7p-28f, 0x1.240428p-35f,
    0x1.6bb596p-43f, 0x1.96c8ecp-52f, 0x1.9495e6p-59f,
};

/* sqrt(x) i1e(x) = P(GS_BESSEL_SPLIT / x - 1/2), relative error 0.19 * 2^-24 */
static const T gs_i1e_tail_terms[] = {
    0x1.8ebe78p-2f, -0x1.3f7972p-6f, -0x1.cba154p-11f,
    -0x1.f702d2p-14f, -0x1.0da8a2p-15f, -0x1.cf388cp-17f,
};

#endif

#if defined(GS_FLOAT64)

/* A LOW constant is what its namesake misses. */
#define GS_HALF_LOG_TWO_PI (0x1.d67f1c864beb5p-1)
#define GS_NORMAL_PEAK (0x1.9884533d43651p-2)
#define GS_DIGAMMA_ROOT (0x1.d8b618d5af8fep-2)
#define GS_DIGAMMA_ROOT_LOW (-0x1.1e563779a1f5bp-56)
#define GS_BESSEL_SPLIT (0x1p+3)

/* The terms that polygamma adds one by one, and B(2k) / (2k)! for the rest. */
#define GS_DIRECT_TERMS 10
static const T gs_bernoulli_terms[] = {
    0x1.5555555555555p-4, -0x1.6c16c16c16c17p-10, 0x1.1566abc011567p-15,
    -0x1.bbd779334ef0bp-21, 0x1.66a8f2bf70ebep-26, -0x1.22805d644267fp-31,
    0x1.d6db2c4e09162p-37, -0x1.7da4e1f79955cp-42,
};

/* lgamma(2 + r) = r P(r + 1/4), relative error 0.72 * 2^-53 */
static const T gs_lgamma_terms[] = {
    0x1.59b4fd6875a6ep-2, 0x1.712e48b786217p-2, -0x1.60a13847d2c41p-4,
    0x1.ef49b89a96fc8p-6, -0x1.98ac08e2e85e5p-7, 0x1.6f713bcd4b639p-8,
    -0x1.5befb510842ep-9, 0x1.54d0da09e37c8p-10, -0x1.55c79552b7126p-11,
    0x1.5ca86ea2bec49p-12, -0x1.684ef98eaa881p-13, 0x1.7803f83cfe692p-14,
    -0x1.8b74d448ba677p-15, 0x1.a585f9824e9afp-16, -0x1.c519c91955ceep-17,
    0x1.bebce2d8b805cp-18, -0x1.bdc9e7bd5f681p-19, 0x1.8c16baa8c0ae7p-19,
    -0x1.e9e64a704976fp-20,
};

/* lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, relative error 0.12 * 2^-53 */
static const T gs_stirling_terms[] = {
    0x1.5555555555512p-4, -0x1.6c16c16a3f7a6p-9, 0x1.a019fa10e763bp-11,
    -0x1.380ffe31e0a91p-11, 0x1.b87109d099eabp-11, -0x1.e63ff778f660fp-10,
    0x1.473d859903215p-8, -0x1.418cd83f86975p-7,
};

/* digamma(1 + r) = (r - GS_DIGAMMA_ROOT) P(r - 1/2), relative error 1.2 * 2^-53 */
static const T gs_digamma_terms[] = {
    0x1.e6f0cbb873616p-1, -0x1.b1cb63005ee5bp-2, 0x1.eca189b8e6e1ep-3,
    -0x1.2feeeb98b04a3p-3, 0x1.8512e590550b4p-4, -0x1.fb44201e55978p-5,
    0x1.4de9aa090d57ep-5, -0x1.b9f8b4c403979p-6, 0x1.2564753d884eap-6,
    -0x1.8634c494e9127p-7, 0x1.03c01ba8cbf66p-7, -0x1.5a16f53561716p-8,
    0x1.cd3b77062eb03p-9, -0x1.3261f05aeabefp-9, 0x1.982f4bc448703p-10,
    -0x1.1a8bed0cea333p-10, 0x1.7a64bd58282efp-11, -0x1.73b2104a4d163p-12,
    0x1.e2dbd56f5b8b6p-13, -0x1.8d06771af6c54p-12, 0x1.0dc5314ab3a32p-12,
};

/* digamma(1 / t) = -log(t) - t / 2 + t^2 P(t - 1/4), relative error 0.15 * 2^-53 */
static const T gs_digamma_tail_terms[] = {
    -0x1.53427dcbfa665p-4, 0x1.0236274721974p-8, 0x1.cdec8ff405c8fp-8,
    -0x1.859098863cd1dp-9, -0x1.78cffb880974dp-10, 0x1.51c22a7ffd0dp-9,
    -0x1.e320e24bc8bc9p-11, -0x1.9aab83f0e4c5p-10, 0x1.6d849c3fb3701p-9,
    -0x1.7e8b69c94d466p-10, -0x1.1ebfe1171f45dp-9, 0x1.7b6878a9f6d26p-8,
    -0x1.322f7585653a3p-8, -0x1.95a7f8cc46e85p-9, 0x1.c2dbaac33ad96p-8,
};

/* erfinv(x) = x P(w - 3.125), w = -log(1 - x^2), relative error 0.43 * 2^-53 */
static const T gs_erfinv_terms[] = {
    0x1.a755e7c99ae86p+0, 0x1.ebd80d9b13df7p-3, -0x1.8b6c33114ee4p-8,
    -0x1.845769483410dp-11, 0x1.879c2a20d6bcap-13, -0x1.d1d1f7cb08161p-17,
    -0x1.6e8a53ee3557cp-20, 0x1.c6b4f8af33f04p-22, -0x1.f36ce5420d145p-26,
    -0x1.1a9eb6f3df594p-28, 0x1.20f4eb266f70ep-30, -0x1.dc3dd2c54326ap-35,
    -0x1.c8960c9b38ceap-37, 0x1.7230829388b7dp-39, -0x1.6d8eba5109d8ap-44,
    -0x1.683225456787bp-45, 0x1.db32b66c0d31cp-48, -0x1.8b5dba7d8bbbbp-55,
    -0x1.2bd96c8892b0dp-53, 0x1.22b76b622ac21p-56, 0x1.51c4aa67ab007p-60,
    -0x1.a61ea043ddaf1p-62, -0x1.30ec05a1e4bccp-70, 0x1.fe205f1b88a8fp-69,
};

/* erfinv(x) = x P(sqrt(w) - 3.25), relative error 0.84 * 2^-53 */
static const T gs_erfinv_tail_terms[] = {
    0x1.8abcc380d5a48p+1, 0x1.0158a6d641d56p+0, 0x1.5ffcfe5b714bbp-8,
    -0x1.ebadabba184p-9, 0x1.468eeca73460ep-9, -0x1.ba9240d333775p-10,
    0x1.f3cc551aac5ffp-11, -0x1.7448bdf48626fp-12, 0x1.932d7d465f07p-16,
    0x1.1e6adffe4be97p-14, -0x1.8cf0d002d49a9p-15, 0x1.a23cab57d9bfep-17,
    0x1.88b29264b8d5p-19, -0x1.0b5df2b68c111p-18, 0x1.9243395c18227p-20,
    -0x1.03f70c595160ap-25, -0x1.232eeb2f6662cp-22, 0x1.1fa299527feefp-23,
    0x1.5c765cac9b043p-31, -0x1.161660633e144p-26,
};

/* erfinv(x) = x P(sqrt(w) - 5), relative error 0.83 * 2^-53 */
static const T gs_erfinv_end_terms[] = {
    0x1.3664ddd1ad7fbp+2, 0x1.02a30d1fba111p+0, -0x1.22ea5df0dc7fcp-13,
    -0x1.c2f36aa382218p-13, 0x1.3ebf4ec96092ap-14, -0x1.4a348f40845f5p-16,
    0x1.2fbd1d481eacdp-18, -0x1.0a90a442879e6p-20, 0x1.ebced25d0001cp-23,
    -0x1.221d97fdea3f1p-24, 0x1.f45b36b232bbfp-26, -0x1.0656fe83168e5p-26,
    0x1.069d02d10101bp-27, -0x1.daf6ddacfc769p-29, 0x1.99d75d6b8da7fp-30,
    -0x1.ea5fb2bcebe73p-32, -0x1.945b8c80cf935p-36, 0x1.89a34108a01ddp-35,
};

/* (1 + x) ndtr(-x) exp(x^2 / 2) = P(1/2 - 4 / (x + 4)), relative error 0.66 * 2^-53 */
static const T gs_normal_tail_terms[] = {
    0x1.e361ea6fba141p-2, -0x1.8c18f2086e374p-3, 0x1.cabd72a6102f6p-5,
    0x1.d4969f10e3fb6p-3, -0x1.07c3c25833983p-1, 0x1.25dd72058e835p-1,
    -0x1.47d5fc6ff35bdp-2, -0x1.2b7f5c872d95ep-5, 0x1.6c5381baddb6bp-3,
    -0x1.8c11dca3092e4p-5, -0x1.707b7ad866ac4p-4, 0x1.6486e8faa59b3p-5,
    0x1.c939f65f911c4p-5, -0x1.cce57f48146f9p-6, -0x1.5e9461d2f436cp-5,
    0x1.b5c5e382d4176p-7, 0x1.27cece50f122dp-5, -0x1.430ff8cc6bdc6p-12,
    -0x1.da143a231d613p-6, -0x1.26948513ae6bcp-7, 0x1.2ccb23488f466p-6,
    0x1.628937b54fc29p-7, -0x1.ac2658a873712p-8, -0x1.558682e136602p-8,
};

/* i0(x) = 1 + x^2 P(x^2), relative error 0.19 * 2^-53 */
static const T gs_i0_terms[] = {
    0x1p-2, 0x1.ffffffffffff5p-7, 0x1.c71c71c71c833p-12,
    0x1.c71c71c71abecp-18, 0x1.23456789c422dp-24, 0x1.02e85c06e1516p-31,
    0x1.522a441fd0d8ep-39, 0x1.522a413d5b68fp-47, 0x1.0b31531456e7ep-55,
    0x1.55ff587605292p-64, 0x1.69e5b7fe4c639p-73, 0x1.40a87f369fe27p-82,
    0x1.f28c55c3a9d4ep-92, 0x1.10c4fc0e2d342p-101, 0x1.1c6e3a1c92c0cp-110,
};

/* sqrt(x) i0e(x) = P(GS_BESSEL_SPLIT / x - 1/2), relative error 0.59 * 2^-53 */
static const T gs_i0e_tail_terms[] = {
    0x1.9bd428ad249a5p-2, 0x1.b87969bb93aebp-8, 0x1.1daa72b5cea3ep-11,
    0x1.75e5ee752e668p-14, 0x1.8e513c51c1c4bp-16, 0x1.3f499b5965ca8p-17,
    0x1.7d0ce4e7cd68ep-18, 0x1.51d366a1a66c9p-18, 0x1.728721ca0f2d1p-18,
    0x1.0308a8c9b3124p-18, -0x1.d727f2cc4b27bp-18, -0x1.ca68b7d659a87p-16,
    -0x1.58b16c7e7f493p-16, 0x1.fa5d8abc994ccp-15, 0x1.bfb4a2dc11c17p-14,
    -0x1.b4cf8d4a2677fp-14, -0x1.36697c0370a8bp-12, 0x1.398bdd0d8795cp-13,
    0x1.2789d08720f5ep-11, -0x1.461ac8048f7ap-13, -0x1.613aff90610f5p-11,
    0x1.5b2392617711cp-14, 0x1.8a55a1f71f088p-12,
};

/* i1(x) = x / 2 + x^3 P(x^2), relative error 0.37 * 2^-53 */
static const T gs_i1_terms[] = {
    0x1.ffffffffffffbp-5, 0x1.55555555555dfp-9, 0x1.c71c71c71b0eep-15,
    0x1.6c16c16c32afep-21, 0x1.845c8a0a5b863p-28, 0x1.27e4fb9cdcbb9p-35,
    0x1.522a411807567p-43, 0x1.2c977fe61d28ap-51, 0x1.ab7efd45d3723p-60,
    0x1.f19e643a9aa13p-69, 0x1.e0e710f22f00fp-78, 0x1.958767426373fp-87,
    0x1.da7f8aa8502a1p-97, 0x1.0c96b3690f704p-105,
};

/* sqrt(x) i1e(x) = P(GS_BESSEL_SPLIT / x - 1/2), relative error 1.2 * 2^-53 */
static const T gs_i1e_tail_terms[] = {
    0x1.8ebe783a8402fp-2, -0x1.3f796198ee5dbp-6, -0x1.cbc54df17ee1fp-11,
    -0x1.f89c230cd4731p-14, -0x1.ec8e193a3717ap-16, -0x1.76136a661fc4ep-17,
    -0x1.ad843c9f2dff9p-18, -0x1.7281aeecaedcep-18, -0x1.92c4f371581bbp-18,
    -0x1.20cf13fe38442p-18, 0x1.e6eec814a570cp-18, 0x1.df2fec7906168p-16,
    0x1.4e8a53ec82ef5p-16, -0x1.fdd150d2f3207p-15, -0x1.81a4319c5a07cp-14,
    0x1.a3a8ad0452cbbp-14, 0x1.b057f2a378ef5p-13, -0x1.1bdc2b8030976p-13,
    -0x1.1f06ba3a3f4fcp-12, 0x1.14723ac202e86p-13, 0x1.5ed8e99994e73p-13,
    -0x1.13d4d7054c6adp-14,
};

#endif

#endif
