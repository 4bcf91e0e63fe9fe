// Vectors in the 16 registers of AVX2.

constexpr int kLanes = 8, kTileVectors = 2;

#include "vectors.h"

LADDER_INLINE void store_low_bytes(Ints vector, uint8_t* to) {
  __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(__m256i(vector)), _mm256_extracti128_si256(__m256i(vector), 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(shorts, shorts));
}

LADDER_INLINE unsigned lanes_at_least(Floats vector, float least) {
  return _mm256_movemask_ps(_mm256_cmp_ps(vector, broadcast(least), _CMP_GE_OQ));
}
