// The last step of an int8 product, done while its sums are still in registers.

template <bool kAdd, class Out>
LADDER_INLINE void finish(Ints sums, Floats scales, Floats biases, Out* to) {
  Floats result = __builtin_convertvector(sums, Floats) * scales + biases;
  if constexpr (kAdd) result += load(to);
  store(result, to);
}
