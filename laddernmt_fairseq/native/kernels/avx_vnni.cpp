// VNNI on 256 bits, for processors without AVX-512.
#include "targets.h"

#ifdef LADDER_RECENT_X86
LADDER_BEGIN_TARGET("avx2,fma,avxvnni")
namespace ladder {
namespace {

#include "x86_256.h"

constexpr int kTileRows = 6, kInputShift = 0;
constexpr bool kSumsPairs = false;

LADDER_INLINE Ints dot(Ints sums, Ints inputs, Ints weights) {
  // With the intrinsic, GCC copies the sums to another register and back.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
  return sums;
}

#include "product.h"
#include "table.h"

}  // namespace

const Kernels kAvxVnni = kernels_named("avx_vnni");

}  // namespace ladder
LADDER_END_TARGET
#endif
