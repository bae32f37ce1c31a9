// What a conversion does to one element: the operations of `_cpu/codegen/arithmetic.py`, so the same bits.
//
// sources.py defines STEP, WORK_SIZE, SAME_TYPE, and for both SRC and DST what `defines_of` lists.

#define BOOLEAN 0
#define UNSIGNED 1
#define SIGNED 2
#define IEEE 3
#define BFLOAT 4
#define MINIFLOAT 5
#define POWER 6
#define CODEBOOK 7  // Then CODEBOOK_VALUES lists them, and CODEBOOK_BOUNDS what lies halfway between.

// The parameters for which a _TYPE stands. The last four are those of a `Minifloat`.
#define TYPE const int kind, const int size, const int width, const int fraction, const int bias, const u32 top, const u32 nan
#define NAN_BITS 0x7FC00000u
#define INFINITY_BITS 0x7F800000u

#define CAST 0
#define AFFINE 1
#define QUANTIZE 2
#define TRUNCATE 3
#define WRAP 4
#define MULTIPLY_ADD 6

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#if WORK_SIZE == 8
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
// vload_half and vstore_half would need the address of a private variable. Behind a barrier, PoCL 3.0 gives
// every lane the last lane's address.
INLINE float from_half(u16 bits) {
    u32 magnitude = bits & 0x7FFF, wide = (magnitude << 13) + (112 << 23);
    if (magnitude < 0x400) wide = as_uint((float)magnitude * 0x1p-24f);
    if (magnitude >= 0x7C00) wide |= magnitude > 0x7C00 ? NAN_BITS : INFINITY_BITS;
    return as_float(wide | (u32)(bits >> 15) << 31);
}
INLINE u16 to_half(float x) {
    u32 magnitude = as_uint(x) & 0x7FFFFFFF;
    u32 bits = min((magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13, 0x7C00u);
    // Beside 0.5, the last bit of a float is worth what that of a subnormal half is.
    if (magnitude < 113 << 23) bits = as_uint(as_float(magnitude) + 0.5f) & 0x7FF;
    if (magnitude > INFINITY_BITS) bits = 0x7E00 | (magnitude >> 13 & 0x3FF);
    return (u16)(bits | as_uint(x) >> 31 << 15);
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
#define as_work(bits) as_double((i64)(bits))
#else
typedef float work;
#define LARGE 0x1.8p23f
#define bits_of as_uint
#define as_work(bits) as_float((u32)(bits))
#endif

#define SPARE(bits) (8 * sizeof(word) - (bits))
#define HIGH (~(word)0 >> SPARE(DST_BITS) >> (DST_KIND == SIGNED))
#define LOW (DST_KIND == SIGNED ? (signed_word)~HIGH : 0)

INLINE word swap(word bits, const int size) {
    word swapped = 0;
    UNROLLED for (int i = 0; i < size; i++) swapped = swapped << 8 | (bits >> 8 * i & 255);
    return swapped;
}

INLINE signed_word extend(word bits) { return (signed_word)(bits << SPARE(SRC_BITS)) >> SPARE(SRC_BITS); }

INLINE word saturate(word bits) {
    if (DST_KIND == BOOLEAN) return bits != 0;
    if (SRC_KIND == SIGNED && extend(bits) < 0) return extend(bits) < LOW ? LOW : extend(bits);
    return bits > HIGH ? HIGH : bits;
}

// A float that rounds to a narrower one as the integer does. The nearest float would round twice.
INLINE float sticky(word bits) {
    int negative = SRC_KIND == SIGNED && extend(bits) < 0;
    u64 size = negative ? 0 - (u64)(i64)extend(bits) : (u64)bits;
    u64 rest = ((u64)1 << max(40 - (int)clz(size), 0)) - 1;
    float x = (float)((size | ((size & rest) + rest)) & ~rest);
    return negative ? -x : x;
}

#ifdef CODEBOOK_VALUES
FIXED float codebook[16] = {CODEBOOK_VALUES};

// Ties go down, and NaN is 0.
INLINE u32 nearest_code(work x) {
    const float bounds[15] = {CODEBOOK_BOUNDS};
    const int is_high = (x = x != x ? 0 : x) > bounds[7];
    u32 code = 8 * is_high;
    UNROLLED for (int i = 0; i < 7; i++) code += x > (is_high ? bounds[8 + i] : bounds[i]);
    return code;
}
#endif

// A float of at most 32 bits. Where it can, a small one moves into a float16.
INLINE float widen(u32 bits, TYPE) {
    if (kind == IEEE) return size == 2 ? from_half((u16)bits) : as_float(bits);
    if (kind == BFLOAT) return as_float(bits << 16);
    if (kind == POWER) return as_float(bits == 255 ? NAN_BITS : max(bits << 23, 1u << 22));
#if __CUDA_ARCH__ >= 890
    if (kind == MINIFLOAT && nan == 0x7F) {
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(bits) : "h"((u16)bits));
        return from_half((u16)bits);
    }
#endif
    u32 sign = 1u << (width - 1), code = bits & (sign - 1);
    float x = from_half((u16)(code << (10 - fraction) | (bits & sign) << (16 - width))) * as_float((u32)(142 - bias) << 23);
    if (top >> fraction == 31 && code >> fraction == 31) x = as_float((code + (111 << 2)) << 21 | (bits & sign) << 24);
    return width == 8 && nan == top + 1 && (nan == sign ? bits : code) == nan ? as_float(NAN_BITS) : x;
}

// The reverse. Only a plain cast keeps the sign of a NaN.
INLINE u32 narrow(float x, const int step, TYPE) {
    u32 bits = as_uint(x), magnitude = bits & 0x7FFFFFFF, sign = bits >> 31 << (width - 1) % 32;
    if (kind == IEEE) return size == 2 ? to_half(x) : bits;
#if __CUDA_ARCH__ >= 890
    u16 pair;
    if (kind == BFLOAT) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(0.0f), "f"(x));
        return bits;
    }
    if (kind == MINIFLOAT && nan == 0x7F) {
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
        return pair | (step == CAST ? sign : 0);
    }
