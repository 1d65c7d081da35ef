"""Which of the compiled instruction sets this processor and its operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define GAR_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define GAR_HAS(feature) 0
    #endif
    """
    bint has_avx2 '(GAR_HAS("avx2") && GAR_HAS("fma"))'
    bint has_avx512 '(GAR_HAS("avx512f") && GAR_HAS("avx512dq") && GAR_HAS("avx512vl"))'


def instruction_sets():
    """The usable builds, fastest first."""
    if not has_avx2:
        return ("portable",)
    if not has_avx512:
        return ("avx2", "portable")
    return ("avx512", "avx2", "portable")
