// The kernels for any processor. The compiler maps the vectors to the instructions that it has.
#include "targets.h"

namespace ladder {
namespace {

constexpr int kTileVectors = 4;

#include "plain_128.h"

constexpr int kTileRows = 2, kInputShift = 0;
constexpr bool kSumsPairs = true;

typedef int16_t Shorts __attribute__((vector_size(sizeof(Ints))));
typedef uint16_t UnsignedShorts __attribute__((vector_size(sizeof(Ints))));
typedef uint32_t UnsignedInts __attribute__((vector_size(sizeof(Ints))));

// Multiplies the even and the odd bytes in 16 bits. The arithmetic is unsigned, so that it may wrap around.
LADDER_INLINE Ints dot(Ints sums, Ints inputs, Ints weights) {
  UnsignedShorts bytes = UnsignedShorts(inputs);
  Shorts even = Shorts(UnsignedShorts(weights) << 8) >> 8, odd = Shorts(weights) >> 8;
  return Ints(UnsignedShorts(sums) + (bytes & 255) * UnsignedShorts(even) + (bytes >> 8) * UnsignedShorts(odd));
}

LADDER_INLINE Ints widen(Ints pairs) { return (Ints(UnsignedInts(pairs) << 16) >> 16) + (pairs >> 16); }

#include "product.h"
#include "table.h"

}  // namespace

const Kernels kPortable = kernels_named("portable");

}  // namespace ladder