#endif
    if (kind == BFLOAT) return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    if (kind == POWER) {
        if (x != x || bits > 0x80000000) return 255;
        return magnitude < 3u << 21 ? 0 : min((magnitude + (1u << 22)) >> 23, 254u);
    }
    u32 lowest = (u32)(128 - bias) << 23, overflows = top + 1 < nan && step != QUANTIZE;
    magnitude = min(magnitude, ((top + overflows) << (23 - fraction)) + lowest - (1u << 23));
    u32 power = max(magnitude & INFINITY_BITS, lowest);
    u32 steps = as_uint(as_float(magnitude) + as_float(power + ((u32)(23 - fraction) << 23)));
    u32 code = (steps + ((power - lowest) >> (23 - fraction))) & 255;
    if (x != x) return nan | (step == CAST ? sign : 0);
    return nan == 0x80 && !code ? 0 : code | sign;
}

INLINE work to_float(word bits) {
#if SRC_KIND == IEEE && SRC_SIZE == 8
    return as_double(bits);
#elif SRC_KIND == CODEBOOK
    return codebook[bits & 15];
#else
    if (SRC_KIND >= IEEE) return widen((u32)bits, SRC_TYPE);
    return SRC_KIND == SIGNED ? (work)extend(bits) : (work)bits;
#endif
}

INLINE word from_float(work x) {
#if DST_KIND == CODEBOOK
    return nearest_code(x);
#endif
    if (DST_SIZE > 2) return DST_SIZE == 8 ? bits_of(x) : as_uint((float)x);
    u32 bits = as_uint((float)x);
    if (WORK_SIZE == 8) {  // Rounded to odd, it rounds further as `x` does.
        work near = fabs((work)(float)x);
        bits = (bits - (near > fabs(x))) | (near != fabs(x));
    }
    return narrow(as_float(bits), STEP, DST_TYPE);
}

