// One spelling for what OpenCL 1.2 and CUDA spell differently.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

#ifdef __OPENCL_VERSION__
typedef ulong u64;
typedef long i64;
#define GLOBAL __global
#define LOCAL __local
#define FIXED __constant  // A table that is part of the program.
#define INLINE static inline __attribute__((always_inline))
#define GROUP ((u32)get_group_id(0))
#define LANE ((u32)get_local_id(0))
#define LANES ((u32)get_local_size(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#ifdef TABLE_BY_VALUE
#define CONSTANT const
#define TABLE_ARGUMENT const CopyTable argument
#define TABLE_ADDRESS &argument
#else
#define CONSTANT __constant
#define TABLE_ARGUMENT CONSTANT CopyTable *argument
#define TABLE_ADDRESS argument
#endif
#define BY_VALUE const
#define ENTRY(name, call)                                                                      \
    __kernel void name(GLOBAL const u8 *from, i64 from_offset, GLOBAL u8 *to, i64 to_offset,   \
                       TABLE_ARGUMENT, LOCAL uint4 *shared CONSTANT_ARGUMENTS) {               \
        CONSTANT CopyTable *table = TABLE_ADDRESS;                                                 \
        GLOBAL const u8 *src = from + from_offset;                                             \
        GLOBAL u8 *dst = to + to_offset;                                                       \
        call;                                                                                  \
    }
#else
typedef unsigned long long u64;
typedef long long i64;
#define GLOBAL
#define LOCAL
#define FIXED static __device__ const
#define CONSTANT const
#define INLINE static __device__ __forceinline__
#define GROUP blockIdx.x
#define LANE threadIdx.x
#define LANES blockDim.x
#define BARRIER() __syncthreads()
#define mul_hi __umulhi
#if __CUDA_ARCH__ >= 700
#define BY_VALUE const __grid_constant__
#else
#define BY_VALUE const
#endif
// The table travels with the launch, so nothing is uploaded and a captured graph owns its copy.
#define ENTRY(name, call)                                                                      \
    extern "C" __global__ void name(const u8 *__restrict__ src, u8 *__restrict__ dst,          \
                                    BY_VALUE CopyTable value CONSTANT_ARGUMENTS) {                 \
        extern __shared__ uint4 shared[];                                                      \
        const CopyTable *table = &value;                                                           \
        call;                                                                                  \
    }
#endif

#if CARRIED
#define CONSTANT_ARGUMENTS , GLOBAL const u8 *a, GLOBAL const u8 *b, BY_VALUE CarriedConstants given
#define CONSTANTS a, b, &given
#else
#define CONSTANT_ARGUMENTS
#define CONSTANTS 0, 0, 0
#endif

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// An element of up to 8 bytes, at a multiple of its `size`.
INLINE u64 load_aligned(GLOBAL const u8 *at, const int size) {
    return size == 8 ? *(GLOBAL const u64 *)at : size == 4 ? *(GLOBAL const u32 *)at : size == 2 ? *(GLOBAL const u16 *)at : *at;
}

INLINE void store_aligned(GLOBAL u8 *at, u64 bits, const int size) {
    if (size == 1) *at = (u8)bits;
    else if (size == 2) *(GLOBAL u16 *)at = (u16)bits;
    else if (size == 4) *(GLOBAL u32 *)at = (u32)bits;
    else *(GLOBAL u64 *)at = bits;
}

// The same at any address.
INLINE u64 load_bytes(GLOBAL const u8 *at, const int size) {
    if ((size_t)at % size == 0) return load_aligned(at, size);
    u64 bits = 0;
    UNROLLED for (int i = 0; i < 8; i++) if (i < size) bits |= (u64)at[i] << 8 * i;
    return bits;
}

INLINE void store_bytes(GLOBAL u8 *at, u64 bits, const int size) {
    if ((size_t)at % size == 0) store_aligned(at, bits, size);
    else UNROLLED for (int i = 0; i < 8; i++) if (i < size) at[i] = (u8)(bits >> 8 * i);
}
