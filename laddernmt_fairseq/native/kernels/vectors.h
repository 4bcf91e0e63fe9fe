// Vectors of kLanes numbers, in the notation that GCC and Clang compile for any processor.
//
// Like the other shared headers here, it is included once for each instruction set, in an unnamed namespace.

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));

LADDER_INLINE Floats load(const float* from) {
  Floats vector;
  __builtin_memcpy(&vector, from, sizeof(vector));
  return vector;
}

LADDER_INLINE Ints load_ints(const void* from) {
  Ints vector;
  __builtin_memcpy(&vector, from, sizeof(vector));
  return vector;
}

LADDER_INLINE void store(Floats vector, float* to) { __builtin_memcpy(to, &vector, sizeof(vector)); }
LADDER_INLINE Floats broadcast(float value) { return value - Floats{}; }
LADDER_INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }
LADDER_INLINE Floats smaller(Floats a, Floats b) { return a < b ? a : b; }

// Each instruction set defines these.
LADDER_INLINE void store_low_bytes(Ints vector, uint8_t* to);
LADDER_INLINE unsigned lanes_at_least(Floats vector, float least);

// Rounds to bytes, clipping at 0 and 255.
LADDER_INLINE void store(Floats vector, uint8_t* to) {
  store_low_bytes(__builtin_convertvector(smaller(larger(vector, Floats{}), broadcast(255)) + 0.5f, Ints), to);
}

template <int kFrom, std::size_t... kLane>
LADDER_INLINE Floats interleave_lanes(Floats a, Floats b, std::index_sequence<kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (kFrom + kLane / 2 + kLane % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, Ints{int(kFrom + kLane / 2 + kLane % 2 * kLanes)...});
#endif
}

// Interleaves the first (0) or second (1) halves of two vectors.
template <int kHalf>
LADDER_INLINE Floats interleave(Floats a, Floats b) {
  return interleave_lanes<kHalf * kLanes / 2>(a, b, std::make_index_sequence<kLanes>());
}

LADDER_INLINE float sum_of(Floats vector) {
  LADDER_UNROLL
  for (int step = 1; step < kLanes; step *= 2) vector = interleave<0>(vector, vector) + interleave<1>(vector, vector);
  return vector[0];
}

LADDER_INLINE float largest_of(Floats vector) {
  LADDER_UNROLL
  for (int step = 1; step < kLanes; step *= 2) {
    vector = larger(interleave<0>(vector, vector), interleave<1>(vector, vector));
  }
  return vector[0];
}

LADDER_INLINE void transpose(Floats (&square)[kLanes]) {
  LADDER_UNROLL
  for (int step = 1; step < kLanes; step *= 2) {
    Floats next[kLanes];
    LADDER_UNROLL
    for (int row = 0; row < kLanes / 2; ++row) {
      next[2 * row] = interleave<0>(square[row], square[row + kLanes / 2]);
      next[2 * row + 1] = interleave<1>(square[row], square[row + kLanes / 2]);
    }
    LADDER_UNROLL
    for (int row = 0; row < kLanes; ++row) square[row] = next[row];
  }
}

// Returns e^x for x <= 0, to about five digits. It stops at e^-50, since denormal products are slow.
LADDER_INLINE Floats exponential(Floats x) {
  x = larger(x, broadcast(-50));
  Ints halvings = __builtin_convertvector(0.5f - x * 1.44269504f, Ints);
  Floats rest = x + __builtin_convertvector(halvings, Floats) * 0.69314718f;
  Floats series = 1 + rest * (1 + rest * (1 / 2.f + rest * (1 / 6.f + rest * (1 / 24.f + rest * (1 / 120.f)))));
  return series * Floats((127 - halvings) << 23);
}