// Beside LARGE, floats are whole numbers: adding it rounds, and leaves the result in the low bits.
INLINE word to_narrow_integer(work x, work zero_point) {
    x = x != x ? 0 : x;
    if (STEP == QUANTIZE) {  // A whole zero point is added after rounding, and any other before it.
        work before = zero_point == rint(zero_point) ? 0 : zero_point;
        x = (x + before + LARGE) + (zero_point - before);
    } else {
        x += LARGE;
    }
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

// OpenCL lets a float quotient be 2.5 units off in its last place. Remainders tell which is the nearest.
INLINE float nearest_quotient(float x, float by) {
    float quotient = x / by;
#ifdef LOOSE_DIVISION
    if (isfinite(x) && isfinite(by) && x != 0 && by != 0) {
        int exponent = ilogb(x), by_exponent = ilogb(by);  // frexp would take a private address.
        x = ldexp(x, -exponent), by = ldexp(by, -by_exponent);
        quotient = x / by;
        quotient += fma(-quotient, by, x) / by;
        float rest = fma(-quotient, by, x);
        float next = nextafter(quotient, (rest > 0) == (by > 0) ? INFINITY : -INFINITY);
        quotient = ldexp(fabs(fma(-next, by, x)) < fabs(rest) ? next : quotient, exponent - by_exponent);
    }
#endif
    return quotient;
}

#if !defined(__OPENCL_VERSION__) && WORK_SIZE == 4 && DST_SIZE <= 2
// CUDA's own division takes these steps, but branches on extreme exponents, so that no two overlap. Here a
// power of two brings `by` near 1, and then an extreme quotient saturates or rounds to 0 however it errs.
INLINE float divide(float x, float by) {
    float power = as_float(0x7F000000 - min(as_uint(by) & 0x7F800000, 0x7E800000u)), rough;
    x = __fmul_rn(x, power), by = __fmul_rn(by, power);
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(by));
    float inverse = fmaf(rough, fmaf(-by, rough, 1), rough);
    if (inverse != inverse) inverse = rough;  // `by` is 0 or infinite.
    float quotient = __fmul_rn(x, inverse);
    int refines = fabsf(quotient) < 0x1p18f && (DST_KIND < IEEE || quotient != 0);
    return refines ? fmaf(fmaf(-by, quotient, x), inverse, quotient) : quotient;
}
#else
INLINE work divide(work x, work by) { return WORK_SIZE == 4 ? nearest_quotient(x, by) : x / by; }
#endif

INLINE word convert_element(word bits, work a, work b) {
    if (SRC_SWAPPED) bits = swap(bits, SRC_SIZE);
    if (SRC_KIND == BOOLEAN) bits = bits != 0;
    if (SRC_BITS < 8) bits &= ~(word)0 >> SPARE(SRC_BITS);
    if (STEP == CAST && SAME_TYPE) {
    } else if (STEP == WRAP) {
        if (SRC_KIND == SIGNED) bits = extend(bits);
    } else if (STEP == TRUNCATE) {
        bits = to_integer(to_float(bits));
    } else if (STEP == CAST && SRC_KIND < IEEE && DST_KIND < IEEE) {
        bits = saturate(bits);
    } else if (STEP == CAST && SRC_KIND < IEEE && (DST_KIND == BFLOAT || DST_KIND == POWER) && SRC_SIZE > 2) {
        bits = from_float(sticky(bits));
    } else {
        work x = to_float(bits);
        if (STEP == AFFINE) x = (x - a) * b;
        if (STEP == MULTIPLY_ADD) x = x * b + a;
        if (STEP == QUANTIZE) x = divide(x, a);
        if (DST_KIND >= IEEE) {
            bits = from_float(STEP == QUANTIZE ? x - (0 - b) : x);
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
    bits &= ~(word)0 >> SPARE(DST_KEPT);
    return DST_SWAPPED ? swap(bits, DST_SIZE) : bits;
}
