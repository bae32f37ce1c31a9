// The kernels of other files than kernels.cl take a record, GIVEN, and a few arrays, the first of which they write.
// `CALL(name) { ... }` defines one. Its functions take `ARGUMENTS`, and are passed `PASSED`.
#ifdef __OPENCL_VERSION__
typedef struct {
    CALL_ARGUMENTS given;
    i64 place[OPENCL_SLOTS];
} Call;
#define FOUR(each, n) each(n##0), each(n##1), each(n##2), each(n##3)
#define EVERY(each) \
    FOUR(each, a), FOUR(each, b), FOUR(each, c), FOUR(each, d), FOUR(each, e), FOUR(each, f), FOUR(each, g), FOUR(each, h)
#define DECLARED(n) GLOBAL u8 *memory_##n
#define NAMED(n) memory_##n
#define ARGUMENTS const Call *call, GLOBAL u8 **memories, LOCAL u32 *shared
#define PASSED call, memories, shared
#define ARRAY(slot) (memories[slot] + call->place[slot])
#define CALL(name)                                              \
    INLINE void name##_body(ARGUMENTS);                         \
    __kernel void name(const Call value, EVERY(DECLARED)) {     \
        GLOBAL u8 *memories[] = {EVERY(NAMED)};                 \
        LOCAL uint4 shared[SHARED_WORDS / 4];                   \
        name##_body(&value, memories, (LOCAL u32 *)shared);     \
    }                                                           \
    INLINE void name##_body(ARGUMENTS)
#else
typedef struct {
    CALL_ARGUMENTS given;
    i64 place[CUDA_SLOTS];
} Call;
#define ARGUMENTS const Call *call, u32 *shared
#define PASSED call, shared
#define ARRAY(slot) ((u8 *)call->place[slot])
#define CALL(name)                                          \
    INLINE void name##_body(ARGUMENTS);                     \
    extern "C" __global__ void BOUNDS name(BY_VALUE Call value) {  \
        __shared__ uint4 shared[SHARED_WORDS / 4];          \
        name##_body(&value, (u32 *)shared);                 \
    }                                                       \
    INLINE void name##_body(ARGUMENTS)
#endif
#define GIVEN (call->given)
#ifndef BOUNDS  // CUDA's `__launch_bounds__`, which limit a kernel's registers.
#define BOUNDS
#endif
#ifndef SHARED_WORDS
#define SHARED_WORDS 4
#endif
