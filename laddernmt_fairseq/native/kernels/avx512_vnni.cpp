// AVX-512 with VNNI.
#include "targets.h"

#ifdef LADDER_X86
LADDER_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512vnni")
namespace ladder {
namespace {

#include "x86_512.h"

constexpr int kTileRows = 6, kInputShift = 0;
constexpr bool kSumsPairs = false;

LADDER_INLINE Ints dot(Ints sums, Ints inputs, Ints weights) {
  // With the intrinsic, GCC copies the sums to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  return sums;
}

#include "product.h"
#include "table.h"

}  // namespace

const Kernels kAvx512Vnni = kernels_named("avx512_vnni");

}  // namespace ladder
LADDER_END_TARGET
#endif
