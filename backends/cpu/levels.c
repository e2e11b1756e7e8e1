#include "levels.h"

#include <stdio.h>
#include <sys/auxv.h>

static bool always(void) {
    return true;
}

#ifdef __x86_64__
/* Every processor with AVX2 and FMA has F16C too. */
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}
#endif

#ifdef __aarch64__
/* A processor with sdot has the rest of Armv8.2. */
static bool has_dotprod(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

static bool has_i8mm(void) {
    return getauxval(AT_HWCAP2) & HWCAP2_I8MM && getauxval(AT_HWCAP2) & HWCAP2_BF16;
}
#endif

/* Each level needs those before it, and replaces what it can of their kernels. */
static const struct {
    const char *name;
    bool (*present)(void);
    void (*fill)(cpu_kernels *k);
} levels[] = {
    {"portable", always, kernels_portable},
#ifdef __x86_64__
    {"avx2", has_avx2, kernels_avx2},
    {"avx512", has_avx512, kernels_avx512},
#elif defined(__aarch64__)
    {"dotprod", has_dotprod, kernels_dotprod},
    {"i8mm", has_i8mm, kernels_i8mm},
#endif
};

static size_t levels_present(void) {
    size_t count = 0;
    while (count < sizeof levels / sizeof *levels && levels[count].present())
        count++;
    return count;
}

void levels_list(char *out, size_t size) {
    size_t used = 0;
    for (size_t i = levels_present(); i-- && used < size;)
        used += (size_t)snprintf(out + used, size - used, i ? "%s," : "%s", levels[i].name);
}

bool levels_fill(const char *name, cpu_kernels *k) {
    for (size_t i = 0; i < levels_present(); i++) {
        levels[i].fill(k);
        if (name && !strcmp(name, levels[i].name))
            return true;
    }
    return !name;
}
