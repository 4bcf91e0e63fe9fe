// Vectors of 128 bits, with no instruction of any one processor.

constexpr int kLanes = 4;

#include "vectors.h"

LADDER_INLINE void store_low_bytes(Ints vector, uint8_t* to) {
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = uint8_t(vector[lane]);
}

LADDER_INLINE unsigned lanes_at_least(Floats vector, float least) {
  Ints bits = (vector >= least) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
}
