// Arm's dot product, of Armv8.2 and later.
#include "targets.h"

#ifdef LADDER_ARM
#ifndef __ARM_FEATURE_DOTPROD
#ifdef __clang__
LADDER_BEGIN_TARGET("dotprod")
#else
LADDER_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
#endif
namespace ladder {
namespace {

constexpr int kTileVectors = 4;

#include "plain_128.h"

// The instruction wants both sides signed. Flipping the top bit takes 128 off an unsigned byte.
constexpr int kTileRows = 5, kInputShift = 128;
constexpr bool kSumsPairs = false;

LADDER_INLINE Ints dot(Ints sums, Ints inputs, Ints weights) {
  int8x16_t shifted = veorq_s8(int8x16_t(inputs), vdupq_n_s8(-128));
#if defined(__clang__) && __clang_major__ < 16 && !defined(__ARM_FEATURE_DOTPROD)
  // Its header has the intrinsic only if the whole program is built for it.
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(shifted), "w"(weights));
  return sums;
#else
  return Ints(vdotq_s32(int32x4_t(sums), shifted, int8x16_t(weights)));
#endif
}

#include "product.h"
#include "table.h"

}  // namespace

const Kernels kArmDot = kernels_named("arm_dot");

}  // namespace ladder
#ifndef __ARM_FEATURE_DOTPROD
LADDER_END_TARGET
#endif
#endif
