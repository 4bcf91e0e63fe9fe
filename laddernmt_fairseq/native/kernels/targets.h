// Which instruction sets this compiler can target, and how a file selects one.
//
// A file includes this header, and with it all standard ones, before it selects its target. Otherwise the linker might
// keep an AVX-512 copy of a standard function for the whole program.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "../kernels.h"

#ifdef __x86_64__
#define LADDER_X86
#if __clang_major__ >= 14 || __GNUC__ >= 11
#define LADDER_RECENT_X86
#endif
// GCC 12 warns about the undefined vectors in its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#if defined(__aarch64__) && (defined(__ARM_FEATURE_DOTPROD) || defined(__linux__))
#define LADDER_ARM
#include <arm_neon.h>
#endif

#define LADDER_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define LADDER_BEGIN_TARGET(features) \
  LADDER_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define LADDER_END_TARGET LADDER_PRAGMA(clang attribute pop)
#else
#define LADDER_BEGIN_TARGET(features) LADDER_PRAGMA(GCC push_options) LADDER_PRAGMA(GCC target(features))
#define LADDER_END_TARGET LADDER_PRAGMA(GCC pop_options)
#endif

// Small loops over registers must be unrolled, or their arrays would live in memory.
#define LADDER_UNROLL LADDER_PRAGMA(GCC unroll 16)
#define LADDER_INLINE inline __attribute__((always_inline))

namespace ladder {

extern const Kernels kPortable, kAvx2, kAvxVnni, kAvx512, kAvx512Vnni, kAmx, kArmDot;

}  // namespace ladder
