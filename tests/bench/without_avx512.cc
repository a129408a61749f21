// Preloaded, this has the daemon choose its kernels as on a CPU that has only AVX2.

#include <hwy/targets.h>

[[gnu::constructor]] static void disable_avx512() { hwy::DisableTargets(HWY_AVX2 - 1); }
