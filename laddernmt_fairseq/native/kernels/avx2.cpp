// AVX2: pairs of products add up in 16 bits, and then pairs of those in 32.
#include "targets.h"

#ifdef LADDER_X86
LADDER_BEGIN_TARGET("avx2,fma")
namespace ladder {
namespace {

#include "x86_256.h"

constexpr int kTileRows = 5, kInputShift = 0;
constexpr bool kSumsPairs = true;

LADDER_INLINE Ints dot(Ints sums, Ints inputs, Ints weights) {
  sums = Ints(_mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(inputs), __m256i(weights))));
  asm volatile("" : "+x"(sums));  // Or else GCC does all the multiplying first, and runs out of registers.
  return sums;
}

LADDER_INLINE Ints widen(Ints pairs) { return Ints(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1))); }

#include "product.h"
#include "table.h"

}  // namespace

const Kernels kAvx2 = kernels_named("avx2");

}  // namespace ladder
LADDER_END_TARGET
#endif
