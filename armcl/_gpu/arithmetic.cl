// What a conversion does to one element: the operations of `_cpu/codegen/arithmetic.py`, so the same bits.
//
// programs.py defines STEP, WORK_SIZE, and for both SRC and DST: _SIZE, _KIND and _SWAPPED.

#define BOOLEAN 0
#define UNSIGNED 1
#define SIGNED 2
#define IEEE 3
#define BFLOAT 4

#define CAST 0
#define AFFINE 1
#define QUANTIZE 2

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#if WORK_SIZE == 8
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
INLINE float from_half(u16 bits) { return vload_half(0, (const half *)&bits); }
INLINE u16 to_half(float x) {
    u16 bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}
#else
#define as_uint __float_as_uint
#define as_float __uint_as_float
#define as_ulong(x) (u64) __double_as_longlong(x)
#define as_double __longlong_as_double
#define clz __clzll
INLINE float from_half(u16 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
INLINE u16 to_half(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

// An element of either side lies in the low bytes of a word.
#if SRC_SIZE == 8 || DST_SIZE == 8
typedef u64 word;
typedef i64 signed_word;
#else
typedef u32 word;
typedef int signed_word;
#endif

#if WORK_SIZE == 8
typedef double work;
#define LARGE 0x1.8p52
#define bits_of as_ulong
#else
typedef float work;
#define LARGE 0x1.8p23f
#define bits_of as_uint
#endif

#define SPARE(size) (8 * (sizeof(word) - size))
#define HIGH (~(word)0 >> SPARE(DST_SIZE) >> (DST_KIND == SIGNED))
#define LOW (DST_KIND == SIGNED ? (signed_word)~HIGH : 0)

INLINE word swap(word bits, const int size) {
    word swapped = 0;
    UNROLLED for (int i = 0; i < size; i++) swapped = swapped << 8 | (bits >> 8 * i & 255);
    return swapped;
}

INLINE signed_word extend(word bits) { return (signed_word)(bits << SPARE(SRC_SIZE)) >> SPARE(SRC_SIZE); }

INLINE word saturate(word bits) {
    if (DST_KIND == BOOLEAN) return bits != 0;
    if (SRC_KIND == SIGNED && extend(bits) < 0) return extend(bits) < LOW ? LOW : extend(bits);
    return bits > HIGH ? HIGH : bits;
}

// A float that rounds to bfloat16 as the integer does. The nearest float would round twice.
INLINE float sticky(word bits) {
    int negative = SRC_KIND == SIGNED && extend(bits) < 0;
    u64 size = negative ? 0 - (u64)(i64)extend(bits) : (u64)bits;
    u64 rest = ((u64)1 << max(40 - (int)clz(size), 0)) - 1;
    float x = (float)((size | ((size & rest) + rest)) & ~rest);
    return negative ? -x : x;
}

INLINE work to_float(word bits) {
#if SRC_KIND == IEEE && SRC_SIZE == 8
    return as_double(bits);
#else
    if (SRC_KIND == IEEE) return SRC_SIZE == 2 ? from_half((u16)bits) : as_float((u32)bits);
    if (SRC_KIND == BFLOAT) return as_float((u32)bits << 16);
    return SRC_KIND == SIGNED ? (work)extend(bits) : (work)bits;
#endif
}

INLINE word from_float(work x) {
    if (DST_SIZE > 2) return DST_SIZE == 8 ? bits_of(x) : as_uint((float)x);
    u32 bits = as_uint((float)x);
    if (WORK_SIZE == 8) {  // Rounded to odd, it rounds further as `x` does.
        work near = fabs((work)(float)x);
        bits = (bits - (near > fabs(x))) | (near != fabs(x));
    }
    if (DST_KIND == IEEE) return to_half(as_float(bits));
    return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Beside LARGE, floats are whole numbers: adding it rounds, and leaves the result in the low bits.
INLINE word to_narrow_integer(work x, work zero_point) {
    x = (x != x ? 0 : x) + LARGE;
    if (STEP == QUANTIZE) x += zero_point;
    return bits_of(fmin(fmax(x, LARGE + (work)LOW), LARGE + (work)HIGH));
}

INLINE word to_integer(work x) {
    if (x != x) return 0;
    if (x <= (work)LOW) return LOW;
    if (x >= 2 * (work)(HIGH / 2 + 1)) return HIGH;
    return DST_KIND == SIGNED ? (word)(signed_word)x : (word)x;
}

// The zero point's bits are those of an integer.
INLINE word to_offset_integer(work x, work zero_point) {
    i64 sum = (i64)rint(fmin(fmax(x != x ? 0 : x, (work)-0x1p33f), (work)0x1p33f)) + (int)bits_of(zero_point);
    return (word)(sum < LOW ? LOW : sum > (i64)HIGH ? (i64)HIGH : sum);
}

#if !defined(__OPENCL_VERSION__) && WORK_SIZE == 4 && DST_SIZE <= 2
// CUDA's own division takes these steps, but branches on extreme exponents, so that no two overlap. Here a
// power of two brings `by` near 1, and then an extreme quotient saturates or rounds to 0 however it errs.
INLINE float divide(float x, float by) {
    float power = as_float(0x7F000000 - min(as_uint(by) & 0x7F800000, 0x7E800000u)), inverse;
    x = __fmul_rn(x, power), by = __fmul_rn(by, power);
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(by));
    inverse = fmaf(inverse, fmaf(-by, inverse, 1), inverse);
    float quotient = __fmul_rn(x, inverse);
    return fabsf(quotient) < 0x1p18f ? fmaf(fmaf(-by, quotient, x), inverse, quotient) : quotient;
}
#else
// OpenCL lets a float quotient be 2.5 units off in its last place. Remainders tell which is the nearest.
INLINE work divide(work x, work by) {
    work quotient = x / by;
#if defined(LOOSE_DIVISION) && WORK_SIZE == 4
    int exponent;
    by = frexp(by, &exponent);
    x = ldexp(x, -exponent);
    quotient = x / by;
    if (fabs(quotient) > 0.25f && fabs(quotient) < 0x1p34f) {  // No other can round to another integer.
        quotient += fma(-quotient, by, x) / by;
        work rest = fma(-quotient, by, x);
        work next = nextafter(quotient, (rest > 0) == (by > 0) ? INFINITY : -INFINITY);
        if (fabs(fma(-next, by, x)) < fabs(rest)) quotient = next;
    }
#endif
    return quotient;
}
#endif

INLINE word convert_element(word bits, work a, work b) {
    if (SRC_SWAPPED) bits = swap(bits, SRC_SIZE);
    if (SRC_KIND == BOOLEAN) bits = bits != 0;
    if (STEP == CAST && SRC_KIND == DST_KIND && SRC_SIZE == DST_SIZE) {
    } else if (STEP == CAST && SRC_KIND < IEEE && DST_KIND < IEEE) {
        bits = saturate(bits);
    } else if (STEP == CAST && SRC_KIND < IEEE && DST_KIND == BFLOAT && SRC_SIZE > 2) {
        bits = from_float(sticky(bits));
    } else {
        work x = to_float(bits);
        if (STEP == AFFINE) x = (x - a) * b;
        if (STEP == QUANTIZE) x = divide(x, a);
        if (DST_KIND >= IEEE) {
            bits = from_float(x);
        } else if (DST_KIND == BOOLEAN) {
            bits = x != 0;
        } else if (DST_SIZE <= 2) {
            bits = to_narrow_integer(x, b);
        } else if (STEP == QUANTIZE) {
            bits = to_offset_integer(x, b);
        } else {
            bits = to_integer(rint(x));
        }
    }
    bits &= ~(word)0 >> SPARE(DST_SIZE);
    return DST_SWAPPED ? swap(bits, DST_SIZE) : bits;
}
