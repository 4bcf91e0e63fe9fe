// Vectors in the 32 registers of AVX-512.

constexpr int kLanes = 16, kTileVectors = 4;

#include "vectors.h"

LADDER_INLINE void store_low_bytes(Ints vector, uint8_t* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(__m512i(vector)));
}

LADDER_INLINE unsigned lanes_at_least(Floats vector, float least) {
  return _mm512_cmp_ps_mask(vector, broadcast(least), _CMP_GE_OQ);
}
