// AVX-512 without VNNI: pairs of products add up in 16 bits, and then pairs of those in 32.
#include "targets.h"

#ifdef LADDER_X86
LADDER_BEGIN_TARGET("avx2,fma,avx512f,avx512bw")
namespace ladder {
namespace {

#include "x86_512.h"

constexpr int kTileRows = 5, kInputShift = 0;
constexpr bool kSumsPairs = true;

LADDER_INLINE Ints dot(Ints sums, Ints inputs, Ints weights) {
  sums = Ints(_mm512_add_epi16(__m512i(sums), _mm512_maddubs_epi16(__m512i(inputs), __m512i(weights))));
  asm volatile("" : "+v"(sums));  // Or else GCC does all the multiplying first, and runs out of registers.
  return sums;
}

LADDER_INLINE Ints widen(Ints pairs) { return Ints(_mm512_madd_epi16(__m512i(pairs), _mm512_set1_epi16(1))); }

#include "product.h"
#include "table.h"

}  // namespace

const Kernels kAvx512 = kernels_named("avx512");

}  // namespace ladder
LADDER_END_TARGET
#endif
