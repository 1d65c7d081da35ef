# `vec` is the processor's vector, with one rollout in each lane. Cython takes it for a number, so
# arithmetic reads as usual; a constant needs `splat`, and a choice needs `if_less`. No lane's
# result depends on another's, so a rollout's bits do not depend on its neighbours.

from gar._core.lanes cimport real

cdef extern from *:
    """
    typedef GAR_REAL gar_vec __attribute__((vector_size(GAR_BYTES)));
    typedef GAR_REAL gar_unaligned __attribute__((vector_size(GAR_BYTES), aligned(4)));
    typedef GAR_BITS gar_bits __attribute__((vector_size(GAR_BYTES)));

    /* Cython writes, and never calls, a conversion to Python for each nested struct. */
    #define PyFloat_FromDouble(x) PyFloat_FromDouble(_Generic((x), gar_vec: 0.0, default: (x)))

    #define gar_splat(x) ((GAR_REAL)(x) - (gar_vec){0})
    #define gar_load(from) (*(const gar_unaligned*)(from))
    #define gar_store(to, x) (*(gar_unaligned*)(to) = (x))
    #define gar_abs(x) ((gar_vec)((gar_bits)(x) & ~(gar_bits)gar_splat(-0.0)))
    #define gar_scale(x, n) \\
        ((gar_vec)((gar_bits)(x) + ((gar_bits)(n) << (sizeof(GAR_REAL) == 8 ? 52 : 23))))

    #if GAR_BYTES / GAR_WIDTH == 8
    #define GAR_X86(name, tail) name##_pd##tail
    #else
    #define GAR_X86(name, tail) name##_ps##tail
    #endif

    #if GAR_BYTES == 64
    #include <immintrin.h>
    #define gar_fma GAR_X86(_mm512_fmadd,)
    #define gar_fnma GAR_X86(_mm512_fnmadd,)
    #define gar_larger GAR_X86(_mm512_max,)
    #define gar_smaller GAR_X86(_mm512_min,)
    #define gar_any_less(a, b) GAR_X86(_mm512_cmp, _mask)(a, b, _CMP_LT_OQ)
    #define gar_if_less(a, b, x, y) GAR_X86(_mm512_mask_blend,)(gar_any_less(a, b), y, x)
    #elif GAR_BYTES == 32
    #include <immintrin.h>
    #define gar_fma GAR_X86(_mm256_fmadd,)
    #define gar_fnma GAR_X86(_mm256_fnmadd,)
    #define gar_larger GAR_X86(_mm256_max,)
    #define gar_smaller GAR_X86(_mm256_min,)
    #define gar_any_less(a, b) GAR_X86(_mm256_movemask,)((gar_vec)((a) < (b)))
    #define gar_if_less(a, b, x, y) GAR_X86(_mm256_blendv,)(y, x, (gar_vec)((a) < (b)))
    #else
    #define gar_fma(a, b, c) ((a) * (b) + (c))
    #define gar_fnma(a, b, c) ((c) - (a) * (b))
    static inline gar_vec gar_if_less(gar_vec a, gar_vec b, gar_vec x, gar_vec y) {
        gar_bits less = (gar_bits)(a < b);
        return (gar_vec)((less & (gar_bits)x) | (~less & (gar_bits)y));
    }
    static inline gar_vec gar_larger(gar_vec a, gar_vec b) { return gar_if_less(b, a, a, b); }
    static inline gar_vec gar_smaller(gar_vec a, gar_vec b) { return gar_if_less(a, b, a, b); }
    static inline int gar_any_less(gar_vec a, gar_vec b) {
        gar_bits less = (gar_bits)(a < b);
        return (less[0] | less[1] | less[GAR_WIDTH - 2] | less[GAR_WIDTH - 1]) != 0;
    }
    #endif

    /* x 2^n, where n is a number of sixteenths that the low bits of `low` hold too. */
    #if GAR_BYTES == 64 && GAR_WIDTH == 8
    #define GAR_SIXTEENTHS 1
    #define gar_scale_finely(x, n, low) _mm512_scalef_pd((x) * _mm512_permutex2var_pd( \\
        (gar_vec){1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916, \\
            1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927}, \\
        (__m512i)(low), \\
        (gar_vec){1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543, \\
            1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474}), n)
    #else
    #define GAR_SIXTEENTHS 0
    #define gar_scale_finely(x, n, low) (x)
    #endif

    /* A transpose swaps the off-diagonal blocks of each size s in turn. */
    #define GAR_LOW(i, s) ((i) & (s) ? GAR_WIDTH + (i) - (s) : (i))
    #define GAR_HIGH(i, s) (GAR_LOW(i, s) + (s))
    #define GAR_2(f, i, s) f(i, s), f(i + 1, s)
    #define GAR_4(f, i, s) GAR_2(f, i, s), GAR_2(f, i + 2, s)
    #define GAR_8(f, i, s) GAR_4(f, i, s), GAR_4(f, i + 4, s)
    #define GAR_16(f, i, s) GAR_8(f, i, s), GAR_8(f, i + 8, s)
    #define GAR_JOIN(a, b) a##b
    #define GAR_LIST(width) GAR_JOIN(GAR_, width)
    #ifdef __clang__
    #define GAR_PICK(a, b, f, s) __builtin_shufflevector(a, b, GAR_LIST(GAR_WIDTH)(f, 0, s))
    #else
    #define GAR_PICK(a, b, f, s) __builtin_shuffle(a, b, (gar_bits){GAR_LIST(GAR_WIDTH)(f, 0, s)})
    #endif
    #define GAR_SWAP(rows, s) \\
        _Pragma("GCC unroll 16") for (int i = 0; i < GAR_WIDTH; i++) if ((s) && !(i & (s))) { \\
            gar_vec a = rows[i], b = rows[i + (s)]; \\
            rows[i] = GAR_PICK(a, b, GAR_LOW, (s)); \\
            rows[i + (s)] = GAR_PICK(a, b, GAR_HIGH, (s)); \\
        }
    static CYTHON_INLINE void gar_transpose(gar_vec* rows) {
        GAR_SWAP(rows, GAR_WIDTH / 2) GAR_SWAP(rows, GAR_WIDTH / 4)
        GAR_SWAP(rows, GAR_WIDTH / 8) GAR_SWAP(rows, GAR_WIDTH / 16)
    }

    static inline void* gar_out_of_line(void* function) {
        __asm__("" : "+r"(function));
        return function;
    }
    """
    ctypedef double vec "gar_vec"
    enum:
        WIDTH "GAR_WIDTH"
        SCALES_FINELY "GAR_SIXTEENTHS"

    vec splat "gar_splat"(double) noexcept nogil
    vec load "gar_load"(const real*) noexcept nogil
    void store "gar_store"(real*, vec) noexcept nogil
    vec fma "gar_fma"(vec a, vec b, vec c) noexcept nogil  # c + a * b
    vec fnma "gar_fnma"(vec a, vec b, vec c) noexcept nogil  # c - a * b
    vec magnitude "gar_abs"(vec) noexcept nogil
    vec larger "gar_larger"(vec a, vec b) noexcept nogil  # b, if either is NaN
    vec smaller "gar_smaller"(vec a, vec b) noexcept nogil
    vec if_less "gar_if_less"(vec a, vec b, vec then, vec otherwise) noexcept nogil
    bint any_less "gar_any_less"(vec a, vec b) noexcept nogil
    void transpose "gar_transpose"(vec* square) noexcept nogil
    # x times 2 to the integer in the low bits of n.
    vec scale_by_bits "gar_scale"(vec x, vec n) noexcept nogil
    vec scale_finely "gar_scale_finely"(vec x, vec n, vec low) noexcept nogil
    bint rarely "unlikely"(bint) noexcept nogil
    # Hides which function this is, so that a long one is compiled once and not at every call.
    void* out_of_line "gar_out_of_line"(void* function) noexcept nogil


cdef inline real* lanes_of(const vec* x) noexcept nogil:
    return <real*>x


cdef inline vec clamp(vec x, vec low, vec high) noexcept nogil:
    return smaller(high, larger(low, x))


cdef inline vec sign(vec x) noexcept nogil:
    return if_less(splat(0), x, splat(1), if_less(x, splat(0), splat(-1), splat(0)))


cdef inline void clear(vec* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = splat(0)


cdef inline void copy(vec* target, const vec* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = source[i]
