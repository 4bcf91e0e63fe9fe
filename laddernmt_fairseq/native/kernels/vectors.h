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

// Returns the lanes of `a` and `b` that `Order::lane` picks, where b's are numbered after a's.
template <class Order, std::size_t... kLane>
LADDER_INLINE Floats shuffle(Floats a, Floats b, std::index_sequence<kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Order::lane(kLane)...);
#else
  return __builtin_shuffle(a, b, Ints{Order::lane(kLane)...});
#endif
}

// These orders move lanes within 128 bits, or whole blocks of 128 bits. Other shuffles are slow in AVX2.
template <int kDistance>
struct Swapped {
  static constexpr int lane(int place) { return place ^ kDistance; }
};

// Takes the first (0) or the second (1) of each two runs of kDistance lanes, from `a` and `b` in turn.
template <int kDistance, int kHalf>
struct Alternating {
  static constexpr int lane(int place) {
    return (place & ~kDistance) + kHalf * kDistance + (place & kDistance ? kLanes : 0);
  }
};

template <class Order>
LADDER_INLINE Floats shuffle(Floats a, Floats b) {
  return shuffle<Order>(a, b, std::make_index_sequence<kLanes>());
}

template <int kDistance = kLanes / 2>
LADDER_INLINE float sum_of(Floats vector) {
  vector += shuffle<Swapped<kDistance>>(vector, vector);
  if constexpr (kDistance > 1) return sum_of<kDistance / 2>(vector);
  return vector[0];
}

template <int kDistance = kLanes / 2>
LADDER_INLINE float largest_of(Floats vector) {
  vector = larger(vector, shuffle<Swapped<kDistance>>(vector, vector));
  if constexpr (kDistance > 1) return largest_of<kDistance / 2>(vector);
  return vector[0];
}

// Swaps the two corners of the square, and then those of each of its quarters, and so on.
template <int kDistance = kLanes / 2>
LADDER_INLINE void transpose(Floats (&square)[kLanes]) {
  LADDER_UNROLL
  for (int row = 0; row < kLanes; ++row) {
    if (row & kDistance) continue;
    Floats upper = square[row], lower = square[row + kDistance];
    square[row] = shuffle<Alternating<kDistance, 0>>(upper, lower);
    square[row + kDistance] = shuffle<Alternating<kDistance, 1>>(upper, lower);
  }
  if constexpr (kDistance > 1) transpose<kDistance / 2>(square);
}

// Returns e^x for x <= 0, to about five digits. It stops at e^-50, since denormal products are slow.
LADDER_INLINE Floats exponential(Floats x) {
  x = larger(x, broadcast(-50));
  Ints halvings = __builtin_convertvector(0.5f - x * 1.44269504f, Ints);
  Floats rest = x + __builtin_convertvector(halvings, Floats) * 0.69314718f;
  Floats series = 1 + rest * (1 + rest * (1 / 2.f + rest * (1 / 6.f + rest * (1 / 24.f + rest * (1 / 120.f)))));
  return series * Floats((127 - halvings) << 23);
}
